"""The experts of vLLM's MoE layers: `moe_layer` from the gate to the sum, or `moe_experts` where vLLM must route apart.

Both read the layer's own weights, and borrow the workspace of vLLM's experts. Larger batches stay with vLLM,
except in the layers that four_bit.py took as they were loaded.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from vllm import envs
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.prepare_finalize.naive_dp_ep import MoEPrepareAndFinalizeNaiveDPEPModular
from vllm.model_executor.layers.fused_moe.prepare_finalize.no_dp_ep import MoEPrepareAndFinalizeNoDPEPModular
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.fused_moe.runner.shared_experts import SharedExpertsOrder
from vllm.platforms import current_platform
from vllm.v1.worker.workspace import current_workspace_manager

from tilecast.engines import differences
from tilecast.engines.experts import Experts, Weights
from tilecast.engines.hooks import UnservedError, require, wrapped
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.routing import Routing
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks, routers
from tilecast.engines.vllm.four_bit import StoredExperts, activation_of, stock_output, weights_of

Tensor = torch.Tensor

# These call their gate themselves, and do nothing with its logits but pass them to their experts.
_BLOCKS_WITH_GATES = ("vllm.model_executor.models.minimax_m2.MiniMaxM2MoE",)
_MOST_NORMED_TOKENS = 256


@dataclass
class _Front:
    """The add and the norm before a whole layer, which `moe_layer` does too in a call of `after_norm`."""

    norm: Any
    need: Need
    # During such a call.
    residual: Tensor | None = None
    summed: Tensor | None = None


@dataclass
class _Layer:
    runner: Any  # vLLM's MoERunner.
    experts: Experts
    most_tokens: int
    need: Need
    exchanges: bool  # Ranks exchange tokens between routing and the experts.
    # Of a whole layer.
    gate: Any = None
    routing: Routing | None = None
    front: _Front | None = None
    workspace_bytes: int = 0

    @property
    def twin(self) -> Any:
        return getattr(_kernel_of(self.runner).fused_experts, "twin", None)


class ServedExperts:
    def __init__(self, session: Session, modules: list[Any], has_lora: bool) -> None:
        self.session, self.has_lora = session, has_lora
        self.layers: dict[Any, _Layer] = {}  # By runner.
        blocks = (each for each in modules if f"{type(each).__module__}.{type(each).__name__}" in _BLOCKS_WITH_GATES)
        self.outer_gates = {block.experts: block.gate for block in blocks}
        self.by_outer_gate: dict[int, _Layer] = {}  # By the address of its weight.
        self.library: Any = None  # Its kernels last as long as it does.

    def add(self, runner: Any) -> None:
        if _is_stored(runner) and type(runner) is not MoERunner:
            self.session.serve("moe", "experts", [], "any batch, called by the model's own MoE layer")
            return
        with self.session.attempt("moe", "experts"):
            require(not self.has_lora, "LoRA adds to their products")
            layer = self.layers[runner] = _read_layer(runner, self.session)
            batches = "any batch" if _is_stored(runner) else f"up to {layer.most_tokens} tokens"
            try:
                _add_gate(layer, runner.gate or self.outer_gates.get(runner))
            except UnservedError as reason:
                self.session.serve("moe", "experts", [layer.need], f"{batches}, apart from routing: {reason}")
                return
            self.session.serve("moe", "gate, routing, experts", [layer.need], f"{batches}, in one call")
            runner.served_by = self

    def add_norm(self, runner: Any, norm: Any) -> None:
        """For a whole layer. Raises `UnservedError` if anything else reads the norm's result."""
        layer = self.layers[runner]
        require(runner.shared_experts is None and runner.routed_input_transform is None, "others read its result")
        need = Need.of("moe_layer", **dict(layer.need.constants), norm=True, norm_epsilon=norm.variance_epsilon)
        layer.front = _Front(norm, need.chained())
        note = f"up to {min(layer.most_tokens, _MOST_NORMED_TOKENS)} tokens, in the MoE layer's call"
        self.session.serve("linear", "add, norm before the experts", [layer.front.need], note)

    def takes_norm(self, runner: Any, tokens: int) -> bool:
        return bool(self.layers[runner].front and tokens <= _MOST_NORMED_TOKENS and self.takes(runner, tokens))

    def after_norm(self, block: Any, hidden: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """Also gives the new residual. The model's block runs as usual, with its all-reduce, but on the raw input."""
        front = self.layers[block.experts].front
        assert front
        summed = torch.empty_like(residual)
        front.residual, front.summed = residual, summed
        try:
            return block(hidden), summed
        finally:
            front.residual = front.summed = None

    def is_apart(self, runner: Any) -> bool:
        return runner in self.layers and self.layers[runner].gate is None

    def takes(self, runner: Any, tokens: int) -> bool:
        layer = self.layers[runner]
        if not (self.session.active and self.session.serves_experts and 0 < tokens <= layer.most_tokens):
            return False
        records_ids = runner.router.capture_fn is not None or runner.router._routing_replay_out is not None
        return not (layer.gate and records_ids) and len(runner.routed_experts.w2_weight) == layer.experts.held

    def install(self) -> None:
        @functools.cache  # A bound takes milliseconds, and most layers have the same.
        def bound(need: Need, tokens: int) -> int:
            return self.session.kernels[need].workspace_bound(tokens=tokens)

        for runner, layer in self.layers.items():
            if layer.gate:
                _wrap(runner, hooks.FORWARD_LAYER, self._layer, layer)
            elif layer.exchanges:
                _wrap(_kernel_of(runner).fused_experts, hooks.APPLY_EXPERTS, self._exchanged, layer)
            else:
                _wrap(runner.routed_experts, hooks.FORWARD_EXPERTS, self._apart, layer)
            if layer.twin:
                _wrap(runner, hooks.FORWARD_LAYER, self._either, layer)
            layer.workspace_bytes = bound(layer.need, layer.most_tokens)
            if layer.front:
                layer.workspace_bytes = max(layer.workspace_bytes, bound(layer.front.need, _MOST_NORMED_TOKENS))
            _workspace(layer)  # vLLM lets it grow only until the graphs are captured.
            if layer.gate and runner.gate is None:
                self.by_outer_gate[layer.gate.weight.data_ptr()] = layer
        if self.by_outer_gate:
            self.library = torch.library.Library("vllm", "IMPL")
            gate = functools.partial(self._outer_gate, hooks.FP32_GATE.find())
            self.library.impl("fp32_router_gemm_dispatch", gate, current_platform.dispatch_key, allow_override=True)

    def _outer_gate(self, stock: Callable[..., Tensor], hidden: Tensor, weight: Tensor, splits: bool) -> Tensor:
        """The model's compiled graph keeps this call. It launches nothing where `_layer` will not read the logits."""
        layer = self.by_outer_gate.get(weight.data_ptr())
        if layer and layer.gate.weight.data_ptr() == weight.data_ptr() and self.takes(layer.runner, len(hidden)):
            return hidden.new_empty(len(hidden), len(weight), dtype=torch.float32)
        return stock(hidden, weight, splits)

    def _either(self, layer: _Layer, forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """While a benchmark has turned tilecast's experts off, the layer's twin computes them."""
        runner, held = layer.runner, layer.runner.routed_experts
        if not (self.session.enabled and self.session.serves_experts):
            runner.routed_experts = layer.twin
        try:
            return forward(*arguments, **keywords)
        finally:
            runner.routed_experts = held

    def _layer(
        self,
        layer: _Layer,
        stock: Callable[..., Any],
        hidden_states: Tensor,
        router_logits: Tensor,
        shared_experts_input: Tensor | None,
        input_ids: Tensor | None = None,
    ) -> Any:
        runner = layer.runner
        if not self.takes(runner, len(hidden_states)):
            return stock(hidden_states, router_logits, shared_experts_input, input_ids)
        assert layer.routing
        arguments = routers.arguments_of(runner.router, layer.routing, len(hidden_states), input_ids)
        ours = functools.partial(self._call, layer, hidden_states, gate=layer.gate.weight.data, **arguments)
        if (front := layer.front) and front.residual is not None:
            weight = front.norm.weight.data
            ours = functools.partial(
                ours, front.need, norm_weight=weight, residual=front.residual, residual_out=front.summed
            )
            if self.session.checking:
                normed = front.norm(hidden_states + front.residual)
                self._check_layer(layer, ours, normed, input_ids, arguments["bias"], is_normed=True)
            return ours()[0]
        if self.session.checking:
            self._check_layer(layer, ours, hidden_states, input_ids, arguments["bias"])

        shared = runner.shared_experts
        if shared is None:
            return ours()
        overlaps = shared.maybe_forward_async(shared_experts_input)
        shared(shared_experts_input, SharedExpertsOrder.NO_OVERLAP)  # It does nothing if they overlap.
        output = ours()
        if overlaps:
            shared.wait()
        return shared.output, output

    def _apart(
        self, layer: _Layer, stock: Callable[..., Any], x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **shared: Any
    ) -> Any:
        """The runner takes care of the shared experts, since no exchange could overlap with them."""
        theirs = functools.partial(stock, x, topk_weights, topk_ids, **shared)
        if not self.takes(layer.runner, len(x)):
            return theirs()
        ours = functools.partial(self._call, layer, x, ids=topk_ids.int(), weights=topk_weights.float())
        if layer.twin:
            theirs = functools.partial(stock_output, layer.twin, x, topk_weights, topk_ids)
        self._check_experts(layer, ours, theirs, topk_ids)
        return ours()

    def _exchanged(self, layer: _Layer, stock: Callable[..., Any], output: Tensor, **call: Any) -> Any:
        """`output` may lie in vLLM's workspace, so this call has its own."""
        hidden, ids = call["hidden_states"], call["topk_ids"]
        if not self.takes(layer.runner, len(hidden)):
            return stock(output, **call)
        routes = {"ids": ids.int(), "weights": call["topk_weights"].float()}
        ours = functools.partial(self._call, layer, hidden, **routes, workspace=None)

        def theirs() -> Tensor:
            own = torch.empty_like(output)
            stock(own, **call)
            return own

        self._check_experts(layer, ours, theirs, ids)
        ours(output=output)
        return None

    def _call(self, layer: _Layer, hidden: Tensor, need: Need | None = None, **arguments: Any) -> Any:
        """The weights are read at each call, since vLLM can reload them."""
        common = {"expert_map": layer.runner.routed_experts.expert_map, "workspace": _workspace(layer)}
        return self.session.kernels[need or layer.need](
            hidden.contiguous(), **_weights(layer.runner), **common | arguments
        )

    def _check_experts(self, layer: _Layer, ours: Callable[[], Any], theirs: Callable[[], Any], ids: Tensor) -> None:
        if check := self.session.checking:
            is_fp8 = layer.experts.is_fp8
            with self.session.disabled():
                check.compare("experts", ours, theirs, lambda a, b: differences.of_outputs(a, b, ids, is_fp8))

    def _check_layer(
        self,
        layer: _Layer,
        ours: Callable[..., Any],
        hidden: Tensor,
        token_ids: Tensor | None,
        bias: Tensor | None,
        is_normed: bool = False,
    ) -> None:
        check, runner, routing = self.session.checking, layer.runner, layer.routing
        assert check
        assert routing

        def theirs() -> tuple[Tensor, Tensor, Tensor]:
            logits = layer.gate(hidden)[0]
            weights, ids = runner.router.select_experts(hidden, logits, input_ids=token_ids)
            return stock_output(layer.twin or runner.routed_experts, hidden, weights, ids), ids, logits

        def compared(our: tuple[Tensor, ...], their: tuple[Tensor, ...]) -> differences.Differences:
            keys = differences.routing_keys(their[2], routing.scoring, bias) if routing.is_ranked else None
            # After a norm the gates' inputs differ by their rounding.
            noise = torch.finfo(hidden.dtype).eps * float(their[2].nan_to_num(0, 0, 0).abs().max()) if is_normed else 0
            return differences.of_layers(our, their, keys, layer.experts.is_fp8, noise)

        with self.session.disabled():
            check.compare("normed layer" if is_normed else "layer", functools.partial(ours, ids=True), theirs, compared)


def _wrap(owner: Any, hook: Any, wrapper: Callable[..., Any], layer: _Layer) -> None:
    setattr(owner, hook.name, wrapped(getattr(owner, hook.name), functools.partial(wrapper, layer)))


def _workspace(layer: _Layer) -> Tensor:
    return current_workspace_manager().get_simultaneous(((layer.workspace_bytes,), torch.uint8))[0]


def _kernel_of(runner: Any) -> Any:
    return runner.routed_experts.quant_method.moe_kernel


def _is_stored(runner: Any) -> bool:
    return type(getattr(_kernel_of(runner), "fused_experts", None)) is StoredExperts


def _weights(runner: Any) -> Weights:
    held = runner.routed_experts
    return weights_of(held.w13_weight, held.w2_weight, _kernel_of(runner).fused_experts.quant_config)


def _read_layer(runner: Any, session: Session) -> _Layer:
    held, kernel, settings = runner.routed_experts, _kernel_of(runner), runner.moe_config
    is_ordinary = type(runner) is MoERunner and (type(held) is RoutedExperts or _is_stored(runner))
    require(is_ordinary, "the model has its own MoE layer")
    reason = getattr(held.quant_method, "tilecast_reason", "")
    require(not reason, reason)
    require(kernel is not None, f"they are {type(held.quant_method).__name__}")
    theirs = kernel.fused_experts
    is_readable = type(theirs) in (TritonExperts, StoredExperts)
    require(is_readable, f"they are {type(theirs).__name__}; see --moe-backend triton")
    require(theirs.post_gemm2_hook is None and not getattr(theirs, "defer_finalize", False), "the model sums them")
    require(not getattr(held.w13_weight, "_vllm_is_uva_offloaded", False), "their weights are in host memory")
    require(not envs.VLLM_BATCH_INVARIANT, "batch invariance needs the same kernels for every batch")
    config, on_input = theirs.quant_config, held.apply_router_weight_on_input
    slots = settings.experts_per_token + getattr(runner.router, "num_fused_shared_experts", 0)
    activation = activation_of(held, theirs)
    experts = Experts.of(_weights(runner), config.block_shape, slots, settings.in_dtype, activation, on_input)

    exchanges = type(kernel.prepare_finalize) is not MoEPrepareAndFinalizeNoDPEPModular
    if exchanges:
        exchange = type(kernel.prepare_finalize)
        require(exchange is MoEPrepareAndFinalizeNaiveDPEPModular, f"ranks exchange tokens by {exchange.__name__}")
        require(not config.quant_dtype and not on_input, "ranks exchange tokens that are already quantised or scaled")
    (hooks.APPLY_EXPERTS if exchanges else hooks.FORWARD_EXPERTS).find()
    most_tokens = settings.max_num_tokens * settings.dp_size
    if not _is_stored(runner):
        most_tokens = min(most_tokens, experts.most_tokens(session.settings, settings.num_experts))
    return _Layer(runner, experts, most_tokens, experts.need(), exchanges)


def _add_gate(layer: _Layer, gate: Any) -> None:
    """Makes it a whole layer, or raises `UnservedError` and leaves it as it is."""
    runner, experts, settings = layer.runner, layer.experts, layer.runner.moe_config
    gathers = layer.exchanges or runner.do_naive_dispatch_combine or settings.pcp_size > 1
    require(not gathers, "ranks exchange the tokens")
    require(runner.router.eplb_state is None, "load balancing remaps the ids")
    require(gate is not None, "the model calls its gate itself")
    is_plain = type(gate) is GateLinear and gate.is_unquantized and gate.bias is None and gate.return_bias
    require(is_plain and runner.shared_expert_gate is None, "the gate is more than one plain product")
    routing = routers.routing_of(runner)
    fits = gate.weight.shape == (routing.experts, experts.width) and gate.weight.dtype in FLOATS
    require(fits and routing.id_dtype == torch.int32, f"the gate is {gate.weight.dtype} {list(gate.weight.shape)}")
    hooks.FORWARD_LAYER.find()
    if runner.gate is None:
        require(gate.allow_fp32_router_gemm, "the model calls its gate itself")
        hooks.FP32_GATE.find()

    need = experts.layer_need(routing, gate.weight.dtype, gate.out_dtype or gate.weight.dtype)
    layer.gate, layer.routing, layer.need = gate, routing, need
