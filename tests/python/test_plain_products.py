"""The products of examples/matmul.yaml against PyTorch in float64."""

from pathlib import Path

import pytest
import torch

import tilecast


@pytest.fixture(scope="module")
def bundle():
    return tilecast.build(Path(__file__).parents[2] / "examples" / "matmul.yaml")


def small_integers(*shape):
    """Their sums here are exact even in bf16."""
    return torch.randint(-1, 2, shape, generator=torch.Generator().manual_seed(sum(shape))).double()


@pytest.mark.parametrize(("m", "n", "k", "variant"), [(100, 72, 136, "small"), (2, 12288, 8, "aligned")])
def test_matmul(bundle, device, m, n, k, variant):
    a, b = small_integers(m, k), small_integers(k, n)
    inputs = [each.to(device, torch.bfloat16) for each in (a, b)]
    assert bundle.matmul.choose(*inputs).variant == variant
    assert torch.equal(bundle.matmul(*inputs).cpu().double(), a @ b)


@pytest.mark.parametrize("k", [128, 640])
def test_expert_matmul(bundle, device, k):
    x, w = small_integers(2, 16, k), small_integers(2, 256, k)
    inputs = [each.to(torch.float8_e4m3fn).to(device) for each in (x, w)]
    assert bundle.expert_matmul.choose(*inputs).variant == "aligned"
    assert torch.equal(bundle.expert_matmul(*inputs).cpu().double(), x @ w.mT)
