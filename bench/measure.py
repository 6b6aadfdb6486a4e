"""Runs tables and collects their results in the form of the JSON file."""

import contextlib
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from bench import operators, timing
from bench.peers import deepgemm, flashinfer, flashinfer_attention, sglang, vllm
from bench.table import DEVICE, Inputs, Table, inputs_of_call

FORMAT = 1
PEERS = (sglang, vllm, flashinfer, flashinfer_attention, deepgemm)


def all_tables() -> list[Table]:
    names = (module.name for module in pkgutil.iter_modules(operators.__path__))
    return [table for name in names for table in importlib.import_module(f"bench.operators.{name}").TABLES]


def measure(tables: Sequence[Table], wanted: Callable[[str], bool], timed: bool) -> dict[str, Any]:
    """`wanted` picks contenders by name."""
    import tilecast

    on_gpu = DEVICE == "cuda"
    if not on_gpu:
        print("no GPU: checking each table's first shape on the simulator, and timing nothing", file=sys.stderr)
        os.environ["TILECAST_DEVICE"] = "sim"
    with torch.inference_mode(), torch.cuda.stream(timing.stream()) if on_gpu else contextlib.nullcontext():
        results = [_measure_table(table, wanted, timed and on_gpu) for table in tables]
    versions = {"tilecast": tilecast.__version__, "PyTorch": torch.__version__}
    versions |= {"Triton": sys.modules["triton"].__version__} if "triton" in sys.modules else {}
    versions |= {peer.RELEASE.title: peer.RELEASE.version for peer in PEERS}
    device = torch.cuda.get_device_name() if on_gpu else "simulator"
    return {"version": FORMAT, "device": device, "versions": versions, "tables": results}


def _measure_table(table: Table, wanted: Callable[[str], bool], timed: bool) -> dict[str, Any]:
    shapes = table.shapes if DEVICE == "cuda" else table.shapes[:1]
    rows: dict[str, list[dict[str, Any]]] = {}
    for shape in shapes:
        print(f"{table.name}: {table.axis} {shape}", file=sys.stderr)
        torch.manual_seed(0)
        inputs = table.inputs(shape)
        for name in filter(wanted, table.contenders):
            rows.setdefault(name, []).append(_measure_cell(table, table.contenders[name], inputs, timed))
            _require_working_gpu(f"{name} in {table.name} at {table.axis} {shape}")
        if timed and (table.floor or not table.brief):
            from bench.floors import time_floor

            rows.setdefault("floor", []).append({"microseconds": round(time_floor(table, inputs).microseconds, 3)})
            torch.cuda.empty_cache()
    floor = "a copy of as many bytes" if table.floor_bytes else "an empty kernel"
    return {
        "name": table.name,
        "title": table.title,
        "axis": table.axis,
        "shapes": shapes,
        "floor": table.floor[0] if table.floor else floor,
        "rows": rows,
    }


def _require_working_gpu(latest: str) -> None:
    """After a fault on the GPU every call fails, which would pass for that of each later contender."""
    if DEVICE == "cuda":
        try:
            torch.cuda.synchronize()
        except RuntimeError as fault:
            raise SystemExit(f"error: {latest} faulted on the GPU: {fault}") from None


def _first_call(table: Table, function: Callable[..., Any], inputs: Inputs) -> tuple[Any, dict[str, Any]]:
    """The result, and a cell that holds the peak extra memory if the table asks for it."""
    if not table.free_buffers or DEVICE != "cuda":
        return function(**inputs), {}
    table.free_buffers()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = function(**inputs)
    return result, {"extra_bytes": torch.cuda.max_memory_allocated() - before}


def _measure_cell(table: Table, function: Callable[..., Any], inputs: Inputs, timed: bool) -> dict[str, Any]:
    first = inputs_of_call(inputs, table.rotated, 0)
    try:
        result, cell = _first_call(table, function, first | {name: first[name].clone() for name in table.fresh})
        if problem := table.check(result, **first):
            cell["disagrees"] = problem
        if table.error:
            cell["error"] = table.error(result, **first)
        del result
        if timed:
            time = timing.time_call(function, inputs, table.fresh, table.brief, table.rotated, table.chained)
            cell |= {key: round(value, 3) for key, value in time._asdict().items() if value is not None}
    except Exception as error:  # A peer can fail in any way, and the others must still run.
        return {"missing": " ".join(f"{type(error).__name__}: {error}".split())[:300]}
    return cell
