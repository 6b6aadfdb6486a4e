"""Operators that call others: results, dispatch, workspace, tuning, the commands, and what is refused."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import tilecast
from commands import SIMULATOR
from commands import tilecast as command

EXAMPLES = Path(__file__).parents[2] / "examples"

KERNEL = """
import triton
import triton.language as tl


@triton.jit
def scale(x, x_stride0, factor, y, y_stride0, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    for first in range(0, width, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        values = tl.load(x + row * x_stride0 + columns, mask=columns < width)
        tl.store(y + row * y_stride0 + columns, values * factor, mask=columns < width)
"""

# y = x * factor. More than four rows pass through a workspace.
SCALE = """
constants: {dtype: {values: [f32, f16], default: [f32, f16]}, most_rows: 1000}
require: [{that: width <= 500, else: "{width} columns are too many"}]
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  factor: {scalar: f32, default: 1}
  y: {role: out, dtype: dtype, shape: [rows, width]}
variants:
  - name: few
    when: rows <= 4
    launch: {kernel: k.tl:scale, grid: rows, num_warps: warps, args: {BLOCK: 128}}
    sweep: {warps: [4, 1]}
reference:
  when: rows <= most_rows
  workspace: {staged: {dtype: dtype, shape: [rows, width]}}
  launch:
    - {kernel: k.tl:scale, grid: rows, args: {y: staged, y_stride0: width, BLOCK: 64}}
    - {kernel: k.tl:scale, grid: rows, args: {x: staged, x_stride0: width, factor: 1.0, BLOCK: 64}}
examples: {shapes: {rows: [2], width: [100]}, vary: []}
compare: bits
"""

SIGNATURE = """
version: 2
arguments:
  x: {dtype: f16, shape: [rows, width]}
  factor: {scalar: f32, default: 3}
  extra: {dtype: f16, shape: [rows, width], optional: true}
  y: {role: out, dtype: f16, shape: [rows, width]}
examples: {shapes: {rows: [2], width: [100]}, vary: []}
compare: bits
"""

# y = x * factor * 2, through rows that are padded.
TWICE = """
variants:
  - name: chain
    workspace: &pieces {middle: {dtype: f16, shape: [rows, width + 3]}}
    launch: &steps
      - call: ../scale
        with: {most_rows: most}
        args: {y: &middle {value: middle, shape: [rows, width], strides: [width + 3, 1]}}
      - {call: ../scale, with: {most_rows: most}, args: {x: *middle, factor: 2.0}}
    define: {most: 8}
reference: {workspace: *pieces, launch: *steps, define: {most: 1000}}
"""


def write(folder, top, kernels="", **others):
    """A spec whose kernel `k` is the operator `top`, beside `scale` and the others."""
    for name, text in {"scale": SCALE, "top": top, **others}.items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "op.yaml").write_text(text)
        (folder / name / "k.tl").write_text(KERNEL)
    spec = folder / "spec.yaml"
    spec.write_text(f"targets: [sm_80]\nkernels:\n  k: {{op: ./top}}\n{kernels}")
    return spec


def numbers(rows, width, device):
    return torch.arange(rows * width, device=device).reshape(rows, width).remainder(100).half()


def inspect(spec):
    command("build", spec, "-o", spec.with_suffix(".tcb"), "--ptx-only")
    return json.loads(command("inspect", spec.with_suffix(".tcb"), "--json").stdout)


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    return tilecast.build(write(tmp_path_factory.mktemp("twice"), SIGNATURE + TWICE))


@pytest.mark.parametrize(
    ("rows", "variant", "launches"), [(0, "chain", 0), (4, "chain", 2), (8, "chain", 4), (9, "reference", 4)]
)
def test_each_callee_dispatches_and_a_variant_whose_callee_cannot_is_passed_over(
    twice, device, rows, variant, launches
):
    x = numbers(rows, 37, device)
    assert torch.equal(twice.k(x), 6 * x)
    assert torch.equal(twice.k(x, 0.5), x)
    choice = twice.k.choose(x)
    assert (choice.variant, choice.launches) == (variant, launches)


def test_it_is_one_kernel_that_explains_its_callees(twice, device):
    assert [kernel.name for kernel in twice] == ["k"]
    chain, reference = twice.k.explain(numbers(9, 5, device))
    assert "`rows <= 8` is false (rows = 9)" in chain.reason
    assert reference.chosen


def test_a_callee_that_refuses_stops_the_call_before_any_launch(tmp_path, device):
    steps = "[{call: ../scale}, {call: ../scale, args: {x: wide, y: wide}}]"
    top = f"reference: {{workspace: {{wide: {{dtype: f16, shape: [1, 100 * width]}}}}, launch: {steps}}}"
    kernel, x = tilecast.build(write(tmp_path, SIGNATURE + top)).k, numbers(2, 6, device)
    y = torch.zeros_like(x)
    with pytest.raises(ValueError, match=r"k, variant reference: scale#\d+: 600 columns are too many"):
        kernel(x, y=y)
    assert not y.any()


def test_a_view_must_lie_within_its_piece(tmp_path, device):
    step = "{call: ../scale, args: {y: {value: p, shape: [rows, width], strides: [8, 1]}}}"
    top = f"reference: {{workspace: {{p: {{dtype: f16, shape: [rows, 6]}}}}, launch: {step}}}"
    with pytest.raises(ValueError, match="piece 'p' does not lie within its 24 bytes"):
        tilecast.build(write(tmp_path, SIGNATURE + top)).k(numbers(2, 6, device))


def test_the_workspace_is_enough_at_any_alignment_and_within_its_bound(twice, device):
    sizes = [twice.k.choose(numbers(rows, 40, device)).workspace_bytes for rows in range(13)]
    # Slack, the caller's piece and the first callee's, each rounded up to 256 bytes, and the second callee's.
    assert sizes[12] == 240 + 1280 + 1024 + 12 * 40 * 2
    assert twice.k.workspace_bound(rows=12, width=40) == max(sizes)
    with pytest.raises(ValueError, match="these bounds do not limit a workspace"):
        twice.k.workspace_bound(rows=12)
    x = numbers(12, 40, device)
    for offset in (0, 16, 240):
        memory = torch.full((offset + sizes[12] + 64,), 7, dtype=torch.uint8, device=device)
        assert torch.equal(twice.k(x, workspace=memory[offset:-64]), 6 * x)
        assert (memory[:offset] == 7).all()
        assert (memory[-64:] == 7).all()
    with pytest.raises(tilecast.Error, match=f"needs a workspace of {sizes[12]} bytes"):
        twice.k(x, workspace=memory[:64])


def test_calls_nest_and_may_be_conditional(tmp_path, device):
    steps = "[{call: ../inner}, {call: ../scale, when: present(extra), args: {x: extra, factor: -1}}]"
    spec = write(tmp_path, f"{SIGNATURE}reference: {{launch: {steps}}}", inner=SIGNATURE + TWICE)
    kernel, x = tilecast.build(spec).k, numbers(6, 9, device)
    assert torch.equal(kernel(x, 5), 10 * x)
    assert torch.equal(kernel(x, 5, x + 1), -x - 1)
    assert kernel.workspace_bound(rows=6, width=9) == kernel.choose(x, 5, x).workspace_bytes
    assert kernel.choose(x).workspace_bytes < kernel.choose(x, 5, x).workspace_bytes


def test_a_pinned_callee_has_the_settings_and_the_facts_of_its_call(tmp_path):
    step = "{call: ../scale, variant: few, settings: {warps: 2 * n}}"
    top = f"reference: {{when: width == 96 and contiguous(x), launch: {step}, sweep: {{n: [1]}}}}"
    (callee,) = inspect(write(tmp_path, SIGNATURE + top))["callees"]
    (variant,) = callee["specialisations"][0]["variants"]
    (launch,) = variant["launches"]
    assert launch["threads"] == 64
    assert launch["bindings"] == {
        "x": "x",
        "x_stride0": "96",
        "factor": "factor",
        "y": "y",
        "y_stride0": "stride(y, 0)",
        "width": "96",
        "BLOCK": "128",
    }


def test_a_callee_takes_the_tuning_of_the_kernel_with_its_constants(tmp_path):
    spec = write(tmp_path, SIGNATURE + TWICE, "  alone: {op: ./scale, with: {most_rows: 8}}\n")

    def launches():
        (result,) = json.loads(command("bench", spec, "-k", "k", "--launches", "--json", *SIMULATOR).stdout)["results"]
        assert sum(launch["time"] for launch in result["launches"]) == result["time"]
        return [(launch["operator"], launch["variant"], launch["entry"]) for launch in result["launches"]]

    assert launches() == [("scale", "few", "scale")] * 2
    command("tune", spec, *SIMULATOR)
    assert launches() == [("scale", "few[warps=1]", "scale")] * 2
    assert not command("build", spec, "-o", tmp_path / "k.tcb", "--ptx-only", "--quiet").stderr


def callee_variants(spec, *options):
    command("build", spec, "-o", spec.with_suffix(".tcb"), "--ptx-only", *options)
    (callee,) = json.loads(command("inspect", spec.with_suffix(".tcb"), "--json").stdout)["callees"]
    return [variant["name"] for variant in callee["specialisations"][0]["variants"]]


def test_tuning_the_caller_alone_keeps_the_rules_of_a_kernel_named_as_its_callee(tmp_path):
    spec = write(tmp_path, f"{SIGNATURE}reference: {{launch: {{call: ../scale}}}}", "  scale: {op: ./scale}\n")
    command("tune", spec, "--kernel", "scale", *SIMULATOR)
    command("tune", spec, "--kernel", "k", *SIMULATOR)
    assert callee_variants(spec) == ["few[warps=1]", "few", "reference"]
    assert not command("build", spec, "-k", "k", "-o", tmp_path / "k.tcb", "--ptx-only", "--quiet").stderr


@pytest.mark.parametrize("dependent", ["false", "true"])
@pytest.mark.parametrize("options", [(), ("--kernel", "k")])
def test_a_callee_follows_its_rules_and_rejections_through_a_rename(tmp_path, dependent, options):
    top = f"{SIGNATURE}reference: {{launch: {{call: ../scale, dependent: {dependent}}}}}"
    spec = write(tmp_path, top, "  alone: {op: ./scale, with: {dtype: f16}}\n")
    command("tune", spec, "--kernel", "alone", *SIMULATOR)
    (tmp_path / "scale" / "op.yaml").write_text(SCALE.replace("name: few", "name: some"))
    assert callee_variants(spec, *options)[0].startswith("some[warps=1")

    (tmp_path / "scale" / "op.yaml").write_text(SCALE.replace("{BLOCK: 128}", "{BLOCK: 128, factor: 7.0}"))
    command("tune", spec, "--kernel", "alone", *SIMULATOR)
    faulty = tmp_path / "scale" / "op.yaml"
    faulty.write_text(faulty.read_text().replace("name: few", "name: some"))
    assert set(callee_variants(spec, *options)) == {"reference"}


def test_tune_sweeps_the_settings_of_a_pinned_call(tmp_path):
    step = "{call: ../scale, variant: few, settings: {warps: n}}"
    top = (
        f"variants: [{{name: v, launch: {step}, sweep: {{n: [4, 1, 99]}}}}]\nreference: {{launch: {{call: ../scale}}}}"
    )
    spec = write(tmp_path, SIGNATURE + top)
    (run,) = json.loads(command("tune", spec, "--json", *SIMULATOR).stdout)["runs"]
    assert [(each["candidate"], each["status"]) for each in run["kernels"][0]["failures"]] == [
        ("v[n=99]", "compile error")
    ]
    assert "sweep: {n: 1}" in (tmp_path / "spec.tuning" / "simulator.sm_80.yaml").read_text()


def test_a_call_takes_values_as_a_spec_spells_them(tmp_path):
    callee = SCALE.replace("most_rows: 1000", "most_rows: 1000, mode: {values: [up, down]}")
    steps = "[{call: ../scale, with: {dtype: torch.float16, mode: Down}, when: On}, {call: ../scale, when: off}]"
    (found,) = inspect(write(tmp_path, f"{SIGNATURE}reference: {{launch: {steps}}}", scale=callee))["callees"]
    assert found["specialisations"][0]["constants"] == {"dtype": "f16", "most_rows": "1000", "mode": "down"}


def test_check_finds_a_fault_in_a_callee(tmp_path):
    top = "variants: [{name: v, launch: {call: ../scale}}]\nreference: {launch: {call: ../scale, variant: reference}}"
    spec = write(tmp_path, SIGNATURE + top)
    command("check", spec, *SIMULATOR)
    (tmp_path / "scale" / "op.yaml").write_text(SCALE.replace("{BLOCK: 128}", "{BLOCK: 128, factor: 7.0}"))
    assert "FAILED" in command("check", spec, *SIMULATOR, status=1).stdout


def test_a_change_to_a_callee_rebuilds_the_bundle(tmp_path, device):
    spec, x = write(tmp_path, f"{SIGNATURE}reference: {{launch: {{call: ../scale}}}}"), numbers(1, 5, device)
    assert torch.equal(tilecast.build(spec).k(x), 3 * x)
    (tmp_path / "scale" / "op.yaml").write_text(SCALE.replace("{BLOCK: 128}", "{BLOCK: 128, factor: 7.0}"))
    assert torch.equal(tilecast.build(spec).k(x), 7 * x)


def test_the_example(tmp_path, device):
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples")
    x, weight = torch.randn(3, 4096, device=device).bfloat16(), torch.rand(4096, device=device).bfloat16()
    found = tilecast.build(folder / "norm_softmax.yaml").norm_softmax(x, weight)
    expected = torch.nn.functional.rms_norm(x.float(), [4096], weight.float(), 1e-6).softmax(1)
    torch.testing.assert_close(found.float(), expected, rtol=3e-2, atol=0)


PIECES = "{single: {dtype: f32, shape: [rows, width]}, flat: {dtype: f16, shape: [rows]}}"


@pytest.mark.parametrize(
    ("step", "place", "message"),
    [
        ("{call: .}", ".}", "cannot call itself, directly or through others: top -> top"),
        ("{call: ../back}", None, "top -> back -> top"),
        ("{call: scael}", "scael", "unknown operator 'scael'"),
        ("{call: ../scale, grid: 1}", "grid", "unknown key 'grid' in a call"),
        ("{call: ../scale, with: {most_row: 1}}", "most_row", "did you mean 'most_rows'?"),
        ("{call: ../scale, with: {most_rows: rows}}", "rows}", "rows"),
        ("{call: ../scale, with: {dtype: bf16}}", "bf16", "dtype cannot be 'bf16'"),
        ("{call: moe_align}", "moe_align", "this call of moe_align needs experts under 'with'"),
        ("{call: ../scale, with: {factor: 2.0}}", "factor", "is an argument of scale, so it belongs under 'args'"),
        ("{call: ../scale, with: {most_rows: 1, Most_rows: 2}}", "Most", "duplicate key 'Most_rows'"),
        ("{call: ../scale, args: {x: x, X: y}}", "X:", "duplicate key 'X'"),
        ("{call: ../scale, variant: few, settings: {warps: 1, Warps: 2}}", "Warps", "duplicate key 'Warps'"),
        ("{call: ../scale, args: {z: x}}", "z:", "scale has no argument 'z'"),
        ("{call: ../scale, args: {x: none}}", "none", "needs a value for 'x'"),
        ("{call: ../scale, args: {x: 1}}", "1", "'x' of scale is a tensor, but '1' is an integer"),
        ("{call: ../scale, args: {x: extra}}", "extra", "is required, but 'extra' may be absent"),
        ("{call: ../scale, args: {y: x}}", "x}", "'y' of scale is written, but 'x' is an input"),
        ("{call: ../scale, with: {dtype: f16}, args: {y: single}}", "single", "is f16, but 'single' is f32"),
        ("{call: ../scale, args: {y: flat}}", "flat", "has rank 2, but 'flat' has rank 1"),
        ("{call: ../scale, args: {x: {value: x, shape: [1, 1]}}}", "x, s", "only a workspace piece can be given"),
        ("{call: ../scale, variant: fwe}", "fwe", "scale has no variant 'fwe'"),
        ("{call: ../scale, variant: few, settings: {warp: 1}}", "warp:", "no axis or definition 'warp'"),
        ("{call: ../scale, settings: {warps: 1}}", "warps", "the call needs 'variant'"),
        (f"[{', '.join(['{call: ../scale}'] * 17)}]", None, "than the limit of 16"),
    ],
)
def test_a_mistake_is_refused_at_its_place(tmp_path, step, place, message):
    start = "  launch: "
    top = f"reference:\n{start}{step}\n  workspace: {PIECES}\n{SIGNATURE}"
    spec = write(tmp_path, top, back=f"{SIGNATURE}reference: {{launch: {{call: ../top}}}}")
    error = command("build", spec, "-o", tmp_path / "k.tcb", status=1).stderr.splitlines()[0]
    assert message in error
    assert (f"top/op.yaml:2:{len(start) + step.rindex(place) + 1}:" if place else "op.yaml:") in error


LAUNCH = "reference: {launch: {kernel: k.tl:scale, grid: rows, args: {BLOCK: 64%s}}}\n"
OWN_TENSORS = "arguments: {x: {dtype: f32, shape: [rows, width]}, y: {role: out, dtype: f32, shape: [rows, width]}}\n"


@pytest.mark.parametrize(
    ("include", "args", "bound"),
    [
        ("../scale/op.yaml", "", None),
        ("{file: ../scale/op.yaml, names: [most_rows]}", "", None),
        ("../scale/op.yaml", ", factor: 0.5", "0.5"),
        ("{file: ../scale/op.yaml, names: [factor]}", "", "factor"),
        ("{file: ../scale/op.yaml, names: all}", "", "factor"),
    ],
)
def test_an_included_name_binds_a_parameter_only_where_the_operator_says_so(tmp_path, include, args, bound):
    spec = write(tmp_path, f"version: 2\ninclude: [{include}]\nconstants: {{dtype: f32}}\n{OWN_TENSORS}{LAUNCH % args}")
    if bound is None:
        assert "names: [factor]" in command("build", spec, "-o", tmp_path / "k.tcb", status=1).stderr
        return
    (variant,) = inspect(spec)["kernels"][0]["specialisations"][0]["variants"]
    assert variant["launches"][0]["bindings"]["factor"] == bound


def test_an_operator_of_version_1_still_builds_with_a_warning(tmp_path):
    spec = write(tmp_path, f"include: [../scale/op.yaml]\nconstants: {{dtype: f32}}\n{OWN_TENSORS}{LAUNCH % ''}")
    errors = command("build", spec, "-o", tmp_path / "k.tcb").stderr
    assert errors.count("warning:") == 1
    assert "names: [factor]" in errors


def test_an_included_name_reaches_only_the_callee_that_declares_it(tmp_path):
    top = f"include: [../scale/op.yaml]\nconstants: {{dtype: f32}}\n{OWN_TENSORS}reference: {{launch: {{call: %s}}}}"
    command("build", write(tmp_path, top % "../scale"), "-o", tmp_path / "k.tcb")
    refused = command("build", write(tmp_path, top % "../other", other=SCALE), "-o", tmp_path / "k.tcb", status=1)
    assert "'most_rows' comes from the included" in refused.stderr


def test_a_stored_tuning_and_sweep_still_name_the_variants_of_route_align(tmp_path):
    """The rule is as the first release wrote it, when `counted` launched the kernels itself."""
    spec = tmp_path / "spec.yaml"
    kernel = "{op: moe_route_align, with: {experts: 64, topk: 2, scoring: softmax}, sweep: {rankers: [8, 16]}}"
    spec.write_text(f"targets: [sm_80]\nkernels: {{k: {kernel}}}\n")
    rule = "{when: tokens > 9000, variant: counted, sweep: {rankers: 16, expect_ties: true}, source: 0123456789abcdef}"
    (tmp_path / "spec.tuning").mkdir()
    header = "version: 1\ngpu: A100\ncapability: 80\ndriver: 13000\ntarget: sm_80\n"
    (tmp_path / "spec.tuning" / "a100.sm_80.yaml").write_text(f"{header}kernels: [{{kernel: k, rules: [{rule}]}}]\n")
    report = inspect(spec)
    tuned = report["kernels"][0]["specialisations"][0]["variants"][0]
    assert (tuned["name"], tuned["tuned_on"]) == ("counted[rankers=16, expect_ties=true]", "A100")
    pinned = {callee["name"]: callee["specialisations"][0]["variants"][0] for callee in report["callees"]}
    assert [pinned[call["callee"]]["settings"] for call in tuned["calls"]] == [
        "warps=4, rows=4, expect_ties=true, crowded=true",
        "warps=16, rankers=16",
    ]
