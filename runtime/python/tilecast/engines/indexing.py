"""A sparse indexer's kernels, for either engine: scores from a paged FP8 cache, and the selection from scores."""

from dataclasses import dataclass

import torch

from tilecast.engines.hooks import require
from tilecast.engines.kernels import Need
from tilecast.engines.session import Session, is_capturing
from tilecast.targets import nearest_target

Tensor = torch.Tensor

_HEAD_DIM = 128
_MOST_SELECTED = 2048
_ROW_ALIGNMENT = 64  # Columns. The fast variants, and the engines' own selection, want aligned rows.


@dataclass(frozen=True)
class Indexing:
    """Making one raises `UnservedError` if the operators have no fast kernel for it."""

    heads: int
    head_dim: int
    topk: int
    page_size: int

    def __post_init__(self) -> None:
        target = nearest_target(*torch.cuda.get_device_capability())
        require("wgmma" in target.features, "tilecast's FP8 scorer has been timed against the engine's only on sm_90")
        require(self.head_dim == _HEAD_DIM, f"a head has {self.head_dim} columns")
        require(self.heads in range(8, 65, 8), f"there are {self.heads} heads")
        require(self.topk <= _MOST_SELECTED, f"it selects more than {_MOST_SELECTED} keys")

    def need(self, op: str, **more: bool) -> Need:
        """Only storing depends on `scale_format`. This value is that of the shipped tunings."""
        return Need.of(op, **vars(self), cache_format="fp8", scale_format="ue8m0", **more)


class Indexers:
    """Engines reach the kernels through functions that know no layer, so a call finds its kernel by its shapes."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.scorers: dict[tuple[int, int, int], Need] = {}  # By heads, head size and page size.
        self.selectors: dict[int, Need] = {}  # By top-k.
        self._requests: dict[tuple[int, int], Tensor] = {}

    def add_scorer(self, indexing: Indexing) -> Need:
        shape = indexing.heads, indexing.head_dim, indexing.page_size
        return self.scorers.setdefault(shape, indexing.need("index_score", fill_tail=False))

    def add_selector(self, indexing: Indexing) -> Need:
        return self.selectors.setdefault(indexing.topk, indexing.need("index_select"))

    def scorer_for(self, q: Tensor, cache: Tensor, weights: Tensor) -> Need | None:
        """`q` is [requests, rows of each, heads, head_dim], and `cache` [pages, page_size, 1, head_dim + 4]."""
        if (q.dtype, weights.dtype, cache.shape[-1]) != (torch.float8_e4m3fn, torch.float32, q.shape[-1] + 4):
            return None
        return self.scorers.get((q.shape[2], q.shape[3], cache.shape[1]))

    def score(
        self, need: Need, q: Tensor, cache: Tensor, weights: Tensor, lengths: Tensor, table: Tensor, width: int
    ) -> Tensor:
        """Columns past a row's length are left unwritten, as in DeepGEMM."""
        requests, rows_each = q.shape[:2]
        columns = min(width, table.shape[1] * cache.shape[1])
        scores = weights.new_empty(requests * rows_each, width + -width % _ROW_ALIGNMENT)
        self.session.kernels[need](
            q.flatten(0, 1),
            weights,
            cache,
            requests=self.requests_of_rows(requests, rows_each, q.device),
            page_table=table if table.stride(1) == 1 else table.contiguous(),
            lengths=lengths,
            capacity=columns,
            scores=scores[:, :columns],
        )
        return scores[:, :width]

    def selector_for(self, scores: Tensor, topk: int) -> Need | None:
        return self.selectors.get(topk) if scores.dtype == torch.float32 and scores.stride(1) == 1 else None

    def requests_of_rows(self, requests: int, rows_each: int, device: torch.device) -> Tensor:
        """With 2 rows each: 0 0 1 1 2 2. A graph may hold the address of one, so none is ever freed."""
        key = 1 << max(requests - 1, 255).bit_length(), rows_each
        numbers = self._requests.get(key)
        if numbers is None:
            numbers = torch.arange(key[0] * rows_each, dtype=torch.int32, device=device) // rows_each
            if not is_capturing():
                self._requests[key] = numbers
        return numbers[: requests * rows_each]
