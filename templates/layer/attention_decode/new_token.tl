"""The new token's queries, key and value: their norms, their rotation, and the write to the cache.

A block has HEADS queries, and then the key and the value. A thread takes a piece of one of these vectors: two runs of 8
columns that rotate with each other, or two that do not rotate.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.front import PER_LANE, inverse_rms, sum_of_squares
from lib.scan import block_sum, lanes_sum

from ..halves import fit_float16

HEADS = 8
KEY = HEADS
VALUE = HEADS + 1

# The model's constants. A block's queries are the heads from `first_head` to before `end_head`.
Model = namedtuple("Model", "HEADS KV_HEADS DIM NORM EPSILON ROTARY")
Heads = namedtuple("Heads", "kv_head first_head end_head")
# `columns` and the norm's `weights` have a row for each run. `turn` has a row of cosines and one of sines.
Piece = namedtuple("Piece", "vector head present columns weights rotated turn")


def vector_lanes(model):
    return model.DIM // (2 * PER_LANE)


@tc.thread
def plan_piece(model, heads, index, q_weight, k_weight, angles):
    """Loads all that does not depend on qkv. `angles` points to the token's row of cos_sin."""
    HALF: tl.constexpr = model.ROTARY // 2
    vector = index // vector_lanes(model)
    start = index % vector_lanes(model) * PER_LANE
    is_query = vector < HEADS
    kv_head = model.HEADS + heads.kv_head + tl.where(vector == VALUE, model.KV_HEADS, 0)
    head = tl.where(is_query, heads.first_head + vector, kv_head)
    present = tl.where(is_query, head < heads.end_head, vector <= VALUE)
    runs = tl.arange(0, 2)[:, None]
    starts = tl.where(start < HALF, start + runs * HALF, 2 * start + runs * PER_LANE)
    columns = starts + tl.arange(0, PER_LANE)[None, :]
    changed = present & (vector != VALUE)
    weights = None
    if model.NORM != "none":
        weight = tl.where(is_query, q_weight, k_weight)
        if model.NORM == "layer":
            weight += tl.where(is_query, head, heads.kv_head) * model.DIM
        weights = tl.load(weight + columns, changed, 1)
    rotated = changed & (start < HALF)
    turn = tl.load(angles + columns, rotated) if model.ROTARY else None
    return Piece(vector, head, present, columns, weights, rotated, turn)


@tc.thread
def own_squares(row, COUNT: tl.constexpr):
    """The thread's share of the squares of COUNT values."""
    starts = [first + tc.thread_id() * PER_LANE for first in range(0, COUNT, tc.num_threads() * PER_LANE)]
    values = tc.tile([tl.load(row + start + tl.arange(0, PER_LANE), start < COUNT) for start in starts]).to(tl.float32)
    return sum_of_squares(values)


@tc.thread
def compute_pieces(model, pieces, row):
    """`row` points to the token's qkv. Gives the columns of each piece in float32."""
    loaded = [tl.load(row + piece.head * model.DIM + piece.columns, piece.present) for piece in pieces]
    if model.NORM == "layer":
        COUNTS: tl.constexpr = (model.HEADS * model.DIM, model.KV_HEADS * model.DIM)
        squares = (own_squares(row, COUNTS[0]), own_squares(row + COUNTS[0], COUNTS[1]))
        q_factor, k_factor = [inverse_rms(block_sum(own), COUNT, model.EPSILON) for own, COUNT in zip(squares, COUNTS)]
    results = []
    for piece, stored in zip(pieces, loaded):
        values = stored.to(tl.float32)
        if model.NORM == "head":
            factor = inverse_rms(lanes_sum(sum_of_squares(values), vector_lanes(model)), model.DIM, model.EPSILON)
        elif model.NORM == "layer":
            factor = tl.where(piece.vector < HEADS, q_factor, k_factor)
        if model.NORM != "none":
            values *= piece.weights.to(tl.float32)
        if model.ROTARY:
            turn = piece.turn.to(tl.float32)
            first = tl.fma(values[0], turn[0], values[1] * -1 * turn[1])
            second = tl.fma(values[1], turn[0], values[0] * turn[1])
            values = tl.where(piece.rotated, tl.reshape(tc.tile([first, second]), 2, PER_LANE), values)
        if model.NORM != "none":
            values *= tl.where(piece.present & (piece.vector != VALUE), factor, 1)
        results = results + [values]
    return results


# In shared memory: the queries as they go to the tensor cores, a factor for each, and the cache's new key and value.
NewToken = namedtuple("NewToken", "queries factors entry PITCH")


@tc.thread
def share_pieces(model, pieces, results, DTYPE: tl.constexpr, CACHE: tl.constexpr, k_scale, v_scale):
    """Ends with a barrier."""
    FP8: tl.constexpr = CACHE != DTYPE
    PITCH: tl.constexpr = model.DIM + (16 if FP8 else 8)
    queries = tc.shared(tl.float16 if FP8 else DTYPE, HEADS * PITCH)
    factors = tc.shared(tl.float32, HEADS) if FP8 else None
    entry = tc.shared(CACHE, 2 * model.DIM)
    for piece, values in zip(pieces, results):
        query = values
        stored = values.to(DTYPE)
        if FP8:
            query, factor = fit_float16(values, vector_lanes(model))
            tl.store(factors + piece.vector, factor, (piece.vector < HEADS) & (piece.columns[0, 0] == 0))
            stored = tl.div_rn(stored.to(tl.float32), tl.where(piece.vector == KEY, k_scale, v_scale)).to(CACHE)
        tl.store(queries + piece.vector * PITCH + piece.columns, query, piece.vector < HEADS)
        is_cached = piece.present & (piece.vector >= KEY)
        tl.store(entry + (piece.vector - KEY) * model.DIM + piece.columns, stored, is_cached)
    tc.barrier()
    return NewToken(queries, factors, entry, PITCH)
