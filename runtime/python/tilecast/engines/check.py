"""The self-check: runs tilecast and the engine on the same live tensors, and logs their differences and times."""

import atexit
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from tilecast.engines import text
from tilecast.engines.differences import Differences

_SECONDS_BETWEEN_REPORTS = 10
_TIMED_CALLS = 10
_HEAD_START_CYCLES = 40_000_000  # About 20 ms, in which the host queues all the timed calls.


@dataclass
class Tally:
    calls: int = 0
    rows: int = 0
    close: int = 0
    different: int = 0
    error: float = 0.0
    # Microseconds of tilecast and of the engine, by the number of rows.
    times: dict[int, tuple[float, float]] = field(default_factory=dict)


class Check:
    def __init__(self, engine: str, log: logging.Logger) -> None:
        self.engine, self.log = engine, log
        self.tallies: dict[str, Tally] = {}
        self._reported_at = time.monotonic()
        self._has_news = False
        atexit.register(self.report)

    def compare(
        self,
        work: str,
        ours: Callable[[], Any],
        theirs: Callable[[], Any],
        differences: Callable[[Any, Any], Differences],
    ) -> None:
        """Both functions may be called many times, so they must not change what they read."""
        our_result = ours()
        found = differences(our_result, theirs())
        rows = len(found.different)
        tally = self.tallies.setdefault(work, Tally())
        tally.calls += 1
        tally.rows += rows
        tally.different += int(found.different.sum())
        tally.close += int((found.inexact & ~found.different).sum())
        tally.error = max(tally.error, found.error)
        is_new_size = all(rows.bit_length() != timed.bit_length() for timed in tally.times)
        if found.different.is_cuda and rows and is_new_size:
            tally.times[rows] = microseconds(ours), microseconds(theirs)
        self._has_news = True
        if time.monotonic() - self._reported_at > _SECONDS_BETWEEN_REPORTS:
            self.report()

    def describe(self) -> str:
        times = f"rows: microseconds in tilecast / {self.engine}"
        rows: list[tuple[object, ...]] = [("work", "calls", "rows", "same", "close", "different", "error", times)]
        for work, tally in self.tallies.items():
            same = tally.rows - tally.close - tally.different
            timed = ", ".join(f"{size}: {a:.1f} / {b:.1f}" for size, (a, b) in sorted(tally.times.items()))
            rows.append(
                (work, tally.calls, tally.rows, same, tally.close, tally.different, f"{tally.error:.1e}", timed)
            )
        return text.message("tilecast's self-check so far:", text.table(rows))

    def report(self) -> None:
        if self._has_news:
            is_wrong = any(tally.different for tally in self.tallies.values())
            self.log.log(logging.WARNING if is_wrong else logging.INFO, "%s", self.describe())
        self._reported_at, self._has_news = time.monotonic(), False


def microseconds(call: Callable[[], Any]) -> float:
    """The GPU is kept busy while the calls are queued, so that the host's time stays out."""
    call()
    best = math.inf
    for _ in range(3):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_HEAD_START_CYCLES)
        start.record()
        for _ in range(_TIMED_CALLS):
            call()
        end.record()
        end.synchronize()
        best = min(best, start.elapsed_time(end) * 1000 / _TIMED_CALLS)
    return best
