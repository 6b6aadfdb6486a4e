"""`tilecast check` does not pass what it has not tried: loops, lines, sizes, values and contents of the workspace."""

import re
import textwrap

import pytest

from commands import SIMULATOR, tilecast

KERNELS = """
import tilecast.language as tc
import triton
import triton.language as tl

@triton.jit
def largest(x, n, y, FLAW: tl.constexpr = None, TILE: tl.constexpr = 64):
    top = 0.0 if FLAW == "starts_at_zero" else -1e30
    for start in range(0, n, TILE):
        i = start + tl.arange(0, 64)
        here = tl.max(tl.load(x + i, mask=i < n, other=-1e30))
        top = here if FLAW == "forgets" else tl.maximum(top, here)
    if FLAW == "has_rare_line":
        if top == 12345:
            top = tl.load(x) * 3
    tl.store(y, top)
    if FLAW == "has_masked_store":
        tl.store(y, 0.0, mask=top == 12345)

@triton.jit
def first(x, part):
    tl.store(part, tl.load(x))

@triton.jit
def merge(part, y, HOW: tl.constexpr):
    mine, other = tl.load(part), tl.load(part + 1, volatile=True)
    if HOW == "maximum":
        tl.store(y, tl.maximum(mine, other))
    if HOW == "rare_value":
        tl.store(y, tl.where(other == 12345, 0.0, mine))

@triton.jit
def merge_copied(part, y, HOW: tl.constexpr):
    tile, barrier = tc.shared_tile(tl.float32, [8]), tc.mbarriers(1).index(0)
    tc.async_bulk(tile, part, barrier)
    barrier.arrive()
    barrier.wait(0)
    values, is_mine = tile.load(), tl.arange(0, 8) == 0
    if HOW == "maximum":
        tl.store(y, tl.max(values))
    if HOW == "weight_zero":
        tl.store(y, tl.sum(values * is_mine))
    if HOW == "flag":
        tl.store(y, tl.sum(tl.where(is_mine, values, values == 0)))
    if HOW == "selects":
        tl.store(y, tl.sum(tl.where(is_mine, values, 0.0)))

@triton.jit
def add(x, z, y, x_stride0, z_stride0, y_stride0, CONFUSED: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, 4)
    stride = x_stride0 if CONFUSED else z_stride0
    tl.store(y + row * y_stride0 + i, tl.load(x + row * x_stride0 + i) + tl.load(z + row * stride + i))

@triton.jit
def normalise(x, y, SOFTMAX: tl.constexpr, CAREFUL: tl.constexpr):
    values = tl.load(x + tl.arange(0, 64))
    if SOFTMAX:
        powers = tl.exp(values - tl.max(values) if CAREFUL else values)
        tl.store(y + tl.arange(0, 64), powers / tl.sum(powers))
    else:
        tl.store(y + tl.arange(0, 64), values * tl.rsqrt(tl.sum(values * values) / 64 + (1e-6 if CAREFUL else 0)))
"""
VECTOR = "arguments: {x: {dtype: f32, shape: [n]}, y: {role: out, dtype: f32, shape: [1]}}\n"


def check(folder, operator, *words, status=0):
    (folder / "k.py").write_text(KERNELS)
    (folder / "op.yaml").write_text(operator)
    (folder / "spec.yaml").write_text("targets: [sm_90a]\nkernels: {k: {op: .}}\n")
    return tilecast("check", folder / "spec.yaml", *SIMULATOR, *words, status=status).stdout


def line_of(text):
    return KERNELS[: KERNELS.index(text)].count("\n") + 1


def largest(flaw="none", examples="shapes: {n: [50, 8000000]}", more="", tile=64):
    return VECTOR + textwrap.dedent(f"""
        variants: [{{name: mine, launch: {{kernel: k.py:largest, grid: 1, args: {{FLAW: "'{flaw}'", TILE: {tile}}}}}}}]
        reference: {{launch: {{kernel: k.py:largest, grid: 1, args: {{TILE: {tile}}}}}}}
        examples: {{{examples}}}
        {more}
    """)


def test_it_finds_a_size_that_takes_a_loop_round_twice(tmp_path):
    assert "k: ok" in check(tmp_path, largest(), "--strict")
    assert "variant mine, on default n=65" in check(tmp_path, largest("forgets"), status=1)


@pytest.mark.parametrize(
    ("operator", "gap"),
    [
        (largest(examples="shapes: {n: [50]}, vary: []"), f"the loop at k.py:{line_of('for start')} never ran twice"),
        (largest(tile=2**24), f"the loop at k.py:{line_of('for start')} never ran twice"),
        (largest("has_rare_line"), f"in mine: k.py:{line_of('top = tl.load(x) * 3')} never ran"),
        (largest("has_masked_store"), f"in mine: k.py:{line_of('mask=top == 12345')} never ran"),
        (largest().replace("name: mine,", "name: mine, when: n > 2**30,"), "mine +not checked"),
        (re.sub("variants.*", "", largest()), "Only the reference ran"),
        (
            largest()
            .replace(
                "launch: {kernel",
                "launch: [{kernel: k.py:first, grid: 1, when: n > 2**30, args: {part: y}}, {kernel",
                1,
            )
            .replace("}}}]", "}}]}]"),
            "a launch of first never ran",
        ),
    ],
)
def test_what_it_could_not_try_is_named_and_is_no_plain_pass(tmp_path, operator, gap):
    report = check(tmp_path, operator)
    assert re.search(gap, report) and "k: INCOMPLETE" in report and "The check passed" not in report, report
    check(tmp_path, operator, "--strict", status=1)


def test_the_size_limit_can_be_raised(tmp_path):
    operator = largest(examples="shapes: {n: [50, 7000000]}, vary: [], inputs: {x: 1}", tile=2**22)
    assert "skipped as too large: default at n=7000000" in check(tmp_path, operator)
    assert "k: ok" in check(tmp_path, operator, "--size-limit", "32")


def test_refused_sizes_are_listed(tmp_path):
    report = check(tmp_path, largest(more="require: [{that: n > 2, else: it needs three}]"))
    assert "refused: default n=0; default n=2\n      k: it needs three (n = 0)" in report


def test_the_bound_of_a_requirement_is_tried(tmp_path):
    report = check(
        tmp_path, largest(more="require: [{that: n <= 3000, else: too long}]", examples="shapes: {n: [50]}"), "-v"
    )
    assert "k: default n=3000\n" in report and "refused: default n=3001" in report


def test_an_allowed_size_that_cannot_be_launched_fails(tmp_path):
    operator = largest().replace("name: mine,", "name: mine, workspace: {w: {dtype: f32, shape: [9 // n]}},")
    assert re.search(r"on default n=0\n.*divides by zero", check(tmp_path, operator, status=1))


def split(merge, how):
    return VECTOR + textwrap.dedent(f"""
        variants:
          - name: split
            workspace: {{part: {{dtype: f32, shape: [8]}}}}
            launch: [{{kernel: k.py:first, grid: 1}}, {{kernel: k.py:{merge}, grid: 1, args: {{HOW: "'{how}'"}}}}]
        reference: {{launch: {{kernel: k.py:first, grid: 1, args: {{part: y}}}}}}
        examples: {{shapes: {{n: [1]}}, vary: []}}
    """)


@pytest.mark.parametrize("how", ["maximum", "rare_value"])
def test_a_load_of_unwritten_workspace_fails(tmp_path, how):
    report = check(tmp_path, split("merge", how), status=1)
    assert re.search(rf"k.py:{line_of('mine, other')}:\d+ reads byte 4 of the workspace 'part'", report), report


@pytest.mark.parametrize(
    ("how", "report"),
    [("maximum", "as huge numbers"), ("weight_zero", "as NaN"), ("flag", "as zeros"), ("selects", "to no effect")],
)
def test_a_copy_of_unwritten_workspace_must_not_change_a_result(tmp_path, how, report):
    assert report in check(tmp_path, split("merge_copied", how), status=int(how != "selects"))


def test_tensors_get_different_strides(tmp_path):
    operator = """
        arguments:
          x: {dtype: f32, shape: [rows, 4]}
          z: {dtype: f32, shape: [rows, 4]}
          y: {role: out, dtype: f32, shape: [rows, 4]}
        variants: [{name: confused, launch: {kernel: k.py:add, grid: rows, args: {CONFUSED: true}}}]
        reference: {launch: {kernel: k.py:add, grid: rows, args: {CONFUSED: false}}}
        examples: {shapes: {rows: [3]}}
    """
    assert "tensors padded unevenly" in check(tmp_path, textwrap.dedent(operator), status=1)


@pytest.mark.parametrize(("softmax", "values"), [(True, "x 256 times as large"), (False, "values 4096 times as small")])
def test_extreme_values_find_what_ordinary_ones_hide(tmp_path, softmax, values):
    operator = textwrap.dedent(f"""
        arguments: {{x: {{dtype: f32, shape: [64]}}, y: {{role: out, dtype: f32, shape: [64]}}}}
        define: {{softmax: {softmax}}}
        variants: [{{name: careless, launch: {{kernel: k.py:normalise, grid: 1, args: {{CAREFUL: false}}}}}}]
        reference: {{launch: {{kernel: k.py:normalise, grid: 1, args: {{CAREFUL: true}}}}}}
        compare: {{relative: 1e-4}}
    """)
    assert values in check(tmp_path, operator, status=1)
    assert "k: ok" in check(tmp_path, operator + "examples: {extremes: false}")


def test_negative_values_find_a_maximum_that_starts_at_zero(tmp_path):
    operator = largest("starts_at_zero", "shapes: {n: [100]}, vary: []", "compare: {relative: 1e-6}")
    assert "means of -4" in check(tmp_path, operator, status=1)
