"""Recognises the objects of both `triton` and `tilecast.language`, whose classes have the same names.

Triton is never imported here: an object of its own can exist only if the program has imported it.
"""

import ast
import functools
import inspect
import textwrap
from types import FunctionType
from typing import Any, NamedTuple

_PINNED = "tilecast_source"  # The attribute of a function that holds its Source.


class Source(NamedTuple):
    text: str  # From `def` on, without indentation.
    path: str
    line: int  # Of `def`.
    indent: int


@functools.cache
def _class_names(kind: type) -> frozenset[str]:
    known = (each for each in kind.__mro__ if each.__module__.partition(".")[0] in ("triton", "tilecast"))
    return frozenset(each.__name__ for each in known)


def is_subclass(kind: type, *names: str) -> bool:
    return not _class_names(kind).isdisjoint(names)


def is_a(value: Any, *names: str) -> bool:
    return is_subclass(type(value), *names)


def unwrap(value: Any) -> Any:
    return value.value if is_a(value, "constexpr") else value


def source_of(function: Any) -> Source:
    """It is read once, since the file may be edited while the program runs."""
    if _PINNED not in vars(function):
        lines, first = inspect.getsourcelines(function)
        indent = len(lines[0]) - len(lines[0].lstrip())
        # A comment or a string may be indented less than its function.
        text = "".join(line[indent:] if line[:indent].isspace() and line.strip() else line for line in lines)
        decorators = ast.parse(text).body[0].lineno - 1
        text = "".join(text.splitlines(keepends=True)[decorators:]).rstrip() + "\n"
        vars(function)[_PINNED] = Source(text, function.__code__.co_filename, first + decorators, indent)
    return vars(function)[_PINNED]


@functools.cache
def with_text(function: Any, text: str) -> Any:
    """A function of this text, which sees the same names."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__module__ = function.__module__
    vars(copy)[_PINNED] = source_of(function)._replace(text=textwrap.dedent(text).rstrip() + "\n")
    return copy


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[ast.FunctionDef, frozenset[str]]:
    (tree,) = ast.parse(text).body
    if not isinstance(tree, ast.FunctionDef):
        raise SyntaxError("a kernel's function is written with `def`")
    nodes = list(ast.walk(tree))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return tree, frozenset(assigned | {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)})


def tree_of(function: Any) -> ast.FunctionDef:
    return _parsed(source_of(function).text)[0]


def locals_of(function: Any) -> frozenset[str]:
    return _parsed(source_of(function).text)[1]


def is_device_function(value: Any) -> bool:
    return is_a(value, "JITFunction", "InterpretedFunction")


def python_function(value: Any) -> Any:
    """The plain function under `jit` or `constexpr_function`, or None. A program may have replaced its text."""
    value = unwrap(value)
    if not is_device_function(value) and not is_a(value, "ConstexprFunction"):
        return None
    text = getattr(value, "src", None)
    return value.fn if text is None or text.rstrip() == source_of(value.fn).text.rstrip() else with_text(value.fn, text)
