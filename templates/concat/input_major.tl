"""Concat where each block copies a tile of one input.

Every tensor is seen as `rows` rows of bytes. Input i has its rows at sources[i], pitches[i] bytes apart, and fills the
bytes from starts[i] to starts[i + 1] of each output row. The two kernels differ in how a block finds its tile.
"""
from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from bytes import (NARROW_UNITS, SLOT, can_load_slot, find_item, load_slot, misalignment, run_at, slots_in_row,
                   units_at, units_inside)

# Where one input comes from, and where it goes.
Piece = namedtuple("Piece", ["source", "pitch", "target", "target_pitch", "rows", "width"])
# A slot's addresses, its column in the input's row, and whether any of it is to be written. A row that starts inside a
# slot has a negative column there.
Place = namedtuple("Place", ["source", "target", "column", "live"])


@tc.thread
def read_piece(sources, pitches, starts, item, target, target_pitch, rows):
    start = tl.load(starts + item)
    width = tl.load(starts + item + 1) - start
    return Piece(tl.load(sources + item), tl.load(pitches + item), target + start, target_pitch, rows, width)


@tc.thread
def place_slot(piece, slot, row_slots):
    source, pitch, target, target_pitch, rows, width = piece
    row = slot // row_slots
    row_target = target + row * target_pitch
    column = (slot - row * row_slots).to(tl.int64) * SLOT - misalignment(row_target)
    return Place(source + row * pitch + column, row_target + column, column, row < rows and column < width)


@tc.thread
def copy_aligned_slots(piece, first, row_slots, UNROLL: tl.constexpr):
    places = [place_slot(piece, first + step * tc.num_threads(), row_slots) for step in range(UNROLL)]
    values = [tl.load(run_at(place.source, SLOT), mask=place.live) for place in places]
    for step in tl.static_range(UNROLL):
        _, target, _, live = places[step]
        tl.store(run_at(target, SLOT), values[step], mask=live)


@tc.thread
def copy_edge(piece, slot, row_slots, unit):
    """A slot at either end of a row, unit by unit: no access may stray beyond the row."""
    source, target, column, _ = place_slot(piece, slot, row_slots)
    for UNIT in NARROW_UNITS:
        if unit == UNIT:
            inside = units_inside(column, piece.width, UNIT)
            tl.store(units_at(target, UNIT), tl.load(units_at(source, UNIT), mask=inside), mask=inside)


@tc.thread
def copy_shifted_slots(piece, first, row_slots, unit, UNROLL: tl.constexpr):
    places = [place_slot(piece, first + step * tc.num_threads(), row_slots) for step in range(UNROLL)]
    whole = [place.live and can_load_slot(place.source, place.column, piece.width) for place in places]
    values = [load_slot(places[step].source, whole[step]) for step in range(UNROLL)]
    edges = 0
    for step in tl.static_range(UNROLL):
        _, target, _, live = places[step]
        tl.store(run_at(target, SLOT), values[step], mask=whole[step])
        edges |= tl.where(live and not whole[step], 1 << step, 0)
    while edges != 0:
        copy_edge(piece, first + tc.trailing_zeros(edges) * tc.num_threads(), row_slots, unit)
        edges &= edges - 1


@tc.thread
def copy_tile(piece, tile, unit, UNROLL: tl.constexpr):
    """Copies a tile of slots with 16-byte accesses, however the input lies against the output."""
    row_slots = slots_in_row(piece.width, unit)
    first = tile.to(tl.uint32) * (tc.num_threads() * UNROLL) + tc.thread_id()
    if unit == SLOT:
        copy_aligned_slots(piece, first, row_slots, UNROLL)
    else:
        copy_shifted_slots(piece, first, row_slots, unit, UNROLL)


@tc.thread
def long_rows(target, target_pitch, rows, unit, first_tiles, starts, sources, pitches, UNROLL: tl.constexpr):
    """Gives every input the blocks that the largest needs. The spare ones leave at once."""
    item = tl.program_id(1)
    piece = read_piece(sources, pitches, starts, item, target, target_pitch, rows)
    if tl.program_id(0) < tl.load(first_tiles + item + 1) - tl.load(first_tiles + item):
        copy_tile(piece, tl.program_id(0), unit, UNROLL)


@tc.thread
def unequal(count, target, target_pitch, rows, unit, first_tiles, starts, sources, pitches, UNROLL: tl.constexpr):
    """Gives every input just the blocks that it needs. A block finds its own in the prefix sums of their numbers."""
    item = find_item(first_tiles, count.to(tl.int32), tl.program_id(0))
    piece = read_piece(sources, pitches, starts, item, target, target_pitch, rows)
    copy_tile(piece, tl.program_id(0) - tl.load(first_tiles + item), unit, UNROLL)
