"""Loading a bundle, and calling its kernels."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tilecast import _native
from tilecast.dtypes import name_of_numbers
from tilecast.errors import ArgumentError, hint
from tilecast.signature import Presence, Role, read_specialisation
from tilecast.targets import simulated_gpu


@dataclass(frozen=True)
class Output:
    dtype: str | None
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Choice:
    variant: str
    target: str
    workspace_bytes: int
    launches: int


@dataclass(frozen=True)
class Verdict:
    variant: str
    guard: str
    holds: bool
    chosen: bool
    reason: str | None


class Kernel(_native.Kernel):
    """One kernel of a bundle. Calling it launches it, and gives None, its only output or a tuple of its outputs.

    Inputs go by position or by name, and outputs by name or together as `out=`. Outputs and a `workspace=` that are
    not given are allocated; so is an optional output given as True. `variant=` forces a variant, and `stream=` is a
    CUDA stream's handle in place of the framework's current one.
    """

    def __new__(cls, bundle: "Bundle", index: int, /) -> Self:
        return super().__new__(cls, bundle._handle, index)

    def __init__(self, bundle: "Bundle", _index: int, /) -> None:
        self.bundle = bundle
        self.name, self.operator, described = self._describe()
        self.specialisations = tuple(read_specialisation(*fields) for fields in described)

    def output_shapes(self, /, *arguments: Any, **keywords: Any) -> dict[str, Output]:
        """The dtype and shape of each output of this call, optional ones too."""
        outputs = self._outputs(*arguments, **keywords)
        return {name: Output(name_of_numbers(dtype), shape) for name, dtype, shape in outputs}

    def choose(self, /, *arguments: Any, **keywords: Any) -> Choice:
        """What this call would launch, and the workspace that it needs."""
        return Choice(*self._choose(*arguments, **keywords))

    def explain(self, /, *arguments: Any, **keywords: Any) -> list[Verdict]:
        """For each variant in dispatch order, why this call would or would not take it."""
        return [Verdict(*fields) for fields in self._explain(*arguments, **keywords)]

    def workspace_bound(self, /, **highest: int) -> int:
        """Bytes enough for every call whose dimensions, integer scalars and list lengths are at most these."""
        return self._workspace_bound(highest)

    def presences(self, index: int) -> set[Presence]:
        """Those of one argument, over all specialisations."""
        return {specialisation.arguments[index].presence for specialisation in self.specialisations}

    def _names(self, outputs: bool) -> list[str]:
        return [
            argument.name
            for index, argument in enumerate(self.specialisations[0].arguments)
            if (argument.role is Role.OUT) == outputs and self.presences(index) != {Presence.UNUSED}
        ]

    def _call_through_torch(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Where the native module sends a call that PyTorch must see."""
        from tilecast.torch_ops import call_as_operator

        return call_as_operator(self, arguments, keywords)

    def _hint(self, name: str) -> str:
        return hint(name, [*self._names(False), *self._names(True), "out", "workspace", "stream", "variant"])

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self._names(False))}) -> ({', '.join(self._names(True))})>"


def _is_reserved(name: str) -> bool:
    """The list is closed, so that an attribute added to Bundle later never hides a kernel."""
    return name.startswith("_") or name in ("path", "device", "target", "model", "checksum", "prepare", "close")


class Bundle:
    """An open bundle. Its kernels are `bundle.route`, or `bundle["route"]` for any name."""

    def __init__(self, path: Path, device: str, target: str | None, strict: bool) -> None:
        self.path, self.device, self.target = path, device, target
        self._holders = 0
        self._kept = False  # The package itself relies on it, so no `close` unloads it.
        gpu = None if device == "cuda" else simulated_gpu(device)
        self._handle = _native.Bundle(os.fsencode(path), gpu is not None, gpu, target, strict)
        self.model, self.checksum, count = self._handle.describe()
        self._kernels = {kernel.name: kernel for kernel in (Kernel(self, index) for index in range(count))}
        # As plain attributes they are found without a call into Python.
        vars(self).update({name: kernel for name, kernel in self._kernels.items() if not _is_reserved(name)})

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise KeyError(self._missing(name))
        return self._kernels[name]

    def __iter__(self) -> Iterator[Kernel]:
        return iter(self._kernels.values())

    def prepare(self, gpu: int | None = None) -> None:
        """Loads every variant on a GPU, or in the current context, so that the first call need not."""
        self._handle.prepare(-1 if gpu is None else gpu)

    def close(self) -> None:
        """Undoes one `load` or `build`, and the last unloads the bundle.

        Its launches must then have finished, and graphs that captured them must not run again.
        """
        with _lock:
            if self._holders <= 1 and not self._kept:
                self._handle.close()
                for key in [key for key, bundle in _open.items() if bundle is self]:
                    del _open[key]
            self._holders -= 1

    def _missing(self, name: str) -> str:
        return f"{self.path} has no kernel '{name}'{hint(name, self._kernels)}"

    def __repr__(self) -> str:
        return f"<bundle {self.model}: {', '.join(self._kernels)}>"

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(name if name.startswith("_") else self._missing(name))


# A stream or a graph may still need a bundle that Python has dropped, so each stays open until it is closed.
_open: dict[tuple[int, str, str | None, bool], Bundle] = {}
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def chosen_device(device: str | None) -> str:
    chosen = device or os.environ.get("TILECAST_DEVICE") or "cuda"
    if chosen not in ("cuda", "sim") and not chosen.startswith("sim:"):
        raise ArgumentError(f"the device must be 'cuda' or 'sim', not {chosen!r}; each call runs on its tensors' GPU")
    return chosen


def _is_strict_by_default() -> bool:
    setting = os.environ.get("TILECAST_STRICT") or "0"
    if setting not in ("0", "1"):
        raise ArgumentError(f"TILECAST_STRICT must be 0 or 1, not {setting!r}")
    return setting == "1"


def load(
    path: str | os.PathLike[str], *, device: str | None = None, target: str | None = None, strict: bool | None = None
) -> Bundle:
    """Opens a bundle. A bundle is code: load only those you trust.

    `device` is "cuda", "sim" or a simulated model such as "sim:B200", by default $TILECAST_DEVICE or else "cuda".
    `target`, such as "sm_80", overrides the nearest one that the GPU can run. With `strict`, by default
    $TILECAST_STRICT, a call that would fall back on a reference variant is refused. Loading the same contents again
    gives the same object, which stays loaded until each `load` has had its `close`.
    """
    device = chosen_device(device)
    strict = _is_strict_by_default() if strict is None else strict
    bundle = Bundle(Path(path), device, target, strict)
    with _lock:
        shared = _open.setdefault((bundle.checksum, device, target, strict), bundle)
        shared._holders += 1
    return shared


def keep_loaded(bundle: Bundle) -> Bundle:
    """For a bundle whose kernels the package hands out for the rest of the process."""
    bundle._kept = True
    return bundle
