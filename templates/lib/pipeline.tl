"""A ring of stages through which a producer hands shared tiles to consumers.

Both sides number their steps from 0, and step i uses stage i % stages:

    producer                                            consumer
    stage, full = pipeline.acquire(ring, i)             stage = pipeline.wait(ring, i)
    tc.async_load(tiles.index(stage), ..., full)        ... tiles.index(stage) ...
    full.arrive()                                       pipeline.release(ring, i)

The two may be partitions, or one piece of code that acquires at most `stages` steps beyond the last that it released.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

Ring = namedtuple("Ring", "full empty stages")


@triton.jit
def make(stages: tl.constexpr, consumers: tl.constexpr = 1, cluster: tl.constexpr = False):
    """Each of the `consumers` partitions waits for every step, and releases it. With `cluster`, a stage is empty once
    those of all the cluster's blocks have, so that a multicast may fill it."""
    return Ring(tc.mbarriers(stages), tc.mbarriers(stages, consumers, cluster), stages)


@triton.jit
def _position(ring, step):
    """The step's stage, and how often that has been used before."""
    count = tl.to_tensor(step).to(tl.uint32)
    stages: tl.constexpr = ring.stages
    return (count % stages).to(tl.int32), (count // stages).to(tl.int32)


@triton.jit
def acquire(ring, step):
    """Waits until the step's stage is empty. Gives the stage, and the barrier for its copies and for one arrival."""
    stage, uses = _position(ring, step)
    ring.empty.index(stage).wait(uses - 1)
    return stage, ring.full.index(stage)


@triton.jit
def wait(ring, step):
    """Waits until the step's stage is full, and gives the stage."""
    stage, uses = _position(ring, step)
    ring.full.index(stage).wait(uses)
    return stage


@triton.jit
def release(ring, step):
    """Gives the step's stage back. Any product that reads it must have been waited for."""
    stage, _ = _position(ring, step)
    ring.empty.index(stage).arrive()
