"""Times loading Steam's and UserBehavior's files, on generated ones of their syntax and size.

Unix only. Usage: python benches/pytorch/published.py FOLDER --program target/release/seqrec
"""

import argparse
import gzip
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl

from logs import measure

PIECE = 500_000


def skewed(rng: np.random.Generator, count: int, distinct: int, skew: float) -> np.ndarray:
    return (rng.random(count) ** skew * distinct).astype(np.int64)


def steam(path: Path) -> None:
    """7.8M reviews of 15,000 games by 2.5M users. A line has about 550 bytes, mostly text."""
    rng = np.random.default_rng(0)
    letters = np.array(list("eeettaaooiinnsshhrrdlcumwfgypb"))
    words = ["".join(rng.choice(letters, 2 + n // 3000 + n % 4)) for n in range(15_000)]
    words[40:43] = ["it\\'s", "end.\\n", "caf\\xe9"]
    lengths = rng.lognormal(3.8, 1.1, 50_000).astype(int).clip(1, 1500)
    texts = pl.Series([" ".join(words[n] for n in skewed(rng, k, 15_000, 6)) for k in lengths])
    line = (
        "{{u'username': u'player{}', u'hours': {}, u'products': {}, u'product_id': u'{}', "
        "u'page_order': 0, u'date': u'{}', u'text': u'{}', u'early_access': False, u'page': {}}}"
    )
    with gzip.open(path, "wb", compresslevel=4) as file:
        for start in range(0, 7_800_000, PIECE):
            count = min(PIECE, 7_800_000 - start)
            columns = [
                skewed(rng, count, 3_000_000, 2.5),
                rng.integers(1, 9999, count) / 10,
                rng.integers(1, 500, count),
                ((start + np.arange(count)) / 7_800_000) ** 4 * 15_474 // 1 * 10,
                np.datetime64("2010-10-15") + rng.integers(0, 2600, count),
                texts.gather(rng.integers(0, len(texts), count)),
                rng.integers(1, 500, count),
            ]
            frame = pl.DataFrame(columns, orient="col").cast({"column_3": pl.Int64})
            lines = frame.select(pl.format(line, *frame.columns))
            file.write(lines.write_csv(include_header=False, quote_style="never").encode())


def userbehavior(path: Path) -> None:
    """100M events of a million users and four million items, in order of user."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, 990_000, 10_000):
            lengths = rng.gamma(1.5, 67.4, 10_000).astype(int) + 1
            count = lengths.sum()
            columns = [
                np.repeat(np.arange(first, first + 10_000), lengths),
                skewed(rng, count, 4_170_000, 5) * 7919 % 5_163_071,
                rng.integers(1, 5_000_000, count),
                pl.Series(["pv", "cart", "fav", "buy"]).gather(skewed(rng, count, 4, 12)),
                rng.integers(1_511_539_000, 1_512_316_800, count),
            ]
            pl.DataFrame(columns, orient="col").write_csv(file, include_header=False)


FILES = {
    "steam": ("steam_reviews.json.gz", steam),
    "userbehavior": ("UserBehavior.csv", userbehavior),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the data folder to generate the files in")
    parser.add_argument("--program", default="seqrec")
    parser.add_argument("--generate", choices=FILES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    for dataset, (name, generate) in FILES.items():
        path = args.folder / dataset / name
        if args.generate:
            if args.generate == dataset:
                path.parent.mkdir(parents=True, exist_ok=True)
                generate(path)
            continue
        if not path.exists():
            measure([sys.executable, __file__, args.folder, "--generate", dataset])
        shutil.rmtree(path.with_name("cache"), ignore_errors=True)
        inspect = [args.program, "inspect", dataset, "--data-dir", args.folder]
        commands = {"first load": inspect, "from the cache": inspect}
        if path.suffix == ".gz":
            commands["gzip --test"] = ["gzip", "--test", path]
        for work, command in commands.items():
            seconds, megabytes = measure(command)
            print(f"{dataset}, {work}: {seconds:.2f} s, {megabytes:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
