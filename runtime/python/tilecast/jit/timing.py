"""Times a launch on the GPU, as Triton's autotuner does: the median of runs that each begin with a cold L2."""

import statistics
import sys
from collections.abc import Callable

_FLUSHED_BYTES = 256 << 20
_FEWEST_RUNS, _MOST_RUNS = 5, 100
_BUDGET_MS = 10.0  # For one configuration's runs, with their flushes.


def median_ms(run: Callable[[], object]) -> float:
    torch = sys.modules["torch"]
    # Clearing it also keeps the GPU busy while the host queues the launch, so that the host's time is not counted.
    filler = torch.empty(_FLUSHED_BYTES, dtype=torch.int8, device="cuda")

    def timed(count: int) -> tuple[list[float], float]:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        for start, end in events:
            filler.zero_()
            start.record()
            run()
            end.record()
        events[-1][1].synchronize()
        return [start.elapsed_time(end) for start, end in events], events[0][0].elapsed_time(events[-1][1]) / count

    run()
    times, period = timed(_FEWEST_RUNS)
    further = min(int(_BUDGET_MS / max(period, 1e-3)), _MOST_RUNS) - _FEWEST_RUNS
    return statistics.median(times + (timed(further)[0] if further > 0 else []))
