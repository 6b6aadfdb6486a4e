"""`kernel.export`: one launch becomes an operator's folder, which may serve other sizes and have a Python reference."""

import ast
import inspect
import json
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tilecast.capture import formulas, samples
from tilecast.capture.arguments import UnrecordableError
from tilecast.capture.dialects import locals_of, source_of, tree_of
from tilecast.capture.hooks import Call, Hooks
from tilecast.capture.launch import describe
from tilecast.capture.operator import Description, Operator, operator_name, quote, section
from tilecast.capture.options import OPTIONS
from tilecast.capture.recorder import CaptureWarning, claim_folder, spec_text
from tilecast.errors import ArgumentError

_REFERENCE_FILE = "reference.py"
_LARGEST = 2**63 - 1


class Wishes(NamedTuple):
    blocks: Sequence[str]  # The grid as expressions. Without it, only the launch's own sizes are served.
    require: Sequence[str]
    reference: Callable[..., Any] | None
    heuristics: Sequence[str]  # The names of the constants that Python works out from a launch's arguments.


def _standalone(function: Any, parts: dict[str, str]) -> None:
    """Adds the function's text, and that of each name from outside it."""
    if function.__name__ == "<lambda>":
        raise ArgumentError("a reference is copied into the folder, so it must be written with `def`")
    scope = function.__globals__ | inspect.getclosurevars(function).nonlocals
    parts[function.__name__] = source_of(function).text
    names = {node.id for node in ast.walk(tree_of(function)) if isinstance(node, ast.Name)}
    for name in sorted(names & scope.keys() - locals_of(function) - parts.keys()):
        value = scope[name]
        if inspect.ismodule(value):
            parts[name] = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        elif inspect.isfunction(value) and value.__globals__ is function.__globals__ and value.__name__ == name:
            _standalone(value, parts)
        elif isinstance(value, float) and not math.isfinite(value):
            parts[name] = f"{name} = float('{value}')"
        elif isinstance(value, int | float | str | None):
            parts[name] = f"{name} = {value!r}"
        else:
            raise ArgumentError(f"the reference reads '{name}', a {type(value).__name__}; define or import it inside")


def _reference_text(function: Any) -> str:
    parts: dict[str, str] = {}
    _standalone(function, parts)
    functions = [text for text in parts.values() if text.startswith("def ")]
    lines = sorted((text for text in parts.values() if text not in functions), key=lambda line: "=" in line)
    return "\n\n".join(["".join(f"{line}\n" for line in lines), *functions]).lstrip()


class _Exported(Description):
    def __init__(self, operator: Operator, wishes: Wishes, inputs: dict[str, str], library: str) -> None:
        super().__init__(operator)
        self.wishes, self.inputs, self.library = wishes, inputs, library

    def recorded_sizes(self) -> Iterator[str]:
        return iter(()) if self.wishes.blocks else super().recorded_sizes()

    def requirements(self) -> Iterator[str]:
        if not self.wishes.blocks:
            yield from super().requirements()
        yield from (
            f"- {{that: {quote(each)}, else: {json.dumps(f'{each} must hold')}}}" for each in self.wishes.require
        )

    def grid(self, grids: list[tuple[int, ...]], settings: list[dict[str, Any]]) -> tuple[str, list[str]]:
        return ("", list(self.wishes.blocks)) if self.wishes.blocks else super().grid(grids, settings)

    def implementations(self) -> Iterator[str]:
        """What the launch was specialised on guards a first variant, and a second serves the rest."""
        facts = [condition for condition, _message in self.specialisations()] if self.wishes.blocks else []
        variants = []
        if facts or self.varied:
            body = list(self.autotuned() if self.varied else self.plain())
            guard = [f"when: {quote(' and '.join(facts))}"] if facts else []
            variants += ["- name: specialised", *(f"  {line}" for line in guard + body)]
        reference = list(self.plain())
        if self.wishes.reference:
            variants += ["- name: general", *(f"  {line}" for line in reference)] if facts or not variants else []
            reference = [f"{self.library}: {_REFERENCE_FILE}:{self.wishes.reference.__name__}"]
        yield from section("variants", variants)
        yield from section("reference", reference)

    def cases(self) -> Iterator[str]:
        """A recorded case is compared with what the kernel gave, and any other with the reference."""
        yield from super().cases()
        if not self.wishes.reference:
            self._warn_of_one_size("it has no reference")
            return
        values = {name: series[0] for name, series in (self.integers | self.dimensions).items()}
        sizes = {size for shape in self.shapes.values() for size in shape}
        rules = {name: self._as_product(value, values) for name, value in values.items() if name not in sizes}
        unknown = [name for name, rule in rules.items() if not rule]
        unknown += [f"the strides of {name}" for name in self.shapes if self.is_strided(name)]
        is_free = self.wishes.blocks and not unknown
        chosen = {name: value for name, value in values.items() if name in sizes or not is_free}
        lines = [f"shapes: {{{', '.join(f'{name}: [{value}]' for name, value in chosen.items())}}}"]
        if is_free:
            lines += section("let", [f"{name}: {quote(rule)}" for name, rule in rules.items()])
        else:
            lines.append("vary: []")
            self._warn_of_one_size(f"nothing says how {', '.join(unknown)} would follow the sizes")
        lines += section("inputs", [f"{name}: {value}" for name, value in self.inputs.items()])
        yield from section("random", lines)

    def _as_product(self, value: int, values: dict[str, int]) -> str:
        """The stride or the count of elements that has this value, as in "n * k". It is empty unless just one has."""
        tails = {tuple(shape[axis:]) for shape in self.shapes.values() for axis in range(len(shape) + 1)}
        products = {tuple(sorted(size for size in tail if size != "1")) for tail in tails}
        found = [sizes for sizes in products if math.prod(values[size] for size in sizes) == value]
        return (" * ".join(found[0]) or "1") if len(found) == 1 else ""

    def _warn_of_one_size(self, reason: str) -> None:
        if self.wishes.blocks:
            message = f"{self.operator.name} serves other sizes, but `check` can try only this launch's: {reason}"
            warnings.warn(message, CaptureWarning, stacklevel=1)

    def rules(self) -> Iterator[str]:
        for name in self.operator.scales:
            yield f"{name}: {{relative: {self.tolerance(name):.3g}, rms: {self.tolerance(name):.3g}}}"


def _range_of(tensor: torch.Tensor) -> list[str]:
    """A distribution, or none for the default. Floats that are all alike would hide a read of the wrong one."""
    values = tensor.double()
    values = values[values.isfinite()]
    if not values.numel():
        return []
    least, most = float(values.min()), float(values.max())
    if not tensor.is_floating_point():
        return [f"integers: [{min(int(least), _LARGEST - 1)}, {min(int(most) + 1, _LARGEST)}]"]
    if least == most:
        least, most = sorted((most / 2, most))
    return [f"uniform: [{least}, {most}]"] if least < most else []


def _inputs_like(operator: Operator, before: dict[str, torch.Tensor]) -> dict[str, str]:
    """Random values in the range of the launch's own, so that indices stay indices."""
    scalars = operator.first.scalars
    inputs = {name: formulas.constant(scalar.value) for name, scalar in scalars.items() if not scalar.is_integer}
    for name, tensor in before.items():
        parts = [] if name in operator.written else _range_of(tensor)  # An output may hold anything beforehand.
        strides = operator.first.tensors[name].strides
        parts += [f"strides: {list(strides)}"] if strides else []
        if parts:
            inputs[name] = f"{{{', '.join(parts)}}}"
    return inputs


def _refuse_frozen_heuristics(function: Any, wishes: Wishes) -> None:
    """An operator keeps what they gave for this launch, which may be wrong for other sizes."""
    mentioned = set(re.findall(r"\w+", " ".join(wishes.require)))
    frozen = [name for name in wishes.heuristics if name not in mentioned and name not in OPTIONS]
    if wishes.blocks and frozen:
        raise ArgumentError(
            f"{function.__name__} cannot be exported for other sizes: it would keep this launch's {', '.join(frozen)}, "
            f"from `heuristics`. Say in `require` when that is right, as in 'n <= {frozen[0]}'"
        )


def export(function: Any, folder: Path, launch_once: Callable[[], Any], wishes: Wishes) -> Path:
    """Gives the path of a spec that names the operator."""
    _refuse_frozen_heuristics(function, wishes)
    files = {_REFERENCE_FILE: _reference_text(wishes.reference)} if wishes.reference else {}
    claim_folder(folder)

    def observe(call: Call, run: Callable[[], Any]) -> Any:
        launch = describe(call)
        if 0 in launch.grid:
            raise UnrecordableError("its grid has no blocks")
        operator = Operator(operator_name(function), folder, launch)
        before = samples.snapshot(launch)
        result = run()
        operator.add(launch, before)
        is_numpy = any(type(value).__module__ == "numpy" and hasattr(value, "flags") for value in call.arguments)
        operator.files |= files | {"spec.yaml": spec_text(folder, {operator.name: "./"})}
        operator.write(_Exported(operator, wishes, _inputs_like(operator, before), "numpy" if is_numpy else "torch"))
        return result

    hooks = Hooks(observe, lambda launched: launched is function)
    hooks.install(with_triton=False)
    try:
        launch_once()
    except UnrecordableError as reason:
        raise ArgumentError(f"{function.__name__} cannot be exported: {reason}") from None
    finally:
        hooks.remove()
    return folder / "spec.yaml"
