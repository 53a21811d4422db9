"""Tempo and HSTU in plain PyTorch, on the batches of models.py. Their parameters have seqrec's names."""

import math
from argparse import Namespace
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import Dropout, table


def by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def wanted(x: Tensor, batch: SimpleNamespace, only_last: bool) -> Tensor:
    if not only_last:
        return x
    return x[:, -1:] if len(batch.last) == len(x) else x.flatten(0, 1)[batch.last, None]


class RelativeBias(nn.Module):
    def __init__(self, by_distance: Tensor, by_age: Tensor, gain: float) -> None:
        super().__init__()
        self.by_distance, self.by_age, self.gain = nn.Parameter(by_distance), nn.Parameter(by_age), gain

    def forward(self, ages: Tensor) -> Tensor:
        """From [rows, slots, slots] buckets to [rows, heads, slots, slots]. A gather's gradient is a parallel op."""
        rows, slots, _ = ages.shape
        places = torch.arange(slots, device=ages.device)
        by_distance = (self.gain * self.by_distance.T)[:, (places[:, None] - places).clamp(min=0)]
        by_age = (self.gain * self.by_age.T)[None, :, None].expand(rows, -1, slots, -1)
        return by_age.gather(-1, ages[:, None].expand(-1, by_age.shape[1], -1, -1)) + by_distance


def ages_of(batch: SimpleNamespace, request_time: bool) -> Tensor:
    now = batch.elapsed + batch.wait if request_time else batch.elapsed
    return now[:, :, None] - batch.elapsed[:, None, :]


def tempo_bias(c: Namespace, heads: int, power: float) -> RelativeBias:
    start = -power / 10 * torch.arange(c.max_len).log1p()
    return RelativeBias(start[:, None].repeat(1, heads), torch.zeros(64, heads), 10)


class TempoBlock(nn.Module):
    def __init__(self, c: Namespace) -> None:
        super().__init__()
        layers = [nn.Linear(c.dim, c.dim) for _ in range(7)]
        for layer in layers:
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.query, self.key, self.value, self.output, self.gate, self.up, self.down = layers
        self.attention_norm, self.feed_norm = nn.LayerNorm(c.dim), nn.LayerNorm(c.dim)
        self.bias, self.heads, self.drop = tempo_bias(c, c.heads, 0.5), c.heads, Dropout(c.block_dropout)

    def forward(self, x: Tensor, ages: Tensor, hidden: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        q, k, v = (by_head(layer(normed), self.heads) for layer in (self.query, self.key, self.value))
        logits = ((q / math.sqrt(q.shape[-1])) @ k.mT).add_(self.bias(ages)).add_(hidden[:, None])
        x = x + self.drop(self.output((logits.softmax(-1) @ v).transpose(1, 2).flatten(2)))
        normed = self.feed_norm(x)
        return x + self.drop(self.down(F.silu(self.gate(normed)) * self.up(normed)))


class Tempo(nn.Module):
    def __init__(self, items: int, c: Namespace) -> None:
        super().__init__()
        self.items, self.as_next, self.gaps = table(items, c.dim, 0.02), table(items, c.dim, 0.002), table(64, c.dim, 0)
        self.waits = table(64, c.dim, 0) if c.request_time else None
        self.input_norm, self.norm, self.mean = nn.LayerNorm(c.dim), nn.LayerNorm(c.dim), tempo_bias(c, 1, 1)
        self.blocks = nn.ModuleList(TempoBlock(c) for _ in range(c.blocks))
        self.drop, self.temperature, self.longest = Dropout(c.dropout), c.temperature, c.longest_span

    def bucket(self, seconds: Tensor) -> Tensor:
        return seconds.float().clamp_(0, self.longest).add_(1).log2_().mul_(2).long()

    def scored(self, items: Tensor) -> Tensor:
        return F.normalize(F.embedding(items, self.items) + F.embedding(items, self.as_next), dim=-1)

    def forward(self, batch: SimpleNamespace, only_last: bool = False) -> Tensor:
        x = F.embedding(batch.items, self.items) + F.embedding(self.bucket(batch.gap), 0.3 * self.gaps)
        if self.waits is not None:
            x = x + F.embedding(self.bucket(batch.wait), self.waits)
        x, ages = self.drop(self.input_norm(x)), self.bucket(ages_of(batch, self.waits is not None))
        mean = (self.mean(ages)[:, 0] + batch.hidden).softmax(-1) @ x
        x = x + mean
        for block in self.blocks:
            x = block(x, ages, batch.hidden)
        return F.normalize(wanted(self.norm(x) + mean, batch, only_last), dim=-1) / self.temperature


class HstuBlock(nn.Module):
    def __init__(self, c: Namespace) -> None:
        super().__init__()
        self.gate, self.value, self.query, self.key = (nn.Linear(c.dim, c.dim, bias=False) for _ in range(4))
        for layer in self.children():
            nn.init.normal_(layer.weight, std=0.02)
        self.bias = RelativeBias(0.02 * torch.randn(c.max_len, 1), 0.02 * torch.randn(129, 1), 1)
        self.output, self.heads, self.drop = nn.Linear(c.dim, c.dim), c.heads, Dropout(c.dropout)
        nn.init.xavier_uniform_(self.output.weight)

    def forward(self, x: Tensor, ages: Tensor, factors: Tensor) -> Tensor:
        normed = F.layer_norm(x, x.shape[-1:])
        q, k, v = (by_head(F.silu(layer(normed)), self.heads) for layer in (self.query, self.key, self.value))
        mixed = ((F.silu((q @ k.mT).add_(self.bias(ages))) * factors) @ v).transpose(1, 2).flatten(2)
        return x + self.output(self.drop(F.silu(self.gate(normed)) * F.layer_norm(mixed, x.shape[-1:], eps=1e-6)))


class Hstu(nn.Module):
    def __init__(self, items: int, c: Namespace) -> None:
        super().__init__()
        self.items, self.positions = table(items, c.dim, 0.02), table(c.max_len, c.dim, 0.02)
        self.blocks = nn.ModuleList(HstuBlock(c) for _ in range(c.blocks))
        self.drop, self.temperature, self.longest = Dropout(c.dropout), c.temperature, c.longest_span
        self.request_time = c.request_time

    def scored(self, items: Tensor) -> Tensor:
        return F.normalize(F.embedding(items, self.items), dim=-1)

    def forward(self, batch: SimpleNamespace, only_last: bool = False) -> Tensor:
        x = F.embedding(batch.items, self.items) * math.sqrt(self.items.shape[1])
        x = self.drop(x + F.embedding(batch.positions, self.positions))
        ages = ages_of(batch, self.request_time).float().clamp_(1, self.longest).log_().div_(0.301).long()
        factors = (batch.hidden[:, None] == 0) / len(self.positions)
        for block in self.blocks:
            x = block(x, ages, factors)
        return F.normalize(wanted(x, batch, only_last), dim=-1) / self.temperature


COSINE_MODELS = {"tempo": Tempo, "hstu": Hstu}
