"""`tilecast check`, `run` and `bench`: each check is shown a fault that only it can find."""

import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from commands import OPERATORS, SIMULATOR, tilecast, write_spec


def test_honest_operator_passes_and_names_the_simulator(tmp_path):
    done = tilecast("check", write_spec(tmp_path, "planted"), "--sweep", "--verbose", *SIMULATOR)
    assert "simulator" in done.stderr
    assert "honest[block=1024, warps=1, unused=1]" in done.stdout
    for example in ("rows=0", "width=0", "misaligned", "rows padded by one element"):
        assert example in done.stdout


@pytest.mark.parametrize(
    ("flaw", "report"),
    [
        ("slightly_off", r"y\[0, 0\] is .*, not "),
        ("misses_edge", r"width=300\n +y\[0, 299\] was not written"),
        ("ignores_stride", r"rows padded"),
        ("fills_padding", r"wrote outside 'y'"),
        ("reads_workspace", r"y\[0, 0\] is -2\.9"),
        ("overruns", r"planted\.tl:\d+|wrote outside 'y'|y\[1, 0\]"),
        ("writes_input", r"planted\.tl:\d+|wrote to the input 'x'"),
    ],
)
def test_planted_flaw_is_found(tmp_path, flaw, report):
    done = tilecast("check", write_spec(tmp_path, "planted", f"flaw: {flaw}"), status=1)
    assert re.search(report, done.stdout), done.stdout
    assert "variant flawed" in done.stdout and "variant honest" not in done.stdout


def test_tolerance_admits_a_small_error(tmp_path):
    tilecast("check", write_spec(tmp_path, "planted", "flaw: slightly_off, tolerance: 1e-3"))


@pytest.mark.parametrize(
    ("constants", "report"),
    [
        ("error: 0.5", None),
        ("error: 2", "the comparing kernel finds 15 wrong"),
        ("spill: true", "scores[0, 1] was written, but must be left alone"),
        ("partial: false", "variant reference, on usual rows=5\n  scores[0, 1] was not written"),
    ],
)
def test_helper_kernels_and_partial_outputs_travel_in_the_bundle(tmp_path, constants, report):
    shutil.copytree(OPERATORS / "layers", tmp_path / "op")
    tilecast("build", write_spec(tmp_path, tmp_path / "op", constants), "-o", tmp_path / "toy.tcb")
    shutil.rmtree(tmp_path / "op")
    done = tilecast("check", tmp_path / "toy.tcb", status=1 if report else 0)
    assert (report or "The check passed") in done.stdout


def shrinking_spec(tmp_path, shrink, flaw="none"):
    """The planted operator with rows too long for the simulator, whose length is a constant derived from another."""
    shutil.copytree(OPERATORS / "planted", tmp_path / "op")
    path = tmp_path / "op/op.yaml"
    head = path.read_text().partition("examples:")[0]
    constants = "constants:\n  heads: {type: int, min: 1}\n  width: {type: int, derive: heads * 100}\n"
    path.write_text(head.replace("constants:\n", constants) + f"examples: {{shapes: {{rows: [2]}}, {shrink}}}\n")
    return write_spec(tmp_path, tmp_path / "op", f"heads: 40001, flaw: {flaw}")


def test_the_simulator_checks_a_spec_with_shrunk_constants(tmp_path):
    spec = shrinking_spec(tmp_path, "vary: [], shrink: {heads: 2 + heads % 2}")
    assert "kernel 'k' is shrunk to heads=3, width=300" in tilecast("check", spec, *SIMULATOR).stdout
    assert "shrunk to" not in tilecast("check", spec, "--large", *SIMULATOR, status=1).stdout
    tilecast("build", spec, "-o", tmp_path / "toy.tcb", "--ptx-only")
    assert "Check the spec" in tilecast("check", tmp_path / "toy.tcb", *SIMULATOR, status=1).stdout


def test_a_shrunk_kernel_shows_its_flaw(tmp_path):
    spec = shrinking_spec(tmp_path, "shrink: {heads: 3}", "slightly_off")
    assert "variant flawed" in tilecast("check", spec, *SIMULATOR, status=1).stdout


@pytest.mark.parametrize(("shrink", "report"), [("head: 3", "no constant 'head'"), ("heads: 0", "at least 1, not 0")])
def test_a_wrong_shrink_is_refused(tmp_path, shrink, report):
    spec = shrinking_spec(tmp_path, f"shrink: {{{shrink}}}")
    assert report in tilecast("check", spec, *SIMULATOR, status=1).stderr


def test_large_shapes_are_named_and_a_check_of_nothing_fails(tmp_path):
    spec = write_spec(tmp_path, "planted", more="shapes: {width: [8, 500000, 4000000]}")
    done = tilecast("check", spec, *SIMULATOR)
    assert "skipped as too large: normal at rows=2 width=500000, rows=2 width=4000000" in done.stdout
    assert "NOT CHECKED" in tilecast("check", spec, "--shape", "width=4000000", *SIMULATOR, status=1).stdout


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("{normal: [0, 1], sprinkle", "{normel: [0, 1], sprinkle", "did you mean 'normal'"),
        ("{normal: [0, 1], sprinkle", "{normal: [0], sprinkle", "'normal' takes [MEAN, DEVIATION]"),
        ("inputs: {x:", "inputs: {z:", "the operator has no argument 'z'"),
        ("share: 0.2", "share: 2", "a share lies from 0 to 1"),
        ("{rows: [3], width: [40]}", "{rows: [3]}", "needs a size for 'width'"),
        ("{absolute: tolerance}", "{x: bits}", "the operator has no output 'x'"),
    ],
)
def test_mistake_in_examples_is_shown_in_place(tmp_path, old, new, report):
    shutil.copytree(OPERATORS / "planted", tmp_path / "op")
    declaration = tmp_path / "op" / "op.yaml"
    declaration.write_text(declaration.read_text().replace(old, new))
    done = tilecast("build", write_spec(tmp_path, tmp_path / "op"), "-o", tmp_path / "toy.tcb", status=1)
    assert re.search(r"op\.yaml:\d+:\d+: error", done.stderr) and report in done.stderr


def test_misspelt_selections_are_refused(tmp_path):
    spec = write_spec(tmp_path, "planted")
    assert "did you mean 'width'" in tilecast("check", spec, "--shape", "widht=4", status=1).stderr
    assert "did you mean 'special'" in tilecast("check", spec, "--case", "specal", status=1).stderr
    assert "did you mean 'honest'" in tilecast("bench", spec, "--variant", "honst", status=1).stderr
    tilecast("check", spec, "--device", "tpu", status=2)
    spec = write_spec(tmp_path, "planted", more="shapes: {widht: [4]}")
    assert "toy.yaml:4:" in tilecast("check", spec, status=1).stderr


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    tilecast("build", write_spec(folder, "layers"), "-o", folder / "toy.tcb")
    return folder / "toy.tcb"


INPUTS = {
    "keys": np.arange(64, dtype=np.int32).reshape(2, 32),
    "lengths": np.array([32, 3], dtype=np.int32),
    "totals": np.array([10, 20], dtype=np.int32),
}


def test_run_writes_outputs_and_in_place_arguments(layers, tmp_path):
    save_file(INPUTS, tmp_path / "in")
    tilecast("run", layers, "k", tmp_path / "in", "-o", tmp_path / "out", "factor=-2", "capacity=33")
    results = load_file(tmp_path / "out")
    expected = np.zeros((2, 33), dtype=np.float32)
    expected[0, :32], expected[1, :3] = -2 * INPUTS["keys"][0], -2 * INPUTS["keys"][1, :3]
    assert set(results) == {"scores", "totals"}
    assert np.array_equal(results["scores"], expected) and results["totals"].tolist() == [42, 23]


@pytest.mark.parametrize(
    ("tensors", "words", "report"),
    [
        ({"lenghts": INPUTS["lengths"]}, [], "did you mean 'lengths'"),
        ({"keys": INPUTS["keys"].astype(np.int64)}, [], "keys"),
        ({}, ["facter=2"], "did you mean 'factor'"),
        ({}, ["capacity=8"], "capacity"),
    ],
)
def test_run_names_what_is_wrong_with_a_call(layers, tmp_path, tensors, words, report):
    save_file(INPUTS | tensors, tmp_path / "in")
    assert report in tilecast("run", layers, "k", tmp_path / "in", "-o", tmp_path / "out", *words, status=1).stderr
    assert not (tmp_path / "out").exists()


def test_check_compares_with_a_recording(layers, tmp_path):
    save_file(INPUTS, tmp_path / "in")
    tilecast("run", layers, "k", tmp_path / "in", "-o", tmp_path / "recorded", "--record", "factor=3")
    assert "reference  passed 1" in tilecast("check", layers, "--expect", tmp_path / "recorded").stdout
    save_file(INPUTS | {"expected.totals": np.array([42, 24], dtype=np.int32)}, tmp_path / "wrong")
    assert "totals[1] is 23, not 24" in tilecast("check", layers, "--expect", tmp_path / "wrong", status=1).stdout
    assert "records no result" in tilecast("check", layers, "--expect", tmp_path / "in", status=1).stderr


def test_bench_times_timed_cases_and_refuses_wrong_results(tmp_path):
    spec = write_spec(tmp_path, "planted")
    report = json.loads(tilecast("bench", spec, "--json", "--shape", "width=64,4096", *SIMULATOR).stdout)
    small, large = report["results"]
    assert report["unit"] == "instructions" and small["case"] == "normal" and small["variant"] == "honest"
    assert large["shape"] == {"rows": 2, "width": 4096} and large["bytes"] == 2 * 2 * 4096 * 4
    assert large["time"] == 32 * small["time"]
    assert tilecast("bench", spec, "--sweep", *SIMULATOR).stdout.count("honest[") == 12
    assert "FAILED" in tilecast("bench", write_spec(tmp_path, "planted", "flaw: slightly_off"), status=1).stdout


@pytest.mark.gpu
def test_bench_on_a_gpu_lies_near_its_floor(tmp_path):
    spec = write_spec(tmp_path, "planted", more="shapes: {rows: [4096], width: [8192]}")
    (result,) = json.loads(tilecast("bench", spec, "--json").stdout)["results"]
    assert 0.8 < result["time"] / result["floor"] < 4


@pytest.mark.gpu
def test_the_variant_that_is_timed_first_has_no_handicap(tmp_path):
    """The two are the same code, which loads its keys with L2's lowest priority."""
    constants = "heads: 64, cache_format: fp8, fill_tail: false"
    sweep = "sweep: {consumers: 4, tiles: 1, stages: 2, team_rows: 16, streaming: true}"
    shapes = "shapes: {rows: [8], num_requests: [8], context: [65536]}"
    spec = write_spec(tmp_path, OPERATORS.parents[2] / "templates/indexer/index_score", constants, f"{sweep}, {shapes}")
    report = tilecast("bench", spec, "--sweep", "--variant", "whole_pages_few", "--json")
    first, second = (result["time"] for result in json.loads(report.stdout)["results"])
    assert first == pytest.approx(second, rel=0.025)


def test_the_harness_compares_and_copies_with_its_own_kernel(tmp_path):
    """On the simulator the harness never launches it, and a GPU's checks are only as good as it is."""
    spec = write_spec(tmp_path, OPERATORS.parents[2] / "templates/_tools")
    first = np.arange(2052, dtype=np.uint32)
    for changed in (None, 0, 2051):
        second = first.copy()
        if changed is not None:
            second[changed] ^= 1 << 31
        save_file({"first": first, "second": second, "differs": np.zeros(1, np.uint32)}, tmp_path / "in")
        tilecast("run", spec, "k", tmp_path / "in", "-o", tmp_path / "out")
        assert load_file(tmp_path / "out")["differs"][0] == (changed is not None)
    save_file({"first": first, "second": 0 * first}, tmp_path / "in")
    tilecast("run", spec, "k", tmp_path / "in", "-o", tmp_path / "out")
    assert np.array_equal(load_file(tmp_path / "out")["second"], first)


@pytest.mark.parametrize("name", ["expected.Y", "expected.x"])
def test_a_recorded_result_that_would_not_be_compared_is_refused(tmp_path, name):
    x = np.ones((1, 8), np.float32)
    save_file({"x": x, "y": 2 * x + 1, name: 0 * x}, tmp_path / "call")
    done = tilecast("check", write_spec(tmp_path, "planted"), "--expect", tmp_path / "call", *SIMULATOR, status=1)
    assert f"'{name}' names no result" in done.stderr
