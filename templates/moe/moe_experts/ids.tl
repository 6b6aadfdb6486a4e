"""From the router's ids to the experts of this rank."""

import triton
import triton.language as tl


@triton.jit
def local_expert(ids, expert_map, map_size, HELD: tl.constexpr):
    """Gives int32, with -1 for an id that adds nothing."""
    if expert_map is not None:
        ids = tl.load(expert_map + ids, (ids >= 0) & (ids < map_size), other=-1).to(ids.dtype)
    return tl.where((ids >= 0) & (ids < HELD), ids.to(tl.int32), -1)
