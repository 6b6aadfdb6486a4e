"""Output shapes from a signature's expressions, in whatever integers the inputs' shapes hold.

The runtime does this for real calls. This is for PyTorch's tracing, where sizes are symbols, which the runtime's
bytecode cannot take. The expressions are already folded, so their operators are Python's own, and `clamp`, `round_up`
and the like are gone. A test holds the rest to the runtime's results.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from tilecast.dtypes import dtype_name
from tilecast.errors import ArgumentError
from tilecast.signature import Argument, Kind, Presence, Role, Specialisation

Functions = Mapping[str, Callable[..., Any]]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) else value


def _sizes(argument: Argument, tensor: Any) -> tuple[Any, ...]:
    """The tensor's shape, with split rows joined."""
    last = len(argument.shape or ()) - 1
    if argument.split_rows and tensor.ndim > last + 1:
        return (*tensor.shape[:last], math.prod(tensor.shape[last:]))
    return tuple(tensor.shape)


def _cdiv(value: Any, step: Any) -> Any:
    return (value + step - 1) // step if step > 0 else (value + step + 1) // step


def make_functions(minimum: Callable[[Any, Any], Any], maximum: Callable[[Any, Any], Any]) -> Functions:
    """The expression language's functions, over a minimum and a maximum that keep symbols symbolic."""

    def reduction(pair: Callable[[Any, Any], Any], of_nothing: int) -> Callable[..., Any]:
        def reduce(*values: Any) -> Any:
            items = list(values[0] if len(values) == 1 else values)
            return functools.reduce(pair, items) if items else of_nothing

        return reduce

    return {
        "all": all,
        "any": any,
        "cdiv": _cdiv,
        "chunk": lambda items: items,
        "contiguous": lambda tensor: tensor is None or tensor.is_contiguous(),
        "gcd": lambda left, right: math.gcd(int(left), int(right)),
        "len": len,
        "log2": lambda value: int(value).bit_length() - 1,
        "max": reduction(maximum, -(2**63)),
        "min": reduction(minimum, 2**63 - 1),
        "next_power_of_2": lambda value: 1 << max(int(value) - 1, 0).bit_length(),
        "numel": lambda tensor: 0 if tensor is None else math.prod(tensor.shape),
        "present": lambda tensor: tensor is not None,
        "prod": math.prod,
        "range": range,
        "rank": lambda tensor: 0 if tensor is None else tensor.ndim,
        "size": lambda tensor, axis: 0 if tensor is None else tensor.shape[axis],
        "sizeof": lambda tensor: 0 if tensor is None else _first(tensor).dtype.itemsize,
        "stride": lambda tensor, axis: 0 if tensor is None else tensor.stride(axis),
        "sum": sum,
    }


class _Call:
    """The names of one call in one specialisation. A dimension's default is computed when something reads it."""

    def __init__(self, specialisation: Specialisation, values: Mapping[str, Any], functions: Functions) -> None:
        self.functions = functions
        self.defaults = {dimension.name: dimension.default or "0" for dimension in specialisation.dimensions}
        self.names: dict[str, Any] = {}
        for argument in specialisation.arguments:
            value = values.get(argument.name)
            self.names[argument.name] = argument.default if value is None else value
            if value is not None and argument.kind in (Kind.TENSOR, Kind.LIST) and isinstance(argument.shape, tuple):
                for axis, size in zip(argument.shape, _sizes(argument, _first(value)), strict=True):
                    if axis in self.defaults:
                        self.names.setdefault(axis, size)

    def compute(self, text: str) -> Any:
        return self._evaluate(ast.parse(text, mode="eval").body, {})

    def _name(self, name: str) -> Any:
        if name not in self.names and name in self.defaults:
            self.names[name] = self.compute(self.defaults[name])
        return self.names[name] if name in self.names else self._unknown(name)

    def _unknown(self, what: str) -> Any:
        raise ArgumentError(f"an output's shape depends on '{what}', which tracing cannot know: use the `out` overload")

    def _evaluate(self, node: ast.expr, loops: Mapping[str, Any]) -> Any:
        value = functools.partial(self._evaluate, loops=loops)
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return loops[name] if name in loops else self._name(name)
            case ast.UnaryOp(operation, operand):
                return _OPERATORS[type(operation)](value(operand))
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return _OPERATORS[type(operation)](value(left), value(right))
            case ast.BoolOp(operation, [*leading, last]):
                decisive = (item for item in map(value, leading) if bool(item) == isinstance(operation, ast.Or))
                found = next(decisive, None)
                return value(last) if found is None else found
            case ast.IfExp(condition, then, otherwise):
                return value(then if value(condition) else otherwise)
            case ast.Subscript(items, index):
                return value(items)[value(index)]
            case ast.Call(ast.Name("index")):
                return loops[ast.unparse(node)]
            case ast.Call(ast.Name(name), arguments) if name in self.functions:
                return self.functions[name](*map(value, arguments))
            case ast.ListComp(element, [loop]) | ast.GeneratorExp(element, [loop]):
                return self._loop(element, loop, loops)
        return self._unknown(ast.unparse(node))

    def _loop(self, element: ast.expr, loop: ast.comprehension, loops: Mapping[str, Any]) -> Iterator[Any]:
        variable = ast.unparse(loop.target)
        for index, item in enumerate(self._evaluate(loop.iter, loops)):
            inner = {**loops, variable: item, f"index({variable})": index}
            if all(self._evaluate(condition, inner) for condition in loop.ifs):
                yield self._evaluate(element, inner)


def _misfit(argument: Argument, value: Any) -> str | None:
    """What keeps a value from an argument, by the rules with which the runtime picks a specialisation."""
    if value is None:
        return "is missing" if argument.presence is Presence.REQUIRED and argument.role is not Role.OUT else None
    if argument.presence is Presence.UNUSED:
        return "is not taken"
    if argument.kind is Kind.LIST and not value:
        return "must not be empty"
    if argument.kind not in (Kind.TENSOR, Kind.LIST):
        return None
    tensor = _first(value)
    if argument.dtype and dtype_name(tensor.dtype) != argument.dtype:
        return f"must be {argument.dtype}, not {dtype_name(tensor.dtype)}"
    sizes = _sizes(argument, tensor)
    if isinstance(argument.shape, tuple) and (
        len(argument.shape) != len(sizes)
        or any(axis.isdigit() and size != int(axis) for axis, size in zip(argument.shape, sizes, strict=True))
    ):
        return f"must have shape [{', '.join(argument.shape)}], not {list(tensor.shape)}"
    return None


def choose_specialisation(
    name: str, specialisations: tuple[Specialisation, ...], values: Mapping[str, Any]
) -> Specialisation:
    """The first that fits. Otherwise the error is that of the one that came nearest."""
    candidates = []
    for specialisation in specialisations:
        misfits = ((argument, _misfit(argument, values.get(argument.name))) for argument in specialisation.arguments)
        problems = [f"{name}: '{argument.name}' {problem}" for argument, problem in misfits if problem]
        if not problems:
            return specialisation
        candidates.append(problems)
    # A wrong shape is the likelier mistake where another specialisation has the right dtype.
    raise ArgumentError(min(candidates, key=lambda problems: (len(problems), "must have shape" not in problems[0]))[0])


def output_shapes(
    specialisation: Specialisation, values: Mapping[str, Any], functions: Functions, wanted: Collection[str]
) -> dict[str, tuple[str, tuple[Any, ...]]]:
    """The dtype and shape of each wanted output that the specialisation has."""
    call = _Call(specialisation, values, functions)
    outputs = {}
    for argument in specialisation.arguments:
        if argument.name in wanted and argument.presence is not Presence.UNUSED:
            shape = argument.shape
            sizes = map(call.compute, shape) if isinstance(shape, tuple) else call.compute(shape or "_")
            dtype = argument.dtype or dtype_name(_first(values[argument.dtype_of or argument.name]).dtype)
            outputs[argument.name] = (dtype, tuple(sizes))
    return outputs
