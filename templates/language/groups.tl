"""The group level: shared tiles, barriers, asynchronous copies and partitions. docs/groups.md describes them."""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from .blocks import _elements, make_block_ptr

_PANEL_BYTES = 128  # A tile's rows are cut into panels of this width.
_SWIZZLE_ROWS = 8  # A panel's swizzle repeats after these,
_SWIZZLE_BYTES = 1024  # which are at most this long.
_GRAIN_BYTES = 16  # What the copy engine aligns to.

partition = namedtuple("partition", "function arguments warps registers", defaults=[4, None])

_Array = namedtuple("Array", "first count stride _methods")
_Tile = namedtuple("SharedTile", "address dtype shape transposed _panel_rows _methods")
_Barrier = namedtuple("Barrier", "_mbarrier _methods")


def _is_power_of_two(size):
    return size > 0 and size & (size - 1) == 0


def _checked_index(array, i):
    if tc.is_constexpr(i):
        tl.static_assert(0 <= i < array.count, f"the index is {i}, but there are only {array.count}")
    return i


@triton.jit
def _tile_at(tiles, i):
    return tiles.first._replace(address=tiles.first.address + _checked_index(tiles, i) * tiles.stride)


@triton.jit
def _barrier_at(barriers, i):
    return barriers.first._replace(_mbarrier=barriers.first._mbarrier + _checked_index(barriers, i))


def _transposed(tile):
    tl.static_assert(len(tile.shape) == 2, "only a shared tile of two axes can be transposed")
    return tile._replace(shape=(tile.shape[1], tile.shape[0]), transposed=not tile.transposed)


def _slice_offset(tile, start, length, dim):
    """In a bfloat16 tile [128, 256], whose panels have 64 columns, row 8 is 8 * 64 elements on, and column 64 is
    128 * 64."""
    rank = len(tile.shape)
    tl.static_assert(0 <= dim < rank, f"a shared tile of shape {tile.shape} has no axis {dim}")
    inner = 0 if tile.transposed else rank - 1
    inside = length > 0 and 0 <= start <= tile.shape[dim] - length
    tl.static_assert(inside, f"a slice lies within the {tile.shape[dim]} of its axis")
    tl.static_assert(dim != inner or _is_power_of_two(length), "along a row, a slice's length is a power of two")
    if length == tile.shape[dim]:
        return 0
    panel = min(tile.shape[inner], _PANEL_BYTES // tile.dtype.itemsize)
    if rank == 1:
        step, distance = _GRAIN_BYTES // tile.dtype.itemsize, 1
    elif dim == inner:
        tl.static_assert(tile._panel_rows >= _SWIZZLE_ROWS, f"a tile needs {_SWIZZLE_ROWS} rows to be sliced")
        step, distance = panel, tile._panel_rows
    else:
        step, distance = _SWIZZLE_ROWS, panel
    whole = start % step == 0 and length % step == 0
    tl.static_assert(whole, f"along this axis, a slice's start and length must be multiples of {step}")
    return start * distance


@triton.jit
def _slice(tile, start: tl.constexpr, length: tl.constexpr, dim: tl.constexpr = 0):
    tl.static_assert(tc.is_constexpr(start), "a slice's start must be known at compile time; use tc.shared_tiles")
    shape: tl.constexpr = [length if axis == dim else size for axis, size in enumerate(tile.shape)]
    return tile._replace(address=tile.address + _slice_offset(tile, start, length, dim), shape=shape)


_TILE_METHODS = namedtuple("Methods", "load store slice T")(tc._load_tile, tc._store_tile, _slice, _transposed)
_BARRIER_METHODS = namedtuple("Methods", "arrive wait")(tc._arrive, tc._wait_phase)
_CLUSTER_METHODS = _BARRIER_METHODS._replace(arrive=tc._arrive_everywhere)
_TILES_METHODS = namedtuple("Methods", "index")(_tile_at)
_BARRIERS_METHODS = namedtuple("Methods", "index")(_barrier_at)


def _elements_in(shape):
    return shape[0] * _elements_in(shape[1:]) if shape else 1


@triton.jit
def shared_tiles(dtype: tl.constexpr, shape: tl.constexpr, count: tl.constexpr):
    tl.static_assert(len(shape) in (1, 2), f"a shared tile has one or two axes, not {shape}")
    rows: tl.constexpr = _elements_in(shape[:-1])
    rows_fit: tl.constexpr = _is_power_of_two(rows) or (rows > 0 and rows % _SWIZZLE_ROWS == 0)
    tl.static_assert(rows_fit, f"a shared tile's rows number a power of two or a multiple of 8, not {rows}")
    tl.static_assert(_is_power_of_two(shape[-1]), f"a shared tile's last size is a power of two, not {shape[-1]}")
    tl.static_assert(dtype != tl.int1, "a shared tile cannot hold bools; use tl.int8")
    tl.static_assert(shape[-1] * dtype.itemsize >= _GRAIN_BYTES, "a shared tile's rows have at least 16 bytes")
    align: tl.constexpr = _SWIZZLE_BYTES if len(shape) == 2 else _GRAIN_BYTES
    stride: tl.constexpr = triton.cdiv(_elements_in(shape) * dtype.itemsize, align) * align // dtype.itemsize
    first = _Tile(tc.shared(dtype, count * stride, align), dtype, shape, False, rows, _TILE_METHODS)
    return _Array(first, count, stride, _TILES_METHODS)


@triton.jit
def shared_tile(dtype: tl.constexpr, shape: tl.constexpr):
    return shared_tiles(dtype, shape, 1).first


@triton.jit
def mbarriers(count: tl.constexpr, arrivals: tl.constexpr = 1, cluster: tl.constexpr = False):
    blocks: tl.constexpr = tc.cluster_size() if cluster else 1
    address = tc.shared(tl.uint64, count, 8)
    tc._init_barriers(address, count, arrivals * blocks, blocks > 1)
    return _Array(_Barrier(address, _CLUSTER_METHODS if blocks > 1 else _BARRIER_METHODS), count, 1, _BARRIERS_METHODS)


@triton.jit
def mbarrier(arrivals: tl.constexpr = 1, cluster: tl.constexpr = False):
    return mbarriers(1, arrivals, cluster).first


def _require_box(tile, tensor, offsets):
    tl.static_assert(isinstance(tensor, tuple), f"this copy needs a tensor map, not {tensor}")
    box = tensor.block_shape
    shape = (_elements_in(box[:-1]), box[-1])
    fits = tile.shape == shape and tile.dtype == tensor.dtype and not tile.transposed
    tl.static_assert(fits, f"this tensor map moves untransposed shared tiles of {tensor.dtype} and shape {shape}")
    tl.static_assert(len(offsets) == len(box), f"this tensor map needs {len(box)} offsets, not {len(offsets)}")
    if tc.is_constexpr(offsets[-1]):
        aligned = offsets[-1] * tile.dtype.itemsize % _GRAIN_BYTES == 0
        tl.static_assert(aligned, "the last offset of a box must be a multiple of 16 bytes")


@triton.jit
def _box_elements(tile, tensor, offsets):
    """The pointers and the mask of a box, in the tile's shape."""
    last = tl.multiple_of(offsets[-1], _GRAIN_BYTES // tile.dtype.itemsize)
    starts = list(offsets[:-1]) + [last]
    block = make_block_ptr(tensor.pointer, tensor.shape, tensor.strides, starts, tensor.block_shape, None)
    pointers, inside = _elements(block, tuple(range(len(offsets))))
    return tl.reshape(pointers, tile.shape), tl.reshape(inside, tile.shape)


@triton.jit
def async_load(tile, tensor, offsets, barrier, eviction_policy=""):
    _require_box(tile, tensor, offsets)
    if tc.supports("bulk_copy"):
        tc._load_box(tile, tensor.encoded, offsets, barrier, eviction_policy, False)
    else:
        pointers, inside = _box_elements(tile, tensor, offsets)
        tc.async_gather(tile, pointers, barrier, inside)


@triton.jit
def async_multicast(tile, tensor, offsets, barrier, eviction_policy=""):
    blocks: tl.constexpr = tc.cluster_size()
    if blocks == 1:
        async_load(tile, tensor, offsets, barrier, eviction_policy)
    else:
        rows: tl.constexpr = tensor.block_shape[0]
        share: tl.constexpr = _elements_in(tensor.block_shape[:-1])
        tl.static_assert(tile.shape[0] == blocks * share, f"a multicast by {blocks} blocks fills {blocks * share} rows")
        own = tile.slice(0, share)
        _require_box(own, tensor, offsets)
        own = own._replace(address=own.address + tc.cluster_rank() * _slice_offset(tile, share, share, 0))
        corner = [offsets[0] + tc.cluster_rank() * rows] + list(offsets[1:])
        tc._load_box(own, tensor.encoded, corner, barrier, eviction_policy, True)


@triton.jit
def async_store(tensor, offsets, tile):
    _require_box(tile, tensor, offsets)
    if tc.supports("bulk_copy"):
        tc._store_box(tile, tensor.encoded, offsets)
    else:
        pointers, inside = _box_elements(tile, tensor, offsets)
        tl.store(pointers, tile.load(), inside)


@triton.jit
def async_bulk(tile, pointer, barrier, eviction_policy=""):
    tl.static_assert(len(tile.shape) == 1, "tc.async_bulk fills a shared tile of one axis")
    if tc.supports("bulk_copy"):
        tc._load_bulk(tile, pointer, barrier, eviction_policy)
    else:
        tc.async_gather(tile, pointer + tl.arange(0, tile.shape[0]), barrier)
