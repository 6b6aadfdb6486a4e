"""A kernel's signature, as its bundle declares it."""

import enum
from typing import Any, NamedTuple

from tilecast.dtypes import name_of_numbers


class Kind(enum.Enum):
    TENSOR = 1
    LIST = 2
    INTEGER = 3
    REAL = 4


class Role(enum.Enum):
    IN = 0
    OUT = 1
    IN_PLACE = 2


class Presence(enum.Enum):
    REQUIRED = 0
    OPTIONAL = 1
    UNUSED = 2


class Argument(NamedTuple):
    name: str
    kind: Kind
    role: Role
    presence: Presence
    dtype: str | None  # None when any will do.
    dtype_of: str | None  # The argument whose dtype it shares.
    shape: tuple[str, ...] | str | None  # An expression for each axis; or one for the whole shape; or any shape.
    default: int | float | None
    split_rows: bool = False  # A call may split the last axis into several.


class Dimension(NamedTuple):
    name: str
    default: str | None
    minimum: str | None


class Specialisation(NamedTuple):
    """The signature for one combination of the values that the spec lists."""

    arguments: tuple[Argument, ...]
    dimensions: tuple[Dimension, ...]


def read_specialisation(arguments: list[Any], dimensions: list[Any]) -> Specialisation:
    """From the tuples that the native module gives."""
    return Specialisation(
        tuple(
            Argument(
                name,
                Kind(kind),
                Role(role),
                Presence(presence),
                name_of_numbers(dtype),
                arguments[dtype_of][0] if dtype_of >= 0 else None,
                tuple(shape) if isinstance(shape, list) else shape,
                default,
                bool(split_rows),
            )
            for name, kind, role, presence, dtype, dtype_of, shape, default, split_rows in arguments
        ),
        tuple(Dimension(*fields) for fields in dimensions),
    )
