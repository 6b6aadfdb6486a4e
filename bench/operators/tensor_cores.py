"""An FP8 block-scaled product and causal attention at the group level, and that attention in plain Triton."""

import functools
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.operators.examples import EXAMPLES, difference, normal, sizes, triton_kernel
from bench.peers import deepgemm
from bench.table import DEVICE, Inputs, Table, shipped

SPEC = str(EXAMPLES / "tensor_cores.yaml")
PLAIN_SPEC = str(EXAMPLES / "plain_attention.yaml")
BLOCK = 128  # The elements that share a scale, along each axis.
HEAD_SIZE = 128
# Queries and keys in a step, warps and stages. Triton 3.6 gains nothing from `warp_specialize` here, or fails with it.
TRITON_CONFIGURATIONS = [(128, 128, 8, 3), (128, 64, 8, 3), (128, 64, 4, 2), (64, 64, 4, 3)]


def product_inputs(shape: str) -> Inputs:
    m, n, k = sizes(shape)
    return {
        "a": normal(m, k).to(torch.float8_e4m3fn),
        "b": normal(n, k).to(torch.float8_e4m3fn),
        "a_scale": torch.rand(k // BLOCK, m, device=DEVICE).T + 0.5,  # By columns, or DeepGEMM would transpose them.
        "b_scale": torch.rand(n // BLOCK, k // BLOCK, device=DEVICE) + 0.5,
    }


def tilecast_product(**given: torch.Tensor) -> Any:
    return shipped(SPEC).fp8_matmul(given["a"], given["b"], given["a_scale"], given["b_scale"])


def deepgemm_product(**given: torch.Tensor) -> torch.Tensor:
    a, b = given["a"], given["b"]
    c = torch.empty(len(a), len(b), dtype=torch.bfloat16, device=DEVICE)
    deepgemm.module().fp8_gemm_nt((a, given["a_scale"]), (b, given["b_scale"]), c)
    return c


def check_product(
    result: torch.Tensor, a: torch.Tensor, b: torch.Tensor, a_scale: torch.Tensor, b_scale: torch.Tensor, **_: Any
) -> str | None:
    left = a.float() * a_scale.repeat_interleave(BLOCK, 1)
    right = b.float() * b_scale.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
    return difference(result, left @ right.T)


def attention_inputs(shape: str) -> Inputs:
    return {name: normal(*sizes(shape), HEAD_SIZE) for name in "qkv"}


def torch_attention(backend: SDPBackend, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def triton_attention(rows: int, columns: int, warps: int, stages: int, **given: torch.Tensor) -> torch.Tensor:
    from triton.tools.tensor_descriptor import TensorDescriptor

    heads, tokens, _ = given["q"].shape
    out = torch.empty_like(given["q"])
    boxes = [(given["q"], rows), (given["k"], columns), (given["v"], columns), (out, rows)]
    maps = [TensorDescriptor.from_tensor(tensor.flatten(0, 1), [height, HEAD_SIZE]) for tensor, height in boxes]
    kernel = triton_kernel("plain_attention", "attention")
    kernel[tokens // rows, heads](*maps, tokens, False, num_warps=warps, num_stages=stages)
    return out


def check_attention(result: torch.Tensor, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> str | None:
    """One head at a time, since its scores are held whole."""
    heads = zip(q.float().split(1), k.float().split(1), v.float().split(1), strict=True)
    return difference(result, torch.cat([torch_attention(SDPBackend.MATH, *head) for head in heads]))


TABLES = [
    Table(
        "group_fp8_matmul",
        "FP8 product with block scales",
        "m x n x k",
        ["64 x 256 x 256", "64 x 7168 x 2048", "4096 x 7168 x 2048"],
        product_inputs,
        {"tilecast": tilecast_product, "DeepGEMM": deepgemm_product},
        check_product,
    ),
    Table(
        "group_attention",
        "Causal attention in bf16, with heads of 128",
        "heads x tokens",
        ["2 x 256", "32 x 8192"],
        attention_inputs,
        {
            "tilecast": lambda q, k, v: shipped(SPEC).attention(q, k, v),
            "cuDNN": functools.partial(torch_attention, SDPBackend.CUDNN_ATTENTION),
            "PyTorch's FlashAttention": functools.partial(torch_attention, SDPBackend.FLASH_ATTENTION),
        },
        check_attention,
    ),
    Table(
        "plain_attention",
        "Causal attention in bf16, with heads of 128, from one Triton source",
        "heads x tokens",
        ["2 x 256", "32 x 8192"],
        attention_inputs,
        {
            "tilecast": lambda q, k, v: shipped(PLAIN_SPEC).pipelined(q, k, v),
            "tilecast with warp_specialize": lambda q, k, v: shipped(PLAIN_SPEC).specialized(q, k, v),
            **{f"Triton {choice}": functools.partial(triton_attention, *choice) for choice in TRITON_CONFIGURATIONS},
        },
        check_attention,
    ),
]
