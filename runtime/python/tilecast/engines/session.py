"""A plugin's state for one loaded model: what it serves, with which kernels, and the table that says so."""

import collections
import contextlib
import importlib.util
import logging
import time
from collections.abc import Iterator
from typing import Any

import torch

import tilecast
from tilecast.engines import text
from tilecast.engines.check import Check
from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.kernels import Kernels, Need
from tilecast.engines.settings import PARTS, Settings


class Session:
    def __init__(self, engine: str, settings: Settings, log: logging.Logger) -> None:
        self.engine, self.settings, self.log = engine, settings, log
        self.kernels = Kernels(settings.bundle)
        self.enabled = True  # A benchmark turns this off, and then gets the engine's own kernels.
        self.serves_experts = True  # Or only this, and gets the engine's experts after tilecast's routing.
        self.serves_attention = True  # Or this, and gets the engine's attention, projections and norms.
        self.check: Check | None = None
        self.start_seconds = 0.0
        # The number of layers for each (part, work, who does it, note).
        self.plan: collections.Counter[tuple[str, str, str, str]] = collections.Counter()
        self.needs: list[Need] = []
        self.declined: set[str] = set()

    def serve(self, part: str, work: str, needs: list[Need], note: str = "") -> None:
        self.needs += needs
        self.plan[part, work, "tilecast", note] += 1

    def leave(self, part: str, work: str, reason: str) -> None:
        self.plan[part, work, self.engine, reason] += 1

    @contextlib.contextmanager
    def attempt(self, part: str, work: str) -> Iterator[None]:
        """An `UnservedError` inside leaves this work with the engine."""
        try:
            yield
        except UnservedError as reason:
            self.leave(part, work, str(reason))

    def start(self, package: str, runner: Any) -> None:
        """The package has a module for each part, whose `plan` reads the engine's layers and declares what it serves.

        The function that `plan` returns puts the part in place, once all kernels are loaded.
        """
        started = time.perf_counter()
        installers = []
        for part in PARTS:
            if part not in self.settings.parts:
                self.leave(part, "all", "not in TILECAST_KERNELS")
                continue
            with self.attempt(part, "all"):
                module = f"{package}.{part}"
                require(importlib.util.find_spec(module), f"the plugin for {self.engine} does not have it")
                installers.append(importlib.import_module(module).plan(self, runner))
        self.kernels.load(self.needs)
        for install in installers:
            install()
        self.start_seconds = time.perf_counter() - started

    def describe(self) -> str:
        rows = [(part, work, layers, who, note) for (part, work, who, note), layers in self.plan.items()]
        lines = text.table([("part", "work", "layers", "runs in", "note"), *rows])
        if self.needs:
            lines += ["", *self.kernels.spec()]
        return text.message(f"tilecast {tilecast.__version__} took {self.start_seconds:.2f} s to start:", lines)

    def begin_check(self) -> None:
        """After the engine's warm-up, whose tensors say nothing about the model."""
        if self.settings.check:
            self.check = Check(self.engine, self.log)

    @property
    def active(self) -> bool:
        """Code that torch.compile traces keeps the engine's kernels, since the engine caches what it compiles."""
        return not torch.compiler.is_compiling() and self.enabled

    @contextlib.contextmanager
    def disabled(self) -> Iterator[None]:
        """For a check of several steps, in each of which the engine must use its own kernel."""
        self.enabled = False
        try:
            yield
        finally:
            self.enabled = True

    @property
    def checking(self) -> Check | None:
        return self.check if self.check and not is_capturing() else None

    def decline(self, work: str, reason: str) -> None:
        """For a call that differs from what the layer declared at the start."""
        if work not in self.declined:
            self.declined.add(work)
            self.log.warning("tilecast leaves some calls of %s to %s: %s", work, self.engine, reason)


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
