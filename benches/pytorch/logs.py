"""Times reading a large log: seqrec against Python Polars reading, encoding and sorting it.

Unix only. Usage: python benches/pytorch/logs.py FOLDER --program target/release/seqrec
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

WRITERS = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}
SCANNERS = {"csv": pl.scan_csv, "parquet": pl.scan_parquet, "jsonl": pl.scan_ndjson}


def generate(path: Path, events: int) -> None:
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


def load(path: Path) -> None:
    """The peer's work: dense ids, and each user's events in order of time."""
    ids = pl.col("user_id", "item_id").cast(pl.Categorical).to_physical()
    events = SCANNERS[path.suffix[1:]](path).select(ids, "timestamp").collect(engine="streaming")
    events.sort("user_id", "timestamp", maintain_order=True)


def measure(command: list[str | Path]) -> tuple[float, float]:
    """The seconds and the peak megabytes of a process."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the folder for the generated logs")
    parser.add_argument("--program", default="seqrec")
    parser.add_argument("--events", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--formats", nargs="+", default=list(WRITERS))
    parser.add_argument("--child", choices=["generate", "load"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return generate(args.path, args.events[0]) if args.child == "generate" else load(args.path)

    print("| Events | Format | seqrec s | Polars s | seqrec MB | Polars MB |")
    for events in args.events:
        for ending in args.formats:
            path = args.path / f"log-{events}.{ending}"
            child = [sys.executable, __file__, path, "--events", str(events), "--child"]
            if not path.exists():
                measure([*child, "generate"])
            sides = [[args.program, "inspect", path], [*child, "load"]]
            rounds = [[measure(command) for command in sides] for _ in range(3)]
            (ours, our_mb), (peer, peer_mb) = np.median(rounds, axis=0)
            print(
                f"| {events:,} | {ending} | {ours:.1f} | {peer:.1f} | {our_mb:,.0f} | {peer_mb:,.0f} |",
                flush=True,
            )
    return None


if __name__ == "__main__":
    main()
