"""vLLM's routers: subclasses that can hand their work to tilecast, and what each computes."""

import contextlib
import pkgutil
from collections.abc import Callable
from typing import Any

import torch
from vllm.model_executor.custom_op import maybe_get_oot_by_class
from vllm.model_executor.layers.fused_moe.router.base_router import get_moe_padding_mask

from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.routing import Routing
from tilecast.engines.vllm import hooks

Tensor = torch.Tensor

_GROUPED_EPSILON = 1e-20
_IMAGE_SENTINELS = 5  # Image tokens have this many consecutive ids.


class ServedRouter:
    """Mixed into each of vLLM's routers. It changes nothing until the plugin sets `served_by`."""

    served_by: Callable[..., tuple[Tensor, Tensor]] | None = None

    def _compute_routing(self, *arguments: Any, **keywords: Any) -> Any:
        stock = super()._compute_routing  # type: ignore[misc]
        if self.served_by is None:
            return stock(*arguments, **keywords)
        return self.served_by(stock, *arguments, **keywords)


def register() -> None:
    """A router that has changed, or that another plugin has taken, stays as it is. `routing_of` then says why."""
    for hook in hooks.ROUTERS:
        with contextlib.suppress(UnservedError):
            hook.find()
            stock = pkgutil.resolve_name(hook.owner)
            if maybe_get_oot_by_class(stock) is stock:
                stock.register_oot(type(f"Tilecast{stock.__name__}", (ServedRouter, stock), {}))


def routing_of(layer: Any) -> Routing:
    router = layer.router
    for hook in hooks.ROUTERS:
        if hook.owner.endswith(f":{type(router).__name__}"):
            hook.find()
    require(isinstance(router, ServedRouter), f"the router is {type(router).__name__}")

    experts = layer.moe_config.num_logical_experts
    bias, table = _bias(router), getattr(router, hooks.HASH_TABLE, None)
    wants_wide_ids = layer.routed_experts.quant_method.topk_indices_dtype == torch.int64
    common: dict[str, Any] = {
        "experts": experts,
        "topk": router.top_k,
        "scoring": router.scoring_func,
        "renormalize": router.renormalize,
        "bias_dtype": None if bias is None else bias.dtype,
        "id_dtype": torch.int64 if wants_wide_ids else torch.int32,
    }
    if hasattr(router, "num_expert_group"):
        groups = router.num_expert_group
        if groups < experts and experts % groups == 0:
            epsilon = 0.0 if bias is None else _GROUPED_EPSILON
            return Routing(**common, groups=groups, topk_groups=router.topk_group, epsilon=epsilon)
        require(bias is not None, "vLLM ignores this router's groups, scoring function and scale")
        return Routing(**common)

    if table is not None or _has_image_bias(router):
        require(router.scoring_func == "sqrtsoftplus", f"it routes by token id, with {router.scoring_func}")
    if _has_image_bias(router):
        require(table is None, "image tokens bypass the hash table")
        require(bias is not None and bias.dtype == router.bias_vl.dtype, "the biases of text and images differ in kind")
    shared = getattr(router, "num_fused_shared_experts", 0)
    require(not shared or router.global_num_experts == experts, "shared experts come after redundant ones")
    return Routing(
        **common,
        shared_experts=shared,
        table_dtype=None if table is None else table.dtype,
        has_image_bias=_has_image_bias(router),
    )


def arguments_of(router: Any, routing: Routing, tokens: int, token_ids: Tensor | None) -> dict[str, Any]:
    """Those of `moe_route` besides the logits. They are read at each call, since vLLM can reload weights."""
    arguments = {
        "bias": _bias(router),
        "scale": float(getattr(router, "routed_scaling_factor", 1)),
        "shared_weight": float(getattr(router, "shared_expert_weight", 1)),
        "is_padding": get_moe_padding_mask(tokens),
    }
    if token_ids is not None and (routing.table_dtype or routing.has_image_bias):
        arguments["token_ids"] = token_ids[:tokens].to(routing.token_ids_dtype).contiguous()
    if routing.table_dtype:
        arguments["table"] = getattr(router, hooks.HASH_TABLE).data
    if routing.has_image_bias:
        arguments["image_bias"] = router.bias_vl.data
        arguments["first_image_id"] = router.image_sentinel_lo
        arguments["last_image_id"] = router.image_sentinel_lo + _IMAGE_SENTINELS - 1
    return arguments


def _bias(router: Any) -> Tensor | None:
    """Routing by a hash table ignores it."""
    bias = getattr(router, "e_score_correction_bias", None)
    return None if bias is None or getattr(router, hooks.HASH_TABLE, None) is not None else bias.data


def _has_image_bias(router: Any) -> bool:
    return router.bias_vl is not None and router.image_sentinel_lo > 0
