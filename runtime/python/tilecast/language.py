"""The kernel language as a Python module, for programs without Triton: `import tilecast.language as tl`.

Kernels are compiled from their text, so a function such as `tl.load` is only a name here, and the compiler says whether
it exists. What host code handles is real: `constexpr`, the dtypes and `PropagateNan`.
"""

import enum
import functools
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from tilecast.dtypes import BY_TRITON_NAME
from tilecast.errors import Error


class constexpr:
    """As an annotation, it marks a parameter that is compiled in. As a wrapper, it computes like its value."""

    def __init__(self, value: Any) -> None:
        self.value: Any = _plain(value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value!r}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __neg__(self) -> "constexpr":
        return constexpr(-self.value)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def _add_operator(name: str) -> None:
    compute = getattr(operator, f"__{name}__")
    setattr(constexpr, f"__{name}__", lambda self, other: constexpr(compute(self.value, _plain(other))))
    setattr(constexpr, f"__r{name}__", lambda self, other: constexpr(compute(other, self.value)))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
    _add_operator(_name)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_operator(_name)


@dataclass(frozen=True)
class dtype:
    name: str  # Such as "fp16".

    def __repr__(self) -> str:
        return self.name

    def codegen_name(self) -> str:
        """Its attribute in this module."""
        return self.name.replace("fp", "float").replace("bf", "bfloat")

    @property
    def primitive_bitwidth(self) -> int:
        return 1 if self.name == "int1" else BY_TRITON_NAME[self.name].bits

    @property
    def itemsize(self) -> int:
        return BY_TRITON_NAME[self.name].bits // 8

    def is_floating(self) -> bool:
        return self.name.startswith(("fp", "bf"))

    def is_int(self) -> bool:
        return self.name.startswith(("int", "uint"))


class pointer_type(dtype):
    element_ty: dtype

    def __init__(self, element_ty: dtype) -> None:
        super().__init__(f"pointer<{element_ty}>")
        object.__setattr__(self, "element_ty", element_ty)


class PropagateNan(enum.Enum):
    NONE = 0
    ALL = 1


globals().update({dtype(name).codegen_name(): dtype(name) for name in BY_TRITON_NAME})


def thread(function: Callable[..., Any]) -> Any:
    """As `tilecast.jit`, for a function that is the code of one thread."""
    from tilecast.jit.function import JITFunction

    return JITFunction(function, per_thread=True)


@functools.cache
def _device_function(module: str, name: str) -> Callable[..., Any]:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*_arguments: Any, **_keywords: Any) -> Any:
        raise Error(f"{module}.{name} can be called only in a kernel, under @tilecast.jit")

    refuse.__module__, refuse.__name__ = module, name
    return refuse


def _add_submodule(path: str) -> None:
    module = sys.modules[f"{__name__}.{path}"] = ModuleType(f"{__name__}.{path}")
    vars(module)["__getattr__"] = functools.partial(_device_function, module.__name__)
    parent, _, name = module.__name__.rpartition(".")
    setattr(sys.modules[parent], name, module)


for _name in ("core", "math", "target_info", "extra", "extra.libdevice", "extra.cuda", "extra.cuda.libdevice"):
    _add_submodule(_name)


def __getattr__(name: str) -> Any:
    return _device_function(__name__, name)
