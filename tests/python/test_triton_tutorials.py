"""The kernels of Triton's tutorials on attention and persistent matmul compile from their own files, and are right."""

import math
import os
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import tilecast

FOLDER = Path(os.environ.get("TILECAST_PEERS", Path(__file__).parents[2] / "build-peers")) / "kit" / "tutorials"
ATTENTION = FOLDER / "06-fused-attention.py"
MATMUL = FOLDER / "09-persistent-matmul.py"
TOKENS, HEAD_DIM, SCALE = 256, 64, 0.25

pytestmark = pytest.mark.skipif(
    not (ATTENTION.exists() and MATMUL.exists()),
    reason="Triton's tutorials are not downloaded; docs/descriptors.md has the command",
)


def declare(value):
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        return {"role": "in_place", "dtype": dtype, "shape": list(value.shape), "strides": "contiguous"}
    return {"scalar": "f32" if isinstance(value, float) else "i32"}


@pytest.fixture
def launch(tmp_path_factory, device):
    """Launches a kernel of an unchanged file, and gives the tensors as it leaves them."""

    def launch(file, kernel, arguments, constants, **options):
        folder = tmp_path_factory.mktemp(kernel)
        shutil.copy(file, folder)
        tensors = {name: value.to(device) for name, value in arguments.items() if isinstance(value, torch.Tensor)}
        facts = [f"aligned({name}, 16)" for name in tensors]
        facts += [f"{name} % 16 == 0" for name, value in arguments.items() if type(value) is int and value % 16 == 0]
        operator = {
            "version": 2,
            "define": constants,
            "arguments": {name: declare(value) for name, value in arguments.items()},
            "require": [{"that": fact, "else": "misaligned"} for fact in facts],
            "reference": {"launch": {"kernel": f"{file.name}:{kernel}"} | options},
        }
        (folder / "op.yaml").write_text(yaml.safe_dump(operator, sort_keys=False))
        tilecast.kernel(str(folder))(**arguments | tensors)
        return {name: tensor.cpu() for name, tensor in tensors.items()}

    return launch


def normal(count, *shape):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).half() for _ in range(count)]


def attend(q, k, v, causal):
    """The result, and each row's logarithm of its softmax's sum, to base 2."""
    scores = q @ k.T * SCALE
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -math.inf)
    return scores.softmax(1) @ v, scores.logsumexp(1) / math.log(2)


def assert_close(result, expected):
    torch.testing.assert_close(result.double(), expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    ("causal", "host_maps", "specialize"), [(True, True, True), (True, False, False), (False, False, True)]
)
def test_attention(launch, causal, host_maps, specialize):
    q, k, v, o = normal(4, TOKENS, HEAD_DIM)
    arguments = {"q": q, "k": k, "v": v, "o": o, "sums": torch.zeros(TOKENS), "sm_scale": SCALE, "N_CTX": TOKENS}
    constants = {"Z": 1, "H": 1, "HEAD_DIM": HEAD_DIM, "BLOCK_M": 128, "BLOCK_N": 64, "STAGE": 3 if causal else 1}
    constants |= {"FP8_OUTPUT": False, "IS_HOPPER": True, "warp_specialize": specialize}
    parameters = {"M": "sums"}
    for name, rows in {"q": 128, "k": 64, "v": 64, "o": 128}.items():
        parameters[f"desc_{name}"] = {"tensor_map": name, "box": [rows, HEAD_DIM]} if host_maps else name
    after = launch(ATTENTION, "_attn_fwd", arguments, constants, grid=TOKENS // 128, num_warps=8, args=parameters)
    expected, sums = attend(q.double(), k.double(), v.double(), causal)
    assert_close(after["o"], expected)
    assert_close(after["sums"], sums)


def test_the_gradients_of_attention(launch):
    q, k, v, do, dq, dk, dv = normal(7, TOKENS, HEAD_DIM)
    exact = [each.double().requires_grad_() for each in (q, k, v)]
    o, sums = attend(*exact, causal=True)
    gradients = torch.autograd.grad(o, exact, do.double())

    sizes = {"Z": 1, "H": 1, "N_CTX": TOKENS, "HEAD_DIM": HEAD_DIM}
    arguments = {"O": o.detach().half(), "DO": do, "Delta": torch.zeros(TOKENS)}
    delta = launch(ATTENTION, "_attn_bwd_preprocess", arguments, sizes | {"BLOCK_M": 128}, grid=TOKENS // 128)["Delta"]

    arguments = {"Q": q, "K": k * (SCALE / math.log(2)), "V": v, "DO": do, "DQ": dq, "DK": dk, "DV": dv}
    arguments |= {"M": sums.detach().float(), "D": delta, "sm_scale": SCALE}
    constants = sizes | {"stride_z": 0, "stride_h": 0, "stride_tok": HEAD_DIM, "stride_d": 1, "CAUSAL": True}
    constants |= {"BLOCK_M1": 32, "BLOCK_N1": 128, "BLOCK_M2": 128, "BLOCK_N2": 32, "BLK_SLICE_FACTOR": 2}
    after = launch(ATTENTION, "_attn_bwd", arguments, constants, grid=TOKENS // 128, num_stages=5)
    for name, gradient in zip(("DQ", "DK", "DV"), gradients, strict=True):
        assert_close(after[name], gradient)


@pytest.mark.parametrize(
    ("kernel", "grid", "specialize"),
    [
        ("matmul_kernel", 4, False),
        ("matmul_kernel_persistent", 3, False),
        ("matmul_kernel_tma", 4, True),
        ("matmul_kernel_tma_persistent", 3, False),
        ("matmul_kernel_tma_persistent", 3, True),
        ("matmul_kernel_descriptor_persistent", 3, False),
        ("matmul_kernel_descriptor_persistent", 3, True),
    ],
)
def test_matmul(launch, kernel, grid, specialize):
    """Four ragged tiles, so that one of three persistent blocks takes two."""
    size, depth = 144, 208
    a, b = normal(2, size, depth)
    arguments = {"a": a, "b": b, "c": torch.zeros(size, size).half(), "M": size, "N": size, "K": depth}
    constants = {"BLOCK_SIZE_M": 128, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 8, "NUM_SMS": grid}
    constants |= {"FP8_OUTPUT": False, "EPILOGUE_SUBTILE": False}
    constants |= {"WARP_SPECIALIZE": specialize, "FLATTEN": not specialize}
    constants |= {"stride_am": depth, "stride_ak": 1, "stride_bk": 1, "stride_bn": depth}
    constants |= {"stride_cm": size, "stride_cn": 1}
    parameters = {f"{name}_ptr": name for name in "abc"}
    if "tma" in kernel:
        parameters = {f"{name}_desc": {"tensor_map": name, "box": [128, 128 if name == "c" else 64]} for name in "abc"}
    after = launch(MATMUL, kernel, arguments, constants, grid=grid, num_warps=8, args=parameters)
    assert_close(after["c"], a.double() @ b.double().T)
