"""The GPU targets, from the table that the compiler reads."""

from typing import NamedTuple

from tilecast import _native
from tilecast.errors import ArgumentError


class Target(NamedTuple):
    name: str
    capability: int  # 90 for Hopper.
    exact: bool  # The code runs on that architecture alone.
    features: list[str]

    def runs_on(self, major: int, minor: int) -> bool:
        capability = 10 * major + minor
        return self.capability == capability if self.exact else self.capability <= capability


TARGETS = tuple(map(Target._make, _native.targets))  # From the oldest to the newest.
SIMULATED_GPUS = dict(_native.gpus)  # The capability of each model that the simulator can stand for.


def nearest_target(major: int, minor: int) -> Target:
    """The target that suits a GPU of this compute capability best, or the oldest if it can run none."""
    return TARGETS[_native.nearest_target(10 * major + minor)]


def simulated_gpu(device: str) -> str:
    """The model that "sim" or "sim:MODEL" stands for."""
    wanted = device.partition(":")[2] if ":" in device else "H100"
    for name in SIMULATED_GPUS:
        if name.lower() == wanted.lower():
            return name
    raise ArgumentError(f"the simulator knows no GPU {wanted!r}; it can stand for {', '.join(SIMULATED_GPUS)}")


def simulated_target(device: str = "sim") -> Target:
    return nearest_target(*divmod(SIMULATED_GPUS[simulated_gpu(device)], 10))
