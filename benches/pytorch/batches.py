"""Histories from a log, and batches from histories. A history is an [events, 2] array of (item, time)."""

import gzip
import json
import zipfile
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

import numpy as np
import torch

# A user, an item and a time.
Event = tuple[str, str, int]
DAY = 86_400
COLUMNS = ("items", "positions", "elapsed", "gap", "unit", "targets", "wait")


def open_text(path: str) -> TextIO:
    """Opens a plain or gzipped file, or the ratings in MovieLens's archive."""
    if path.endswith(".zip"):
        return zipfile.Path(path, "ml-1m/ratings.dat").open(encoding="utf-8")
    return (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8")


def read_events(path: str) -> list[Event]:
    """Reads MovieLens `::` rows or Amazon JSON lines."""
    with open_text(path) as lines:
        if ".json" in Path(path).name:
            return [(r["reviewerID"], r["asin"], r["unixReviewTime"]) for r in map(json.loads, lines)]
        return [(r[0], r[1], int(r[3])) for r in (line.split("::") for line in lines)]


def five_core(events: list[Event]) -> list[Event]:
    before = None
    while before != len(events):
        before = len(events)
        users, items = Counter(e[0] for e in events), Counter(e[1] for e in events)
        events = [e for e in events if users[e[0]] >= 5 and items[e[1]] >= 5]
    return events


def read_histories(path: str) -> tuple[list[np.ndarray], int]:
    """Reads a published file: 5-core, ties in file order. Or a generated CSV log."""
    if path.endswith(".csv"):
        rows = np.loadtxt(path, np.int64, delimiter=",", skiprows=1)
        return np.split(rows[:, 1:], np.flatnonzero(np.diff(rows[:, 0])) + 1), rows[:, 1].max() + 1
    index, by_user = {}, defaultdict(list)
    for user, item, time in five_core(read_events(path)):
        by_user[user].append((index.setdefault(item, len(index)), time))
    return [np.array(sorted(h, key=lambda event: event[1])) for h in by_user.values()], len(index)


def window(events: np.ndarray, max_len: int, pseudo: int = 0) -> np.ndarray:
    """One row of COLUMNS per input; the last event is only a target. The first `pseudo` events set no unit."""
    pseudo = max(0, pseudo - max(0, len(events) - 1 - max_len))
    (items, times), (targets, target_times) = events[:-1][-max_len:].T, events[1:][-max_len:].T
    gap = np.diff(times, prepend=times[0])
    real_gap = np.where((gap > 0) & (np.arange(len(gap)) > pseudo), gap, np.iinfo(np.int64).max)
    unit = np.minimum.accumulate(real_gap)
    unit[unit == np.iinfo(np.int64).max] = DAY
    positions = np.arange(max_len - len(items), max_len)
    return np.stack([items, positions, times - times[0], gap, unit, targets, target_times - times], 1)


def send(values: np.ndarray, device: str | torch.device) -> torch.Tensor:
    """Copies to the device. Only from pinned memory does that not wait for a CUDA card."""
    tensor = torch.from_numpy(values)
    if torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def collate(windows: list[np.ndarray], max_len: int, packed: bool, device: str) -> SimpleNamespace:
    """`owner` is the window in each slot, or -1. `last` is each window's final slot and `real` every used one,
    flattened. `real_owners` stays on the host, so that a step reads nothing back from a GPU."""
    free, places = [], [None] * len(windows)
    max_len = max(map(len, windows)) if packed else max_len
    for w in sorted(range(len(windows)), key=lambda w: -len(windows[w])):
        size = len(windows[w])
        row = next((r for r, room in enumerate(free) if room >= size), len(free)) if packed else len(free)
        if row == len(free):
            free.append(max_len)
        free[row] -= size
        places[w] = row * max_len + free[row]
    slots = np.zeros((len(free) * max_len, 8), np.int64)
    slots[:, 4], slots[:, 7] = 1, -1
    for w, (start, values) in enumerate(zip(places, windows)):
        slots[start : start + len(values), :7] = values
        slots[start : start + len(values), 7] = w
    columns = send(np.ascontiguousarray(slots.T), device).view(8, -1, max_len).unbind()
    batch = SimpleNamespace(**dict(zip((*COLUMNS, "owner"), columns)))
    batch.hidden = torch.where((batch.owner[:, :, None] == batch.owner[:, None, :]).tril(), 0.0, -torch.inf)
    batch.last = send(np.array([p + len(w) - 1 for p, w in zip(places, windows)]), device)
    real = np.flatnonzero(slots[:, 7] >= 0)
    batch.real, batch.real_owners = send(real, device), slots[real, 7]
    return batch
