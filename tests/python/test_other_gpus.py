"""One bundle on the GPUs that the simulator can stand for: targets, shared code, stand-ins and relatives' tunings."""

import json
import shutil

import numpy as np
import pytest
import yaml

import tilecast
from commands import tilecast as run

TARGET_OF = {"A100": "sm_80", "L40S": "sm_89", "H20": "sm_90a", "B200": "sm_100a", "rtx5090": "sm_120a"}
# Each ANSWER is what the kernel asks of its target.
KERNEL = """
import tilecast.language as tc
import triton.language as tl

@tc.thread
def kernel(out, MARK: tl.constexpr):
    tl.store(out + tl.program_id(0), ANSWER + MARK, tc.thread_id() == 0)
"""


def write_spec(folder, answer="0", variants=(), **more):
    (folder / "op").mkdir()
    (folder / "op/kernel.tl").write_text(KERNEL.replace("ANSWER", answer))
    operator = {
        "arguments": {"out": {"role": "in_place", "dtype": "i32", "shape": ["n"]}},
        "variants": list(variants),
        "reference": {"define": {"mark": 0}, "launch": {"kernel": "kernel.tl:kernel", "grid": "n"}},
    }
    (folder / "op/op.yaml").write_text(yaml.safe_dump(operator, sort_keys=False))
    (folder / "spec.yaml").write_text(yaml.safe_dump({"kernels": {"k": {"op": "./op"}}, **more}))
    return folder / "spec.yaml"


def build(spec, *options):
    """The bundle's path, what `inspect` says of it, and the build's messages."""
    bundle = spec.with_suffix(".tcb")
    said = run("build", spec, "-q", "-o", bundle, *options).stderr
    return bundle, json.loads(run("inspect", "--json", bundle).stdout), said


def answer_on(bundle, gpu, count=16):
    out = np.zeros(count, np.int32)
    tilecast.load(bundle, device=f"sim:{gpu}").k(out)
    return out[0]


def test_targets_share_code_that_does_not_depend_on_them(tmp_path):
    bundle, described, _ = build(write_spec(tmp_path), "--ptx-only")
    assert len(described["targets"]) == 7
    assert {module["target"] for module in described["modules"]} <= {"sm_80", "sm_90", "sm_90a"}
    for gpu, target in TARGET_OF.items():
        assert tilecast.load(bundle, device=f"sim:{gpu}").k.choose(np.zeros(1, np.int32)).target == target


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("tc.capability()", [80, 89, 90, 100, 120]),
        ("tc.supports('fp8_mma') + 2 * tc.supports('wgmma')", [0, 1, 3, 1, 1]),
    ],
)
def test_code_that_asks_about_its_target_is_not_shared(tmp_path, question, answers):
    bundle, _, _ = build(write_spec(tmp_path, question), "--ptx-only")
    assert [answer_on(bundle, gpu) for gpu in TARGET_OF] == answers


def test_shared_code_is_what_the_target_gets_alone(tmp_path):
    spec = write_spec(tmp_path)
    build(spec, "--ptx-only", "--emit", "ptx", "--emit-dir", tmp_path / "all")
    build(spec, "--ptx-only", "--emit", "ptx", "--emit-dir", tmp_path / "one", "--target", "sm_120a")
    alone = {path.name: path.read_text() for path in (tmp_path / "one").iterdir()}
    assert alone == {path.name: path.read_text() for path in (tmp_path / "all").glob("*sm_120a*")}
    assert all(".version 8.7\n.target sm_120a\n" in text for text in alone.values())


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_listed_targets_get_cubins(tmp_path):
    targets = ["sm_80", "sm_90", "sm_100a", "sm_120a"]
    _, described, said = build(write_spec(tmp_path, targets=targets))
    if "too old" in said:
        pytest.skip("needs the ptxas of CUDA 12.8")
    assert {module["target"] for module in described["modules"]} == set(targets)
    assert all(module["cubin_bytes"] for module in described["modules"])


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_default_targets_get_the_cubins_that_a_gpu_would_load(tmp_path):
    spec = write_spec(tmp_path, "tc.capability()")
    if "too old" in build(spec, "--target", "sm_120a")[2]:
        pytest.skip("needs the ptxas of CUDA 12.8")
    bundle, described, said = build(spec)
    assert not said
    assembled = {module["target"] for module in described["modules"] if module["cubin_bytes"]}
    assert assembled == set(described["targets"]) - {"sm_90"}
    assert [answer_on(bundle, gpu) for gpu in TARGET_OF] == [80, 89, 90, 100, 120]


def test_a_kernel_that_a_default_target_cannot_take_still_builds(tmp_path):
    spec = write_spec(tmp_path, "(tl.static_assert(tc.capability() in (80, 90)) or tc.capability())")
    bundle, described, said = build(spec, "--ptx-only")
    assert described["targets"] == ["sm_90a", "sm_80", "sm_90"]
    assert "leaves out sm_100a, for which kernel 'k' cannot be built" in said
    assert [answer_on(bundle, gpu) for gpu in TARGET_OF] == [80, 80, 90, 90, 90]
    assert "static_assert" in run("build", spec, "-o", bundle, "--target", "sm_100a", status=1).stderr


def test_smaller_clusters_stand_in_only_where_the_large_ones_cannot_run(tmp_path):
    launch = {"kernel": "kernel.tl:kernel", "grid": "n", "cluster": "mark"}
    variant = {"name": "wide", "when": "n % mark == 0", "define": {"mark": "cluster_limit()"}, "launch": launch}
    bundle, _, _ = build(write_spec(tmp_path, variants=[variant]), "--ptx-only")
    assert [answer_on(bundle, gpu) for gpu in ("H100", *TARGET_OF)] == [16, 1, 1, 8, 16, 8]
    assert [answer_on(bundle, gpu, 8) for gpu in ("H100", "H20")] == [0, 8]
    verdicts = tilecast.load(bundle, device="sim").k.explain(np.zeros(8, np.int32))
    assert verdicts[1].variant == "wide[portable_clusters=true]"
    assert verdicts[1].holds and "stands in for wide" in verdicts[1].reason


def test_a_relatives_tuning_comes_before_the_defaults(tmp_path):
    launch = {"kernel": "kernel.tl:kernel", "grid": "n"}
    spec = write_spec(tmp_path, variants=[{"name": "fast", "sweep": {"mark": [1, 2, 3, 4]}, "launch": launch}])
    spec.with_suffix(".tuning").mkdir()

    def tune(gpu, capability, target, mark):
        kernels = [{"kernel": "k", "rules": [{"variant": "fast", "sweep": {"mark": mark}}]}]
        tuning = {"gpu": gpu, "capability": capability, "driver": 13000, "target": target, "kernels": kernels}
        (spec.with_suffix(".tuning") / f"{mark}.yaml").write_text(yaml.safe_dump({"version": 1, **tuning}))
        bundle, _, said = build(spec, "--ptx-only")
        assert not said
        return [answer_on(bundle, gpu) for gpu in TARGET_OF]

    assert tune("NVIDIA H100 PCIe", 90, "sm_90a", 2) == [1, 1, 2, 2, 1]
    assert tune("NVIDIA A100-SXM4-40GB", 80, "sm_80", 3) == [3, 3, 2, 2, 3]
    assert tune("NVIDIA B200", 100, "sm_100a", 4) == [3, 3, 2, 4, 3]


def test_an_unknown_model_is_refused(tmp_path):
    spec = write_spec(tmp_path)
    assert "it can stand for A100, L40S" in run("check", spec, "--device", "sim:V100", status=1).stderr
    with pytest.raises(tilecast.ArgumentError, match="it can stand for A100, L40S"):
        tilecast.load(build(spec, "--ptx-only")[0], device="sim:V100")
