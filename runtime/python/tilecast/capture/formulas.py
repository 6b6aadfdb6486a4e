"""Expressions of op.yaml that give recorded values."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tilecast.capture.dialects import is_a
from tilecast.dtypes import BY_TRITON_NAME

MOST_FACTORS = 3
MOST_PRODUCTS = 20_000

Series = tuple[int, ...]  # A quantity's value at each recorded point.


class Term(NamedTuple):
    text: str
    series: Series


def constant(value: Any) -> str:
    if is_a(value, "dtype"):
        return BY_TRITON_NAME[str(value)].name
    return f"'{value}'" if isinstance(value, str) else repr(value).lower()


def table(conditions: Sequence[str], values: Sequence[Any]) -> str:
    """Each value under its condition. One of the conditions is taken to hold."""
    groups: dict[str, list[str]] = {}
    for condition, value in zip(conditions, values, strict=True):
        groups.setdefault(constant(value), []).append(condition)
    *others, usual = sorted(groups, key=lambda value: len(groups[value]))
    return "".join(f"{value} if {' or '.join(groups[value])} else " for value in others) + usual


def _terms(sizes: dict[str, Series], blocks: dict[str, Series]) -> Iterator[Term]:
    """The usual factors of a grid's size, with the likelier first."""
    yield from itertools.starmap(Term, sizes.items())
    for (size, totals), (block, steps) in itertools.product((sizes | blocks).items(), blocks.items()):
        if size != block and min(steps) > 1:
            yield Term(f"cdiv({size}, {block})", tuple(-(-a // b) for a, b in zip(totals, steps, strict=True)))


def grid_size(wanted: Series, sizes: dict[str, Series], blocks: dict[str, Series]) -> str | None:
    """A product of sizes and of counts of blocks that fits every point."""
    if set(wanted) == {1}:
        return "1"
    factors: dict[Series, str] = {}
    for term in _terms(sizes, blocks):
        if min(term.series) > 0 and max(term.series) > 1 and not any(map(int.__mod__, wanted, term.series)):
            factors.setdefault(term.series, term.text)
    products = (each for count in range(1, MOST_FACTORS + 1) for each in itertools.combinations(factors, count))
    for chosen in itertools.islice(products, MOST_PRODUCTS):
        if tuple(map(math.prod, zip(*chosen, strict=True))) == wanted:
            return " * ".join(factors[series] for series in chosen)
    return None
