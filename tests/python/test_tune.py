"""`tilecast tune` on the simulator, whose counts are exact, so that every way to run a sweep must agree."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from commands import OPERATORS, SIMULATOR, tilecast, write_spec
from tilecast.command import executable

TEMPTING = "flaw: tempting"


def tune(spec, *words):
    (run,) = json.loads(tilecast("tune", spec, "--json", *SIMULATOR, *words).stdout)["runs"]
    return run


def winners(spec):
    return (spec.with_suffix(".tuning") / "simulator.sm_90a.yaml").read_text()


def records(spec):
    return [json.loads(line) for line in (spec.with_suffix(".tuning") / "log.jsonl").read_text().splitlines()]


def dispatched(spec, *words):
    results = json.loads(tilecast("bench", spec, "--json", *SIMULATOR, *words).stdout)["results"]
    return [(result["variant"], result["time"]) for result in results]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The spec and the report of one plain run."""
    spec = write_spec(tmp_path_factory.mktemp("plain"), "planted", TEMPTING, model="'<script>&'")
    return spec, tune(spec)


def test_no_planted_candidate_wins(plain):
    spec, run = plain
    (kernel,) = run["kernels"]
    failures = {failure["candidate"]: failure for failure in kernel["failures"]}
    assert {name: failure["status"] for name, failure in failures.items()} == {
        "tempting[kind=wrong]": "wrong",
        "tempting[kind=skips]": "wrong",
        "tempting[kind=loses_nan]": "wrong",
        "tempting[kind=faults]": "fault",
        "tempting[kind=hangs]": "hang",
        "tempting[kind=broken]": "compile error",
    }
    assert "was not written" in failures["tempting[kind=skips]"]["reason"]
    assert failures["tempting[kind=loses_nan]"]["case"] == "special"
    assert "no_such_name" in failures["tempting[kind=broken]"]["reason"]
    rules, rejections = winners(spec).split("rejected:")
    assert "tempting" not in rules and rejections.count("variant: tempting") == 5
    assert not run["gpu_timings"] and "no GPU timings" in winners(spec)


def test_build_takes_the_winners_at_and_between_the_shapes(plain):
    spec, run = plain
    (kernel,) = run["kernels"]
    assert len(kernel["rules"]) >= 2
    assert dispatched(spec) == [(point["tuned"]["candidate"], point["tuned"]["time"]) for point in kernel["points"]]
    for point in kernel["points"]:
        assert point["tuned"]["time"] <= 1.03 * min(point["times"].values()) < point["default"]["time"]
    assert all(name.startswith("honest[") for name, _ in dispatched(spec, "--shape", "width=1,200,9000"))


def test_identical_code_is_timed_once(plain):
    twins = [record for record in records(plain[0]) if "unused=1" in record["candidate"]]
    assert twins and all(record["reason"].startswith("the same code as") for record in twins)


def test_page_escapes_names_and_loads_nothing(plain):
    page = (plain[0].with_suffix(".tuning") / "report.html").read_text()
    assert "&#60;script&#62;&#38;" in page and "<polyline" in page
    assert "<script" not in page and "http" not in page


def test_killed_sweep_resumes(plain, tmp_path):
    spec = write_spec(tmp_path, "planted", TEMPTING)
    log = spec.with_suffix(".tuning") / "log.jsonl"
    # With this limit the hanging candidate keeps the sweep midway for as long as it takes.
    sweep = subprocess.Popen([executable(), "tune", spec, "--device", "sim", "--limit", "100000000000"])
    while not (log.exists() and "kind=faults" in log.read_text()):
        assert sweep.poll() is None
        time.sleep(0.01)
    sweep.kill()
    sweep.wait()
    log.write_bytes(log.read_bytes()[:-40])
    run = tune(spec)
    assert run["resumed"] > 0 and run["resumed"] + run["measured"] > plain[1]["measured"] > run["measured"]
    assert winners(spec) == winners(plain[0])
    assert tune(spec)["measured"] == 0


def test_shards_merge(plain, tmp_path):
    spec = write_spec(tmp_path, "planted", TEMPTING)
    logs = [tmp_path / f"{index}.jsonl" for index in range(3)]
    for index, log in enumerate(logs):
        tilecast("tune", spec, "--shard", f"{index}/3", "--log", log, *SIMULATOR)
    assert "is a shard missing" in tilecast("tune", spec, "--merge", *logs[:2], status=1).stderr
    tilecast("tune", spec, "--merge", *logs)
    assert winners(spec) == winners(plain[0])


def retimed(spec, times):
    """The first kernel's report, had each candidate taken `times(candidate, shape)` in its rounds."""
    tune(spec)
    log, lines = spec.with_suffix(".tuning") / "log.jsonl", []
    for record in records(spec):
        rounds = times(record["candidate"], record["shape"]) if "time" in record else None
        lines += [record | {"round": i, "time": time} for i, time in enumerate(rounds)] if rounds else [record]
    log.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return tune(spec)["kernels"][0]


def scorer_spec(folder, shapes):
    sweep = "sweep: {consumers: 8, tiles: 1, stages: [2, 4], team_rows: [2, 4]}"
    constants = "heads: 8, page_size: 32"
    return write_spec(folder, OPERATORS.parents[2] / "templates/indexer/index_score", constants, f"{sweep}, {shapes}")


def test_a_gpu_that_slows_down_does_not_favour_those_timed_once(tmp_path):
    def times(candidate, _):
        if "stages=4" not in candidate:
            return [108 if "stages=2" in candidate else 900]
        return [101, 112, 112, 112] if "team_rows=4" in candidate else [100, 119, 118, 119]

    (point,) = retimed(scorer_spec(tmp_path, "shapes: {rows: 2, num_requests: 1, context: 64}"), times)["points"]
    assert "stages=4" in point["tuned"]["candidate"] and "team_rows=4" in point["tuned"]["candidate"]
    assert point["tuned"]["time"] == pytest.approx(112 * 201 / 231, abs=1e-3)


def test_rules_test_what_the_shapes_name(tmp_path):
    """The cache has a page for each request here, but not in an engine."""

    def times(candidate, shape):
        return [10 if ("stages=4" in candidate) == ("num_requests=1" in shape) and "stages" in candidate else 20]

    rules = retimed(scorer_spec(tmp_path, "shapes: {rows: 2, num_requests: [1, 2], context: 64}"), times)["rules"]
    assert rules[0]["when"] == "num_requests <= 1"


def test_ray_cluster_survives_a_lost_worker(plain, tmp_path):
    pytest.importorskip("ray")
    spec = write_spec(tmp_path, "planted", TEMPTING)
    # The first shard to start kills the Ray worker that runs it.
    wrapper = tmp_path / "tilecast"
    wrapper.write_text(f'#!/bin/sh\nmkdir "{tmp_path}/lost" 2>/dev/null && kill -9 $PPID\nexec "{executable()}" "$@"\n')
    wrapper.chmod(0o755)
    driver = [sys.executable, "-m", "tilecast.tune_ray", spec, "--address", "local", "--shards", "3", *SIMULATOR]
    # The cluster must stay on the loopback interface. Without this file in its home, Ray asks the clouds' metadata
    # services where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}\n")
    offline = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # A dozen processes import Ray, which may be installed without bytecode.
    bytecode = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    environment = os.environ | offline | bytecode | {"TILECAST_COMMAND": str(wrapper)}
    # Ray gives its own processes a fixed time to start, which a busy host can miss.
    for _ in range(3):
        done = subprocess.run(driver, env=environment, capture_output=True, text=True, check=False, timeout=300)
        if "Ray did not start" not in done.stderr:
            break
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "lost").exists() and winners(spec) == winners(plain[0])


def children(process):
    return [int(word) for word in Path(f"/proc/{process}/task/{process}/children").read_text().split()]


@pytest.mark.parametrize(("how", "status"), [("stall", "hang"), ("crash", "fault")])
def test_worker_that_stalls_or_crashes_costs_only_its_candidate(plain, tmp_path, how, status):
    spec = write_spec(tmp_path, "planted", TEMPTING)
    log = spec.with_suffix(".tuning") / "log.jsonl"
    words = ["--device", "sim", "--limit", "100000000000", "--timeout", "2" if how == "stall" else "100"]
    sweep = subprocess.Popen([executable(), "tune", spec, *words])
    while how == "crash" and not (log.exists() and "kind=faults" in log.read_text()):
        time.sleep(0.01)
    if how == "crash":
        time.sleep(0.3)
        os.kill(children(sweep.pid)[0], signal.SIGSEGV)
    assert sweep.wait() == 0 and winners(spec) == winners(plain[0]).replace("hang on", f"{status} on")
    assert [record["status"] for record in records(spec) if "hangs" in record["candidate"]] == [status]


@pytest.fixture
def copied(tmp_path):
    """A spec whose operator a test may edit, and the report of its first sweep."""
    shutil.copytree(OPERATORS / "planted", tmp_path / "op")
    spec = write_spec(tmp_path, tmp_path / "op")
    return spec, tune(spec)


def complaints(spec):
    return tilecast("build", spec, "-q", "--ptx-only", "-o", os.devnull).stderr


def test_a_tuning_survives_comments_and_renames(copied):
    spec, _ = copied
    before = dispatched(spec)
    template, declaration = spec.parent / "op/planted.tl", spec.parent / "op/op.yaml"
    edit(template, "block: tl.constexpr):", 'block: tl.constexpr):  # Why.\n\n    """What."""')
    edit(template, "columns", "places")
    edit(template, "def honest", "def plain")
    template.rename(template.with_name("moved.tl"))
    edit(declaration, "planted.tl:honest", "moved.tl:plain")
    edit(declaration, "planted.tl", "moved.tl")
    assert not complaints(spec) and tune(spec)["measured"] == 0

    edit(declaration, "name: honest", "name: plain")
    edit(declaration, "unused:", "spare:")
    assert not complaints(spec)
    assert dispatched(spec) == [(name.replace("honest", "plain").replace("unused", "spare"), t) for name, t in before]


def test_a_choice_outlives_its_code_but_its_results_do_not(copied):
    spec, first = copied
    before = [name for name, _ in dispatched(spec)]
    edit(spec.parent / "op/planted.tl", "2 * values + 1, mask", "2 * values + 2, mask")
    assert "the rules for k still apply, but were timed on other code" in complaints(spec)
    assert [name for name, _ in dispatched(spec)] == before
    second = tune(spec)
    assert (second["stale"], second["resumed"], second["measured"]) == (first["measured"], 0, first["measured"])
    assert not complaints(spec)


def test_a_choice_that_left_the_sweep_holds_only_for_the_code_that_was_checked(copied):
    spec, _ = copied
    before = [name for name, _ in dispatched(spec)]
    assert "block=32," in before[0] and "block=1024," in before[-1]
    edit(spec.parent / "op/op.yaml", "[128, 32, 1024]", "[128, 32]")
    assert not complaints(spec) and [name for name, _ in dispatched(spec)] == before
    edit(spec.parent / "op/planted.tl", "2 * values + 1, mask", "2 * values + 2, mask")
    assert "is stale and not used from this rule on" in complaints(spec)
    after = [name for name, _ in dispatched(spec)]
    assert (after[0], after[-1]) == (before[0], "honest")


def test_gpu_without_results_takes_those_of_its_architecture(plain, tmp_path):
    spec = write_spec(tmp_path, "planted", TEMPTING)
    spec.with_suffix(".tuning").mkdir()
    (spec.with_suffix(".tuning") / "a.yaml").write_text(winners(plain[0]).replace("gpu: simulator", "gpu: Big One"))
    assert dispatched(spec) == dispatched(plain[0])
    tilecast("build", spec, "-o", tmp_path / "toy.tcb")
    assert "no tuning of its own takes that of Big One" in tilecast("inspect", tmp_path / "toy.tcb").stdout


def test_budget_starts_from_the_defaults(tmp_path):
    blocks = [2**power for power in range(4, 13)]
    spec = write_spec(
        tmp_path, "planted", more=f"sweep: {{block: {blocks}, warps: [4, 1, 2, 8, 16], unused: {[*range(60)]}}}"
    )
    (kernel,) = tune(spec, "--budget", "2")["kernels"]
    assert 2 <= kernel["passed"] < kernel["candidates"] == 9 * 5 * 60 + 1
    assert all(point["tuned"]["time"] <= 1.02 * point["default"]["time"] for point in kernel["points"])


def test_variant_between_two_shapes_is_tried(tmp_path):
    shutil.copytree(OPERATORS / "planted", tmp_path / "op")
    declaration = tmp_path / "op" / "op.yaml"
    narrow = """  - name: narrow
    each: {block: [32, 128, 256]}
    when: width <= block
    launch: {kernel: "planted.tl:honest", grid: [rows, 1], num_warps: 1}
"""
    declaration.write_text(declaration.read_text().replace("variants:\n", "variants:\n" + narrow))
    spec = write_spec(tmp_path, tmp_path / "op", more="shapes: {width: [8, 4096]}, sweep: {block: [1024]}")
    untuned = dispatched(spec, "--shape", "width=100,200")
    (kernel,) = tune(spec)["kernels"]
    assert [point["shape"]["width"] for point in kernel["points"]] == [8, 32, 128, 256, 4096]
    assert dispatched(spec, "--shape", "width=100,200") == untuned


def test_own_tensors_are_timed(tmp_path):
    spec = write_spec(tmp_path, "planted")
    for width in (16, 2048):
        save_file({"x": np.ones((3, width), dtype=np.float32)}, tmp_path / f"{width}")
    (kernel,) = tune(spec, "--inputs", tmp_path / "16", "--inputs", tmp_path / "2048")["kernels"]
    assert [point["shape"] for point in kernel["points"]] == [{"rows": 3, "width": 16}, {"rows": 3, "width": 2048}]
    assert kernel["rules"][0]["when"].startswith("width <= ")


def test_other_files_are_no_logs(tmp_path):
    spec = write_spec(tmp_path, "planted")
    text = spec.read_text()
    assert "one of the inputs" in tilecast("tune", spec, "--log", spec, status=1).stderr
    assert "no log of" in tilecast("tune", spec, "--log", shutil.copy(spec, tmp_path / "copy"), status=1).stderr
    assert spec.read_text() == text
    (tmp_path / "newer").write_text('{"version":2}\n')
    assert "newer tilecast" in tilecast("tune", spec, "--merge", tmp_path / "newer", status=1).stderr
    tilecast("tune", spec, "--shard", "4/3", status=2)


def test_the_page_and_the_log_replace_no_other_file(plain, tmp_path):
    shutil.copytree(OPERATORS / "planted", tmp_path / "op")
    spec = write_spec(tmp_path, tmp_path / "op")
    folder = shutil.copytree(plain[0].with_suffix(".tuning"), spec.with_suffix(".tuning"))
    (tmp_path / "helper.py").write_text("ONE = 1\n")
    (tmp_path / "link").symlink_to(folder)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for page in [*before.keys() - {folder / "report.html"}, tmp_path / "link/new.yaml"]:
        tilecast("tune", spec, "--html", page, *SIMULATOR, status=1)
    tilecast("tune", spec, "--log", folder / "new.yaml", *SIMULATOR, status=1)
    tilecast("tune", spec, "--log", tmp_path / "both", "--html", tmp_path / "op/../both", *SIMULATOR, status=1)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def shipped(spec, *words):
    """The names of the variants in the spec's bundle, for each kernel."""
    tilecast("build", spec, "-o", spec.with_suffix(".tcb"), "--ptx-only", *words)
    report = json.loads(tilecast("inspect", spec.with_suffix(".tcb"), "--json").stdout)
    return {
        kernel["name"]: [variant["name"] for each in kernel["specialisations"] for variant in each["variants"]]
        for kernel in report["kernels"]
        if not kernel.get("hidden")
    }


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def rejected(tmp_path):
    """A tuned spec whose default variant `fast` is wrong from 5 rows on, where no call is timed."""
    (tmp_path / "op").mkdir()
    (tmp_path / "op/k.tl").write_text("""import triton
import triton.language as tl
@triton.jit
def k(x, y, BAD: tl.constexpr):
    row = tl.program_id(0)
    tl.store(y + row, tl.load(x + row) + (row >= BAD))
""")
    (tmp_path / "op/op.yaml").write_text("""arguments:
  x: {dtype: i32, shape: [rows]}
  y: {role: out, dtype: i32, shape: [rows]}
variants:
  - {name: fast, launch: {kernel: "k.tl:k", grid: rows, num_warps: warps, args: {BAD: 4}}, sweep: {warps: [1, 2]}}
reference: {launch: {kernel: "k.tl:k", grid: rows, args: {BAD: 1000}}}
examples: {shapes: {rows: [1]}, cases: {usual: {timed: true}, odd: {shapes: {rows: [8]}}}}
""")
    spec = write_spec(tmp_path, tmp_path / "op")
    assert tune(spec)["kernels"][0]["rejected"] == ["fast[warps=1]", "fast[warps=2]"]
    return spec


def test_a_wrong_variant_is_in_no_bundle(rejected):
    assert "fast[warps=1] of kernel 'k' is rejected" in tilecast("build", rejected, "-o", os.devnull).stderr
    assert set(shipped(rejected)["k"]) == {"reference"}
    assert shipped(rejected, "--target", "sm_80") == {"k": ["reference"]}
    edit(rejected, "k: {", "renamed: {sweep: {warps: 2, dependent: true}, ")
    assert shipped(rejected) == {"renamed": ["reference"]}


def test_a_rejection_follows_a_renamed_variant(rejected):
    edit(rejected.parent / "op/op.yaml", "name: fast", "name: quick")
    assert set(shipped(rejected)["k"]) == {"reference"}
    edit(rejected.parent / "op/op.yaml", "rows: [8]", "rows: [2]")
    assert tune(rejected)["kernels"][0]["rejected"] == ["quick[warps=1]", "quick[warps=2]"]


def test_stale_results_lift_no_rejection(rejected):
    edit(rejected.parent / "op/k.tl", "row >= BAD", "row > BAD")
    tilecast("tune", rejected, "--merge")
    assert set(shipped(rejected)["k"]) == {"reference"}


def test_check_still_shows_a_rejected_variant_failing(rejected):
    assert "fast" in tilecast("check", rejected, *SIMULATOR, status=1).stdout
    assert [name for name, _ in dispatched(rejected, "--shape", "rows=8")] == ["reference"]


def test_a_sweep_that_misses_the_fault_does_not_lift_a_rejection(rejected):
    edit(rejected.parent / "op/op.yaml", "rows: [8]", "rows: [2]")
    (rejected.with_suffix(".tuning") / "log.jsonl").unlink()
    (kernel,) = tune(rejected)["kernels"]
    assert not kernel["failures"] and kernel["points"][0]["tuned"]["candidate"] == "reference"
    assert set(shipped(rejected)["k"]) == {"reference"}


@pytest.mark.parametrize(("old", "new"), [("BAD: 4", "BAD: 1000"), ("BAD: 1000", "BAD: 4")])
def test_mending_the_variant_or_the_reference_lifts_a_rejection(rejected, old, new):
    edit(rejected.parent / "op/op.yaml", old, new)
    assert set(shipped(rejected)["k"]) == {"reference"}
    assert not tune(rejected)["kernels"][0]["rejected"]
    assert "version: 1" in winners(rejected) and "fast" in shipped(rejected)["k"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_every_comment_outlives_a_sweep(tmp_path, encoding, newline):
    spec = write_spec(tmp_path, "planted", more="shapes: {width: [8]}, sweep: {block: 32, warps: 1, unused: 0}")
    edit(spec, "  k: {", "  b: &both {")
    spec.write_text(spec.read_text() + "  k: *both\n")
    spec.with_suffix(".tuning").mkdir()
    kept = """  # 4 é
  - kernel: b  # 5
    rules:
      # 6
      - {when: "width <= 64", variant: honest}  # 7
"""
    text = f"""# 1 ünïcödé
gpu: "no # comment"  # 2
capability: 90
target: sm_90a
kernels: # 3
{kept}  - kernel: k
    rules:
      - {{variant: honest, sweep: {{block: 32, warps: 1, unused: 0}}}} # 8
      - variant: reference # 9
        when: >- # 10
          width > 1
  - {{kernel: gone, rules: [{{variant: honest}}]}} # 11
# 12"""
    (spec.with_suffix(".tuning") / "simulator.sm_90a.yaml").write_text(text, encoding, newline=newline)
    tune(spec, "--kernel", "k")
    first = winners(spec)
    assert sorted(map(int, re.findall(r"# (\d+)", first))) == [*range(1, 13)] and "# comment" not in first
    assert kept in first and re.search(r"variant: honest.*source.*  # 8\n", first)
    tune(spec, "--kernel", "k")
    assert winners(spec) == first


def test_a_kernel_with_a_shipped_spec_s_constants_gets_its_tuning(tmp_path, monkeypatch):
    templates = tmp_path / "share/templates"
    shutil.copytree(OPERATORS.parents[2] / "templates/language", templates / "language")
    shutil.copytree(OPERATORS.parents[2] / "templates/_tools", templates / "_tools")
    shutil.copytree(OPERATORS / "planted", templates / "planted")
    monkeypatch.setenv("TILECAST_TEMPLATES", str(templates))
    more = "shapes: {width: [8]}, sweep: {block: [128, 32], unused: 0}"
    lender = write_spec(tmp_path / "share/specs", templates / "planted", more=more)
    tune(lender)
    rules = lender.with_suffix(".tuning") / "simulator.sm_90a.yaml"
    edit(rules, "gpu: simulator", "gpu: Big One")
    tuned, untuned = shipped(lender)["k"], ["honest", "reference"]
    assert tuned != untuned
    spec = tmp_path / "own.yaml"
    spec.write_text("""targets: [sm_90a]
kernels:
  same: {op: planted, with: {tolerance: 0.0}}
  other: {op: planted, with: {tolerance: 0.5}}
  chosen: {op: planted, sweep: {warps: 4}}
  declined: {op: planted}
""")
    spec.with_suffix(".tuning").mkdir()
    own = "{gpu: Small One, capability: 90, target: sm_90a, kernels: [{kernel: declined, rules: []}]}"
    (spec.with_suffix(".tuning") / "small.yaml").write_text(own)
    assert shipped(spec) == {"same": tuned, "other": untuned, "chosen": untuned, "declined": untuned}
    edit(templates / "planted/planted.tl", "2 * values + 1, mask", "2 * values + 2, mask")
    assert not tilecast("build", spec, "-q", "-o", os.devnull).stderr
    assert shipped(spec)["same"] == tuned


@pytest.mark.gpu
def test_fault_on_a_gpu_costs_only_its_candidate(tmp_path):
    spec = write_spec(tmp_path, "planted", TEMPTING, "sweep: {kind: [\"'wrong'\", \"'faults'\", \"'skips'\"]}")
    (run,) = json.loads(tilecast("tune", spec, "--json").stdout)["runs"]
    (kernel,) = run["kernels"]
    assert run["gpu_timings"] and [failure["status"] for failure in kernel["failures"]] == ["wrong", "fault", "wrong"]
    assert [point["tuned"]["candidate"].startswith(("honest", "reference")) for point in kernel["points"]] == [True] * 4
