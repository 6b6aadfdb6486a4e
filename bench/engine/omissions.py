"""Lets an engine run without the packages that a site leaves out, and on an older PyTorch than it pins.

A site holds a copy of this file as sitecustomize.py, so that each of the engine's processes gets it. It is no part of
tilecast, and an installed engine needs none of it.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import types
from typing import Any


class _Unused(type):
    """A name from an absent package. It can be a base class or an annotation, and nothing else."""

    def __getattr__(cls, name: str) -> type:
        return _unused(f"{cls.__name__}.{name}")

    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> dict[str, str]:
        return {"type": "any"}

    def __call__(cls, *_arguments: Any, **_keywords: Any) -> Any:
        if cls.__name__.startswith("xgrammar.structural_tag."):  # vLLM describes some grammars as it is imported.
            return cls
        raise RuntimeError(f"{cls.__name__} was left out of this site")


def _unused(path: str) -> type:
    if path.endswith("__"):
        raise AttributeError(path)
    return _Unused(path, (), {})


class _AbsentPackages(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """The last of the finders, so a package that is installed is the real one."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def find_spec(self, fullname: str, *_where: Any, **_keywords: Any) -> importlib.machinery.ModuleSpec | None:
        is_absent = fullname.partition(".")[0] in self.names
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True) if is_absent else None

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _unused(f"{module.__name__}.{name}")


def adapt_vllm() -> None:
    """One of vLLM's general plugins."""
    import torch
    from torch.fx.passes import split_module

    if not hasattr(torch.accelerator, "empty_host_cache"):
        vars(torch.accelerator)["empty_host_cache"] = lambda: None
    split = split_module.split_module
    if "tuple_return" not in inspect.signature(split).parameters:  # vLLM handles either kind of result.

        def split_without(*arguments: Any, **keywords: Any) -> Any:
            keywords.pop("tuple_return", None)
            return split(*arguments, **keywords)

        vars(split_module)["split_module"] = split_without
    if not importlib.util.find_spec("cutlass"):
        _go_without_cute_dsl()


def _go_without_cute_dsl() -> None:
    """vLLM takes it for granted in an fp32 gate above 32 tokens, and in a Blackwell kernel that V3.2 imports."""
    from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear

    GateLinear.allow_bf16x3_router_gemm = property(lambda _self: False, lambda _self, _value: None)
    kernel = types.ModuleType("vllm.models.deepseek_v32.nvidia.ops.fused_q_cutedsl")
    vars(kernel).update(fused_q_cutedsl=None, is_fused_q_cutedsl_supported=lambda *_given, **_named: False)
    sys.modules[kernel.__name__] = kernel


sys.meta_path.append(_AbsentPackages(os.environ.get("TILECAST_ABSENT_PACKAGES", "").split()))
