"""Dependent launch lets the launches of one call overlap, and `tilecast check` finds the races between them."""

import re

import pytest

from commands import SIMULATOR, tilecast

KERNELS = """
import tilecast.language as tc
import triton.language as tl

@tc.thread
def copy(source, target):
    tc.launch_dependents()
    tl.store(target, tl.load(source), tc.thread_id() == 0)

@tc.thread
def take(source, target, STEP: tl.constexpr):
    if STEP == "wait":
        tc.wait_for_predecessor()
    if STEP == "first_warp_waits":
        if tc.warp_id() == 0:
            tc.wait_for_predecessor()
    if STEP == "release":
        tc.launch_dependents()
    if STEP == "barrier":
        tc.barrier()
    if STEP == "copy":
        if tc.thread_id() == 32:
            tl.store(target, tl.load(source))
    if STEP == "add":
        if tc.thread_id() == 32:
            tl.atomic_add(target, 1.0)

@tc.thread
def in_steps(source, target, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr = None):
    take(source, target, A)
    take(source, target, B)
    take(source, target, C)
"""
SIGNATURE = """
version: 2
arguments: {x: {dtype: f32, shape: [n]}, y: {role: out, dtype: f32, shape: [1]}}
examples: {shapes: {n: [1]}, vary: []}
"""
PIECES = "{one: {dtype: f32, shape: [1]}, two: {dtype: f32, shape: [1]}}"


def copy(source, target):
    return f"{{kernel: k.py:copy, grid: 1, args: {{source: {source}, target: {target}}}}}"


def dependent(steps, source="x", target="two"):
    named = ", ".join(f"{name}: \"'{step}'\"" for name, step in zip("ABC", steps.split(), strict=False))
    return f"{{kernel: k.py:in_steps, grid: 1, dependent: true, args: {{source: {source}, target: {target}, {named}}}}}"


def write_operator(folder, steps):
    folder.mkdir()
    (folder / "k.py").write_text(KERNELS)
    variant = f"{{name: chain, workspace: {PIECES}, launch: [{', '.join(steps)}]}}"
    (folder / "op.yaml").write_text(f"{SIGNATURE}variants: [{variant}]\nreference: {{launch: {copy('x', 'y')}}}\n")


def check(folder, steps, status, target="sm_90a"):
    write_operator(folder / "top", steps)
    (folder / "spec.yaml").write_text(f"targets: [{target}]\nkernels: {{k: {{op: ./top}}}}\n")
    return tilecast("check", folder / "spec.yaml", *SIMULATOR, status=status).stdout


STAGED = [copy("x", "one"), copy("one", "y")]
COPIES = ("copy wait", "wait copy")
# A chain of some steps, steps that race and steps that do not, and the report.
CHAINS = {
    "a load": (lambda steps: [STAGED[0], dependent(steps, "one", "y")], *COPIES, "one: this read.* 1 .*write"),
    "a store": (lambda steps: [*STAGED, dependent(steps, "x", "one")], *COPIES, "one: this write.* 2 .*read"),
    "an output": (lambda steps: [*STAGED, dependent(steps, "x", "y")], *COPIES, "y: this write.* 2 .*write"),
    "an atomic": (lambda steps: [*STAGED, dependent(steps, "x", "one")], "add wait", "wait add", "one: this write"),
    "another warp's wait": (
        lambda steps: [STAGED[0], dependent(steps, "one", "y")],
        "barrier first_warp_waits copy",
        "first_warp_waits barrier copy",
        "one: this read",
    ),
    "a launch between": (
        lambda steps: [STAGED[0], dependent(steps), dependent("copy wait", "one", "y")],
        "release wait",
        "wait release",
        "one: this read.* 1 .*write",
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_an_access_before_the_wait_fails(tmp_path, name):
    chain, flawed, _, message = CHAINS[name]
    report = check(tmp_path, chain(flawed), status=1)
    assert re.search(rf"k.py:\d+:\d+: race between launches at byte 0 of {message}", report), report


@pytest.mark.parametrize("name", CHAINS)
def test_the_same_access_after_the_wait_passes(tmp_path, name):
    chain, _, mended, _ = CHAINS[name]
    assert "k: ok" in check(tmp_path, chain(mended), status=0)


def test_nothing_overlaps_before_hopper(tmp_path):
    assert "k: ok" in check(tmp_path, [STAGED[0], dependent("copy wait", "one", "y")], status=0, target="sm_80")


def test_a_callee_may_fill_its_workspace_while_the_one_before_reads_its_own(tmp_path):
    write_operator(tmp_path / "reads", STAGED)
    write_operator(tmp_path / "fills", [dependent("copy wait", "x", "one"), copy("one", "y")])
    assert "k: ok" in check(tmp_path, ["{call: ../reads}", "{call: ../fills}"], status=0)


def test_four_bit_experts_leave_the_counts_of_a_large_alignment_alone(tmp_path):
    """Only with more than 32768 pairs does the alignment have a workspace, and the tokens are reordered meanwhile."""
    sizes = "experts: 8, topk: 8, width: 32, intermediate: 32, weight_format: int4"
    (tmp_path / "spec.yaml").write_text(f"targets: [sm_90a]\nkernels: {{k: {{op: moe_experts, with: {{{sizes}}}}}}}\n")
    words = ("-s", "tokens=4097", "-c", "even", "--limit", "2000000000")
    report = tilecast("check", tmp_path / "spec.yaml", *SIMULATOR, *words).stdout
    assert re.search(r"sorted_128 +passed 1", report), report
