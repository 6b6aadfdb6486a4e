"""The exceptions that tilecast raises."""

from collections.abc import Iterable


class Error(Exception):
    """The base of them all."""


class ArgumentError(Error, ValueError):
    """A call does not fit the kernel: its signature, its requirements or any variant's guard."""


class BundleError(Error):
    """A bundle cannot be read, is damaged or is of a newer format."""


class BuildError(Error):
    """A spec or a template is wrong, or a build cannot run now."""


class DeviceError(Error, RuntimeError):
    """There is no GPU, it cannot run the bundle, or its driver failed."""


class KernelError(Error, RuntimeError):
    """A kernel faulted, or the simulator found a fault in it."""


class SlowPathWarning(RuntimeWarning):
    """A call on a GPU has fallen back on its kernel's reference variant."""


# By tilecast_status. The rest come from the device.
_CLASSES = {(1, 5, 6, 7): ArgumentError, (2, 3, 4): BundleError, (12, 13): KernelError}


def error_for(status: int, message: str) -> Error:
    return next((kind for statuses, kind in _CLASSES.items() if status in statuses), DeviceError)(message)


def hint(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or else all of them."""
    import difflib

    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else f"; it has {', '.join(names) or 'none'}"
