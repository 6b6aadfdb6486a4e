"""Copies a kernel and the functions that it reaches into templates, one for each Python module.

A function's text stays as it is, below its decorators, but for the calls whose meaning Triton's settings change. Each
module-level name that it uses is written with the value that it has in the running program, so no host code has to be
understood.
"""

import ast
import collections
import enum
import inspect
import math
import numbers
import re
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tilecast.capture.aggregates import class_lines, is_aggregate
from tilecast.capture.dialects import (
    is_a,
    is_device_function,
    is_subclass,
    locals_of,
    python_function,
    source_of,
    tree_of,
    unwrap,
)
from tilecast.capture.options import Semantics

_PARTS = ("", ".math", ".extra.libdevice", ".extra.cuda", ".extra.cuda.libdevice")
_LANGUAGE = (*(f"triton.language{part}" for part in _PARTS), "triton", "tilecast.language", "tilecast")
_INDUCTOR = "torch._inductor.runtime.triton_helpers"
ENDING = ".tl"
# An import of one of these would not find our file.
RESERVED = ("builtins", "collections", "lib", "math", "os", "tilecast", "torch", "triton")
_JIT, _THREAD, _HOST = "@triton.jit\n", "@tilecast.language.thread\n", "@triton.constexpr_function\n"
# What stands in for Triton's functions where its settings change them.
_DROPPED_ASSERT = """def device_assert(cond, msg="", mask=None):
    # The launch had no `debug`, and then Triton checks no assertion.
    pass
"""
_PRECISE_DOT = """def dot(
    input, other, acc=None, input_precision=None, allow_tf32=None, max_num_imprecise_acc=None, out_dtype=None
):
    # The launch had this default precision, which outranks `allow_tf32`.
    precision: triton.language.constexpr = {precision!r} if input_precision is None else input_precision
    return triton.language.dot(
        input, other, acc, precision, max_num_imprecise_acc=max_num_imprecise_acc, out_dtype=out_dtype
    )
"""


def _is_filled(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _closure(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if _is_filled(cell)}


def look_up(function: Any, node: ast.AST) -> Any:
    """The value of a module-level name, or of a path through modules, as `function` sees it. Otherwise None."""
    if isinstance(node, ast.Name) and node.id not in locals_of(function):
        return _closure(function).get(node.id, function.__globals__.get(node.id))
    owner = look_up(function, node.value) if isinstance(node, ast.Attribute) else None
    return getattr(owner, node.attr, None) if isinstance(node, ast.Attribute) and inspect.ismodule(owner) else None


class _Edit(NamedTuple):
    """Replaces the text between two places. Each is a line from 1 and a column in bytes, as in `ast`."""

    start: tuple[int, int]
    end: tuple[int, int]
    text: str


def _start(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _edited(text: str, edits: list[_Edit]) -> str:
    lines = text.encode().splitlines(keepends=True)
    for (first, begin), (last, end), new in sorted(edits, reverse=True):
        lines[first - 1 : last] = [lines[first - 1][:begin] + new.encode() + lines[last - 1][end:]]
    return b"".join(lines).decode()


def calls_dot(text: str) -> bool:
    calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func).rpartition(".")[2] in ("dot", "dot_scaled") for call in calls)


def _language_name(value: Any) -> str | None:
    name = getattr(value, "__name__", None)
    homes = [home for home in _LANGUAGE if home in sys.modules and vars(sys.modules[home]).get(str(name)) is value]
    return f"{homes[0]}.{name}" if homes else None


def _is_provided(module: ModuleType) -> bool:
    """Whether the compiler has a module of this name."""
    name = module.__name__
    is_language = f"{name}.".startswith(("triton.language.", "tilecast.language."))
    return is_language or name in ("builtins", "collections", "math", "tilecast", "triton")


def decorator_of(value: Any) -> str:
    if not is_device_function(value):
        return _HOST
    return _THREAD if getattr(value, "per_thread", False) else _JIT


class _HostValueError(Exception):
    """A value that no template can spell."""


@dataclass
class Template:
    name: str
    origin: str
    bindings: dict[str, str] = field(default_factory=dict)  # The line that defines each name.
    unspelled: dict[str, str] = field(default_factory=dict)  # Why each of these names has no definition.
    functions: dict[str, tuple[Any, str]] = field(default_factory=dict)

    def text(self) -> str:
        lines = sorted(self.bindings.values(), key=lambda line: not line.startswith(("import ", "from ")))
        header = f"# Captured from {self.origin}.\n" + "".join(f"{line}\n" for line in lines)
        return "\n\n".join([header, *(text for _function, text in self.functions.values())])

    def leave_undefined(self, name: str, subject: str, kind: str) -> None:
        self.unspelled[name] = f"{subject} holds a {kind}, which exists only in Python"
        self.bindings[name] = f"# {self.unspelled[name]}."

    def place_of(self, line: int, column: int) -> tuple[str, int, int] | None:
        """Where the program has this place of `text`, if it lies in a copied function."""
        whole = self.text()
        for function, text in self.functions.values():
            below_def = line - whole.count("\n", 0, whole.index(text)) - 2
            if function and 0 <= below_def < text.count("\n") - 1:
                source = source_of(function)
                return source.path, source.line + below_def, source.indent + column
        return None


class Sources:
    def __init__(self, semantics: Semantics) -> None:
        self._templates: dict[Hashable, Template] = {}
        self.globals: list[tuple[dict[str, Any], str, Any]] = []  # Each name that was read, with its module and value.
        self._stand_ins = {} if semantics.asserts else {"device_assert": _DROPPED_ASSERT}
        if semantics.dot_precision:
            self._stand_ins["dot"] = _PRECISE_DOT.format(precision=semantics.dot_precision)

    def files(self) -> dict[str, str]:
        return {name: template.text() for name, template in self.templates().items()}

    def templates(self) -> dict[str, Template]:
        return {template.name + ENDING: template for template in self._templates.values()}

    def new_template(self, key: Hashable, origin: str) -> Template:
        if key not in self._templates:
            stem = re.sub(r"\W", "_", origin.rpartition(".")[2]).strip("_")
            name = stem if stem[:1].isalpha() else f"module_{stem}"
            while name.lower() in (*RESERVED, *(template.name.lower() for template in self._templates.values())):
                name += "_"
            self._templates[key] = Template(name, origin, {"triton": "import triton"})
        return self._templates[key]

    def add_function(self, function: Any, decorator: str = _JIT) -> Template:
        """A closure gets a template of its own, as does the second function of one name."""
        name, module = tree_of(function).name, function.__module__ or "kernels"
        template = self.new_template(function if function.__closure__ else id(function.__globals__), module)
        if template.functions.get(name, (function,))[0] is not function or self._hides(function, template):
            template = self.new_template(function, module)
        if name not in template.functions:
            text = source_of(function).text
            edits = list(self._edits(function, template, tree_of(function))) if decorator != _HOST else []
            template.functions[name] = (function, decorator + _edited(text, edits))
            self._bind_names(function, template)
        return template

    def _stand_in(self, value: Any) -> str | None:
        """The dotted name of what replaces one of Triton's functions, if anything does."""
        origin = getattr(value, "__module__", None), getattr(value, "__name__", None)
        triton = sys.modules.get("triton.language")
        for name in self._stand_ins:
            # Triton's interpreter replaces the module's functions, but not those that were imported from it.
            is_tritons = (triton and value is getattr(triton, name)) or origin == ("triton.language.core", name)
            if is_tritons or origin == ("tilecast.language", name):
                return self._add_stand_in(name)
        return None

    def _add_stand_in(self, name: str) -> str:
        template = self.new_template(Semantics, "settings")
        template.origin = "Triton's settings"
        template.functions[name] = (None, _JIT + self._stand_ins[name])
        return f"{template.name}.{name}"

    def _template_of(self, module: ModuleType) -> Template:
        return self.new_template(id(vars(module)), module.__name__)

    def _note(self, scope: dict[str, Any], name: str) -> None:
        is_new = not any(known is scope and other == name for known, other, _value in self.globals)
        if is_new and name in scope and not inspect.ismodule(scope[name]):
            self.globals.append((scope, name, scope[name]))

    def _edits(self, function: Any, template: Template, node: ast.AST) -> Iterator[_Edit]:
        """Points `assert` and `tl.NAME` at their stand-ins. A bare name gets its own from its import."""
        if isinstance(node, ast.Assert) and "device_assert" in self._stand_ins:
            # The line ends stay, so that the lines below keep their numbers.
            dropped = self._import(template, self._add_stand_in("device_assert"))
            yield _Edit(_start(node), _start(node.test), f"{dropped}(" + "\n" * (node.test.lineno - node.lineno))
            yield from self._edits(function, template, node.test)
            yield _Edit(_end(node.test), _end(node), "\n" * (_end(node)[0] - _end(node.test)[0]) + ")")
        elif isinstance(node, ast.Attribute) and (path := self._stand_in(look_up(function, node))):
            yield _Edit(_start(node), _end(node), self._import(template, path))
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._edits(function, template, child)

    @staticmethod
    def _hides(function: Any, template: Template) -> bool:
        """Whether its module gives its name to something else. An autotuner around it does not count."""
        name = tree_of(function).name
        value = function.__globals__.get(name, function)
        while hasattr(value, "fn") and not inspect.ismodule(value):
            value = value.fn
        return value is not function and name not in template.functions

    def _bind_names(self, function: Any, template: Template) -> None:
        scope = function.__globals__ | _closure(function)
        tree = tree_of(function)
        outside = {node for part in (tree.args, tree.returns) if part for node in ast.walk(part)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in scope:
                if node in outside or node.id not in locals_of(function):
                    self._bind(template, node.id, scope[node.id])
                    self._note(function.__globals__, node.id)
            elif isinstance(node, ast.Attribute):
                owner = look_up(function, node.value)
                if inspect.ismodule(owner) and not _is_provided(owner) and hasattr(owner, node.attr):
                    self._bind(self._template_of(owner), node.attr, getattr(owner, node.attr))
                    self._note(vars(owner), node.attr)

    def _bind(self, template: Template, name: str, value: Any) -> None:
        if name in template.bindings or name in template.functions:
            return
        try:
            path = self._path(value)
            if path is None:
                text = self.spell(template, value)
                text = f"triton.language.constexpr({text})" if is_a(value, "constexpr") else text
                template.bindings[name] = f"{name} = {text}"
            elif path != f"{template.name}.{name}":
                module, _, member = path.rpartition(".")
                line = f"from {module} import {member}" if module else f"import {member}"
                template.bindings[name] = line if member == name else f"{line} as {name}"
        except _HostValueError as error:
            template.leave_undefined(name, name, str(error))

    def _path(self, value: Any) -> str | None:
        """The dotted name under which a template can import a module or a function."""
        if inspect.ismodule(value):
            return value.__name__ if _is_provided(value) else self._template_of(value).name
        value = unwrap(value)
        if not callable(value):
            return None
        if path := self._stand_in(value) or _language_name(value):
            return path
        if is_aggregate(value):
            return self._add_aggregate(value)
        if getattr(value, "__triton_builtin__", False) and value.__module__ == _INDUCTOR:
            # These run in Triton's compiler, under a wrapper. Ours has its own.
            return next(f"{_INDUCTOR}.{name}" for name, each in vars(sys.modules[_INDUCTOR]).items() if each is value)
        function: Any = python_function(value) or value
        module = sys.modules.get(getattr(function, "__module__", None) or "")
        if module and _is_provided(module) and hasattr(function, "__name__"):
            return f"{function.__module__}.{function.__name__}"
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            return None
        try:
            home = self.add_function(function, decorator_of(value))
        except (OSError, SyntaxError) as error:
            raise _HostValueError("function without a source") from error
        return f"{home.name}.{tree_of(function).name}"

    def _add_aggregate(self, kind: type) -> str:
        template = self.new_template(kind, kind.__name__)
        if kind.__name__ not in template.functions:
            template.functions[kind.__name__] = (None, "")  # Its methods may name it.
            lines = class_lines(kind, lambda member: self.spell_argument(template, kind.__name__, member))
            template.functions[kind.__name__] = (
                None,
                f"@triton.aggregate\nclass {kind.__name__}" + "\n".join(lines) + "\n",
            )
        return f"{template.name}.{kind.__name__}"

    def _import(self, template: Template, path: str) -> str:
        """A name for `path` that none of the module's own hides."""
        module, _, member = path.rpartition(".")
        alias = f"captured_{path.replace('.', '_')}"
        template.bindings[alias] = f"from {module} import {member} as {alias}"
        return alias

    def spell(self, template: Template, value: Any) -> str:
        """An expression in `template` that has this value."""
        value = unwrap(value)
        if is_a(value, "PropagateNan"):
            return f"triton.language.PropagateNan.{value.name}"
        if isinstance(value, enum.Enum):
            return self.spell(template, value.value)
        if isinstance(value, numbers.Integral) and not isinstance(value, bool):
            return repr(int(value))
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if value is None or isinstance(value, int | str):
            return repr(value)
        if is_a(value, "pointer_type"):
            return f"triton.language.pointer_type({self.spell(template, value.element_ty)})"
        if is_a(value, "dtype"):
            return f"triton.language.{value.codegen_name()}"
        if isinstance(value, tuple | list) or is_a(value, "tuple"):
            return self.spell_tuple(template, type(value), [self.spell(template, item) for item in value])
        if isinstance(value, enum.EnumMeta):
            members = collections.namedtuple("Members", list(value.__members__), rename=True)  # type: ignore[misc]
            return self.spell(template, members(*value.__members__.values()))
        if isinstance(value, type) and hasattr(value, "_fields"):
            return f"{self._import(template, 'collections.namedtuple')}({value.__name__!r}, {list(value._fields)})"
        if isinstance(value, type) and value.__module__ == "builtins":
            return value.__name__
        if callable(value) and (path := self._path(value)):
            return self._import(template, path)
        raise _HostValueError(type(value).__name__)

    def spell_tuple(self, template: Template, kind: type, items: list[str]) -> str:
        if is_subclass(kind, "TensorDescriptor"):
            return f"triton.language.make_tensor_descriptor({', '.join(items)})"
        if hasattr(kind, "_fields"):
            return f"{self.spell(template, kind)}({', '.join(items)})"
        return f"({', '.join(items)}{',' * (len(items) == 1)})"

    def spell_argument(self, template: Template, name: str, value: Any) -> str:
        """As `spell`, but a host value becomes a name that the build then refuses."""
        try:
            return self.spell(template, value)
        except _HostValueError as error:
            template.leave_undefined(f"host_{name}", name, str(error))
            return f"host_{name}"
