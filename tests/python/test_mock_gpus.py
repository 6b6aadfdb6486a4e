"""Which GPU and which stream a call uses, on the runtime's mock driver with its two GPUs.

Each test runs this file as a program, so that its call is the process's first and the mock hides no real driver.
"""

import ctypes
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import tilecast

MOCK = Path(tilecast.__file__).parents[2] / "tests/runtime/libcuda.so.1"
CUDA = 2  # DLPack's type of device.


class GpuArray:
    """Host memory that claims to be on a GPU. Its library tells its stream as CuPy does, unless that is None."""

    def __init__(self, gpu, stream=None, rows=1):
        self.array, self.gpu, self.asked = np.zeros((rows, 6), np.float32), gpu, []
        if stream is not None:
            self.__cuda_array_interface__ = {"stream": stream}

    def __dlpack_device__(self):
        return CUDA, self.gpu

    def __dlpack__(self, stream=None):
        self.asked.append(stream)
        capsule = self.array.__dlpack__()
        address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = address_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        device = (ctypes.c_int32 * 2).from_address(tensor + 8)  # It follows the data's address.
        device[:] = self.__dlpack_device__()
        return capsule


def current_context(driver):
    context = ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return context.value


def first_call_without_a_context(driver, bundle):
    driver.cuCtxSetCurrent(None)
    first_call_from_another_gpu(driver, bundle)


def first_call_from_another_gpu(driver, bundle):
    before = current_context(driver)
    x, y = GpuArray(1, stream=1), GpuArray(1, stream=1)
    assert bundle.affine.choose(x, out=y).launches == 1
    bundle.affine(x, out=y)
    assert driver.mock_cuda_latest_device() == 1
    assert (driver.mock_cuda_is_used(0), driver.mock_cuda_is_used(1)) == (False, True)
    assert current_context(driver) == before


def first_preparation(driver, bundle):
    bundle.prepare(1)
    with pytest.raises(tilecast.DeviceError, match="no GPU 2"):
        bundle.prepare(2)
    assert (driver.mock_cuda_is_used(0), driver.mock_cuda_is_used(1)) == (False, True)


def tensors_on_two_gpus(driver, bundle):
    with pytest.raises(tilecast.ArgumentError, match="'y'"):
        bundle.affine(GpuArray(1), out=GpuArray(0), stream=0)
    assert not driver.mock_cuda_is_used(0)


def the_stream_is_the_librarys(driver, bundle):
    for told, used in ((4096, 4096), (1, None)):
        x = GpuArray(0, told)
        bundle.affine(x, out=GpuArray(0, told))
        assert (driver.mock_cuda_latest_stream(), x.asked) == (used, [used])


def an_unknown_stream_is_refused(driver, bundle):
    x, y = GpuArray(0), GpuArray(0, 4096)
    with pytest.raises(tilecast.ArgumentError, match="library of 'x' does not tell its stream"):
        bundle.affine(x, out=y)
    with pytest.raises(tilecast.ArgumentError, match="'x' and 'y' are on different streams"):
        bundle.affine(GpuArray(0, 8192), out=y)
    bundle.affine(x, out=y, stream=512)
    assert (driver.mock_cuda_latest_stream(), x.asked[-1], y.asked[-1]) == (512, 512, 512)


def call_with_rows(bundle, rows, **keywords):
    bundle.affine(GpuArray(0, 1, rows), out=GpuArray(0, 1, rows), **keywords)


def the_reference_warns_once(_driver, bundle):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call_with_rows(bundle, 4)
        call_with_rows(bundle, 5, variant="reference")
        assert not caught
        call_with_rows(bundle, 5)
        call_with_rows(bundle, 6)
    assert [(each.category, each.filename) for each in caught] == [(tilecast.SlowPathWarning, __file__)]
    assert "few_rows: `rows <= 4` is false (rows = 5)" in str(caught[0].message)


def a_filter_makes_the_warning_an_error(_driver, bundle):
    with warnings.catch_warnings(action="error"), pytest.raises(tilecast.SlowPathWarning):
        call_with_rows(bundle, 5)


SCENARIOS = [
    the_reference_warns_once,
    a_filter_makes_the_warning_an_error,
    first_call_without_a_context,
    first_call_from_another_gpu,
    first_preparation,
    tensors_on_two_gpus,
    the_stream_is_the_librarys,
    an_unknown_stream_is_refused,
]


@pytest.mark.skipif(not MOCK.exists(), reason="needs a build with TILECAST_TESTS")
@pytest.mark.parametrize("scenario", [scenario.__name__ for scenario in SCENARIOS])
def test_on_the_mock_driver(toys, scenario):
    environment = os.environ | {"LD_LIBRARY_PATH": str(MOCK.parent)}
    subprocess.run([sys.executable, __file__, scenario, toys.path], env=environment, check=True)


if __name__ == "__main__":
    mock = ctypes.CDLL(str(MOCK))
    mock.mock_cuda_is_used.restype = ctypes.c_bool
    mock.mock_cuda_latest_stream.restype = ctypes.c_void_p
    mock.mock_cuda_reset()
    globals()[sys.argv[1]](mock, tilecast.load(sys.argv[2], device="cuda"))
