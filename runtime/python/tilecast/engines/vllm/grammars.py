"""vLLM's grammar masks. vLLM writes them into the logits before it samples; here they wait for the sampler's call."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from vllm.utils.torch_utils import async_tensor_h2d

from tilecast.engines.hooks import wrapped
from tilecast.engines.session import Session

Tensor = torch.Tensor


class _Waiting(NamedTuple):
    logits: Tensor
    batch: Any
    request_ids: list[str]
    masks: np.ndarray  # `mask_stride` of them for each request, one for each row that its chain may have.


class Grammars:
    def __init__(self, session: Session, runner: Any) -> None:
        self.session, self.worker = session, runner.structured_outputs_worker
        self.stock = self.worker.apply_grammar_bitmask
        verifier = runner.rejection_sampler
        self.host_knows_rows = verifier is None or not verifier.enable_adaptive_verification
        self.waiting: _Waiting | None = None
        self.part = slice(0)
        rows, words = runner.max_num_reqs * self.worker.mask_stride, -(-runner.vocab_size // 32)
        self.allowed = torch.empty((rows, words), dtype=torch.int32, device=runner.device)
        self.allowed_rows = torch.empty(rows, dtype=torch.int32, device=runner.device)
        self.copy_stream = torch.cuda.Stream()
        self.copy_stream.wait_stream(torch.cuda.current_stream())  # Which may still use the buffers' memory.

    def install(self) -> None:
        self.worker.apply_grammar_bitmask = wrapped(self.stock, self._hold)

    def _hold(self, stock: Callable[..., None], *arguments: Any) -> None:
        waiting = _Waiting(*arguments)
        if self.session.enabled and self.host_knows_rows and waiting.request_ids:
            self.waiting = waiting
        else:
            stock(*waiting)

    @contextlib.contextmanager
    def sampling(self, logits: Tensor) -> Iterator[None]:
        """Around the work on some rows of the step's logits. vLLM verifies a huge batch in several such parts."""
        waiting = self.waiting
        if waiting is None:
            yield
            return
        first = (logits.storage_offset() - waiting.logits.storage_offset()) // waiting.logits.stride(0)
        self.part = slice(first, first + len(logits))
        yield
        self.copy_stream.wait_stream(torch.cuda.current_stream())
        if self.part.stop == len(waiting.logits):
            self.waiting = None

    def write(self) -> None:
        """Into the logits, as vLLM does."""
        if self.waiting:
            self.stock(*self.waiting)

    def masked_copy(self, logits: Tensor) -> Tensor:
        if not self.waiting:
            return logits
        copy = self.waiting.logits.clone()
        self.stock(*self.waiting._replace(logits=copy))
        return copy[self.part]

    def upload(self) -> dict[str, Tensor]:
        """On a stream of its own, so that the copy overlaps the model."""
        if not self.waiting:
            return {}
        masks, rows = self.waiting.masks, self._rows(self.waiting)[self.part]
        with torch.cuda.stream(self.copy_stream):
            allowed = async_tensor_h2d(masks, out=self.allowed[: len(masks)])
            allowed_rows = async_tensor_h2d(rows, out=self.allowed_rows[: len(rows)])
        torch.cuda.current_stream().wait_stream(self.copy_stream)
        return {"allowed": allowed, "allowed_rows": allowed_rows}

    def _rows(self, waiting: _Waiting) -> np.ndarray:
        """Each row's mask, or -1."""
        batch, stride = waiting.batch, self.worker.mask_stride
        numbers = {request: number for number, request in enumerate(waiting.request_ids)}
        first_masks = np.array([numbers.get(request, -1) for request in batch.req_ids]) * stride
        starts = batch.cu_num_logits_np[: len(first_masks) + 1]
        chains = np.repeat(np.arange(len(first_masks)), np.diff(starts))
        depths = np.arange(len(chains)) - starts[chains]
        return np.where(first_masks[chains] >= 0, first_masks[chains] + depths, -1).astype(np.int32)
