"""Wraps the launch methods of tilecast.jit, Triton and Inductor. Triton's own hooks see no constexprs and no grid."""

import functools
import importlib.util
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from tilecast.capture import inductor
from tilecast.capture.dialects import is_a
from tilecast.errors import Error
from tilecast.jit.function import JITFunction
from tilecast.jit.tuning import Autotuner


class Tuning(NamedTuple):
    """The call of an autotuner, before it added a configuration."""

    tuner: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Call(NamedTuple):
    kernel: Any  # A JITFunction, even under the interpreter.
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    grid: Any
    tuning: Tuning | None


class _Thread(threading.local):
    tuning: Tuning | None = None
    in_trial = False


class Hooks:
    """`observe` gets each wanted launch, and a function that makes it."""

    def __init__(self, observe: Callable[[Call, Callable[[], Any]], Any], wants: Callable[[Any], bool]) -> None:
        self._observe, self._wants = observe, wants
        self._thread = _Thread()
        self._originals: list[tuple[type, str, Any]] = []

    def install(self, with_triton: bool = True) -> None:
        if hasattr(JITFunction.run, "captures"):
            raise Error("a capture is in progress already")
        self._wrap(JITFunction, "run", self._launch)
        self._wrap(Autotuner, "run", self._tune)
        self._wrap(Autotuner, "_fastest", self._own_trials)
        if with_triton and importlib.util.find_spec("triton"):
            self._install_in_triton()

    def _install_in_triton(self) -> None:
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner
        from triton import JITFunction as TritonFunction
        from triton.runtime import autotuner, interpreter

        self._wrap(TritonFunction, "run", self._launch)
        self._wrap(interpreter.InterpretedFunction, "run", self._launch)
        self._wrap(autotuner.Autotuner, "run", self._tune)
        self._wrap(autotuner.Autotuner, "_bench", self._trial)
        self._wrap(CachingAutotuner, "run", self._launch_compiled)

    def remove(self) -> None:
        while self._originals:
            setattr(*self._originals.pop())

    def _wrap(self, owner: type, name: str, hook: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(instance: Any, /, *arguments: Any, **keywords: Any) -> Any:
            return hook(lambda: original(instance, *arguments, **keywords), instance, arguments, dict(keywords))

        vars(method)["captures"] = True
        self._originals.append((owner, name, original))
        setattr(owner, name, method)

    @contextmanager
    def _setting(self, name: str, value: Any) -> Iterator[None]:
        outer = getattr(self._thread, name)
        setattr(self._thread, name, value)
        try:
            yield
        finally:
            setattr(self._thread, name, outer)

    def _launch(self, run: Callable[[], Any], kernel: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        grid = keywords.pop("grid")
        if keywords.pop("warmup") or self._thread.in_trial or not self._wants(kernel.fn):
            return run()
        tuning = self._thread.tuning
        if tuning and tuning.tuner.base_fn is not kernel.fn:  # A launch by one of the autotuner's own hooks.
            tuning = None
        if is_a(kernel, "InterpretedFunction"):
            kernel = _as_compiled(kernel)
        return self._observe(Call(kernel, arguments, keywords, grid, tuning), run)

    def _launch_compiled(
        self, run: Callable[[], Any], tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        if tuner.triton_interpret:  # It then makes an ordinary launch.
            return run()
        kernel = inductor.kernel_of(tuner)
        if not self._wants(kernel.fn):
            return run()
        named, grid = inductor.launch_of(tuner, arguments, keywords)
        return self._observe(Call(kernel, (), named, grid, None), run)

    def _own_trials(self, run: Callable[[], Any], *_call: Any) -> Any:
        with self._setting("in_trial", True):
            return run()

    def _tune(self, run: Callable[[], Any], tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._setting("tuning", Tuning(tuner, arguments, keywords)):
            return run()

    def _trial(self, run: Callable[[], Any], tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A trial leaves its results behind, and against those a kernel that wrote nothing would pass."""
        values = (*arguments, *keywords.values()) if self._wants(tuner.base_fn) else ()
        tensors = [without_repeats(value.data) for value in values if isinstance(value, torch.Tensor)]
        saved = [tensor.clone() for tensor in tensors]
        try:
            with self._setting("in_trial", True):
                return run()
        finally:
            for tensor, copy in zip(tensors, saved, strict=True):
                tensor.copy_(copy)


def without_repeats(tensor: torch.Tensor) -> torch.Tensor:
    """PyTorch refuses to copy into an expanded tensor."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


@functools.cache
def _as_compiled(kernel: Any) -> Any:
    from triton import JITFunction as TritonFunction

    return TritonFunction(kernel.fn, **kernel.kwargs)
