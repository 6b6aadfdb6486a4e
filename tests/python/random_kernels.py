"""Writes random kernels whose every result is defined to the bit.

They mix all integer and float types, index arithmetic that crosses zero, masks, true hints, loops and branches, and
read and write one tensor in place. All tiles of a kernel have one shape, or broadcast to it.
"""

import random

import numpy as np

from numpy_language import DTYPES, FLOATS, INTEGERS

MIDDLE = 1 << 13  # Inputs are read at most this far before and after their middle.
VARIABLES = 5
SCALARS = ("aligned", "odd", "count")
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 65504.0, 1e-7, 1e-40, 3e38]


class RandomKernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seed, self.pick = seed, self.random.choice
        self.rows, self.columns = self.pick([1, 2, 4, 16, 32]), self.pick([1, 4, 16, 32, 64])
        self.size, self.shape = self.rows * self.columns, f"({self.rows}, {self.columns})"
        self.warps = self.pick([1, 2, 4, 4, 8])
        self.types = sorted({"int32", *self.random.sample(sorted(DTYPES), 3), self.pick(["float16", "bfloat16"])})
        self.variables, self.counters, self.lines = {}, [], []
        self._write()

    @property
    def source(self):
        names = [f"x_{name}" for name in self.types] + [f"y{i}" for i in range(VARIABLES)] + ["work", *SCALARS]
        return f"@triton.jit\ndef kernel({', '.join(names)}):\n" + "".join(self.lines)

    def arguments(self):
        generator, arguments = np.random.default_rng(self.seed), {}
        for name in self.types:
            if name in FLOATS:
                values = generator.normal(0, 30, 2 * MIDDLE)
                values[::17] = generator.choice(SPECIAL, len(values[::17]))
            else:
                values = generator.integers(-(2**63), 2**63, 2 * MIDDLE) >> generator.integers(0, 64, 2 * MIDDLE)
            with np.errstate(over="ignore"):
                arguments[f"x_{name}"] = values.astype(DTYPES[name])
        for i, name in enumerate(self.variables.values()):
            arguments[f"y{i}"] = np.zeros(self.size, DTYPES[name])
        arguments["work"] = generator.integers(-99, 99, 2 * MIDDLE, np.int32)
        scalars = (generator.integers(-8, 8) * 16, generator.integers(-50, 50), generator.integers(0, 4))
        return arguments | dict(zip(SCALARS, map(int, scalars), strict=True))

    def _line(self, text, depth=0):
        self.lines.append("    " * (depth + 1) + text + "\n")

    def _write(self):
        self._line(f"r = tl.arange(0, {self.rows})[:, None]")
        self._line(f"c = tl.arange(0, {self.columns})[None, :]")
        self._line(f"i = r * {self.columns} + c")
        for number in range(VARIABLES):
            name = self.pick(self.types)
            self._line(f"v{number} = {self._whole(name, 2)}")
            self.variables[f"v{number}"] = name
        self._block(0, 8)
        for number in range(VARIABLES):
            self._line(f"tl.store(y{number} + i, v{number})")

    def _block(self, depth, count):
        for _ in range(count):
            kind = self.pick(["assign"] * 3 + ["store"] * 3 + ["atomic"] + ["for", "if"] * (depth < 2))
            if kind == "assign":
                variable = self.pick(sorted(self.variables))
                self._line(f"{variable} = {self._whole(self.variables[variable], 3)}", depth)
            elif kind == "store":
                mask = self.pick(["", f", mask=tl.broadcast_to({self._mask(1)}, {self.shape})"])
                self._line(f"tl.store(work + {MIDDLE} + {self._places()}, {self._whole('int32', 1)}{mask})", depth)
            elif kind == "atomic":
                self._line(
                    f"tl.atomic_add(work + {MIDDLE} + ({self._index(1)} + i * 0), {self._whole('int32', 0)})", depth
                )
            elif kind == "for":
                self.counters.append(f"k{len(self.lines)}")
                step = self.pick([1, 1, 16, min(self.size, 128)])
                self._line(f"for {self.counters[-1]} in range(0, (count + 1) * {step}, {step}):", depth)
                self._block(depth + 1, 3)
                self.counters.pop()
            else:
                self._line(f"if tl.load(work + {MIDDLE} + {self._scalar()}) < odd:", depth)
                self._block(depth + 1, 2)
                self._line("else:", depth)
                self._block(depth + 1, 1)

    def _scalar(self):
        return self.pick(["0", "1", "16", "aligned", "odd", *self.counters, *self.counters])

    def _places(self):
        """Distinct offsets, for a store."""
        forms = ["i", "i", "i", f"({self.size - 1} - i)", "i * 2", f"(c * {self.rows} + r)", f"(i ^ {self.size // 2})"]
        return f"({self.pick(forms)} + {self._scalar()})"

    def _index(self, depth):
        """An int32 tile whose elements are smaller than MIDDLE, of either sign."""
        if not depth:
            return self.pick(
                [
                    self._places(),
                    f"(c + {self._scalar()})",
                    f"(c + {self.pick([0, 128])} - {self._scalar()})",
                    "(r - 4)",
                ]
            )
        inner, power = self._index(depth - 1), self.pick([2, 4, 16, 64])
        divisor = self.pick([power, power, 24, -power, "(count * 16 + 16)"])
        run = min(16, self.columns)
        straight = f"(tl.arange(0, {self.columns}) + count * 16) % (count * 32 + 48)"
        hinted = f"tl.max_contiguous(tl.multiple_of({straight}, {run}), {run})"
        return self.pick(
            [
                inner,
                f"({inner} // {divisor})",
                f"({inner} % {divisor})",
                f"({inner} % {power} + {inner} // {power} * {power})",
                f"({inner} & {self.pick([power - 1, -power])})",
                f"({inner} >> {power.bit_length() - 1})",
                f"tl.minimum({inner}, aligned)",
                f"tl.where({self._index(0)} < aligned, {inner}, {self._index(0)})",
                f"{inner}.to(tl.int8).to(tl.int32)",
                f"({inner} + 2147483632 - 2147483632)",
                f"({hinted}[None, :] * {self.pick([1, 1, 3])} + r * 16)",
            ]
        )

    def _mask(self, depth):
        comparison = self.pick(["<", "<=", ">", ">=", "==", "!="])
        if self.random.random() < 0.6:
            return f"({self._index(depth)} {comparison} {self._scalar()})"
        name = self.pick(self.types)
        return f"({self._value(name, depth - 1)} {comparison} {self._value(name, depth - 1)})"

    def _whole(self, name, depth):
        return f"tl.broadcast_to({self._value(name, depth)}, {self.shape})"

    def _load(self, name):
        tensor = "work" if name == "int32" and self.random.random() < 0.8 else f"x_{name}"
        index = self._index(self.pick([0, 0, 1, 2]))
        if self.random.random() < 0.7:
            return f"tl.load({tensor} + {MIDDLE} + {index}{self.pick([''] * 5 + [', volatile=True'])})"
        return f"tl.load({tensor} + {MIDDLE} + ({index} + i * 0), mask={self._index(1)} + i * 0 < aligned, other=7)"

    def _value(self, name, depth):
        known = [variable for variable, kind in self.variables.items() if kind == name]
        if depth <= 0:
            return self.pick(known) if known and self.random.random() < 0.5 else self._load(name)
        makers = [self._arithmetic, self._arithmetic, self._conversion, self._bitcast, self._rearranged, self._choice]
        return self.pick(makers)(name, depth - 1)

    def _arithmetic(self, name, depth):
        first, second = self._value(name, depth), self._value(name, depth)
        forms = [f"({first} {sign} {second})" for sign in "+-*"] + [f"tl.abs({first})"]
        # Adding zero settles which zero is the lesser.
        forms += [f"(tl.{extreme}({first}, {second}) + 0).to(tl.{name})" for extreme in ("minimum", "maximum")]
        if name in INTEGERS:
            forms += [f"({first} {sign} {second})" for sign in "&|^"]
            forms += [f"({first} {sign} ({second} & 7))" for sign in ("<<", ">>")]
            forms += [f"({first} {sign} (({second} & 63) + 1))" for sign in ("//", "%")]
        return self.pick(forms)

    def _conversion(self, name, depth):
        source = self.pick([*self.types, "mask"])
        value = self._mask(depth) if source == "mask" else self._value(source, depth)
        if source in FLOATS and name in INTEGERS:
            value = f"tl.minimum(tl.maximum({value}, 0), 100)"
        return f"{value}.to(tl.{name})"

    def _bitcast(self, name, depth):
        source = self.pick([each for each in self.types if DTYPES[each].itemsize == DTYPES[name].itemsize])
        value = self._value(source, depth)
        if source in FLOATS:  # Which NaN arithmetic gives is not defined.
            value = f"tl.where({value} == {value}, {value}, 1)"
        bits = f"{value}.to(tl.{name}, bitcast=True)"
        return f"tl.where({bits} == {bits}, {bits}, 1)" if name in FLOATS else bits

    def _rearranged(self, name, depth):
        value, axis = self._whole(name, depth), self.pick([0, 1])
        forms = [f"tl.reshape(tl.trans({value}), {self.shape})", f"tl.flip({value}, {axis})"]
        if name in INTEGERS:
            forms += [f"tl.{kind}({value}, {axis}, keep_dims=True).to(tl.{name})" for kind in ("sum", "max", "min")]
            forms += [f"tl.cumsum({value}, {axis}).to(tl.{name})"]
        return self.pick(forms)

    def _choice(self, name, depth):
        return f"tl.where({self._mask(depth)}, {self._value(name, depth)}, {self._value(name, depth)})"
