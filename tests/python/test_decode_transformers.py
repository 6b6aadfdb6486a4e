"""Models of transformers decode with the kernels that `init` writes for them."""

import copy

import pytest
import torch
import yaml
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import commands
import tilecast

PAGE = 16
SIZES = {"vocab_size": 100, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 64}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.15, "pad_token_id": 0}
EXPERTS = {"num_local_experts": 2, "num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
HALF_ROTARY = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5}}
MODELS = {
    "minimax_m2": EXPERTS | HALF_ROTARY,
    "qwen3": {},
    "qwen3_moe": EXPERTS,
    "llama": {"attention_bias": True, "rms_norm_eps": 1e-2},
    "mistral": {"sliding_window": 50},
    "mixtral": EXPERTS,
    "qwen2": {"num_hidden_layers": 2, "use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1},
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 32},
    "gpt_oss": EXPERTS | {"num_hidden_layers": 2},
    "glm4_moe": {"use_qk_norm": True},
    "olmoe": EXPERTS | {"hidden_size": 128},
}
ON_THE_SIMULATOR = ("minimax_m2",)
PLAIN_EXPERTS = ("minimax_m2", "qwen3_moe", "mixtral", "olmoe")  # None shared, and no biases.


def init(config, folder, *options):
    (folder / "config.json").write_text(config.to_json_string())
    result = commands.tilecast("init", folder, *options)
    return yaml.safe_load(result.stdout)["kernels"], result.stderr


def built(kernels, folder):
    """As PTX alone, since assembling it would take most of a test."""
    is_hopper = not torch.cuda.is_available() or torch.cuda.get_device_capability() == (9, 0)
    spec, bundle = folder / "model.yaml", folder / "model.tcb"
    spec.write_text(yaml.safe_dump({"targets": ["sm_90a" if is_hopper else "sm_80"], "kernels": kernels}))
    commands.tilecast("build", spec, "-o", bundle, "--ptx-only")
    return tilecast.load(bundle)


def joined(modules, name):
    tensors = [getattr(module, name) for module in modules]
    return None if tensors[0] is None else torch.cat(tensors)


class Decoder:
    """Takes one token of each request at a time. The embedding, the last norm and a dense MLP's activation stay the
    model's. So do experts that are not plain, and all on the simulator, where they would take too long."""

    def __init__(self, model, folder, requests, tokens):
        kernels, _ = init(model.config, folder)
        self.model, self.position = model, 0
        kinds = getattr(model.config, "layer_types", None) or [""] * len(model.model.layers)
        slides = [kind == "sliding_attention" or "attention" not in kernels for kind in kinds]
        self.attentions = ["attention_window" if each else "attention" for each in slides]
        self.names = ["qkv", "attention_out", *self.attentions]
        if "gate_up" in kernels:
            self.names += ["gate_up", "down"]
        elif model.config.model_type in PLAIN_EXPERTS and model.device.type == "cuda":
            self.names += ["layer"]
            kernels["layer"]["with"] |= {"norm": True, "norm_epsilon": model.config.rms_norm_eps}
        self.fp32_gate = "layer" in self.names and kernels["layer"]["with"].get("gate_dtype") == "f32"
        self.bundle = built({name: kernels[name] for name in self.names}, folder)
        constants = kernels[self.attentions[0]]["with"]
        pages = requests * -(-tokens // PAGE)
        self.page_table = torch.randperm(pages, dtype=torch.int32, device=model.device).view(requests, -1)
        shape = (len(kinds), 2, pages, PAGE, constants["kv_heads"], constants["head_dim"])
        self.caches = torch.full(shape, torch.nan, dtype=model.dtype, device=model.device)
        angles = model.model.rotary_emb(self.caches, torch.arange(tokens, device=model.device)[None])
        self.cos_sin = torch.cat([each[0, :, : constants["rotary_dim"] // 2] for each in angles], 1)

    def attend(self, index, qkv):
        module = self.model.model.layers[index].self_attn
        positions = torch.full([len(qkv)], self.position, device=qkv.device)
        more = {"sinks": module.sinks.float()} if hasattr(module, "sinks") else {}
        if hasattr(module, "q_norm"):
            more |= {"q_weight": module.q_norm.weight, "k_weight": module.k_norm.weight}
        cache = (*self.caches[index], self.page_table, positions.int() + 1)
        return self.bundle[self.attentions[index]](qkv, *cache, positions, self.cos_sin, **more)

    def feed_forward(self, layer, x, residual):
        """Gives the result and the new residual."""
        mlp, front = layer.mlp, {"residual": residual, "norm_weight": layer.post_attention_layernorm.weight}
        if "gate_up" in self.names:
            both, residual = self.bundle.gate_up(x, joined((mlp.gate_proj, mlp.up_proj), "weight"), **front)
            gates, ups = both.chunk(2, 1)
            return self.bundle.down(mlp.act_fn(gates) * ups, mlp.down_proj.weight), residual
        if "layer" in self.names:
            gate = mlp.gate.weight.float() if self.fp32_gate else mlp.gate.weight
            front |= {"bias": mlp.e_score_correction_bias.float()} if hasattr(mlp, "e_score_correction_bias") else {}
            return self.bundle.layer(x, gate, mlp.experts.gate_up_proj, mlp.experts.down_proj, **front)
        result = mlp(layer.post_attention_layernorm(x + residual)[None])
        return (result[0] if isinstance(result, tuple) else result)[0], x + residual

    def step(self, tokens):
        x, residual = self.model.model.embed_tokens(tokens), None
        for index, layer in enumerate(self.model.model.layers):
            own = layer.self_attn
            w, bias = (joined((own.q_proj, own.k_proj, own.v_proj), name) for name in ("weight", "bias"))
            norm_weight = layer.input_layernorm.weight
            qkv, residual = self.bundle.qkv(x, w, bias=bias, norm_weight=norm_weight, residual=residual)
            x = self.bundle.attention_out(self.attend(index, qkv), own.o_proj.weight, bias=own.o_proj.bias)
            x, residual = self.feed_forward(layer, x, residual)
        self.position += 1
        return self.model.lm_head(self.model.model.norm(x + residual))


def assert_same_logits(model, tokens, folder):
    """They are no further from those in float32 than the model's own are."""
    exact = copy.deepcopy(model).float()(tokens).logits
    decoder = Decoder(model, folder, *tokens.shape)
    ours = torch.stack([decoder.step(column) for column in tokens.T], 1)
    error, own_error = (((logits - exact).norm(dim=2) / exact.norm(dim=2)) for logits in (ours, model(tokens).logits))
    assert error.mean() < 1.2 * own_error.mean() < 0.01
    assert error.max() < 3 * own_error.max()


@pytest.mark.parametrize(
    "model_type", [name if name in ON_THE_SIMULATOR else pytest.param(name, marks=pytest.mark.gpu) for name in MODELS]
)
def test_a_random_model_decodes_200_tokens(model_type, device, tmp_path):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **SIZES | MODELS[model_type])
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float16, experts_implementation="eager")
    for name, parameter in model.eval().requires_grad_(False).named_parameters():
        if "norm" in name or name.endswith("proj.bias"):
            parameter.add_(torch.randn_like(parameter) / 4)
    assert_same_logits(model.to(device), torch.randint(100, (1, 200), device=device), tmp_path)


def test_a_pretrained_model(device, tmp_path):
    """The simulator takes only its first layer."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    layers = {} if device == "cuda" else {"num_hidden_layers": 1}
    try:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float16, **layers)
        tokens = AutoTokenizer.from_pretrained(name)("The river ran past", return_tensors="pt").input_ids
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    assert_same_logits(model.requires_grad_(False).to(device), tokens.to(device), tmp_path)


@pytest.mark.parametrize("model_type", MODELS)
def test_init_gives_the_shapes_of_the_model_s_layers(model_type, tmp_path):
    config = AutoConfig.for_model(model_type, **SIZES | MODELS[model_type], dtype="bfloat16")
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config).model
    kernels = {name: entry["with"] for name, entry in init(config, tmp_path)[0].items()}
    own, mlp = model.layers[0].self_attn, model.layers[0].mlp
    matrices = {"qkv": joined((own.q_proj, own.k_proj, own.v_proj), "weight"), "attention_out": own.o_proj.weight}
    if not hasattr(config, "num_experts_per_tok"):
        matrices |= {"gate_up": joined((mlp.gate_proj, mlp.up_proj), "weight"), "down": mlp.down_proj.weight}
    for name, matrix in matrices.items():
        assert (kernels[name]["outputs"], kernels[name]["width"]) == matrix.shape
    assert kernels["qkv"].get("epsilon", 1e-6) == pytest.approx(config.rms_norm_eps)
    attention = kernels.get("attention_window") or kernels["attention"]
    assert attention.get("window", 0) == (getattr(config, "sliding_window", 0) or 0)
    assert attention["rotary_dim"] == 2 * len(model.rotary_emb.inv_freq)
    norm_size = len(own.q_norm.weight) if hasattr(own, "q_norm") else 0
    assert attention.get("qk_norm", "none") == {0: "none", 64: "head", 128: "layer"}[norm_size]


def test_init_gives_one_rank_s_share(tmp_path):
    blocks = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    config = AutoConfig.for_model("minimax_m2", rotary_dim=64, quantization_config=blocks)
    kernels, notes = init(config, tmp_path, "--tp", "4", "--set", "page=1", "--set", "cache_dtype=e4m3")
    expected = {"heads": 12, "kv_heads": 2, "head_dim": 128, "rotary_dim": 64, "page": 1, "cache_dtype": "e4m3"}
    assert kernels["attention"]["with"] == expected
    assert "spans the heads of all ranks" in notes
    assert kernels["qkv"]["with"] == {"width": 3072, "outputs": 2048, "weight_format": "fp8_block", "norm": True}
    assert init(config, tmp_path, "--ep", "16")[0]["attention"]["with"]["kv_heads"] == 1


@pytest.mark.parametrize(
    ("model_type", "keys", "kernel", "cause"),
    [
        ("deepseek_v3", {}, "attention", "latent (MLA)"),
        ("qwen3_next", {}, "attention", "is gated"),
        ("gemma2", {}, "attention", "does not know this model's attention"),
        ("llama", {"head_dim": 96}, "attention", "size of 96"),
        ("llama", {"rope_interleaved": True}, "attention", "does not rotate as GPT-NeoX"),
        ("llama", {"partial_rotary_factor": 0.5}, "attention", "--set rotary_share="),
        ("olmoe", {"clip_qkv": 8.0}, "attention", "clipped at 8"),
        ("qwen3", {"quantization_config": {"quant_method": "awq", "bits": 4}}, "qkv", "awq"),
    ],
)
def test_init_says_why_it_leaves_a_kernel_out(model_type, keys, kernel, cause, tmp_path):
    kernels, notes = init(AutoConfig.for_model(model_type, dtype="bfloat16", **keys), tmp_path)
    assert kernel not in kernels
    assert cause in notes
