"""No slow path is silent: `build --remarks`, and the strict mode. test_mock_gpus.py has the warning on a GPU."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tilecast as package
from commands import OPERATORS, tilecast, write_spec

EXAMPLES = Path(__file__).parents[2] / "examples"
KERNELS = """
import triton
import triton.language as tl

@triton.jit
def copy(x, y, n, step, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i * step, mask=i < n))

@triton.jit
def product(a, b, c, k, M: tl.constexpr, DEPTH: tl.constexpr, HOW: tl.constexpr):
    rows, depths = tl.arange(0, M), tl.arange(0, DEPTH)
    total = tl.zeros([M, M], tl.float32)
    for start in range(0, 2 * DEPTH if HOW == 1 else k, DEPTH):
        left = tl.load(a + rows[:, None] * 4096 + start + depths[None, :], mask=start < k, other=float(HOW == 2))
        right = tl.load(b + (start + depths[:, None]) * M + rows[None, :])
        total = tl.dot(left, right, total, input_precision="ieee" if HOW == 3 else None)
        if HOW == 4:
            tl.atomic_add(c, 1.0)
        if HOW == 5:
            if tl.load(c) > 0:
                break
        if HOW == 6:
            tl.store(c + start, 0.0)
    tl.store(c + rows[:, None] * M + rows[None, :], total)

@triton.jit
def crowded(x):
    i = tl.arange(0, 16384)
    values = tl.load(x + i)
    tl.store(x + i, values / tl.sum(values))
"""


def remarks(folder, kernel, signature, *options):
    (folder / "k.py").write_text(KERNELS)
    words = ["compile", folder / "k.py", kernel, "-s", signature, "-o", folder / "k.ptx", *options]
    report = tilecast(*words, "--remarks").stdout
    ptx = (folder / "k.ptx").read_text()
    tilecast(*words)
    assert ptx == (folder / "k.ptx").read_text()
    return report, ptx


@pytest.mark.parametrize(
    ("signature", "width", "cause"),
    [
        ("*fp32:16, *fp32:16, i32:16, 1, 1024", 16, ";"),
        ("*fp32, *fp32:16, i32:16, 1, 1024", 4, ", since its address is only known to be aligned to 4 bytes;"),
        ("*fp32:16, *fp32:16, i32, 1, 1024", 4, ", since the bound of its mask is not known to be a multiple of 4;"),
        ("*fp32:16, *fp32:16, i32:16, i32, 1024", 4, ", since its addresses are not known to be consecutive;"),
        ("*fp32:16, *fp32:16, i32:16, 1, 256", 8, ", since a thread holds no more neighbours;"),
    ],
)
def test_a_load_has_the_width_of_its_instruction_and_says_why(tmp_path, signature, width, cause):
    report, ptx = remarks(tmp_path, "copy", signature)
    assert re.search(rf"k.py:8:\d+: load of f32\[\d+\]: {width} bytes at a time{cause} not pipelined", report), report
    assert re.search(r"k.py:8:\d+: store of f32", report)
    assert {4 * int(count or 1) for count in re.findall(r"ld\.global(?:\.v(\d))?\.b32", ptx)} == {width}


@pytest.mark.parametrize(
    ("dtype", "constants", "options", "expected"),
    [
        ("fp16", "64, 64, 0", [], r"14:\d+: loop: pipelined in 3 stages of 16384 bytes\n.*asynchronous"),
        ("fp16", "64, 64, 0", [], r"17:\d+: product of f16 into \[64, 64\], 64 deep: .* by wgmma; in a pipelined loop"),
        ("fp16", "32, 64, 0", [], "by mma, since wgmma needs 64 rows"),
        ("fp16", "64, 64, 0", ["-t", "sm_80"], "by mma, since the target has no wgmma"),
        ("fp32", "16, 16, 3", [], "not on tensor cores, since its input_precision"),
        ("fp16", "64, 256, 0", ["--num-stages", "8"], "in 3 stages of 65536 bytes, cut from 8 since shared memory"),
        ("fp16", "64, 64, 1", [], "in 2 stages of 16384 bytes, cut from 3 since it has no more iterations"),
        ("fp16", "64, 512, 0", [], "not pipelined, since shared memory has no room for two stages of 131072 bytes"),
        ("fp16", "64, 64, 0", ["--num-stages", "1"], "not pipelined, since num_stages is 1"),
        ("fp16", "64, 64, 2", [], r"15:\d+: .*not pipelined, since its `other` is not 0\n.*16:\d+: .*asynchronous"),
        ("fp16", "64, 64, 4", [], "not pipelined, since the loop has an atomic operation, on line 19"),
        ("fp16", "64, 64, 5", [], "not pipelined, since the loop has a `break`"),
        ("fp16", "64, 64, 6", [], "not pipelined, since the loop stores to memory that it may read"),
    ],
)
def test_a_product_and_its_pipeline_are_described(tmp_path, dtype, constants, options, expected):
    report, ptx = remarks(tmp_path, "product", f"*{dtype}:16, *{dtype}:16, *fp32:16, i32:16, {constants}", *options)
    assert re.search(expected, report), report
    assert ("loop: pipelined" in report) == ("cp.async" in ptx)
    assert ("by wgmma" in report) == ("wgmma" in ptx)


def test_the_copy_engine_and_specialised_loops_are_described(tmp_path):
    words = ["build", EXAMPLES / "plain_attention.yaml", "-k", "specialized", "-o", tmp_path / "k.tcb", "--ptx-only"]
    report = tilecast(*words, "--target", "sm_90a", "--remarks").stdout.partition("variant reference")[0]
    assert re.search(r"attention.py:11:\d+: loop: pipelined in 2 stages", report), report
    assert re.search(r"attention.py:12:\d+: load of bf16\[128, 128\]: whole, by the copy engine", report)
    assert "no effect" not in report and "spills unknown" in report


def test_spills_are_reported_at_a_line(tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TILECAST_PTXAS", str(Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"))
    (tmp_path / "k.py").write_text(KERNELS)
    (tmp_path / "op.yaml").write_text(
        "arguments: {x: {role: in_place, dtype: f32, shape: [16384]}}\n"
        "variants: [{name: tight, launch: {kernel: k.py:crowded, grid: 1, num_warps: 4, max_registers: 64}}]\n"
        "reference: {launch: {kernel: k.py:crowded, grid: 1, num_warps: 32}}\n"
    )
    report = tilecast("build", write_spec(tmp_path, tmp_path), "-o", tmp_path / "k.tcb", "--remarks").stdout
    tight, _, roomy = report.partition("variant reference")
    assert re.search(r"64 registers, with spills\n(.*\n)*.*k.py:3[01]:\d+: spills: each thread stores \d+ bytes", tight)
    assert "no spills" in roomy and "spills:" not in roomy


def strictly(spec):
    return package.load(package.build(spec, device="sim").path, device="sim", strict=True)


def test_a_strict_bundle_refuses_to_fall_back(toy_folder):
    affine = strictly(toy_folder / "spec.yaml").affine
    few, many = np.ones((4, 6), np.float32), np.ones((5, 6), np.float32)
    affine(few)
    affine(many, variant="reference")
    y = np.zeros_like(many)
    for _ in range(2):
        with pytest.raises(
            package.ArgumentError, match=r"slow reference.*\n  few_rows: `rows <= 4` is false \(rows = 5"
        ):
            affine(many, out=y)
    assert not y.any()


@pytest.mark.parametrize(
    ("guard", "rows", "refusal"),
    [
        ("rows > 0", 0, None),
        ("width > 8", 1, r"few_rows was not built .*: its guard cannot hold \(when: width > 8\)"),
        (None, 1, None),
    ],
)
def test_only_a_launch_that_had_another_variant_is_a_fallback(tmp_path, guard, rows, refusal):
    path = shutil.copytree(OPERATORS / "affine", tmp_path / "op") / "op.yaml"
    text = path.read_text()
    path.write_text(text.replace("rows <= 4", guard) if guard else re.sub(r"variants:\n(  .*\n)*", "", text))
    kernel = strictly(write_spec(tmp_path, tmp_path / "op", "width: 6")).k
    if refusal:
        with pytest.raises(package.ArgumentError, match=refusal):
            kernel(np.ones((rows, 6), np.float32))
    else:
        assert kernel(np.ones((rows, 6), np.float32)).shape == (rows, 6)


def test_a_callee_that_falls_back_is_named(tmp_path, monkeypatch):
    (tmp_path / "op.yaml").write_text(
        "arguments: {x: {dtype: f32, shape: [rows, 6]}, y: {role: out, dtype: f32, shape: [rows, 6]}}\n"
        f"reference: {{launch: {{call: {OPERATORS / 'affine'}, with: {{width: 6}}}}}}\n"
    )
    monkeypatch.setenv("TILECAST_STRICT", "1")
    kernel = package.build(write_spec(tmp_path, tmp_path), device="sim").k
    kernel(np.ones((4, 6), np.float32))
    with pytest.raises(package.ArgumentError, match=r"k: this call would take the slow reference variant of affine"):
        kernel(np.ones((5, 6), np.float32))
