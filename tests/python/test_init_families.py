"""`tilecast init` on families that only vLLM or SGLang run, on quantised models, and against the shipped specs."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tilecast import command

SPECS = Path(__file__).resolve().parents[2] / "specs"
SIZES = {"vocab_size": 100, "num_experts": 64, "num_experts_per_tok": 4}
GROUPS = {"n_group": 8, "topk_group": 2}
NOAUX = {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": True, "routed_scaling_factor": 2}
OPERATOR_DEFAULTS = {"has_bias": False, "groups": 1, "renormalize": True, "scale": 1}
FP8_BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
FP8_GROUPS = {"input_activations": {"type": "float", "num_bits": 8, "group_size": 128}}


def init(config, *options):
    words = [command.executable(), "init", "-", *options]
    result = subprocess.run(words, input=json.dumps(config), capture_output=True, text=True, check=True)
    kernels = yaml.safe_load(result.stdout)["kernels"]
    return {name: kernel["with"] for name, kernel in kernels.items()}, result.stderr


def model(name, **keys):
    return SIZES | ({"architectures": [name]} if name[0].isupper() else {"model_type": name}) | keys


# Scoring, bias, groups, renormalising and scale, as the engines' model files have them.
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (model("deepseek_v2", **NOAUX, **GROUPS), ("sigmoid", True, 8, True, 2)),
        (model("deepseek_vl_v2", language_config=model("deepseek_v2", **NOAUX)), ("sigmoid", True, 1, True, 2)),
        (model("DeepseekForCausalLM"), ("softmax", False, 1, False, 1)),
        (model("DeepseekV4ForCausalLM", model_type="new", **GROUPS), ("sqrt_softplus", True, 1, True, 1.5)),
        (model("sarvam_mla"), ("sigmoid", True, 1, True, 2.5)),
        (model("SarvamMoEForCausalLM", **GROUPS), ("sigmoid", True, 8, True, 2.5)),
        (model("step5", moe_router_scaling_factor=3), ("sigmoid", True, 1, True, 3)),
        (model("step3_text"), ("softmax", False, 1, False, 1)),
        (model("hunyuan_image_3_moe", n_group=False, routed_scaling_factor=False), ("softmax", False, 1, True, 1)),
        (model("interns1_pro", norm_topk_prob=True, router_n_groups=-1), ("softmax", False, 1, True, 1)),
        (model("bailing_moe", norm_topk_prob=False, n_group=0, topk_group=0), ("softmax", False, 1, False, 1)),
        (model("PanguUltraMoEForCausalLM", norm_topk_prob=True, route_scale=2.5), ("sigmoid", False, 1, True, 2.5)),
        (model("minicpm5_moe", topk_method="greedy"), ("sigmoid", True, 1, True, 3.66)),
        (model("MiniCPMForCausalLM"), ("softmax", False, 1, True, 1)),
        (model("ergo", moe_routed_scaling_factor=None), ("sigmoid", True, 1, True, 1)),
        (model("AliceAIForCausalLM"), ("sigmoid", True, 1, True, 1)),
        (model("GigaChat35ForCausalLM"), ("sigmoid", True, 1, True, 2.5)),
        (model("xing4_0"), ("sigmoid", True, 1, True, 2)),
        (model("minimax_m3_vl", text_config=model("minimax_m2")), ("sigmoid", True, 1, True, 2)),
        (model("deepseek_v3", n_group=None, topk_group=None), ("sigmoid", True, 1, True, 2.5)),
        ({"dim": 8, "moe": SIZES | {"num_expert_groups": 1, "routed_scale": 2}}, ("softmax", False, 1, True, 2)),
    ],
)
def test_routers(config, expected):
    route = OPERATOR_DEFAULTS | init(config)[0]["route"]
    assert (route["experts"], route["topk"]) == (64, 4)
    assert tuple(route[name] for name in ("scoring", "has_bias", "groups", "renormalize", "scale")) == expected


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (model("flint"), "has_bias"),
        (model("beam", **GROUPS), "scale"),
        (model("beam", routed_scaling_factor=1), "groups"),
        (model("kimi_linear"), "scale"),
        (model("bailing_moe", norm_topk_prob=True, moe_router_enable_expert_bias=True), "scoring"),
        (model("hunyuan_v1_moe", num_experts_per_tok=1), "renormalize"),
    ],
)
def test_what_implementations_dispute_must_be_set(config, name):
    kernels, notes = init(config)
    assert "route" not in kernels
    assert f"--set {name}=" in notes


@pytest.mark.parametrize(
    ("keys", "experts"), [({}, 320), ({"zero_expert_num": 8}, 72), ({"zero_expert_num": None}, 64)]
)
def test_zero_experts_are_routed_to(keys, experts):
    assert init(model("LongcatFlashForCausalLM", **keys))[0]["route"]["experts"] == experts


def test_image_tokens_get_their_own_bias():
    kernels, _ = init(model("deepseek_v41", vision_config={"num_hidden_layers": 2}))
    assert kernels["route_images"] == kernels["route"] | {"has_image_bias": True}
    assert "route_images" not in init(model("deepseek_v41"))[0]
    assert "route_images" not in init(model("deepseek_v3", vision_config={"num_hidden_layers": 2}))[0]


@pytest.mark.parametrize(
    ("quantization", "added"),
    [
        (FP8_BLOCKS, {"quantize": True}),
        (FP8_BLOCKS | {"scale_fmt": "ue8m0"}, {"quantize": True, "scale_format": "ue8m0"}),
        ({"config_groups": {"group_0": FP8_GROUPS}}, {"quantize": True}),
        ({"config_groups": {"group_0": FP8_GROUPS, "group_1": {"weights": {"num_bits": 4}}}}, {}),
        (FP8_BLOCKS | {"weight_block_size": [1, 32]}, {}),
        ({"quant_method": "fp8", "activation_scheme": "static"}, {}),
    ],
)
def test_fp8_blocks_set_quantize(quantization, added):
    config = model("qwen3_moe", quantization_config=quantization)
    kernels, notes = init(config)
    assert kernels["route_align"] == kernels["route"] | added
    assert ("does not quantize" in notes) == (not added)
    assert init(config, "--set", "quantize=false")[0]["route_align"] == kernels["route"]


def test_fp4_experts_in_an_fp8_model_are_not_quantized_for():
    kernels, _ = init(model("deepseek_v4", expert_dtype="fp4", quantization_config=FP8_BLOCKS))
    assert "quantize" not in kernels["route_align"]


@pytest.mark.parametrize(
    ("model_type", "formats"),
    [("deepseek_v32", "fp8"), ("glm_moe_dsa", "fp8"), ("hy_v4", "fp8"), ("deepseek_v4", ["fp4", "fp8"])],
)
def test_the_engines_fix_the_indexer_s_cache(model_type, formats):
    kernels, _ = init({"model_type": model_type, "quantization_config": {"scale_fmt": "float"}})
    for name in ("index_store", "index_score"):
        assert (kernels[name]["cache_format"], kernels[name]["scale_format"]) == (formats, "ue8m0")


@pytest.mark.parametrize(
    ("model_type", "spec"),
    [("deepseek_v3", "deepseek-v3"), ("deepseek_v32", "deepseek-v3.2"), ("minimax_m2", "minimax-m2")],
)
def test_a_shipped_model_gets_the_shipped_constants(model_type, spec):
    kernels, _ = init({"model_type": model_type})
    shipped = yaml.safe_load((SPECS / f"{spec}.yaml").read_text().replace("1e-20", "1.0e-20"))["kernels"]
    assert kernels.keys() == shipped.keys()
    defaults = {"head_dim": 128, "page_size": 64}
    for name, constants in kernels.items():
        assert defaults | constants == defaults | shipped[name]["with"]


QWEN = model("qwen3_moe", hidden_size=2048, moe_intermediate_size=768, hidden_act="silu", torch_dtype="bfloat16")
MINIMAX = {"model_type": "minimax_m2", "hidden_size": 3072, "intermediate_size": 1536, "hidden_act": "silu"}
MINIMAX["quantization_config"] = FP8_BLOCKS


def compressed(inputs=FP8_GROUPS, **weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": inputs | {"weights": weights}}}


def packed(inputs=None, packing="pack-quantized", **weights):
    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32, "actorder": None} | weights
    return compressed(inputs or {"input_activations": None}, **weights) | {"format": packing}


GPT_OSS = {"model_type": "gpt_oss", "hidden_size": 2880, "intermediate_size": 2880, "swiglu_limit": 7.0}
GPT_OSS["quantization_config"] = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}
DEEPSEEK_V4 = {"model_type": "deepseek_v4", "hidden_size": 4096, "moe_intermediate_size": 2048, "hidden_act": "silu"}
DEEPSEEK_V4 |= {"expert_dtype": "fp4", "quantization_config": FP8_BLOCKS, "torch_dtype": "bfloat16"}
KIMI = {"model_type": "kimi_k2", "hidden_size": 7168, "moe_intermediate_size": 2048, "hidden_act": "silu", "n_group": 1}
KIMI |= {"topk_group": 1, "n_routed_experts": 384, "routed_scaling_factor": 2.827, "scoring_func": "sigmoid"}
KIMI["quantization_config"] = packed(symmetric=True) | {"ignore": ["re:.*self_attn.*", "re:.*shared_experts.*"]}


def test_ranks_divide_the_layer():
    kernels, notes = init(QWEN, "--tp", "2", "--ep", "4")
    layer = kernels["layer"]
    assert (layer["experts"], layer["local_experts"], layer["intermediate"], notes) == (64, 16, 384, "")
    assert kernels["experts"] == {"experts": 16, "topk": 4, "width": 2048, "intermediate": 384}
    assert init(QWEN, "--ep", "5", "--set", "local_experts=13")[0]["experts"]["experts"] == 13


@pytest.mark.parametrize(
    ("quantization", "weight_format"),
    [
        (None, "plain"),
        (FP8_BLOCKS | {"modules_to_not_convert": ["gate", "model.layers.0.mlp.shared_experts"]}, "fp8_block"),
        (compressed(type="float", num_bits=8, strategy="block", block_structure=[128, 128]), "fp8_block"),
        (compressed(type="float", num_bits=8, strategy="channel"), "fp8_channel"),
        (packed(actorder="weight", group_size=128), "int4"),
        (packed(packing="mxfp4-pack-quantized", type="float"), "mxfp4"),
        (FP8_BLOCKS | {"store_dtype": "mxfp4"}, "mxfp4"),
    ],
)
def test_weight_formats(quantization, weight_format):
    assert init(QWEN | {"quantization_config": quantization})[0]["layer"]["weight_format"] == weight_format


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "", "weights are awq with 4 bits"),
        ({"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}, "", "weights are NVFP4"),
        ({"quantization_config": {"quant_method": "new\nkernels: 1"}}, "", 'weights are "new'),
        ({"quantization": {"bits": 4, "group_size": 64}}, "", "weights are integer with 4 bits"),
        ({"quantization_config": {"quant_method": "fp8"}}, "", "weights are fp8, in a scheme"),
        ({"quantization_config": FP8_BLOCKS | {"weight_block_size": [1, 128]}}, "", "weights are fp8, in a scheme"),
        ({"quantization_config": FP8_BLOCKS | {"moe_quant_algo": "NVFP4"}, "expert_dtype": "fp4"}, "", "are NVFP4"),
        ({"quantization_config": packed(symmetric=False)}, "", "have zero points"),
        ({"quantization_config": packed(actorder="group")}, "", "another order of columns"),
        ({"quantization_config": packed(actorder=True)}, "", "another order of columns"),
        ({"quantization_config": packed(FP8_GROUPS)}, "", "take quantised inputs"),
        ({"quantization_config": packed(strategy="channel", group_size=None)}, "", "no scale for each 32"),
        ({"quantization_config": packed(None, "nvfp4-pack-quantized", group_size=16)}, "", "no scale for each 32"),
        ({"quantization_config": packed(packing="marlin-24")}, "", "with 4 bits"),
        ({"quantization_config": packed() | {"transform_config": {"config_groups": {"v": {}}}}}, "", "transformed"),
        ({"quantization_config": packed(group_size=128)}, "--tp 4", "would cut its groups of 128"),
        ({"quantization_config": compressed(type="int", num_bits=8, strategy="channel")}, "", "with 8 bits"),
        ({"quantization_config": compressed({}, type="float", num_bits=8, strategy="channel")}, "", "with 8 bits"),
        ({"quantization_config": FP8_BLOCKS | {"ignored_layers": ["layers.1.mlp.experts"]}}, "", "some experts"),
        ({"quantization_config": FP8_BLOCKS}, "--tp 4", "192 rows of an expert would cut its FP8 blocks"),
        ({"hidden_act": "relu"}, "", "no activation of moe_experts for relu"),
        ({"hidden_act": None}, "", "--set activation="),
        ({"swiglu_limit": 7}, "", "clamps to 7"),
        ({"torch_dtype": "float32"}, "", "dtype is float32"),
        ({"torch_dtype": None}, "", "--set dtype="),
        ({"moe_latent_size": 512}, "", "projection of the token"),
        ({"moe_intermediate_size": [768, 512]}, "", "differs between layers"),
        ({"hidden_size": 2000}, "", "width of 2000"),
        ({}, "--tp 5", "each of 5 ranks"),
        ({}, "--ep 5", "64 experts do not form 5 equal parts"),
    ],
)
def test_a_layer_that_cannot_be_served_is_refused_by_name(keys, options, cause):
    kernels, notes = init(QWEN | keys, *options.split())
    assert "route" in kernels
    assert not {"layer", "experts"} & kernels.keys()
    assert cause in notes


@pytest.mark.parametrize(
    ("spec", "config"),
    [
        ("minimax-m2-tp4", MINIMAX),
        ("minimax-m2-ep8", MINIMAX),
        ("qwen3-30b-a3b-tp4", QWEN | {"num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": True}),
        ("gpt-oss-120b-tp4", GPT_OSS),
        ("deepseek-v4-flash-tp4", DEEPSEEK_V4),
        ("kimi-k2.5-tp8", {"model_type": "kimi_k25", "dtype": "bfloat16", "text_config": KIMI}),
    ],
)
def test_a_shipped_rank_gets_the_shipped_layer(spec, config):
    kernels, _ = init(config, f"--{spec[-3:-1]}", spec[-1])
    defaults = {"dtype": "bf16", "weight_format": "plain", "group_size": 32, "activation": "silu"}
    for name, shipped in yaml.safe_load((SPECS / f"{spec}.yaml").read_text())["kernels"].items():
        assert defaults | kernels[name] == defaults | shipped["with"]
