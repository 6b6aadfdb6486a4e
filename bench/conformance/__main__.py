"""python -m bench.conformance language|tutorials|inductor"""

import argparse
import os
import sys
from pathlib import Path

from bench.conformance import language


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m bench.conformance")
    commands = parser.add_subparsers(dest="command", required=True)
    tests = commands.add_parser("language", help="run test_core.py and test_standard.py through tilecast.jit")
    tests.add_argument("checkout", type=Path, help="Triton's sources, of the installed version")
    tests.add_argument("--results", type=Path, default=Path("build/conformance"), help="the folder for the logs")
    tests.add_argument("--only", default="", help="an expression for pytest's -k")
    tests.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes")
    tests.add_argument("--most", type=int, default=sys.maxsize, help="cases of each test function")
    tests.add_argument("--seconds", type=float, default=float("inf"), help="when to stop")
    lessons = commands.add_parser(
        "tutorials", help="run the tutorials with their decorators changed, and time first calls"
    )
    lessons.add_argument("checkout", type=Path, help="Triton's sources, of the installed version")
    lessons.add_argument("--only", default="", help="a regular expression for their names")
    lessons.add_argument("--whole", action="store_true", help="run their benchmarks too")
    lessons.add_argument("--against-triton", action="store_true", help="run each unchanged as well")
    model = commands.add_parser("inductor", help="capture and check the kernels of a compiled transformer")
    model.add_argument("folder", type=Path, help="a new folder for the capture")
    given = parser.parse_args()
    if given.command == "tutorials":
        from bench.conformance import tutorials

        return tutorials.run(given.checkout, given.only, given.whole, given.against_triton)
    if given.command == "inductor":
        from bench.conformance import inductor

        return inductor.record(given.folder) and inductor.check(given.folder)
    language.run(given.checkout, given.results, given.only, given.jobs, given.most, given.seconds)
    return language.report(given.results)


if __name__ == "__main__":
    sys.exit(not main())
