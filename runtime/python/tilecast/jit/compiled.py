"""One specialisation of a kernel: built through the cache when it is first needed, and launched."""

import operator
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from tilecast.bundle import Kernel, keep_loaded
from tilecast.cache import build_texts
from tilecast.capture.arguments import Arguments
from tilecast.errors import ArgumentError, BuildError, DeviceError, KernelError
from tilecast.jit.folder import GRID, SPEC, Folder
from tilecast.jit.memory import address_of, known_reach, launch_device, place_of, reach_of
from tilecast.jit.triton_side import build_error
from tilecast.specialise import local_targets

_PLACES = {"cuda": ("gpu", "pinned", "unknown"), "sim": ("host", "pinned", "read-only", "unknown")}


def _misplacement(name: str, pointer: Any, device: str, is_written: bool) -> str | None:
    place = place_of(pointer)
    if place == "read-only" and device != "cuda" and is_written:
        return f"'{name}' is read-only, and the kernel may write it"
    if place in _PLACES[device]:
        is_bounded = device == "cuda" or known_reach(pointer)
        return None if is_bounded else f"'{name}' does not tell its storage, and the simulator checks every access"
    if device != "cuda":
        return f"'{name}' is in {place} memory, but the simulator takes tensors in host memory"
    return f"'{name}' is in {place} memory, which the GPU cannot reach; TILECAST_DEVICE=sim takes host memory"


class CompiledKernel:
    """What a launch or `warmup` returns. `kernel[grid](...)` takes every parameter by position, as in Triton."""

    def __init__(self, launch: Arguments, relaunch: Callable[[Any], Callable[..., Any]]) -> None:
        self._relaunch = relaunch
        self._folder = Folder(launch)
        self.name = self._folder.name
        self.globals = self._folder.sources.globals
        self._options = launch.options
        self._device = launch_device()
        if self._device == "cuda" and "torch" not in sys.modules:
            raise DeviceError(f"{self.name}: a launch on a GPU takes PyTorch's current device and stream; import torch")
        self._targets = local_targets(self._device)
        pointers = {name: launch.given[name] for name in launch.pointers}
        self._files = self._folder.files({name: address_of(pointer) for name, pointer in pointers.items()})
        problems = (_misplacement(name, each, self._device, name in launch.written) for name, each in pointers.items())
        self._misplacement = next(filter(None, problems), None)

        # A call gives the grid and then all of `given`. The operator takes those that are not compiled in.
        places = {name: place for place, name in enumerate(launch.given, len(GRID))}
        self._pick = operator.itemgetter(*range(len(GRID)), *(places[name] for name in self._folder.arguments))
        self._pointers = [places[name] for name in pointers]
        self._bare = [places[name] for name, each in pointers.items() if not hasattr(each, "data_ptr")]
        huge = (name for name, scalar in launch.scalars.items() if scalar.is_integer and scalar.value >= 2**63)
        self._unsigned = [places[name] for name in huge]
        self._reached: list[int] = []  # The pointers that go with the memory around them.
        self._kernel: Kernel | None = None
        self._failure: BuildError | None = None

    def build(self) -> Kernel:
        if self._failure:
            raise self._failure.with_traceback(None)
        if self._kernel:
            return self._kernel
        try:
            (kernel,) = keep_loaded(build_texts(self._files, SPEC, self._targets, self._device))
        except BuildError as error:
            failure = build_error(self._folder.with_own_places(str(error)))
            self._failure = failure if ": error: " in str(error) else None  # Any other may pass, as a full disk does.
            raise failure from None
        # Of two launches with conditions, one serves tensors that overlap.
        needs_reaches = self._device != "cuda" or any(launch[-1] for launch in kernel._launches())
        self._reached = self._pointers if needs_reaches else self._bare
        self._kernel = kernel
        return kernel

    def launch(self, grid: Sequence[int], passed: list[Any]) -> None:
        kernel = self._kernel or self.build()
        if self._misplacement:
            raise ArgumentError(f"{self.name}: {self._misplacement}")
        values = [*grid, 1, 1][:3] + passed
        for place in self._reached:
            values[place] = reach_of(values[place])
        for place in self._unsigned:
            values[place] -= 2**64
        if self._device == "cuda":
            core = sys.modules["torch"]._C
            gpu = core._cuda_getDevice()
            kernel._launch_bare(gpu, core._cuda_getCurrentRawStream(gpu), self._pick(values))
            return
        try:
            kernel._launch_bare(-1, 0, self._pick(values))
        except KernelError as error:
            raise KernelError(self._folder.with_own_places(str(error))) from None

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return self._relaunch(grid)

    def _init_handles(self) -> None:
        """Loads the code on the current GPU. Triton's tutorials call it before they read `n_regs`."""
        gpu = sys.modules["torch"].cuda.current_device() if self._device == "cuda" else None
        self.build().bundle.prepare(gpu)

    def _code(self) -> tuple[str, int, int, int, bool]:
        """For tensors that do not overlap. With several kinds of GPU, it is one kind's."""
        return self.build()._launches()[-1]

    @property
    def asm(self) -> dict[str, str]:
        return {"ptx": self._code()[0]}

    @property
    def n_regs(self) -> int:
        """On the simulator it is 0 without ptxas."""
        self._init_handles()
        return self._code()[1]

    @property
    def n_spills(self) -> int:
        """In words of 4 bytes, as ptxas counts them. Without ptxas it is 0."""
        return self._code()[2] // 4

    @property
    def metadata(self) -> SimpleNamespace:
        return SimpleNamespace(name=self.name, shared=self._code()[3], **{"num_stages": 3} | self._options)
