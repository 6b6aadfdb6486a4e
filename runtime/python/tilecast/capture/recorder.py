"""A recording in progress: which launches are kept, and the spec that lists them."""

import json
import re
import threading
import warnings
from collections.abc import Callable, Hashable
from pathlib import Path
from types import TracebackType
from typing import Any

import torch

from tilecast.capture import hooks, samples
from tilecast.capture.arguments import UnrecordableError
from tilecast.capture.launch import Launch, describe
from tilecast.capture.operator import Operator, operator_name
from tilecast.errors import Error
from tilecast.targets import nearest_target, simulated_target


class CaptureWarning(UserWarning):
    """A launch ran but was not recorded."""


class Capture:
    """A recording in progress, and afterwards what it holds."""

    def __init__(self, folder: Path, sample_count: int, sample_bytes: int, only: str) -> None:
        self.folder = folder
        self.spec = folder / "spec.yaml"
        self.skipped: dict[str, str] = {}  # The reason, by the kernel's module and name.
        self._operators: dict[Hashable, Operator] = {}
        self._sample_count, self._sample_bytes, self._only = sample_count, sample_bytes, re.compile(only)
        self._lock = threading.RLock()  # Autograd launches from threads of its own.
        self._hooks = hooks.Hooks(self._observe, self._wants)

    @property
    def kernels(self) -> list[str]:
        """The names in the spec, in the order of their first launch."""
        return [operator.name for operator in self._operators.values()]

    def __enter__(self) -> "Capture":
        claim_folder(self.folder)
        self._hooks.install()
        return self

    def __exit__(self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None) -> None:
        self._hooks.remove()
        with self._lock:
            for operator in self._operators.values():
                operator.write()
            if self._operators:
                self.spec.write_text(spec_text(self.folder, {name: f"./{name}" for name in self.kernels}))
            elif kind is None:
                warnings.warn(f"no Triton launch was recorded, so {self.folder} is empty", CaptureWarning, stacklevel=2)

    def _wants(self, function: Any) -> bool:
        return bool(self._only.search(f"{function.__module__}.{function.__name__}"))

    def _observe(self, call: hooks.Call, run: Callable[[], Any]) -> Any:
        with self._lock:
            try:
                launch = describe(call)
                operator = self._operators.get(launch.specialisation)
                before = self._admit(launch, operator)
            except UnrecordableError as reason:
                self._skip(call.kernel.fn, str(reason))
                before = None
            result = run()
            if before is not None:
                self.record(call, launch, operator or self._new_operator(launch), before)
            return result

    def _admit(self, launch: Launch, operator: Operator | None) -> dict[str, torch.Tensor] | None:
        """The tensors' contents, or None where the launch would add nothing."""
        if 0 in launch.grid or (operator and any(launch.sizes == known.sizes for known in operator.launches)):
            return None
        if operator and len(operator.launches) >= self._sample_count:
            raise UnrecordableError(f"it has further sizes than the first {self._sample_count}; raise `samples`")
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            raise UnrecordableError("it was launched while a CUDA graph was being captured")
        if sum(tensor.nbytes for tensor in launch.values.values()) > self._sample_bytes:
            raise UnrecordableError(f"its tensors take more than {self._sample_bytes} bytes; raise `sample_bytes`")
        return samples.snapshot(launch)

    def _new_operator(self, launch: Launch) -> Operator:
        stem = operator_name(launch.function)
        taken = {name.lower() for name in self.kernels}
        name = next(name for name in _numbered(stem, len(taken) + 1) if name.lower() not in taken)
        return Operator(name, self.folder / name, launch)

    def record(self, call: hooks.Call, launch: Launch, operator: Operator, before: dict[str, torch.Tensor]) -> None:
        """Runs just after each launch that is kept."""
        operator.add(launch, before)
        self._operators[launch.specialisation] = operator
        launch.values.clear()  # The program's memory is not ours to keep.

    def _skip(self, function: Any, reason: str) -> None:
        name = f"{function.__module__}.{function.__name__}"
        if self.skipped.get(name) != reason:
            self.skipped[name] = reason
            warnings.warn(f"a launch of {name} is not recorded: {reason}", CaptureWarning, stacklevel=1)


def claim_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{folder} is in use: capture needs a new or an empty folder")
    folder.mkdir(parents=True, exist_ok=True)


def spec_text(folder: Path, operators: dict[str, str]) -> str:
    lines = ["version: 1", f"model: {json.dumps(folder.resolve().name)}", f"targets: [{_target()}]", "kernels:"]
    return "\n".join(lines + [f"  {name}: {{op: {path}}}" for name, path in operators.items()]) + "\n"


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] + [f"{stem}_{number}" for number in range(2, count + 1)]


def _target() -> str:
    """The nearest target to the GPU that ran the launches."""
    if not torch.cuda.is_initialized():
        return simulated_target().name
    return nearest_target(*torch.cuda.get_device_capability()).name
