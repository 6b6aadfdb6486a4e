"""Concat of contiguous inputs whose rows are a few elements each, such as columns joined into a table.

No 16 bytes of the output come from one place, but a run of rows is one stretch of memory in every input and in the
output. So a block copies its rows of each input to shared memory with 16-byte loads, and picks the output's slots
together from there. An output row has `width` bytes, of which input i gives those from offsets[i] to offsets[i + 1].
"""
import triton.language as tl
import tilecast.language as tc

from bytes import (NARROW_UNITS, SLOT, UNSIGNED, can_load_slot, find_item, load_slot, misalignment, pointer_to, run_at,
                   units_at, units_inside)

SKEW = 16  # Bytes between two inputs in shared memory, which would otherwise begin in the same bank.
HALF_BITS = 16  # A recipe is two numbers in one word.


@tc.thread
def staged_at(item, offset, tile_bits):
    return (offset << tile_bits) + item * SKEW


@tc.thread
def shared_run(stage, position, UNIT: tl.constexpr):
    first = (stage + position).to(tl.pointer_type(UNSIGNED[UNIT]))
    return tl.multiple_of(first, SLOT) + tl.arange(0, SLOT // UNIT)


@tc.thread
def stage_inputs(stage, sources, offsets, count, width, first_row, live_rows, tile_bits, UNIT: tl.constexpr):
    """Starts copying 2^tile_bits rows of each input. They are at least 16, so no slot is shared by two inputs."""
    for position in range(tc.thread_id() * SLOT, width << tile_bits, tc.num_threads() * SLOT):
        item = find_item(offsets, count, position >> tile_bits)
        begin = tl.load(offsets + item)
        own_width = tl.load(offsets + item + 1) - begin
        offset = position - (begin << tile_bits)
        length = live_rows * own_width
        source = tl.load(sources + item) + first_row * own_width + offset
        to = position + item * SKEW
        if misalignment(source) == 0 and offset + SLOT <= length:
            tc.copy_async(stage + to, pointer_to(source, 1), SLOT)
        elif can_load_slot(source, offset, length):
            tl.store(shared_run(stage, to, 4), load_slot(source, True))
        elif offset < length:
            tl.store(shared_run(stage, to, UNIT), tl.load(units_at(source, UNIT), mask=units_inside(offset, length, UNIT)))
    tc.copy_commit()


@tc.thread
def write_recipes(recipes, offsets, count, width, tile_bits, UNIT: tl.constexpr):
    """For each unit of the first output row: where it is staged, and how far on the next row's is.

    The recipes run one slot past the row's end, so that a slot which spans rows needs no special care.
    """
    for column in range(tc.thread_id() * UNIT, width + SLOT, tc.num_threads() * UNIT):
        row = column // width
        within = column - row * width
        item = find_item(offsets, count, within)
        begin = tl.load(offsets + item)
        own_width = tl.load(offsets + item + 1) - begin
        position = staged_at(item, begin, tile_bits) + row * own_width + within - begin
        tl.store(recipes + column // UNIT, position | (own_width << HALF_BITS))


@tc.thread
def pick_units(stage, recipes, position, width, COUNT: tl.constexpr, UNIT: tl.constexpr):
    """COUNT units of the block's output, from byte `position` on."""
    row = (position.to(tl.uint32) // width.to(tl.uint32)).to(tl.int32)
    recipe = tl.load(recipes + (position - row * width).to(tl.uint32) // UNIT + tl.arange(0, COUNT))
    staged = (recipe & ((1 << HALF_BITS) - 1)) + row * (recipe >> HALF_BITS)
    return tl.load((stage + staged).to(tl.pointer_type(UNSIGNED[UNIT])))


@tc.thread
def write_rows(stage, recipes, target, width, length, UNIT: tl.constexpr):
    whole = length & -SLOT
    for position in range(tc.thread_id() * SLOT, whole, tc.num_threads() * SLOT):
        tl.store(run_at(target + position, SLOT, UNIT), pick_units(stage, recipes, position, width, SLOT // UNIT, UNIT))
    last = whole + tc.thread_id() * UNIT
    if last < length:
        tl.store(run_at(target + last, UNIT, UNIT), pick_units(stage, recipes, last, width, 1, UNIT))


@tc.thread
def interleave(sources, offsets, count, target, rows, unit, tile_bits, TILE_BYTES: tl.constexpr,
               WIDEST_INTERLEAVED: tl.constexpr, CHUNK: tl.constexpr):
    STAGE_BYTES: tl.constexpr = TILE_BYTES + CHUNK * SKEW
    tl.static_assert(STAGE_BYTES <= 1 << HALF_BITS, "a recipe cannot reach all of the tile")
    stage = tc.shared(tl.uint8, STAGE_BYTES)
    recipes = tc.shared(tl.int32, WIDEST_INTERLEAVED + SLOT)

    count = count.to(tl.int32)
    tile_bits = tile_bits.to(tl.int32)
    width = tl.load(offsets + count)
    first_row = tl.program_id(0).to(tl.int64) << tile_bits
    live_rows = tl.minimum(rows - first_row, 1 << tile_bits).to(tl.int32)
    for UNIT in NARROW_UNITS:
        if unit == UNIT:
            stage_inputs(stage, sources, offsets, count, width, first_row, live_rows, tile_bits, UNIT)
            write_recipes(recipes, offsets, count, width, tile_bits, UNIT)
            tc.copy_wait(0)
            tc.barrier()
            write_rows(stage, recipes, target + first_row * width, width, live_rows * width, UNIT)
