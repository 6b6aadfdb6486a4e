"""Copies and launches that overlap with other work."""

import tilecast.language as tc
import triton
import triton.language as tl


def require_feature(feature, what):
    advice = f"guard this variant with supports('{feature}')"
    tl.static_assert(tc.supports(feature), f"{what} needs a newer target; {advice}")


@triton.jit
def launch_dependents():
    if tc.supports("dependent_launch"):
        tc.asm("griddepcontrol.launch_dependents;")


@triton.jit
def prefetch(p):
    tc.asm("prefetch.global.L2 [$0];", None, p)


@triton.jit
def copy_async(to, source, bytes: tl.constexpr, mask=None):
    """Copies 4, 8 or 16 aligned bytes into shared memory. Where `mask` is false it writes zeros."""
    tl.static_assert(bytes in (4, 8, 16), "an asynchronous copy moves 4, 8 or 16 bytes")
    cache: tl.constexpr = "cg" if bytes == 16 else "ca"
    if mask is None:
        tc.asm(f"cp.async.{cache}.shared.global [$0], [$1], $2;", None, to, source, bytes)
    else:
        tc.asm(f"cp.async.{cache}.shared.global [$0], [$1], $2, $3;", None, to, source, bytes, tl.where(mask, bytes, 0))


@triton.jit
def copy_commit():
    tc.asm("cp.async.commit_group;")


@triton.jit
def copy_wait(pending: tl.constexpr = 0):
    """Waits until at most `pending` of this thread's committed groups are still in flight."""
    tc.asm(f"cp.async.wait_group {pending};")


@triton.jit
def mbarrier_init(b, count):
    tc.asm("mbarrier.init.shared.b64 [$0], $1;", None, b, count)


@triton.jit
def mbarrier_arrive(b):
    tc.asm("mbarrier.arrive.shared.b64 $0, [$1];", tl.uint64, b)


@triton.jit
def mbarrier_expect(b, bytes):
    require_feature("bulk_copy", "a bulk copy")
    tc.asm("mbarrier.arrive.expect_tx.shared.b64 $0, [$1], $2;", tl.uint64, b, bytes.to(tl.int32))


@triton.jit
def mbarrier_wait(b, parity):
    """Waits for the end of the phase with this parity; the first phase has 0. In a cluster other blocks may have a
    part in the phase, so the wait acquires at that scope."""
    verb: tl.constexpr = "try" if tc.supports("mbarrier_try_wait") else "test"
    scope: tl.constexpr = ".acquire.cluster" if tc.cluster_size() > 1 else ""
    while not tc.asm(f"mbarrier.{verb}_wait.parity{scope}.shared.b64 $0, [$1], $2;", tl.int1, b, parity.to(tl.int32)):
        pass


@triton.jit
def copy_bulk(to, source, bytes, b):
    """Copies a multiple of 16 aligned bytes into shared memory, and counts them on the mbarrier `b`."""
    require_feature("bulk_copy", "a bulk copy")
    text: tl.constexpr = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1], $2, [$3];"
    tc.asm(text, None, to, source, bytes.to(tl.int32), b)


@triton.jit
def fence_async():
    """Orders this thread's accesses to shared memory before later bulk copies and tensor-core reads."""
    require_feature("bulk_copy", "a bulk copy")
    tc.asm("fence.proxy.async.shared::cta;")
