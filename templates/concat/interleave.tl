"""Concat of contiguous inputs whose rows are a few elements each, such as columns joined into a table.

No 16 bytes of the output come from one place, but a run of rows is one stretch of memory in every input. So a block
copies its rows of a group of inputs to shared memory with 16-byte loads, and picks the output's slots together from
there. Input i gives the bytes from offsets[i] to offsets[i + 1] of each row.
"""
from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from bytes import (NARROW_UNITS, SLOT, UNSIGNED, can_load_slot, find_item, load_slot, misalignment, pointer_to, run_at,
                   slots_in_row, store_slot, units_at, units_inside)

SKEW = 16  # Bytes between two inputs in shared memory, which would otherwise begin in the same bank.
# An entry of the gather map has a position in shared memory in its low half, and a stride in its high half. The entry
# 0x00040110 says that the unit is at byte 0x110 + 4 * row.
HALF_BITS = 16

# `count` neighbouring inputs: pointers to their entries, their first column, and their width together.
Group = namedtuple("Group", ["sources", "offsets", "count", "first_column", "width"])


@tc.thread
def read_group(sources, offsets, count):
    first_column = tl.load(offsets)
    return Group(sources, offsets, count, first_column, tl.load(offsets + count) - first_column)


@tc.thread
def find_column(group, column):
    """The input that gives a column of the group, with that input's first column and its width."""
    _, offsets, count, first_column, _ = group
    item = find_item(offsets, count, first_column + column)
    begin = tl.load(offsets + item)
    return item, begin - first_column, tl.load(offsets + item + 1) - begin


@tc.thread
def shared_run(stage, position, UNIT: tl.constexpr):
    first = (stage + position).to(tl.pointer_type(UNSIGNED[UNIT]))
    return tl.multiple_of(first, SLOT) + tl.arange(0, SLOT // UNIT)


@tc.thread
def stage_inputs(stage, group, first_row, live_rows, tile_bits, UNIT: tl.constexpr):
    """Starts copying 2^tile_bits rows of each input. They are at least 16, so no slot is shared by two inputs."""
    sources, _, _, _, width = group
    for position in range(tc.thread_id() * SLOT, width << tile_bits, tc.num_threads() * SLOT):
        item, begin, own_width = find_column(group, position >> tile_bits)
        offset = position - (begin << tile_bits)
        length = live_rows * own_width
        source = tl.load(sources + item) + first_row * own_width + offset
        to = position + item * SKEW
        if misalignment(source) == 0 and offset + SLOT <= length:
            tc.copy_async(stage + to, pointer_to(source, 1), SLOT)
        elif can_load_slot(source, offset, length):
            tl.store(shared_run(stage, to, 4), load_slot(source, True))
        elif offset < length:
            units = tl.load(units_at(source, UNIT), mask=units_inside(offset, length, UNIT))
            tl.store(shared_run(stage, to, UNIT), units)
    tc.copy_commit()


@tc.thread
def write_gather_map(gather_map, group, tile_bits, UNIT: tl.constexpr):
    """For each unit of the first output row: where it is staged, and how far on the next row's is.

    The map runs one slot past the row's end, so that a slot which spans rows needs no special care.
    """
    width = group.width
    for column in range(tc.thread_id() * UNIT, width + SLOT, tc.num_threads() * UNIT):
        row = column // width
        within = column - row * width
        item, begin, own_width = find_column(group, within)
        position = (begin << tile_bits) + item * SKEW + row * own_width + within - begin
        tl.store(gather_map + column // UNIT, position | (own_width << HALF_BITS))


@tc.thread
def pick_units(stage, gather_map, row, mask, UNIT: tl.constexpr):
    """Follows a tile of pointers to entries of the map, for one row."""
    entry = tl.load(gather_map, mask=mask)
    staged = (entry & ((1 << HALF_BITS) - 1)) + row * (entry >> HALF_BITS)
    return tl.load((stage + staged).to(tl.pointer_type(UNSIGNED[UNIT])), mask=mask)


@tc.thread
def pick_run(stage, gather_map, position, width, COUNT: tl.constexpr, UNIT: tl.constexpr):
    """COUNT units of the block's output, from byte `position` on."""
    row = (position.to(tl.uint32) // width.to(tl.uint32)).to(tl.int32)
    first = gather_map + (position - row * width).to(tl.uint32) // UNIT
    return pick_units(stage, first + tl.arange(0, COUNT), row, None, UNIT)


@tc.thread
def write_stretch(stage, gather_map, target, width, length, UNIT: tl.constexpr):
    """Writes rows that follow one another without a gap, from an aligned address."""
    whole = length & -SLOT
    for position in range(tc.thread_id() * SLOT, whole, tc.num_threads() * SLOT):
        slot = run_at(target + position, SLOT, UNIT)
        tl.store(slot, pick_run(stage, gather_map, position, width, SLOT // UNIT, UNIT))
    last = whole + tc.thread_id() * UNIT
    if last < length:
        tl.store(run_at(target + last, UNIT, UNIT), pick_run(stage, gather_map, last, width, 1, UNIT))


@tc.thread
def write_band(stage, gather_map, target, target_pitch, width, rows, UNIT: tl.constexpr):
    """Writes the same columns of several rows, each of which may begin and end inside a slot."""
    row_slots = slots_in_row(width, UNIT)
    for slot in range(tc.thread_id(), rows * row_slots.to(tl.int32), tc.num_threads()):
        row = (slot.to(tl.uint32) // row_slots).to(tl.int32)
        row_target = target + row * target_pitch
        column = (slot - row * row_slots.to(tl.int32)) * SLOT - misalignment(row_target)
        inside = units_inside(column, width, UNIT)
        values = pick_units(stage, gather_map + column // UNIT + tl.arange(0, SLOT // UNIT), row, inside, UNIT)
        store_slot(row_target + column, values, inside)


@tc.thread
def transpose_tile(group, target, target_pitch, rows, unit, tile, tile_bits, BAND: tl.constexpr,
                   TILE_BYTES: tl.constexpr, WIDEST_GROUP: tl.constexpr, LARGEST_GROUP: tl.constexpr):
    STAGE_BYTES: tl.constexpr = TILE_BYTES + LARGEST_GROUP * SKEW
    tl.static_assert(STAGE_BYTES <= 1 << HALF_BITS, "the gather map cannot reach all of the tile")
    stage = tc.shared(tl.uint8, STAGE_BYTES)
    gather_map = tc.shared(tl.int32, WIDEST_GROUP + SLOT)

    width = group.width
    first_row = tile.to(tl.int64) << tile_bits
    live_rows = tl.minimum(rows - first_row, 1 << tile_bits).to(tl.int32)
    target += first_row * target_pitch
    for UNIT in NARROW_UNITS:
        if unit == UNIT:
            stage_inputs(stage, group, first_row, live_rows, tile_bits, UNIT)
            write_gather_map(gather_map, group, tile_bits, UNIT)
            tc.copy_wait(0)
            tc.barrier()
            if BAND:
                write_band(stage, gather_map, target, target_pitch, width, live_rows, UNIT)
            else:
                write_stretch(stage, gather_map, target, width, live_rows * width, UNIT)


@tc.thread
def interleave(count, target, rows, unit, tile_bits, offsets, sources, TILE_BYTES: tl.constexpr,
               WIDEST_GROUP: tl.constexpr, LARGEST_GROUP: tl.constexpr):
    """All inputs are one group, so a block's rows are one stretch of the output too."""
    group = read_group(sources, offsets, count.to(tl.int32))
    transpose_tile(group, target, group.width.to(tl.int64), rows, unit, tl.program_id(0), tile_bits.to(tl.int32), False,
                   TILE_BYTES, WIDEST_GROUP, LARGEST_GROUP)


@tc.thread
def interleave_groups(count, target, target_pitch, rows, unit, tile_bits, group_size, groups, offsets, starts, sources,
                      TILE_BYTES: tl.constexpr, WIDEST_GROUP: tl.constexpr, LARGEST_GROUP: tl.constexpr):
    """A block takes `group_size` inputs. Those beside it run at the same time, so that L2 joins their edges."""
    tile = tl.program_id(0) // groups.to(tl.int32)
    first = (tl.program_id(0) - tile * groups.to(tl.int32)) * group_size.to(tl.int32)
    group = read_group(sources + first, offsets + first, tl.minimum(count - first, group_size).to(tl.int32))
    if group.width > 0:
        transpose_tile(group, target + tl.load(starts) + group.first_column, target_pitch, rows, unit, tile,
                       tile_bits.to(tl.int32), True, TILE_BYTES, WIDEST_GROUP, LARGEST_GROUP)
