"""Trains one reference model with leave-one-out and prints a JSON line: test metrics and speed.

    python benches/pytorch/train.py datasets/beauty/reviews_Beauty_5.json.gz --model tlstsrec --dropout 0.5
    python benches/pytorch/train.py datasets/ml-1m/ml-1m.zip --model sasrec --layout padded

Needs torch and numpy. `padded` is the layout of the public implementations; `packed` is the
same maths with several short windows in a row, and is the faster one on sparse logs.
"""

import argparse
import copy
import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adam import adam

from batches import collate, read_histories, send, window
from cosine_models import COSINE_MODELS
from models import MODELS, scored
from ranking import Histories, evaluate, final_queries, places_of, prepare

Epoch = Callable[[], Iterable[SimpleNamespace]]
ALL_MODELS = MODELS | COSINE_MODELS
BETAS = (0.9, 0.98)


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


def binary_loss(states: Tensor, targets: Tensor, model: nn.Module, negatives: Tensor) -> Tensor:
    positive, negative = (states * scored(model, torch.stack([targets, negatives]))).sum(-1)
    return (F.softplus(-positive) + F.softplus(negative)).mean()


def softmax_loss(states: Tensor, targets: Tensor, model: nn.Module, samples: int) -> Tensor:
    """Over the catalogue, or over `samples` uniform negatives that the batch shares."""
    if not samples:
        return F.cross_entropy(states @ scored(model).T, targets)
    items = len(model.items)
    negatives = torch.randperm(items, device=states.device)[:samples]
    # One lookup, so that a table gets one dense gradient.
    rivals, own = scored(model, torch.cat([negatives, targets])).split([len(negatives), len(targets)])
    logits = (states @ rivals.T).masked_fill_(negatives == targets[:, None], -1e9)
    return F.softplus(logits.logsumexp(1) + np.log(items / samples) - (states * own).sum(-1)).mean()


def cut(sequence: np.ndarray, max_len: int) -> list[np.ndarray]:
    """All of a long history, in windows that start at a random offset."""
    last = len(sequence) - 1
    cuts = list(range(np.random.randint(1, max_len + 1), last, max_len)) if last > max_len else []
    return [window(sequence[a : b + 1], max_len) for a, b in zip([0, *cuts], [*cuts, last])]


def compiled(model: nn.Module, c: Namespace) -> nn.Module:
    """Padded batches have one shape, so on CUDA they are replayed as graphs. Packed ones have many."""
    if c.device == "cpu":
        # The compiler's own generator is far slower there.
        return torch.compile(model, dynamic=c.layout == "packed", options={"fallback_random": True})
    return torch.compile(model, dynamic=True) if c.layout == "packed" else torch.compile(model, mode="reduce-overhead")


def epochs(sequences: Histories, pseudo: list[int], popularity: Tensor, c: Namespace) -> Epoch:
    """A function that makes an epoch's batches, with their negatives."""
    last_windows = [(s, window(s, c.max_len, p)) for s, p in zip(sequences, pseudo)]
    cumulative = (popularity.double() / popularity.sum()).cumsum(0).numpy()

    def epoch() -> Iterator[SimpleNamespace]:
        examples = [(s, w) for s in sequences for w in cut(s, c.max_len)] if c.all_windows else last_windows
        order = np.random.permutation(len(examples))
        for start in range(0, len(order), c.batch):
            users, chosen = zip(*(examples[e] for e in order[start : start + c.batch]))
            batch = collate(chosen, c.max_len, c.layout == "packed", c.device)
            batch.next = batch.targets.flatten()[batch.real]
            if c.loss == "bce":
                batch.negatives = send(draw_negatives(len(cumulative), batch.real_owners, users, cumulative), c.device)
            if c.sparse:
                uses = [batch.items, batch.next, batch.negatives]
                batch.rows = torch.cat([use.flatten() for use in uses]).unique()
                batch.items, batch.next, batch.negatives = (torch.searchsorted(batch.rows, use) for use in uses)
            batch.is_last = start + c.batch >= len(order)
            yield batch

    return epoch


class SparseTable:
    """Adam on only the item rows that a batch touches, which must be numbered as `batch.rows`."""

    def __init__(self, model: nn.Module, c: Namespace) -> None:
        self.model, self.c, self.step = model, c, torch.zeros(())
        self.tables = [model.items.detach(), torch.zeros_like(model.items), torch.zeros_like(model.items)]

    def gather(self, rows: Tensor) -> None:
        self.model.items = nn.Parameter(self.tables[0].index_select(0, rows))

    @torch.no_grad()
    def update(self, rows: Tensor) -> None:
        parts = [self.model.items, *(table.index_select(0, rows) for table in self.tables[1:])]
        settings = dict(beta1=BETAS[0], beta2=BETAS[1], lr=self.c.lr, weight_decay=2 * self.c.l2, eps=1e-8)
        settings |= dict(fused=True, amsgrad=False, maximize=False)
        adam([parts[0]], [parts[0].grad], [parts[1]], [parts[2]], [], [self.step], **settings)
        for table, part in zip(self.tables, parts):
            table.index_copy_(0, rows, part)


def steps(model: nn.Module, epoch: Epoch, c: Namespace) -> Iterator[bool]:
    """Yields after every optimizer step, with True at the end of an epoch."""
    tables = [model.items, *getattr(model, "tables", [])]
    others = [p for p in model.parameters() if not any(p is t for t in tables)]
    groups = [{"params": tables[c.sparse :], "weight_decay": 2 * c.l2}, {"params": others}]
    optimizer = torch.optim.Adam(groups, c.lr, betas=BETAS, fused=True)
    sparse = SparseTable(model, c) if c.sparse else None
    forward = compiled(model, c) if c.compile else model
    while True:
        model.train()
        for batch in epoch():
            if sparse:
                sparse.gather(batch.rows)
            states = forward(batch).flatten(0, 1).index_select(0, batch.real)
            if c.loss == "softmax":
                loss = softmax_loss(states, batch.next, model, c.samples)
            else:
                loss = binary_loss(states, batch.next, model, batch.negatives)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if sparse:
                sparse.update(batch.rows)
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
    run = steps(model, epochs(backwards, [0] * len(backwards), torch.ones(items), binary), binary)
    for _ in range(c.reverse_epochs):
        while not next(run):
            pass
    model.eval()
    unknown = torch.full((items,), -torch.inf, device=c.device)
    unknown[places_of(backwards, c.device)[1]] = 0
    for users in np.array_split(short, len(short) // 256 + 1):
        for r in range(1, c.pseudo + 1):
            known = [histories[u][:-2][::-1] * [1, -1] for u in users]
            # The repeated last event stands where the target would.
            batch = collate([window(np.vstack([h, h[-1]]), c.max_len) for h in known], c.max_len, True, c.device)
            with torch.no_grad():
                scores = F.linear(final_queries(model, batch), model.items, unknown)
            scores[places_of(known, c.device)] = -torch.inf
            best = scores.max(1)
            for u, item, possible in zip(users, best.indices.tolist(), best.values.isfinite().tolist()):
                if possible:
                    real = histories[u][pseudo[u] : -2, 1]
                    time = real[0] - r * (real[-1] - real[0]) // max(len(real) - 1, 1)
                    histories[u] = np.vstack([[item, time], histories[u]])
                    pseudo[u] += 1
    return histories, pseudo


def fit_clips(train: Histories, c: Namespace) -> None:
    """Sets the durations that reach the last rows of the models' time tables."""
    gaps = np.concatenate([np.diff(h[:, 1]) for h in train])
    c.longest_span = float(max(1, *(h[-1, 1] - h[0, 1] for h in train)))
    c.long_clip = c.longest_span / 8
    c.short_clip = float(np.quantile(gaps[gaps > 0], 0.9)) if gaps.any() else 1.0


def options() -> Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log")
    parser.add_argument("--model", choices=ALL_MODELS, required=True)
    parser.add_argument("--loss", choices=["bce", "softmax"], default="bce")
    parser.add_argument("--layout", choices=["packed", "padded"], default="packed")
    defaults = dict(dim=50, max_len=50, dropout=0.2, lr=1e-3, l2=0.0, batch=128, heads=1, samples=0)
    defaults |= dict(blocks=2, block_dropout=0.2, temperature=0.05)  # For tempo and hstu.
    defaults |= dict(epochs=200, every=5, patience=20)
    defaults |= dict(popularity=0.0, short=10, pseudo=0, reverse_epochs=100, seed=0, threads=2, device="cpu")
    for name, value in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--add-back", action="store_true", help="add ln Q(item) of the negative sampler to scores")
    parser.add_argument("--all-windows", action="store_true", help="train on whole histories, not their last window")
    parser.add_argument("--request-time", action="store_true", help="tell tempo or hstu the time of the target")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--sparse", action="store_true", help="update only touched item rows; for timer.py")
    parser.add_argument("--work", choices=["steps", "ranking", "request"], default="steps", help="for timer.py")
    return parser.parse_args()


class Run:
    """The data and a fresh model."""

    def __init__(self, c: Namespace) -> None:
        torch.manual_seed(c.seed), np.random.seed(c.seed), torch.set_num_threads(c.threads)
        # Weights that L2 has shrunk to subnormal numbers would be slow.
        torch.set_flush_denormal(True)
        self.histories, self.items = read_histories(c.log)
        train = [h[:-2] for h in self.histories]
        fit_clips(train, c)
        counts = torch.bincount(torch.from_numpy(np.concatenate(train)[:, 0]), minlength=self.items)
        self.pseudo = [0] * len(self.histories)
        if c.pseudo:
            self.histories, self.pseudo = add_pseudo_history(self.histories, self.items, c)
        self.model = ALL_MODELS[c.model](self.items, c).to(c.device)
        popularity = counts.clamp(min=1).float() ** c.popularity
        self.prior = popularity.log().to(c.device) if c.add_back else None
        self.epoch = epochs([h[:-2] for h in self.histories], self.pseudo, popularity, c)


def main() -> None:
    c = options()
    run = Run(c)
    model, stream = run.model, steps(run.model, run.epoch, c)
    validation = prepare([h[:-1] for h in run.histories], run.pseudo, run.items, c)
    best, started = (-1.0, 0, None), time.perf_counter()
    for epoch in range(1, c.epochs + 1):
        while not next(stream):
            pass
        if epoch % c.every == 0 or epoch == c.epochs:
            valid = evaluate(model, validation, run.prior, full=c.loss != "bce")
            print(epoch, round(time.perf_counter() - started), valid, file=sys.stderr, flush=True)
            score = valid["sampled_ndcg@10" if c.loss == "bce" else "full_ndcg@10"]
            if score > best[0]:
                best = (score, epoch, copy.deepcopy(model.state_dict()))
            elif epoch - best[1] >= c.patience:
                break
    model.load_state_dict(best[2])
    test = evaluate(model, prepare(run.histories, run.pseudo, run.items, c), run.prior)
    print(json.dumps({"best_epoch": best[1], "epochs": epoch, **test}))


if __name__ == "__main__":
    main()
