"""Moving bytes of no particular type, for the concat kernels. Addresses are plain int64 values.

A *unit* is the widest access, 1 to 16 bytes, to which every row of every tensor of a call is aligned. A *slot* is an
aligned 16 bytes of the output.
"""
import triton
import triton.language as tl
import tilecast.language as tc

SLOT = 16
SMALL_TABLE = 64  # Items whose tables fit the constant cache.
NARROW_UNITS = (8, 4, 2, 1)
UNITS = (16, 8, 4, 2, 1)
UNSIGNED = (None, tl.uint8, tl.uint16, None, tl.uint32, None, None, None, tl.uint64)  # By size in bytes.


@triton.jit
def pointer_to(address, BYTES: tl.constexpr):
    return address.to(tl.pointer_type(UNSIGNED[BYTES]))


@triton.jit
def look_up(entry, CHUNK: tl.constexpr):
    """Reads entries of a table that differ from lane to lane. The constant cache serves its misses one at a time."""
    return tl.load(entry, cache_modifier=".ca" if CHUNK > SMALL_TABLE else "")


@tc.thread
def run_at(address, BYTES: tl.constexpr, PART: tl.constexpr = 4):
    """Pointers to an aligned run of BYTES in parts of up to PART bytes. It is loaded or stored in one access."""
    SIZE: tl.constexpr = min(BYTES, PART)
    return tl.multiple_of(pointer_to(address, SIZE), BYTES) + tl.arange(0, BYTES // SIZE)


@tc.thread
def misalignment(address):
    return address.to(tl.int32) & (SLOT - 1)


@tc.thread
def slots_in_row(width, unit):
    """The most slots that a row can touch. With a unit of 4, a row of 24 bytes may lie as 4 + 16 + 4."""
    return ((width + (2 * SLOT - 1) - unit) >> 4).to(tl.uint32)


@tc.thread
def can_load_slot(address, offset, length):
    """Whether `load_slot` stays inside a stretch of `length` bytes when `address` lies `offset` bytes into it."""
    shift = misalignment(address)
    return offset >= shift and offset - shift + tl.where(shift == 0, SLOT, 2 * SLOT) <= length


@tc.thread
def load_slot(address, mask):
    """The 16 bytes at any address as four words, cut out of the one or two aligned vectors that hold them.

    Neighbouring lanes share a vector, so the second load costs no traffic beyond the L1 cache. An address that lies
    13 = 8 + 4 + 1 bytes into its vector skips two of the eight words, then one more, and then shifts by a byte.
    """
    shift = misalignment(address)
    low = tl.load(run_at(address - shift, SLOT), mask=mask)
    high = tl.load(run_at(address - shift + SLOT, SLOT), mask=mask and shift != 0)
    words = tc.tile([low, high])
    words = tl.where((shift & 8) != 0, words[2:8], words[0:6])
    words = tl.where((shift & 4) != 0, words[1:6], words[0:5])
    return tc.funnel_right(words[0:4], words[1:5], (shift & 3) * 8)


@tc.thread
def units_inside(offset, length, UNIT: tl.constexpr):
    """Which units of a slot that begins `offset` bytes into a stretch of `length` bytes lie inside the stretch."""
    offsets = offset + tl.arange(0, SLOT // UNIT) * UNIT
    return offsets >= 0 and offsets < length


@tc.thread
def units_at(address, UNIT: tl.constexpr):
    """Pointers to each unit of the 16 bytes at an address that is aligned only to its unit."""
    return pointer_to(address, UNIT) + tl.arange(0, SLOT // UNIT)


@tc.thread
def store_slot(address, units, inside):
    """Stores the units that are `inside`, which are neighbours: at once if they are the whole slot."""
    COUNT: tl.constexpr = units.shape[0]
    if inside[0] and inside[COUNT - 1]:
        tl.store(run_at(address, SLOT, SLOT // COUNT), units)
    else:
        tl.store(units_at(address, SLOT // COUNT), units, mask=inside)


@tc.thread
def find_item(prefix, count, position):
    """The item whose range of prefix sums holds `position`, which is below prefix[count]. It is never an empty one.

    With the sums 0 4 4 9, position 4 is in item 2. The searches for a tile of positions overlap in time."""
    item = tl.zeros(position.shape, tl.int32)
    left = count
    while left > 1:
        half = left >> 1
        item = tl.where(tl.load(prefix + item + half) <= position, item + half, item)
        left -= half
    return item
