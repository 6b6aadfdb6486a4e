"""A name inside an engine that a plugin relies on: finding it, checking its signature, and wrapping it."""

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class UnservedError(Exception):
    """Some work stays with the engine. The message is the reason that the log gives."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnservedError(reason)


def require_tested(engine: str, version: str, tested: Sequence[str]) -> None:
    """A release of a tested series passes: 0.35.1 and 0.35.0+cu129 for 0.35, but not the nightly 0.35.1.dev7."""
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", version)
    require(release and release[1] in tested, f"{engine} {version} is untested; tilecast knows {' and '.join(tested)}")


class Hook(NamedTuple):
    owner: str  # A module, or "module:Class".
    name: str
    parameters: str  # Their names, in order. A "|" separates the lists of different versions.

    @property
    def path(self) -> str:
        return f"{self.owner.replace(':', '.')}.{self.name}"

    def find(self) -> Any:
        """The engine's function, if it is still what the plugin was written for."""
        try:
            function = getattr(pkgutil.resolve_name(self.owner), self.name)
        except (ImportError, AttributeError) as error:
            raise UnservedError(f"{self.path} is missing: {error}") from error
        found = list(inspect.signature(function).parameters)
        known = [names.split() for names in self.parameters.split("|")]
        require(found in known, f"{self.path} has changed: it takes ({', '.join(found)})")
        return function

    def wrap(self, wrapper: Callable[..., Any]) -> None:
        """From now on `wrapper` is called in its place, with the engine's function as its first argument."""
        setattr(pkgutil.resolve_name(self.owner), self.name, wrapped(self.find(), wrapper))


def wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    return replacement
