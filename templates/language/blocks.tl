"""Block pointers and tensor descriptors, as named tuples that become tiles of pointers at each access."""

import math
from collections import namedtuple

import triton
import triton.language as tl

Block = namedtuple("Block", "base shape strides offsets block_shape dtype type")
Tensor = namedtuple("Tensor", "pointer shape strides")
tensor_descriptor = namedtuple("TensorDescriptor", "pointer shape strides block_shape dtype encoded padding _methods")


def _tensor(pointer, shape, strides):
    """What a kernel's parameter is when op.yaml passes it a whole tensor."""
    return Tensor(pointer, shape, strides)


def _tensor_map(pointer, shape, strides, block_shape, encoded):
    """What a kernel gets for a tensor map. `encoded` is None on a target without the copy engine."""
    dtype = pointer.dtype.element_ty
    return tensor_descriptor(pointer, shape, strides, block_shape, dtype, encoded, "zero", _DESCRIPTOR_METHODS)


def _several(items):
    return items if isinstance(items, tuple) else (items,)


@triton.jit
def make_block_ptr(base, shape, strides, offsets, block_shape, order):
    """`order` is only a hint: the strides say how the block lies."""
    parts = [_several(part) for part in (shape, strides, offsets, block_shape)]
    tl.static_assert(all(len(part) == len(parts[0]) for part in parts), "a block needs as many of each as it has axes")
    return Block(
        base, parts[0], parts[1], [tl.to_tensor(offset) for offset in parts[2]], parts[3], base.dtype, base.dtype
    )


@triton.jit
def advance(base, offsets):
    tl.static_assert(len(_several(offsets)) == len(base.offsets), "a block needs one offset for each of its axes")
    return base._replace(offsets=[old + step for old, step in zip(base.offsets, _several(offsets))])


@triton.jit
def _elements(block, checked):
    """The pointers, and the mask for the axes in `checked`. What depends on the offsets is computed on scalars."""
    rank: tl.constexpr = len(block.block_shape)
    axes: tl.constexpr = () if checked is None else _several(checked)
    tl.static_assert(
        all(-rank <= axis < rank for axis in axes), f"boundary_check is {axes}, but the block has {rank} axes"
    )
    start = block.base
    distances = 0
    inside = True
    for axis, size in enumerate(block.block_shape):
        along = tl.reshape(tl.arange(0, size), [size if other == axis else 1 for other in range(rank)])
        offset = block.offsets[axis].to(tl.int64)
        start += offset * block.strides[axis]
        distances += along.to(tl.int64) * block.strides[axis]
        if axis in [other % rank for other in axes]:
            first, end = [min(max(edge - offset, 0), size).to(tl.int32) for edge in (0, block.shape[axis])]
            inside &= (along >= first) & (along < end)
    return start + distances, inside


@triton.jit
def _load_block(block, boundary_check, padding_option, cache_modifier, eviction_policy, volatile):
    tl.static_assert(padding_option in (None, "", "zero", "nan"), "padding_option is 'zero' or 'nan'")
    tl.static_assert(
        padding_option != "nan" or block.dtype.element_ty.is_floating(), "integers cannot be padded with NaN"
    )
    pointers, inside = _elements(block, boundary_check)
    other: tl.constexpr = math.nan if padding_option == "nan" else 0
    return tl.load(
        pointers, inside, other, cache_modifier=cache_modifier, eviction_policy=eviction_policy, volatile=volatile
    )


@triton.jit
def _store_block(block, value, boundary_check, cache_modifier, eviction_policy):
    pointers, inside = _elements(block, boundary_check)
    tl.store(pointers, value, inside, cache_modifier=cache_modifier, eviction_policy=eviction_policy)


_OUTSIDE = -(2**30)  # A box that starts here lies outside every tensor.


@triton.jit
def _coordinates(desc, offsets, fits):
    """The offsets as the copy engine takes them. A map has no empty axis, so an empty tensor is missed on purpose."""
    offsets = [tl.reshape(tl.to_tensor(offset), []) for offset in _several(offsets)]
    for size, offset in zip(desc.shape, offsets):
        fits &= (size > 0) & (offset.to(tl.int64) == offset.to(tl.int32))
    rest = [offset.to(tl.int32) for offset in offsets[1:]]
    return [tl.reshape(tl.where(fits, offsets[0].to(tl.int32), _OUTSIDE), [])] + rest


@triton.jit
def _block_at(desc, offsets):
    start: tl.constexpr = [0] * len(desc.shape)
    return advance(make_block_ptr(desc.pointer, desc.shape, desc.strides, start, desc.block_shape, None), offsets)


@triton.jit
def _load_described(desc, offsets):
    coordinates = _coordinates(desc, offsets, True)
    tile = _load_block(_block_at(desc, offsets), tuple(range(len(desc.shape))), desc.padding, None, None, False)
    if desc.encoded is not None and desc.padding != "nan":
        tl._note_box(desc.encoded, desc.block_shape, coordinates)
    return tile


@triton.jit
def _store_described(desc, offsets, value):
    """The engine would write past the end of a row that is no multiple of 16 bytes."""
    coordinates = _coordinates(desc, offsets, desc.shape[-1] % (16 // desc.dtype.itemsize) == 0)
    _store_block(_block_at(desc, offsets), value, tuple(range(len(desc.shape))), None, None)
    if desc.encoded is not None:
        tl._note_box(desc.encoded, desc.block_shape, coordinates)


def _refusal(name):
    return lambda *arguments: tl.static_assert(False, f"a tensor descriptor's {name} is not supported")


_UNSUPPORTED = ("gather", "scatter", *[f"atomic_{name}" for name in ("add", "min", "max", "and", "or", "xor")])
_DESCRIPTOR_METHODS = namedtuple("Methods", ("load", "store", *_UNSUPPORTED))(
    _load_described, _store_described, *[_refusal(name) for name in _UNSUPPORTED]
)


@triton.jit
def make_tensor_descriptor(base, shape, strides, block_shape, padding_option="zero"):
    """Its accesses are ordinary masked ones, with the 16-byte alignment that it promises, until a pass finds a use for
    the copy engine."""
    dtype: tl.constexpr = base.dtype.element_ty
    strides = [tl.multiple_of(stride, 16 // dtype.itemsize) for stride in strides[:-1]] + [strides[-1]]
    block = make_block_ptr(tl.multiple_of(base, 16), shape, strides, [0] * len(shape), block_shape, None)
    encoded = tl._make_map(block.base, shape, strides, block_shape)
    return tensor_descriptor(
        block.base, shape, strides, block_shape, dtype, encoded, padding_option, _DESCRIPTOR_METHODS
    )


def load_tensor_descriptor(desc, offsets):
    return desc.load(offsets)


def store_tensor_descriptor(desc, offsets, value):
    desc.store(offsets, value)
