"""Trains RecTools' SASRec on a plain log with leave-one-out, and prints a JSON line: its settings, quality and time.

    python benches/pytorch/rectools_peer.py LOG.csv SETTINGS THREADS SECONDS

SETTINGS is a JSON list of arguments for `SASRecModel`. Each gets a short trial, and the best on validation goes on
until that stops improving or it has trained for SECONDS. Its time is that of its training steps alone.
"""

import copy
import json
import math
import sys
import time

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

# As shares of the limit: a trial, the training between validations, and the wait for a better score.
TRIAL, BETWEEN, PATIENCE = 1 / 20, 1 / 20, 1 / 8


class Clock(Callback):
    """RecTools copies its trainer, so the total belongs to the class."""

    total = 0.0

    def on_train_epoch_start(self, *_: object) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, *_: object) -> None:
        Clock.total += time.perf_counter() - self.started


def trainer() -> Trainer:
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    return Trainer(accelerator="cpu", callbacks=[Clock()], **quiet)


class Stage:
    """Each user's events but the last `held_out`, and the item that follows them."""

    def __init__(self, log: pd.DataFrame, held_out: int) -> None:
        from_end = log.groupby(Columns.User).cumcount(ascending=False)
        self.histories = Dataset.construct(log[from_end >= held_out])
        self.targets = log.loc[from_end == held_out - 1, Columns.UserItem]

    def ndcg(self, model: SASRecModel) -> float:
        top = model.recommend(self.targets[Columns.User], self.histories, k=10, filter_viewed=True)
        return float((1 / np.log2(1 + top.merge(self.targets)[Columns.Rank])).sum() / len(self.targets))


class Run:
    def __init__(self, settings: dict, validation: Stage) -> None:
        self.settings, self.validation = settings, validation
        self.model = SASRecModel(**settings, get_trainer_func=trainer, recommend_torch_device="cpu")
        self.epochs, self.seconds, self.best, self.weights = 0, 0.0, {"validation": -1.0}, {}

    def train(self, seconds: float) -> None:
        """Trains for the whole number of epochs that is nearest to this time, and validates."""
        goal = self.seconds + seconds
        while not self.epochs or self.seconds + self.seconds / self.epochs / 2 < goal:
            epochs = max(1, math.floor((goal - self.seconds) * self.epochs / self.seconds)) if self.epochs else 1
            self.take(epochs)
        score = self.validation.ndcg(self.model)
        print(self.settings, self.epochs, round(self.seconds), score, file=sys.stderr, flush=True)
        if score > self.best["validation"]:
            self.best = {"validation": score, "epochs": self.epochs, "seconds": self.seconds}
            self.weights = copy.deepcopy(self.model.lightning_model.state_dict())

    def take(self, epochs: int) -> None:
        before = Clock.total
        self.model.fit_partial(self.validation.histories, epochs, epochs)
        self.epochs, self.seconds = self.epochs + epochs, self.seconds + Clock.total - before


def main() -> None:
    path, settings, threads, limit = sys.argv[1], *map(json.loads, sys.argv[2:])
    seed_everything(0, verbose=False)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    log = pd.read_csv(path, header=0, names=[*Columns.UserItem, Columns.Datetime], dtype={0: str, 1: str})
    log = log.sort_values(Columns.Datetime, kind="stable")
    log = log.assign(**{Columns.Datetime: pd.to_datetime(log[Columns.Datetime], unit="s"), Columns.Weight: 1.0})
    validation = Stage(log, 2)
    runs = [Run(each, validation) for each in settings]
    for run in runs:
        run.train(TRIAL * limit)
    run = max(runs, key=lambda run: run.best["validation"])
    while run.seconds < min(limit, run.best["seconds"] + PATIENCE * limit):
        run.train(max(BETWEEN * limit, run.seconds / run.epochs))
    run.model.lightning_model.load_state_dict(run.weights)
    trials = {"trained_for": run.seconds, "settings": run.settings}
    print(json.dumps(run.best | trials | {"test": Stage(log, 1).ndcg(run.model)}))


if __name__ == "__main__":
    main()
