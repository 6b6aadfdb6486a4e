"""vLLM's sparse indexer: the scores and the selection of decoding rows. The code around them stays vLLM's."""

from collections.abc import Callable
from typing import Any

import torch
from vllm.model_executor.layers.sparse_attn_indexer import SparseAttnIndexer

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.indexing import Indexers, Indexing
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks
from tilecast.engines.vllm.layers import modules

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    layers = [module for module in modules(runner) if isinstance(getattr(module, "indexer_op", 0), SparseAttnIndexer)]
    require(layers, "the model has none of vLLM's sparse indexers")
    indexer = _Indexer(session)
    for layer in layers:
        with session.attempt("indexer", "all"):
            indexer.add(layer)
    return indexer.install


class _Indexer:
    def __init__(self, session: Session) -> None:
        self.session, self.kernels = session, Indexers(session)
        for hook in (hooks.SCORE, hooks.SELECT):
            hook.find()
        self.row_ends = hooks.ROW_ENDS.find()
        # For the self-check: tilecast's latest scores, and vLLM's for the same call.
        self.scored: tuple[Tensor, Tensor] | None = None

    def add(self, layer: Any) -> None:
        op = layer.indexer_op
        require(type(op) is SparseAttnIndexer, f"the model has its own, {type(op).__name__}")
        require(op.logits_dtype == torch.float32, f"the scores are {op.logits_dtype}")
        require(not op.use_fp4_cache, "the cache is FP4")
        require(op.k_cache.kv_cache.ndim == 3, "the layer has no paged cache")
        require(hasattr(layer, "n_head"), f"{type(layer).__name__} does not say how many heads it has")
        indexing = Indexing(layer.n_head, op.head_dim, op.topk_tokens, page_size=op.k_cache.kv_cache.shape[1])
        self.session.serve("indexer", "scores in decode", [self.kernels.add_scorer(indexing)])
        self.session.leave("indexer", "prefill, storing keys", "vLLM has its own layout there, and selects faster")
        with self.session.attempt("indexer", "selection in decode"):
            require(op.topk_backend == "auto", f"the backend {op.topk_backend} was asked for")
            self.session.serve("indexer", "selection in decode", [self.kernels.add_selector(indexing)])

    def install(self) -> None:
        if self.kernels.scorers:
            hooks.SCORE.wrap(self._score)
        if self.kernels.selectors:
            hooks.SELECT.wrap(self._select)

    def _score(
        self,
        stock: Callable[..., Tensor],
        q: tuple[Tensor, Tensor | None],
        cache: Tensor,
        weights: Tensor,
        context_lens: Tensor,
        table: Tensor,
        schedule: Tensor,
        max_model_len: int,
        **options: Any,
    ) -> Tensor:
        def theirs() -> Tensor:
            return stock(q, cache, weights, context_lens, table, schedule, max_model_len, **options)

        if not self.session.active:
            return theirs()
        values, scales = q
        need = self.kernels.scorer_for(values, cache, weights)
        if need is None or scales is not None or options.get("logits_dtype", torch.float32) != torch.float32:
            self.session.decline("the indexer's scores", f"q is {list(values.shape)} and the cache {list(cache.shape)}")
            return theirs()
        requests, rows_each = values.shape[:2]
        lengths = self.row_ends(context_lens, rows_each, requests * rows_each).contiguous()

        def ours() -> Tensor:
            return self.kernels.score(need, values, cache, weights, lengths, table[:requests], max_model_len)

        scores = ours()
        if check := self.session.checking:
            check.compare("indexer's scores", ours, theirs, lambda a, b: differences.of_scores(a, b, lengths))
            self.scored = scores, theirs()
        return scores

    def _select(
        self,
        stock: Callable[..., None],
        module: Any,
        scores: Tensor,
        seq_lens: Tensor,
        next_n: int,
        positions: Tensor,
        topk: int,
        longest: int,
    ) -> None:
        def theirs(scores: Tensor, positions: Tensor) -> None:
            stock(module, scores, seq_lens, next_n, positions, topk, longest)

        need = self.kernels.selector_for(scores, topk) if self.session.active else None
        if need is None:
            theirs(scores, positions)
            return
        lengths = self.row_ends(seq_lens, next_n, len(scores)).contiguous()

        def ours() -> Tensor:
            return self.session.kernels[need](scores, lengths, positions=positions[: len(scores), :topk])

        if check := self.session.checking:
            # Each side selects from its own scores, unless vLLM has since masked them for a consumer of candidates.
            is_paired = self.scored is not None and self.scored[0] is scores and not self._is_masked(scores, lengths)
            their_scores = self.scored[1] if self.scored and is_paired else scores
            their_positions = positions.new_full((len(scores), topk), -1)
            check.compare(
                "selection",
                ours,
                lambda: theirs(their_scores, their_positions),
                lambda a, _: differences.of_selections(a, their_positions, scores, their_scores),
            )
            self.scored = None
        ours()

    @staticmethod
    def _is_masked(scores: Tensor, lengths: Tensor) -> bool:
        visible = torch.arange(scores.shape[1], device=scores.device) < lengths[:, None]
        return bool((scores.isinf() & visible).any())
