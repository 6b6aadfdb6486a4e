"""A pytest plugin that runs one share of Triton's tests with `tilecast.jit` for `triton.jit`, and logs each verdict."""

import collections
import hashlib
import json
import linecache
import re
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

import tilecast
from tilecast.jit.function import JITFunction

# A statement that reads the compiler's output or state, or the words of its error.
_INTERNAL = re.compile(r"\.asm\b|\bptx\b|found_fma|found_ex2|\bh\.(name|metadata)|exc_info|str\(e\b|__cause__|ttgir")


def _pretend_hopper() -> None:
    """On the simulator, the tests' questions about the GPU get an H100's answers."""
    target = GPUTarget("cuda", 90, 32)
    answers = {"get_current_target": lambda: target, "get_current_device": lambda: 0}
    limits = SimpleNamespace(get_device_properties=lambda _gpu: {"max_shared_mem": 232448})
    triton.runtime.driver.set_active(SimpleNamespace(utils=limits, **answers))
    vars(torch.cuda).update(get_device_capability=lambda *_gpu: (9, 0), get_device_name=lambda *_gpu: "H100")


def _statement(frame: traceback.FrameSummary) -> str:
    lines = range(frame.lineno or 0, (frame.end_lineno or 0) + 1)
    return "".join(linecache.getline(frame.filename, line) for line in lines)


def verdict_of(error: BaseException | None, path: Path) -> str:
    if error is None:
        return "passed"
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        return "skipped"
    if isinstance(error, tilecast.BuildError | tilecast.ArgumentError) and "internal" not in str(error):
        return "refused"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    statement = _statement(frames[-1]) if frames else ""
    if "DID NOT RAISE" in str(error) or 'err_msg != ""' in statement:
        return "accepted"
    reads_internals = _INTERNAL.search(statement) and not isinstance(error, tilecast.Error)
    return "internals" if reads_internals or "Regex pattern did not match" in str(error) else "failed"


def _in_rounds(items: list[Any], most: int) -> list[Any]:
    """One case of every function, then a second, and so on, so that a run that is cut short is a fair sample."""
    functions = collections.defaultdict(list)
    for item in sorted(items, key=lambda item: hashlib.sha256(item.name.encode()).digest()):
        functions[item.path, item.originalname].append(item)
    ranked = [(rank, item) for cases in functions.values() for rank, item in enumerate(cases[:most])]
    return [item for _rank, item in sorted(ranked, key=lambda pair: pair[0])]


class Share:
    def __init__(self, log: Path, index: int, count: int, most: int, deadline: float) -> None:
        self.log, self.index, self.count, self.most, self.deadline = log, index, count, most, deadline
        self.must_restart = False
        triton.jit, triton.JITFunction = tilecast.jit, JITFunction
        if not torch.cuda.is_available():
            _pretend_hopper()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        (self.log.parent / "collected").write_text(str(len(items)))
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        done = {json.loads(line)["test"] for line in lines}
        items[:] = [item for item in _in_rounds(items, self.most)[self.index :: self.count] if item.name not in done]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        return "", "", ""

    def _write(self, item: Any, verdict: str, detail: str = "", seconds: float = 0) -> None:
        with self.log.open("a") as log:
            print(json.dumps({"test": item.name, "verdict": verdict, "detail": detail, "seconds": seconds}), file=log)

    def pytest_runtest_setup(self, item: Any) -> None:
        if time.time() > self.deadline or self.must_restart:
            pytest.exit("stopped")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        """The report that pytest gets is empty, since making one of a failure takes longer than most tests."""
        error = call.excinfo.value if call.excinfo else None
        if call.when == "call" and torch.cuda.is_initialized():
            try:
                torch.cuda.synchronize()
            except RuntimeError as fault:  # The context is lost with it.
                error, self.must_restart = fault, True
        if call.when == "call" or (call.when == "setup" and error):
            frames = traceback.extract_tb(error.__traceback__) if error else []
            lines = [frame.lineno for frame in frames if frame.filename == str(item.path)]
            detail = f"line {lines[-1:]}: {type(error).__name__}: {str(error).strip()[:400]}" if error else ""
            self._write(item, verdict_of(error, item.path), detail, round(call.duration, 2))
        outcome: Any = "failed" if error and call.when == "setup" else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, "", call.when)
