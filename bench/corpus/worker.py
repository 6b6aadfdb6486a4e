"""One of the processes that share the recipes."""

import dataclasses
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from bench.corpus import liger, sglang, trial, vllm, vllm_layers  # noqa: F401  Importing them lists their recipes.

LONGEST_WAIT = 600


class Settings(NamedTuple):
    tokens: int
    timed: bool
    keep: bool
    output: Path
    scratch: Path


@contextmanager
def _noting(errors: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        errors[name] = traceback.format_exc(limit=-4)


def _gpu_works() -> bool:
    """After a fault a process cannot use it again, and must leave the other recipes to the others."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def work(number: int, recipes: Any, quiet: Any, turn: Any, settings: Settings) -> None:
    """Captures and checks beside the other workers, and then times alone."""
    os.environ["TRITON_CACHE_DIR"] = os.environ.get("TRITON_CACHE_DIR") or str(settings.scratch / f"triton{number}")
    start = time.monotonic()
    torch.set_default_device("cuda")
    trial.prepare_triton()
    trials: list[trial.Trial] = []
    errors: dict[str, str] = {}

    def save() -> None:
        results = [dataclasses.asdict(result) for each in trials for result in each.results()]
        part = {"results": results, "errors": errors, "device": torch.cuda.get_device_name()}
        (settings.scratch / f"{number}.json").write_text(json.dumps(part))

    for name in iter(recipes.get, None):
        trials.append(trial.Trial(name, settings.output / name))
        with _noting(errors, name):
            trials[-1].run(settings.tokens)
        with _noting(errors, f"{name} (build)"):
            trials[-1].build()
        trials[-1].time_compilations()
        trials[-1].check()
        if not settings.keep:
            trials[-1].drop_right_samples()
        save()
        print(f"{name}: checked after {time.monotonic() - start:.0f} s", file=sys.stderr)
        if name in errors and not _gpu_works():
            break
    quiet.wait(LONGEST_WAIT)
    with turn:
        for each in trials if settings.timed else []:
            with _noting(errors, f"{each.recipe} (timing)"):
                each.time()
        save()
        torch.cuda.empty_cache()
