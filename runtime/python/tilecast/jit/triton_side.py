"""For programs that import Triton too: its `autotune` takes our kernels, and its `except` clauses catch our errors."""

import functools
import sys
from typing import Any

from tilecast.errors import BuildError


@functools.cache
def _also(kind: type) -> type[BuildError]:
    """Triton's classes take other arguments, so only their identity is inherited."""
    members = {"__init__": Exception.__init__, "__str__": Exception.__str__, "__module__": BuildError.__module__}
    return type("BuildError", (BuildError, kind), members | {"__reduce__": lambda self: (BuildError, self.args)})


def build_error(message: str) -> BuildError:
    triton = sys.modules.get("triton")
    if not hasattr(triton, "compiler") or not triton:
        return BuildError(message)
    cause = message.partition("\n")[0]
    if "bytes of shared memory" in cause:
        return _also(triton.OutOfResources)(message)
    errors = triton.compiler.errors
    return _also(errors.CompileTimeAssertionFailure if "assertion" in cause else errors.CompilationError)(message)


def _new_autotuner(kind: type, /, *arguments: Any, **keywords: Any) -> Any:
    from tilecast.jit.tuning import Autotuner, innermost

    is_tritons = kind is sys.modules["triton.runtime.autotuner"].Autotuner
    if not (is_tritons and arguments and innermost(arguments[0])):
        return object.__new__(kind)
    return Autotuner(arguments[0], *arguments[2:], **keywords)


def adopt_autotuner() -> None:
    """Makes `triton.autotune` give our autotuner for our kernels. Its own needs a GPU, and builds one at a time."""
    module = sys.modules.get("triton.runtime.autotuner")
    if module and "__new__" not in vars(module.Autotuner):
        module.Autotuner.__new__ = staticmethod(_new_autotuner)
