"""How Triton kernels share memory between blocks. The simulator passes the sound ways and stops the rest."""

import numpy as np
import pytest

import one_kernel
import tilecast

BLOCKS = 6
START = """
@triton.jit
def kernel(y, parts, flags):
    block = tl.program_id(0)
    i = tl.arange(0, 256)
"""
TOTAL = np.arange(256) * BLOCKS + sum(range(BLOCKS))

SOUND = {
    "a lock": """
    while tl.atomic_cas(flags, 0, 1) == 1:
        pass
    tl.store(y + i, tl.load(y + i) + i + block)
    tl.debug_barrier()
    tl.atomic_xchg(flags, 0)
""",
    "the last block sums and resets": """
    tl.store(parts + block * 256 + i, i + block)
    tl.debug_barrier()
    if tl.atomic_add(flags, 1) == 5:
        total = tl.zeros([256], tl.int32)
        for other in range(6):
            total += tl.load(parts + other * 256 + i)
        tl.store(y + i, total)
        tl.store(flags, 0)
""",
    "relaxed atomics": """
    tl.atomic_add(y + i, i + block, sem="relaxed")
""",
    "a look before an atomic": """
    if tl.load(flags) < block:
        tl.atomic_max(flags, block, sem="relaxed")
    tl.atomic_add(y + i, i + block, sem="relaxed")
""",
    "equal stores that each block reads back": """
    tl.store(parts + i, i * 6 + 15)
    tl.store(y + i, tl.load(parts + i))
""",
    "any block's value": """
    tl.atomic_xchg(parts + i, i + block, sem="relaxed")
    tl.store(y + i, i * 6 + 15)
""",
}

RACY = {
    "a sum without atomics": "    tl.store(y + i, tl.load(y + i) + i + block)\n",
    "a shift in place": "    tl.store(parts + block * 128 + i % 128, tl.load(parts + block * 128 + 1 + i % 128) + 1)\n",
    "a lock that orders nothing": SOUND["a lock"].replace("(flags, 0)", '(flags, 0, sem="relaxed")'),
    "a ticket that orders nothing": SOUND["the last block sums and resets"].replace("1) ==", '1, sem="relaxed") =='),
}


def run(body, folder, device):
    arguments = {
        "y": np.zeros(256, np.int32),
        "parts": np.zeros(BLOCKS * 256, np.int32),
        "flags": np.zeros(1, np.int32),
    }
    return one_kernel.call(one_kernel.build(folder, START + body, arguments, grid=BLOCKS), device, arguments)["y"]


@pytest.mark.parametrize("name", SOUND)
def test_sound_sharing_raises_no_alarm(name, tmp_path, device):
    assert (run(SOUND[name], tmp_path, device) == TOTAL).all()


@pytest.mark.parametrize("name", RACY)
def test_the_simulator_stops_a_race(name, tmp_path, device):
    if device != "cpu":
        pytest.skip("a GPU lets races pass")
    with pytest.raises(tilecast.KernelError, match=r"kernel\.py:\d+:\d+: race between blocks"):
        run(RACY[name], tmp_path, device)
