"""Results as Markdown tables and as a plot."""

import math
from pathlib import Path
from typing import Any

Results = dict[str, Any]
COLOURS = {
    "tilecast": "#d1495b",
    "vLLM": "#2a9d8f",
    "SGLang": "#edae49",
    "FlashInfer": "#30638e",
    "PyTorch": "#8d96a3",
    "torch.cat": "#8d96a3",
    "DeepGEMM": "#7b4b94",
    "floor": "black",
}


def is_ours(name: str) -> bool:
    return name.startswith("tilecast")


def failures(results: Results) -> list[str]:
    """The tables in which tilecast did not run, or gave a wrong result."""
    return [
        table["name"]
        for table in results["tables"]
        if any(
            is_ours(name) and {"missing", "disagrees"} & cell.keys()
            for name, cells in table["rows"].items()
            for cell in cells
        )
    ]


def markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    heading = (
        f"Microseconds a call on {results['device']}, with {versions}. A figure in brackets is with the programmatic "
        "dependent launch that the kernel asks for."
    )
    return "\n\n".join([heading, *map(_markdown_table, results["tables"])]) + "\n"


def _markdown_table(table: dict[str, Any]) -> str:
    lines = [[table["axis"], *map(str, table["shapes"])], ["---", *["---:"] * len(table["shapes"])]]
    notes = []
    for name, cells in table["rows"].items():
        lines.append([f"floor: {table['floor']}" if name == "floor" else name, *map(_cell_text, cells)])
        reasons = (f"{name} {_VERBS[key]}: {cell[key]}" for cell in cells for key in _VERBS if key in cell)
        notes += list(dict.fromkeys(reasons))
    for name, cells in table["rows"].items():
        if any("extra_bytes" in cell for cell in cells):
            sizes = (f"{cell['extra_bytes'] / 2**20:.1f}" if "extra_bytes" in cell else "" for cell in cells)
            lines.append([f"{name}: peak extra MiB", *sizes])
        if any("error" in cell for cell in cells):
            errors = (f"{cell['error']:.2e}" if "error" in cell else "" for cell in cells)
            lines.append([f"{name}: error against fp64", *errors])
    speedups = [_speedup(table["rows"], column) for column in range(len(table["shapes"]))]
    if any(speedups):
        lines.append(["fastest peer / tilecast", *(f"{ratio:.2f}" if ratio else "" for ratio in speedups)])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"### {table['title']}", grid, "\n".join(f"- {note}" for note in notes)]))


_VERBS = {"missing": "is missing", "disagrees": "disagrees"}


def _figure(microseconds: float) -> str:
    return f"{microseconds:.{2 if microseconds < 10 else 1 if microseconds < 100 else 0}f}"


def _cell_text(cell: dict[str, Any]) -> str:
    if "microseconds" not in cell:
        return next((key for key in _VERBS if key in cell), "agrees")
    dependent = f" ({_figure(cell['dependent_microseconds'])})" if "dependent_microseconds" in cell else ""
    return _figure(cell["microseconds"]) + dependent + (" disagrees" if "disagrees" in cell else "")


def _speedup(rows: dict[str, list[dict[str, Any]]], column: int) -> float | None:
    times = {name: cells[column]["microseconds"] for name, cells in rows.items() if "microseconds" in cells[column]}
    ours = [time for name, time in times.items() if is_ours(name)]
    peers = [time for name, time in times.items() if not is_ours(name) and name != "floor"]
    return min(peers) / ours[0] if ours and peers else None


def plot(results: Results, path: Path) -> None:
    """One panel a table, in the format that the path's ending names."""
    from matplotlib.figure import Figure

    tables = results["tables"]
    columns = min(len(tables), 3)
    rows = math.ceil(len(tables) / columns)
    figure = Figure(figsize=(5 * columns, 3.4 * rows + 0.4), layout="constrained")
    figure.suptitle(f"{results['device']}: microseconds a call, lower is better")
    for index, table in enumerate(tables):
        _plot_table(figure.add_subplot(rows, columns, index + 1), table)
    figure.savefig(path, dpi=80)


def _label_times(axes: Any) -> None:
    """In plain numbers, and between the powers of ten too where those are few."""
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _plot_table(axes: Any, table: dict[str, Any]) -> None:
    ordered = all(isinstance(shape, int) for shape in table["shapes"])
    seen: list[str] = []
    for name, cells in table["rows"].items():
        colour = COLOURS.get(name.split()[0].rstrip(","), "#8c6d46")
        line = ":" if name == "floor" else "-" if colour not in seen else "--"
        marker = "_" if name == "floor" else "os^v"[seen.count(colour) % 4]
        seen.append(colour)
        times = [cell.get("microseconds", math.nan) for cell in cells]
        aside = 0 if ordered else 0.08 * (len(seen) - (len(table["rows"]) + 1) / 2)  # So that no point hides another.
        style = {"color": colour, "linestyle": line if ordered else "", "marker": marker, "markersize": 5}
        axes.plot([column + aside for column in range(len(times))], times, label=name, **style)
    axes.set_xticks(range(len(table["shapes"])), map(str, table["shapes"]), rotation=0 if ordered else 25, fontsize=8)
    axes.set(xlabel=table["axis"], yscale="log")
    _label_times(axes)
    axes.set_title(table["title"], fontsize=9, wrap=True)
    axes.legend(fontsize=7)
    axes.grid(alpha=0.3)
