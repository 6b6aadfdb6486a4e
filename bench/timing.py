"""The time of one call: the median over replays of a CUDA graph of many, divided by their number.

Several peers launch with programmatic dependent launch, which overlaps a kernel with the one before it. In a graph of
identical calls that hides time which a lone call would take. So each graph is timed as captured and again with those
edges made ordinary, and the second figure is the one compared. A chained table keeps those within a call.
"""

import ctypes
import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from bench.table import Inputs, inputs_of_call

REPLAYS = 9
GRAPH_MICROSECONDS = 4000
FEWEST_CALLS, MOST_CALLS = 4, 200
BRIEF_REPLAYS, BRIEF_DIVISOR = 3, 8  # A brief measurement has that many times fewer calls.
MOST_FRESH_BYTES = 4 << 30
HEAD_START_CYCLES = 400_000  # The GPU spins this long first, so that the host has queued the replay when timing starts.


class Time(NamedTuple):
    microseconds: float
    dependent_microseconds: float | None  # As captured, where that differs.


@functools.cache
def stream() -> torch.cuda.Stream:
    """Everything runs on this one, since the default stream cannot be captured."""
    return torch.cuda.Stream()


def time_call(
    function: Callable[..., Any],
    inputs: Inputs,
    fresh: Sequence[str],
    brief: bool = False,
    rotated: Sequence[str] = (),
    chained: bool = False,
) -> Time:
    """`function` must have run once, so that it has nothing left to compile. `Table` describes the options."""
    estimate = _Graph(function, inputs, fresh, rotated, 2).time(1)
    fresh_bytes = sum(inputs[name].nbytes for name in fresh)
    calls = min(MOST_CALLS, int(GRAPH_MICROSECONDS / estimate), MOST_FRESH_BYTES // max(fresh_bytes, 1))
    calls, replays = (calls // BRIEF_DIVISOR, BRIEF_REPLAYS) if brief else (calls, REPLAYS)
    calls = max(calls, FEWEST_CALLS)
    if rotated:  # Whole rounds, so that every contender does the same work.
        calls += -calls % len(inputs[rotated[0]])
    graph = _Graph(function, inputs, fresh, rotated, calls)
    captured = graph.time(replays)
    return Time(graph.time(replays), captured) if graph.make_edges_ordinary(chained) else Time(captured, None)


class _Graph:
    def __init__(
        self, function: Callable[..., Any], inputs: Inputs, fresh: Sequence[str], rotated: Sequence[str], calls: int
    ) -> None:
        self.inputs, self.calls = inputs, calls
        self.copies = {name: inputs[name].new_empty((calls, *inputs[name].shape)) for name in fresh}
        self.graph = torch.cuda.CUDAGraph(keep_graph=True)
        self.last_nodes: set[int] = set()  # Of each call.
        self.graph.capture_begin()
        try:
            for call in range(calls):
                own = {name: copies[call] for name, copies in self.copies.items()}
                function(**inputs_of_call(inputs, rotated, call) | own)
                self.last_nodes.update(_last_captured_nodes())
        finally:
            self.graph.capture_end()
        self.graph.instantiate()

    def time(self, replays: int) -> float:
        times = []
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(replays + 1):
            for name, copies in self.copies.items():
                copies.copy_(self.inputs[name])
            torch.cuda._sleep(HEAD_START_CYCLES)
            start.record()
            self.graph.replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1000 / self.calls)
        return statistics.median(times[1:])

    def make_edges_ordinary(self, only_between_calls: bool) -> bool:
        """False if they all are already."""
        graph, count = ctypes.c_void_p(self.graph.raw_cuda_graph()), ctypes.c_size_t()
        _driver("cuGraphGetEdges_v2", graph, None, None, None, ctypes.byref(count))
        sources, targets = (ctypes.c_void_p * count.value)(), (ctypes.c_void_p * count.value)()
        kinds = (ctypes.c_uint64 * count.value)()  # CUgraphEdgeData, which is all zero for an ordinary edge.
        _driver("cuGraphGetEdges_v2", graph, sources, targets, kinds, ctypes.byref(count))
        kept = (ctypes.c_uint64 * count.value)()
        for edge, source in enumerate(sources):
            if only_between_calls and source not in self.last_nodes:
                kept[edge] = kinds[edge]
        if list(kept) == list(kinds):
            return False
        _driver("cuGraphRemoveDependencies_v2", graph, sources, targets, kinds, count)
        _driver("cuGraphAddDependencies_v2", graph, sources, targets, kept, count)
        self.graph.instantiate()
        return True


def _last_captured_nodes() -> list[int]:
    """Those on which the next launch would depend."""
    handle = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    status, count = ctypes.c_int(), ctypes.c_size_t()
    nodes, kinds = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_void_p()
    results = (ctypes.byref(nodes), ctypes.byref(kinds), ctypes.byref(count))
    _driver("cuStreamGetCaptureInfo_v3", handle, ctypes.byref(status), None, None, *results)
    return [nodes[index] for index in range(count.value)]


def _driver(name: str, *arguments: Any) -> None:
    status = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    if status != 0:
        raise RuntimeError(f"{name} failed with CUDA error {status}")
