"""What no kernel can beat: a launch that does nothing, a plain copy, and a plain read."""

import torch
import triton
import triton.language as tl

from bench import timing
from bench.table import Inputs, Table, inputs_of_call

WORDS = 1024  # Of a block: two 16-byte accesses a thread.


@triton.jit
def _nothing() -> None:
    pass


@triton.jit
def _copy_words(source: tl.tensor, target: tl.tensor, words: tl.constexpr) -> None:
    offsets = tl.program_id(0).to(tl.int64) * words + tl.arange(0, words)
    tl.store(target + offsets, tl.load(source + offsets))


@triton.jit
def _read_pieces(
    gate: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    chosen: tl.tensor,
    gate_pieces: tl.constexpr,
    first_pieces: tl.constexpr,
    second_pieces: tl.constexpr,
    words: tl.constexpr,
) -> None:
    piece = tl.program_id(0).to(tl.int64)
    if piece < gate_pieces:
        start = gate + piece * words
    else:
        expert = tl.load(chosen + (piece - gate_pieces) // (first_pieces + second_pieces))
        if expert < 0:
            return
        within = (piece - gate_pieces) % (first_pieces + second_pieces)
        if within < first_pieces:
            start = first + (expert * first_pieces + within) * words
        else:
            start = second + (expert * second_pieces + within - first_pieces) * words
    # The words are used, so that the loads stay.
    values = tl.load(tl.multiple_of(start, 16) + tl.arange(0, words))
    if tl.xor_sum(values) == 0x5EED5EED:
        tl.atomic_add(chosen, 0)


def read_chosen(gate: torch.Tensor, first: torch.Tensor, second: torch.Tensor, chosen: torch.Tensor) -> None:
    """One launch that reads `gate`, and the entries of `first` and `second` that `chosen` names before its -1."""
    words = 8 * WORDS
    pieces = [tensor.nbytes // (4 * words) for tensor in (gate, first[0], second[0])]
    tensors = (tensor.view(torch.int32) for tensor in (gate, first, second))
    _read_pieces[(pieces[0] + len(chosen) * sum(pieces[1:]),)](*tensors, chosen, *pieces, words, num_warps=8)


def launch_nothing() -> None:
    _nothing[(1,)](num_warps=1)


def _copy(source: torch.Tensor, target: torch.Tensor) -> None:
    _copy_words[(source.numel() // WORDS,)](source, target, WORDS)


def time_floor(table: Table, inputs: Inputs) -> timing.Time:
    if table.floor:
        function = table.floor[1]
        function(**inputs_of_call(inputs, table.rotated, 0))
        return timing.time_call(function, inputs, (), table.brief, table.rotated)
    if table.floor_bytes is None:
        launch_nothing()
        return timing.time_call(launch_nothing, {}, ())
    words = triton.cdiv(table.floor_bytes(**inputs), 2 * 4 * WORDS) * WORDS
    source = torch.randint(1 << 30, (words,), dtype=torch.int32, device="cuda")
    buffers = {"source": source, "target": torch.empty_like(source)}
    _copy(**buffers)
    return timing.time_call(_copy, buffers, ["source"] if table.fresh else [])
