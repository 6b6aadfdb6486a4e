"""The layer's kernels in a chain: `attention_layer`, dependent launch, and tuning between neighbours."""

import json
import re

import pytest
import torch
import yaml

import commands
import tilecast
from test_attention_decode import MINIMAX, Model
from test_attention_decode import random_inputs as attention_inputs
from test_linear import random_inputs as linear_inputs

TINY = Model(2, 1, 64, "head", 64)
QWEN3 = Model(32, 4, 128, "head", 128)
gpu = pytest.mark.gpu


def constants_of(model):
    return {name: getattr(model, name) for name in ("heads", "kv_heads", "head_dim", "qk_norm", "rotary_dim")}


def write_spec(folder, kernels):
    is_hopper = not torch.cuda.is_available() or torch.cuda.get_device_capability() == (9, 0)
    spec = folder / "chain.yaml"
    spec.write_text(yaml.safe_dump({"targets": ["sm_90a" if is_hopper else "sm_80"], "kernels": kernels}))
    return spec


def three_calls(bundle, first, attention, last):
    qkv, residual = bundle.qkv(**first)
    return bundle.out(**last | {"x": bundle.attend(**attention | {"qkv": qkv})}), residual


def one_call(bundle, first, attention, last):
    arguments = {name: first[name] for name in ("x", "residual", "norm_weight")}
    for prefix, inputs in (("qkv", first), ("out", last)):
        arguments |= {f"{prefix}_{name}": inputs[name] for name in ("w", "bias")}
        arguments |= {f"{prefix}_scales": inputs["w_scales"]} if "w_scales" in inputs else {}
    return bundle.layer(**arguments, **{name: value for name, value in attention.items() if name != "qkv"})


@pytest.mark.parametrize(
    ("model", "width", "weight_format", "batches"),
    [
        (TINY, 128, "plain", (1, 9)),
        pytest.param(MINIMAX, 3072, "fp8_block", (1, 8, 32, 200), marks=gpu),
        pytest.param(QWEN3, 2048, "plain", (1, 8, 32, 100, 256), marks=gpu),
    ],
    ids=["tiny", "minimax", "qwen3"],
)
def test_one_call_gives_the_bits_of_three(model, width, weight_format, batches, device, tmp_path):
    """On a GPU each result is the next input in one graph, so a kernel that read too early would see an old one."""
    projected, attended = ((model.heads + more) * model.head_dim for more in (2 * model.kv_heads, 0))
    weights = {"width": width, "weight_format": weight_format}
    kernels = {
        "qkv": {"op": "linear", "with": weights | {"outputs": projected, "norm": True, "chained": True}},
        "attend": {"op": "attention_decode", "with": constants_of(model)},
        "out": {"op": "linear", "with": weights | {"width": attended, "outputs": width, "chained": True}},
        "layer": {"op": "attention_layer", "with": weights | constants_of(model), "sweep": {"dependent": True}},
    }
    commands.tilecast("build", write_spec(tmp_path, kernels), "-o", tmp_path / "chain.tcb", "--ptx-only")
    bundle = tilecast.load(tmp_path / "chain.tcb")
    for tokens in batches:
        first = linear_inputs(tokens, width, projected, weight_format, True, device=device)
        attention = attention_inputs(model, [20 + 3 * row for row in range(tokens)], device)
        last = linear_inputs(tokens, attended, width, weight_format, False, device=device)

        def layers(step, count, first=first, attention=attention, last=last):
            x, residual = first["x"], first["residual"]
            for _ in range(count):
                x, residual = step(bundle, first | {"x": x, "residual": residual}, attention, last)
            return torch.cat([x, residual])

        assert torch.equal(layers(one_call, 1), layers(three_calls, 1))
        if device == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                chained = layers(one_call, 30)
            graph.replay()
            assert torch.equal(chained, layers(three_calls, 30))


@pytest.mark.parametrize(
    ("op", "constants", "names"),
    [
        ("linear", {"width": 128, "outputs": 256, "norm": True}, {"few", "prepare", "fitted", "many"}),
        ("attention_decode", constants_of(TINY), {"attention"}),
    ],
    ids=["linear", "attention_decode"],
)
def test_a_dependent_kernel_loads_before_it_waits(op, constants, names, tmp_path):
    spec = write_spec(tmp_path, {op: {"with": constants, "sweep": {"dependent": True}}})
    options = ("--target", "sm_90a", "--ptx-only", "--emit", "ptx", "--emit-dir", tmp_path)
    commands.tilecast("build", spec, "-o", tmp_path / "chain.tcb", *options)
    for name in names:
        files = list(tmp_path.glob(f"*.{name}.sm_90a.ptx"))
        assert files
        for file in files:
            before, wait, _ = file.read_text().partition("griddepcontrol.wait")
            assert wait
            assert re.search("ld.global" if name == "prepare" else "cp.async", before), file.name


def test_tune_times_dependent_launch_between_real_neighbours(tmp_path):
    spec = write_spec(tmp_path, {"attention_layer": {"with": constants_of(TINY) | {"width": 128}}})
    commands.tilecast("tune", spec, "--device", "sim", "--target", "sm_90a", "--shape", "tokens=1", "--ptx-only")
    log = [json.loads(line) for line in (spec.with_suffix(".tuning") / "log.jsonl").read_text().splitlines()]
    timed = {record["candidate"]: record["source"] for record in log if record["status"] == "ok"}
    flags = ("true", "false")
    chains = [f"chain[early_attention={first}, early_output={second}]" for first in flags for second in flags]
    assert len({timed[name] for name in chains}) == 4
