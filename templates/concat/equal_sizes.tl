"""Concat where every input gets the threads that the widest needs, for calls so small that latency counts.

Nothing is searched or divided, so a thread reads the table, loads and stores. A block serves 2^item_bits neighbouring
inputs, whose entries share cache lines. An input's threads form a tile that is 2^column_bits units wide, and repeat it
UNROLL times, `row_step` rows down or `byte_step` bytes along. With item_bits = 1, column_bits = 4 and 256 threads:

    thread number: | input: 1 bit | row: 3 bits | column: 4 bits |
"""
import triton.language as tl
import tilecast.language as tc

from bytes import UNITS, run_at


@tc.thread
def copy_units(source, target, pitch, target_pitch, rows_left, bytes_left, row_step, byte_step, UNIT: tl.constexpr,
               UNROLL: tl.constexpr):
    source_step = row_step * pitch + byte_step
    target_step = row_step * target_pitch + byte_step
    live = [step * row_step < rows_left and step * byte_step < bytes_left for step in range(UNROLL)]
    values = [tl.load(run_at(source + step * source_step, UNIT), mask=live[step]) for step in range(UNROLL)]
    for step in tl.static_range(UNROLL):
        tl.store(run_at(target + step * target_step, UNIT), values[step], mask=live[step])


@tc.thread
def equal_sizes(target, target_pitch, rows, unit, item_bits, column_bits, tile_rows, tile_bytes, row_step, byte_step,
                starts, sources, pitches, THREAD_BITS: tl.constexpr, UNROLL: tl.constexpr):
    """The scalars come first, so that they share one line of the constant cache whatever the size of the tables."""
    member_bits = THREAD_BITS - item_bits
    item = (tl.program_id(0) << item_bits) + (tc.thread_id() >> member_bits)
    start = tl.load(starts + item)
    width = tl.load(starts + item + 1) - start
    source = tl.load(sources + item)
    pitch = tl.load(pitches + item)

    member = tc.thread_id() & ((1 << member_bits) - 1)
    row = tl.program_id(2) * tile_rows + (member >> column_bits)
    column = tl.program_id(1) * tile_bytes + (member & ((1 << column_bits) - 1)) * unit
    source += row * pitch + column
    target += row * target_pitch + (start + column)
    for UNIT in UNITS:
        if (unit & UNIT) != 0:  # With `==` this becomes a jump table, which is one more cache miss.
            copy_units(source, target, pitch, target_pitch, rows - row, width - column, row_step, byte_step, UNIT,
                       UNROLL)
            return
