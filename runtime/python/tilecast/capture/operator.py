"""The folder of one specialisation of a kernel: its templates, its samples and its op.yaml."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from tilecast.capture import formulas, samples
from tilecast.capture.arguments import DIVISOR, LONGEST_NAME, is_plain
from tilecast.capture.launch import Launch
from tilecast.capture.options import OPTIONS
from tilecast.capture.sources import ENDING, Sources, calls_dot
from tilecast.dtypes import BY_NAME

# The order of a sum follows the layout, which may not be Triton's.
WIDE_TOLERANCES = {"f64": 1e-10, "f32": 1e-4}
# A matrix product's operands are rounded to a narrow type, where a last bit of difference may become a whole step.
DOT_TOLERANCE = 2**-8
MASK_MAGNITUDE = 1e9  # Masks such as -1e30 say nothing about the size of the other results.


def _tolerance(name: str) -> float:
    """A 16-bit type may differ by two steps, and FP8 by one. A step of bf16, with 7 bits of mantissa, is 2**-7."""
    dtype = BY_NAME[name]
    steps = 1 if dtype.bits == 8 else 2
    return WIDE_TOLERANCES.get(name, steps * 2**-dtype.mantissa_bits)


def quote(expression: str) -> str:
    return expression if re.fullmatch(r"-?[\w.]+", expression) else json.dumps(expression, ensure_ascii=False)


def flow(expressions: list[str]) -> str:
    return f"[{', '.join(map(quote, expressions))}]"


def section(key: str, lines: list[str], indent: str = "") -> list[str]:
    return [f"{indent}{key}:", *(f"{indent}  {line}" for line in lines)] if lines else []


def operator_name(function: Any) -> str:
    stem = re.sub(r"\W", "_", function.__name__, flags=re.ASCII).strip("_")[:LONGEST_NAME]
    return stem if stem[:1].isalpha() else f"kernel_{stem}"


class Operator:
    def __init__(self, name: str, folder: Path, first: Launch) -> None:
        self.name, self.folder, self.first = name, folder, first
        self.launches: list[Launch] = []
        self.written: set[str] = set()
        self.scales: dict[str, float] = {}  # The root mean square of what was written to each float tensor.
        self.medians: dict[str, float] = {}  # Its stand-in where the results were there already, so nothing changed.
        sources = Sources(first.semantics)
        self.home = (
            sources.add_function(first.function, first.decorator).name + ENDING
        )  # The file of the kernel itself.
        self.entry = _add_entry(sources, first)
        self.files = sources.files()
        self.has_dot = any(map(calls_dot, self.files.values()))

    def add(self, launch: Launch, before: dict[str, torch.Tensor]) -> None:
        """Records a launch that has just been made."""
        after = samples.copies(launch)
        for name, tensor in after.items():
            changed = samples.bits(tensor) != samples.bits(before[name])
            if name in launch.written or changed.any():
                self.written.add(name)
            if name in self.written and tensor.is_floating_point():
                self.scales[name] = max(self.scales.get(name, 0.0), _scale(tensor.reshape(-1).double()[changed]))
                self.medians[name] = max(self.medians.get(name, 0.0), _median_magnitude(tensor))
        self.launches.append(launch)
        self.folder.mkdir(exist_ok=True)
        results = {name: tensor for name, tensor in after.items() if name in self.written}
        samples.write(self.folder / _sample_file(len(self.launches)), self.name, launch, before, results)

    def write(self, description: "Description | None" = None) -> None:
        for name, text in self.files.items():
            (self.folder / name).write_text(text, encoding="utf-8")
        lines = (description or Description(self)).lines()
        (self.folder / "op.yaml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _sample_file(number: int) -> str:
    return f"sample_{number}.safetensors"


def _median_magnitude(tensor: torch.Tensor) -> float:
    """Unlike a mean, it passes over what lies in a few unwritten elements."""
    magnitudes = tensor.double().abs()
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < MASK_MAGNITUDE)]
    return magnitudes.median().item() if len(magnitudes) else 0.0


def _scale(values: torch.Tensor) -> float:
    values = values[values.abs() < MASK_MAGNITUDE]
    return float(values.square().mean().sqrt()) if values.numel() else 0.0


def _add_entry(sources: Sources, launch: Launch) -> str:
    """FILE:FUNCTION of the kernel, or of a caller that gives it what op.yaml cannot: tuples, descriptors, functions."""
    home, name = sources.add_function(launch.function), launch.function.__code__.co_name
    if not launch.groups and all(map(is_plain, launch.constants.values())):
        return f"{home.name}{ENDING}:{name}"
    entry = sources.new_template("entry", "entry")
    entry.origin = f"a launch of {name}"
    entry.bindings["captured"] = f"from {home.name} import {name} as captured_kernel"

    def spell(parameter: str) -> str:
        if parameter in launch.groups:
            kind, items, is_map = launch.groups[parameter]
            return parameter if is_map else sources.spell_tuple(entry, kind, [spell(item) for item in items])
        value = launch.constants.get(parameter)
        return parameter if is_plain(value) else sources.spell_argument(entry, parameter, value)

    plain = [f"{name}: triton.language.constexpr" for name, value in launch.constants.items() if is_plain(value)]
    maps = [name for name, group in launch.groups.items() if group.is_map]
    parameters = "".join(f"    {parameter},\n" for parameter in [*launch.pointers, *launch.scalars, *maps, *plain])
    arguments = "".join(f"        {parameter}={spell(parameter)},\n" for parameter in launch.parameters)
    text = f"{launch.decorator}def entry(\n{parameters}):\n    captured_kernel(\n{arguments}    )\n"
    entry.functions["entry"] = (None, text)
    return f"{entry.name}{ENDING}:entry"


class Description:
    """The text of op.yaml."""

    def __init__(self, operator: Operator) -> None:
        self.operator, self.first, self.launches = operator, operator.first, operator.launches
        first = self.first
        self.taken = {name.lower() for name in (*first.pointers, *first.scalars, *first.constants, *OPTIONS)}
        self.sample = self._new_name("sample")
        self.constants = {name: value for name, value in first.constants.items() if is_plain(value)}
        self.varied = self._find_varied()
        self.integers = {
            name: tuple(int(launch.scalars[name].value) for launch in self.launches)
            for name, scalar in first.scalars.items()
            if scalar.is_integer
        }
        # What a size may be named after.
        self.counts = {name: series for name, series in self.integers.items() if self._is_count(name)}
        self.dimensions: dict[str, formulas.Series] = {}
        self.shapes = {name: self._shape(name) for name in first.tensors}

    def _new_name(self, name: str) -> str:
        while name.lower() in self.taken:
            name += "_"
        self.taken.add(name.lower())
        return name

    def _is_count(self, name: str) -> bool:
        return "stride" not in name.lower() and self.first.scalars[name].dtype != "bool"

    def _shape(self, tensor: str) -> list[str]:
        """Sizes that always agreed share a name, which is a scalar's where one agreed too."""
        shape = []
        for axis, series in enumerate(zip(*(launch.tensors[tensor].shape for launch in self.launches), strict=True)):
            known = [name for name, other in (self.counts | self.dimensions).items() if other == series]
            if set(series) == {1}:
                known = ["1"]
            elif not known:
                known = [self._new_name(f"{tensor}_size{axis}")]
                self.dimensions[known[0]] = series
            shape.append(known[0])
        return shape

    def is_strided(self, tensor: str) -> bool:
        return any(launch.tensors[tensor].strides for launch in self.launches)

    def lines(self) -> Iterator[str]:
        function = self.first.function
        yield "version: 1"
        yield f"description: {json.dumps(f'{function.__module__}.{function.__name__}, captured from a launch')}"
        fixed = [name for name in self.constants if name not in OPTIONS and name not in self.varied]
        yield from section("define", self._definitions(fixed))
        yield from section("arguments", list(self._arguments()))
        yield from section("dimensions", list(self.recorded_sizes()))
        yield from section("require", list(self.requirements()))
        yield from self.implementations()
        yield "examples:"
        yield from section("cases", list(self.cases()), "  ")
        yield from section("compare", list(self.rules()))

    def implementations(self) -> Iterator[str]:
        if self.varied:
            yield from section("variants", ["- name: autotuned", *(f"  {line}" for line in self.autotuned())])
        yield from section("reference", list(self.plain()))

    def cases(self) -> Iterator[str]:
        for number in range(1, len(self.launches) + 1):
            yield f"sample_{number}: {{recorded: {_sample_file(number)}, timed: true}}"

    def _arguments(self) -> Iterator[str]:
        """In the kernel's own order."""
        for name in self._leaves(self.first.parameters):
            if name in self.first.scalars:
                yield f"{name}: {{scalar: {self.first.scalars[name].dtype}}}"
            elif name in self.first.tensors:
                role = "role: in_place, " if name in self.operator.written else ""
                strides = "any" if self.is_strided(name) else "contiguous"
                shape = flow(self.shapes[name])
                yield f"{name}: {{{role}dtype: {self.first.tensors[name].dtype}, shape: {shape}, strides: {strides}}}"

    def _leaves(self, names: list[str] | tuple[str, ...]) -> Iterator[str]:
        for name in names:
            yield from self._leaves(self.first.groups[name].items) if name in self.first.groups else [name]

    def recorded_sizes(self) -> Iterator[str]:
        yield "# The number of the recorded launch that has a call's sizes, or 0."
        yield f"{self.sample}:"
        yield "  default: >-"
        for index, launch in enumerate(self.launches):
            tests = [f"{name} == {series[index]}" for name, series in (self.integers | self.dimensions).items()]
            for name, tensor in launch.tensors.items():
                tests += [f"stride({name}, {axis}) == {stride}" for axis, stride in enumerate(tensor.strides or ())]
                tests += [f"contiguous({name})"] * (self.is_strided(name) and not tensor.strides)
            yield f"    {index + 1} if {' and '.join(tests) or 'true'} else"
        yield "    0"

    def requirements(self) -> Iterator[str]:
        yield "# To serve other sizes, check the grid, and replace this line with what the constants demand of them."
        yield f"- {{that: {self.sample} > 0, else: no recorded launch has these sizes; op.yaml says how to widen it}}"
        facts = list(self.specialisations())
        if facts:
            yield "# What Triton specialised on. Each may be deleted, at some cost in speed."
        for condition, message in facts:
            yield f"- {{that: {quote(condition)}, else: {json.dumps(message)}}}"

    def specialisations(self) -> Iterator[tuple[str, str]]:
        for name, tensor in self.first.tensors.items():
            views = [pointer for pointer in self.first.pointers.values() if pointer.tensor == name]
            wanted = any(view.specialised or view.dtype != tensor.dtype for view in views)
            if wanted and not any(launch.tensors[name].offset for launch in self.launches):
                yield f"address({name}) % {DIVISOR} == 0", f"{name} must be aligned to {DIVISOR} bytes"
        for name, series in self.integers.items():
            if not all(launch.scalars[name].specialised for launch in self.launches):
                continue
            if set(series) == {1}:
                yield f"{name} == 1", f"{name} must be 1"
            elif not any(value % DIVISOR for value in series):
                yield f"{name} % {DIVISOR} == 0", f"{name} must be a multiple of {DIVISOR}"

    def _conditions(self, settings: list[dict[str, Any]]) -> list[str]:
        """One for each point: every launch under each of the settings."""
        tests = [[f"{name} == {formulas.constant(value)}" for name, value in each.items()] for each in settings]
        numbers = range(1, len(self.launches) + 1)
        sample = [[f"{self.sample} == {number}"] * (len(numbers) > 1) for number in numbers]
        return [" and ".join(first + second) for first in sample for second in tests]

    def grid(self, grids: list[tuple[int, ...]], settings: list[dict[str, Any]]) -> tuple[str, list[str]]:
        """A comment, and the sizes."""
        sizes = {
            name: tuple(value for value in series for _ in settings)
            for name, series in (self.counts | self.dimensions).items()
        }
        points = [self.constants | each for _ in self.launches for each in settings]
        names = [name for name in self.constants if all(type(point[name]) is int for point in points)]
        blocks = {name: tuple(point[name] for point in points) for name in names if name not in OPTIONS}
        grid = [
            formulas.grid_size(series, sizes, blocks) or formulas.table(self._conditions(settings), series)
            for series in zip(*grids, strict=True)
        ]
        while len(grid) > 1 and grid[-1] == "1":
            grid.pop()
        return "# A guess that fits the recorded launches.", grid

    def _launch(self, grid: tuple[str, list[str]], varied: Collection[str] = ()) -> list[str]:
        """The variant defines the `varied` names. Any other has its value in the record."""
        comment, sizes = grid
        lines = [f"kernel: {self.operator.entry}", *filter(None, [comment]), f"grid: {flow(sizes)}"]
        for name, value in self.first.options.items():
            lines.append(f"{OPTIONS[name]}: {name if name in varied else formulas.constant(value)}")
        arguments = [
            f"{name}: {{value: {pointer.tensor}, dtype: {pointer.dtype}}}"
            for name, pointer in self.first.pointers.items()
            if pointer.tensor != name or pointer.dtype != self.first.tensors[name].dtype
        ]
        arguments += [self._map(name) for name, group in self.first.groups.items() if group.is_map]
        # A parameter may be named like an option, and passed by position it is not one.
        arguments += self._definitions(name for name in OPTIONS if name not in varied)
        return section("launch", lines + section("args", arguments))

    def _map(self, name: str) -> str:
        base, shape, strides, box, _ = self.first.groups[name].items
        pointer = self.first.pointers[base]
        sizes, steps = (flow(list(self.first.groups[part].items)) for part in (shape, strides))
        view = f"dtype: {pointer.dtype}, shape: {sizes}, strides: {steps}"
        return f"{name}: {{tensor_map: {pointer.tensor}, {view}, box: {list(self.first.constants[box])}}}"

    def _definitions(self, names: Iterable[str]) -> list[str]:
        known = [name for name in names if name in self.constants]
        return [f"{name}: {quote(formulas.constant(self.constants[name]))}" for name in known]

    def plain(self) -> Iterator[str]:
        yield from section("define", self._definitions(name for name in self.varied if name not in OPTIONS))
        yield from self._launch(self.grid([launch.grid for launch in self.launches], [{}]))

    def autotuned(self) -> Iterator[str]:
        """The keys of a variant whose sweep is the autotuner's configurations, with its choice as the default."""
        configurations = self.first.configurations
        axes = {name: values for name, values in self.varied.items() if name in configurations[0].settings}
        settings = [{name: each.settings[name] for name in axes} for each in configurations]
        tests = [" and ".join(f"{name} == {formulas.constant(each[name])}" for name in axes) for each in settings]
        choices = {name: list(dict.fromkeys(map(formulas.constant, values))) for name, values in axes.items()}
        lines = section("sweep", [f"{name}: {flow(values)}" for name, values in choices.items()])
        if len(tests) < math.prod(map(len, choices.values())):
            lines += section("constraints", ["- >-", *(f"  {test} or" for test in tests[:-1]), f"  {tests[-1]}"])
        derived = {name: formulas.table(tests, values) for name, values in self.varied.items() if name not in axes}
        lines += section("define", [f"{name}: {quote(text)}" for name, text in derived.items()])
        grids = [each.grid for launch in self.launches for each in launch.configurations]
        lines += self._launch(self.grid(grids, settings), self.varied)
        yield from lines

    def _find_varied(self) -> dict[str, list[Any]]:
        """Each value that differs between the autotuner's configurations; none if op.yaml cannot sweep them."""
        points = [each.settings | each.constants for each in self.first.configurations]
        for launch in self.launches:
            if not points or [each.settings | each.constants for each in launch.configurations] != points:
                return {}
        varied = {name: [point[name] for point in points] for name in points[0]}
        varied = {name: values for name, values in varied.items() if values.count(values[0]) < len(values)}
        are_constants = all(name in self.constants or name in self.first.options for name in varied)
        return varied if are_constants and all(is_plain(value) for each in varied.values() for value in each) else {}

    def tolerance(self, name: str) -> float:
        return max(_tolerance(self.first.tensors[name].dtype), DOT_TOLERANCE * self.operator.has_dot)

    def rules(self) -> Iterator[str]:
        for name, scale in self.operator.scales.items():
            relative = self.tolerance(name)
            absolute = relative * (scale or self.operator.medians[name])
            yield f"{name}: {{relative: {relative:.3g}, absolute: {absolute:.3g}}}"
