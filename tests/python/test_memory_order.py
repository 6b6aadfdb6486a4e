"""A block's accesses take effect in program order, and overlapping tensors do not change what a kernel means."""

import numpy as np
import pytest

import numpy_language
import one_kernel

IN_PLACE = {
    "reversal": "tl.store(y + i, tl.load(y + 255 + -i))",
    "shift": "tl.store(y + 32 + i, tl.load(y + i))",
    "shift at run time": "tl.store(y + n * 32 + i, tl.load(y + i))",
    "reading back": "tl.store(y + i, i * 7)\n    tl.store(y + 512 + i, tl.load(y + (255 - i)))",
    "overwriting": "tl.store(y + (255 - i), i)\n    tl.store(y + i, i * 3)",
    "a sliding window": "for k in range(n):\n        tl.store(y + (k * 32 + i), i + k)",
    "a scalar that all read": "x = tl.load(y + 3)\n    tl.store(y + i, i + x)",
    "in one branch": "x = tl.load(y + (255 - i))\n    if n > 9:\n        x = tl.cumsum(x, 0)\n    tl.store(y + i, x)",
}


@pytest.mark.parametrize("statements", IN_PLACE.values(), ids=IN_PLACE)
def test_accesses_to_one_tensor_keep_their_order(statements, tmp_path, device):
    source = f"@triton.jit\ndef kernel(y, n):\n    i = tl.arange(0, 256)\n    {statements}\n"
    expected = {"y": np.arange(1024, dtype=np.int32), "n": 3}
    actual = one_kernel.call(one_kernel.build(tmp_path, source, expected, num_warps=8), device, expected)
    numpy_language.run(source, expected)
    assert actual["y"].tolist() == expected["y"].tolist()


POLLING = """
@triton.jit
def kernel(cell, y):
    i = tl.arange(0, 256)
    if tl.program_id(0) == 0:
        noise = tl.load(y + 256)
        for value in range(1, 21):
            for _ in range(500):
                noise = noise * noise + value
            tl.store(cell + 1, noise)
            tl.atomic_xchg(cell, value)
    else:
        total, seen = i * 0, 0
        for goal in range(1, 21):
            seen = 0
            while seen < goal:
                seen = tl.load(cell, %s)
                total += tl.sum(i + seen) * 0
        tl.store(y + i, total + seen)
"""


@pytest.mark.parametrize("keyword", ["volatile=True", "cache_modifier='.cv'", "cache_modifier='.cg'"])
def test_all_warps_leave_a_polling_loop_together(keyword, tmp_path, device):
    arguments = {"cell": np.zeros(2, np.int32), "y": np.zeros(257, np.int32)}
    kernel = one_kernel.build(tmp_path, POLLING % keyword, arguments, grid=2, cluster=2, num_warps=8)
    assert one_kernel.call(kernel, device, arguments)["y"][:256].tolist() == [20] * 256


RECURRENCE = """
@triton.jit
def kernel(source, target, weights, n):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    right = tl.load(weights + square)
    for k in range(n):
        product = tl.dot(tl.load(source + k * 4096 + square), right)
        tl.store(target + (k + 1) * 4096 + square, product.to(tl.float16))
"""


def test_a_pipelined_loop_reads_what_it_stored_through_another_parameter(tmp_path, device):
    states = np.random.default_rng(0).integers(-9, 9, (6, 64, 64)).astype(np.float16)
    rotation = np.roll(np.eye(64, dtype=np.float16), 1, axis=1)
    apart = {"source": states, "target": np.zeros_like(states), "weights": rotation, "n": 5}
    kernel = one_kernel.build(tmp_path, RECURRENCE, apart)
    assert (one_kernel.call(kernel, device, apart)["target"][1:] == np.roll(states[:5], 1, axis=2)).all()
    chained = one_kernel.call(kernel, device, apart | {"target": states})["target"]
    assert (chained == [np.roll(states[0], k, axis=1) for k in range(6)]).all()
