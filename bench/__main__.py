"""The benchmark's command line."""

import argparse
import fnmatch
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import report
from bench.engine.command import add_commands as add_engine_commands


def _fetch(options: argparse.Namespace) -> int:
    from bench.measure import PEERS
    from bench.peers import four_bit, release, vllm_wheel

    for python in {"{}.{}".format(*sys.version_info), *options.python}:
        release.fetch_tvm_ffi(python)
    vllm_wheel.fetch()
    four_bit.fetch()
    status = 0
    for peer in PEERS:
        try:
            peer.RELEASE.fetch()
            peer.compile_all()
        except (release.MissingPeerError, subprocess.CalledProcessError) as error:
            print(f"{peer.RELEASE.title} is incomplete: {error}", file=sys.stderr)
            status = 1
    print(f"an offline host needs {release.KIT}")
    return status


def _run(options: argparse.Namespace) -> int:
    from bench.measure import all_tables, measure

    tables = all_tables()
    for pattern in options.tables:
        if not fnmatch.filter([table.name for table in tables], pattern):
            options.fail(f"no table is named {pattern}; there are {', '.join(table.name for table in tables)}")
    chosen = [table for table in tables if any(fnmatch.fnmatch(table.name, pattern) for pattern in options.tables)]
    results = measure(chosen, lambda name: name.startswith(tuple(options.only or [""])), timed=not options.check)
    return _write(results, options.output)


def _merge(options: argparse.Namespace) -> int:
    runs = [json.loads(path.read_text()) for path in options.files]
    if len({run["device"] for run in runs}) > 1:
        options.fail("these results come from different devices")
    tables = {table["name"]: table for run in runs for table in run["tables"]}
    for pattern in options.tables:
        if not fnmatch.filter(tables, pattern):
            options.fail(f"no table is named {pattern}; there are {', '.join(tables)}")
    chosen = {name: tables[name] for pattern in options.tables for name in fnmatch.filter(tables, pattern)}
    versions = {name: version for run in runs for name, version in run["versions"].items()}
    return _write(runs[-1] | {"versions": versions, "tables": list(chosen.values())}, options.output)


def _host(_options: argparse.Namespace) -> int:
    from bench.host import markdown

    print(markdown())
    return 0


def _generator(_options: argparse.Namespace) -> int:
    from bench.generator import markdown

    print(markdown())
    return 0


def _write(results: dict[str, Any], folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (folder / "results.md").write_text(report.markdown(results))
    print(report.markdown(results))
    if any("floor" in table["rows"] for table in results["tables"]):
        try:
            report.plot(results, folder / "results.png")
        except ImportError as error:
            print(f"no plot: {error}", file=sys.stderr)
    failures = report.failures(results)
    if failures:
        print(f"error: tilecast is missing or wrong in {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Times tilecast beside its peers.")
    parser.set_defaults(fail=parser.error)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fetch = commands.add_parser("fetch", help="download the peers, and compile their CUDA code for sm_90a")
    fetch.add_argument("--python", action="append", default=[], help="also for a host with this version, such as 3.12")
    fetch.set_defaults(action=_fetch)

    run = commands.add_parser("run", help="check and time tilecast, the peers and the floor")
    run.add_argument("tables", nargs="*", default=["*"], help="names or patterns, such as route or 'mask_*'")
    run.add_argument("--only", action="append", metavar="NAME", help="only contenders whose names start so")
    run.add_argument("--check", action="store_true", help="check the results, and time nothing")
    run.set_defaults(action=_run)

    merge = commands.add_parser("merge", help="join several runs; a later table replaces an earlier one")
    merge.add_argument("files", nargs="+", type=Path, metavar="RESULTS.json")
    merge.add_argument("--tables", nargs="+", default=["*"], metavar="NAME", help="only these, in this order")
    merge.set_defaults(action=_merge)

    for command in (run, merge):
        command.add_argument("-o", "--output", type=Path, default=Path("build/bench"), help="default: %(default)s")
    add_engine_commands(commands.add_parser("engine", help="time and check tilecast inside vLLM or SGLang"))
    commands.add_parser("host", help="time a call from Python").set_defaults(action=_host)
    commands.add_parser("generator", help="time builds of growing size").set_defaults(action=_generator)
    return parser


if __name__ == "__main__":
    parsed = _parser().parse_args()
    sys.exit(parsed.action(parsed))
