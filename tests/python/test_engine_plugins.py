"""What the engines' plugins do without an engine. tests/engines has the rest."""

import os
import subprocess
import sys

import pytest
import torch

import tilecast
from tilecast.engines import differences
from tilecast.engines.hooks import Hook, UnservedError, require_tested
from tilecast.engines.kernels import Kernels
from tilecast.engines.routing import Routing, align_need
from tilecast.engines.settings import read_settings


@pytest.mark.parametrize("value", [None, "", " "])
def test_off_imports_nothing(value):
    program = (
        "import sys, tilecast.engines as e; e.register_vllm(); e.register_sglang(); "
        "sys.exit(bool({'vllm', 'sglang', 'torch'} & set(sys.modules)))"
    )
    variables = {name: each for name, each in (os.environ | {"TILECAST_KERNELS": value}).items() if each is not None}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)


@pytest.mark.parametrize(
    ("value", "parts", "named"),
    [
        ("all,attention", ("moe", "sampler", "indexer", "attention", "linear"), ("attention",)),
        (" Indexer, moe,", ("moe", "indexer"), ("moe", "indexer")),
    ],
)
def test_parts(monkeypatch, value, parts, named):
    monkeypatch.setenv("TILECAST_KERNELS", value)
    assert (read_settings().parts, read_settings().named) == (parts, named)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TILECAST_KERNELS", "all,sampeler", "did you mean 'sampler'"),
        ("TILECAST_CHECK", "2", "must be 0 or 1"),
        ("TILECAST_MOE_TOKENS", "-1", "must be a number of tokens"),
        ("TILECAST_BUNDLE", "absent.tcb", "is not a file"),
    ],
)
def test_wrong_settings(monkeypatch, name, value, message):
    monkeypatch.setenv("TILECAST_KERNELS", "all")
    monkeypatch.setenv(name, value)
    with pytest.raises(tilecast.Error, match=message):
        read_settings()


def test_only_releases_count_as_tested():
    for version in ("0.35.0", "0.35.2.post1", "0.35.0+cu129"):
        require_tested("vLLM", version, ["0.35"])
    for version in ("0.351.0", "0.35.1rc1.dev7+gabc", "0.36.0", "dev"):
        with pytest.raises(UnservedError, match="untested"):
            require_tested("vLLM", version, ["0.35"])


def test_hook_checks_its_signature():
    assert Hook("os.path", "relpath", "path | path start").find() is os.path.relpath
    with pytest.raises(UnservedError, match=r"has changed: it takes \(path, start\)"):
        Hook("os.path", "relpath", "start path").find()
    with pytest.raises(UnservedError, match="is missing"):
        Hook("os.path", "absent", "").find()


def test_logged_spec_gives_a_bundle_that_fits(tmp_path):
    need = Routing(8, 2, "sigmoid", True, torch.float32, epsilon=1e-20).need("moe_route", torch.float32)
    built = Kernels(None)
    built.load([need])
    (tmp_path / "model.yaml").write_text("\n".join(built.spec()))
    path = tilecast.build(tmp_path / "model.yaml", targets=["sm_90a", "sm_80"]).path

    bundled = Kernels(path)
    bundled.load([need])
    assert bundled[need].name == "moe_route_1"
    with pytest.raises(tilecast.BundleError, match="is for another model"):
        Kernels(path).load([Routing(8, 2, "softmax", True).need("moe_route_align", torch.float32)])
    with pytest.raises(tilecast.BundleError, match="has none of the kernels"):
        Kernels(path).load([align_need(8, "vllm")])


def kinds(found):
    return ["different" if d else "close" if i else "same" for i, d in zip(found.inexact, found.different, strict=True)]


def test_differences_of_routes():
    keys = torch.tensor([[3.0, 2.0, 2.0, 0.0]]).repeat(5, 1)
    theirs = torch.tensor([[0.6, 0.4]]).repeat(5, 1), torch.tensor([[0, 1]]).repeat(5, 1)
    weights = torch.tensor([[0.6, 0.4], [0.600001, 0.4], [0.6, 0.4], [0.6, 0.4], [0.5, 0.5]])
    ids = torch.tensor([[0, 1], [0, 1], [0, 2], [0, 3], [0, 1]])
    expected = ["same", "close", "close", "different", "different"]
    assert kinds(differences.of_routes((weights, ids), theirs, keys)) == expected


def test_differences_of_kept_tokens():
    logits = torch.tensor([[3.0, 2.0, 2.0, 1.0]]).repeat(4, 1)
    theirs = torch.tensor([[1, 1, 0, 0]]).repeat(4, 1).bool()
    ours = torch.tensor([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 1, 0, 0]]).bool()
    assert kinds(differences.of_kept(ours, theirs, logits)) == ["same", "close", "different", "different"]


def test_differences_of_selections():
    scores, theirs = torch.tensor([[3.0, 2.0, 2.0, 1.0]]).repeat(4, 1), torch.tensor([[1, 0]]).repeat(4, 1)
    ours = torch.tensor([[0, 1], [0, 2], [0, 3], [0, -1]])
    assert kinds(differences.of_selections(ours, theirs, scores, scores)) == ["same", "close", "different", "different"]
