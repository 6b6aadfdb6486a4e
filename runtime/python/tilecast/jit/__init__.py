"""`@tilecast.jit`: Triton's way to launch a kernel, on tilecast's compiler and cache.

| Module | Job |
|---|---|
| `function` | The decorated function: binds a call, and finds its specialisation |
| `keys` | Tells quickly which specialisation a call needs |
| `folder` | Writes a specialisation as an operator, with what `capture` has for arguments and sources |
| `compiled` | Builds that operator, and launches it |
| `memory` | Where a launch runs, and what memory its pointers reach |
| `tuning` | `autotune`, `heuristics` and `Config` |
| `timing` | Times a configuration |
| `host` | Triton's small helpers for host code |
| `triton_side` | What makes Triton's own decorators and `except` clauses work |

The attribute `tilecast.jit` is the decorator, so reach these modules with `from tilecast.jit.NAME import ...`.
"""
