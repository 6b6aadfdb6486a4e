"""From a request's positions to the cache's slots. Anything invisible is -1 at every step."""

from collections import namedtuple

import triton
import triton.language as tl

# At most one table is there; with none, a position is its own slot. Slots from `slot_count` on do not exist.
Addressing = namedtuple(
    "Addressing", ["page_table", "slot_table", "stride", "rows", "ratio", "slot_count", "PAGE_SIZE"]
)


@triton.jit
def is_below(x, end):
    """0 <= x < end, for an `end` that is not negative."""
    return x.to(tl.uint32) < tl.to_tensor(end).to(tl.uint32)


@triton.jit
def read_request(requests, row):
    if requests is None:
        return 0
    else:
        return tl.load(requests + row)


@triton.jit
def read_length(lengths, row, most):
    most = tl.to_tensor(most).to(tl.int32)
    if lengths is None:
        return most
    else:
        return tl.minimum(tl.maximum(tl.load(lengths + row), 0), most)


@triton.jit
def divide(x, divisor):
    """For numbers that are not negative, whose quotient is cheaper to find."""
    return (x.to(tl.uint32) // tl.cast(divisor, tl.uint32)).to(tl.int32)


@triton.jit
def divide_in_loop(x, divisor):
    """The divisor's inverse is found once, before the loop. The guess that it gives is at most 1 too low."""
    x, divisor = x.to(tl.uint32), tl.maximum(divisor.to(tl.uint32), 1)
    guess = tl.umulhi(x, 0xFFFFFFFF // divisor)
    return tl.where(x - guess * divisor >= divisor, guess + 1, guess).to(tl.int32)


@triton.jit
def remainder(x, divisor):
    return (x.to(tl.uint32) % tl.cast(divisor, tl.uint32)).to(tl.int32)


@triton.jit
def read_block(blocks, column, width, BLOCK_SIZE: tl.constexpr):
    """The id of the block that candidate `column` lies in. `blocks` is the row's."""
    return tl.load(blocks + divide(column, BLOCK_SIZE), mask=column < width, other=-1)


@triton.jit
def candidate_position(block, column, length, BLOCK_SIZE: tl.constexpr):
    position = block * BLOCK_SIZE + remainder(column, BLOCK_SIZE)
    return tl.where(is_below(block, 2**30 // BLOCK_SIZE + 1) & (position < length), position, -1)


@triton.jit
def read_entry(addressing, request, position, IN_LOOP: tl.constexpr = True):
    """What the table says of a position below the clamped length. It is apart from `entry_to_slot` so that a caller
    can do other work while the load is under way. IN_LOOP, both take the arithmetic with the fewest instructions."""
    start = request.to(tl.int64) * addressing.stride
    wanted = (position >= 0) & is_below(request, addressing.rows)
    entry = position
    if addressing.page_table is not None:
        entry = tl.load(addressing.page_table + start + divide(position, addressing.PAGE_SIZE), mask=wanted, other=-1)
    elif addressing.slot_table is not None and IN_LOOP:
        column = position.to(tl.uint32).to(tl.int64) * addressing.ratio.to(tl.uint32).to(tl.int64)
        entry = tl.load(addressing.slot_table + start + column, mask=wanted, other=-1)
    elif addressing.slot_table is not None:
        entry = tl.load(addressing.slot_table + start + position.to(tl.int64) * addressing.ratio, mask=wanted, other=-1)
    return entry


@triton.jit
def entry_to_slot(addressing, entry, position, IN_LOOP: tl.constexpr = True):
    slot = entry
    exists = entry >= 0
    if addressing.page_table is not None:
        slot = entry * addressing.PAGE_SIZE + remainder(position, addressing.PAGE_SIZE)
        exists = is_below(entry, addressing.slot_count // addressing.PAGE_SIZE)
    elif addressing.slot_table is not None:
        slot = divide_in_loop(entry, addressing.ratio) if IN_LOOP else divide(entry, addressing.ratio.to(tl.uint32))
        exists &= is_below(slot, addressing.slot_count)
    return tl.where(exists, slot, -1)


@triton.jit
def find_slot(addressing, request, position):
    """In plain arithmetic, for selection and for the reference that checks the scorers."""
    return entry_to_slot(addressing, read_entry(addressing, request, position, False), position, False)
