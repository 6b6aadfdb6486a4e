"""Records a program's Triton launches as operators that build as they are.

| Module | Job |
|---|---|
| `recorder` | Decides which launches are kept, and writes the spec |
| `hooks` | Sees each launch, with the autotuner above it |
| `inductor` | Reads a launch by `torch.compile` |
| `aggregates` | Writes a class under `@triton.aggregate` |
| `dialects` | Recognises Triton's objects and tilecast's own, and reads a function's text |
| `arguments` | Sorts a launch's arguments as Triton does |
| `launch` | Adds their tensors, the grid and the autotuner's configurations |
| `options` | Sorts a launch's options, and Triton's knobs |
| `writes` | Finds the pointers that a kernel may write through |
| `sources` | Copies the kernel and what it reaches into templates |
| `samples` | Stores tensors before and after |
| `operator` | Writes op.yaml |
| `export` | Does that for one launch of `tilecast.jit`, with a given grid and reference |
| `formulas` | Turns recorded numbers into expressions |

The attribute `tilecast.capture` is the function below, so reach these modules with `from tilecast.capture import ...`.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tilecast.errors import ArgumentError

if TYPE_CHECKING:
    from tilecast.capture.recorder import Capture


def capture(
    folder: str | os.PathLike[str], *, samples: int = 4, sample_bytes: int = 1 << 30, only: str = ""
) -> "Capture":
    """Records the Triton launches of a `with` block, on any thread, into a new or empty folder.

    Each specialisation of a kernel becomes an operator, with up to `samples` launches of different sizes. A launch
    whose tensors take more than `sample_bytes` is passed over. `only` is a regular expression that a kernel's
    `module.name` must contain.
    """
    from tilecast.capture.recorder import Capture  # It imports PyTorch.

    if samples < 1:
        raise ArgumentError(f"samples must be at least 1, not {samples}")
    return Capture(Path(folder).absolute(), samples, sample_bytes, only)
