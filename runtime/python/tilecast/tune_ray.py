"""Spreads `tilecast tune` over the GPUs of a Ray cluster, with one shard at a time on each GPU.

    python -m tilecast.tune_ray SPEC [--address ADDRESS] [--shards N] [OPTIONS OF tilecast tune]

Every node needs the package, and the spec and its operators at the same paths. Logs travel through Ray.
"""

import argparse
import ctypes
import logging
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tilecast.command import executable
from tilecast.errors import BuildError

# More shards than GPUs even out their lengths, and a lost worker then costs less.
SHARDS_PER_WORKER = 2
RETRIES = 3
PR_SET_PDEATHSIG = 1


def _end_with_parent() -> None:
    """Keeps the sweep of a lost worker from disturbing the timings of the next one on its GPU."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def measure_shard(folder: str, arguments: list[str], known: bytes) -> tuple[bytes, str | None]:
    """Runs on a worker. Resumes from the `known` log, and returns the longer log and any error."""
    # The file has no name, so a lost worker leaves nothing behind.
    with tempfile.TemporaryFile() as log:
        log.write(known)
        log.flush()
        done = subprocess.run(
            [executable(), "tune", *arguments, "--log", f"/proc/self/fd/{log.fileno()}"],
            pass_fds=[log.fileno()],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
            preexec_fn=_end_with_parent,
        )
        if done.returncode < 0:
            raise ChildProcessError(f"tilecast tune was ended by signal {-done.returncode}")
        log.seek(0)
        return log.read(), done.stderr.strip() if done.returncode else None


def _parse(words: list[str] | None) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="python -m tilecast.tune_ray",
        description="Tunes a spec on a Ray cluster. Options not listed here go to `tilecast tune`.",
        allow_abbrev=False,
    )
    parser.add_argument("spec", type=Path)
    parser.add_argument("--address", help="of the cluster (default: RAY_ADDRESS, else a local one)")
    parser.add_argument("--shards", type=int, help=f"how many parts to make (default: {SHARDS_PER_WORKER} a GPU)")
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda", help="sim takes one worker a core")
    parser.add_argument("--log", type=Path, help="as for `tilecast tune`")
    options, others = parser.parse_known_args(words)
    if options.shards is not None and options.shards < 1:
        parser.error("--shards must be at least 1")
    return options, others


def _keep(path: Path, log: bytes) -> None:
    temporary = path.with_suffix(".tmp")
    temporary.write_bytes(log)
    temporary.replace(path)


def _measure(options: argparse.Namespace, others: list[str]) -> list[Path]:
    """Returns the shards' logs, which are kept beside the spec as they arrive so that a second run resumes."""
    import ray

    on_gpus = options.device == "cuda"
    workers = int(ray.cluster_resources().get("GPU" if on_gpus else "CPU", 0))
    if not workers:
        raise BuildError("the cluster has no GPU; --device sim runs on its cores")
    count = options.shards or SHARDS_PER_WORKER * workers
    folder = options.spec.with_suffix(".tuning")
    folder.mkdir(exist_ok=True)
    paths = [folder / f"shard-{index}-of-{count}.jsonl" for index in range(count)]
    task = ray.remote(num_gpus=int(on_gpus), max_retries=RETRIES, retry_exceptions=[ChildProcessError])(measure_shard)
    waiting = {}
    for index, path in enumerate(paths):
        arguments = [str(options.spec), *others, "--device", options.device, "--shard", f"{index}/{count}"]
        waiting[task.remote(os.getcwd(), arguments, path.read_bytes() if path.exists() else b"")] = path
    while waiting:
        (finished,), _ = ray.wait(list(waiting))
        log, error = ray.get(finished)
        _keep(waiting.pop(finished), log)
        if error is not None:
            raise BuildError(f"a shard failed:\n{error}")
        print(f"{count - len(waiting)} of {count} shards are done", file=sys.stderr)
    return paths


def main(words: list[str] | None = None) -> int:
    options, others = _parse(words)
    try:
        import ray
    except ImportError:
        sys.exit("error: this needs Ray: pip install ray")
    try:
        ray.init(address=options.address, logging_level=logging.WARNING)
    except Exception as error:  # Ray raises nothing narrower when a node does not come up.
        sys.exit(f"error: Ray did not start: {error}")
    try:
        command = executable()
        logs = _measure(options, others)
    except (BuildError, OSError, ray.exceptions.RayError) as error:
        sys.exit(f"error: {error}")
    finally:
        ray.shutdown()
    own_log = ["--log", options.log] if options.log else []
    merge = [command, "tune", options.spec, *others, *own_log, "--device", options.device, "--merge", *logs]
    return subprocess.run(merge, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
