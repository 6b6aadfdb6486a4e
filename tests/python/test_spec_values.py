"""The spellings of a value mean the same under `with`, `sweep` and `shapes`."""

import pytest

from commands import SIMULATOR, tilecast, write_spec


def bundle_bytes(folder, more, dtype="f32"):
    tilecast("build", write_spec(folder, "affine", f"width: 8, dtype: {dtype}", more), "-o", folder / "toy.tcb")
    return (folder / "toy.tcb").read_bytes()


def test_spellings_in_a_sweep(tmp_path):
    plain, dependent = bundle_bytes(tmp_path, ""), bundle_bytes(tmp_path, "sweep: {dependent: true}")
    assert plain != dependent
    assert bundle_bytes(tmp_path, "sweep: {dependent: null}", "torch.float") == plain
    for spelling in ("on", "[YES, off]"):
        assert bundle_bytes(tmp_path, f"sweep: {{dependent: {spelling}}}") == dependent


@pytest.mark.parametrize("shapes", ["rows: [10.0]", "rows: 1e1", "rows: '10'", "rows: 10, width: null"])
def test_spellings_in_shapes(tmp_path, shapes):
    spec = write_spec(tmp_path, "affine", "width: 8", f"shapes: {{{shapes}}}")
    assert "rows=10\n" in tilecast("check", spec, *SIMULATOR, "--verbose").stdout


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("sweep: {dependent: 7}", "toy.yaml:4"),
        ("sweep: {dependent: maybe}", "true or false"),
        ("shapes: {rows: [2.5]}", "whole number"),
        ("shapes: {rows: [-1]}", "has the size -1 in the shape {rows=-1}"),
    ],
)
def test_wrong_values_are_named(tmp_path, more, message):
    assert message in tilecast("check", write_spec(tmp_path, "affine", "width: 8", more), *SIMULATOR, status=1).stderr
