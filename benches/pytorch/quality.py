"""How good the models are, as NDCG@10 over the whole catalogue."""

import ast
import csv
import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from batches import five_core, open_text, read_events
from sides import ask, row, table

SEEDS = [0, 1, 2]
REQUEST_TIME = ["--request-time"]
UNFILTERED = ["data.min_events=1"]
# SASRec+'s size (Klenitskiy and Vasilev, 2023), with tempo's training.
SOFTMAX_SASREC = ["model.dim=64", "model.dropout=0.1", "train.loss=softmax", "train.all_windows=true"]
SOFTMAX_SASREC += ["train.learning_rate=0.003", "train.averaging=0.2", "train.batch_size=32"]
SOFTMAX_SASREC += ["train.epochs=10", "train.validate_every=2"]

# Data, model, arguments and seeds. The longest come first, so that the cores end together.
RECORDS = [
    ("ml-1m", "tempo", [], SEEDS),
    ("ml-1m", "tempo", REQUEST_TIME, SEEDS),
    ("ml-1m", "tempo", REQUEST_TIME + UNFILTERED, SEEDS[:1]),
    ("beauty", "tempo", [], SEEDS),
    ("beauty", "tempo", REQUEST_TIME, SEEDS),
    ("ml-1m", "sasrec", SOFTMAX_SASREC, SEEDS),
    ("ml-1m", "hstu", REQUEST_TIME, SEEDS),
    ("ml-1m", "hstu", REQUEST_TIME + UNFILTERED, SEEDS[:1]),
]

SHORTENED = {
    "beauty": ["train.epochs=10", "train.negatives=1024"],
    "ml-1m": ["train.epochs=6", "train.negatives=256", "train.batch_size=64", "model.dim=64", "model.max_len=50"],
}
ABLATIONS = {
    "All of it": [],
    "The same, another seed": ["train.seed=1"],
    "No times": ["model.time=false"],
    "No weighted mean": ["model.recent_mean=false"],
    "One vector for each item": ["model.tied=true"],
    "No weight averaging": ["train.averaging=0"],
    "Seen items as negatives": ["train.seen_negatives=true"],
    "Uniform negatives": ["train.popularity=0"],
    "Only each history's last window": ["train.all_windows=false"],
}
OTHER_DEPTH = {"beauty": ["model.blocks=1"], "ml-1m": ["model.blocks=0"]}


def train(source: str | Path, arguments: list[str], options: Namespace, threads: int = 1) -> dict:
    """The report of a run, and its wall time. An argument without dashes is a setting."""
    arguments = [each if each.startswith("--") else f"--set={each}" for each in arguments]
    with tempfile.TemporaryDirectory() as folder:
        command = [options.program, "train", source, f"--data-dir={options.data_dir}", f"--out={folder}"]
        started = time.perf_counter()
        report = ask([*command, f"--threads={threads}", "--json", *arguments])
        return report | {"wall": time.perf_counter() - started}


def train_all(runs: list[tuple[str | Path, list[str]]], options: Namespace) -> Iterator[dict]:
    """The reports in order, from one run on each core."""
    with ThreadPoolExecutor(options.threads) as pool:
        yield from pool.map(lambda run: train(*run, options), runs)


def ndcg(report: dict, stage: str = "test") -> float:
    return report[stage]["full"]["ndcg@10"]


def figure(value: float) -> str:
    return f"{value:.4f}".lstrip("0")


def records(options: Namespace) -> None:
    table("Test NDCG@10", "Data", "Model", "Request time", "Items", "Mean", "Seeds", "HR@10", "Validation")
    plan = [record for record in RECORDS if record[0] in options.datasets]
    runs = [(data, [f"--model={model}", *more, f"--seed={n}"]) for data, model, more, seeds in plan for n in seeds]
    reports = train_all(runs, options)
    for data, model, _, seeds in plan:
        own = [next(reports) for _ in seeds]
        measures = [ndcg, lambda report: report["test"]["full"]["hr@10"], lambda report: ndcg(report, "validation")]
        mean, hits, validation = (figure(statistics.mean(map(measure, own))) for measure in measures)
        protocol = [own[0]["test"]["protocol"]["request_time_known"], own[0]["data"]["items"]]
        each = ", ".join(figure(ndcg(report)) for report in own)
        row(data, f"`{model}`", *protocol, mean, each, hits, validation)


def ablations(options: Namespace) -> None:
    table("Validation NDCG@10 of tempo", "", *options.datasets)
    changes = {name: dict.fromkeys(options.datasets, settings) for name, settings in ABLATIONS.items()}
    changes["Another depth"] = OTHER_DEPTH
    runs = [
        (data, ["--model=tempo", "--no-test", "train.validate_every=10", *SHORTENED[data], *change[data]])
        for change in changes.values()
        for data in options.datasets
    ]
    reports = train_all(runs, options)
    for name in changes:
        row(name, *(figure(ndcg(next(reports), "validation")) for _ in options.datasets))


def file_of(dataset: str, options: Namespace) -> str:
    return ask([options.program, "fetch", dataset, f"--data-dir={options.data_dir}", "--json"])["file"]


def plain_log(dataset: str, options: Namespace) -> Path:
    """A dataset's events as a CSV file, in their order. Those with a preset to match have its filter."""
    file = file_of(dataset, options)
    with open_text(file) as lines:
        if dataset == "steam":
            events = [(r["username"], r["product_id"], r["date"]) for r in map(ast.literal_eval, lines)]
        elif dataset == "userbehavior":
            events = [(r[0], r[1], r[4]) for r in csv.reader(lines) if 1511539200 <= int(r[4]) < 1512316800]
        else:
            events = five_core(read_events(file))
    path = Path(options.scratch, f"{dataset}.csv")
    with path.open("w", newline="", encoding="utf-8", errors="replace") as out:
        csv.writer(out).writerows([("user", "item", "time"), *events])
    return path


def defaults(options: Namespace) -> None:
    table("Test NDCG@10 from a plain CSV file", "Data", "Events", "Model", "Figure", "Seen items", "Epoch")
    logs = {data: plain_log(data, options) for data in [*options.datasets, "steam", "userbehavior"]}
    others = [["--model=sasrec"], ["--model=pop"]]
    runs = [(log, more) for data, log in logs.items() for more in [[], *others[: 2 * (data not in options.datasets)]]]
    for report in train_all(runs, options):
        cells = [f"`{report['model']}`", figure(ndcg(report)), report["test"]["protocol"]["seen_items"]]
        row(report["dataset"], report["data"]["events"], *cells, report["best_epoch"])
