"""The second half of the layers that attention.py runs: the add and the norm, and a dense MLP or an MoE block."""

import functools
from typing import Any

import torch
from sglang.srt.environ import envs
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.quantization.unquant import UnquantizedLinearMethod
from sglang.srt.runtime_context import get_exec, get_parallel

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS
from tilecast.engines.session import Session
from tilecast.engines.sglang.calls import experts_of, new_output, weights_of
from tilecast.engines.sglang.experts import declared_call
from tilecast.engines.sglang.linear import Forwards, Front, NormedProjection, Projection
from tilecast.engines.sglang.moe import declared_routing

Tensor = torch.Tensor

_MOST_TOKENS = 256  # `moe_layer`'s norm is shaped for these.


class Mlp:
    def __init__(self, session: Session, block: Any, dtype: torch.dtype, boundary: Any) -> None:
        self.block = block
        self.gate_up = NormedProjection(session, block.gate_up_proj, dtype, boundary)
        self.down = Projection(session, block.down_proj, dtype)
        self.gate_up.declare()
        self.down.declare()

    def forwards(self, batch: Any, tokens: int) -> Forwards:
        if tokens > self.down.most_tokens:
            return {}
        return self.gate_up.forwards(batch, tokens) | {self.block: self._forward}

    def _forward(self, x: Tensor, forward_batch: Any) -> Tensor:
        return self.down(self.block.act_fn(self.gate_up(x)))


class MoeBlock:
    """One call of `moe_layer`. The part `moe` serves the routing and the experts of the steps that this does not."""

    def __init__(self, session: Session, block: Any, dtype: torch.dtype, boundary: Any) -> None:
        require("moe" in session.settings.parts, "moe is not in TILECAST_KERNELS")
        _require_plain_routes(block)
        self.session, self.block, self.front = session, block, Front(boundary, self._after_norm)
        layer, gate, norm = block.experts, block.gate.weight, boundary.norm
        self.routing = declared_routing(block.topk, {layer.layer_id: layer.num_experts})
        self.experts = experts_of(declared_call(layer), self.routing.topk, dtype)
        self.most_tokens = min(self.experts.most_tokens(session.settings, layer.num_experts), _MOST_TOKENS)
        is_plain = type(block.gate.quant_method) is UnquantizedLinearMethod and gate.dtype in FLOATS
        require(is_plain and norm.weight.dtype == dtype, "the gate or the norm has another format")
        front = {"norm": True, "norm_epsilon": norm.variance_epsilon}
        self.need = self.experts.layer_need(self.routing, gate.dtype, gate.dtype, **front).chained()
        session.serve("linear", "add, norm, MoE block", [self.need], f"up to {self.most_tokens} tokens, in one call")

    def forwards(self, batch: Any, tokens: int) -> Forwards:
        return self.front.forwards(batch) | {self.block: self._forward} if tokens <= self.most_tokens else {}

    def _forward(self, x: Tensor, forward_batch: Any) -> Tensor:
        return x if self.front.is_done(x) else type(self.block).forward(self.block, x, forward_batch)

    def _after_norm(self, x: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        block, bias = self.block, self.block.topk.topk_config.correction_bias
        arguments = {**weights_of(declared_call(block.experts)), "bias": None if bias is None else bias.data}
        arguments |= {"gate": block.gate.weight.data, "norm_weight": self.front.norm.weight.data}
        ours = functools.partial(self.session.kernels[self.need], x, residual=residual, **arguments)
        if self.session.checking:
            self._check(ours, x, residual)
        return ours(output=new_output(x, x.shape[1]))

    def _check(self, ours: Any, x: Tensor, residual: Tensor | None) -> None:
        block, bias = self.block, self.block.topk.topk_config.correction_bias

        def theirs() -> tuple[Tensor, Tensor, Tensor]:
            normed = self.front.stock(x, residual)
            logits = block.gate(normed.to(block.gate.weight.dtype))[0]
            routes = block.topk(normed, logits)
            return block.experts(normed, routes), routes.topk_ids, logits

        def compared(our: tuple[Tensor, ...], their: tuple[Tensor, ...]) -> differences.Differences:
            keys = differences.routing_keys(their[2], self.routing.scoring, bias)
            # After a norm the gates' inputs differ by their rounding.
            noise = torch.finfo(x.dtype).eps * float(their[2].nan_to_num(0, 0, 0).abs().max())
            return differences.of_layers(our, their, keys, self.experts.is_fp8, noise)

        assert self.session.check
        with self.session.disabled():
            self.session.check.compare("normed layer", functools.partial(ours, ids=True), theirs, compared)


def _require_plain_routes(block: Any) -> None:
    """Nothing may lie between the router and the experts, or read the routes."""
    settings, config = get_exec().moe, block.topk.topk_config
    is_local = type(block.experts) is FusedMoE and block.moe_a2a_backend.is_none() and get_parallel().moe_ep_size == 1
    require(is_local, "ranks share the experts out")
    is_placed = settings.enable_eplb or settings.ep_num_redundant_experts or settings.init_expert_location != "trivial"
    require(not is_placed, "load balancing remaps the ids")
    is_recorded = settings.expert_distribution_recorder_mode or get_exec().features.enable_return_routed_experts
    require(not is_recorded, "the routes are recorded")
    is_simulated = envs.SGLANG_SIMULATE_UNIFORM_EXPERTS.get() or envs.SGLANG_SIMULATE_ROUND_ROBIN_EXPERTS.get()
    require(not is_simulated, "the routes are simulated")
    factors = {config.routed_scaling_factor, block.experts.moe_runner_config.routed_scaling_factor}
    require(factors <= {None, 1}, "the routes are scaled")
