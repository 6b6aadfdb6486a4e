"""What the user asks of a plugin, read from the environment."""

import os
from dataclasses import dataclass
from pathlib import Path

from tilecast.errors import ArgumentError, BundleError, hint

PARTS = ("moe", "sampler", "indexer", "attention", "linear")  # Each may build on those before it.
_SWITCH = {"": False, "0": False, "false": False, "off": False, "1": True, "true": True, "on": True}


@dataclass(frozen=True)
class Settings:
    parts: tuple[str, ...]
    bundle: Path | None = None
    check: bool = False
    moe_tokens: int | None = None  # The largest batch whose experts tilecast computes, in place of the measured one.
    named: tuple[str, ...] = ()  # The parts that were asked for by name, and so run even where they were never timed.


def read_settings() -> Settings | None:
    """None if the plugin is off."""
    names = os.environ.get("TILECAST_KERNELS", "").lower().replace(",", " ").split()
    if not names:
        return None
    known = ("all", *PARTS)
    for name in names:
        if name not in known:
            raise ArgumentError(f"TILECAST_KERNELS has no part '{name}'{hint(name, known)}")
    named = tuple(part for part in PARTS if part in names)
    return Settings(PARTS if "all" in names else named, _bundle(), _check(), _moe_tokens(), named)


def _bundle() -> Path | None:
    name = os.environ.get("TILECAST_BUNDLE")
    if not name:
        return None
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise BundleError(f"TILECAST_BUNDLE names {path}, which is not a file")
    return path


def _check() -> bool:
    value = os.environ.get("TILECAST_CHECK", "").strip().lower()
    if value not in _SWITCH:
        raise ArgumentError(f"TILECAST_CHECK must be 0 or 1, not '{value}'")
    return _SWITCH[value]


def _moe_tokens() -> int | None:
    value = os.environ.get("TILECAST_MOE_TOKENS", "").strip()
    if value and not value.isdecimal():
        raise ArgumentError(f"TILECAST_MOE_TOKENS must be a number of tokens, not '{value}'")
    return int(value) if value else None
