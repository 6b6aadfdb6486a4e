"""Which parameters a kernel may write through, from its text.

Comparing tensors before and after misses a store that one launch masks off or that repeats the old value. This
follows names through assignments and calls, in no order, and errs towards "written".
"""

import ast
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from tilecast.capture.dialects import locals_of, python_function, tree_of
from tilecast.capture.sources import look_up

# What these give is no pointer, whatever they take.
NOT_POINTERS = ("load", "dtype", "type", "shape")


def _last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _names(node: ast.AST) -> set[str]:
    """The names whose pointers may end up in an expression's value."""
    if isinstance(node, ast.Name):
        return {node.id}
    called = _last_name(node.func) if isinstance(node, ast.Call) else ""
    if isinstance(node, ast.Compare) or called == "load" or called.startswith("atomic_"):
        return set()
    if isinstance(node, ast.Attribute) and node.attr in NOT_POINTERS:
        return set()
    return set().union(*map(_names, ast.iter_child_nodes(node)))


def _written_by(call: ast.Call, function: Any, callers: frozenset[Any]) -> Iterator[ast.AST]:
    """The parts of a call that it may write through."""
    name, keywords = _last_name(call.func), {keyword.arg: keyword.value for keyword in call.keywords}
    callee = python_function(look_up(function, call.func))
    if callee and not callee.__module__.startswith("triton.language"):
        written = _written(callee, callers)
        parameters = [parameter.arg for parameter in tree_of(callee).args.args]
        given = dict(zip(parameters, call.args, strict=False)) | keywords
        yield from (value for parameter, value in given.items() if parameter in written)
        yield from (value for value in call.args if isinstance(value, ast.Starred))
    elif name in ("store", "scatter", "store_tensor_descriptor") or name.startswith("atomic_"):
        is_method = isinstance(call.func, ast.Attribute) and look_up(function, call.func.value) is None
        first_argument = call.args[0] if call.args else keywords.get("pointer", call)
        yield call.func if is_method else first_argument
    elif (name == "inline_asm_elementwise" and "is_pure=True" not in ast.unparse(call)) or (
        isinstance(call.func, ast.Name) and name in locals_of(function)
    ):
        yield call


def _flows(tree: ast.AST) -> Iterator[tuple[set[str], set[str]]]:
    """The names that each assignment sets, with those that it reads."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            yield set().union(*map(_names, node.targets)), _names(node.value)
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            yield _names(node.target), _names(node.value)
        elif isinstance(node, ast.For | ast.comprehension):
            yield _names(node.target), _names(node.iter)


@functools.cache
def _written(function: Any, callers: frozenset[Any] = frozenset()) -> frozenset[str]:
    if function in callers:
        return locals_of(function)
    tree = tree_of(function)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    written = set().union(
        *(_names(part) for call in calls for part in _written_by(call, function, callers | {function}))
    )
    flows, known = list(_flows(tree)), -1
    while known != len(written):
        known = len(written)
        written = written.union(*(sources for targets, sources in flows if targets & written))
    return frozenset(written)


def written_parameters(function: Any, parameters: Mapping[str, Any]) -> frozenset[str]:
    return _written(function).intersection(parameters)
