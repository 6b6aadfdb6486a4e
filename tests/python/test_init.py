"""`tilecast init` on configs that transformers writes, against the MoE blocks that it builds from them."""

import dataclasses
import importlib
import inspect
import json
import math
import re
import subprocess

import pytest
import torch
import yaml
from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from tilecast import command

EXPERTS, TOPK, TOKENS = 16, 3, 32
# Unlike any default, so that a key which is read wrongly, or read though the model ignores it, shows.
SETTINGS = {
    r"(n_routed|num_local|num|moe_num)_experts|hidden_size": EXPERTS,
    r"num_experts_per_tok(en)?|moe_top_?k|moe_k": TOPK,
    r"\w*intermediate_size\w*|expert_ffn_hidden_size|share_expert_dim": 7,
    r"n_shared_experts": 1,
    r"n_group|num_expert_group": 4,
    r"topk_group": 2,
    r"(moe_)?route[dr]_scaling_factor|route_scale": 1.75,
    r"zero_expert_num": 0,
    r"vocab_size": 100,
}
FLIPPED = ("norm_topk_prob", "moe_renormalize", "use_expert_bias")
MODEL_TYPES = """
    afmoe axk1 axk2 cohere2_moe deepseek_ocr2_text deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 dots1 ernie4_5_moe
    exaone_moe flex_olmo glm4_moe glm4_moe_lite glm4v_moe_text glm5_next_text glm_moe_dsa gpt_oss granitemoe
    granitemoe_swa granitemoehybrid granitemoeshared hunyuan_v1_moe hy_v3 hy_v4 jamba kimi_linear laguna lfm2_moe
    longcat_flash mellum mimo_v2_flash minimax minimax_m2 minimax_m3_vl_text mixtral nemotron_h olmoe qwen2_moe
    qwen3_5_moe_text qwen3_moe qwen3_next qwen3_omni_moe_text qwen3_vl_moe_text qwen4_exp_text solar_open step3p5
"""
# Here transformers ignores norm_topk_prob, and the engines obey it.
DISPUTED = {"cohere2_moe", "deepseek_v2", "deepseek_v4"}
SCORES = {
    "softmax": lambda logits: logits.softmax(-1),
    "sigmoid": torch.sigmoid,
    "sqrt_softplus": lambda logits: torch.nn.functional.softplus(logits).sqrt(),
}


def init(config, folder, *options):
    text = json.dumps(config) if isinstance(config, dict) else config.to_json_string()
    (folder / "config.json").write_text(text)
    words = [command.executable(), "init", folder, *options]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    return yaml.safe_load(result.stdout)["kernels"], result.stderr


def small_config(model_type, flip):
    config = AutoConfig.for_model(model_type)
    for key, default in config.to_dict().items():
        for pattern, value in SETTINGS.items():
            if re.fullmatch(pattern, key):
                setattr(config, key, value)
        if flip and key in FLIPPED:
            setattr(config, key, not default)
    if flip and hasattr(config, "topk_method"):
        config.topk_method = "group_limited_greedy"
    elif hasattr(config, "topk_method") or model_type == "axk2":
        config.n_group = config.topk_group = None
    config.num_attention_heads = config.num_key_value_heads = 1
    return config


def new_block(config):
    module = importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))
    blocks = [
        each
        for name, each in vars(module).items()
        if inspect.isclass(each)
        and issubclass(each, torch.nn.Module)
        and "Talker" not in name
        and "experts" in each.__init__.__code__.co_names
    ]
    layer = [config.num_hidden_layers - 1] if "layer_idx" in inspect.signature(blocks[0]).parameters else []
    return blocks[0](config, *layer).eval().requires_grad_(False)


def moe_block(config):
    """The model's block, arranged so that its input is the logits and its output each expert's weight."""
    block = new_block(config)
    block.experts.forward = lambda hidden, ids, weights: torch.zeros_like(hidden).scatter(1, ids, weights)
    block.post_mlp_layernorm = torch.nn.Identity()  # One family normalises the output.
    bias = torch.randn(EXPERTS) / 4
    for name, tensor in block.state_dict().items():
        tensor.zero_()
        if tensor.shape == (EXPERTS, EXPERTS):
            tensor.copy_(torch.eye(EXPERTS))
        elif re.search("correction_bias|expert_bias", name):
            tensor.copy_(bias)
    return block, bias


def route(logits, bias, topk, scoring, has_bias=False, groups=1, topk_groups=1, renormalize=True, scale=1, **rest):
    scores = SCORES[scoring](logits)
    keys = (scores + bias if has_bias else scores).view(TOKENS, groups, -1)
    dropped = keys.topk(2 if has_bias else 1).values.sum(-1).argsort(descending=True)[:, topk_groups:]
    keys = keys.scatter(1, dropped[..., None].expand(-1, -1, keys.shape[-1]), -torch.inf)
    weights = scores * torch.zeros_like(scores).scatter(1, keys.flatten(1).topk(topk).indices, 1)
    return scale * (weights / (weights.sum(-1, keepdim=True) + rest.get("epsilon", 0)) if renormalize else weights)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("model_type", MODEL_TYPES.split())
def test_the_spec_routes_as_the_model_does(model_type, flip, tmp_path):
    torch.manual_seed(0)
    config = small_config(model_type, flip)
    kernels, notes = init(config, tmp_path)
    if flip and model_type in DISPUTED:
        assert "route" not in kernels
        assert "by norm_topk_prob" in notes
        kernels, notes = init(config, tmp_path, "--set", f"renormalize={not config.norm_topk_prob}")
    block, bias = moe_block(config)
    logits = torch.randn(TOKENS, EXPERTS)
    expected = block(logits[None])
    expected = expected[0] if isinstance(expected, tuple) else expected
    torch.testing.assert_close(route(logits, bias, **kernels["route"]["with"]), expected.view(TOKENS, EXPERTS))
    assert kernels["route_align"]["with"] == kernels["route"]["with"]
    assert kernels["align"]["with"] == {"experts": EXPERTS}
    assert ("route_hash" in kernels) == (model_type == "deepseek_v4")
    assert "left out route" not in notes


# Their experts are not known: the engines read other keys for them, or they are no ordinary gated ones.
WITHOUT_LAYER = {"axk2", "ernie4_5_moe", "hunyuan_v1_moe", "kimi_linear", "longcat_flash"}


def expert_output(row, w13, w2, activation, limit=math.inf, alpha=1, beta=0, **_):
    """As docs/moe-layer.md has it."""
    first = w13 @ row
    if activation == "relu2_no_mul":
        return w2 @ first.relu().square()
    gate, up = (first[::2], first[1::2]) if activation == "swigluoai" else first.chunk(2)
    alpha, beta = (1.702, 1) if activation == "swigluoai" else (alpha, beta)
    up = up.clamp(-limit, limit) + beta
    if activation == "swiglustep":
        return w2 @ (torch.nn.functional.silu(gate).clamp(max=limit) * up)
    gate = gate.clamp(max=limit)
    return w2 @ (gate * (alpha * gate).sigmoid() * up)


@pytest.mark.parametrize("model_type", MODEL_TYPES.split())
def test_the_layer_has_the_model_s_experts(model_type, tmp_path):
    torch.manual_seed(0)
    config = small_config(model_type, flip=False)
    config.hidden_size, config.intermediate_size, config.dtype = 32, 96, "float16"
    if "moe_intermediate_size" in config.to_dict():
        config.moe_intermediate_size = 64
    kernels, notes = init(config, tmp_path)
    if model_type in WITHOUT_LAYER:
        assert "layer" not in kernels
        assert "--set expert_size=" in notes
        return
    constants, experts = kernels["layer"]["with"], new_block(config).experts
    assert constants.items() >= (kernels["route"]["with"] | kernels["experts"]["with"] | {"dtype": "f16"}).items()
    assert constants.get("expert_bias", False) == hasattr(experts, "down_proj_bias")
    for name, parameter in experts.named_parameters():
        parameter.normal_(0, 0 if "bias" in name else 2)  # Large enough to be clamped.
    w13, w2 = (experts.up_proj if model_type == "nemotron_h" else experts.gate_up_proj)[1], experts.down_proj[1]
    w13, w2 = (w13.T, w2.T) if model_type == "gpt_oss" else (w13, w2)
    assert w2.shape == (constants["width"], constants["intermediate"])
    row = torch.randn(32)
    expected = experts(row[None], torch.tensor([[1]]), torch.ones(1, 1))[0]
    torch.testing.assert_close(expert_output(row, w13, w2, **constants), expected, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("model_type", [*MODEL_TYPES.split(), "aria_text", "dbrx", "jetmoe", "llama4_text", "mistral4"])
def test_a_key_that_is_left_out_has_its_class_s_default(model_type, tmp_path):
    settings = ["--set", "scale=2.446"] if model_type == "kimi_linear" else []  # The engines' class has another.
    expected, _ = init(AutoConfig.for_model(model_type), tmp_path, *settings, "--set", "width=none")
    assert init({"model_type": model_type}, tmp_path, *settings)[0] == expected
    if architecture := MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(model_type):
        assert init({"model_type": "new", "architectures": [architecture]}, tmp_path, *settings)[0] == expected


def test_every_language_model_with_experts_is_known(tmp_path):
    checked = []
    for model_type, config_class in CONFIG_MAPPING.items():
        fields = {field.name for field in dataclasses.fields(config_class)}
        if "vocab_size" in fields and fields & {"num_experts", "num_local_experts", "n_routed_experts"}:
            _, notes = init({"model_type": model_type, "vocab_size": 9, "num_experts": 16, "moe_k": 2}, tmp_path)
            assert "is unknown" not in notes
            checked.append(model_type)
    assert len(checked) > 50


@pytest.mark.parametrize(
    ("model_type", "experts", "scoring"),
    [
        ("llama4", 16, "sigmoid"),
        ("qwen3_5_moe", 256, "softmax"),
        ("step3p7", 288, "sigmoid"),
        ("kimi_k25", 256, "sigmoid"),
        ("dbrx", 4, "softmax"),
    ],
)
def test_nested_configs(model_type, experts, scoring, tmp_path):
    kernels, notes = init(AutoConfig.for_model(model_type), tmp_path)
    assert (kernels["route"]["with"]["experts"], kernels["route"]["with"]["scoring"]) == (experts, scoring)
    assert all(re.search("left out (layer, experts|attention):", note) for note in notes.splitlines())


@pytest.mark.parametrize("model_type", ["gpt2", "llama", "qwen3", "gemma3", "gemma4", "mamba2"])
def test_dense_models_get_no_routing(model_type, tmp_path):
    config = AutoConfig.for_model(model_type)
    kernels, notes = init(config, tmp_path)
    assert list(kernels) == ["mask", "sample"]
    assert all("left out attention" in note for note in notes.splitlines())
    assert kernels["sample"]["with"]["vocab"] == config.get_text_config().vocab_size


def test_the_indexer_comes_from_its_keys(tmp_path):
    indexer = {"index_n_heads": 16, "index_head_dim": 64, "index_topk": 100}
    blocks = {"candidate_topk_blocks": 50, "candidate_block_size": 4}
    config = PreTrainedConfig(vocab_size=100, **indexer, **blocks)
    kernels, notes = init(config, tmp_path)
    assert "index_store" not in kernels
    assert "--set cache_format=" in notes
    kernels, _ = init(config, tmp_path, "--set", "cache_format=bf16")
    expected = {"heads": 16, "head_dim": 64, "topk": 100, "candidates": 50, "block_size": 4}
    for name in ("publish", "select"):
        assert kernels[f"index_{name}"]["with"] == expected
    expected["cache_format"] = "bf16"
    for name in ("store", "score", "score_candidates"):
        assert kernels[f"index_{name}"]["with"] == expected
    assert kernels["index_score_live"]["with"] == expected | {"fill_tail": False}
    assert kernels["index_layer"]["with"] == expected | {"has_candidates": True}

    kernels, _ = init(AutoConfig.for_model("deepseek_v32"), tmp_path)
    assert "index_publish" not in kernels
    assert kernels["index_layer"]["with"] == kernels["index_score"]["with"]
    assert kernels["index_score"]["with"].items() >= {"heads": 64, "topk": 2048, "cache_format": "fp8"}.items()


def test_serving_choices_shape_the_sampler(tmp_path):
    choices = "--set", "draft_tokens=3", "--set", "top_logprobs=5", "--set", "token_limits=true"
    kernels, _ = init({"model_type": "llama", "vocab_size": 99}, tmp_path, *choices)
    assert kernels["sample"]["with"] == {"vocab": 99, "top": 5}
    assert kernels["verify"]["with"] == {"vocab": 99, "top": 5, "steps": 3}
    assert (kernels["limits"]["op"], kernels["limits"]["with"]) == ("token_mask", {"vocab": 99})
