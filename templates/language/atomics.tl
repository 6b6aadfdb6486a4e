"""Atomics that take more than one instruction. A volatile access is a relaxed one, and a fence adds the order."""

import tilecast.language as tc
import triton
import triton.language as tl


@triton.jit
def _float_atomic_extreme(largest, pointer, val, mask, sem, scope):
    """Floats order as their bits do when positive, and the other way round as unsigned bits when negative."""
    dtype: tl.constexpr = pointer.dtype.element_ty
    signed: tl.constexpr = tl.int32 if dtype == tl.float32 else tl.int64
    unsigned: tl.constexpr = tl.uint32 if dtype == tl.float32 else tl.uint64
    bits = val.to(dtype).to(signed, bitcast=True)
    active = True if mask is None else mask.to(tl.int1)
    rising = (tl.atomic_max if largest else tl.atomic_min)(
        pointer.to(tl.pointer_type(signed)), bits, active & (bits >= 0), sem, scope
    )
    falling = (tl.atomic_min if largest else tl.atomic_max)(
        pointer.to(tl.pointer_type(unsigned)), bits, active & (bits < 0), sem, scope
    )
    return tl.where(bits >= 0, rising, falling.to(signed)).to(dtype, bitcast=True)


def _is_ordered(sem, default):
    tl.static_assert(sem in (None, default, "relaxed"), f"sem must be '{default}' or 'relaxed' here, not '{sem}'")
    return sem != "relaxed"


@triton.jit
def _acquire(sem, scope):
    """In tile code, one thread reads for the block."""
    if _is_ordered(sem, "acquire"):
        tc.fence(scope or "gpu")
        if not tl._is_per_thread():
            tl.debug_barrier()


@triton.jit
def atomic_load(pointer, mask=None, sem=None, scope=None):
    value = tl.load(pointer, mask, volatile=True)
    _acquire(sem, scope)
    return value


@triton.jit
def atomic_store(pointer, val, mask=None, sem=None, scope=None):
    if _is_ordered(sem, "release"):
        if not tl._is_per_thread():
            tl.debug_barrier()
        tc.fence(scope or "gpu")
    tl._store_volatile(pointer, val, mask)


@triton.jit
def _nanoseconds():
    """The same in all threads, so that they leave a loop together."""
    threads = tl.zeros([1 if tl._is_per_thread() else tc.num_threads()], tl.int32)
    return tl.max(tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l,r", [threads], tl.uint64, False, 1))


@triton.jit
def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    expected = tl.full(pointer.shape, expected_value, pointer.dtype.element_ty)
    start = None if timeout_ns is None else _nanoseconds()
    seen = tl.zeros(pointer.shape, tl.int1)
    while True:
        seen |= tl.load(pointer, ~seen, volatile=True) == expected
        if tl.min(seen) or (timeout_ns is not None and _nanoseconds() - start >= timeout_ns):
            break
    _acquire(sem, scope)
    return seen
