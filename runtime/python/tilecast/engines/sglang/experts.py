"""The experts of SGLang's MoE layers, through `moe_experts`. Its models call their gates and routers themselves.

Its Triton experts all end in one function. A call is served if a layer declared those very experts at the start.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.batch_invariant_ops import is_batch_invariant_mode_enabled

from tilecast.engines.experts import Experts
from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.calls import Call, compare, compute, experts_of, runner_settings


class ServedExperts:
    def __init__(self, session: Session, dtype: torch.dtype) -> None:
        self.session, self.dtype = session, dtype
        self.most_tokens: dict[Experts, int] = {}
        self.stored: list[Any] = []  # The layers that four_bit.py took as they were loaded.
        self.has_others = False  # Some layer stays with SGLang, and the log has said why.

    def add(self, layer: Any) -> None:
        if stored := getattr(layer.quant_method, "tilecast_experts", None):
            self.stored.append(stored)
            self.session.serve("moe", "experts", [stored.experts.need()], "any batch")
            return
        try:
            hooks.EXPERTS.find()
            require(not is_batch_invariant_mode_enabled(), "batch invariance needs the same kernels for every batch")
            experts = experts_of(declared_call(layer), layer.moe_runner_config.top_k, self.dtype)
            most = self.most_tokens[experts] = experts.most_tokens(self.session.settings, layer.num_experts)
        except UnservedError as reason:
            self.has_others = True
            self.session.leave("moe", "experts", str(reason))
            return
        self.session.serve("moe", "experts", [experts.need()], f"up to {most} tokens")

    def install(self) -> None:
        for stored in self.stored:
            stored.session, stored.kernel = self.session, self.session.kernels[stored.experts.need()]
        if self.most_tokens:
            hooks.wrap(hooks.EXPERTS, functools.partial(self._run, inspect.signature(hooks.EXPERTS.find())))

    def _run(self, signature: inspect.Signature, stock: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        theirs = functools.partial(stock, *arguments, **keywords)
        if not self.session.active:
            return theirs()
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        call, hidden, ids = bound.arguments, bound.arguments["hidden_states"], bound.arguments["topk_ids"]
        try:
            experts = experts_of(call, ids.shape[1], hidden.dtype)
            require(experts in self.most_tokens, f"no layer declared {experts}")
        except UnservedError as reason:
            if not self.has_others:
                self.session.decline("experts", str(reason))
            return theirs()
        if not 0 < len(hidden) <= self.most_tokens[experts]:
            return theirs()

        kernel = self.session.kernels[experts.need()]
        if self.session.checking:
            compare(self.session, kernel, call, functools.partial(stock, **call | {"inplace": False}), experts.is_fp8)
        return compute(kernel, call)


def declared_call(layer: Any) -> Call:
    """What the layer will pass, as far as `experts_of` reads it."""
    reason = getattr(layer.quant_method, "tilecast_reason", "")
    require(not reason, reason)
    require(layer.runner_backend.is_triton(), f"they are {layer.runner_backend.value}'s")
    try:
        given = layer.quant_method.get_triton_quant_info(layer)
    except (AttributeError, NotImplementedError) as error:
        raise UnservedError(f"they are {type(layer.quant_method).__name__}") from error
    renamed = {"w1": given.w13_weight, "w2": given.w2_weight, "w1_scale": given.w13_scale, "b1": given.b13}
    return runner_settings(layer) | vars(given) | renamed | {"w1_zp": given.w13_zp}
