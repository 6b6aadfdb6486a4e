"""What the host spends: on one call from Python, and on a build."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import tilecast
from bench.models import MINIMAX
from bench.operators import concat, moe
from bench.peers import sglang
from bench.peers.release import MissingPeerError, import_tvm_ffi
from bench.table import DEVICE, shipped, shipped_target
from tilecast import command

BATCHES, CALLS = 21, 500  # A batch is too short to fill the GPU's queue, so the host never waits for it.


def _call_microseconds(calls: dict[str, Callable[[], Any]], count: int) -> dict[str, float]:
    """The calls take turns, so that a busy moment on the host falls on all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(BATCHES):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                call()
            times[name].append((time.perf_counter() - start) / count * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def _dependent_route() -> tilecast.Kernel:
    constants = {"experts": 256, "topk": 8, "scoring": "sigmoid", "has_bias": True}
    kernels = {"route": {"op": "moe_route", "with": constants, "sweep": {"dependent": True}}}
    return tilecast.build({"kernels": kernels}, targets=[shipped_target()])["route"]


def _calls() -> dict[str, Callable[[], Any]]:
    """Each routes one token, or does part of that."""
    from bench import floors

    inputs = moe.route_inputs(MINIMAX, 1)
    logits, bias = inputs["logits"], inputs["bias"]
    bundle = shipped("minimax-m2")
    route, operator = bundle.route, tilecast.register(bundle).route.default
    dependent = _dependent_route()
    weights, ids = out = route(logits, bias)
    calls = {
        "tilecast, allocating both outputs": lambda: route(logits, bias),
        "tilecast with `out=`": lambda: route(logits, bias, out=out),
        "tilecast, allocating, built with `dependent: true`": lambda: dependent(logits, bias),
        "tilecast through `torch.ops`": lambda: operator(logits, bias),
        "`torch.sigmoid`, a built-in operator with one output": lambda: torch.sigmoid(logits),
        "Triton, an empty kernel with no arguments": floors.launch_nothing,
    }
    try:
        nothing = import_tvm_ffi().get_global_func("testing.nop")
        warp = sglang.RELEASE.load("kernels.ops.moe.moe_route_warp").moe_route_warp
        warp(logits, bias, 8)  # It loads its compiled code now.
    except MissingPeerError:
        return calls
    return calls | {
        "SGLang's warp router, through tvm-ffi": lambda: warp(logits, bias, 8),
        "tvm-ffi alone: four tensors to a function that does nothing": lambda: nothing(logits, bias, weights, ids),
        "The same, with both outputs allocated in Python": lambda: nothing(
            logits, bias, *moe.empty_routes(MINIMAX, logits)
        ),
    }


def _cat_calls() -> dict[str, Callable[[], Any]]:
    calls: dict[str, Callable[[], Any]] = {}
    for case, dtype in (("32 ragged", torch.bfloat16), ("512 ragged", torch.bfloat16), ("512 ragged", torch.float32)):
        inputs = concat.make_inputs(concat.CASES, case)
        tensors = [tensor.to(dtype) for tensor in inputs["tensors"]]
        for name, cat in (("tilecast.cat", tilecast.cat), ("torch.cat", torch.cat)):
            calls[f"`{name}` of {len(tensors)} inputs, {dtype}"] = partial(cat, tensors, inputs["dim"])
    return calls


def _build_seconds() -> float:
    spec = command.HOME / "share/tilecast/specs/minimax-m2.yaml"
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    with tempfile.TemporaryDirectory() as scratch:
        build = [str(command.executable()), "build", str(spec), "-o", f"{scratch}/bundle.tcb", "--target", "sm_90a"]
        start = time.perf_counter()
        subprocess.run(["taskset", "-c", cores, *build, "-j", "2", "--ptx-only"], check=True, capture_output=True)
        return time.perf_counter() - start


def markdown() -> str:
    figures = _call_microseconds(_calls(), CALLS) | _call_microseconds(_cat_calls(), 20) if DEVICE == "cuda" else {}
    rows = [(name, f"{figure:.2f} µs") for name, figure in figures.items()]
    rows.append(("`tilecast build specs/minimax-m2.yaml`: sm_90a, two cores, PTX only", f"{_build_seconds():.2f} s"))
    return "\n".join(f"| {name} | {figure} |" for name, figure in [("", "Time"), ("---", "---:"), *rows])
