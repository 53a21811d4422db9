"""Trains one reference model with leave-one-out and prints a JSON line: test metrics and speed.

    python benches/pytorch/train.py datasets/beauty/reviews_Beauty_5.json.gz --model tlstsrec --dropout 0.5
    python benches/pytorch/train.py datasets/ml-1m/ml-1m.zip --model sasrec --layout padded --timer

Needs torch and numpy. `padded` is the layout of the public implementations; `packed` is the
same maths with several short windows in a row, and is the faster one on sparse logs.
"""

import argparse
import copy
import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from batches import collate, read_histories, send, window
from models import MODELS

Histories = list[np.ndarray]


def seen_mask(histories: Histories, items: int, device: str) -> Tensor:
    mask = torch.zeros(len(histories), items, dtype=torch.bool)
    rows = np.repeat(np.arange(len(histories)), [len(h) for h in histories])
    mask[rows, np.concatenate([h[:, 0] for h in histories])] = True
    return mask.to(device)


def final_scores(model: nn.Module, histories: Histories, pseudo: list[int], c: Namespace) -> Tensor:
    """Scores every item as each history's last event."""
    batch = collate([window(h, c.max_len, p) for h, p in zip(histories, pseudo)], c.max_len, True, c.device)
    scores = model(batch).flatten(0, 1)[batch.last] @ model.items.T
    if not scores.isfinite().all():
        raise FloatingPointError("the model has diverged")
    return scores


@torch.no_grad()
def evaluate(model: nn.Module, histories: Histories, pseudo: list[int], c: Namespace) -> dict[str, float]:
    """Ranks each history's last event among 100 uniform unseen items, and among all unseen items."""
    model.eval()
    generator, ranks = torch.Generator(c.device).manual_seed(1), {"sampled": [], "full": []}
    for start in range(0, len(histories), 256):
        chunk, skip = histories[start : start + 256], pseudo[start : start + 256]
        scores = final_scores(model, chunk, skip, c) + c.prior
        target = scores.gather(1, torch.tensor([[h[-1, 0]] for h in chunk], device=c.device))
        seen = seen_mask([h[p:] for h, p in zip(chunk, skip)], scores.shape[1], c.device)
        ahead = (scores >= target) & ~seen
        keys = torch.rand(scores.shape, generator=generator, device=c.device).masked_fill(seen, -1)
        ranks["full"].append(ahead.sum(1))
        ranks["sampled"].append(ahead.gather(1, keys.topk(min(100, keys.shape[1])).indices).sum(1))
    metrics = {}
    for name, parts in ranks.items():
        rank = torch.cat(parts).float()
        metrics[f"{name}_hr@10"] = round((rank < 10).float().mean().item(), 4)
        metrics[f"{name}_ndcg@10"] = round(((rank < 10) / (rank + 2).log2()).mean().item(), 4)
    return metrics


def draw_negatives(items: int, owners: np.ndarray, sequences: Histories, cumulative: np.ndarray) -> np.ndarray:
    """One negative per event, redrawn while it is one of its user's items."""
    seen = np.sort(np.concatenate([row * items + s[:, 0] for row, s in enumerate(sequences)]))
    negatives, clash = np.zeros_like(owners), np.arange(len(owners))
    for _ in range(100):
        negatives[clash] = cumulative.searchsorted(np.random.rand(len(clash))).clip(max=items - 1)
        keys = owners[clash] * items + negatives[clash]
        clash = clash[seen[seen.searchsorted(keys).clip(max=len(seen) - 1)] == keys]
        if not len(clash):
            break
    else:
        raise ValueError("a user has seen nearly every item")
    return negatives


def binary_loss(states: Tensor, targets: Tensor, table: Tensor, negatives: Tensor) -> Tensor:
    pairs = torch.stack([targets, negatives])
    positive, negative = (states * F.embedding(pairs, table)).sum(-1)
    return (F.softplus(-positive) + F.softplus(negative)).mean()


def softmax_loss(states: Tensor, targets: Tensor, table: Tensor, samples: int) -> Tensor:
    """Over the catalogue, or over `samples` uniform negatives that the batch shares."""
    if not samples:
        return F.cross_entropy(states @ table.T, targets)
    negatives = torch.randperm(len(table), device=table.device)[:samples]
    logits = (states @ table[negatives].T).masked_fill(negatives == targets[:, None], -1e9)
    positive = (states * F.embedding(targets, table)).sum(-1)
    return F.softplus(logits.logsumexp(1) + np.log(len(table) / samples) - positive).mean()


def cut(sequence: np.ndarray, max_len: int) -> list[np.ndarray]:
    """All of a long history, in windows that start at a random offset."""
    last = len(sequence) - 1
    cuts = list(range(np.random.randint(1, max_len + 1), last, max_len)) if last > max_len else []
    return [window(sequence[a : b + 1], max_len) for a, b in zip([0, *cuts], [*cuts, last])]


def compiled(model: nn.Module, c: Namespace) -> nn.Module:
    """Padded batches have one shape, so on CUDA they are replayed as graphs. Packed ones have many."""
    if c.layout == "packed":
        return torch.compile(model, dynamic=True)
    return torch.compile(model, dynamic=False, mode="reduce-overhead" if c.device.startswith("cuda") else None)


def batches(
    sequences: Histories, windows: Histories, cumulative: np.ndarray, c: Namespace
) -> Iterator[SimpleNamespace]:
    """An epoch's batches, with their negatives. `windows` are the sequences' last ones."""
    examples = list(zip(sequences, windows))
    if c.all_windows:
        examples = [(s, w) for s in sequences for w in cut(s, c.max_len)]
    order = np.random.permutation(len(examples))
    for start in range(0, len(order), c.batch):
        users, chosen = zip(*(examples[e] for e in order[start : start + c.batch]))
        batch = collate(chosen, c.max_len, c.layout == "packed", c.device)
        if c.loss == "bce":
            batch.negatives = send(draw_negatives(len(cumulative), batch.real_owners, users, cumulative), c.device)
        batch.is_last = start + c.batch >= len(order)
        yield batch


def steps(
    model: nn.Module, sequences: Histories, pseudo: list[int], popularity: Tensor, c: Namespace
) -> Iterator[bool]:
    """Yields after every optimizer step, with True at the end of an epoch."""
    tables = [model.items, *getattr(model, "tables", [])]
    others = [p for p in model.parameters() if not any(p is t for t in tables)]
    groups = [{"params": tables, "weight_decay": 2 * c.l2}, {"params": others}]
    optimizer = torch.optim.Adam(groups, c.lr, betas=(0.9, 0.98), fused=True)
    windows = [window(s, c.max_len, p) for s, p in zip(sequences, pseudo)]
    cumulative = (popularity.double() / popularity.sum()).cumsum(0).numpy()
    forward = compiled(model, c) if c.compile else model
    # Workers could hide batch building behind a GPU's work. Repeating one epoch is the best that they could do.
    ready = list(batches(sequences, windows, cumulative, c)) if c.timer and c.device != "cpu" else None
    while True:
        model.train()
        for batch in ready or batches(sequences, windows, cumulative, c):
            states = forward(batch).flatten(0, 1).index_select(0, batch.real)
            targets = batch.targets.flatten()[batch.real]
            if c.loss == "softmax":
                loss = softmax_loss(states, targets, model.items, c.samples)
            else:
                loss = binary_loss(states, targets, model.items, batch.negatives)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield batch.is_last


def add_pseudo_history(histories: Histories, items: int, c: Namespace) -> tuple[Histories, list[int]]:
    """SeTsRec: a reverse model, trained on long users, writes events in front of short users."""
    histories, pseudo = list(histories), [0] * len(histories)
    short = [u for u, h in enumerate(histories) if len(h) - 2 < c.short]
    backwards = [h[:-2][::-1] * [1, -1] for h in histories if len(h) - 2 >= c.short]
    if not short or not backwards:
        return histories, pseudo
    model = MODELS["sasrec"](items, c).to(c.device)
    binary = Namespace(**vars(c) | {"loss": "bce"})
    run = steps(model, backwards, [0] * len(backwards), torch.ones(items), binary)
    for _ in range(c.reverse_epochs):
        while not next(run):
            pass
    model.eval()
    unknown = ~seen_mask([np.concatenate(backwards)], items, c.device)
    for users in np.array_split(short, len(short) // 256 + 1):
        for r in range(1, c.pseudo + 1):
            known = [histories[u][:-2][::-1] * [1, -1] for u in users]
            with torch.no_grad():  # The repeated last event stands where the target would.
                scores = final_scores(model, [np.vstack([h, h[-1]]) for h in known], [0] * len(users), c)
            best = scores.masked_fill(seen_mask(known, items, c.device) | unknown, -torch.inf).max(1)
            for u, item, possible in zip(users, best.indices.tolist(), best.values.isfinite().tolist()):
                if possible:
                    real = histories[u][pseudo[u] : -2, 1]
                    time = real[0] - r * (real[-1] - real[0]) // max(len(real) - 1, 1)
                    histories[u] = np.vstack([[item, time], histories[u]])
                    pseudo[u] += 1
    return histories, pseudo


def fit_clips(train: Histories, c: Namespace) -> None:
    """Sets the durations that reach the last bin of TLSTSRec's two time tables."""
    gaps = np.concatenate([np.diff(h[:, 1]) for h in train])
    c.long_clip = max(1, *(h[-1, 1] - h[0, 1] for h in train)) / 8
    c.short_clip = float(np.quantile(gaps[gaps > 0], 0.9)) if gaps.any() else 1.0


def options() -> Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log")
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument("--loss", choices=["bce", "softmax"], default="bce")
    parser.add_argument("--layout", choices=["packed", "padded"], default="packed")
    defaults = dict(dim=50, max_len=50, dropout=0.2, lr=1e-3, l2=0.0, batch=128, heads=1, samples=0)
    defaults |= dict(epochs=200, every=5, patience=20)
    defaults |= dict(popularity=0.0, short=10, pseudo=0, reverse_epochs=100, seed=0, threads=2, device="cpu")
    for name, value in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--add-back", action="store_true", help="add ln Q(item) of the negative sampler to scores")
    parser.add_argument("--all-windows", action="store_true", help="train on whole histories, not their last window")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--timer", action="store_true", help="only time steps: for as many seconds as each input line")
    return parser.parse_args()


def time_steps(model: nn.Module, run: Iterator[bool], c: Namespace) -> None:
    """Warms up and prints a line. Then prints a step's milliseconds for each line of standard input."""

    def now() -> float:
        model.items[0, 0].item()  # Waits for the device.
        return time.perf_counter()

    # An epoch's last batch has another shape, which is compiled again; a graph is recorded on its second use.
    for _ in range(3 if c.compile and c.device != "cpu" else int(c.compile)):
        while not next(run):
            pass
    for _ in range(5):
        next(run)
    print("ready", flush=True)
    for seconds in map(float, sys.stdin):
        started, count = now(), 0
        while count < 12 or time.perf_counter() - started < seconds:
            next(run)
            count += 1
        print(1e3 * (now() - started) / count, flush=True)


def main() -> None:
    c = options()
    torch.manual_seed(c.seed), np.random.seed(c.seed), torch.set_num_threads(c.threads)
    histories, items = read_histories(c.log)
    train = [h[:-2] for h in histories]
    fit_clips(train, c)
    counts = torch.bincount(torch.from_numpy(np.concatenate(train)[:, 0]), minlength=items)
    pseudo = [0] * len(histories)
    if c.pseudo:
        histories, pseudo = add_pseudo_history(histories, items, c)
    model = MODELS[c.model](items, c).to(c.device)
    popularity = counts.clamp(min=1).float() ** c.popularity
    c.prior = popularity.log().to(c.device) if c.add_back else 0.0
    run = steps(model, [h[:-2] for h in histories], pseudo, popularity, c)

    if c.timer:
        return time_steps(model, run, c)
    best, started = (-1.0, 0, None), time.perf_counter()
    for epoch in range(1, c.epochs + 1):
        while not next(run):
            pass
        if epoch % c.every == 0 or epoch == c.epochs:
            valid = evaluate(model, [h[:-1] for h in histories], pseudo, c)
            print(epoch, round(time.perf_counter() - started), valid, file=sys.stderr, flush=True)
            score = valid["sampled_ndcg@10" if c.loss == "bce" else "full_ndcg@10"]
            if score > best[0]:
                best = (score, epoch, copy.deepcopy(model.state_dict()))
            elif epoch - best[1] >= c.patience:
                break
    model.load_state_dict(best[2])
    print(json.dumps({"best_epoch": best[1], "epochs": epoch, **evaluate(model, histories, pseudo, c)}))


if __name__ == "__main__":
    main()
