"""Python reads the tables of targets and dtypes as the runtime does."""

import pytest

from tilecast.dtypes import DTYPES, dtype_name
from tilecast.targets import nearest_target


@pytest.mark.parametrize(
    ("capability", "nearest"),
    [
        ((7, 5), "sm_80"),
        ((8, 0), "sm_80"),
        ((8, 7), "sm_86"),
        ((8, 9), "sm_89"),
        ((9, 0), "sm_90a"),
        ((10, 0), "sm_100a"),
        ((10, 3), "sm_90"),
        ((12, 0), "sm_120a"),
        ((12, 1), "sm_89"),
    ],
)
def test_a_gpu_gets_a_target(capability, nearest):
    assert nearest_target(*capability).name == nearest
    assert ("wgmma" in nearest_target(*capability).features) == (capability == (9, 0))


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
def test_a_dtype_is_pytorchs(dtype):
    torch = pytest.importorskip("torch")
    theirs = getattr(torch, dtype.framework_name)
    assert dtype_name(theirs) == dtype.name
    assert theirs.itemsize == max(dtype.bits // 8, 1)
    if dtype.mantissa_bits:
        assert torch.finfo(theirs).eps == 2**-dtype.mantissa_bits
