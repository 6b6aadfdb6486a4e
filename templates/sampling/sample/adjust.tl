"""Applies a row's mask, biases and penalties to a block's copy of its slice, before the search begins.

The copy lies in shared memory and has the logits' dtype, with patches if that has 16 bits. A row that is too long for
that is copied to the workspace, in float32. Each thread changes only its own elements, so no barrier lies between the
stages.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from lib.scan import LANES
from sampling.adjustments import WORD_BITS, add_drafts, penalise
from sampling.order import INFINITY
from sampling.row import LOADS_IN_FLIGHT, fetch, fetch_row, find_peaks, in_row, is_packed, load_pairs, pair_max, read

BIASES_IN_FLIGHT = 4  # For each lane.
SPREAD_BITS = 0x10204080  # Times 4 bits, this puts bit i at the top of byte i.
# Selectors that fill a word's halves with the top bits of bytes 0 and 1, or of bytes 2 and 3.
FILL_WITH_SIGNS = (0x9988, 0xBBAA)


def step_count(layout):
    """How many vectors a thread has."""
    return layout.batches * layout.vectors


def group_size(layout, most):
    """The size of even groups of at most `most` vectors."""
    return triton.cdiv(step_count(layout), triton.cdiv(step_count(layout), most))


@tc.thread
def step_start(row, step):
    """The offset of the thread's n-th vector from the start of the slice."""
    return step * row.layout.step + row.thread * row.layout.width


@tc.thread
def step_offsets(row, step):
    return step_start(row, step) + tl.arange(0, row.layout.width)


@tc.thread
def owner_of(row, column):
    """The thread that holds a column, or -1 if it is not in this block's part of the row."""
    offset = (column - row.first).to(tl.uint32)
    is_here = (offset < row.layout.size) & (column < row.layout.vocab)
    return tl.where(is_here, (offset % row.layout.step // row.layout.width).to(tl.int32), -1)


@tc.thread
def load_bits(row, bits, step, other):
    """The byte that holds a vector's bits."""
    start = (row.first + step_start(row, 0)).to(tl.uint32)
    is_inside = (start + step * row.layout.step < row.layout.vocab) & (step < step_count(row.layout))
    own_bytes = bits.words.to(tl.pointer_type(tl.uint8)) + start // 8
    return tl.load(own_bytes + step * (row.layout.step // 8), mask=bits.applies & is_inside, other=other)


@tc.thread
def vector_bits(row, byte):
    """With a width of 4, an even thread has the low half of each of its bytes, and an odd one the high half."""
    WIDTH: tl.constexpr = row.layout.width
    return (byte.to(tl.uint32) >> (row.thread * WIDTH % 8).to(tl.uint32)) & ((1 << WIDTH) - 1)


@tc.thread
def load_vector(row, table, step, wanted, other, ALIGNED: tl.constexpr):
    """The thread's part of a table with an entry for each token."""
    offsets = step_offsets(row, step)
    if ALIGNED:
        table = tl.multiple_of(table, 16)
    wanted &= step < step_count(row.layout)
    return tl.load(table + row.first + offsets, mask=in_row(row, offsets) & wanted, other=other)


@tc.thread
def widen_groups(row, GROUP: tl.constexpr, ALIGNED: tl.constexpr):
    for first in tl.range(0, step_count(row.layout), GROUP, loop_unroll_factor=1):
        vectors = [load_vector(row, row.source, first + i, True, -INFINITY, ALIGNED) for i in range(GROUP)]
        for i in tl.static_range(GROUP):
            target = row.copy + step_offsets(row, first + i)
            tl.store(target, vectors[i].to(tl.float32), mask=first + i < step_count(row.layout))


def has_own_vectors(row):
    """Whether a thread can fetch each of its vectors in one piece, if the row is aligned."""
    vector_bytes = row.layout.width * row.source.dtype.element_ty.primitive_bitwidth // 8
    return row.layout.vocab % row.layout.width == 0 and vector_bytes == 16


@tc.thread
def fill_copy(row, aligned, RESIDENT: tl.constexpr):
    """Starts to, for a row whose alignment is known only at run time."""
    if RESIDENT:
        if has_own_vectors(row) and aligned:
            fetch_row(row._replace(layout=row.layout._replace(whole_vectors=True)))
        else:
            fetch_row(row)
    elif row.layout.vocab % row.layout.width == 0 and aligned:
        widen_groups(row, 8, True)
    else:
        widen_groups(row, 2, False)


@tc.thread
def refill_copy(row, is_masked, aligned, RESIDENT: tl.constexpr):
    """Starts to undo the adjustments. Without a mask, only the vectors that have a patch need to be fetched."""
    if is_packed(row) and has_own_vectors(row) and aligned & ~is_masked:
        for step in tl.range(step_count(row.layout), loop_unroll_factor=4):
            offsets = step_offsets(row, step)
            total = tl.sum(tl.load(row.copy + offsets).to(tl.float32))
            if total != total:
                fetch(row, offsets, 16)
        tc.copy_commit()
    else:
        fill_copy(row, aligned, RESIDENT)


@tc.thread
def mask_vector(row, offsets, bits):
    DTYPE: tl.constexpr = row.copy.dtype.element_ty
    if is_packed(row):
        lowest = tc.bitcast(tl.full([2], -INFINITY, DTYPE), tl.uint32)[0]
        pairs = load_pairs(row, offsets)
        for i in tl.static_range(pairs.shape[0]):
            tops = ((bits >> (i // 2 * 4)) & 15) * SPREAD_BITS
            keep = tc.asm("prmt.b32 $0, $1, 0, $2;", tl.uint32, tops, FILL_WITH_SIGNS[i % 2], pure=True)
            pairs[i] = (pair_max(row, pairs[i], lowest) & keep) | (lowest & ~keep)
        x = tc.bitcast(pairs, DTYPE)
    else:
        x = tl.where(bits & (1 << tl.arange(0, row.layout.width)) != 0, tl.load(row.copy + offsets), -INFINITY)
    tl.store(row.copy + offsets, x)


@tc.thread
def apply_mask(row, mask, aligned):
    """The bits are loaded while the slice is still on its way. In a 16-bit copy this also turns NaN into -inf."""
    LAYOUT: tl.constexpr = row.layout
    GROUP: tl.constexpr = group_size(LAYOUT, LOADS_IN_FLIGHT)
    for first in tl.range(0, step_count(LAYOUT), GROUP, loop_unroll_factor=1):
        own_bytes = [load_bits(row, mask, first + i, 0xFF) for i in range(GROUP)]
        if GROUP < step_count(LAYOUT) or not (has_own_vectors(row) and aligned):
            tc.copy_wait(0)
            tc.barrier()  # Other threads may have fetched this one's elements.
        for i in tl.static_range(GROUP):
            if i % LAYOUT.vectors == 0 and GROUP == step_count(LAYOUT):
                tc.copy_wait(LAYOUT.batches - 1 - i // LAYOUT.vectors)
            if first + i < step_count(LAYOUT):
                mask_vector(row, step_offsets(row, first + i), vector_bits(row, own_bytes[i]))


@tc.thread
def write_element(row, offset, x):
    if row.patches is None:
        tl.store(row.copy + offset, x)
    else:
        tl.store(row.patches.values + offset, x)
        tl.store(row.copy + offset, float("nan"))


@tc.thread
def apply_biases(row, biases):
    """Every warp reads the whole list, and hands each entry to its owner. So a token's biases add up in their order."""
    for first in tl.range(0, biases.count, BIASES_IN_FLIGHT * LANES, loop_unroll_factor=1):
        entries = first + tl.arange(0, BIASES_IN_FLIGHT) * LANES + tc.lane_id()
        ids = tl.load(biases.ids + entries, mask=entries < biases.count, other=-1)
        values = tl.load(biases.values + entries, mask=entries < biases.count)
        for i in tl.static_range(BIASES_IN_FLIGHT):
            owner = owner_of(row, ids[i])
            pending = tc.ballot((owner >= 0) & (owner // LANES == tc.warp_id()))
            while pending != 0:
                lane = tc.trailing_zeros(pending).to(tl.int32)
                offset = tc.shuffle(ids[i], lane) - row.first
                value = tc.shuffle(values[i], lane)
                if tc.shuffle(owner, lane) == row.thread:
                    write_element(row, offset, read(row, offset) + value)
                pending &= pending - 1


@tc.thread
def owns_a_draft(row, penalties):
    owns = False
    if penalties.drafts is not None:
        for earlier in tl.range(penalties.draft_count, loop_unroll_factor=1):
            owns |= owner_of(row, tl.load(penalties.drafts + earlier)) == row.thread
    return owns


@tc.thread
def load_counts(row, penalties, first, VECTORS: tl.constexpr, ALIGNED: tl.constexpr):
    table = penalties.counts
    return tc.tile([load_vector(row, table, first + i, penalties.has_counts, 0, ALIGNED) for i in range(VECTORS)])


@tc.thread
def prefetch_counts(row, penalties, first_step):
    """A line of 32 counts for each thread is what the block reads in one iteration."""
    offset = first_step * row.layout.step + row.thread * WORD_BITS
    if penalties.has_counts & (offset < row.layout.size) & (row.first + offset < row.layout.vocab):
        tc.prefetch(penalties.counts + row.first + offset)


@tc.thread
def pick(values, index):
    """values[index] of 32 registers, by halving them for each bit of the index."""
    by_bit0 = tl.where(index & 1 != 0, values[1::2], values[::2])
    by_bit1 = tl.where(index & 2 != 0, by_bit0[1::2], by_bit0[::2])
    by_bit2 = tl.where(index & 4 != 0, by_bit1[1::2], by_bit1[::2])
    by_bit3 = tl.where(index & 8 != 0, by_bit2[1::2], by_bit2[::2])
    return tl.where(index & 16 != 0, by_bit3[1], by_bit3[0])


@tc.thread
def apply_penalties(row, penalties, aligned, ORDER: tl.constexpr):
    """Few tokens have a penalty. So a thread marks them among 32 of its elements, and then goes from mark to mark.
    Returns the highest result."""
    WIDTH: tl.constexpr = row.layout.width
    VECTORS: tl.constexpr = WORD_BITS // WIDTH
    has_draft = owns_a_draft(row, penalties)
    highest = -INFINITY
    for first in tl.range(0, step_count(row.layout), VECTORS, loop_unroll_factor=1):
        prompt_bytes = tc.tile([load_bits(row, penalties.prompt, first + i, 0) for i in range(VECTORS)])
        if row.layout.vocab % WIDTH == 0 and aligned:
            counts = load_counts(row, penalties, first, VECTORS, True)
        else:
            counts = load_counts(row, penalties, first, VECTORS, False)
        prefetch_counts(row, penalties, first + VECTORS)
        if has_draft:
            offsets = tc.tile([step_offsets(row, first + i) for i in range(VECTORS)])
            counts = add_drafts(counts, row.first + offsets, penalties)
            counts = tl.where((offsets < row.layout.size) & in_row(row, offsets), counts, 0)
        in_prompt = tl.sum(vector_bits(row, prompt_bytes) << (tl.arange(0, VECTORS) * WIDTH).to(tl.uint32))
        marks = in_prompt | tl.sum((counts > 0).to(tl.uint32) << tl.arange(0, WORD_BITS).to(tl.uint32))
        while marks != 0:
            mark = tc.trailing_zeros(marks).to(tl.uint32)
            offset = step_start(row, first + (mark // WIDTH).to(tl.int32)) + (mark % WIDTH).to(tl.int32)
            x = penalise(read(row, offset), (in_prompt >> mark) & 1 != 0, pick(counts, mark), penalties, ORDER)
            write_element(row, offset, x)
            highest = tl.maximum(highest, x)
            marks &= marks - 1
    return highest


@tc.thread
def adjust(row, mask, biases, penalties, aligned, ORDER: tl.constexpr):
    """Returns the row with its peaks, and whether anything applied. Without biases, no patch is read back for them."""
    has_changes = (biases.count > 0) | penalties.applies
    if row.patches is not None:
        row = row._replace(patches=row.patches._replace(applies=has_changes))
    prefetch_counts(row, penalties, 0)
    if mask.applies | has_changes:
        apply_mask(row, mask, aligned)
    if ORDER == "biases_first":
        apply_biases(row, biases)
    highest = -INFINITY
    if penalties.applies:
        highest = apply_penalties(row, penalties, aligned, ORDER)
    if ORDER == "biases_last":
        apply_biases(row, biases)
    if row.patches is not None and biases.count > 0:
        peak = find_peaks(row).peak
    else:
        peak = find_peaks(row._replace(patches=None)).peak
        if row.patches is not None:
            peak = tl.maximum(peak, highest)
    return row._replace(peak=peak), mask.applies | has_changes
