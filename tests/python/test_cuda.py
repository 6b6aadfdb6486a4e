"""Streams, graphs, threads and contexts."""

import contextlib
import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tilecast

SECOND = 1_500_000_000  # In cycles, roughly.


def test_eight_threads_share_a_bundle(toys, device):
    """On a GPU, each thread's first use of CUDA is the kernel's call."""
    counts = [torch.full((3,), 100 * thread, dtype=torch.int32, device=device) for thread in range(8)]
    calls, together = 1000 if device == "cuda" else 10, threading.Barrier(8)

    def work(mine):
        together.wait()
        return [toys.tally(mine, 1) for _ in range(calls)][-1][0].tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, counts)) == [[100 * thread + calls - 1] * 3 for thread in range(8)]


@pytest.mark.gpu
def test_a_graph_replays_with_changed_inputs(toys):
    counts = torch.zeros(3, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        backwards, _ = toys.tally(counts, 4)
    for first in (10, 20):
        counts.copy_(torch.arange(first, first + 3))
        graph.replay()
        assert backwards.tolist() == [first + 2, first + 1, first, -1]


@pytest.mark.gpu
@pytest.mark.parametrize("explicit", [False, True])
def test_a_side_stream_is_honoured(toys, explicit):
    x, y, side = torch.ones(1, 6, device="cuda"), torch.zeros(1, 6, device="cuda"), torch.cuda.Stream()
    toys.affine(x.fill_(1)).cpu()  # Loading a kernel on first use would wait for the side stream.
    with torch.cuda.stream(side):
        torch.cuda._sleep(SECOND // 4)
        x.fill_(5)
    with contextlib.nullcontext() if explicit else torch.cuda.stream(side):
        toys.affine(x, out=y, stream=side.cuda_stream if explicit else None)
    assert y.tolist() == [[0] * 6]
    side.synchronize()
    assert y.tolist() == [[10] * 6]


@pytest.mark.gpu
def test_two_contexts_share_a_bundle(toys):
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    counts = torch.zeros(8, 4, dtype=torch.int32, device="cuda")
    outputs = [(torch.zeros_like(row), row.new_zeros(1, dtype=torch.int64)) for row in counts]
    workspaces = torch.zeros(8, 256, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    assert driver.cuCtxCreate_v2(ctypes.byref(context), 0, torch.cuda.current_device()) == 0
    assert driver.cuCtxPopCurrent_v2(None) == 0

    def work(thread):
        if thread % 2:
            assert driver.cuCtxSetCurrent(context) == 0
        for _ in range(200):
            toys.tally(counts[thread], 1, out=outputs[thread], workspace=workspaces[thread], stream=0)
        if thread % 2:
            current = ctypes.c_void_p()
            assert (driver.cuCtxGetCurrent(ctypes.byref(current)), current.value) == (0, context.value)
            assert driver.cuCtxSynchronize() == 0

    threads = [threading.Thread(target=work, args=[thread]) for thread in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert driver.cuCtxDestroy_v2(context) == 0
    assert counts.tolist() == [[200] * 4] * 8
    assert toys.tally(counts[0], 1)[0].tolist() == [200] * 4


@pytest.mark.gpu
def test_a_tensor_on_the_wrong_device_is_named(toys):
    x = torch.ones(1, 6, device="cuda")
    with pytest.raises(tilecast.ArgumentError, match="'shift' is in host memory, but must be on a CUDA device"):
        toys.affine(x, x[0].cpu())
    with pytest.raises(tilecast.ArgumentError, match=r"'x' is on a GPU.*simulator"):
        tilecast.load(toys.path, device="sim").affine(x)


@pytest.mark.gpu
def test_given_outputs_and_workspace_avoid_every_allocation(toys):
    counts, workspace = torch.zeros(3, dtype=torch.int32, device="cuda"), torch.zeros(64, device="cuda")
    out = toys.tally(counts, 1)
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    toys.tally(counts, 1, out=out, workspace=workspace)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == before
    toys.tally(counts, 1)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == before + 3


@pytest.mark.gpu
def test_cupy_arrays(toys):
    cupy = pytest.importorskip("cupy")
    x, y = cupy.asarray([[1.0] * 6], cupy.float32), cupy.empty((1, 6), cupy.float32)
    toys.affine(x, out=y)
    assert y.tolist() == [[2] * 6]
