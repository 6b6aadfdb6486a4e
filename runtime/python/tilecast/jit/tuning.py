"""`autotune`, `heuristics` and `Config`, with Triton's arguments and attributes."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tilecast.capture.dialects import python_function
from tilecast.capture.writes import written_parameters
from tilecast.errors import ArgumentError, BuildError
from tilecast.jit.compiled import CompiledKernel
from tilecast.jit.function import UNBUILT, JITFunction, KernelInterface
from tilecast.jit.memory import launch_device, underlying
from tilecast.jit.timing import median_ms

Hook = Callable[..., Any]


@dataclass
class Config:
    """One of an autotuner's candidates. `pre_hook` gets the arguments by name before each of its launches."""

    kwargs: dict[str, Any]
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    pre_hook: Hook | None = None

    def all_kwargs(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")}
        return self.kwargs | {name: value for name, value in options.items() if value is not None}

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.all_kwargs().items())))

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())


def innermost(layer: Any) -> JITFunction | None:
    """Our kernel under any decorators, if there is one."""
    while layer is not None and not isinstance(layer, JITFunction):
        layer = getattr(layer, "fn", None)
    return layer


def _kernel_under(layer: Any, decorator: str) -> JITFunction:
    kernel = innermost(layer)
    if not kernel:
        raise ArgumentError(f"@tilecast.{decorator} goes above @tilecast.jit, but {layer!r} has none")
    return kernel


class Heuristics(KernelInterface):
    def __init__(self, fn: Any, values: Mapping[str, Hook]) -> None:
        self.fn, self.values = fn, values
        kernel = _kernel_under(fn, "heuristics")
        self.base_fn, self.arg_names = kernel.fn, kernel.arg_names

    def run(self, /, *arguments: Any, **keywords: Any) -> Any:
        named = dict(zip(self.arg_names, arguments, strict=False))
        for name, heuristic in self.values.items():
            keywords[name] = heuristic(named | keywords)
        return self.fn.run(*arguments, **keywords)


def _tensors_in(value: Any) -> Iterator[Any]:
    """PyTorch's, without their history, and with no element twice."""
    if isinstance(value, tuple):
        yield from (tensor for item in value for tensor in _tensors_in(item))
    elif hasattr(value, "block_shape"):
        yield from _tensors_in(value.base)
    elif isinstance(tensor := underlying(value), sys.modules["torch"].Tensor):
        yield tensor.data[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def _copy_of(tensor: Any) -> Any:
    try:
        return tensor.clone()
    except sys.modules["torch"].OutOfMemoryError:
        return tensor.cpu()


def _attempt_build(compiled: CompiledKernel) -> BuildError | None:
    try:
        compiled.build()
    except BuildError as error:
        return error
    return None


class Autotuner(KernelInterface):
    """`warmup`, `rep`, `use_cuda_graph` and `cache_results` have no effect."""

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Hook | None = None,
        post_hook: Hook | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: Any = None,
        rep: Any = None,
        use_cuda_graph: bool = False,
        do_bench: Hook | None = None,
        cache_results: bool = False,
    ) -> None:
        self._kernel = _kernel_under(fn, "autotune")
        self.fn, self.base_fn, self.arg_names = fn, self._kernel.fn, self._kernel.arg_names
        self.configs, self.keys = list(configs) or [Config({})], list(key)
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.pre_hook, self.post_hook, self._do_bench = pre_hook, post_hook, do_bench
        self._pruning = prune_configs_by or {}
        self.cache: dict[tuple[Any, ...], Any] = {}
        self.configs_timings: dict[Any, Any] = {}
        self.nargs: dict[str, Any] = {}  # The latest positional arguments, while a call is in progress.

    def run(self, /, *arguments: Any, **keywords: Any) -> Any:
        named = dict(zip(self.arg_names, arguments))  # noqa: B905
        config = self.configs[0]
        if len(self.configs) > 1:
            given = named | keywords
            key = (*[given.get(name) for name in self.keys], *[getattr(each, "dtype", None) for each in given.values()])
            config = self.cache.get(key) or self.cache.setdefault(key, self._choose(arguments, keywords, named))
        self.best_config, self.nargs = config, named
        try:
            return self._run_with(config, arguments, keywords, named)
        finally:
            self.nargs = {}

    def _run_with(self, config: Any, arguments: Any, keywords: dict[str, Any], named: dict[str, Any]) -> Any:
        settings = config.all_kwargs()
        if not settings.keys().isdisjoint(keywords):
            both = ", ".join(settings.keys() & keywords.keys())
            raise ArgumentError(f"{self.base_fn.__name__}: the autotuner chooses {both}, so a call cannot give it")
        if config.pre_hook:
            config.pre_hook(named | keywords | settings)
        return self.fn.run(*arguments, **keywords, **settings)

    def prune_configs(self, keywords: dict[str, Any], named: dict[str, Any] | None = None) -> list[Any]:
        named = self.nargs if named is None else named
        prune, model = self._pruning.get("early_config_prune"), self._pruning.get("perf_model")
        configs = list(prune(self.configs, named, **keywords) if prune else self.configs)
        if not configs:
            raise ArgumentError(f"{self.base_fn.__name__}: early_config_prune left no configuration")
        if not model:
            return configs
        kept = self._pruning.get("top_k", 1.0)
        count = int(len(self.configs) * kept) if isinstance(kept, float) else kept
        return sorted(configs, key=lambda config: model(**named, **keywords, **config.all_kwargs()))[: max(count, 1)]

    def warmup(self, /, *arguments: Any, **keywords: Any) -> list[Any]:
        configs = self.prune_configs(keywords, dict(zip(self.arg_names, arguments, strict=False)))
        return [self.fn.warmup(*arguments, **keywords, **config.all_kwargs()) for config in configs]

    def _choose(self, arguments: Any, keywords: dict[str, Any], named: dict[str, Any]) -> Any:
        """A configuration that does not build is passed over. The simulator has no clock, so it takes the first."""
        configs = self.prune_configs(keywords, named)
        unbuilt = (self._run_with(config, arguments, keywords | {"warmup": UNBUILT}, named) for config in configs)
        is_timed = len(configs) > 1 and (self._do_bench or launch_device() == "cuda")
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            failures = []
            for failure in (pool.map if is_timed else map)(_attempt_build, unbuilt):
                failures.append(failure)
                if not failure and not is_timed:
                    break
        usable = [config for config, failure in zip(configs, failures, strict=False) if not failure]
        if not usable:
            raise next(filter(None, failures))
        best = self._fastest(usable, arguments, keywords, named) if is_timed else usable[0]
        self._reset(named | keywords | best.all_kwargs(), reset_only=True)
        return best

    def _reset(self, given: dict[str, Any], **how: bool) -> None:
        if self.pre_hook:
            self.pre_hook(given, **how)
            return
        for name in self.reset_to_zero:
            tensor = underlying(given[name])
            if hasattr(tensor, "zero_"):
                tensor.zero_()
            elif tensor is not None:
                tensor.fill(0)

    @contextlib.contextmanager
    def _restoring(self, given: dict[str, Any]) -> Iterator[Callable[[], None]]:
        """Trials leave no trace in a tensor that the kernel may write. The function restores `restore_value` alone."""
        names = {*written_parameters(python_function(self._kernel), given), *self.restore_value}
        names = names if "torch" in sys.modules else set()
        saved = [(name, tensor, _copy_of(tensor)) for name in names for tensor in _tensors_in(given[name])]

        def restore(wanted: Any) -> None:
            for name, tensor, copy in saved:
                if name in wanted:
                    tensor.copy_(copy)

        try:
            yield functools.partial(restore, self.restore_value)
        finally:
            restore(names)

    def _fastest(self, configs: list[Any], arguments: Any, keywords: dict[str, Any], named: dict[str, Any]) -> Any:
        if launch_device() == "cuda" and sys.modules["torch"].cuda.is_current_stream_capturing():
            raise BuildError(
                f"{self.base_fn.__name__} would be tuned while a CUDA graph is being captured: call it first"
            )

        def trial(config: Any, restore: Callable[[], None]) -> None:
            given = named | keywords | config.all_kwargs()
            self._reset(given)
            self._run_with(config, arguments, keywords | {"warmup": False}, named)
            if self.post_hook:
                self.post_hook(given, exception=None)
            restore()

        bench = functools.partial(self._do_bench, quantiles=(0.5, 0.2, 0.8)) if self._do_bench else median_ms
        with self._restoring(named | keywords) as restore:
            times = [bench(functools.partial(trial, config, restore)) for config in configs]
        self.configs_timings = dict(zip(configs, times, strict=True))
        return configs[times.index(min(times))]


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    **options: Any,
) -> Callable[[Any], Autotuner]:
    """Launches with the fastest of `configs`, which it finds anew for each value of the arguments named in `key`."""
    return lambda fn: Autotuner(
        fn, configs, key, reset_to_zero, restore_value, prune_configs_by=prune_configs_by, **options
    )


def heuristics(values: Mapping[str, Hook]) -> Callable[[Any], Heuristics]:
    """Computes each named argument by its function, from a dictionary of the others."""
    return lambda fn: Heuristics(fn, values)
