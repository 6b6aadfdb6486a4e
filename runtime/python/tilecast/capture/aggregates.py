"""The fields and methods of a class under `@triton.aggregate` or `@tilecast.aggregate`."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from tilecast.capture.dialects import python_function


def is_aggregate(value: Any) -> bool:
    return isinstance(value, type) and getattr(value, "__triton_aggregate__", False)


def _as_written(kind: type) -> type:
    """Triton's decorator gives another class, whose constructor knows the first."""
    constructor = vars(kind).get("__new__")
    return inspect.getclosurevars(constructor.__func__).nonlocals.get("cls", kind) if constructor else kind


def class_lines(kind: type, spell: Callable[[Any], str]) -> Iterator[str]:
    """The class after its name. Each method is a function outside it, which `spell` names."""
    written = _as_written(kind)
    bases = [spell(base) for base in written.__bases__ if is_aggregate(base)]
    yield f"({', '.join(bases)}):" if bases else ":"
    fields = inspect.get_annotations(written)
    for name in fields:
        yield f"    {name}: field" + (f" = {spell(vars(written)[name])}" if name in vars(written) else "")
    for name, member in vars(written).items():
        is_method = python_function(member) or inspect.isfunction(member)
        if isinstance(member, staticmethod):
            yield f"    {name} = staticmethod({spell(member.__func__)})"
        elif name not in fields and (not name.startswith("__") or (name == "__init__" and is_method)):
            yield f"    {name} = {spell(member)}"
    yield "    pass"
