"""Random kernels against NumPy. Where there is a ptxas, building one also assembles it.

TILECAST_TEST_SEEDS=1000:3000 runs other seeds than the usual ones.
"""

import os

import numpy as np
import pytest

import numpy_language
import one_kernel
from random_kernels import RandomKernel

SEEDS = range(*map(int, os.environ.get("TILECAST_TEST_SEEDS", "0:40").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_computes_what_numpy_does(seed, tmp_path, device):
    generated = RandomKernel(seed)
    expected = generated.arguments()
    kernel = one_kernel.build(tmp_path, generated.source, expected, ["aligned"], num_warps=generated.warps)
    actual = one_kernel.call(kernel, device, expected)
    numpy_language.run(generated.source, expected)
    for name, values in actual.items():
        bits = f"u{values.itemsize}"
        with np.errstate(invalid="ignore"):
            both_nan = (values != values) & (expected[name] != expected[name])
        wrong = np.flatnonzero((values.view(bits) != expected[name].view(bits)) & ~both_nan)
        assert not len(wrong), (
            f"{name}{wrong[:4]} is {values[wrong[:4]]}, not {expected[name][wrong[:4]]}, in {tmp_path}"
        )
