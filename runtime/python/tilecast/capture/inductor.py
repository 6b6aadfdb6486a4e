"""A launch by `torch.compile` as an ordinary one. Inductor compiles its kernels ahead, and calls their code."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

from tilecast.capture.arguments import Parameter


def kernel_of(tuner: Any) -> Any:
    """The JITFunction of a CachingAutotuner, with the types that Inductor gave its scalars."""
    # One that was compiled in another process has lost its Python function.
    kernel = copy.copy(tuner.fn if tuner.fn.fn else tuner._reload_kernel().fn)
    types = tuner.triton_meta["signature"]

    def typed(parameter: Any) -> Parameter:
        given = types.get(parameter.name, "constexpr")
        scalar_type = "" if given.startswith(("*", "constexpr", "tensordesc")) else given
        return Parameter(parameter.num, parameter.name, given == "constexpr", scalar_type, False, False)

    kernel.params = [typed(parameter) for parameter in kernel.params]
    return kernel


@contextlib.contextmanager
def _restoring(outputs: Iterable[Any]) -> Iterator[None]:
    """Inductor's trials leave results in the outputs, and a record of that would pass a kernel that writes none."""
    saved = [(output.untyped_storage(), output.untyped_storage().clone()) for output in outputs]
    yield
    for storage, contents in saved:
        storage.copy_(contents)


def launch_of(tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """The arguments and options by name, and the grid. The tuner makes its choice first, as its `run` would."""
    keywords = {name: value for name, value in keywords.items() if name not in ("stream", "benchmark_run")}
    if not tuner.launchers:
        tuner.precompile()
    passed = [parameter.name for parameter in tuner.fn.params if not parameter.is_constexpr]
    if len(tuner.launchers) > 1:
        with _restoring(value for name, value in zip(passed, arguments, strict=False) if name.startswith("out_ptr")):
            tuner.autotune_to_one_config(*arguments, **keywords)
    config = tuner.launchers[0].config
    settings = tuner._create_compile_meta(config)
    values, grid = tuner._interpret_args_grid(arguments, config)
    named = settings["constants"] | dict(zip(passed, values, strict=False)) | keywords
    named = {name: value for name, value in named.items() if name in tuner.fn.arg_names}
    return tuner._create_compile_options(config, settings) | named, grid
