"""Large inputs: loading them, training on them, and how each command grows with them.

As a script, this is the peer for loading: Polars reads a log, encodes its ids and sorts it.
"""

import csv
import shutil
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import polars as pl

from generate import WRITERS, catalogue_log, once, shop, steam, userbehavior
from sides import Case, Latest, in_turn, library, measure, ratio, row, table

SCANNERS = {".csv": pl.scan_csv, ".parquet": pl.scan_parquet, ".jsonl": pl.scan_ndjson}
PUBLISHED = {"steam": ("steam_reviews.json.gz", steam), "userbehavior": ("UserBehavior.csv", userbehavior)}


def load(path: Path) -> None:
    ids = pl.col("user_id", "item_id").cast(pl.Categorical).to_physical()
    events = SCANNERS[path.suffix](path).select(ids, "timestamp").collect(engine="streaming")
    events.sort("user_id", "timestamp", maintain_order=True)


def loading(options: Namespace) -> None:
    table("Loading a log", "Events", "Format", "seqrec s", "seqrec MB", "Polars s", "Polars MB")
    for events, ending in [*((5_000_000, ending) for ending in WRITERS), (50_000_000, "csv"), (50_000_000, "parquet")]:
        path = once(options.folder / f"log-{events}.{ending}", partial(shop, events=events))
        sides = Latest(partial(measure, [options.program, "inspect", path])).sides(0, 1)
        sides |= Latest(partial(measure, [sys.executable, __file__, path])).sides(0, 1)
        row(f"{events:,}", ending, *in_turn(sides, [], options).values())


def published_file(dataset: str, options: Namespace) -> Path:
    """The raw file, without its cache."""
    name, write = PUBLISHED[dataset]
    shutil.rmtree(options.folder / dataset / "cache", ignore_errors=True)
    return once(options.folder / dataset / name, write)


def published(options: Namespace) -> None:
    table(
        "Loading a published format, once", "File", "First load s", "MB", "From the cache s", "MB", "Unpacking alone s"
    )
    for dataset in PUBLISHED:
        path = published_file(dataset, options)
        inspect = [options.program, "inspect", dataset, f"--data-dir={options.folder}"]
        unpacking = library(options, "unpack", path)["seconds"] if path.suffix == ".gz" else ""
        row(dataset, *measure(inspect), *measure(inspect), unpacking)


def full_size(options: Namespace) -> None:
    table("Two epochs of `tlstsrec`, from the raw file to test metrics", "Preset", "Whole s", "Epoch s", "MB")
    for dataset in PUBLISHED:
        published_file(dataset, options)
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            command = [options.program, "train", dataset, f"--data-dir={options.folder}", f"--out={folder}"]
            seconds, megabytes = measure([*command, "--set=train.epochs=2", f"--threads={options.threads}"])
            history = list(csv.DictReader(Path(folder, "history.csv").read_text().splitlines()))
        row(dataset, seconds, float(history[-1]["seconds"]), megabytes)


def commands_on(log: Path, options: Namespace) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        program, model = options.program, Path(folder, "run", "model.seqrec")
        commands = {
            "inspect": [program, "inspect", log],
            "train": Case(log, "sasrec").ours(options, model.parent, "train.epochs=1"),
            "evaluate": [program, "evaluate", model, log],
            "recommend --log": [program, "recommend", model, f"--log={log}", f"--out={folder}/top.parquet"],
            "recommend --history": [program, "recommend", model, "--history=1@2020-01-01"],
            "similar": [program, "similar", model, "1"],
            "export": [program, "export", model, f"--out={folder}/export"],
        }
        return {name: measure(command) for name, command in commands.items()}


def growth(options: Namespace) -> None:
    size = dict(items=20_000, users=20_000, length=20)
    base = commands_on(catalogue_log(options.folder, **size), options)
    grown = [commands_on(catalogue_log(options.folder, **size | {key: 10 * size[key]}), options) for key in size]
    table("Ten times the size: time and memory, once", "Command", "s", "MB", "Items", "Users", "Events per user")
    for name, (seconds, megabytes) in base.items():
        cells = (f"{ratio(each[name][0] / seconds)}, {ratio(each[name][1] / max(megabytes, 1))}" for each in grown)
        row(f"`{name}`", seconds, megabytes, *cells)


if __name__ == "__main__":
    load(Path(sys.argv[1]))
