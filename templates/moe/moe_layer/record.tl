"""Copies the routing out of the workspace, for a call that asks for it."""

import triton
import triton.language as tl

PAIRS = 1024


@triton.jit
def record(routed_ids, routed_weights, ids, ids_stride0, weights, weights_stride0, pairs, SLOTS: tl.constexpr):
    pair = tl.program_id(0) * PAIRS + tl.arange(0, PAIRS)
    exists = pair < pairs
    token = (pair // SLOTS).to(tl.int64)
    if ids is not None:
        tl.store(ids + token * ids_stride0 + pair % SLOTS, tl.load(routed_ids + pair, exists), exists)
    if weights is not None:
        tl.store(weights + token * weights_stride0 + pair % SLOTS, tl.load(routed_weights + pair, exists), exists)
