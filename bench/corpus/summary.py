"""The results as Markdown. A kernel counts as its worst specialisation."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Row = dict[str, Any]
WORST_FIRST = ("wrong", "refused", "built", "right")
SLOW = 1.2


def cause(reason: str) -> str:
    error = re.search(r"error: (.*)", reason)
    return (error[1] if error else reason.strip().partition("\n")[0])[:200]


def _short(kernel: str) -> str:
    parts = kernel.split(".")
    return f"{parts[0]} `{parts[-2]}.{parts[-1]}`"


def _ratios(kernels: dict[str, list[Row]], key: str) -> dict[str, tuple[float, Row]]:
    """Our time over Triton's, for each kernel's slowest specialisation."""
    ratios: dict[str, tuple[float, Row]] = {}
    for kernel, rows in kernels.items():
        for row in rows:
            if (
                len(row[key]) == 2
                and (ratio := row[key]["tilecast"] / row[key]["triton"]) > ratios.get(kernel, (0,))[0]
            ):
                ratios[kernel] = ratio, row
    return ratios


def _counts(corpus: list[str], verdicts: dict[str, Row]) -> Iterator[str]:
    yield "| Project | Kernels | Launched | Right | Refused | Wrong |\n|---|---|---|---|---|---|"
    for project in [*dict.fromkeys(kernel.partition(".")[0] for kernel in corpus), ""]:
        kernels = [kernel for kernel in corpus if kernel.startswith(project)]
        statuses = [verdicts[kernel]["status"] for kernel in kernels if kernel in verdicts]
        counts = [len(kernels), len(statuses), *map(statuses.count, ("right", "refused", "wrong"))]
        yield f"| {project or 'All'} | {' | '.join(map(str, counts))} |"


def _times(kernels: dict[str, list[Row]]) -> Iterator[str]:
    yield "\n| Our time over Triton's | Kernels | Geometric mean | Best | Worst | Above 1.5 |"
    yield "|---|---|---|---|---|---|"
    calls = _ratios(kernels, "call_times")
    groups = {
        "Calls, without `tl.dot`": [ratio for ratio, row in calls.values() if not row["has_dot"]],
        "Calls, with `tl.dot`": [ratio for ratio, row in calls.values() if row["has_dot"]],
        "Source to PTX": [ratio for ratio, _row in _ratios(kernels, "compile_times").values()],
    }
    for title, ratios in groups.items():
        if ratios:
            figures = " | ".join(f"{figure(ratios):.2f}" for figure in (statistics.geometric_mean, min, max))
            yield f"| {title} | {len(ratios)} | {figures} | {sum(ratio > 1.5 for ratio in ratios)} |"
    yield "\n| Slowest | Ratio | tilecast, µs | Triton, µs | `tl.dot` |\n|---|---|---|---|---|"
    for kernel, (ratio, row) in sorted(calls.items(), key=lambda item: -item[1][0]):
        if ratio > SLOW:
            times = f"{row['call_times']['tilecast']:.1f} | {row['call_times']['triton']:.1f}"
            yield f"| {_short(kernel)} | {ratio:.2f} | {times} | {'yes' * row['has_dot']} |"


def markdown(run: dict[str, Any]) -> str:
    kernels: dict[str, list[Row]] = defaultdict(list)
    for row in run["results"]:
        if row["kernel"] in run["corpus"]:
            kernels[row["kernel"]].append(row)
    verdicts = {kernel: min(rows, key=lambda row: WORST_FIRST.index(row["status"])) for kernel, rows in kernels.items()}
    causes = defaultdict(list)
    for kernel in run["corpus"] if run["complete"] else verdicts:
        row = verdicts.get(kernel, {"status": "not launched", "reason": ""})
        if row["status"] not in ("built", "right"):
            causes[row["status"], cause(row["reason"])].append(_short(kernel))
    lines = [f"{run['device']}, Triton {run['triton']}, {run['tokens']} tokens\n"]
    lines += [*_counts(run["corpus"], verdicts), *_times(kernels), "\n| Outcome | Cause | Kernels |\n|---|---|---|"]
    for (status, reason), names in sorted(causes.items(), key=lambda item: -len(item[1])):
        lines.append(f"| {status} | {reason} | {', '.join(names)} |")
    lines += [f"\nThe recipe {name} failed:\n{error}" for name, error in run["errors"].items()]
    return "\n".join(lines) + "\n"
