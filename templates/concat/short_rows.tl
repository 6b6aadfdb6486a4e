"""Concat in the order of the output, for inputs whose rows are too short to write well on their own.

A thread takes a slot of the output and finds the input that it comes from, by a search of the inputs' offsets in shared
memory. Stores are thus whole and consecutive across the edges between inputs. A launch fills the columns that its own
inputs cover: `width` bytes of each row, of which input i gives those from offsets[i] to offsets[i + 1].
"""
from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from bytes import (NARROW_UNITS, SLOT, UNSIGNED, can_load_slot, find_item, load_slot, look_up, misalignment, pointer_to,
                   run_at, slots_in_row, store_slot, units_inside)

# The launch's `count` inputs. `offsets` is in shared memory.
Table = namedtuple("Table", ["sources", "pitches", "offsets", "count", "CHUNK"])
# The columns of the output that the launch fills.
Band = namedtuple("Band", ["target", "target_pitch", "rows", "width", "row_slots"])
# Where a slot lies, and whether any of it is written. A row's first column may be negative.
Place = namedtuple("Place", ["row", "column", "target", "live"])


@tc.thread
def share_offsets(offsets, count, CHUNK: tl.constexpr):
    """Lanes search for different columns, which shared memory serves at once and the parameters one by one."""
    shared = tc.shared(tl.int32, CHUNK + 1)
    for item in range(tc.thread_id(), count + 1, tc.num_threads()):
        tl.store(shared + item, look_up(offsets + item, CHUNK))
    tc.barrier()
    return shared


@tc.thread
def place_slot(band, slot):
    target, target_pitch, rows, width, row_slots = band
    row = slot // row_slots
    row_target = target + row * target_pitch
    column = (slot - row * row_slots).to(tl.int32) * SLOT - misalignment(row_target)
    return Place(row, column, row_target + column, row < rows and column < width)


@tc.thread
def read_row(table, item, row):
    """The columns that an input gives to a row, and the address that column 0 would have in that input."""
    sources, pitches, offsets, _, CHUNK = table
    begin = tl.load(offsets + item)
    origin = look_up(sources + item, CHUNK) + row * look_up(pitches + item, CHUNK) - begin
    return begin, tl.load(offsets + item + 1), origin


@tc.thread
def gather_units(table, item, place, width, UNIT: tl.constexpr):
    row, column, target, _ = place
    inside = units_inside(column, width, UNIT)
    _, end, origin = read_row(table, item, row)
    values = tl.zeros([SLOT // UNIT], UNSIGNED[UNIT])
    for index in tl.static_range(SLOT // UNIT):
        at = column + index * UNIT
        while inside[index] and at >= end:
            item += 1
            _, end, origin = read_row(table, item, row)
        values[index] = tl.load(pointer_to(origin + at, UNIT), mask=inside[index])
    store_slot(target, values, inside)


@tc.thread
def copy_edge(table, band, slot, unit):
    """A slot at or near the end of an input's row, put together unit by unit."""
    place = place_slot(band, slot)
    item = find_item(table.offsets, table.count, place.column)
    for UNIT in NARROW_UNITS:
        if unit == UNIT:
            gather_units(table, item, place, band.width, UNIT)


@tc.thread
def load_whole(table, item, place, ALIGNED: tl.constexpr):
    """Loads a slot that lies well inside one input, and says whether it does."""
    row, column, _, live = place
    begin, end, origin = read_row(table, item, row)
    if ALIGNED:
        return tl.load(run_at(origin + column, SLOT), mask=live), live
    else:
        whole = live and can_load_slot(origin + column, column - begin, end - begin)
        return load_slot(origin + column, whole), whole


@tc.thread
def copy_slots(table, band, first, unit, ALIGNED: tl.constexpr, UNROLL: tl.constexpr):
    places = [place_slot(band, first + step * tc.num_threads()) for step in range(UNROLL)]
    items = find_item(table.offsets, table.count, tc.tile([place.column for place in places]))
    loaded = [load_whole(table, items[step], places[step], ALIGNED) for step in range(UNROLL)]
    edges = 0
    for step in tl.static_range(UNROLL):
        _, _, target, live = places[step]
        values, whole = loaded[step]
        tl.store(run_at(target, SLOT), values, mask=whole)
        edges |= tl.where(live and not whole, 1 << step, 0)
    if not ALIGNED:
        while edges != 0:
            copy_edge(table, band, first + tc.trailing_zeros(edges) * tc.num_threads(), unit)
            edges &= edges - 1


@tc.thread
def short_rows(count, target, target_pitch, rows, unit, offsets, starts, sources, pitches, UNROLL: tl.constexpr,
               CHUNK: tl.constexpr):
    count = count.to(tl.int32)
    table = Table(sources, pitches, share_offsets(offsets, count, CHUNK), count, CHUNK)
    width = tl.load(offsets + count)
    row_slots = slots_in_row(width, unit)
    band = Band(target + tl.load(starts), target_pitch, rows, width, row_slots)
    first = tl.program_id(0).to(tl.uint32) * (tc.num_threads() * UNROLL) + tc.thread_id()
    if unit == SLOT:
        copy_slots(table, band, first, unit, True, UNROLL)
    else:
        copy_slots(table, band, first, unit, False, UNROLL)
