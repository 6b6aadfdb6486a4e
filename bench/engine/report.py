"""The results of an engine's run as Markdown."""

import statistics
from collections.abc import Iterable
from typing import Any

_LEAST_SHARE = 0.003  # Of a step. Smaller kernels are added up in one row.


def markdown(results: dict[str, Any]) -> str:
    records = results["batches"]
    sections = [f"# Decode steps on {results['device']}", _code(results["plan"]), _steps(records)]
    if _first(records)["hidden"]:
        sections.append(_hidden(records))
    if "check" in results:
        sections.append(_code(results["check"]))
    if all(record.get("kernels_a_layer") for record in records.values()):
        sections.append(_counts(records))
    for variant in _first(records).get("kernel_us", ()):
        sections.append(_kernels(records, variant))
    return "\n\n".join(sections) + "\n"


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    titles = list(header)
    lines: list[Iterable[object]] = [titles, ["---", *["---:"] * (len(titles) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _steps(records: dict[int, Any]) -> str:
    stock, *others = _first(records)["step_us"]
    times = [record["step_us"] for record in records.values()]
    rows = [[f"{name}, µs", *(f"{statistics.median(each[name]):.0f}" for each in times)] for name in (stock, *others)]
    for name in others:
        rows.append([f"{name}, times faster", *(f"{_speed_up(each[stock], each[name]):.3f}" for each in times)])
    return table(["Requests", *records], rows)


def _speed_up(before: list[float], after: list[float]) -> float:
    """Round by round, since the contexts grow."""
    return statistics.median(slow / fast for slow, fast in zip(before, after, strict=True))


def _hidden(records: dict[int, Any]) -> str:
    rows = []
    for name in _first(records)["hidden"]:
        found = [record["hidden"][name] for record in records.values()]
        rows.append([name, *(f"{each['rows']}, {each['norm']:.2%}" for each in found)])
    return table(["Final hidden states that differ: rows, share of the norm", *records], rows)


def _counts(records: dict[int, Any]) -> str:
    counts = [record["kernels_a_layer"] for record in records.values()]
    rows = [[name, *(f"{each[name]:.1f}" for each in counts)] for name in counts[0]]
    return table(["Kernels in the model's graph, for each layer", *records], rows)


def _kernels(records: dict[int, Any], variant: str) -> str:
    columns = [record["kernel_us"][variant] for record in records.values()]
    shares: dict[str, float] = {}
    for column in columns:
        for name, time in column.items():
            shares[name] = max(shares.get(name, 0), time / sum(column.values()))
    shown = sorted((name for name in shares if shares[name] >= _LEAST_SHARE), key=lambda name: -shares[name])
    groups = {name: [name] for name in shown} | {"Others": list(shares.keys() - shown), "All": list(shares)}
    rows = [[title, *(_share(column, names) for column in columns)] for title, names in groups.items()]
    return table([f"Kernels with {variant}, µs a step", *records], rows)


def _share(column: dict[str, float], names: list[str]) -> str:
    time = sum(column.get(name, 0) for name in names)
    return f"{time:.0f} ({time / sum(column.values()):.1%})"


def _first(records: dict[int, Any]) -> Any:
    return next(iter(records.values()))


def _code(text: str) -> str:
    return f"```\n{text}\n```"
