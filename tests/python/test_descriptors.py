"""Descriptors, `warp_specialize` and `flatten` against PyTorch. tests/compiler/cases checks the hardware used."""

import functools
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import tilecast
from commands import tilecast as tilecast_command

KERNELS = Path(__file__).with_name("descriptor_kernels.tl")
EXAMPLE = Path(__file__).parents[2] / "examples" / "plain_attention.yaml"
UNTOUCHED = 77.0

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0), reason="needs a Hopper GPU"
)


@pytest.fixture
def build(tmp_path, device):
    def build(name, x, w, y, target="sm_90a", grid=1, /, **args):
        """Gives a function of n, which gives what the kernel makes of y."""
        tensors = {"x": x, "w": w, "y": y}
        arguments = {
            key: {"dtype": str(each.dtype).removeprefix("torch."), "shape": list(each.shape)}
            for key, each in tensors.items()
        }
        arguments["y"]["role"] = "in_place"
        operator = {
            "version": 2,
            "arguments": arguments | {"n": {"scalar": "i32"}},
            "require": [{"that": f"aligned({key}, 16)", "else": "misaligned"} for key in tensors],
            "reference": {"launch": {"kernel": f"{KERNELS.name}:{name}", "grid": grid, "args": args}},
        }
        shutil.copy(KERNELS, tmp_path)
        (tmp_path / "op.yaml").write_text(yaml.safe_dump(operator, sort_keys=False))
        (tmp_path / "spec.yaml").write_text("version: 1\nmodel: test\nkernels: {test: {op: ./}}\n")
        kernel = tilecast.build(tmp_path / "spec.yaml", targets=[target]).test

        def run(n):
            result = y.to(device, copy=True)
            kernel(x.to(device), w.to(device), result, n)
            return result.cpu()

        return run

    return build


def integers(*shape, dtype=torch.float16, seed=0):
    """Small enough for every sum to be exact."""
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


# Rows of 70 floats do not end on 16 bytes, so the copy engine must not store them.
@pytest.mark.parametrize(
    ("target", "specialize", "flatten", "columns"),
    [("sm_90a", False, False, 72), ("sm_90a", False, True, 70), ("sm_90a", True, True, 72), ("sm_80", True, True, 72)],
)
def test_a_persistent_product_heeds_every_edge(build, target, specialize, flatten, columns):
    x, w, y = integers(200, 176), integers(72, 176, seed=1), torch.full((200, 72), UNTOUCHED)
    run = build("shifted_product", x, w, y, target, 2, SPECIALIZE=specialize, FLATTEN=flatten, COLUMNS=columns)
    for depth in (0, 20, 171):
        expected = y.clone()
        expected[:, :columns] = x[:, :depth].float() @ w[:columns, :depth].float().T
        assert torch.equal(run(depth), expected)


def test_flattened_loops_may_differ_in_length(build):
    x, w, y = integers(256, 160), integers(32, 160, seed=1), torch.full((256, 32), UNTOUCHED)
    run = build("ragged_product", x, w, y)
    depths = [128, 0, 64, 128]
    tiles = [rows[:, :depth].float() @ w[:, :depth].float().T for rows, depth in zip(x.split(64), depths, strict=True)]
    assert torch.equal(run(4), torch.cat(tiles))
    assert torch.equal(run(0), y)


@pytest.mark.parametrize(
    ("target", "specialize", "dtype", "columns"),
    [("sm_90a", True, torch.int8, 16), ("sm_90", True, torch.int64, 8), ("sm_90a", False, torch.float32, 64)],
)
def test_a_map_from_the_host_is_a_descriptor(build, target, specialize, dtype, columns):
    x, picks = integers(5, 16, columns, dtype=dtype), torch.tensor([3, 1, -1, 4, 0, 9, 2, 0], dtype=torch.int32)
    x[:, 0, 0] = torch.tensor([0, 4, 1, 2, 3])
    box = {"tensor_map": "x", "box": [1, 16, columns]}
    run = build("picked_sums", x, picks, x[0], target, 2, SPECIALIZE=specialize, x=box)
    assert torch.equal(run(8), x[4] + 2 * x[0] + x[2])


def test_a_loop_makes_descriptors(build):
    x, w, y = integers(3, 64, 32), integers(3, 96, 32, seed=1), torch.full((3, 64, 32), UNTOUCHED)
    expected = x.float() @ w.float().unflatten(1, (3, 32)).sum(1)
    for group in (1, 2):
        expected[group, 64 - 8 * group :] = 0
        expected[group, 64 - 4 * group :] = UNTOUCHED
    assert torch.equal(build("grouped_product", x, w, y, SPECIALIZE=True)(3), expected)


def test_a_kernel_reads_what_it_has_stored(build):
    x, w = integers(64, 64).abs(), integers(64, 64, seed=1).abs()
    expected = functools.reduce(lambda y, _: y @ w.float() % 5, range(3), x.float())
    assert torch.equal(build("own_writes", x, w, x, SPECIALIZE=True)(3).float(), expected)


@pytest.mark.parametrize("name", ["specialized", "pipelined"])
def test_attention(device, name):
    torch.manual_seed(0)
    shape = (9, 2048, 128) if device == "cuda" else (1, 640, 128)
    q, k, v = (2 * torch.randn(shape, dtype=torch.bfloat16, device=device) for _ in range(3))
    exact = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    kernel = tilecast.build(EXAMPLE, targets=["sm_90a"])[name]
    assert kernel.choose(q, k, v).variant == "described"
    assert ((kernel(q, k, v) - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 2**-7


def test_compile_says_how_to_launch_descriptors(tmp_path):
    def compile_with(signature, status=0):
        output = ["-o", tmp_path / "kernel.ptx"]
        return tilecast_command("compile", KERNELS, "picked_sums", "-s", signature, *output, status=status)

    launch = yaml.safe_load(compile_with("tensordesc<fp16[1, 16, 128]>, *i32, *fp16, i32, False").stdout)
    assert launch["parameters"]["x"] == "f16 tensor map, box 64 x 16 x 1, swizzle 128"
    assert launch["parameters"]["x.stride1"] == "i64"
    for wrong in ("fp16[16, 4]>", "fp16[512, 64]>", "fp16[16, 64]", "fp16>", "half[16, 64]>x", "fp16[1,1,1,1,1,64]>"):
        assert "expected a descriptor" in compile_with(f"tensordesc<{wrong}", status=1).stderr
