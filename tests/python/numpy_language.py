"""The part of `tl` that random_kernels.py writes, on NumPy arrays. Each statement ends before the next begins."""

import operator
from types import SimpleNamespace

import ml_dtypes
import numpy as np

INTEGERS = {f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
FLOATS = {
    name: np.dtype(getattr(np, name, ml_dtypes.bfloat16)) for name in ("float16", "bfloat16", "float32", "float64")
}
DTYPES = INTEGERS | FLOATS


def rounded_to_odd(values):
    """As float32, from which a 16-bit float is rounded as if from the exact value."""
    exact = values.astype(np.longdouble)
    near = exact.astype(np.float32)
    other = np.nextafter(near, np.where(exact > near, np.inf, -np.inf).astype(np.float32))
    return np.where((exact != near) & (near.view(np.uint32) % 2 == 0) & ~np.isnan(near), other, near)


def truncated_quotient(first, second):
    return (first - np.fmod(first, second)) // second


def values_of(given, like):
    return given.values if isinstance(given, Tile) else np.array(given).astype(like.values.dtype)


class Tile:
    def __init__(self, values):
        self.values = np.asarray(values)

    def __getitem__(self, index):
        return Tile(self.values[index])

    def __neg__(self):
        return Tile(-self.values)

    def __bool__(self):
        return bool(self.values)

    def __index__(self):
        return int(self.values)

    def to(self, dtype, bitcast=False):
        if bitcast:
            return Tile(self.values.view(dtype))
        values = self.values.astype(np.float32) if self.values.dtype == ml_dtypes.bfloat16 else self.values
        is_half = dtype in FLOATS.values() and dtype.itemsize == 2
        return Tile((rounded_to_odd(values) if is_half else values).astype(dtype))


def define_operator(name, function):
    setattr(Tile, f"__{name}__", lambda self, other: Tile(function(self.values, values_of(other, self))))
    setattr(Tile, f"__r{name}__", lambda self, other: Tile(function(values_of(other, self), self.values)))


for each in ("add", "sub", "mul", "and", "or", "xor", "lshift", "rshift", "lt", "le", "gt", "ge", "eq", "ne"):
    define_operator(each, getattr(operator, f"__{each}__"))
define_operator("floordiv", truncated_quotient)
define_operator("mod", np.fmod)


class Pointer:
    def __init__(self, memory, offsets=0):
        self.memory, self.offsets = memory, np.asarray(offsets, np.int64)

    def __add__(self, distance):
        return Pointer(self.memory, self.offsets + (distance.values if isinstance(distance, Tile) else distance))

    def chosen(self, mask):
        offsets, mask = np.broadcast_arrays(self.offsets, True if mask is None else mask.values)
        assert ((offsets[mask] >= 0) & (offsets[mask] < len(self.memory))).all(), "the generator left the tensor"
        return offsets, mask


def load(pointer, mask=None, other=0, volatile=False):
    offsets, mask = pointer.chosen(mask)
    values = np.full(offsets.shape, other, pointer.memory.dtype)
    values[mask] = pointer.memory[offsets[mask]]
    return Tile(values)


def store(pointer, tile, mask=None):
    offsets, mask = pointer.chosen(mask)
    assert len(set(offsets[mask])) == mask.sum(), "the generator stores twice to one element"
    pointer.memory[offsets[mask]] = np.broadcast_to(tile.values, offsets.shape)[mask]


def atomic_add(pointer, tile):
    offsets, _ = pointer.chosen(None)
    np.add.at(pointer.memory, offsets, np.broadcast_to(tile.values, offsets.shape))


def reduction(function):
    return lambda tile, axis=None, keep_dims=False: Tile(
        function(tile.values, axis, keepdims=keep_dims).astype(tile.values.dtype)
    )


tl = SimpleNamespace(
    **DTYPES,
    load=load,
    store=store,
    atomic_add=atomic_add,
    arange=lambda start, stop: Tile(np.arange(start, stop, dtype=np.int32)),
    where=lambda mask, chosen, other: Tile(np.where(mask.values, chosen.values, values_of(other, chosen))),
    minimum=lambda first, second: Tile(np.fmin(first.values, values_of(second, first))),
    maximum=lambda first, second: Tile(np.fmax(first.values, values_of(second, first))),
    abs=lambda tile: Tile(np.abs(tile.values)),
    sum=reduction(np.sum),
    max=reduction(np.max),
    min=reduction(np.min),
    cumsum=lambda tile, axis: Tile(np.cumsum(tile.values, axis, dtype=tile.values.dtype)),
    flip=lambda tile, axis: Tile(np.flip(tile.values, axis)),
    trans=lambda tile: Tile(tile.values.T),
    reshape=lambda tile, shape: Tile(tile.values.reshape(shape)),
    broadcast_to=lambda tile, shape: Tile(np.broadcast_to(tile.values, shape)),
    multiple_of=lambda tile, _: tile,
    max_contiguous=lambda tile, _: tile,
)


def run(source, arguments):
    """Runs the function `kernel`, which changes the arrays among the arguments."""
    scope = {"tl": tl, "triton": SimpleNamespace(jit=lambda function: function)}
    exec(source, scope)
    wrapped = {
        name: Pointer(value) if isinstance(value, np.ndarray) else Tile(np.int32(value))
        for name, value in arguments.items()
    }
    with np.errstate(all="ignore"):
        scope["kernel"](**wrapped)
