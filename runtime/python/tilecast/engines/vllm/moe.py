"""Routing, alignment and quantisation in vLLM's MoE layers.

vLLM does these in three places: the router, the step that prepares the input, and the experts. Where nothing changes
the ids in between, the router launches `moe_route_align` for all three, and the later two collect their results. Each
first makes sure that it is asked for just what was computed, and otherwise lets vLLM do the work.

experts.py takes over for the batches whose experts tilecast computes too.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size
from vllm.model_executor.layers.fused_moe.prepare_finalize.no_dp_ep import MoEPrepareAndFinalizeNoDPEPModular
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.utils.deep_gemm import is_deep_gemm_e8m0_used

from tilecast.engines import differences
from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.routing import Routing, align_need
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks, routers
from tilecast.engines.vllm.experts import ServedExperts
from tilecast.engines.vllm.layers import modules

Tensor = torch.Tensor

_GROUP = 128  # Columns that share a scale.


class _Assignment(NamedTuple):
    """What the experts ask of the alignment, besides the ids and the expert map."""

    block: int
    num_experts: int
    ignore_invalid: bool


class _Aligned(NamedTuple):
    ids: Tensor
    expert_map: Tensor | None
    assignment: _Assignment
    result: tuple[Tensor, ...]


class _Quantised(NamedTuple):
    hidden: Tensor
    config: Any
    result: tuple[Tensor, ...]


class _Pending(threading.local):
    """Results on their way from the router to the later steps. Overlapped batches each run on a thread."""

    aligned: _Aligned | None = None
    quantised: _Quantised | None = None


@dataclass
class _Layer:
    runner: Any  # vLLM's MoERunner.
    routing: Routing
    kernels: dict[torch.dtype, Need] = field(default_factory=dict)  # By the dtype of the logits.
    aligns: bool = False
    quantises: bool = False
    routing_alone: "_Layer | None" = None  # For the batches whose experts are tilecast's, which align by themselves.

    @property
    def experts(self) -> Any:
        return self.runner.routed_experts.quant_method.moe_kernel.fused_experts


def plan(session: Session, runner: Any) -> Callable[[], None]:
    layers = [module for module in modules(runner) if isinstance(module, MoERunner)]
    require(layers, "the model has none of vLLM's fused MoE layers")
    has_lora = runner.lora_config is not None
    moe = _Moe(session, has_lora, ServedExperts(session, modules(runner), has_lora))
    for layer in layers:
        moe.add(layer)
    return moe.install


class _Moe:
    def __init__(self, session: Session, has_lora: bool, experts: ServedExperts) -> None:
        self.session, self.has_lora, self.experts = session, has_lora, experts
        self.layers: list[_Layer] = []
        self.aligners: dict[int, Need] = {}  # By the number of experts.
        self.pending = _Pending()
        self.expert_config: Callable[..., Any]

    def add(self, runner: Any) -> None:
        if runner.is_monolithic:
            self.session.leave("moe", "all", "the experts' kernel does its own routing")
            return
        self.experts.add(runner)
        unfused = "vLLM routes"
        with self.session.attempt("moe", "routing"):
            layer = _Layer(runner, routers.routing_of(runner))
            self.layers.append(layer)
            try:
                self._add_fused(layer)
                return
            except UnservedError as reason:
                unfused = str(reason)
            layer.kernels = _routers(layer)
            self.session.serve("moe", "routing", list(layer.kernels.values()))
        with self.session.attempt("moe", "alignment"):
            self._add_aligner(runner, unfused)
        if getattr(runner.routed_experts.quant_method.moe_quant_config, "quant_dtype", None):
            self.session.leave("moe", "quantisation", unfused)

    def _add_fused(self, layer: _Layer) -> None:
        runner, held = layer.runner, layer.runner.routed_experts
        kernel = held.quant_method.moe_kernel
        require(type(runner) is MoERunner and type(held) is RoutedExperts, "the model has its own MoE layer")
        require(runner.router.eplb_state is None, "load balancing remaps the ids after routing")
        require(not self.has_lora, "LoRA aligns the ids in its own way")
        require(kernel is not None, f"the experts are {type(held.quant_method).__name__}")
        require(type(kernel.prepare_finalize) is MoEPrepareAndFinalizeNoDPEPModular, "ranks exchange the tokens")
        require(type(kernel.fused_experts) is TritonExperts, f"the experts are {type(kernel.fused_experts).__name__}")
        config = layer.experts.quant_config
        has_one_scale = config.quant_dtype and not config.block_shape and not config.per_act_token_quant
        require(held.expert_map is None or not has_one_scale, "one scale covers the tokens of all ranks")
        hooks.ASSIGN.find()
        self.expert_config = hooks.EXPERT_CONFIG.find()

        layer.aligns = True
        constants: dict[str, Any] = {"convention": "vllm", "quantize": False}
        if config.quant_dtype:
            with self.session.attempt("moe", "quantisation"):
                _require_group_quantisation(layer)
                layer.quantises = True
                constants |= {"quantize": True, "scale_format": "ue8m0" if is_deep_gemm_e8m0_used() else "f32"}
        for dtype in _logit_dtypes(runner):
            layer.kernels[dtype] = layer.routing.need("moe_route_align", dtype, **constants)
        work = "routing, alignment, quantisation" if layer.quantises else "routing, alignment"
        needs = list(layer.kernels.values())
        if self.experts.is_apart(runner):
            layer.routing_alone = _Layer(runner, layer.routing, _routers(layer))
            needs += layer.routing_alone.kernels.values()
        self.session.serve("moe", work, needs, "in one call")

    def _add_aligner(self, runner: Any, unfused: str) -> None:
        hooks.ALIGN.find()
        held = runner.routed_experts
        experts = max(held.global_num_experts, held.local_num_experts)
        need = self.aligners[experts] = align_need(experts, "vllm")
        self.session.serve("moe", "alignment", [need], f"apart, if the experts ask for it: {unfused}")

    def install(self) -> None:
        self.experts.install()
        for layer in self.layers:
            layer.runner.router.served_by = functools.partial(self._route, layer)
        if any(layer.aligns for layer in self.layers):
            hooks.ASSIGN.wrap(self._assign)
        if any(layer.quantises for layer in self.layers):
            hooks.QUANTIZE.wrap(self._quantise)
        if self.aligners:
            hooks.ALIGN.wrap(self._align)

    def _route(
        self,
        layer: _Layer,
        stock: Callable[..., Any],
        hidden_states: Tensor,
        router_logits: Tensor,
        indices_type: torch.dtype | None,
        *,
        input_ids: Tensor | None = None,
    ) -> Any:
        theirs = functools.partial(stock, hidden_states, router_logits, indices_type, input_ids=input_ids)
        if not self.session.active:
            return theirs()
        self.pending.aligned = self.pending.quantised = None
        tokens, experts = router_logits.shape
        if layer.routing_alone and self.experts.takes(layer.runner, tokens):
            layer = layer.routing_alone
        need = layer.kernels.get(router_logits.dtype)
        if need is None or experts != layer.routing.experts:
            self.session.decline("routing", f"the logits are {router_logits.dtype} with {experts} columns")
            return theirs()
        if tokens == 0:
            return theirs()

        arguments = routers.arguments_of(layer.runner.router, layer.routing, tokens, input_ids)
        if layer.aligns:
            assignment = self._expected_assignment(layer, hidden_states)
            arguments |= assignment._asdict() | {"expert_map": layer.runner.routed_experts.expert_map}
        if layer.quantises:
            arguments["hidden"] = _with_dense_rows(hidden_states)
        ours = functools.partial(self.session.kernels[need], _with_dense_rows(router_logits), **arguments)
        if self.session.checking:
            self._check_routing(layer, ours, theirs, router_logits, arguments)

        weights, ids, *later = ours()
        if layer.aligns:
            self.pending.aligned = _Aligned(ids, arguments["expert_map"], assignment, tuple(later[:3]))
        if layer.quantises:
            self.pending.quantised = _Quantised(hidden_states, layer.experts.quant_config, tuple(later[3:]))
        return weights, ids.view(torch.uint32) if (indices_type, ids.dtype) == (torch.uint32, torch.int32) else ids

    def _expected_assignment(self, layer: _Layer, hidden: Tensor) -> _Assignment:
        """The experts choose their block after routing. The same look-up gives it now."""
        held, routing, config = layer.runner.routed_experts, layer.routing, layer.experts.quant_config
        chosen = self.expert_config(
            held.w13_weight.shape,
            held.w2_weight.shape,
            routing.topk + routing.shared_experts,
            config.config_name(hidden.dtype),
            len(hidden),
            config.block_shape,
        )
        return _Assignment(
            chosen["BLOCK_SIZE_M"], routing.experts + routing.shared_experts, held.expert_map is not None
        )

    def _quantise(
        self, stock: Callable[..., Any], a1: Tensor, quant_config: Any, defer_input_quant: bool = False
    ) -> Any:
        if self.session.active:
            ready, self.pending.quantised = self.pending.quantised, None
            if ready and ready.hidden is a1 and ready.config is quant_config and not defer_input_quant:
                return ready.result
            if ready:
                self.session.decline("quantisation", "the input or its format changed after routing")
        return stock(a1, quant_config, defer_input_quant)

    def _assign(
        self,
        stock: Callable[..., Any],
        ids: Tensor,
        config: dict[str, int],
        tokens: int,
        topk: int,
        experts: int,
        expert_map: Tensor | None,
        **options: Any,
    ) -> Any:
        if self.session.active:
            ready, self.pending.aligned = self.pending.aligned, None
            asked = _Assignment(config["BLOCK_SIZE_M"], experts, options.get("ignore_invalid_experts", False))
            if ready and ready.ids is ids and ready.expert_map is expert_map and ready.assignment == asked:
                return ready.result
            if ready:
                self.session.decline("alignment", f"the experts asked for other ids, or for {asked}")
        return stock(ids, config, tokens, topk, experts, expert_map, **options)

    def _align(
        self,
        stock: Callable[..., Any],
        ids: Tensor,
        experts: int,
        block: int,
        sorted_ids: Tensor,
        expert_ids: Tensor,
        padded_count: Tensor,
        expert_map: Tensor | None = None,
        scatter_idx: Tensor | None = None,
    ) -> None:
        outputs = sorted_ids, expert_ids, padded_count
        fitting = [most for most in self.aligners if most >= experts] if self.session.active else []
        is_usual = ids.dtype == torch.int32 and ids.ndim == 2 and ids.is_contiguous() and scatter_idx is None
        if not fitting or not is_usual:
            if self.session.active:
                self.session.decline("alignment", f"they have {experts} experts and {ids.dtype} ids, or want an index")
            stock(ids, experts, block, *outputs, expert_map, scatter_idx)
            return

        def ours() -> tuple[Tensor, ...]:
            kernel = self.session.kernels[self.aligners[min(fitting)]]
            ignore = expert_map is not None
            kernel(ids, block=block, num_experts=experts, expert_map=expert_map, ignore_invalid=ignore, out=outputs)
            return outputs

        def theirs() -> tuple[Tensor, ...]:
            own = tuple(torch.empty_like(output) for output in outputs)
            stock(ids, experts, block, *own, expert_map, None)
            return own

        if (check := self.session.checking) and len(ids):
            check.compare("alignment", ours, theirs, lambda a, b: differences.of_alignments(a, b, ids, block))
        ours()

    def _check_routing(
        self,
        layer: _Layer,
        ours: Callable[[], Any],
        theirs: Callable[[], Any],
        logits: Tensor,
        arguments: dict[str, Any],
    ) -> None:
        """vLLM aligns tilecast's ids, so that a tie in routing is not counted twice. Each row times the whole call."""
        check, routing = self.session.checking, layer.routing
        assert check
        keys = differences.routing_keys(logits, routing.scoring, arguments["bias"]) if routing.is_ranked else None
        check.compare("routing", ours, theirs, lambda a, b: differences.of_routes(a[:2], b, keys))
        ids = ours()[1]
        if layer.aligns:
            block, experts, expert_map = (arguments[name] for name in ("block", "num_experts", "expert_map"))
            check.compare(
                "alignment",
                ours,
                lambda: moe_align_block_size(ids, block, experts, expert_map, False, arguments["ignore_invalid"]),
                lambda a, b: differences.of_alignments(a[2:5], b, ids, block),
            )
        if layer.quantises:
            quantise = hooks.QUANTIZE.find()
            check.compare(
                "quantisation",
                ours,
                lambda: quantise(arguments["hidden"], layer.experts.quant_config),
                lambda a, b: differences.of_quantised(a[5:], b, ids[:, 0] >= 0),
            )


def _require_group_quantisation(layer: _Layer) -> None:
    hooks.QUANTIZE.find()
    config, settings = layer.experts.quant_config, layer.runner.moe_config
    in_groups = config.quant_dtype == torch.float8_e4m3fn and config.block_shape and config.block_shape[1] == _GROUP
    require(in_groups and settings.hidden_dim % _GROUP == 0, f"it is not FP8 in groups of {_GROUP}")
    require(settings.in_dtype == torch.bfloat16, f"the activations are {settings.in_dtype}")
    require(not config.is_scale_transposed, "the scales are transposed")
    require(not layer.runner.routed_experts.apply_router_weight_on_input, "the weights scale the input first")
    require(not layer.experts.expects_unquantized_inputs, "the experts quantise their own input")


def _routers(layer: _Layer) -> dict[torch.dtype, Need]:
    return {dtype: layer.routing.need("moe_route", dtype) for dtype in _logit_dtypes(layer.runner)}


def _logit_dtypes(runner: Any) -> list[torch.dtype]:
    """Some models declare one dtype and compute their gate in the other."""
    declared = runner.moe_config.router_logits_dtype, runner.moe_config.in_dtype, torch.float32
    return [dtype for dtype in dict.fromkeys(declared) if dtype in FLOATS]


def _with_dense_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(1) == 1 else tensor.contiguous()
