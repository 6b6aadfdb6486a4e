"""Small random models in transformers, with the `moe_layer` that `init` writes in place of their MoE blocks."""

import copy

import pytest
import torch
import yaml
from transformers import AutoConfig, AutoModelForCausalLM

import commands
import tilecast

VOCAB, EXPERTS = 100, 16
SIZES = {
    "vocab_size": VOCAB,
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 3,
    "initializer_range": 0.1,
}
MODELS = {
    "minimax_m2": {"num_local_experts": EXPERTS, "intermediate_size": 64, "head_dim": 32},
    "qwen3_moe": {"num_experts": EXPERTS, "moe_intermediate_size": 64, "norm_topk_prob": True},
    "deepseek_v3": {
        "n_routed_experts": EXPERTS,
        "moe_intermediate_size": 64,
        "n_group": 4,
        "topk_group": 2,
        "first_k_dense_replace": 0,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
    },
}


def layer_for(config, folder):
    (folder / "config.json").write_text(config.to_json_string())
    constants = yaml.safe_load(commands.tilecast("init", folder).stdout)["kernels"]["layer"]["with"]
    return tilecast.kernel("moe_layer", **constants), constants.get("gate_dtype") == "f32"


def swap_in(layer, block, fp32_gate):
    """Shared experts stay the model's."""
    bias = getattr(block, "e_score_correction_bias", getattr(block.gate, "e_score_correction_bias", None))
    routing = {} if bias is None else {"bias": bias.float()}
    gate = block.gate.weight.float() if fp32_gate else block.gate.weight
    shared = getattr(block, "shared_experts", torch.zeros_like)

    def forward(hidden):
        output = layer(hidden.flatten(0, 1), gate, block.experts.gate_up_proj, block.experts.down_proj, **routing)
        return output.view(hidden.shape) + shared(hidden)

    block.forward = forward


# Each model builds a layer of its own, which takes several seconds.
@pytest.mark.parametrize(
    "model_type", ["minimax_m2", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("qwen3_moe", "deepseek_v3"))]
)
def test_the_logits_are_the_model_s_within_rounding(model_type, device, tmp_path):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **SIZES, **MODELS[model_type])
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float16, experts_implementation="eager")
    model = model.eval().requires_grad_(False)
    for name, buffer in model.named_buffers():
        if "correction_bias" in name:
            buffer.normal_(0, 0.1)
    prompt = torch.randint(VOCAB, (1, 5)).to(device)
    model = model.to(device)
    exact = copy.deepcopy(model).float()(prompt).logits

    def error():
        return (model(prompt).logits - exact).norm() / exact.norm()

    own_error = error()
    layer, fp32_gate = layer_for(model.config, tmp_path)
    for each in model.model.layers:
        swap_in(layer, each.mlp, fp32_gate)
    assert error() < 1.5 * own_error < 0.01

    model.model.layers[1].mlp.experts.down_proj.mul_(0.8)
    assert error() > 5 * own_error
