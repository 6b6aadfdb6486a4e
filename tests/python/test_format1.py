"""The files under format1/ are never made again: every later release must read them, and mean the same by them."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from commands import SIMULATOR, tilecast

FIXTURES = Path(__file__).parent / "format1"


@pytest.fixture
def spec(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "copy") / "model.yaml"


def assert_scales(bundle, folder):
    x, shift = np.arange(1000, dtype=np.float32).reshape(5, 200), np.arange(200, dtype=np.float32)
    save_file({"x": x, "shift": shift}, folder / "in")
    tilecast("run", bundle, "k", folder / "in", "-o", folder / "out")
    assert np.array_equal(load_file(folder / "out")["y"], 3 * x + shift)


def test_bundle_runs_and_checks_itself(tmp_path):
    assert_scales(FIXTURES / "model.tcb", tmp_path)
    tilecast("check", FIXTURES / "model.tcb", *SIMULATOR)


def test_spec_and_operator_build(spec, tmp_path):
    tilecast("build", spec, "-o", tmp_path / "new.tcb")
    assert_scales(tmp_path / "new.tcb", tmp_path)


WINNERS = ["few_4[block=256, warps=1]", "any[block=256, warps=1]"]


def dispatched(spec):
    done = tilecast("bench", spec, "--json", *SIMULATOR)
    assert "the rules for k still apply" in done.stderr
    return [result["variant"] for result in json.loads(done.stdout)["results"]]


def test_tuning_file_picks_its_winners(spec):
    assert dispatched(spec) == WINNERS


def test_log_gives_its_winners_again(spec):
    path = spec.with_name("model.tuning") / "simulator.sm_80.yaml"
    written = path.read_text()
    path.unlink()
    assert "are stale" in tilecast("tune", spec, "--merge").stderr
    assert path.read_text() == written
    assert dispatched(spec) == WINNERS


def test_every_record_of_the_log_is_recognised(spec):
    records = (spec.with_name("model.tuning") / "log.jsonl").read_text().splitlines()
    done = tilecast("tune", spec, "--json", *SIMULATOR)
    (run,) = json.loads(done.stdout)["runs"]
    assert run["resumed"] + run["stale"] == len(records) and "damaged" not in done.stderr


@pytest.mark.parametrize(
    "name",
    [
        *("moe_route", "moe_align", "moe_route_align", "sample", "topk_topp_mask"),
        *("index_store", "index_score", "index_score_candidates", "index_publish", "index_select"),
    ],
)
def test_copy_of_a_shipped_operator_builds(name, tmp_path):
    """Each folder is what `tilecast new --from` wrote. Alone, it must find the shared files and names that it uses."""
    with tarfile.open(FIXTURES / "copies.tar.xz") as copies:
        for member in copies:
            if member.isfile() and Path(member.name).parent.name == name:
                (tmp_path / Path(member.name).name).write_bytes(copies.extractfile(member).read())
    spec = tmp_path / "spec.yaml"
    if name.startswith("index_score"):  # FP8 has kernels of its own.
        spec.write_text(spec.read_text().replace("cache_format: fp4", "cache_format: [fp4, fp8]"))
    tilecast("build", spec, "--target", "sm_90a", "--ptx-only", "-o", tmp_path / "copy.tcb")


@pytest.mark.parametrize(
    ("name", "sweep"),
    [("index_score", "team_rows: 8, Warps: [8, 4]"), ("index_score_candidates", "depth: 2, streaming: true")],
)
def test_sweep_of_former_axes_gives_the_defaults(name, sweep, tmp_path):
    def variants(sweep):
        kernel = f"{{op: {name}, with: {{heads: 32}}, sweep: {{dependent: true, {sweep}}}}}"
        (tmp_path / "spec.yaml").write_text(f"model: stored\nkernels:\n  k: {kernel}\n")
        built = tilecast("build", tmp_path / "spec.yaml", "--target", "sm_80", "--ptx-only", "-o", tmp_path / "k.tcb")
        return tilecast("inspect", tmp_path / "k.tcb").stdout, built.stderr

    described, messages = variants(sweep)
    assert f"{name} no longer has the sweep axis" in messages
    assert described == variants("")[0]
