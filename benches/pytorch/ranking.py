"""The peer's evaluation and requests. All that does not depend on the weights is prepared once."""

from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from batches import collate, send, window
from models import scored

Histories = list[np.ndarray]
NEGATIVES = 100
# The events of a chunk: about as many as stay in the cache.
CHUNK_EVENTS = 4096


def places_of(histories: Histories, device: str) -> tuple[Tensor, Tensor]:
    """Each history's number and item, for each event."""
    rows = np.repeat(np.arange(len(histories)), [len(h) for h in histories])
    return send(rows, device), send(np.concatenate([h[:, 0] for h in histories]), device)


def final_queries(model: nn.Module, batch: SimpleNamespace) -> Tensor:
    queries = model(batch, only_last=True)[:, 0]
    # With one window in a row, they are in the rows' order.
    return queries[batch.last // batch.items.shape[1]] if len(queries) == len(batch.items) else queries


def prepare(histories: Histories, pseudo: list[int], items: int, c: Namespace) -> list[SimpleNamespace]:
    """Chunks of users whose last events are to be ranked, with their seen items and sampled candidates."""
    rng, chunks = np.random.default_rng(1), []
    size = CHUNK_EVENTS * len(histories) // sum(min(len(h) - 1, c.max_len) for h in histories)
    for start in range(0, len(histories), size):
        users, skip = histories[start : start + size], pseudo[start : start + size]
        windows = [window(h, c.max_len, p) for h, p in zip(users, skip)]
        chunk = collate(windows, c.max_len, c.layout == "packed", c.device)
        real = [h[p:] for h, p in zip(users, skip)]
        candidates = []
        for history in real:
            drawn = rng.choice(items, min(items, NEGATIVES + len(history)), replace=False).tolist()
            seen = set(history[:, 0].tolist())
            candidates.append([history[-1, 0], *[item for item in drawn if item not in seen][:NEGATIVES]])
        chunk.seen, chunk.candidates = places_of(real, c.device), send(np.array(candidates), c.device)
        chunks.append(chunk)
    return chunks


@torch.inference_mode()
def evaluate(
    model: nn.Module, chunks: list[SimpleNamespace], prior: Tensor | None, full: bool = True
) -> dict[str, float]:
    """Ranks each target among its candidates and, with `full`, also among all unseen items."""
    model.eval()
    table = scored(model)
    ranks = {"sampled": [], "full": []} if full else {"sampled": []}
    for chunk in chunks:
        queries = final_queries(model, chunk)
        if not queries.isfinite().all():
            raise FloatingPointError("the model has diverged")
        if full:
            scores = F.linear(queries, table, prior)
            sampled = scores.gather(1, chunk.candidates)
            scores[chunk.seen] = -torch.inf
            ranks["full"].append(scores.ge_(sampled[:, :1]).sum(1))
        else:
            sampled = (F.embedding(chunk.candidates, table) @ queries[:, :, None]).squeeze(2)
            sampled += 0 if prior is None else prior[chunk.candidates]
        ranks["sampled"].append((sampled[:, 1:] >= sampled[:, :1]).sum(1))
    metrics = {}
    for name, parts in ranks.items():
        rank = torch.cat(parts).float()
        metrics[f"{name}_hr@10"] = round((rank < 10).float().mean().item(), 4)
        metrics[f"{name}_ndcg@10"] = round(((rank < 10) / (rank + 2).log2()).mean().item(), 4)
    return metrics


def top_ten(model: nn.Module, request: SimpleNamespace) -> Tensor:
    """The best unseen items after one full window."""
    scores = scored(model) @ model(request, only_last=True)[0, 0]
    return scores.index_fill_(0, request.items[0], -torch.inf).topk(10).indices
