"""Generated logs. Each is written once, into the benchmark's folder."""

import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

PIECE = 500_000
WRITERS = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}


def once(path: Path, write: Callable[[Path], None]) -> Path:
    """`path`, written first if it is missing. A write that is cut short leaves no such file."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        write(partial)
        partial.rename(path)
    return path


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
    """100M events of a million users and four million items that follow Zipf's law, in order of user."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, 990_000, 10_000):
            lengths = rng.gamma(1.5, 67.4, 10_000).astype(int) + 1
            count = lengths.sum()
            columns = [
                np.repeat(np.arange(first, first + 10_000), lengths),
                (4_600_000 ** rng.random(count)).astype(np.int64) * 7919 % 5_163_071,
                rng.integers(1, 5_000_000, count),
                pl.Series(["pv", "cart", "fav", "buy"]).gather(skewed(rng, count, 4, 12)),
                rng.integers(1_511_539_000, 1_512_316_800, count),
            ]
            pl.DataFrame(columns, orient="col").write_csv(file, include_header=False)


def shop(path: Path, events: int) -> None:
    """Writes events in order of time, with skewed text ids and a spare column."""
    rng = np.random.default_rng(0)

    def ids(prefix: str, count: int, skew: int) -> pl.Series:
        ranks = (rng.random(events) ** skew * count).astype(np.int64)
        return prefix + pl.Series(ranks * 7919 % 100_000_007).cast(pl.String)

    columns = {
        "user_id": ids("u", events // 50, 2),
        "item_id": ids("sku-", events // 100, 4),
        "timestamp": np.sort(rng.integers(1_700_000_000, 1_730_000_000, events)),
        "rating": rng.integers(1, 6, events),
    }
    getattr(pl.DataFrame(columns), WRITERS[path.suffix[1:]])(path)


def catalogue_log(folder: Path, items: int, users: int = 30_000, length: int = 53) -> Path:
    """Users with histories of one length. Every item occurs, and the other events follow Zipf's law."""

    def write(path: Path) -> None:
        rng, events = np.random.default_rng(0), users * length
        ranks = ((items + 1) ** rng.random(events - items)).astype(np.int64) - 1
        gaps = (30_000_000 ** rng.random((users, length))).astype(np.int64) * (rng.random((users, length)) > 1 / 3)
        columns = {
            "user_id": np.repeat(np.arange(users), length),
            "item_id": rng.permutation(np.concatenate([np.arange(items), rng.permutation(items)[ranks]])),
            "timestamp": (1_000_000_000 + (gaps * 53 // length).cumsum(1)).flatten(),
        }
        pl.DataFrame(columns).write_csv(path)

    return once(folder / f"catalogue-{items}-{users}-{length}.csv", write)
