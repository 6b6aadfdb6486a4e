"""SGLang's sparse indexer: the scores and the selection of rows that decode or verify drafts."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.attention.dsa.dsa_indexer import Indexer

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.indexing import Indexers, Indexing
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    layers = [module for module in runner.model.modules() if isinstance(module, Indexer)]
    require(layers, "the model has no indexer of DeepSeek-V3.2's kind")
    hooks.SCORE.find()
    hooks.SELECT.find()
    indexer = _Indexer(session)
    for layer in layers:
        with session.attempt("indexer", "all"):
            require(type(layer) is Indexer, f"the model has its own, {type(layer).__name__}")
            require(not layer.fp4_index_k, "the cache is FP4")
            page_size = runner.token_to_kv_pool.index_page_size
            indexing = Indexing(layer.n_heads, layer.head_dim, layer.index_topk, page_size)
            session.serve("indexer", "scores in decode", [indexer.kernels.add_scorer(indexing)])
            session.serve("indexer", "selection in decode", [indexer.kernels.add_selector(indexing)])
            session.leave("indexer", "prefill, storing keys", "SGLang gathers and stores keys in its own code")
    return indexer.install


class _Indexer:
    def __init__(self, session: Session) -> None:
        self.session, self.kernels = session, Indexers(session)

    def install(self) -> None:
        if self.kernels.scorers:
            hooks.wrap(hooks.SCORE, self._score)
            hooks.wrap(hooks.SELECT, self._select)

    def _score(
        self,
        stock: Callable[..., Tensor],
        layer: Any,
        q: Tensor,
        cache: Tensor,
        weights: Tensor,
        context_lens: Tensor,
        table: Tensor,
        schedule: Tensor,
        width: int,
        clean_logits: bool = False,
    ) -> Tensor:
        theirs = functools.partial(stock, layer, q, cache, weights, context_lens, table, schedule, width, clean_logits)
        if not self.session.active:
            return theirs()
        need = self.kernels.scorer_for(q, cache, weights)
        if need is None or clean_logits or context_lens.numel() != len(weights):
            self.session.decline("the indexer's scores", f"q is {list(q.shape)} and the cache {list(cache.shape)}")
            return theirs()
        lengths = context_lens.reshape(-1).contiguous()
        ours = functools.partial(self.kernels.score, need, q, cache, weights, lengths, table[: len(q)], width)
        if check := self.session.checking:
            check.compare("indexer's scores", ours, theirs, lambda a, b: differences.of_scores(a, b, lengths))
        return ours()

    def _select(
        self, stock: Callable[..., Tensor], scores: Tensor, lengths: Tensor, topk: int, metadata: Any
    ) -> Tensor:
        """SGLang wants slots in the cache, and has a line of its table for each row."""
        theirs = functools.partial(stock, scores, lengths, topk, metadata)
        if not self.session.active:
            return theirs()
        need, table = self.kernels.selector_for(scores, topk), metadata.real_page_table
        if need is None or dict(need.constants)["page_size"] != metadata.page_size or table.stride(1) != 1:
            self.session.decline("the indexer's selection", f"it takes {topk} keys from pages of {metadata.page_size}")
            return theirs()
        lengths, rows = lengths.reshape(-1).contiguous(), self.kernels.requests_of_rows(len(scores), 1, scores.device)
        ours = functools.partial(
            self.session.kernels[need], scores, lengths, requests=rows, page_table=table, slots=True
        )

        def compare(our_result: tuple[Tensor, Tensor], their_slots: Tensor) -> differences.Differences:
            positions = [_positions(slots, table, metadata.page_size) for slots in (our_result[1], their_slots)]
            return differences.of_selections(positions[0], positions[1], scores, scores)

        if check := self.session.checking:
            check.compare("selection", ours, theirs, compare)
        return ours()[1]


def _positions(slots: Tensor, table: Tensor, page_size: int) -> Tensor:
    """Where in its request each slot lies. A table may repeat a page past the length, so the first counts."""
    pages, order = table.sort(stable=True)
    places = torch.searchsorted(pages, slots // page_size).clamp(max=table.shape[1] - 1)
    return (order.gather(1, places) * page_size + slots % page_size).where(slots >= 0, -1)
