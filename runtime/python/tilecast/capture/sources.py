"""Copies a kernel and the functions that it reaches into templates, one for each Python module.

A function's text stays as it is, below its decorators, but for the calls whose meaning Triton's settings change. Each
module-level name that it uses is written with the value that it has in the running program, so no host code has to be
understood.
"""

import ast
import enum
import inspect
import math
import re
import sys
import textwrap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language.extra import cuda, libdevice
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import ConstexprFunction, JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from tilecast.capture.options import Semantics

LANGUAGE = (tl, tl.math, libdevice, cuda, cuda.libdevice, triton)
ENDING = ".tl"
# An import of one of these would not find our file.
RESERVED = ("builtins", "collections", "lib", "math", "tilecast", "triton")
_JIT = "@triton.jit\n"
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


def python_function(value: Any) -> Any:
    """The plain function under one of Triton's decorators, or None."""
    value = value.value if isinstance(value, tl.constexpr) else value
    return value.fn if isinstance(value, JITFunction | InterpretedFunction | ConstexprFunction) else None


def _closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals) if function.__closure__ else {}


def look_up(function: Any, node: ast.AST) -> Any:
    """The value of a module-level name, or of a path through modules, as `function` sees it. Otherwise None."""
    if isinstance(node, ast.Name) and node.id not in function.__code__.co_varnames:
        return _closure(function).get(node.id, function.__globals__.get(node.id))
    owner = look_up(function, node.value) if isinstance(node, ast.Attribute) else None
    return getattr(owner, node.attr, None) if isinstance(node, ast.Attribute) and inspect.ismodule(owner) else None


def _text(function: Any) -> str:
    source = textwrap.dedent(inspect.getsource(function))
    return "".join(source.splitlines(keepends=True)[ast.parse(source).body[0].lineno - 1 :]).rstrip() + "\n"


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
    homes = [module for module in LANGUAGE if isinstance(name, str) and getattr(module, name, None) is value]
    return f"{homes[0].__name__}.{name}" if homes else None


def _is_provided(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in RESERVED


class _HostValueError(Exception):
    """A value that no template can spell."""


@dataclass
class Template:
    name: str
    origin: str
    bindings: dict[str, str] = field(default_factory=dict)  # The line that defines each name.
    functions: dict[str, tuple[Any, str]] = field(default_factory=dict)

    def text(self) -> str:
        lines = sorted(self.bindings.values(), key=lambda line: not line.startswith(("import ", "from ")))
        header = f"# Captured from {self.origin}.\n" + "".join(f"{line}\n" for line in lines)
        return "\n\n".join([header, *(text for _function, text in self.functions.values())])


class Sources:
    def __init__(self, semantics: Semantics) -> None:
        self._templates: dict[Hashable, Template] = {}
        self._stand_ins = {} if semantics.asserts else {"device_assert": _DROPPED_ASSERT}
        if semantics.dot_precision:
            self._stand_ins["dot"] = _PRECISE_DOT.format(precision=semantics.dot_precision)

    def files(self) -> dict[str, str]:
        return {template.name + ENDING: template.text() for template in self._templates.values()}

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
        name = function.__code__.co_name
        template = self.new_template(function if function.__closure__ else function.__module__, function.__module__)
        if template.functions.get(name, (function,))[0] is not function or self._hides(function, template):
            template = self.new_template(function, function.__module__)
        if name not in template.functions:
            text = _text(function)
            edits = list(self._edits(function, template, ast.parse(text))) if decorator == _JIT else []
            template.functions[name] = (function, decorator + _edited(text, edits))
            self._bind_names(function, template)
        return template

    def _stand_in(self, value: Any) -> str | None:
        """The dotted name of what replaces one of Triton's functions, if anything does."""
        origin = getattr(value, "__module__", None), getattr(value, "__name__", None)
        for name, text in self._stand_ins.items():
            # Triton's interpreter replaces the module's functions, but not those that were imported from it.
            if value is getattr(tl, name) or origin == (tl.core.__name__, name):
                template = self.new_template(Semantics, "settings")
                template.origin = "Triton's settings"
                template.functions[name] = (None, _JIT + text)
                return f"{template.name}.{name}"
        return None

    def _edits(self, function: Any, template: Template, node: ast.AST) -> Iterator[_Edit]:
        """Points `assert` and `tl.NAME` at their stand-ins. A bare name gets its own from its import."""
        if isinstance(node, ast.Assert) and (path := self._stand_in(tl.device_assert)):
            yield _Edit(_start(node), _start(node.test), f"{self._import(template, path)}(")
            yield from self._edits(function, template, node.test)
            yield _Edit(_end(node.test), _end(node), ")")
        elif isinstance(node, ast.Attribute) and (path := self._stand_in(look_up(function, node))):
            yield _Edit(_start(node), _end(node), self._import(template, path))
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._edits(function, template, child)

    @staticmethod
    def _hides(function: Any, template: Template) -> bool:
        """Whether its module gives its name to something else. An autotuner around it does not count."""
        value = function.__globals__.get(function.__code__.co_name, function)
        while hasattr(value, "fn"):
            value = value.fn
        return value is not function and function.__code__.co_name not in template.functions and callable(value)

    def _bind_names(self, function: Any, template: Template) -> None:
        scope = function.__globals__ | _closure(function)
        (tree,) = ast.parse(_text(function)).body
        assert isinstance(tree, ast.FunctionDef)
        outside = {node for part in (tree.args, tree.returns) if part for node in ast.walk(part)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in scope:
                if node in outside or node.id not in function.__code__.co_varnames:
                    self._bind(template, node.id, scope[node.id])
            elif isinstance(node, ast.Attribute):
                owner = look_up(function, node.value)
                if inspect.ismodule(owner) and not _is_provided(owner) and hasattr(owner, node.attr):
                    self._bind(self.new_template(owner.__name__, owner.__name__), node.attr, getattr(owner, node.attr))

    def _bind(self, template: Template, name: str, value: Any) -> None:
        if name in template.bindings or name in template.functions:
            return
        try:
            path = self._path(value)
            if path is None:
                text = self.spell(template, value)
                text = f"triton.language.constexpr({text})" if isinstance(value, tl.constexpr) else text
                template.bindings[name] = f"{name} = {text}"
            elif path != f"{template.name}.{name}":
                module, _, member = path.rpartition(".")
                line = f"from {module} import {member}" if module else f"import {member}"
                template.bindings[name] = line if member == name else f"{line} as {name}"
        except _HostValueError as error:
            template.bindings[name] = f"# {name} holds a {error}, which exists only in Python."

    def _path(self, value: Any) -> str | None:
        """The dotted name under which a template can import a module or a function."""
        if inspect.ismodule(value):
            return value.__name__ if _is_provided(value) else self.new_template(value.__name__, value.__name__).name
        value = value.value if isinstance(value, tl.constexpr) else value
        if not callable(value):
            return None
        if path := self._stand_in(value) or _language_name(value):
            return path
        function: Any = python_function(value) or value
        module = sys.modules.get(getattr(function, "__module__", None) or "")
        if module and _is_provided(module) and hasattr(function, "__name__"):
            return f"{function.__module__}.{function.__name__}"
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            return None
        is_device_code = isinstance(value, JITFunction | InterpretedFunction)
        try:
            home = self.add_function(function, _JIT if is_device_code else "@triton.constexpr_function\n")
        except (OSError, SyntaxError) as error:
            raise _HostValueError("function without a source") from error
        return f"{home.name}.{function.__code__.co_name}"

    def _import(self, template: Template, path: str) -> str:
        """A name for `path` that none of the module's own hides."""
        module, _, member = path.rpartition(".")
        alias = f"captured_{path.replace('.', '_')}"
        template.bindings[alias] = f"from {module} import {member} as {alias}"
        return alias

    def spell(self, template: Template, value: Any) -> str:
        """An expression in `template` that has this value."""
        value = value.value if isinstance(value, tl.constexpr) else value
        if isinstance(value, tl.PropagateNan):
            return f"triton.language.PropagateNan.{value.name}"
        if isinstance(value, enum.Enum):
            return self.spell(template, value.value)
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if value is None or isinstance(value, int | str):
            return repr(value)
        if isinstance(value, tl.pointer_type):
            return f"triton.language.pointer_type({self.spell(template, value.element_ty)})"
        if isinstance(value, tl.dtype):
            return f"triton.language.{value.codegen_name()}"
        if isinstance(value, tuple | list | tl.tuple):
            return self.spell_tuple(template, type(value), [self.spell(template, item) for item in value])
        if isinstance(value, type) and hasattr(value, "_fields"):
            return f"{self._import(template, 'collections.namedtuple')}({value.__name__!r}, {list(value._fields)})"
        if isinstance(value, type) and value.__module__ == "builtins":
            return value.__name__
        if callable(value) and (path := self._path(value)):
            return self._import(template, path)
        raise _HostValueError(type(value).__name__)

    def spell_tuple(self, template: Template, kind: type, items: list[str]) -> str:
        if kind is TensorDescriptor:
            return f"triton.language.make_tensor_descriptor({', '.join(items)})"
        if hasattr(kind, "_fields"):
            return f"{self.spell(template, kind)}({', '.join(items)})"
        return f"({', '.join(items)}{',' * (len(items) == 1)})"

    def spell_argument(self, template: Template, name: str, value: Any) -> str:
        """As `spell`, but a host value becomes a name that the build then refuses."""
        try:
            return self.spell(template, value)
        except _HostValueError as error:
            template.bindings[f"host_{name}"] = f"# {name} was a {error}, which exists only in Python."
            return f"host_{name}"
