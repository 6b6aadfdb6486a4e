"""SGLang's decoder layers in steps that only decode: `attention_decode`, and with the part `linear` all the rest.

For the length of such a step, some modules of each layer have another `forward`. The layer's own still runs, so the
residual, the sums over ranks and captured hidden states are SGLang's. A CUDA graph captures that as usual.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from sglang.srt.layers.attention.base_attn_backend import SharedReadEnds
from sglang.srt.layers.dp_attention import is_dp_attention_enabled
from sglang.srt.layers.rotary_embedding.base import RotaryEmbedding
from sglang.srt.mem_cache.memory_pool import MHATokenToKVPool
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.runtime_context import get_exec, get_lora, get_parallel, get_spec

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.blocks import Mlp, MoeBlock
from tilecast.engines.sglang.linear import Forwards, NormedProjection, Projection

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    kind, body = type(runner.model), getattr(runner.model, "model", None)
    known = hooks.MODELS.get(f"{kind.__module__}:{kind.__name__}")
    require(known and body, f"tilecast does not know the layers of {kind.__name__}")
    assert known
    assert body
    require("attention" in session.settings.named, "it has not been timed in SGLang; name it in TILECAST_KERNELS")
    for hook in known:
        hook.find()
    _require_plain_steps(runner)
    steps = _Steps(session, runner)
    steps.layers = [_Layer(session, module, runner) for module in body.layers[body.start_layer : body.end_layer]]
    for layer in steps.layers:
        layer.declare(runner.dtype)

    def install() -> None:
        hooks.wrap(known[0], steps.forward)
        runner.capture_head_hooks.append(steps.begin_graph)

    return install


def _require_plain_steps(runner: Any) -> None:
    settings, parallel, pool = get_exec(), get_parallel(), runner.token_to_kv_pool
    require(runner.is_generation, "the model does not generate")
    require(runner.dtype in (torch.bfloat16, torch.float16), f"the model is {runner.dtype}")
    require(not get_lora().enable_lora, "LoRA adds to the projections")
    require(not get_spec().speculative_algorithm, "a request verifies several tokens in a step")
    is_deterministic = settings.deterministic.enable_deterministic_inference
    require(not is_deterministic, "deterministic inference needs the same kernels for every batch")
    require(not settings.graph.enable_torch_compile, "torch.compile traces the steps that decode")
    require(not settings.overlap.enable_two_batch_overlap, "a step runs as two batches")
    require(not is_dp_attention_enabled(), "ranks have their own requests")
    require(parallel.attn_cp_size == 1 and not parallel.dcp_enabled, "ranks share a request's cache")
    offload = settings.offload
    require(not (offload.cpu_offload_gb or offload.offload_group_size > 0), "weights are in host memory")
    is_early = runner.attn_backend.shared_read_ends(ForwardMode.DECODE) is SharedReadEnds.PRE_REPLAY
    require(not is_early, "the backend lets the scheduler change the page table before a graph starts")
    is_plain = type(pool) is MHATokenToKVPool and not pool.is_quantized_kv_cache
    require(is_plain and not runner.runner_ids.is_translating, f"the cache is {type(pool).__name__}'s own")
    require(pool.kv_cache_layout in ("nhd", "hnd"), f"the cache's layout is {pool.kv_cache_layout}")
    require(pool.dtype in (runner.dtype, torch.float8_e4m3fn), f"the cache is {pool.dtype}")


class _Rows(NamedTuple):
    """Of one step, for all its layers."""

    page_table: Tensor
    lengths: Tensor


class _Steps:
    def __init__(self, session: Session, runner: Any) -> None:
        self.session, self.runner, self.page = session, runner, runner.token_to_kv_pool.page_size
        self.layers: list[_Layer] = []
        self.build_table = hooks.PAGE_TABLE.find()
        # SGLang's function renumbers the pages as it gathers them. Here each keeps its number.
        self.page_numbers = torch.arange(runner.token_to_kv_pool.size // self.page + 2, device=runner.device)
        self.graph_rows: _Rows | None = None  # Until the graph's call of the model takes them.

    def begin_graph(self, _graph_runner: Any, batch: Any) -> None:
        """Right after this, a graph tells the scheduler that it may give the batch's rows to other requests."""
        self.graph_rows = self._rows(batch) if self._serves(batch) else None

    def forward(
        self,
        stock: Callable[..., Any],
        model: Any,
        input_ids: Tensor,
        positions: Tensor,
        forward_batch: Any,
        *given: Any,
        **named: Any,
    ) -> Any:
        forwards: Forwards = {}
        if model is self.runner.model and self._serves(forward_batch):
            rows, self.graph_rows = self.graph_rows or self._rows(forward_batch), None
            for layer in self.layers:
                forwards |= layer.forwards(forward_batch, rows)
        with _replaced(forwards):
            return stock(model, input_ids, positions, forward_batch, *given, **named)

    def _serves(self, batch: Any) -> bool:
        if not (self.session.active and self.session.serves_attention and batch.forward_mode.is_decode()):
            return False
        return 0 < len(batch.positions) == len(batch.seq_lens) == len(batch.out_cache_loc)

    def _rows(self, batch: Any) -> _Rows:
        """A graph's padding points at slot 0. With a length of 0 it writes nothing."""
        slots = self.runner.req_to_token_pool.req_to_token
        tokens, pages = len(batch.seq_lens), -(-slots.shape[1] // self.page)
        lengths = torch.mul(batch.seq_lens, batch.out_cache_loc > 0, out=slots.new_empty(tokens))
        table = self.build_table(
            req_to_token=slots,
            req_pool_indices=batch.req_pool_indices,
            seq_lens=lengths,
            v2p=self.page_numbers,
            page_size=self.page,
            max_pages=pages,
            out=slots.new_empty(tokens, pages),
        )
        return _Rows(table, lengths)


@contextlib.contextmanager
def _replaced(forwards: Forwards) -> Iterator[None]:
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module in forwards:
            del module.forward


class _Layer:
    def __init__(self, session: Session, module: Any, runner: Any) -> None:
        self.session, self.module, self.attention, self.pool = (
            session,
            module,
            module.self_attn,
            runner.token_to_kv_pool,
        )
        self.spans_ranks = getattr(getattr(self.attention, "q_norm", None), "attn_tp_size", 1) > 1
        self.need = _attention_need(self.attention, self.pool, runner.dtype, self.spans_ranks)
        self.cos_sin = self.attention.rotary_emb.cos_sin_cache_as(runner.dtype)
        self.projections: tuple[NormedProjection, Projection] | None = None
        self.block: Mlp | MoeBlock | None = None

    def declare(self, dtype: torch.dtype) -> None:
        session, module = self.session, self.module
        work = "rotation, write, attention" if self.spans_ranks else "norms, rotation, write, attention"
        session.serve("attention", work, [self.need], "in steps that only decode")
        if self.spans_ranks:
            session.leave("attention", "norms", "they span the heads of all ranks")
        if "linear" not in session.settings.parts:
            return
        with session.attempt("linear", "attention's projections"):
            qkv = NormedProjection(session, self.attention.qkv_proj, dtype, module.attn_boundary)
            self.projections = qkv, Projection(session, self.attention.o_proj, dtype)
            for projection in self.projections:
                projection.declare()
        block = module.mlp if hasattr(module, "mlp") else module.block_sparse_moe
        is_dense = hasattr(block, "gate_up_proj")
        with session.attempt("linear", "MLP" if is_dense else "add, norm, MoE block"):
            self.block = (Mlp if is_dense else MoeBlock)(session, block, dtype, module.ffn_boundary)

    def forwards(self, batch: Any, rows: _Rows) -> Forwards:
        forwards: Forwards = {self.attention: functools.partial(self._forward, rows)}
        if self.projections:
            forwards |= self.projections[0].forwards(batch, len(rows.lengths))
        if self.block:
            forwards |= self.block.forwards(batch, len(rows.lengths))
        return forwards

    def _forward(self, rows: _Rows, positions: Tensor, hidden_states: Tensor, forward_batch: Any) -> Tensor:
        own = self.attention
        qkv = self.projections[0](hidden_states) if self.projections else own.qkv_proj(hidden_states)[0]
        if self.session.checking:
            self._check(qkv, positions, rows, forward_batch)
        attended = self._attend(qkv, positions, rows)
        return self.projections[1](attended) if self.projections else own.o_proj(attended)[0]

    def _attend(self, qkv: Tensor, positions: Tensor, rows: _Rows) -> Tensor:
        own, layer = self.attention, self.attention.attn
        arguments = {"scale": layer.scaling}
        if self.spans_ranks:
            q, k, v = qkv.split([own.q_size, own.kv_size, own.kv_size], 1)
            qkv = torch.cat([*own.qk_norm_impl.forward(q, k), v], 1)
        elif hasattr(own, "q_norm"):
            arguments |= {"q_weight": own.q_norm.weight.data, "k_weight": own.k_norm.weight.data}
        if self.pool.dtype == torch.float8_e4m3fn:
            for name, scale in (("k_scale", layer.k_scale), ("v_scale", layer.v_scale)):
                if isinstance(scale, Tensor):  # A checkpoint's, which new weights change in place.
                    arguments[f"{name}_tensor"] = scale.data.view(1)
                elif scale is not None:
                    arguments[name] = scale
        return self.session.kernels[self.need](qkv, *self._cache(), *rows, positions, self.cos_sin, **arguments)

    def _cache(self) -> list[Tensor]:
        """The keys and the values, as [pages, page, kv_heads, head_dim]. SGLang waits here for a layer in transit."""
        pool, page = self.pool, self.pool.page_size
        buffers = pool.get_kv_buffer(self.attention.attn.layer_id)
        if pool.use_hnd:
            return [buffer.transpose(1, 2) for buffer in buffers]
        return [buffer[: len(buffer) // page * page].unflatten(0, (-1, page)) for buffer in buffers]

    def _check(self, qkv: Tensor, positions: Tensor, rows: _Rows, batch: Any) -> None:
        """Both sides read one cache, so a wrong write would show in neither's output. It is compared by itself."""
        own, slots, page = self.attention, batch.out_cache_loc, self.pool.page_size

        def written() -> Tensor:
            return torch.cat([each[slots // page, slots % page].float().flatten(1) for each in self._cache()], 1)

        def ours() -> Tensor:
            return self._attend(qkv.clone() if self.spans_ranks else qkv, positions, rows)

        def theirs() -> Tensor:
            with _replaced({own.qkv_proj: lambda x: (x.clone(), None), own.o_proj: lambda x: (x, None)}):
                return type(own).forward(own, positions, qkv, batch)

        def compared(our: Tensor, their: Tensor) -> differences.Differences:
            live, is_fp8 = rows.lengths[:, None] - 1, self.pool.dtype == torch.float8_e4m3fn
            outputs = differences.of_outputs(our, their, live, is_fp8)
            return differences.of_both(outputs, differences.of_outputs(our_write, written(), live, is_fp8))

        ours()
        our_write = written()
        assert self.session.check
        self.session.check.compare("attention", ours, theirs, compared)


def _attention_need(own: Any, pool: Any, dtype: torch.dtype, spans_ranks: bool) -> Need:
    layer, rotary = own.attn, own.rotary_emb
    require(layer.head_dim in (64, 128, 256), f"a head has {layer.head_dim} columns")
    require(layer.sliding_window_size <= 0 and not layer.logit_cap, "attention has a window or a cap")
    is_plain = type(rotary).forward_cuda is RotaryEmbedding.forward_cuda and rotary.is_neox_style
    is_plain &= type(rotary).forward_native is RotaryEmbedding.forward_native
    require(is_plain, f"the rotation is {type(rotary).__name__}'s own")
    constants = {
        "heads": layer.tp_q_head_num,
        "kv_heads": layer.tp_k_head_num,
        "head_dim": layer.head_dim,
        "page": pool.page_size,
        "dtype": FLOATS[dtype],
        "cache_dtype": FLOATS.get(pool.dtype, "e4m3"),
        "rotary_dim": rotary.rotary_dim,
        "window": 0,
        "qk_norm": "none",
    }
    if hasattr(own, "q_norm") and not spans_ranks:
        require(own.q_norm.weight.dtype == own.k_norm.weight.dtype == dtype, "the norms' weights have another dtype")
        constants["qk_norm"] = "layer" if hasattr(own, "qk_norm_impl") else "head"
        constants["epsilon"] = own.q_norm.variance_epsilon
    return Need.of("attention_decode", **constants).chained()
