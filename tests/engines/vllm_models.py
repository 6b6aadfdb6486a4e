"""Tiny models with random weights, started in a whole vLLM."""

import importlib
import json
import os
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from vllm import LLM, SamplingParams

from conftest import HAS_GPU

PROMPTS = [[1, 2, 3], [70, 8], [300, 301, 17, 9, 400]]


def small_engine():
    """Arguments for a quick start, and for as few CUDA operators as can be."""
    natives = ["rms_norm", "fused_add_rms_norm", "rotary_embedding"]
    return {
        "enforce_eager": True,
        "enable_prefix_caching": False,
        "max_model_len": 32,
        "max_num_seqs": 4,
        "max_num_batched_tokens": 32,
        "kv_cache_memory_bytes": 1 << 20,
        "gpu_memory_utilization": 0.02,
        "attention_config": {"backend": "FLASH_ATTN" if HAS_GPU else "TRITON_ATTN"},
        "compilation_config": {"custom_ops": ["none"]},
        "kernel_config": {
            "enable_jit_warmup": False,
            "enable_flashinfer_autotune": False,
            "moe_backend": "triton",
            "linear_backend": "auto" if HAS_GPU else "triton",
            "ir_op_priority": {name: ["native"] for name in natives},
        },
    }


def start(config, kernels="moe,sampler,indexer", moe_tokens=0, checkpoint=None, **arguments):
    """Without the tensors of a `checkpoint`, the weights are random."""
    os.environ["TILECAST_MOE_TOKENS"] = str(moe_tokens)
    os.environ.update(TILECAST_KERNELS=kernels, VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_USE_FLASHINFER_SAMPLER="0")
    importlib.import_module("bench.engine.vllm_engine")  # It registers the loader of random weights.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        if arguments.get("speculative_config", {}).get("method") == "draft_model":
            arguments["speculative_config"] |= {"model": folder}
        if checkpoint:
            save_file(checkpoint, Path(folder, "model.safetensors"))
        load_format = "auto" if checkpoint else "random"
        return LLM(folder, load_format=load_format, skip_tokenizer_init=True, **small_engine() | arguments)


def runner_of(llm):
    return llm.llm_engine.engine_core.engine_core.model_executor.driver_worker.worker.model_runner


def generate(llm, settings, prompts=PROMPTS, tokens=3):
    """`settings` has a mapping for each of the first prompts."""
    requests = [{"prompt_token_ids": prompt} for prompt in prompts[: len(settings)]]
    parameters = [SamplingParams(**each, max_tokens=tokens, detokenize=False) for each in settings]
    return [output.outputs[0] for output in llm.generate(requests, parameters, use_tqdm=False)]


def greedy(llm):
    """The tokens, and their log-probabilities."""
    outputs = generate(llm, [{"temperature": 0, "logprobs": 0}] * len(PROMPTS))
    return [list(output.token_ids) for output in outputs], torch.tensor([each.cumulative_logprob for each in outputs])


def assert_same_text(ours, theirs):
    assert ours[0] == theirs[0]
    torch.testing.assert_close(ours[1], theirs[1], atol=0.05, rtol=0)
