"""The group level against PyTorch, with the copy engine and wgmma, with the engine alone, and with neither."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml

import tilecast

KERNELS = Path(__file__).with_name("group_kernels.tl")
DTYPES = {torch.float16: "f16", torch.float32: "f32"}


@pytest.fixture(params=["sm_90a", "sm_90", "sm_80"])
def target(request):
    if torch.cuda.is_available() and request.param != "sm_80" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return request.param


@pytest.fixture
def run(tmp_path, device, target):
    def run(name, x, w, like, **launch):
        """Gives y, which has the shape and dtype of `like`."""
        tensors = {"x": x, "w": w, "y": like}
        arguments = {key: {"dtype": DTYPES[each.dtype], "shape": list(each.shape)} for key, each in tensors.items()}
        arguments["y"]["role"] = "out"
        operator = {
            "version": 2,
            "arguments": arguments,
            "require": [{"that": f"aligned({key}, 16)", "else": "misaligned"} for key in tensors],
            "reference": {"launch": {"kernel": f"{KERNELS.name}:{name}", "grid": 1} | launch},
        }
        shutil.copy(KERNELS, tmp_path)
        (tmp_path / "op.yaml").write_text(yaml.safe_dump(operator, sort_keys=False))
        (tmp_path / "spec.yaml").write_text("version: 1\nmodel: test\nkernels: {test: {op: ./}}\n")
        return tilecast.build(tmp_path / "spec.yaml", targets=[target]).test(x.to(device), w.to(device)).cpu()

    return run


def integers(*shape, dtype=torch.float16, seed=0):
    """Small enough for every sum to be exact."""
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


@pytest.mark.parametrize("dtype", list(DTYPES))
def test_slices_and_transpositions_find_their_elements(run, dtype):
    x = torch.arange(-2048, 2048).reshape(32, 128).to(dtype)
    assert torch.equal(run("quarters", x, x, x), x.roll(64, 1))


@pytest.mark.parametrize("warps", [1, 4, 8])
def test_a_shared_tile_is_read_in_program_order(run, warps):
    x, w = integers(64, 64), integers(64, 64, seed=1)
    expected = x.float() @ (2 * w + w.T).float()
    assert torch.equal(run("overwritten", x, w, expected, num_warps=warps), expected)


def test_partitions_multiply_gathered_rows(run):
    x, w = integers(128, 320), integers(320, 128, seed=1)
    rows = x.float().index_fill(0, torch.tensor([5]), 0).flip(0)
    expected = torch.cat([half - half.max() for half in (rows @ w.float()).chunk(2)])
    assert torch.equal(run("gathered_product", x, w, expected, num_warps=12), expected)


@pytest.mark.parametrize("warps", [1, 4, 32])
def test_a_ring_works_without_partitions(run, warps):
    x = integers(7, 256, dtype=torch.float32)
    assert torch.equal(run("own_ring", x, x, x[0], num_warps=warps), x.sum(0))


def multicast(run, x, blocks, cluster_ring):
    args = {"x": {"tensor_map": "x", "box": [32 // blocks, 64]}, "CLUSTER_RING": cluster_ring}
    return run("shared_ring", x, x, torch.empty(32 * blocks, 64), grid=blocks, cluster=blocks, args=args)


@pytest.mark.parametrize(("target", "blocks"), [("sm_80", 1), ("sm_90", 2), ("sm_90a", 4)], indirect=["target"])
def test_a_multicast_fills_every_block_of_a_cluster(run, blocks):
    x = integers(5 * 32, 64, dtype=torch.float32)
    expected = torch.cat([x.view(5, 32, 64).sum(0) * (rank + 1) for rank in range(blocks)])
    assert torch.equal(multicast(run, x, blocks, True), expected)


@pytest.mark.parametrize("target", ["sm_90"], indirect=True)
def test_a_multicast_must_wait_for_the_other_blocks_readers(run, device):
    if device == "cuda":
        pytest.skip("only the simulator finds the race")
    with pytest.raises(tilecast.KernelError, match=r"group_kernels\.tl"):
        multicast(run, integers(5 * 32, 64, dtype=torch.float32), 2, False)


def test_partitions_of_each_size_and_level_keep_apart(run):
    x, w = integers(64, 64, dtype=torch.float32), integers(64, 64, dtype=torch.float32, seed=1)
    sums = (x + w).sum(0, keepdim=True)
    expected = torch.cat([x.T, w.T, sums + (sums > 0).sum()])
    assert torch.equal(run("mixed_levels", x, w, expected, num_warps=7), expected)


@pytest.mark.parametrize("callers", [1, 4])
@pytest.mark.parametrize(("name", "warps"), [("calling_tiles", 8), ("calling_from_partitions", 4)])
def test_warps_call_tile_code(run, name, warps, callers):
    x, w = integers(256, 32, dtype=torch.float32), integers(32, 32, dtype=torch.float32, seed=1)
    groups = enumerate(x.split(32 * callers))
    expected = torch.cat([(rows @ w - rows.sum(0) + rows.max()) * (i % (warps // callers) + 1) for i, rows in groups])
    assert torch.equal(run(name, x, w, expected, num_warps=8, args={"CALLERS": callers}), expected)


@pytest.mark.parametrize("target", ["sm_90"], indirect=True)
@pytest.mark.parametrize("columns", [16, 128])
def test_the_copy_engine_takes_any_multiple_of_8_rows(run, columns):
    x = integers(72, columns)
    maps = {name: {"tensor_map": name, "box": [24, columns]} for name in "xy"}
    assert torch.equal(run("uneven_boxes", x, x, x, args=maps), torch.cat(x.split(24)[::-1]))


@pytest.mark.parametrize("box", [[8, 8], [16, 16], [8, 32], [32, 64], [16, 256]])
def test_boxes_of_each_swizzle_are_cut_at_the_edges(run, box):
    x = (torch.arange(37 * 264) % 2039).reshape(37, 264).half()
    expected = torch.nn.functional.pad(x, (-8, 8, 3, -3)) + 1
    maps = {name: {"tensor_map": name, "box": list(box)} for name in "xy"}
    assert torch.equal(run("boxes", x, x, x, args=maps), expected)


def test_a_copy_may_overwrite_what_multiply_adds_have_read(run):
    x = integers(128, 64, dtype=torch.float32)
    expected = sum(half @ half.T for half in x.chunk(2))
    maps = {"x": {"tensor_map": "x", "box": [64, 64]}}
    assert torch.equal(run("exact_products", x, x, expected, args=maps), expected)
