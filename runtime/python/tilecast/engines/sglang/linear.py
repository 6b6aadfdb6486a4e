"""The projections of the layers that attention.py runs, and how a call takes the place of the norm before it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.layernorm import RMSNorm
from sglang.srt.layers.linear import RowParallelLinear
from sglang.srt.layers.quantization.fp8 import Fp8LinearMethod
from sglang.srt.layers.quantization.unquant import UnquantizedLinearMethod
from sglang.srt.runtime_context import get_exec, get_parallel

from tilecast.engines import differences, projections
from tilecast.engines.hooks import require
from tilecast.engines.session import Session
from tilecast.engines.sglang.calls import new_output

Tensor = torch.Tensor
Forwards = dict[Any, Callable[..., Any]]  # What some modules run in one step, in place of their own `forward`.

plan = projections.plan


class Front:
    """Stands in for a norm, and gives the result of the work after it too.

    SGLang's boundary between two stages first completes the ranks' sum, and then calls the norm. But it may also do
    both in a kernel of its own. So the next stage asks whether its input `is_done`.
    """

    def __init__(self, boundary: Any, run: Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]) -> None:
        norm = boundary.norm
        is_plain = type(norm) is RMSNorm and not (norm.fp32_residual or norm.variance_size_override)
        require(is_plain, "the norm is not a plain one")
        self.boundary, self.norm, self.run = boundary, norm, run
        self.result: Tensor | None = None

    def forwards(self, batch: Any) -> Forwards:
        """A boundary that could hand on a quantised input does nothing more with the norm's result."""
        return {self.norm: self._forward} if self.boundary.reads_quantized(batch) else {}

    def is_done(self, x: Tensor) -> bool:
        result, self.result = self.result, None
        return x is result

    def stock(self, x: Tensor, residual: Tensor | None) -> Tensor:
        """SGLang's norm, on copies."""
        if residual is None:
            return RMSNorm.forward(self.norm, x)
        return RMSNorm.forward(self.norm, x.clone(), residual.clone())[0]

    def _forward(self, x: Tensor, residual: Tensor | None = None, post_residual_addition: Tensor | None = None) -> Any:
        if post_residual_addition is not None:
            return RMSNorm.forward(self.norm, x, residual, post_residual_addition)
        self.result, summed = self.run(x, residual)
        return self.result if residual is None else (self.result, summed)


class Projection(projections.Linear):
    """It leaves the sum over the ranks to SGLang's boundary, as SGLang's own does."""

    plain_method, fp8_method = UnquantizedLinearMethod, Fp8LinearMethod

    def __call__(self, x: Tensor) -> Tensor:
        if len(x) > self.most_tokens:
            return self.layer(x)[0]
        ours = functools.partial(self.run, x)
        if isinstance(self.layer, RowParallelLinear):
            output = new_output(x, len(self.layer.weight))
            ours = functools.partial(ours, has_bias=get_parallel().tp_rank == 0, y=output)
        self.check(ours, lambda: self.layer(x)[0])
        return ours()

    def check(self, ours: Callable[[], Tensor], theirs: Callable[[], Tensor]) -> None:
        def compared(our: Tensor, their: Tensor) -> differences.Differences:
            return differences.of_outputs(our, their, our.new_zeros(len(our), 1), self.is_fp8)

        if self.session.checking:
            self.session.checking.compare("projection", ours, theirs, compared)


class NormedProjection:
    """The first projection of a stage."""

    def __init__(self, session: Session, layer: Any, dtype: torch.dtype, boundary: Any) -> None:
        self.whole, self.front = Projection(session, layer, dtype, boundary.norm), Front(boundary, self._after_norm)
        fuses_sum = get_parallel().tp_size > 1 and get_exec().comm.flashinfer_allreduce_fusion_backend
        self.apart = Projection(session, layer, dtype) if fuses_sum else None

    def declare(self) -> None:
        for projection in filter(None, (self.whole, self.apart)):
            projection.declare()

    def forwards(self, batch: Any, tokens: int) -> Forwards:
        return self.front.forwards(batch) if tokens <= self.whole.most_tokens else {}

    def __call__(self, x: Tensor) -> Tensor:
        if self.front.is_done(x):
            return x
        return self.apart(x) if self.apart else self.whole.layer(x)[0]

    def _after_norm(self, x: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        ours = functools.partial(self.whole.run, x, residual=residual)
        self.whole.check(lambda: ours()[0], lambda: self.whole.layer(self.front.stock(x, residual))[0])
        return ours()
