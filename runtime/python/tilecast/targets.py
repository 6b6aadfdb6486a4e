"""The GPU targets, from the table that the compiler reads."""

from typing import NamedTuple

from tilecast import _native


class Target(NamedTuple):
    name: str
    capability: int  # 90 for Hopper.
    exact: bool  # The code runs on that architecture alone.
    features: list[str]

    def runs_on(self, major: int, minor: int) -> bool:
        capability = 10 * major + minor
        return self.capability == capability if self.exact else self.capability <= capability


TARGETS = tuple(map(Target._make, _native.targets))  # From the oldest to the newest.
SIMULATED = TARGETS[-1]


def nearest_target(major: int, minor: int) -> Target:
    """The newest target that a GPU of this compute capability can run, or the oldest if it can run none."""
    return next((target for target in reversed(TARGETS) if target.runs_on(major, minor)), TARGETS[0])


def own_target(major: int, minor: int) -> Target:
    """The target made for such a GPU. Others get the oldest, which assumes the least about the hardware."""
    target = nearest_target(major, minor)
    return target if target.capability == 10 * major + minor else TARGETS[0]
