"""Triton's tutorials with `@tilecast.jit` for `@triton.jit`, and the time of each kernel's first call."""

import contextlib
import io
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

# These tutorials keep their checks in functions, which their main programs call beside long benchmarks or not at all.
CHECKS = {
    "06": "for way in ('bwd', 'triton-fp16'), ('fwd', 'triton-fp8'): test_op(1, 2, 1024, 64, True, False, *way)",
    "09": "validate(1024, 1024, 512, torch.float16)",
    "11": "validate(1024)",
}
Guard = Callable[[], contextlib.AbstractContextManager[Any]]


def _time_first_calls(owner: Any, seconds: dict[str, float], guard: Guard) -> None:
    """Of each kernel, from `kernel[grid](...)` or `warmup` until the GPU has finished."""
    import torch

    def timed(kernel: Any, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        while hasattr(kernel, "fn"):
            kernel = kernel.fn
        if kernel.__name__ in seconds:
            return call(*arguments, **keywords)
        with guard():
            torch.cuda.synchronize()
            start = time.perf_counter()
            result = call(*arguments, **keywords)
            torch.cuda.synchronize()
            seconds[kernel.__name__] = time.perf_counter() - start
        return result

    launcher, warmup = owner.__getitem__, owner.warmup
    owner.__getitem__ = lambda self, grid: lambda *given, **named: timed(self, launcher(self, grid), *given, **named)
    owner.warmup = lambda self, *given, **named: timed(self, warmup, self, *given, **named)


def _placed(tutorial: Path, library: str, root: Path) -> Path:
    """A changed copy, in a tree that has libdevice where one tutorial looks for it."""
    import triton

    (root / "third_party/nvidia").mkdir(parents=True)
    (root / "third_party/nvidia/backend").symlink_to(Path(triton.__file__).parent / "backends/nvidia")
    copy = root / "python/tutorials" / tutorial.name
    copy.parent.mkdir(parents=True)
    copy.write_text(f"import {library}\n" + tutorial.read_text().replace("@triton.jit", f"@{library}.jit"))
    return copy


def run_one(tutorial: Path, library: str, whole: bool, guard: Guard = contextlib.nullcontext) -> dict[str, float]:
    """It needs a process of its own. Both caches start empty."""
    seconds: dict[str, float] = {}
    output = io.StringIO()
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root), contextlib.redirect_stdout(output):
        os.environ.update(TILECAST_CACHE=f"{root}/ours", TRITON_CACHE_DIR=f"{root}/theirs", MPLBACKEND="agg")
        import triton

        from tilecast.jit.function import KernelInterface

        _time_first_calls(triton.KernelInterface if library == "triton" else KernelInterface, seconds, guard)
        if not whole:
            triton.testing.Mark.run = lambda *_arguments, **_keywords: None
        sys.argv[1:] = []
        check = CHECKS.get(tutorial.name[:2], "")
        path = _placed(tutorial, library, Path(root))
        path.write_text(f"{path.read_text()}\n{check}\n")
        runpy.run_path(str(path), run_name="__main__" if whole or not check else "tutorial")
    differences = re.findall(r"maximum difference between torch and triton is (\S+)", output.getvalue())
    if "❌" in output.getvalue() or not all(float(each) < 1e-6 for each in differences):
        raise AssertionError(output.getvalue()[-1000:])
    return seconds


def run(checkout: Path, only: str, whole: bool, against_triton: bool) -> bool:
    def in_new_process(tutorial: Path, library: str) -> dict[str, float]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(run_one, tutorial, library, whole).result()

    failures = 0
    for tutorial in sorted(checkout.resolve().glob("python/tutorials/[0-9]*.py")):
        if not re.search(only, tutorial.name):
            continue
        try:
            ours = in_new_process(tutorial, "tilecast")
        except Exception as error:
            print(f"{tutorial.name}: FAILS: {type(error).__name__}: {error}", flush=True)
            failures += 1
            continue
        theirs = in_new_process(tutorial, "triton") if against_triton else {}
        print(f"{tutorial.name}: {'runs' if ours else 'launches nothing on this GPU'}", flush=True)
        for name, seconds in ours.items():
            print(f"  {name}: {seconds:.3f} s" + (f", and {theirs[name]:.3f} s under Triton" if theirs else ""))
    return not failures
