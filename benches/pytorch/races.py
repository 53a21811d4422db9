"""How soon tempo is good, from the start of its process: against a clock, and against RecTools."""

import json
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from quality import figure, ndcg, plain_log, train
from sides import HERE, KEEP_MEMORY, ask, ratio, row, table

# Each dataset's limit in seconds, and the share of a limit that is for training. Two evaluations follow it.
LIMITS = {"beauty": 30, "ml-1m": 90}
TRAINING_SHARE = 0.8
# In so short a time, this did better on validation than Beauty's preset.
HURRIED = {"beauty": ["model.dim=128", "model.dropout=0.5", "train.negatives=512", "train.validate_every=10"]}

RECTOOLS_LIMIT = 1800
# RecTools pads every window and builds logits for the padding, so short windows and small batches suit a CPU.
RECTOOLS = {"n_blocks": 2, "n_heads": 1, "n_factors": 64, "loss": "softmax", "batch_size": 32, "lr": 0.002}
SAMPLED = {"loss": "sampled_softmax", "n_negatives": 64}
RECTOOLS_TRIALS = {
    "beauty": [
        {"session_max_len": 10, "dropout_rate": 0.4, "batch_size": 64},
        {"session_max_len": 20, "dropout_rate": 0.4},
        {"session_max_len": 20, "dropout_rate": 0.4, "batch_size": 128, **SAMPLED},
    ],
    "ml-1m": [
        {"session_max_len": 50, "dropout_rate": 0.2},
        {"session_max_len": 100, "dropout_rate": 0.1, "batch_size": 16},
        {"session_max_len": 100, "dropout_rate": 0.1, **SAMPLED},
    ],
}


def within(dataset: str, seconds: float, options: Namespace, threads: int, *settings: str) -> dict:
    """Tempo's preset, stopped so that the whole process should take no longer than this."""
    limit = f"--max-time={max(1, int(TRAINING_SHARE * seconds))}"
    return train(dataset, ["--model=tempo", limit, *settings], options, threads)


def clock(options: Namespace) -> None:
    table("Test NDCG@10 of tempo in a limited time", "Data", "Limit", "Seconds", "Figure", "Epochs")
    for dataset in options.datasets:
        report = within(dataset, LIMITS[dataset], options, options.threads, *HURRIED.get(dataset, []))
        row(dataset, LIMITS[dataset], report["wall"], figure(ndcg(report)), report["epochs"])


def rectools(options: Namespace) -> None:
    """The datasets run at once and share the threads: first RecTools on all, then tempo with a tenth of its time."""
    threads = max(1, options.threads // len(options.datasets))

    def peer(dataset: str) -> dict:
        settings = json.dumps([RECTOOLS | trial for trial in RECTOOLS_TRIALS[dataset]])
        script = [options.rectools_python, HERE / "rectools_peer.py", plain_log(dataset, options)]
        environment = KEEP_MEMORY | {"OMP_NUM_THREADS": str(threads)}
        return ask([*script, settings, str(threads), str(RECTOOLS_LIMIT)], environment)

    with ThreadPoolExecutor(len(options.datasets)) as pool:
        peers = dict(zip(options.datasets, pool.map(peer, options.datasets)))
        reports = list(pool.map(lambda data: within(data, peers[data]["seconds"] / 10, options, threads), peers))
    columns = ["RecTools' settings", "Epochs", "Seconds", "Figure", "tempo's seconds", "Figure", "Ratio"]
    table("Test NDCG@10 against RecTools", "Data", *columns)
    for (dataset, theirs), ours in zip(peers.items(), reports):
        cells = [theirs["settings"], theirs["epochs"], theirs["seconds"], figure(theirs["test"])]
        row(dataset, *cells, ours["wall"], figure(ndcg(ours)), ratio(theirs["seconds"] / ours["wall"]))
