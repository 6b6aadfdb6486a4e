"""The projections of the layers that attention.py runs, each with the norm before it and the all-reduce after it."""

from typing import Any

import torch
from vllm.distributed import tensor_model_parallel_all_reduce
from vllm.model_executor.layers.linear import UnquantizedLinearMethod
from vllm.model_executor.layers.quantization.fp8 import Fp8LinearMethod

from tilecast.engines import projections

Tensor = torch.Tensor

plan = projections.plan


def add_and_norm(norm: Any, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    """vLLM's single launch, which overwrites both inputs."""
    torch.ops._C.fused_add_rms_norm(x, residual, norm.weight.data, norm.variance_epsilon)
    return x, residual


class Projection(projections.Linear):
    """Making one raises `UnservedError` for a format that vLLM runs well only in its compiled graph."""

    plain_method, fp8_method = UnquantizedLinearMethod, Fp8LinearMethod

    def __call__(self, x: Tensor) -> Tensor:
        if len(x) > self.most_tokens:
            return self.layer(x)[0]
        y = self.run(x, has_bias=self.layer.tp_rank == 0)
        return tensor_model_parallel_all_reduce(y) if self.layer.reduce_results and self.layer.tp_size > 1 else y

    def after_norm(self, x: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        """Also gives the new residual. The inputs stay as they are, unless vLLM's norm runs outside a self-check."""
        if len(x) <= self.most_tokens:
            return self.run(x, residual=residual)
        if residual is None:
            x, residual = x.clone(), torch.zeros_like(x)
        elif self.session.checking:
            x, residual = x.clone(), residual.clone()
        normed, summed = add_and_norm(self.norm, x, residual)
        return self.layer(normed)[0], summed
