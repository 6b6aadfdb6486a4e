"""Promotion, integer division and NaN rules, beside Triton's own compiler on the same source."""

import importlib.util
import math
from pathlib import Path

import pytest
import torch

import tilecast

FOLDER = Path(__file__).parent / "semantics"
INTEGERS = [0, 1, -1, 2, -2, 7, -7, 100, -128, 255, 40000, -(2**31), 2**31 - 1, 2**32 - 3, 2**62 + 1, -(2**63)]
REALS = [0, -0.0, 1, -1, 0.1, 2.5, -7.5, 1 / 3, 255, 65504, 1e-6, 1e-40, 3e38, math.inf, -math.inf, math.nan]


def every_pair(numbers, dtype):
    column = torch.tensor(numbers, dtype=dtype, device="cuda")
    return torch.cat([column.repeat_interleave(16), column.repeat(16)])


@pytest.fixture(scope="module")
def rules():
    pytest.importorskip("triton")
    spec = importlib.util.spec_from_file_location("rules", FOLDER / "rules.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.gpu
@pytest.mark.parametrize("first", range(12))
def test_types_and_bits_are_tritons(rules, first):
    inputs = every_pair(INTEGERS, torch.int64), every_pair(REALS, torch.float64)
    slots = rules.TYPES.value * rules.RESULTS.value
    values = torch.zeros(2, slots, 256, dtype=torch.int64, device="cuda")
    kinds = torch.zeros(2, slots, dtype=torch.int32, device="cuda")
    rules.rules[(1,)](*inputs, values[0], kinds[0], first, num_warps=8, enable_fp_fusion=False)
    tilecast.kernel(str(FOLDER), first=first)(*inputs, values[1].view(-1), kinds[1])

    assert kinds[0].count_nonzero() > 100
    assert kinds[1].tolist() == kinds[0].tolist()
    both_nan = values.view(torch.float64).isnan().all(0) & (kinds[0] >= 1000)[:, None]
    different = ((values[0] != values[1]) & ~both_nan).nonzero().tolist()
    first_of_each = {divmod(slot, rules.RESULTS.value): (at, values[:, slot, at].tolist()) for slot, at in different}
    assert not first_of_each, f"(second type, result): (element, [Triton's, ours]): {first_of_each}"
