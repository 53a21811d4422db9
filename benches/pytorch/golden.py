"""Writes tests/golden/: the reference's outputs, loss and gradients on a small synthetic batch.

    python benches/pytorch/golden.py

Weights and gradients are stored under seqrec's names and in its layout.
"""

import json
import re
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from batches import DAY, collate, window
from models import table
from ranking import Histories
from train import ALL_MODELS, binary_loss, draw_negatives, fit_clips

OUT = Path(__file__).parents[2] / "tests" / "golden"
ITEMS, BINS = 30, 64
SETTINGS = dict(dim=18, max_len=14, heads=2, dropout=0.0)
SETTINGS |= dict(blocks=2, block_dropout=0.0, temperature=0.5, request_time=True)

# From the reference's parameter names to seqrec's, applied in order.
SHARED = [
    (r"^(items|positions)$", r"input.\1"),
    (r"\.(query|key|value)\.", r".input.\1."),
    (r"feed\.0\.", "feed.up."),
    (r"feed\.3\.", "feed.down."),
]
INTERVAL = [
    (r"attention\.input\.", "attention."),
    ("tables.0", "position_keys"),
    ("tables.1", "position_values"),
    ("tables.2", "interval_keys"),
    ("tables.3", "interval_values"),
]
TLSTSREC = [
    (r"^(long|short)\.", r"\1_term."),
    (r"embedding\.rows", "embedding.table"),
    (r"(blocks\.\d)\.(gate|up|down)\.", r"\1.feed.\2."),
    (r"attentions\.(\d)\.", r"layer\1.attention."),
    (r"norms\.(\d)\.", r"layer\1.norm."),
    (r"(_term\.blocks\.\d)\.layer0", r"\1.attention"),
    ("layer0", "items"),
    ("layer1", "time"),
]
RENAMES = {"sasrec": SHARED, "tisasrec": SHARED + INTERVAL, "setsrec": SHARED + INTERVAL, "tlstsrec": SHARED + TLSTSREC}
RENAMES |= {"tempo": [], "hstu": SHARED[:1]}


def converted(model: str, name: str, value: Tensor) -> tuple[str, Tensor]:
    """seqrec's matrices are [inputs, outputs], and its vectors are matrices of one row."""
    for pattern, replacement in [*RENAMES[model], (r"norm\.weight$", "norm.gain")]:
        name = re.sub(pattern, replacement, name)
    value = value.T if name.endswith(".weight") else value
    return name, torch.atleast_2d(value).detach().contiguous()


def synthetic_histories() -> tuple[Histories, list[int]]:
    """Ties, seconds and months; one input; no positive gap; more than a window; pseudo events."""
    shapes = [(9, 0), (2, 0), (20, 0), (15, 0), (7, 3), (17, 4), (5, 0)]
    histories = []
    for length, _ in shapes:
        gaps = np.random.choice([0, 0, 7, 45, 600, 5_000, DAY, 40 * DAY], length)
        histories.append(np.stack([np.random.randint(ITEMS, size=length), 1_700_000_003 + gaps.cumsum()], 1))
    histories[-1][:, 1] = 1_700_000_003
    return histories, [pseudo for _, pseudo in shapes]


def main() -> None:
    np.random.seed(0)
    c = Namespace(**SETTINGS)
    histories, pseudo = synthetic_histories()
    fit_clips([h[p:] for h, p in zip(histories, pseudo)], c)
    batch = collate([window(h, c.max_len, p) for h, p in zip(histories, pseudo)], c.max_len, True, "cpu")
    owners = batch.owner.flatten()
    slots = torch.cat([(owners == user).nonzero().flatten() for user in range(len(histories))])
    targets = batch.targets.flatten()[slots]
    negatives = draw_negatives(ITEMS, owners[slots].numpy(), histories, np.linspace(0, 1, ITEMS + 1)[1:])

    inputs = dict(items=ITEMS, dim=c.dim, max_len=c.max_len, bins=BINS, pseudo=pseudo)
    inputs |= dict(histories=[h.tolist() for h in histories], targets=targets.tolist(), negatives=negatives.tolist())
    (OUT / "batch.json").write_text(json.dumps(inputs) + "\n")

    for name in RENAMES:
        torch.manual_seed(0)
        model = ALL_MODELS[name](ITEMS, c)
        if name == "tlstsrec":
            model.long.embedding.rows, model.short.embedding.rows = (table(BINS, c.dim, 0.1) for _ in range(2))
        with torch.no_grad():  # No bias stays at 0 and no gain at 1, where a mistake would not show.
            for weight in model.parameters():
                weight += 0.1 * torch.randn_like(weight)
        states = model(batch).flatten(0, 1)[slots]
        loss = binary_loss(states, targets, model, torch.from_numpy(negatives))
        loss.backward()

        arrays = {"output": states.detach(), "loss": loss.detach().reshape(1, 1)}
        for key, weight in model.named_parameters():
            for group, value in (("weight", weight), ("gradient", weight.grad)):
                renamed, value = converted(name, key, value)
                arrays[f"{group}/{renamed}"] = value
        save_file(arrays, OUT / f"{name}.safetensors")


if __name__ == "__main__":
    main()
