"""The shipped specs' routers against those of the transformers package."""

import importlib

import pytest
import torch

import tilecast
import tilecast.moe

HIDDEN, TOKENS, VOCAB = 32, 48, 100
NAMES = ("num_local_experts", "num_experts_per_tok", "routed_scaling_factor", "n_group", "topk_group")

# The spec, the package's folder and router, and the values of NAMES that the model's config.json has.
FAMILIES = [
    ("minimax-m2", "minimax_m2", "MiniMaxM2TopKRouter", (256, 8)),
    ("deepseek-v3", "deepseek_v3", "DeepseekV3TopkRouter", (256, 8, 2.5, 8, 4)),
    ("deepseek-v3.2", "deepseek_v32", "DeepseekV32TopkRouter", (256, 8, 2.5, 8, 4)),
    ("deepseek-v4-flash", "deepseek_v4", "DeepseekV4TopKRouter", (256, 6, 1.5)),
    ("deepseek-v4-flash", "deepseek_v4", "DeepseekV4HashRouter", (256, 6, 1.5)),
    ("deepseek-v4.1", "deepseek_v4", "DeepseekV4TopKRouter", (384, 6, 1.5)),
    ("kimi-k2", "deepseek_v3", "DeepseekV3TopkRouter", (384, 8, 2.827, 1, 1)),
    ("glm-4.5", "glm4_moe", "Glm4MoeTopkRouter", (160, 8, 2.5, 1, 1)),
    ("step-3.7-flash", "step3p7", "Step3p7TopKRouter", (288, 8)),
    ("qwen3-30b-a3b", "qwen3_moe", "Qwen3MoeTopKRouter", (128, 8)),
    ("qwen3.5-397b", "qwen3_5_moe", "Qwen3_5MoeTopKRouter", (512, 10)),
    ("gpt-oss-120b", "gpt_oss", "GptOssTopKRouter", (128, 4)),
    ("mixtral", "mixtral", "MixtralTopKRouter", (8, 2)),
    ("llama-4-scout", "llama4", "Llama4Router", (16, 1)),
]


def make_router(folder, name, values, device):
    settings = dict(zip(NAMES, values, strict=False)) | {"num_experts": values[0], "hidden_size": HIDDEN}
    settings |= {"norm_topk_prob": True, "scoring_func": "sqrtsoftplus", "vocab_size": VOCAB}
    module = importlib.import_module(f"transformers.models.{folder}.modeling_{folder}")
    router = getattr(module, name)(type("Config", (), settings)).requires_grad_(False)
    router.weight.normal_(0, 0.3)
    if hasattr(router, "e_score_correction_bias"):
        router.e_score_correction_bias.normal_(0, 0.1)
    if hasattr(router, "tid2eid"):
        router.tid2eid.copy_(torch.rand(VOCAB, values[0]).topk(values[1]).indices)
    return router.to(device)


def shipped_router(spec, kernel, request):
    """Builds only this kernel of a shipped spec, for fp32 logits."""
    import yaml

    entry = yaml.safe_load((request.config.rootpath / "specs" / f"{spec}.yaml").read_text())["kernels"][kernel]
    return tilecast.kernel(entry["op"], **entry["with"] | {"dtype": torch.float32})


def dense(weights, ids, experts):
    return weights.new_zeros(len(weights), experts).scatter_(1, ids.long(), weights)


@pytest.mark.parametrize(("spec", "folder", "name", "values"), FAMILIES, ids=[f"{f[0]}-{f[2]}" for f in FAMILIES])
def test_routing_agrees_with_the_family(spec, folder, name, values, device, request):
    torch.manual_seed(0)
    router = make_router(folder, name, values, device)
    hidden = torch.randn(TOKENS, HIDDEN, device=device)
    inputs, kernel = {}, "route"
    if folder == "llama4":
        expected, logits = router(hidden)
    else:
        if folder == "minimax_m2":
            inputs = {"bias": torch.randn(values[0], device=device) / 10}
        elif hasattr(router, "tid2eid"):
            inputs, kernel = {"token_ids": torch.randint(VOCAB, (TOKENS,), device=device)}, "route_hash"
        logits, weights, ids = router(hidden, *inputs.values())
        expected = dense(weights, ids, values[0])
    if hasattr(router, "e_score_correction_bias"):
        inputs["bias"] = router.e_score_correction_bias
    if hasattr(router, "tid2eid"):
        inputs["table"] = router.tid2eid
    if folder == "step3p7":
        inputs["scale"] = 1.0  # The model scales the experts' output instead.

    weights, ids = shipped_router(spec, kernel, request)(logits, **inputs)
    torch.testing.assert_close(dense(weights, ids, values[0]), expected, rtol=2e-5, atol=0)


def test_a_small_minimax_gives_the_same_logits(device):
    from transformers import MiniMaxM2Config, MiniMaxM2ForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = MiniMaxM2Config(vocab_size=VOCAB, num_hidden_layers=2, head_dim=32, initializer_range=0.2, **sizes)
    model = MiniMaxM2ForCausalLM(config).to(device).eval().requires_grad_(False)
    assert (config.num_local_experts, config.num_experts_per_tok) == (256, 8)
    for layer in model.model.layers:
        layer.mlp.e_score_correction_bias.normal_(0, 0.1)
    prompt = torch.randint(VOCAB, (2, 12), device=device)
    expected = model(prompt).logits

    def logits_with(keep_bias):
        for layer in model.model.layers:

            def forward(hidden, bias, gate=layer.mlp.gate):
                logits = torch.nn.functional.linear(hidden, gate.weight)
                return logits, *tilecast.moe.route(logits, 8, "sigmoid", bias * keep_bias, id_dtype=torch.int64)

            layer.mlp.gate.forward = forward
        return model(prompt).logits

    torch.testing.assert_close(logits_with(keep_bias=True), expected, rtol=1e-4, atol=1e-4)
    assert not torch.allclose(logits_with(keep_bias=False), expected, rtol=1e-2, atol=1e-2)
