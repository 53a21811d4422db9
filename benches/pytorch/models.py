"""The models in plain PyTorch: a second reading to check numbers and speed against.

A batch is [rows, slots]. A row holds one left-padded window, or several packed end to end;
`batch.hidden` [rows, slots, slots] is 0 where a slot may attend to another, and minus infinity elsewhere.
With `only_last`, a model gives each window's last output alone, and its last block works on no more than it must.
"""

import math
from argparse import Namespace
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """PyTorch's CPU generator is serial and slow, so each 64-bit draw serves four values."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or not self.training or self.p == 0:
            return super().forward(x)
        words = torch.randint(-(2**63), 2**63 - 1, ((x.numel() + 3) // 4,))
        draws = words.view(torch.int16)[: x.numel()].view(x.shape).to(x.dtype)
        return x * draws.ge_(65_536 * self.p - 32_768).mul_(1 / (1 - self.p))


class Wanted:
    """The slots whose outputs a block gives: all, or each window's last."""

    def __init__(self, batch: SimpleNamespace, only_last: bool) -> None:
        is_padded = len(batch.last) == len(batch.items)
        # With one window in a row, attention needs only the last query. Packed rows are cut down after it.
        self.is_one_query = only_last and is_padded
        self.last = batch.last if only_last and not is_padded else None

    def queries(self, x: Tensor) -> Tensor:
        return x[:, -1:] if self.is_one_query else x

    def after_attention(self, x: Tensor) -> Tensor:
        return x if self.last is None else x.flatten(0, 1).index_select(0, self.last)[:, None]


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(dim, dim) for _ in range(4))
        self.heads, self.drop = heads, Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor, hidden: Tensor) -> Tensor:
        q, k, v = (
            t.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for t in (self.query(x), self.key(memory), self.value(memory))
        )
        if self.training and not x.is_cuda:
            logits = (q / math.sqrt(q.shape[-1])) @ k.mT
            mixed = self.drop(logits.add_(hidden[:, None]).softmax(-1)) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, hidden[:, None], self.drop.p * self.training)
        return self.output(mixed.transpose(1, 2).flatten(2))


class IntervalAttention(nn.Module):
    """One head. Never builds the [rows, slots, slots, dim] tensor of interval vectors."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim) for _ in range(3))
        self.drop = Dropout(dropout)

    def forward(
        self, query: Tensor, x: Tensor, tables: tuple[Tensor, ...], intervals: Tensor, hidden: Tensor
    ) -> Tensor:
        position_key, position_value, interval_key, interval_value = tables
        q = self.query(query) / math.sqrt(x.shape[-1])
        by_interval = q @ interval_key.T
        logits = q @ (self.key(x) + position_key).mT + by_interval.gather(-1, intervals)
        weights = self.drop(logits.add_(hidden).softmax(-1))
        per_interval = torch.zeros_like(by_interval).scatter_add(-1, intervals, weights)
        return weights @ (self.value(x) + position_value) + per_interval @ interval_value


class PreNormBlock(nn.Module):
    def __init__(self, attention: nn.Module, dim: int, dropout: float, activation: nn.Module) -> None:
        super().__init__()
        self.attention, self.drop = attention, Dropout(dropout)
        self.attention_norm, self.feed_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.feed = nn.Sequential(nn.Linear(dim, dim), activation, Dropout(dropout), nn.Linear(dim, dim))

    def forward(self, x: Tensor, wanted: Wanted, *context: object) -> Tensor:
        """`context` is the attention layer's last arguments. Its tensors have a row for each query."""
        normed = self.attention_norm(x)
        context = [wanted.queries(each) if isinstance(each, Tensor) else each for each in context]
        x = wanted.queries(x) + self.drop(self.attention(wanted.queries(normed), normed, *context))
        x = wanted.after_attention(x)
        return x + self.drop(self.feed(self.feed_norm(x)))


def table(rows: int, dim: int, std: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, dim) * std)


def scored(model: nn.Module, items: Tensor | None = None) -> Tensor:
    """The vectors that queries are multiplied by, for some items or for all."""
    if not hasattr(model, "scored"):
        return model.items if items is None else F.embedding(items, model.items)
    return model.scored(torch.arange(len(model.items), device=model.items.device) if items is None else items)


class SasRec(nn.Module):
    def __init__(self, items: int, c: Namespace) -> None:
        super().__init__()
        self.items, self.positions = table(items, c.dim, 0.02), table(c.max_len, c.dim, 0.02)
        self.blocks = nn.ModuleList(
            PreNormBlock(Attention(c.dim, c.heads, c.dropout), c.dim, c.dropout, nn.ReLU()) for _ in range(2)
        )
        self.drop, self.norm = Dropout(c.dropout), nn.LayerNorm(c.dim)

    def forward(self, batch: SimpleNamespace, only_last: bool = False) -> Tensor:
        x = F.embedding(batch.items, self.items) * math.sqrt(self.items.shape[1])
        x = self.drop(x + F.embedding(batch.positions, self.positions))
        for block in self.blocks:
            x = block(x, Wanted(batch, only_last and block is self.blocks[-1]), batch.hidden)
        return self.norm(x)


class TiSasRec(nn.Module):
    """With ELU, the forward model of SeTsRec."""

    def __init__(self, items: int, c: Namespace, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.items = table(items, c.dim, 0.02)
        self.tables = nn.ParameterList(table(n, c.dim, 0.02) for n in (c.max_len, c.max_len, 257, 257))
        self.blocks = nn.ModuleList(
            PreNormBlock(IntervalAttention(c.dim, c.dropout), c.dim, c.dropout, activation()) for _ in range(2)
        )
        self.drop, self.norm = Dropout(c.dropout), nn.LayerNorm(c.dim)

    def forward(self, batch: SimpleNamespace, only_last: bool = False) -> Tensor:
        elapsed = batch.elapsed.double()
        intervals = ((elapsed[:, :, None] - elapsed[:, None, :]) / batch.unit[:, :, None]).clamp(0, 256).long()
        position_key, position_value, interval_key, interval_value = self.tables
        tables = tuple(
            self.drop(t)
            for t in (
                F.embedding(batch.positions, position_key),
                F.embedding(batch.positions, position_value),
                interval_key,
                interval_value,
            )
        )
        x = self.drop(F.embedding(batch.items, self.items) * math.sqrt(self.items.shape[1]))
        for block in self.blocks:
            x = block(x, Wanted(batch, only_last and block is self.blocks[-1]), tables, intervals, batch.hidden)
        return self.norm(x)


class WindowEmbedding(nn.Module):
    def __init__(self, dim: int, clip: float, std: float, bins: int = 1024, width: int = 20) -> None:
        super().__init__()
        self.rows, self.clip, self.width = table(bins, dim, std), clip, width

    def forward(self, seconds: Tensor) -> Tensor:
        bins, half = len(self.rows), self.width / 2
        x = (bins * seconds.double().clamp(max=self.clip) / self.clip).flatten()[:, None]
        near = x.floor() + torch.arange(-math.ceil(half), math.ceil(half) + 1, device=x.device)
        z = x - near
        weights = (0.51 + 0.46 * torch.cos(2 * math.pi * z / self.width)) * ((z + half).sign() - (z - half).sign()) / 2
        weights = weights * ((near >= 0) & (near < bins))
        weights = (weights / weights.sum(-1, keepdim=True)).to(self.rows.dtype)
        mixed = F.embedding_bag(near.long().clamp(0, bins - 1), self.rows, per_sample_weights=weights, mode="sum")
        return mixed.unflatten(0, seconds.shape)


class PostNormBlock(nn.Module):
    """An encoder block, or with `cross` a decoder block. `scale` is the T-Fixup factor."""

    def __init__(self, dim: int, heads: int, dropout: float, scale: float, cross: bool) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(Attention(dim, heads, dropout) for _ in range(1 + cross))
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(1 + cross))
        self.gate, self.up, self.down = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.drop = Dropout(dropout)
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                shrunk = name.split(".")[-2] in ("value", "output", "up", "down")
                nn.init.xavier_uniform_(weight, scale if shrunk else 1.0)
            elif name.endswith("bias"):
                nn.init.zeros_(weight)

    def forward(self, x: Tensor, hidden: Tensor, memory: Tensor | None = None, wanted: Wanted | None = None) -> Tensor:
        sources = (x, memory)
        if wanted:
            x, hidden = wanted.queries(x), wanted.queries(hidden)
        for attention, norm, source in zip(self.attentions, self.norms, sources):
            x = norm(x + self.drop(attention(x, source, hidden)))
        x = wanted.after_attention(x) if wanted else x
        return x + self.drop(self.down(F.relu(self.gate(x)) * self.up(x)))


class TimeStream(nn.Module):
    def __init__(self, c: Namespace, clip: float) -> None:
        super().__init__()
        self.embedding = WindowEmbedding(c.dim, clip, 18**-0.25 / math.sqrt(c.dim))
        self.blocks = nn.ModuleList(PostNormBlock(c.dim, 2, c.dropout, 0.67 * 2**-0.25, False) for _ in range(2))
        self.norm, self.gate = nn.LayerNorm(c.dim), nn.Linear(c.dim, 1)
        nn.init.xavier_uniform_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)

    def forward(self, seconds: Tensor, hidden: Tensor) -> Tensor:
        x = self.embedding(seconds)
        prefix_mean = hidden.softmax(-1) @ x
        for block in self.blocks:
            x = block(x, hidden)
        return self.gate(prefix_mean).sigmoid() * self.norm(x)


class TlstsRec(nn.Module):
    def __init__(self, items: int, c: Namespace) -> None:
        super().__init__()
        std = 18**-0.25 / math.sqrt(c.dim)
        self.items, self.positions = table(items, c.dim, std), table(c.max_len, c.dim, std)
        self.long, self.short = TimeStream(c, c.long_clip), TimeStream(c, c.short_clip)
        self.blocks = nn.ModuleList(PostNormBlock(c.dim, 1, c.dropout, 18**-0.25, True) for _ in range(2))
        self.drop, self.norm = Dropout(c.dropout), nn.LayerNorm(c.dim)

    def forward(self, batch: SimpleNamespace, only_last: bool = False) -> Tensor:
        time = self.long(batch.elapsed, batch.hidden) + self.short(batch.gap, batch.hidden)
        x = F.embedding(batch.items, self.items) * math.sqrt(self.items.shape[1])
        x = self.drop(x + F.embedding(batch.positions, self.positions))
        for block in self.blocks:
            x = block(x, batch.hidden, time, Wanted(batch, True) if only_last and block is self.blocks[-1] else None)
        return self.norm(x)


MODELS = {
    "sasrec": SasRec,
    "tisasrec": TiSasRec,
    "setsrec": lambda items, c: TiSasRec(items, c, nn.ELU),
    "tlstsrec": TlstsRec,
}
