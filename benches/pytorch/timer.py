"""Times the peer. Takes the options of train.py, warms up, prints `ready`, and then answers each line of input:

    steps SECONDS      the mean milliseconds of a training step
    sampled 0, full 0  the milliseconds of evaluating every user
    request SECONDS    the 99th percentile of a request's milliseconds

Batches, candidates and requests are made beforehand, which is the best that workers could do.
"""

import itertools
import sys
import time
from argparse import Namespace
from collections.abc import Callable

import numpy as np
import torch

from batches import collate, window
from ranking import evaluate, prepare, top_ten
from train import Run, options, steps

# The batches that are made, and then taken in turn.
BATCHES = 48


def timed(work: Callable[[], object], seconds: float, fewest: int, wait: Callable[[], object]) -> list[float]:
    """The milliseconds from each call's start to the next, and for the last until `wait` returns."""
    wait()
    times = [time.perf_counter()]
    while len(times) <= fewest or times[-1] - times[0] < seconds:
        work()
        times.append(time.perf_counter())
    wait()
    times[-1] = time.perf_counter()
    return list(1e3 * np.diff(times))


def stepper(run: Run, c: Namespace) -> Callable[[], object]:
    # An epoch's last batch is smaller, and would be compiled again.
    ready = [batch for batch in itertools.islice(run.epoch(), BATCHES) if not batch.is_last]
    stream = steps(run.model, lambda: ready, c)
    # Each shape is compiled, and a CUDA graph is recorded on its second use.
    for _ in range(max(len(ready), 8) if c.compile and (c.layout == "packed" or c.device != "cpu") else 3):
        next(stream)
    return lambda: next(stream)


def requester(run: Run, c: Namespace) -> Callable[[], object]:
    full = [h for h in run.histories if len(h) > c.max_len][:200]
    requests = itertools.cycle([collate([window(h, c.max_len)], c.max_len, False, c.device) for h in full])
    answer = torch.compile(top_ten, options={"freezing": True, "cpp_wrapper": True}) if c.compile else top_ten
    run.model.eval()
    for _ in range(20):
        answer(run.model, next(requests))
    return lambda: answer(run.model, next(requests))


def serve(run: Run, c: Namespace) -> None:
    if c.work == "ranking":
        chunks = prepare(run.histories, run.pseudo, run.items, c)
        model = torch.compile(run.model, dynamic=c.layout == "packed" or None) if c.compile else run.model
        works = {
            name: lambda full=name == "full": evaluate(model, chunks, run.prior, full) for name in ("sampled", "full")
        }
        works["full"]()
    else:
        works = {c.work: {"steps": stepper, "request": requester}[c.work](run, c)}
    print("ready", flush=True)
    for name, seconds in map(str.split, sys.stdin):
        times = timed(works[name], float(seconds), 3 if name == "steps" else 1, lambda: run.model.items[0, 0].item())
        print(np.quantile(times, 0.99) if name == "request" else np.mean(times), flush=True)


def main() -> None:
    c = options()
    run = Run(c)
    with torch.inference_mode(c.work == "request"):
        serve(run, c)


if __name__ == "__main__":
    main()
