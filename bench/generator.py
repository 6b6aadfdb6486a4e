"""How the generator's time and memory grow with its job. It needs no GPU."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tilecast import command

RMS_NORM = Path(__file__).resolve().parents[1] / "examples/rms_norm"
GROWTH = 10
KERNEL = """import triton
import triton.language as tl

@triton.jit
def kernel(p, n):
    p += tl.arange(0, 1024)
    x = tl.load(p)
{body}
    tl.store(p, x)
"""

Job = Callable[[Path, int], list[str]]  # Writes its input of some size into a folder, and gives the command's words.


def _spec_job(distinct: bool, folder: Path, count: int) -> list[str]:
    widths = (1024 + 8 * i * distinct for i in range(count))
    kernels = {f"norm{i}": {"op": str(RMS_NORM), "with": {"width": width}} for i, width in enumerate(widths)}
    (folder / "spec.yaml").write_text(json.dumps({"model": "scaling", "kernels": kernels}))
    return ["build", "spec.yaml", "-o", "spec.tcb", "--target", "sm_90a", "--ptx-only", "-j", "1"]


def _kernel_job(statement: str, folder: Path, count: int) -> list[str]:
    lines = (line for i in range(1, count + 1) for line in statement.format(i=i).splitlines())
    (folder / "kernel.py").write_text(KERNEL.format(body="\n".join(f"    {line}" for line in lines)))
    return ["compile", "kernel.py", "kernel", "-s", "*fp32:16, i32", "-o", "kernel.ptx"]


def _simulator_job(folder: Path, tokens: int) -> list[str]:
    spec = command.HOME / "share/tilecast/specs/minimax-m2.yaml"
    _cost(folder, ["build", str(spec), "-k", "route", "-o", "route.tcb", "--target", "sm_90a", "--ptx-only"])
    return [
        "bench",
        "route.tcb",
        "--shape",
        f"tokens={tokens}",
        "--device",
        "sim",
        "--no-check",
        "--limit",
        "1000000000",
    ]


JOBS: list[tuple[str, int, Job]] = [
    ("A spec of {} RMSNorm kernels, each of another width", 20, partial(_spec_job, True)),
    ("A spec of {} kernels that share their code", 400, partial(_spec_job, False)),
    ("A kernel of {} lines of arithmetic", 100, partial(_kernel_job, "x = x * x + {i}")),
    ("Of {} loads and stores", 100, partial(_kernel_job, "tl.store(p + n * {i}, x + tl.load(p - n * {i}))")),
    ("Of {} branches", 100, partial(_kernel_job, "if n > {i}:\n    x += tl.load(p + n * {i})")),
    ("Of {} reductions", 100, partial(_kernel_job, "x += tl.sum(x)")),
    ("Of {} loops", 40, partial(_kernel_job, "for j in range(n):\n    x += tl.load(p + j * {i})")),
    ("Simulating MiniMax-M2's router on {} tokens, in fp32 and in bf16", 4096, _simulator_job),
]


def _cost(folder: Path, words: list[str]) -> str:
    """The command's processor time and peak memory."""
    with subprocess.Popen([command.executable(), *words], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ChildProcessError(f"tilecast {' '.join(words)} failed")
    return f"{usage.ru_utime + usage.ru_stime:.2g} s, {usage.ru_maxrss / 1000:.0f} MB"


def markdown() -> str:
    rows = [["Job", "Once", f"{GROWTH} times as large"], ["---", "---:", "---:"]]
    with tempfile.TemporaryDirectory() as scratch:
        for title, size, job in JOBS:
            costs = [_cost(Path(scratch), job(Path(scratch), count)) for count in (size, GROWTH * size)]
            rows.append([title.format(size), *costs])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
