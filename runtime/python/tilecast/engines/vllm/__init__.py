"""The plugin for vLLM: when in a worker's life each step happens."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any

import vllm

from tilecast.engines.hooks import UnservedError, require, require_tested
from tilecast.engines.settings import Settings
from tilecast.engines.vllm import hooks

_log = logging.getLogger("vllm.tilecast")  # Under vLLM's logger, for its format and its level.


def register(settings: Settings) -> None:
    """Runs in each of vLLM's processes. Only those that turn out to be workers import more."""
    enter_worker = functools.cache(lambda: _or_warn(_enter_worker, settings))

    def init_device(original: Callable[..., Any], wrapper: Any) -> Any:
        enter_worker()
        return original(wrapper)

    def wait_for_worker() -> None:
        require_tested("vLLM", vllm.__version__, hooks.TESTED)
        hooks.INIT_DEVICE.wrap(init_device)

    _or_warn(wait_for_worker)


def _or_warn(step: Callable[..., None], *arguments: Any) -> None:
    try:
        step(*arguments)
    except UnservedError as reason:
        _log.warning("tilecast replaces nothing: %s", reason)


def _enter_worker(settings: Settings) -> None:
    from vllm.distributed.parallel_state import is_global_first_rank
    from vllm.platforms import current_platform

    from tilecast.engines.session import Session
    from tilecast.engines.vllm import four_bit, routers

    is_supported = current_platform.is_cuda() and current_platform.has_device_capability(80)
    require(is_supported, "it needs an NVIDIA GPU from sm_80 on")

    def initialize_cache(original: Callable[..., Any], runner: Any, *arguments: Any, **keywords: Any) -> Any:
        """Now the layers have their weights and their caches, and no graph has been captured."""
        result = original(runner, *arguments, **keywords)
        if not hasattr(runner, "tilecast"):
            runner.tilecast = session = Session("vLLM", settings, _log)
            session.start(__name__, runner)
            has_own_layers = is_global_first_rank() or runner.use_pp
            _log.log(logging.INFO if has_own_layers else logging.DEBUG, "%s", session.describe())
        return result

    def warm_up(original: Callable[..., Any], worker: Any) -> Any:
        result = original(worker)
        if hasattr(worker.model_runner, "tilecast"):
            worker.model_runner.tilecast.begin_check()
        return result

    hooks.WARM_UP.wrap(warm_up)
    hooks.INITIALIZE_CACHE.wrap(initialize_cache)
    if "moe" in settings.parts:
        routers.register()
        with contextlib.suppress(UnservedError):  # The table then says whose the experts are.
            four_bit.register(settings)
