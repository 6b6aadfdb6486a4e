"""The plugin for SGLang: it starts once the model is loaded, ahead of the first graph."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

import sglang
import torch

from tilecast.engines.hooks import UnservedError, require_tested
from tilecast.engines.session import Session
from tilecast.engines.settings import Settings
from tilecast.targets import TARGETS

TESTED = ("1.0",)

_log = logging.getLogger("sglang.tilecast")


def register(settings: Settings) -> None:
    def init_graphs(original: Callable[..., Any], runner: Any, *arguments: Any, **keywords: Any) -> Any:
        """The hooks know no layer, so a draft model's calls are served wherever they are like the model's."""
        if runner.is_draft_worker or hasattr(runner, "tilecast"):
            return original(runner, *arguments, **keywords)
        is_nvidia = torch.version.cuda and runner.device == "cuda"
        if not is_nvidia or not TARGETS[0].runs_on(*torch.cuda.get_device_capability()):
            _log.warning("tilecast replaces nothing: it needs an NVIDIA GPU from sm_80 on")
            return original(runner, *arguments, **keywords)
        runner.tilecast = session = Session("SGLang", settings, _log)
        session.start(__name__, runner)
        _log.info("%s", session.describe())
        result = original(runner, *arguments, **keywords)
        session.begin_check()
        return result

    try:
        require_tested("SGLang", sglang.__version__, TESTED)
        from tilecast.engines.sglang import hooks

        hooks.wrap(hooks.INIT_GRAPHS, init_graphs)
    except UnservedError as reason:
        _log.warning("tilecast replaces nothing: %s", reason)
        return
    if "moe" in settings.parts and torch.version.cuda:
        from tilecast.engines.sglang import four_bit

        with contextlib.suppress(UnservedError):  # The table then says whose the experts are.
            four_bit.register(settings)
