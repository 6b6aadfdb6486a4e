"""Triton's tests of its language, in several processes, and the count of their verdicts."""

import collections
import json
import multiprocessing
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FILES = ("test_core.py", "test_standard.py")
MEANINGS = {
    "passed": "Passed",
    "refused": "Refused, with the cause named",
    "accepted": "Ran, where Triton gives an error",
    "failed": "Failed otherwise",
    "internals": "Stopped at a check of Triton's generated code, or of its messages' words",
    "skipped": "Skipped by the test itself",
}
_RESTART = 3


def _work(checkout: Path, log: Path, only: str, share: tuple[int, int, int, float]) -> None:
    import pytest
    import torch

    from bench.conformance.plugin import Share

    torch.set_num_threads(1)
    plugin = Share(log, *share)
    files = [str(checkout / "python/test/unit/language" / name) for name in FILES]
    words = [
        "-qq",
        "--disable-warnings",
        "--no-header",
        "-p",
        "no:cacheprovider",
        "--assert=plain",
        "--disable-plugin-autoload",
        "-k",
        only,
    ]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    status = pytest.main([*files, *words, "-c", "/dev/null", f"--rootdir={checkout}", f"--device={device}"], [plugin])
    sys.exit(_RESTART if plugin.must_restart else status not in (0, 1, 2, 5))


def run(checkout: Path, results: Path, only: str, jobs: int, most: int, seconds: float) -> None:
    results.mkdir(parents=True, exist_ok=True)
    for old in results.glob("share*.jsonl"):
        old.unlink()
    deadline = time.time() + seconds

    def supervise(index: int) -> None:
        status: int | None = _RESTART
        while status == _RESTART and time.time() < deadline:
            arguments = checkout.resolve(), results / f"share{index}.jsonl", only, (index, jobs, most, deadline)
            worker = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
            worker.start()
            worker.join(min(deadline - time.time() + 2, 1e6))
            status = worker.exitcode
            worker.kill()
        if status not in (0, _RESTART, None):
            print(f"process {index} ended with status {status}")

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(supervise, range(jobs)))


def report(results: Path) -> bool:
    """Whether nothing failed without being refused."""
    records = [json.loads(line) for log in results.glob("share*.jsonl") for line in log.read_text().splitlines()]
    if not records:
        print("No case was run: none matches, or the time ran out while they were being collected.")
        return False
    causes = collections.defaultdict(list)
    for record in records:
        if record["verdict"] not in ("passed", "skipped"):
            causes[record["verdict"], record["test"].partition("[")[0]].append(record)
    for (verdict, _function), cases in sorted(causes.items()):
        cause = re.sub(r"\S*/", "", " ".join(cases[0]["detail"].split()))
        print(f"{verdict} {len(cases)}, as {cases[0]['test']}: {cause[:240]}")
    counts = collections.Counter(record["verdict"] for record in records)
    print(
        f"\n{len(records)} of {(results / 'collected').read_text()} cases were run.\n\n| Verdict | Cases |\n|---|---|"
    )
    for verdict, meaning in MEANINGS.items():
        print(f"| {meaning} | {counts[verdict]} |")
    of_language = len(records) - counts["skipped"] - counts["internals"]
    print(f"\n{100 * counts['passed'] / max(of_language, 1):.1f} % of the {of_language} that test the language pass.")
    return not counts["failed"]
