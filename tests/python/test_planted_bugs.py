"""`tilecast check`, with its default options, passes three right operators and finds each bug that is planted in them.

`pytest --all-planted-bugs` runs all 30. Otherwise one of each kind runs.
"""

import shutil
from pathlib import Path

import pytest
import yaml

from commands import tilecast, write_spec

PLANTED = Path(__file__).parent / "planted"
BUGS = yaml.safe_load((PLANTED / "bugs.yaml").read_text())
ONE_OF_EACH_KIND = {
    "largest_not_carried",
    "values_take_keys_stride",
    "scale_fixed",
    "empty_split_unwritten",
    "epsilon_outside_root",
    "squares_in_half_precision",
}


@pytest.mark.parametrize("operator", ["attention", "split", "norm"])
def test_the_right_operator_passes_in_full(tmp_path, operator):
    tilecast("check", write_spec(tmp_path, PLANTED / operator), "--device", "sim", "--strict")


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug["name"])
def test_the_bug_is_found(tmp_path, bug, request):
    if bug["name"] not in ONE_OF_EACH_KIND and not request.config.getoption("all_planted_bugs"):
        pytest.skip("needs --all-planted-bugs")
    path = shutil.copytree(PLANTED / bug["operator"], tmp_path / "op") / bug["file"]
    assert bug["old"] in path.read_text()
    path.write_text(path.read_text().replace(bug["old"], bug["new"]))
    report = tilecast("check", write_spec(tmp_path, tmp_path / "op"), "--device", "sim", status=1).stdout
    assert "k: FAILED" in report and "variant reference" not in report
