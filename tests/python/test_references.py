"""References and preparations that are Python functions, and the tolerances that go with them."""

import json
import re
import runpy
import shutil

import numpy as np
import pytest
import torch

import tilecast as package
from commands import SIMULATOR, tilecast

KERNEL = """
import triton
import triton.language as tl

@triton.jit
def double(x, y, total, n, ERROR: tl.constexpr):
    i = tl.arange(0, 64)
    values = tl.load(x + i, mask=i < n, other=0).to(tl.float32)
    tl.store(y + i, (2 * values + ERROR).to(y.dtype.element_ty), mask=i < n)
    tl.store(total, tl.load(total) + n)
"""
OPERATOR = """
constants: {{error: {error}}}
arguments:
  x: {{dtype: f32, shape: [n]}}
  y: {{role: out, dtype: {dtype}, shape: [n]}}
  total: {{role: in_place, dtype: i32, shape: [1]}}
variants: [{{name: short, when: n <= 64, launch: {{kernel: k.py:double, grid: 1}}, sweep: {{unused: [0, 1]}}}}]
reference: {{{library}: reference.py:double}}
examples: {{shapes: {{n: [40]}}, vary: [], {examples}}}
compare: {{y: {compare}}}
"""
RIGHT = "def double(x, total, n):\n    return 2 * x, total + n\n"


def write_operator(folder, reference=RIGHT, **parts):
    parts = {"library": "numpy", "error": 0.0, "dtype": "f32", "examples": "", "compare": "bits"} | parts
    folder.mkdir(exist_ok=True)
    (folder / "k.py").write_text(KERNEL)
    (folder / "reference.py").write_text(reference)
    (folder / "op.yaml").write_text(OPERATOR.format(**parts))
    (folder / "spec.yaml").write_text("targets: [sm_90a]\nkernels: {k: {op: .}}\n")
    return folder / "spec.yaml"


@pytest.mark.parametrize(
    "reference",
    [
        RIGHT,
        "def double(X, total, N):\n    total += N\n    return 2 * X\n",
        "def double(x, total, n, factor=2):\n    return {'total': total + n, 'y': factor * x}\n",
        "def double(x, y, total, n):\n    y[:] = 2 * x\n    total += n\n    x[:] = 0\n    print('noise')\n",
        "\ufeff" + RIGHT.replace("\n", "\r\n"),
    ],
)
def test_a_function_gives_its_results_in_any_of_these_ways(tmp_path, reference):
    assert "k: ok" in tilecast("check", write_operator(tmp_path, reference), *SIMULATOR).stdout
    wrong = write_operator(tmp_path, reference, error=0.25)
    assert "40 of 40 elements; worst error 0.25" in tilecast("check", wrong, *SIMULATOR, status=1).stdout


@pytest.mark.parametrize(
    ("reference", "report"),
    [
        ("def doubled(x): pass", "has no function 'double'"),
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def double(z): pass", "nothing is named like its parameter 'z'"),
        ("def double(x): pass", "neither returns the output 'y' nor takes it"),
        ("def double(x): return x[0]", "gives 'y' the shape [], not [40]"),
        ("def double(x): return x, x, x", "returns 3 values, but the call's results are y, total"),
        ("def double(x): return {'x': x}", "returns 'x', but it can only set y, total"),
        ("def double(x):\n    return 1 // 0", "line 2, in double\n      return 1 // 0"),
        ("def double(x, y, total, n):\n    total += n\n    y[1:] = 2 * x[1:]", "y[0] was not written"),
        ("import os\ndef double(x): os._exit(3)", "ended while it ran reference.py:double (exit status 3)"),
    ],
)
def test_a_mistake_in_the_function_is_named(tmp_path, reference, report):
    done = tilecast("check", write_operator(tmp_path, reference), *SIMULATOR, status=1)
    assert report in done.stdout + done.stderr


def test_a_missing_python_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TILECAST_PYTHON", "no-such-python")
    spec = write_operator(tmp_path)
    tilecast("build", spec, "-o", tmp_path / "k.tcb", "--ptx-only")
    assert "set TILECAST_PYTHON" in tilecast("check", spec, *SIMULATOR, status=1).stderr


def test_a_function_prepares_the_inputs_and_a_bundle_carries_both(tmp_path):
    """The kernel is wrong for any x but the prepared one."""
    reference = "def double(total, n): return [6] * n, total + n\ndef threes(x): return {'x': 0 * x + 3}\n"
    spec = write_operator(tmp_path / "op", reference, examples="prepare: {numpy: reference.py:threes}")
    tilecast("build", spec, "-o", tmp_path / "k.tcb", "--ptx-only")
    tilecast("check", write_operator(tmp_path / "op", reference), *SIMULATOR, status=1)
    shutil.rmtree(tmp_path / "op")
    tilecast("check", tmp_path / "k.tcb", *SIMULATOR)
    assert json.loads(tilecast("bench", tmp_path / "k.tcb", "--json", *SIMULATOR).stdout)["results"]


@pytest.mark.parametrize("examples", ["", "prepare: {numpy: reference.py:picky}"])
def test_raising_on_a_size_that_check_made_up_leaves_it_incomplete(tmp_path, examples):
    picky = "def picky(n):\n    assert n != 37, 'not 37'\n"
    spec = write_operator(
        tmp_path, picky + (RIGHT if examples else RIGHT.replace("return", "picky(n); return")), examples=examples
    )
    (tmp_path / "op.yaml").write_text((tmp_path / "op.yaml").read_text().replace("vary: [], ", ""))
    report = tilecast("check", spec, *SIMULATOR).stdout
    assert (
        "k: INCOMPLETE" in report
        and "default n=37\n      the operator's Python raises AssertionError: not 37" in report
    )
    assert "refused: default n=65" in report


def test_a_call_that_no_variant_serves_is_refused(tmp_path):
    kernel = package.build(write_operator(tmp_path), device="sim").k
    total = np.zeros(1, np.int32)
    kernel(np.ones(64, np.float32), total=total)
    assert total[0] == 64
    with pytest.raises(package.ArgumentError, match=r"no variant .* can take this call\n +short: .*n <= 64"):
        kernel(np.ones(65, np.float32), total=total)


@pytest.mark.parametrize(
    ("dtype", "x", "error", "compare", "report"),
    [
        # In e4m3, 16 has the neighbours 15 and 18.
        ("e4m3", 8, 2, "{steps: 1}", "passed .*worst error in y 2, 100 % of the tolerance"),
        ("e4m3", 8, -1, "{steps: 1}", "passed .*worst error in y 1, 100 % of the tolerance"),
        ("e4m3", 8, -2, "{steps: 1}", "worst error 2, 200 % of the tolerance"),
        ("e4m3", 8, 4, "{steps: 1}", "worst error 4, 200 % of the tolerance"),
        ("i8", -1, 3, "{steps: 4}", "passed .*worst error in y 3, 75 % of the tolerance"),
        ("i8", -1, 1, "{absolute: 5}", r"y\[0\] is -1, not -2"),
        ("f32", "{formula: 20 if index == 0 else 0}", 0.25, "{rms: 0.1}", "passed .*in y 0.25, 39.5 % of the"),
        ("f32", "{formula: 20 if index == 0 else 0}", 1, "{rms: 0.1}", "worst error 1, 158 % of the tolerance"),
    ],
)
def test_tolerances_in_steps_and_of_the_rms(tmp_path, dtype, x, error, compare, report):
    spec = write_operator(tmp_path, dtype=dtype, error=error, compare=compare, examples=f"inputs: {{x: {x}}}")
    assert re.search(report, tilecast("check", spec, *SIMULATOR, status=int("passed" not in report)).stdout)


def test_tune_measures_against_the_function_and_notices_when_it_changes(tmp_path):
    spec = write_operator(tmp_path)
    assert "2 candidates, 2 passed" in tilecast("tune", spec, *SIMULATOR).stdout
    assert "0 results were measured" in tilecast("tune", spec, *SIMULATOR).stdout
    write_operator(tmp_path, RIGHT.replace("2 * x", "3 * x"))
    assert "0 passed, 2 failed" in tilecast("tune", spec, *SIMULATOR).stdout
    assert "is rejected" in tilecast("build", spec, "-o", tmp_path / "k.tcb", "--ptx-only").stderr
    write_operator(tmp_path)
    assert "2 candidates, 2 passed" in tilecast("tune", spec, *SIMULATOR).stdout
    tilecast("check", spec, *SIMULATOR)


def test_a_new_operator_has_an_independent_reference(tmp_path):
    tilecast("new", tmp_path / "scale")
    words = ["check", tmp_path / "scale/spec.yaml", *SIMULATOR]
    assert "The check passed" in tilecast(*words).stdout
    kernel = tmp_path / "scale/kernel.tl"
    kernel.write_text(kernel.read_text().replace("scale + shifts", "scale - shifts"))
    report = tilecast(*words, status=1).stdout
    assert "variant aligned" in report and "variant general" in report


def test_the_tutorial_agrees_with_pytorch(toy_folder):
    report = tilecast("check", toy_folder.parents[2] / "examples/rows.yaml", "--limit", "200000").stdout
    assert re.search(r"aligned +passed.*\n +general +passed", report), report


def test_add_norm_and_quantise_takes_ten_lines_beside_its_kernel(tmp_path, toy_folder, monkeypatch):
    example = toy_folder.parents[2] / "examples/add_norm_quant.py"
    head, _kernel, rest = example.read_text().split("\n\n\n", 2)
    own_imports = [line for line in head.splitlines() if line.startswith("import") and "tilecast" not in line]
    assert len(own_imports + list(filter(None, rest.splitlines()))) <= 10
    monkeypatch.chdir(tmp_path)
    try:
        runpy.run_path(str(example), run_name="__main__")
    finally:
        torch.set_default_device(None)
    assert "worst error in q" in tilecast("check", "add_norm/spec.yaml", "--limit", "200000", "--strict").stdout
