"""The examples of docs/tensor-cores.md against PyTorch in float64, and what ptxas makes of them."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

import tilecast
from commands import tilecast as tilecast_command

SPEC = Path(__file__).parents[2] / "examples" / "tensor_cores.yaml"


@functools.cache
def built_for(target):
    return tilecast.build(SPEC, targets=[target])


@pytest.fixture(params=["sm_90a", "sm_80"])
def bundle(request):
    if torch.cuda.is_available() and request.param == "sm_90a" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return built_for(request.param)


def relative_error(result, exact):
    """Of the worst row."""
    return ((result.cpu().double() - exact).norm(dim=-1) / exact.norm(dim=-1)).max()


# The last shape has more tiles than an H100 has multiprocessors, so that some blocks take a second.
@pytest.mark.parametrize(("m", "n", "k"), [(1, 72, 128), (100, 264, 1280), (300, 200, 768), (70, 4296, 384)])
def test_fp8_matmul(bundle, device, m, n, k):
    torch.manual_seed(0)
    a, b = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    a_scale, b_scale = (4 ** torch.randn(rows, k // 128) for rows in (m, -(n // -128)))
    left = a.double() * a_scale.repeat_interleave(128, 1)
    right = b.double() * b_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:n]
    inputs = [each.to(device) for each in (a, b, a_scale, b_scale)]
    choice = bundle.fp8_matmul.choose(*inputs)
    assert choice.variant == ("wide" if m > 128 and choice.target == "sm_90a" else "narrow")
    assert relative_error(bundle.fp8_matmul(*inputs), left @ right.T) < 2**-7


@pytest.mark.parametrize(("heads", "tokens"), [(1, 1), (6, 129), (1, 700)])
def test_attention(bundle, device, heads, tokens):
    torch.manual_seed(0)
    q, k, v = (2 * torch.randn(heads, tokens, 128, dtype=torch.bfloat16) for _ in range(3))
    exact = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    inputs = [each.to(device) for each in (q, k, v)]
    assert bundle.attention.choose(*inputs).variant == "specialised"
    assert relative_error(bundle.attention(*inputs), exact) < 2**-7


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_products_overlap_and_nothing_spills(tmp_path):
    options = ["--target", "sm_90a", "--ptx-only", "--emit", "ptx", "--emit-dir", tmp_path]
    tilecast_command("build", SPEC, "-o", tmp_path / "bundle.tcb", *options)
    kernels = [path for path in tmp_path.glob("*.ptx") if "cp.async.bulk.tensor" in path.read_text()]
    assert len(kernels) == 3
    for path in kernels:
        command = ["ptxas", "-v", "-arch=sm_90a", path, "-o", tmp_path / "kernel.cubin"]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert " 0 bytes spill stores" in report
        assert "serialized" not in report
        assert "ignored" not in report


def test_the_simulator_finds_a_stage_that_is_released_early(tmp_path):
    shutil.copytree(SPEC.parent, tmp_path, dirs_exist_ok=True)
    template = tmp_path / "fp8_matmul" / "fp8_matmul.tl"
    start, release = "                parts, factors = start_products(", "pipeline.release(stages.ring, step)"
    early = f"                if i == 0: pipeline.wait(stages.ring, step); {release}\n"
    template.write_text(template.read_text().replace(release, "pass").replace(start, early + start))
    options = ["--device", "sim", "--kernel", "fp8_matmul", "--variant", "wide"]
    report = tilecast_command("check", tmp_path / SPEC.name, *options, status=1).stdout
    assert "fp8_matmul.tl:" in report
    assert "race in shared memory" in report
