"""DeepSeek's sparse-attention indexer for an engine, on PyTorch tensors: one call for each layer."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from tilecast.bundle import Bundle, Kernel
from tilecast.errors import ArgumentError
from tilecast.signature import Presence

DEFAULT_BUDGET = 256 << 20
_SCORE_BYTES = 4
_ROW_ALIGNMENT = 32  # Rows of scores start at multiples of this many elements, which the fast variants want.


class Keys(NamedTuple):
    """Where a layer's keys are.

    `cache` is the paged cache, with `requests` and one of the tables. Or it is one request's bf16 keys, and then a
    table only serves to find the slots.
    """

    cache: torch.Tensor
    requests: torch.Tensor | None = None
    page_table: torch.Tensor | None = None
    slot_table: torch.Tensor | None = None
    ratio: int = 1


class Selection(NamedTuple):
    """For each row, int32 and padded with -1."""

    positions: torch.Tensor
    slots: torch.Tensor | None  # Where the keys have a table.
    blocks: torch.Tensor | None  # From a source layer, for its consumers.


class Indexer:
    """The `index_*` kernels of a bundle, such as `tilecast.build("deepseek-v4.1")`.

    It calls `index_layer` if the bundle has that, and otherwise the scorers and the selection one after another.
    Rows are scored in tiles, so that scores and workspace take at most `budget` bytes, or else one row's worth. No call
    synchronises or reads a tensor on the host, so a graph can capture them and replay them as the lengths change.
    """

    def __init__(self, bundle: Bundle, *, budget: int = DEFAULT_BUDGET) -> None:
        if budget <= 0:
            raise ArgumentError(f"the budget must be a positive number of bytes, not {budget}")
        self.bundle, self.budget = bundle, budget
        self._layer: Kernel | None = getattr(bundle, "index_layer", None)
        self._layer_has_candidates = self._layer is not None and _has_argument(self._layer, "published")

    def store(self, keys: torch.Tensor, slots: torch.Tensor, cache: torch.Tensor) -> None:
        """Quantises bf16 `keys` into their `slots` of the cache."""
        self.bundle["index_store"](keys, slots, cache)

    def publish(
        self, q: torch.Tensor, weights: torch.Tensor, keys: Keys, lengths: torch.Tensor, capacity: int | None = None
    ) -> Selection:
        """A source layer: scores the whole context, and gives its own selection and the candidate blocks.

        `capacity` bounds the lengths. By default it is all that the table or the bf16 keys hold.
        """
        return self._run(q, weights, keys, lengths, None, capacity, publishes=True)

    def select(
        self,
        q: torch.Tensor,
        weights: torch.Tensor,
        keys: Keys,
        lengths: torch.Tensor,
        blocks: torch.Tensor | None = None,
        capacity: int | None = None,
    ) -> Selection:
        """A consumer layer, which scores only `blocks`. Without them it scores the whole context, as `publish` does."""
        return self._run(q, weights, keys, lengths, blocks, capacity, publishes=False)

    def _run(
        self,
        q: torch.Tensor,
        weights: torch.Tensor,
        keys: Keys,
        lengths: torch.Tensor,
        blocks: torch.Tensor | None,
        capacity: int | None,
        *,
        publishes: bool,
    ) -> Selection:
        rows = len(q)
        for name, tensor in (
            ("weights", weights),
            ("lengths", lengths),
            ("requests", keys.requests),
            ("blocks", blocks),
        ):
            if tensor is not None and len(tensor) != rows:
                raise ArgumentError(f"{name} has {len(tensor)} rows, but q has {rows}")
        needs_candidates = publishes or blocks is not None
        if self._layer and (self._layer_has_candidates or not needs_candidates):
            inputs = {"q": q, "weights": weights, "lengths": lengths, "requests": keys.requests, "blocks": blocks}
            return self._run_layer(self._layer, inputs, keys, capacity, publishes=publishes)

        select = self.bundle["index_select"]
        publish = self.bundle["index_publish"] if publishes else None
        if blocks is None:
            score = getattr(self.bundle, "index_score_live", None) or self.bundle["index_score"]
            held = _keys_held(keys, q)
            width = held if capacity is None else min(capacity, held)
        else:
            score = self.bundle["index_score_candidates"]
            width = score.output_shapes(**_scoring(q, weights, keys, lengths, blocks, slice(0)))["scores"].shape[1]
        positions = q.new_empty(rows, _row_size(select, "positions"), dtype=torch.int32)
        slots = None if keys.requests is None else torch.empty_like(positions)
        published = positions.new_empty(rows, _row_size(publish, "blocks")) if publish else None
        for tile, scores in self._tiles(rows, width, publish, q.device):
            size = {"capacity": width} if blocks is None else {}
            score(**_scoring(q, weights, keys, lengths, blocks, tile), **size, scores=scores)
            if publish:
                publish(scores, lengths[tile], blocks=_rows(published, tile))
            outputs = {"positions": positions[tile], "slots": _rows(slots, tile)}
            select(scores, lengths[tile], _rows(blocks, tile), **_addressing(keys, tile), **outputs)
        return Selection(positions, slots, published)

    def _run_layer(
        self, layer: Kernel, inputs: dict[str, Any], keys: Keys, capacity: int | None, *, publishes: bool
    ) -> Selection:
        """One call for each tile. `inputs` are the tensors that have a row for each query."""
        q = inputs["q"]
        rows = len(q)
        positions = q.new_empty(rows, _row_size(layer, "positions"), dtype=torch.int32)
        slots = None if keys.requests is None else torch.empty_like(positions)
        published = positions.new_empty(rows, _row_size(layer, "published")) if publishes else None
        by_row = inputs | {"positions": positions, "slots": slots, "published": published}
        shared = {"cache": keys.cache, "page_table": keys.page_table, "slot_table": keys.slot_table}

        def arguments(tile: slice) -> dict[str, Any]:
            tiled = {name: tensor[tile] for name, tensor in by_row.items() if tensor is not None}
            return tiled | shared | {"ratio": keys.ratio, "capacity": capacity}

        size = rows
        while size > 1 and (needed := layer.choose(**arguments(slice(size))).workspace_bytes) > self.budget:
            size = max(size * self.budget // needed, 1)
        size = _even_tile(rows, size)
        for first in range(0, rows, size):
            layer(**arguments(slice(first, first + size)))
        return Selection(positions, slots, published)

    def _tiles(
        self, rows: int, width: int, publish: Kernel | None, device: torch.device
    ) -> Iterator[tuple[slice, torch.Tensor]]:
        """Even tiles of the rows, each with the same buffer for its scores."""
        stride = _divide_up(width, _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        workspace = self.bundle["index_select"].workspace_bound(rows=1, width=width)
        if publish:
            workspace = max(workspace, publish.workspace_bound(rows=1, capacity=width))
        most = max(self.budget // max(_SCORE_BYTES * stride + workspace, 1), 1)
        size = _even_tile(rows, most)
        scores = torch.empty(size, stride, dtype=torch.float32, device=device)
        for first in range(0, rows, size):
            yield slice(first, first + size), scores[: rows - first, :width]


def tail_rows(tensor: torch.Tensor, counts: Sequence[int], tails: int | Sequence[int]) -> torch.Tensor:
    """The last rows of each request, for the later layers of a prefill that run on only those.

    Requests have `counts` rows, one after another. Each keeps at most `tails` of them: one number for all, or one each.
    """
    tails = [tails] * len(counts) if isinstance(tails, int) else tails
    if len(tails) != len(counts) or min((*counts, *tails), default=0) < 0 or sum(counts) != len(tensor):
        raise ArgumentError(f"counts {list(counts)} and tails {list(tails)} do not describe {len(tensor)} rows")
    if not counts:
        return tensor
    parts = [part[max(len(part) - tail, 0) :] for part, tail in zip(tensor.split(list(counts)), tails, strict=True)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _divide_up(count: int, size: int) -> int:
    return -(-count // size)


def _even_tile(rows: int, most: int) -> int:
    """The rows in each of the fewest equal tiles of at most `most`: 5 for 10 rows in tiles of up to 8."""
    return _divide_up(rows, _divide_up(rows, most)) if rows else 1


def _has_argument(kernel: Kernel, name: str) -> bool:
    return any(
        each.name == name and each.presence is not Presence.UNUSED for each in kernel.specialisations[0].arguments
    )


def _rows(tensor: torch.Tensor | None, tile: slice) -> torch.Tensor | None:
    return None if tensor is None else tensor[tile]


def _addressing(keys: Keys, tile: slice) -> dict[str, Any]:
    tables = {"page_table": keys.page_table, "slot_table": keys.slot_table}
    return {"requests": _rows(keys.requests, tile), **tables, "ratio": keys.ratio}


def _scoring(
    q: torch.Tensor, weights: torch.Tensor, keys: Keys, lengths: torch.Tensor, blocks: torch.Tensor | None, tile: slice
) -> dict[str, Any]:
    """A scorer's inputs for one tile."""
    inputs: dict[str, Any] = {"q": q[tile], "weights": weights[tile], "cache": keys.cache, "lengths": lengths[tile]}
    if keys.cache.dtype == torch.uint8:
        inputs |= _addressing(keys, tile)
    if blocks is not None:
        inputs["blocks"] = blocks[tile]
    return inputs


def _keys_held(keys: Keys, q: torch.Tensor) -> int:
    """No key is visible past this many columns."""
    if keys.cache.dtype != torch.uint8:
        return len(keys.cache)
    if keys.page_table is not None:
        head_dim = q.shape[-1]
        key_bytes = head_dim + 4 if q.dtype == torch.float8_e4m3fn else head_dim // 2 + head_dim // 32
        return keys.page_table.shape[-1] * (math.prod(keys.cache.shape[1:]) // max(key_bytes, 1))
    if keys.slot_table is None:
        raise ArgumentError("a paged cache needs requests, and page_table or slot_table")
    return _divide_up(keys.slot_table.shape[-1], max(keys.ratio, 1))


def _row_size(kernel: Kernel, output: str) -> int:
    shapes = {argument.name: argument.shape for argument in kernel.specialisations[0].arguments}
    return int((shapes[output] or ())[1])
