"""The order in which the fast variants take the rows of an expert's matrix.

A *strip* is the 64 or 128 rows of one product on the tensor cores, and a *slab* is 128 bytes along them, or 64 of 4-bit
weights. A row's *place* counts through the strips. Those of a gated w13 have a run of 8 gate rows, then their 8
partners, and so on, which puts both in one thread's registers. The tensor maps in the op.yaml files have the same
order.
"""

from collections import namedtuple

import triton
import triton.language as tl

from moe.activations import activate, is_gated, w13_row
from moe.formats import scale_pointers

RUN = 8
SPAN = 64  # The rows of one wgmma. With `fp8_block`, all its even runs have one scale, and so have its odd runs.

Strips = namedtuple("Strips", "rows activation")  # `activation` is None for w2.


def is_paired(strips):
    return strips.activation is not None and is_gated(strips.activation)


@triton.jit
def matrix_rows(places, STRIPS: tl.constexpr):
    """With 384 gate rows, the places 7, 8 and 16 hold the rows 7, 384 and 8."""
    if is_paired(STRIPS):
        column = places // (2 * RUN) * RUN + places % RUN
        return w13_row(column, places // RUN % 2, STRIPS.rows // 2, STRIPS.activation)
    else:
        return places


@triton.jit
def strip_corner(expert, place, column):
    """The offsets in a matrix's tensor map."""
    return [expert, (place.to(tl.uint32) // (2 * RUN)).to(tl.int32), 0, 0, column]


@triton.jit
def row_terms(tensors, expert, places, FORMAT: tl.constexpr, STRIPS: tl.constexpr):
    """The scale and the bias that these rows have for themselves. Either may be None."""
    rows = matrix_rows(places, STRIPS)
    scales, bias = None, None
    if FORMAT == "fp8_channel":
        exists = (places < STRIPS.rows) & (expert < tensors.scales.shape[0])
        scales = tl.load(scale_pointers(tensors.scales, expert, rows, 0, FORMAT), exists)
    if tensors.bias is not None:
        exists = (places < STRIPS.rows) & (expert < tensors.bias.shape[0])
        bias = tl.load(tensors.bias.pointer + expert.to(tl.int64) * tensors.bias.strides[0] + rows, exists)
    return scales, bias


@triton.jit
def activate_strip(sums, STRIPS: tl.constexpr):
    """Takes [places, pairs]. A gated activation gives half as many rows."""
    if is_paired(STRIPS):
        runs = tl.reshape(sums, [sums.shape[0] // RUN // 2, 2, RUN, sums.shape[1]])
        half = tl.arange(0, 2)[None, :, None, None]
        # Adding -0.0 costs no instruction, and unlike tl.split this leaves every value in its register.
        gate, up = [tl.sum(tl.where(half == i, runs, -0.0), axis=1) for i in range(2)]
        return tl.reshape(activate(gate, up, STRIPS.activation), [sums.shape[0] // 2, sums.shape[1]])
    elif STRIPS.activation is not None:
        return activate(sums, sums, STRIPS.activation)
    else:
        return sums
