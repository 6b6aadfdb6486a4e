"""Routing and alignment in SGLang's MoE layers.

SGLang masks and remaps the ids in place between the two steps, so they stay two calls. Its routers all end in one of
two gates, whose arguments say what to compute. A call is served if a layer declared that very routing at the start.

SGLang chains its router, its alignment and its experts by dependent launch, so their replacements use that too.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.eplb.expert_location import get_global_expert_location_metadata
from sglang.srt.layers.dp_attention import is_dp_attention_enabled
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.hash_topk import HashTopK
from sglang.srt.layers.moe.topk import TopK, TopKOutputFormat, has_per_rank_fused_shared_slots

from tilecast.engines import differences
from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.routing import Routing, align_need
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.experts import ServedExperts

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    layers = [module for module in runner.model.modules() if isinstance(module, TopK | HashTopK | FusedMoE)]
    require(layers, "the model has none of SGLang's MoE layers")
    moe = _Moe(session, runner.dtype)
    for layer in layers:
        if isinstance(layer, FusedMoE):
            moe.experts.add(layer)
            with session.attempt("moe", "alignment"):
                moe.add_experts(layer)
    for layer in layers:
        if not isinstance(layer, FusedMoE):
            with session.attempt("moe", "routing"):
                moe.add_router(layer)
    return moe.install


class _Moe:
    def __init__(self, session: Session, dtype: torch.dtype) -> None:
        self.session = session
        self.experts = ServedExperts(session, dtype)
        self.logit_dtypes = [each for each in dict.fromkeys([torch.float32, dtype]) if each in FLOATS]
        self.routers: dict[tuple[Routing, torch.dtype], Need] = {}
        self.aligners: dict[int, Need] = {}  # By the number of experts.
        self.expert_counts: dict[int, int] = {}  # Columns of logits, by layer.

    def add_experts(self, layer: Any) -> None:
        placement = get_global_expert_location_metadata()  # With load balancing, the layer counts redundant experts.
        self.expert_counts[layer.layer_id] = placement.num_logical_experts if placement else layer.num_experts
        if layer.quant_config is not None:
            self.session.leave("moe", "quantisation", "SGLang's experts quantise their own input")
        hooks.ALIGN.find()
        need = self.aligners[layer.num_local_experts] = align_need(layer.num_local_experts, "sglang").chained()
        self.session.serve("moe", "alignment", [need], "apart, if the experts ask for it")

    def add_router(self, layer: Any) -> None:
        hooks.GATE.find()
        hooks.WARP_GATE.find()
        routing = declared_routing(layer, self.expert_counts)
        routings = [routing]
        if layer.topk_config.use_grouped_topk:  # Some paths widen the bias first.
            routings.append(dataclasses.replace(routing, bias_dtype=torch.float32))
        if is_dp_attention_enabled() and routing.scoring != "softmax":  # Only some batches say which rows are real.
            routings += [dataclasses.replace(each, data_parallel=True) for each in routings]
        needs = {
            (each, dtype): each.need("moe_route", dtype).chained() for each in routings for dtype in self.logit_dtypes
        }
        self.routers |= needs
        self.session.serve("moe", "routing", list(needs.values()))

    def install(self) -> None:
        self.experts.install()
        if self.routers:
            for hook in (hooks.GATE, hooks.WARP_GATE):
                hooks.wrap(hook, functools.partial(self._route, inspect.signature(hook.find())))
        if self.aligners:
            hooks.wrap(hooks.ALIGN, self._align)

    def _route(self, signature: inspect.Signature, stock: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        theirs = functools.partial(stock, *arguments, **keywords)
        if not self.session.active:
            return theirs()
        call = signature.bind(*arguments, **keywords)
        call.apply_defaults()
        logits, bias = call.arguments["scores"], call.arguments["bias"]
        try:
            routing = _called_routing(call.arguments)
            require((routing, logits.dtype) in self.routers, f"no layer declared {routing} for {logits.dtype}")
        except UnservedError as reason:
            self.session.decline("routing", str(reason))
            return theirs()
        kernel = self.session.kernels[self.routers[routing, logits.dtype]]
        ours = functools.partial(kernel, logits, bias, **_scalars_and_padding(call.arguments))
        if (check := self.session.checking) and len(logits):
            keys = differences.routing_keys(logits, routing.scoring, bias)
            check.compare("routing", ours, theirs, lambda a, b: differences.of_routes(a, b, keys))
        return ours()

    def _align(
        self,
        stock: Callable[..., Any],
        topk_ids: Tensor,
        block_size: int,
        num_experts: int,
        ignore_invalid_expert: bool = False,
        **options: bool,
    ) -> Any:
        """Unused blocks are always labelled -1, as `pad_expert_ids` asks."""
        theirs = functools.partial(stock, topk_ids, block_size, num_experts, ignore_invalid_expert, **options)
        if not self.session.active:
            return theirs()
        is_usual = topk_ids.dtype == torch.int32 and topk_ids.ndim == 2 and topk_ids.is_contiguous()
        if num_experts not in self.aligners or not is_usual or options.get("return_inactive_prefix_count"):
            self.session.decline(
                "alignment", f"they have {num_experts} experts and {topk_ids.dtype} ids, and {options}"
            )
            return theirs()

        def ours() -> Any:
            count = topk_ids.numel()
            capacity = count + min(count, num_experts + 1) * (block_size - 1)
            capacity += -capacity % 4  # As SGLang's, for readers that take four at a time.
            outputs = tuple(topk_ids.new_empty(size) for size in (capacity, -(-capacity // block_size), 1))
            scalars = {"block": block_size, "num_experts": num_experts, "ignore_invalid": ignore_invalid_expert}
            return self.session.kernels[self.aligners[num_experts]](topk_ids, **scalars, out=outputs)

        if (check := self.session.checking) and len(topk_ids):
            check.compare("alignment", ours, theirs, lambda a, b: differences.of_alignments(a, b, topk_ids, block_size))
        return ours()


def declared_routing(layer: Any, expert_counts: dict[int, int]) -> Routing:
    """What `select_experts` will ask of the gate."""
    require(type(layer) is TopK, f"the router is {type(layer).__name__}")
    config = layer.topk_config
    bias = config.correction_bias
    require(config.output_format != TopKOutputFormat.BYPASSED, "the experts' kernel does its own routing")
    require(config.custom_routing_function is None, "the model has its own routing function")
    require(not config.fused_gate_packed_ids, "the experts take packed ids")
    require(bias is not None or not config.use_grouped_topk, "SGLang routes groups without a bias in PyTorch")
    require(bias is not None or layer.layer_id in expert_counts, "no layer says how many experts there are")
    scoring = "sigmoid" if config.use_grouped_topk else config.scoring_func
    has_bias = scoring != "softmax"
    require(bias is not None or not has_bias, f"there is no bias for {scoring}")
    shared = config.num_shared_topk_slots
    require(has_bias or not shared, "shared experts are fused into a softmax")
    groups = config.num_expert_group if config.use_grouped_topk else 1
    return Routing(
        experts=expert_counts[layer.layer_id] if bias is None else len(bias),
        topk=config.top_k - shared,
        scoring=scoring,
        renormalize=bool(config.renormalize),
        bias_dtype=bias.dtype if has_bias else None,
        groups=groups,
        topk_groups=config.topk_group if groups > 1 else 1,
        shared_experts=0 if has_per_rank_fused_shared_slots(shared) else shared,
    )


def _called_routing(call: dict[str, Any]) -> Routing:
    logits, bias, groups = call["scores"], call["bias"], max(call["num_expert_group"], 1)
    scoring, shared = call["scoring_func"].lower(), call["num_fused_shared_experts"]
    require(logits.stride(1) == 1 and (bias is None or bias.is_contiguous()), "the logits or the bias are strided")
    require(call["input_ids"] is None and call["packed_out"] is None, "they take token ids, or give packed ids")
    is_plain = bias is None and groups == 1
    require(not call.get("moe_softcapping") and (scoring != "softmax" or is_plain), "the softmax is not a plain one")
    return Routing(
        experts=logits.shape[1],
        topk=call["topk"] - shared,
        scoring=scoring,
        renormalize=bool(call["renormalize"]),
        bias_dtype=None if bias is None else bias.dtype,
        groups=groups,
        topk_groups=call["topk_group"] if groups > 1 else 1,
        epsilon=float(call["renormalize_epsilon"]),
        shared_experts=shared,
        data_parallel=call["dp_real_rows"] is not None,
    )


def _scalars_and_padding(call: dict[str, Any]) -> dict[str, Any]:
    """Where SGLang scales the sum of all experts later, the shared ones must come out as 1."""
    factor = 1.0 if call["routed_scaling_factor"] is None else float(call["routed_scaling_factor"])
    scales_now, valid = call["apply_routed_scaling_factor_on_output"], call["num_token_non_padded"]
    return {
        "scale": factor if scales_now else 1.0,
        "shared_weight": 1.0 if scales_now or not call["num_fused_shared_experts"] else 1 / factor,
        "valid_tokens": None if valid is None else valid.reshape(1).int(),
        "rank_tokens": None if call["dp_real_rows"] is None else call["dp_real_rows"].int(),
    }
