"""Measures vLLM's decode step with and without tilecast: its time, each kernel's share, and how the results differ."""

import collections
import random
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from bench.engine.vllm_engine import STOCK, Engine, Sampling
from tilecast.engines.check import Check

_STEPS_IN_A_TURN, _STEPS_IN_FLIGHT = 10, 2
_PROFILED_STEPS, _CHECKED_STEPS = 4, 3


def warm_up(engine: Engine, batches: Sequence[int], prompt: int, sampling: Sampling) -> None:
    """The engine compiles many kernels on first use."""
    for batch in batches:
        with engine.decoding(batch, prompt, sampling):
            for variant in engine.variants:
                engine.use(variant)
                _step_times(engine, 3)


def measure(
    engine: Engine, batches: Sequence[int], prompt: int, sampling: Sampling, rounds: int
) -> Iterator[dict[str, Any]]:
    """Gives the results so far after each stage."""
    results = time_steps(engine, batches, prompt, sampling, rounds)
    yield results
    results |= check_steps(engine, dict.fromkeys(batches, prompt), sampling)
    yield results
    add_profiles(engine, results["batches"], prompt, sampling)  # Last, since the profiler slows every later launch.
    yield results


def time_steps(engine: Engine, batches: Sequence[int], prompt: int, sampling: Sampling, rounds: int) -> dict[str, Any]:
    records: dict[int, dict[str, Any]] = {batch: {} for batch in batches}
    for batch, record in records.items():
        with engine.decoding(batch, prompt, sampling):
            record["step_us"] = _take_turns(engine, rounds)
            is_skipped = engine.session.settings.parts == ("sampler",) or engine.runner.speculative_config
            record["hidden"] = {} if is_skipped else _hidden_differences(engine.hidden_states(batch))
    return {
        "device": torch.cuda.get_device_name(),
        "plan": engine.session.describe(),
        "start_seconds": engine.session.start_seconds,
        "batches": records,
    }


def check_steps(engine: Engine, prompts: dict[int, int], sampling: Sampling) -> dict[str, Any]:
    """`prompts` has the tokens in each request, by the number of requests."""
    engine.use(engine.variants[-1])
    engine.session.check = check = Check("vLLM", engine.session.log)
    for batch, prompt in prompts.items():
        with engine.without_graphs(), engine.decoding(batch, prompt, sampling):
            _step_times(engine, _CHECKED_STEPS)
    engine.session.check = None
    return {"check": check.describe(), "different_rows": sum(tally.different for tally in check.tallies.values())}


def add_profiles(engine: Engine, records: dict[int, dict[str, Any]], prompt: int, sampling: Sampling) -> None:
    layers = engine.runner.model_config.get_total_num_hidden_layers()
    for batch, record in records.items():
        with engine.decoding(batch, prompt, sampling):
            launches = {variant: _launches(engine, variant) for variant in engine.variants}
        shown = engine.variants[0], engine.variants[-1]
        record["kernel_us"] = {variant: _shares(launches[variant]) for variant in shown}
        # The longest launch is the model's graph, if there is one.
        in_graph = {variant: max(map(len, each)) for variant, each in launches.items()}
        record["kernels_a_layer"] = {variant: count / layers for variant, count in in_graph.items() if count > 1}


def _step_times(engine: Engine, count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        engine.step()
        times.append((time.perf_counter() - start) * 1e6)
    return times


def _take_turns(engine: Engine, rounds: int) -> dict[str, list[float]]:
    """The variants share one generation, so they see the same lengths and the same clocks."""
    turns = {STOCK: STOCK, f"{STOCK} again": STOCK}  # The second shows the noise.
    turns |= {variant: variant for variant in engine.variants}
    medians: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name in random.sample(list(turns), len(turns)):
            engine.use(turns[name])
            medians[name].append(statistics.median(_step_times(engine, _STEPS_IN_A_TURN)[_STEPS_IN_FLIGHT:]))
    return medians


def _hidden_differences(hidden: dict[str, torch.Tensor]) -> dict[str, dict[str, float]]:
    stock = hidden.pop(STOCK)
    return {
        variant: {"rows": int((states != stock).any(1).sum()), "norm": float((states - stock).norm() / stock.norm())}
        for variant, states in hidden.items()
    }


def _launches(engine: Engine, variant: str) -> list[list[Any]]:
    """The profiler's events for the kernels of a few steps, in order. Those of one graph's launch are in one list."""
    engine.use(variant)
    _step_times(engine, _STEPS_IN_FLIGHT)
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        _step_times(engine, _PROFILED_STEPS)
        torch.cuda.synchronize()
    assert profiler.profiler
    events = [event for event in profiler.profiler.kineto_results.events() if event.device_type().name == "CUDA"]
    launches = collections.defaultdict(list)
    for event in sorted(events, key=lambda event: event.start_ns()):
        launches[event.correlation_id()].append(event)
    return list(launches.values())


def _shares(launches: list[list[Any]]) -> dict[str, float]:
    """Microseconds a step. Inside a graph a kernel is charged from the end of the one before it, so gaps count."""
    shares: dict[str, float] = collections.defaultdict(float)
    for events in launches:
        end = events[0].start_ns()
        for event in events:
            begin, end = end, max(end, event.start_ns() + event.duration_ns())
            shares[_short_name(event.name())] += (end - begin) / 1000 / _PROFILED_STEPS
    return dict(shares)


def _short_name(name: str) -> str:
    """`void vllm::moe::topkGating<8, 256>(float*)` becomes `topkGating`."""
    bare = re.split(r"[<(]", name.replace("(anonymous namespace)::", "").removeprefix("void "))[0]
    return bare.rpartition("::")[2].strip()[:60]
