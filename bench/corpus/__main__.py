"""The corpus's command line."""

import argparse
import fnmatch
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import triton

from bench.corpus import summary, trial, worker
from bench.corpus.projects import PROJECTS
from bench.corpus.recipe import RECIPES, SLOW

SPAWN = multiprocessing.get_context("spawn")
SIGNATURES = Path(__file__).with_name("signatures.json")  # As `run` writes it.
DEFINED = ("-D", "HAS_TRITON=True", "-D", "TRITON3=True")  # vLLM asks the drivers, and Triton for its version.


def _run(options: argparse.Namespace) -> int:
    names = [name for name in RECIPES if any(fnmatch.fnmatch(name, pattern) for pattern in options.recipes)]
    if not names:
        options.fail(f"no such recipe; there are {', '.join(RECIPES)}")
    if options.output.exists() and any(options.output.iterdir()):
        options.fail(f"{options.output} is not empty")
    count, recipes = min(options.jobs, len(names)), SPAWN.SimpleQueue()
    for name in [*sorted(names, key=lambda name: RECIPES[name] not in SLOW), *[None] * count]:
        recipes.put(name)
    with tempfile.TemporaryDirectory() as scratch:
        settings = worker.Settings(options.tokens, not options.check, options.keep, options.output, Path(scratch))
        shared = (recipes, SPAWN.Barrier(count), SPAWN.Lock(), settings)
        workers = [SPAWN.Process(target=worker.work, args=(number, *shared)) for number in range(count)]
        for process in workers:
            process.start()
        for process in workers:
            process.join()
        parts = [json.loads(path.read_text()) for path in settings.scratch.glob("*.json")]
    if not parts:
        options.fail("no worker finished a recipe")
    run = {
        "version": 1,
        "device": parts[0]["device"],
        "triton": triton.__version__,
        "tokens": options.tokens,
        "complete": len(names) == len(RECIPES),
        "corpus": [kernel for project in PROJECTS for kernel in project.kernels()],
        "results": sorted((row for part in parts for row in part["results"]), key=lambda row: row["kernel"]),
        "errors": {name: error for part in parts for name, error in part["errors"].items()},
    }
    (options.output / "results.json").write_text(json.dumps(run, indent=1) + "\n")
    (options.output / SIGNATURES.name).write_text(_signatures(run["results"]))
    (options.output / "results.md").write_text(summary.markdown(run))
    print(summary.markdown(run))
    failed = run["errors"] or any(process.exitcode for process in workers)
    return int(bool(failed) or any(row["status"] == "wrong" for part in parts for row in part["results"]))


def _signatures(results: list[dict[str, Any]]) -> str:
    """What it takes to compile the kernels without a GPU, one a line."""
    keys = ("kernel", "recipe", "operator", "status", "warps", "signature")
    rows = [json.dumps({key: row[key] for key in keys}) for row in results if row["signature"]]
    return '{"results": [\n' + ",\n".join(rows) + "\n]}\n"


def _fetch(_options: argparse.Namespace) -> int:
    for project in PROJECTS:
        project.fetch()
        print(f"{project.title} {project.version}: {len(list(project.kernels()))} kernels in {project.kit}")
    return 0


def _originals(options: argparse.Namespace) -> int:
    """A capture holds only what a kernel reaches. This compiles the files as they are, within their packages."""
    results = [trial.Result(**row) for row in json.loads(options.results.read_text())["results"]]
    chosen = {
        f"{result.recipe}.{result.operator}": result
        for result in results
        if result.signature and result.status != "refused"
    }
    sources, refused = {project.package: project.sources for project in PROJECTS}, 0
    for name, result in chosen.items():
        *module, function = result.kernel.split(".")
        root = sources[module[0]]
        path = root.joinpath(*module).with_suffix(".py")
        output = options.ptx and options.ptx / f"{name}.ptx"
        done = trial.compile_file(path, function, result, "-I", root, *DEFINED, output=output)
        if done.returncode:
            refused += 1
            print(f"{result.kernel}: {summary.cause(done.stdout)}")
    print(f"{len(chosen) - refused} of {len(chosen)} compile from their own files")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.corpus", description="Runs other projects' Triton kernels.")
    parser.set_defaults(fail=parser.error)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("fetch", help="download the pinned releases").set_defaults(action=_fetch)

    run = commands.add_parser("run", help="capture, build, check and time on a GPU")
    run.add_argument("recipes", nargs="*", default=["*"], help="names or patterns, such as 'liger.*'")
    run.add_argument("--tokens", type=int, default=1024, help="a multiple of 16; default: %(default)s")
    run.add_argument("--check", action="store_true", help="time no calls")
    run.add_argument("--keep", action="store_true", help="keep the samples that pass, not only the others")
    run.add_argument("-j", "--jobs", type=int, default=os.cpu_count(), help="processes; default: one a core")
    run.add_argument("-o", "--output", type=Path, default=Path("build/corpus"), help="default: %(default)s")
    run.set_defaults(action=_run)

    originals = commands.add_parser("originals", help="compile a run's kernels from the releases' own files")
    originals.add_argument("results", type=Path, metavar="RESULTS.json", nargs="?", default=SIGNATURES)
    originals.add_argument("--ptx", type=Path, metavar="FOLDER", help="keep the PTX in this folder, which must exist")
    originals.set_defaults(action=_originals)
    return parser


if __name__ == "__main__":
    parsed = _parser().parse_args()
    sys.exit(parsed.action(parsed))
