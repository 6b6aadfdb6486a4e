"""vLLM: its MoE kernels in CUDA, and its sampler in Triton."""

import contextlib
import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from bench.peers import native
from bench.peers.release import Release, Substitutes

# The project's own registration file would pull in every MoE kernel, so each library registers just its own.
SCHEMAS = {
    "topk_softmax_kernels": (
        "topk_sigmoid(Tensor! weights, Tensor! ids, Tensor! sources, Tensor logits, bool renormalize, Tensor? bias, "
        "float scale, Tensor? is_padding) -> ()",
        "topk_softmax(Tensor! weights, Tensor! ids, Tensor! sources, Tensor logits, bool renormalize, Tensor? bias, "
        "Tensor? is_padding) -> ()",
    ),
    "grouped_topk_kernels": (
        "grouped_topk(Tensor logits, int groups, int topk_groups, int topk, bool renormalize, float scale, "
        "Tensor bias, int scoring, Tensor? is_padding) -> (Tensor, Tensor)",
    ),
    "moe_align_sum_kernels": (
        "moe_align_block_size(Tensor ids, int experts, int block, Tensor! sorted_ids, Tensor! expert_ids, "
        "Tensor! padded_count, Tensor? expert_map, Tensor(a!)? scatter) -> ()",
    ),
}
_BLOCKS = ",dtype=fp8_w8a8,block_shape=[128,128]"
# Its tunings of the expert kernel, for the layers that are timed.
CONFIGURATIONS = (
    "E=128,N=192,device_name=NVIDIA_H100_80GB_HBM3",
    "E=128,N=192,device_name=NVIDIA_H200",
    "E=128,N=768,device_name=NVIDIA_H200",
    f"E=256,N=256,device_name=NVIDIA_H200{_BLOCKS}",
    f"E=256,N=384,device_name=NVIDIA_H100_80GB_HBM3{_BLOCKS}",
    f"E=512,N=128,device_name=NVIDIA_H100_80GB_HBM3{_BLOCKS}",
)
HEADERS = """
#include <torch/csrc/stable/library.h>
#include "moe/moe_ops.h"
"""
REGISTRATION = """
STABLE_TORCH_LIBRARY_FRAGMENT(vllm_peer, m) {{ m.def("{schema}"); }}
STABLE_TORCH_LIBRARY_IMPL(vllm_peer, CUDA, m) {{ m.impl("{name}", TORCH_BOX(&{name})); }}
"""


def _substitutes() -> Substitutes:
    import triton  # A host without Triton can still run the other peers
    from triton.language.extra import libdevice

    platform = SimpleNamespace(device_type="cuda", is_cuda=lambda: True, is_cuda_alike=lambda: True)
    platform.is_arch_support_pdl = lambda: True
    platform.is_rocm = lambda: False
    platform.is_device_capability_family = lambda family: family == 90
    moe_helpers = {
        "resolve_moe_use_td": lambda: False,
        "enable_swap_ab": lambda rows, columns: rows < 64 <= columns,  # Its rule on Hopper.
    }
    return {
        "model_executor.layers.fused_moe.utils": moe_helpers,
        "platforms": {"current_platform": platform},
        "v1.outputs": {"LogprobsTensors": SimpleNamespace},
        "v1.watermarking.prfs.base": {"WatermarkPRF": object},
        "v1.worker.gpu.sample.logits_processor.interface": {"LogitsProcessor": object},
        "triton_utils": {"HAS_TRITON": True, "triton": triton, "tl": triton.language, "tldevice": libdevice},
        "utils.gpu_sync_debug": {"gpu_sync_allowed": contextlib.nullcontext},
        "utils.platform_utils": {
            "num_compute_units": lambda device=0: torch.cuda.get_device_properties(device).multi_processor_count
        },
    }


RELEASE = Release(
    title="vLLM",
    distribution="vllm",
    version="0.35.0",
    package="vllm",
    files=(
        *(f"model_executor/layers/fused_moe/configs/{name}.json" for name in CONFIGURATIONS),
        "model_executor/layers/fused_moe/fused_moe.py",
        "model_executor/layers/fused_moe/router/dsv4_topk.py",
        "model_executor/warmup/jit_warmup.py",
        "model_executor/warmup/jit_warmup_triton_helper.py",
        "utils/math_utils.py",
        "v1/sample/ops/topk_topp_triton.py",
        "v1/watermarking/prfs/philox.py",
        "v1/worker/gpu/sample/gumbel.py",
        "v1/worker/gpu/sample/logprob.py",
        "v1/worker/gpu/sample/penalties.py",
        "v1/worker/gpu/sample/watermark.py",
        "v1/worker/gpu/spec_decode/draft_logits.py",
        "v1/worker/gpu/spec_decode/fly.py",
        "v1/worker/gpu/spec_decode/rejection_sampler_utils.py",
        "v1/worker/gpu/structured_outputs.py",
    ),
    substitutes=_substitutes,
    source_environment={"VLLM_TARGET_DEVICE": "empty", "VLLM_VERSION_OVERRIDE": "0.35.0"},
)


@functools.cache
def operators(source: str) -> Any:
    """The namespace of PyTorch operators, with those loaded that `SCHEMAS` names for one file of csrc/moe."""
    glue = HEADERS + "".join(REGISTRATION.format(schema=each, name=each.partition("(")[0]) for each in SCHEMAS[source])
    csrc, home = RELEASE.sources / "csrc", Path(torch.__file__).parent
    sources: list[Path | str] = [csrc / "moe" / f"{source}.cu", glue]
    flags = ["-std=c++20", "-DUSE_CUDA", "-DTORCH_TARGET_VERSION=0x020B000000000000ULL", f"-I{csrc}"]
    flags += [f"-I{home / 'include'}", f"-L{home / 'lib'}", "-ltorch_cpu", "-ltorch_cuda"]
    torch.ops.load_library(str(native.library(RELEASE, source, sources, flags)))
    return torch.ops.vllm_peer


def compile_all() -> None:
    for source in SCHEMAS:
        operators(source)
