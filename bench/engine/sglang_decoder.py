"""Decoder layers of real models in SGLang's own runner and CUDA graphs, with more and more of them in tilecast."""

import os
from typing import Any
from unittest import mock

import torch

from bench.engine import report
from bench.engine.sglang_model import Model
from tilecast.engines.check import microseconds

Tensor = torch.Tensor

BATCHES = (1, 8, 32)
PADDED_BATCH = 5  # It runs in the graph for 8.
CONTEXT = 512
DEPTH = 8  # The weights of these layers are several times the size of L2.
VOCAB = 1024  # So small that a step is little but its layers.
_MOST_ERROR = 0.1  # Of the median row's logits. A near tie between two experts may change any one row.

_COMMON = {"head_dim": 128, "rms_norm_eps": 1e-6, "rope_theta": 1e6, "max_position_embeddings": 40960}
_COMMON |= {"num_hidden_layers": DEPTH, "vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 1}
_FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
MODELS: dict[str, dict[str, Any]] = {
    "minimax-m2": {  # One rank of four.
        "architectures": ["MiniMaxM2ForCausalLM"],
        "model_type": "minimax_m2",
        "hidden_size": 3072,
        "num_attention_heads": 12,
        "num_key_value_heads": 2,
        "rotary_dim": 64,
        "use_qk_norm": True,
        "intermediate_size": 384,
        "num_local_experts": 256,
        "num_experts_per_tok": 8,
        "scoring_func": "sigmoid",
        "use_routing_bias": True,
        "quantization_config": _FP8,
    },
    "qwen3-30b-a3b": {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "hidden_size": 2048,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "moe_intermediate_size": 768,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
    },
    "qwen3-8b": {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "intermediate_size": 12288,
    },
}


def measure(name: str) -> tuple[str, bool]:
    """Gives Markdown, and whether the graphs' logits and the self-check show no true difference."""
    os.environ.update(TILECAST_KERNELS="moe,attention,linear", TILECAST_CHECK="1")
    settings: dict[str, Any] = {
        "context_length": 8192,
        "max_running_requests": BATCHES[-1],
        "max_total_tokens": 2 * BATCHES[-1] * CONTEXT,
    }
    settings |= {"cuda_graph_bs_decode": list(BATCHES), "disable_prefill_cuda_graph": True}
    model = Model(_COMMON | MODELS[name] | {"dtype": "bfloat16"}, **settings)
    runner, session = model.runner, model.runner.tilecast
    check, session.check = session.check, None
    for layer in range(DEPTH):
        for buffer in runner.token_to_kv_pool.get_kv_buffer(layer):
            buffer.normal_()

    variants = {"With moe, attention and linear": _replay(model)}  # The runner has captured this one.
    session.serves_attention = False
    if "num_experts_per_tok" in MODELS[name]:
        runner.recapture_decode_cuda_graph()
        variants["With moe"] = _replay(model)
    session.enabled = False
    runner.recapture_decode_cuda_graph()
    variants["SGLang"] = _replay(model)
    rows, theirs = [], variants["SGLang"][1]
    for title, (times, logits) in reversed(variants.items()):
        errors = (logits - theirs).norm(dim=1) / theirs.norm(dim=1)
        rows.append(
            [title, *(f"{time / DEPTH:.1f}" for time in times), f"{errors.median():.4f}", f"{errors.max():.4f}"]
        )
    is_right = bool(errors.isfinite().all() and errors.median() < _MOST_ERROR)

    runner.decode_cuda_graph_runner = None
    session.enabled, session.serves_attention, session.check = True, True, check
    for size in BATCHES:
        _step(model, size)
    is_right &= not any(tally.different for tally in check.tallies.values()) and not session.declined
    title = f"A layer of {name} on {torch.cuda.get_device_name()}, µs"
    table = report.table([title, *BATCHES, "Median error", "Largest"], rows)
    return f"{table}\n\n```\n{session.describe()}\n{check.describe()}\n```", is_right


def _replay(model: Model) -> tuple[list[float], Tensor]:
    """The time of each graph, and the logits of all their rows."""
    times, logits = [], [_step(model, PADDED_BATCH)]
    graphs = {key.size: graph for key, graph in model.runner.decode_cuda_graph_runner.backend._graphs.items()}
    for size in BATCHES:
        logits.append(_step(model, size))
        times.append(microseconds(graphs[size].replay))
    return times, torch.cat(logits)


def _step(model: Model, size: int) -> Tensor:
    """The prompts only take their places in the cache, which holds random keys and values."""
    with mock.patch.object(model.runner, "forward"), mock.patch.object(model.runner, "sample"):
        model.prefill([[0] * CONTEXT] * size)
    return model.decode(torch.arange(size, device="cuda") + 2).clone()
