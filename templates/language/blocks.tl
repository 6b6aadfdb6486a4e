"""Block pointers and tensor descriptors, as named tuples that become tiles of pointers at each access."""

import math
from collections import namedtuple

import triton
import triton.language as tl

Block = namedtuple("Block", "base shape strides offsets block_shape dtype type")
Tensor = namedtuple("Tensor", "pointer shape strides")
TensorMap = namedtuple("TensorMap", "pointer shape strides block_shape dtype encoded")


def _tensor(pointer, shape, strides):
    """What a kernel's parameter is when op.yaml passes it a whole tensor."""
    return Tensor(pointer, shape, strides)


def _tensor_map(pointer, shape, strides, block_shape, encoded):
    """What a kernel gets for a tensor map. `encoded` is None on a target without the copy engine."""
    return TensorMap(pointer, shape, strides, block_shape, pointer.dtype.element_ty, encoded)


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


UNSUPPORTED = ("gather", "scatter", *[f"atomic_{name}" for name in ("add", "min", "max", "and", "or", "xor")])
Descriptor = namedtuple("Descriptor", ("shape", "block_shape", "dtype", "load", "store", *UNSUPPORTED))


def _refusal(name):
    return lambda *arguments: tl.static_assert(False, f"a tensor descriptor's {name} is not supported")


@triton.jit
def make_tensor_descriptor(base, shape, strides, block_shape, padding_option="zero"):
    """Ordinary masked accesses, with the 16-byte alignment that a descriptor promises."""
    unit: tl.constexpr = 16 // base.dtype.element_ty.itemsize
    strides = [tl.multiple_of(stride, unit) for stride in strides[:-1]] + [strides[-1]]
    block = make_block_ptr(tl.multiple_of(base, 16), shape, strides, [0] * len(shape), block_shape, None)
    axes = tuple(range(len(shape)))
    return Descriptor(
        shape,
        block_shape,
        base.dtype.element_ty,
        lambda offsets: _load_block(advance(block, offsets), axes, padding_option, None, None, False),
        lambda offsets, value: _store_block(advance(block, offsets), value, axes, None, None),
        *[_refusal(name) for name in UNSUPPORTED],
    )


def load_tensor_descriptor(desc, offsets):
    return desc.load(offsets)


def store_tensor_descriptor(desc, offsets, value):
    desc.store(offsets, value)
