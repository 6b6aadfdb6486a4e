"""One recipe's launches: captured, built, checked against Triton's results, and timed."""

import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.tools.tensor_descriptor import TensorDescriptor

import tilecast
from bench import timing
from bench.corpus.recipe import RECIPES
from tilecast.capture import formulas
from tilecast.capture.arguments import DIVISOR, is_plain
from tilecast.capture.hooks import Call, without_repeats
from tilecast.capture.launch import Launch
from tilecast.capture.operator import Operator
from tilecast.capture.recorder import Capture, CaptureWarning
from tilecast.command import executable

ROTATED_BYTES = 200 << 20  # Four times an H100's L2 cache.
FEWEST_CALLS, MOST_CALLS, REPLAYS = 8, 32, 5


@dataclass
class Result:
    """Of one specialisation of a kernel. Times of compilation are in ms, and those of calls in microseconds."""

    kernel: str
    recipe: str
    operator: str = ""
    status: str = "refused"  # Or "wrong" or "right".
    reason: str = ""
    has_dot: bool = False
    signature: str = ""
    warps: int = 0
    compile_times: dict[str, float] = field(default_factory=dict)
    call_times: dict[str, float] = field(default_factory=dict)


@dataclass
class Subject:
    result: Result
    call: Call
    operator: Operator
    before: dict[str, torch.Tensor]


def prepare_triton() -> None:
    """An autotuner takes its first configuration, since trying all would take hours. Both sides then use that."""
    prune = Autotuner.prune_configs
    Autotuner.prune_configs = lambda tuner, keywords: prune(tuner, keywords)[:1]
    Autotuner._bench = lambda *_arguments, **_keywords: [0.0]
    triton.set_allocator(lambda size, _alignment, _stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    _warm_up[1,](torch.zeros(1))  # The first compilation in a process also loads and hashes the compiler.


@triton.jit
def _warm_up(value):  # type: ignore[no-untyped-def]
    triton.language.store(value, 1.0)


class Trial(Capture):
    def __init__(self, recipe: str, folder: Path) -> None:
        super().__init__(folder, sample_count=1, sample_bytes=1 << 30, only="")
        self.recipe, self.bundle = recipe, folder / "kernels.tcb"
        self.subjects: list[Subject] = []
        self._latest_compilation = 0.0

    def run(self, tokens: int) -> None:
        torch.manual_seed(0)
        triton.knobs.compilation.listener = self._note_compilation
        with warnings.catch_warnings(action="ignore", category=CaptureWarning), self:
            RECIPES[self.recipe](tokens)

    def _note_compilation(self, *, times: Any, cache_hit: bool, **_rest: Any) -> None:
        to_ptx = [microseconds for stage, microseconds in times.lowering_stages if stage != "cubin"]
        self._latest_compilation = 0.0 if cache_hit else (times.ir_initialization + sum(to_ptx)) / 1000

    def record(self, call: Call, launch: Launch, operator: Operator, before: dict[str, torch.Tensor]) -> None:
        super().record(call, launch, operator, before)
        result = Result(f"{launch.function.__module__}.{launch.function.__name__}", self.recipe, operator.name)
        result.has_dot, result.warps, result.signature = (
            operator.has_dot,
            launch.options["num_warps"],
            _signature(launch),
        )
        if self._latest_compilation:
            result.compile_times["triton"], self._latest_compilation = self._latest_compilation, 0.0
        self.subjects.append(Subject(result, call, operator, before))

    def results(self) -> list[Result]:
        recorded = [subject.result for subject in self.subjects]
        skipped = {kernel: reason for kernel, reason in self.skipped.items() if "raise `samples`" not in reason}
        return recorded + [Result(kernel, self.recipe, reason=reason) for kernel, reason in skipped.items()]

    def build(self) -> None:
        """One bundle of all that build."""
        results = [subject.result for subject in self.subjects]
        if results and self._build(results).returncode:
            for result in results:
                result.reason = self._build([result], "--ptx-only").stdout
            results = [result for result in results if "error:" not in result.reason]
            if results and (done := self._build(results)).returncode:
                raise RuntimeError(done.stdout)
        for result in results:
            result.status, result.reason = "built", ""

    def _build(self, results: list[Result], *more: str) -> subprocess.CompletedProcess[str]:
        return command("build", self.spec, "-o", self.bundle, *more, *(f"--kernel={each.operator}" for each in results))

    def time_compilations(self) -> None:
        """The whole command, with the start of its process, wherever Triton compiled too."""
        for subject in self.subjects:
            result, function = subject.result, subject.operator.first.function.__name__
            if result.signature and result.compile_times:
                start = time.perf_counter()
                if not compile_file(subject.operator.folder / subject.operator.home, function, result).returncode:
                    result.compile_times["tilecast"] = (time.perf_counter() - start) * 1000

    def check(self) -> None:
        """One process for all, since each takes a second to open the GPU. A fault ends it early."""
        pending = {each.result.operator: each.result for each in self.subjects if each.result.status == "built"}
        while pending:
            output = command("check", self.bundle, "--timeout", "5", *(f"--kernel={name}" for name in pending)).stdout
            verdicts = dict(re.findall(r"^(\w+): (ok|INCOMPLETE|FAILED),", output, re.MULTILINE)) or dict.fromkeys(
                pending, ""
            )
            for name, verdict in verdicts.items():
                result = pending.pop(name)
                reason = re.search(rf"^FAILED {name}, .*\n  (.*)", output, re.MULTILINE)
                result.status, result.reason = (
                    ("right", "") if verdict in ("ok", "INCOMPLETE") else ("wrong", reason[1] if reason else output)
                )

    def drop_right_samples(self) -> None:
        for subject in self.subjects:
            if subject.result.status == "right":
                for path in subject.operator.folder.glob("*.safetensors"):
                    path.unlink()

    def time(self) -> None:
        for subject in self.subjects:
            if subject.result.status == "right":
                kernel = tilecast.load(self.bundle)[subject.result.operator]
                subject.result.call_times = _time_both(subject, kernel)


def command(*words: object) -> subprocess.CompletedProcess[str]:
    arguments = [str(word) for word in (executable(), *words)]
    return subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def compile_file(
    path: Path, function: str, result: Result, *more: object, output: Path | None = None
) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as scratch:
        options = ("--signature", result.signature, "-w", result.warps, "--fuse", "--disjoint")
        return command("compile", path, function, *options, "-o", output or Path(scratch, "kernel.ptx"), *more)


def _signature(launch: Launch) -> str:
    """For `tilecast compile`, which takes neither tuples nor functions."""
    if launch.groups or not all(is_plain(value) or isinstance(value, float) for value in launch.constants.values()):
        return ""
    entries = {}
    for name, value in launch.constants.items():
        entries[name] = "tl." * isinstance(value, triton.language.dtype) + formulas.constant(value)
    for name, pointer in launch.pointers.items():
        is_aligned = pointer.specialised and not launch.tensors[pointer.tensor].offset
        entries[name] = f"*{pointer.dtype}" + f":{DIVISOR}" * is_aligned
    for name, scalar in launch.scalars.items():
        hint = ":1" if scalar.value == 1 else "" if scalar.value % DIVISOR else f":{DIVISOR}"
        entries[name] = scalar.dtype + hint * scalar.specialised
    return ", ".join(entries[name] for name in launch.parameters)


def _allocate(subject: Subject) -> dict[str, torch.Tensor]:
    """Room for the launch's tensors, laid out as they were."""
    tensors = {}
    for name, recorded in subject.operator.first.tensors.items():
        like = subject.before[name]
        strides = recorded.strides or like.stride()
        span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(like.shape, strides, strict=True))
        tensors[name] = like.new_empty(recorded.offset + span).as_strided(like.shape, strides, recorded.offset)
    return tensors


def _time_both(subject: Subject, kernel: tilecast.Kernel) -> dict[str, float]:
    """Each call in a graph has its own copy of every tensor, so none finds its data in the cache or changed."""
    launch, call = subject.operator.first, subject.call
    scalars = {name: scalar.value for name, scalar in launch.scalars.items()}
    given = dict(zip(call.kernel.arg_names, call.arguments, strict=False)) | call.keywords

    def argument(name: str, value: Any, tensors: dict[str, torch.Tensor]) -> Any:
        if isinstance(value, TensorDescriptor):
            return replace(value, base=argument(launch.groups[name].items[0], value.base, tensors))
        if name in launch.groups:
            return tuple(argument(*item, tensors) for item in zip(launch.groups[name].items, value, strict=True))
        if name not in launch.pointers:
            return value
        tensor = tensors[launch.pointers[name].tensor]
        return tensor if tensor.dtype == value.dtype else triton.reinterpret(tensor, value.dtype)

    def by_triton(tensors: dict[str, torch.Tensor]) -> None:
        call.kernel[launch.grid](**{name: argument(name, value, tensors) for name, value in given.items()})

    size = sum(tensor.nbytes for tensor in subject.before.values())
    copies = [_allocate(subject) for _ in range(max(FEWEST_CALLS, min(MOST_CALLS, ROTATED_BYTES // size)))]
    contenders = {"triton": by_triton, "tilecast": lambda tensors: kernel(**tensors, **scalars)}
    return {name: _time(contender, copies, subject) for name, contender in contenders.items()}


def _time(
    call: Callable[[dict[str, torch.Tensor]], object], copies: list[dict[str, torch.Tensor]], subject: Subject
) -> float:
    def restore(names: Any) -> None:
        for tensors in copies:
            for name in names:
                without_repeats(tensors[name]).copy_(
                    subject.before[name][tuple(map(slice, without_repeats(tensors[name]).shape))]
                )

    graph, times = torch.cuda.CUDAGraph(), []
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.stream(timing.stream()):
        restore(subject.before)
        call(copies[0])
        graph.capture_begin()
        for tensors in copies:
            call(tensors)
        graph.capture_end()
        for _ in range(REPLAYS + 1):
            restore(subject.operator.written)
            torch.cuda._sleep(timing.HEAD_START_CYCLES)
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) * 1000 / len(copies))
    return statistics.median(times[1:])
