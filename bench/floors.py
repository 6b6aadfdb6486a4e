"""What no kernel can beat: a launch that does nothing, and a plain copy."""

import torch
import triton
import triton.language as tl

from bench import timing
from bench.table import Inputs, Table

WORDS = 1024  # Of a block: two 16-byte accesses a thread.


@triton.jit
def _nothing() -> None:
    pass


@triton.jit
def _copy_words(source: tl.tensor, target: tl.tensor, words: tl.constexpr) -> None:
    offsets = tl.program_id(0).to(tl.int64) * words + tl.arange(0, words)
    tl.store(target + offsets, tl.load(source + offsets))


def launch_nothing() -> None:
    _nothing[(1,)](num_warps=1)


def _copy(source: torch.Tensor, target: torch.Tensor) -> None:
    _copy_words[(source.numel() // WORDS,)](source, target, WORDS)


def time_floor(table: Table, inputs: Inputs) -> timing.Time:
    if table.floor_bytes is None:
        launch_nothing()
        return timing.time_call(launch_nothing, {}, ())
    words = triton.cdiv(table.floor_bytes(**inputs), 2 * 4 * WORDS) * WORDS
    source = torch.randint(1 << 30, (words,), dtype=torch.int32, device="cuda")
    buffers = {"source": source, "target": torch.empty_like(source)}
    _copy(**buffers)
    return timing.time_call(_copy, buffers, ["source"] if table.fresh else [])
