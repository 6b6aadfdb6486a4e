"""What a file in operators/ declares. Each such file has a list `TABLES`, and nothing else needs to name it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Inputs = dict[str, Any]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Table:
    """One comparison: a row for each contender and a column for each shape."""

    name: str  # For the command line and the JSON file.
    title: str
    axis: str  # What the shapes count, such as "tokens".
    shapes: Sequence[int | str]  # The first is small: without a GPU it alone is checked, on the simulator.
    inputs: Callable[[Any], Inputs]  # Of a shape; tensors on `DEVICE`.
    # Each is called with the inputs as keywords, inside a CUDA graph, and gives its result. A name that starts with
    # "tilecast" is ours. One that raises is shown as missing, with the reason.
    contenders: Mapping[str, Callable[..., Any]]
    # Of a result and the untouched inputs as keywords: what is wrong with it, or None.
    check: Callable[..., str | None]
    # Of the inputs: the bytes that must be read and written, whose copy is the floor. Without it, an empty kernel is.
    floor_bytes: Callable[..., int] | None = None
    # Tensors of which each timed call gets its own copy, restored before each replay. Calls share the others.
    fresh: Sequence[str] = ()
    # Frees what contenders keep between calls. With it, the peak extra memory of a call is measured too.
    free_buffers: Callable[[], None] | None = None
    # For a family of many tables: shorter graphs, fewer replays and no floor.
    brief: bool = False
    # A description and a function of the inputs, which is timed as the floor in place of a copy.
    floor: tuple[str, Callable[..., None]] | None = None
    # Tensors with an extra first axis, of one length. Successive timed calls take successive entries.
    rotated: Sequence[str] = ()
    # Of a result and the inputs as keywords: its relative error against fp64, which is reported.
    error: Callable[..., float] | None = None
    # Keeps programmatic dependent launch between one call's own launches, and removes it only between calls.
    chained: bool = False


def inputs_of_call(inputs: Inputs, rotated: Sequence[str], call: int) -> Inputs:
    return inputs | {name: inputs[name][call % len(inputs[name])] for name in rotated}


def shipped_target() -> str:
    return "sm_90a" if DEVICE == "cpu" or torch.cuda.get_device_capability() == (9, 0) else "sm_80"


@functools.cache
def shipped(spec: str) -> Any:
    """The bundle of a spec that ships with tilecast, with its tuning results."""
    import tilecast

    return tilecast.build(spec, targets=[shipped_target()])
