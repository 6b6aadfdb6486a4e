"""Captures every kernel that `torch.compile` makes for a training step of a small transformer, and checks them."""

import contextlib
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch._inductor import metrics

import tilecast
from tilecast.command import executable

VOCABULARY, WIDTH, HEADS, BATCH, LENGTH = 1000, 128, 4, 4, 48


def _rotated(x: torch.Tensor) -> torch.Tensor:
    half = x.shape[-1] // 2
    rates = 10000.0 ** -(torch.arange(half, device=x.device) / half)
    angles = torch.arange(x.shape[-2], device=x.device)[:, None] * rates
    first, second = x[..., :half], x[..., half:]
    return torch.cat([first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()], -1)


class Block(nn.Module):
    """Attention is written out, so that Inductor makes its kernels."""

    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.inputs, self.output = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH), nn.Dropout(0.1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.inputs(self.first_norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        scores = _rotated(queries) @ _rotated(keys).mT * queries.shape[-1] ** -0.5
        later = torch.ones(LENGTH, LENGTH, dtype=torch.bool, device=x.device).triu(1)
        mixed = scores.masked_fill(later, -torch.inf).softmax(-1) @ values
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


def record(folder: Path, guard: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext) -> bool:
    """Whether every kernel was recorded."""
    torch.manual_seed(0)
    layers = nn.Embedding(VOCABULARY, WIDTH), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)
    model = nn.Sequential(*layers).cuda()
    tokens, labels = torch.randint(VOCABULARY, (2, BATCH, LENGTH), device="cuda")

    @torch.compile(options={"fx_graph_cache": False, "shape_padding": False})
    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            return nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())

    with guard(), tilecast.capture(folder) as recording:
        loss().backward()
    print(
        f"Inductor generated {metrics.generated_kernel_count} kernels; {len(recording.kernels)} differ and are recorded"
    )
    for name, reason in recording.skipped.items():
        print(f"  {name} is skipped: {reason}")
    return bool(recording.kernels) and not recording.skipped


def check(folder: Path) -> bool:
    return subprocess.run([executable(), "check", folder / "spec.yaml"], check=False).returncode == 0
