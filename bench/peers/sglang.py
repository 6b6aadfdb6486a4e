"""SGLang: its routers, alignment and indexer, in Triton and in the CUDA that it compiles on first use."""

import functools
import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from bench.models import MODELS, PROJECTIONS
from bench.peers import native
from bench.peers.release import Release, Substitutes

HEADERS = ("container/tensor.h", "dtype.h", "error.h", "extra/c_env_api.h", "function.h")
MULTIPROCESSORS = 132


def _load_jit(
    *markers: str,
    cuda_files: Sequence[str],
    cuda_wrappers: Sequence[tuple[str, str]],
    extra_cuda_cflags: Sequence[str] = (),
) -> Any:
    """Stands for SGLang's compiler driver, so that its modules are compiled ahead of time into the kit."""
    jit = RELEASE.sources / "sglang/kernels/jit"
    lines = [f"#include <tvm/ffi/{header}>" for header in HEADERS]
    lines += [f'#include "{jit / "csrc" / file}"' for file in cuda_files]
    lines += [
        f"namespace sglang {{ TVM_FFI_DLL_EXPORT_TYPED_FUNC({name}, ({code})); }}" for name, code in cuda_wrappers
    ]
    flags = ["-std=c++20", "-DSGL_CUDA_ARCH=900", f"-I{jit / 'include'}", *extra_cuda_cflags]
    return native.tvm_ffi_module(RELEASE, re.sub(r"\W", "_", "_".join(markers)), ["\n".join(lines)], flags)


def _align_in_two_launches(*arguments: Any) -> None:
    """SGLang calls sglang-kernel's build of this kernel, which is tied to one PyTorch; its own tree has the source."""
    *leading, _ignore_invalid = arguments
    RELEASE.load("kernels.ops.moe.moe_align").moe_align_block_size(*leading)


class _Settings:
    """The defaults of the settings that these kernels read: all off, but for the exact mode of its top-k."""

    def __getattr__(self, name: str) -> Any:
        return SimpleNamespace(get=lambda: int(name == "SGLANG_TOPK_V2_MODE"))


def _substitutes() -> Substitutes:
    hopper = SimpleNamespace(
        cuda=SimpleNamespace(capability=(9, 0), supports_cluster=True),
        is_sm=lambda major: major == 9,
        is_sm_at_least=lambda major: major <= 9,
        num_sms=MULTIPROCESSORS,
        supports_pdl=True,
    )
    return {
        "kernels.arch": {"current_arch": lambda: hopper},
        "kernels.jit.utils": {
            "aligned_new_empty": lambda **options: RELEASE.load("kernels.jit.utils.common").aligned_new_empty(
                **options
            ),
            "cache_once": functools.cache,
            "is_arch_support_pdl": lambda: True,
            "load_jit": _load_jit,
            "make_cpp_args": lambda *values: RELEASE.load("kernels.jit.utils.compile.cpp_args").make_cpp_args(*values),
        },
        # What its probe of the GPU would find on an H100.
        "kernels.jit.utils.occupancy": {
            "get_max_active_clusters": lambda cluster_size, **_: {8: 30, 16: 7}[cluster_size]
        },
        "kernels.ops.attention.deep_select": {"get_input_stride_alignment_bytes": lambda: 128},
        "srt.environ": {"envs": _Settings()},
        "kernels.ops.moe": {"moe_align_block_size": _align_in_two_launches},
        # Its fused-MoE kernel names these on paths that no test takes, and Triton refuses an inert name.
        "kernels.numerics": {"silu_approx_f32": None},
        "kernels.ops.quantization.fp8_utils": {"ue8m0_to_fp32": None},
        "srt.layers.moe.utils": {"get_moe_padding_size": lambda _aiter: 0},
        "srt.utils": {"is_cuda": lambda: True},
    }


RELEASE = Release(
    title="SGLang",
    distribution="sglang",
    version="1.0.1",
    package="sglang",
    files=(
        "kernels/jit/utils/common.py",
        "kernels/jit/utils/compile/cpp_args.py",
        "kernels/ops/attention/dsv4/candidate_blocks.py",
        "kernels/ops/attention/dsv4/candidate_scores.py",
        "kernels/ops/attention/dsv4/candidate_table.py",
        "kernels/ops/attention/dsv4/fp4_indexer.py",
        "kernels/ops/attention/dsv4/topk.py",
        "kernels/ops/attention/dsv4/utils.py",
        "kernels/ops/gemm/hopper_bf16_gemv.py",
        "kernels/ops/gemm/hopper_fp8_block_gemv.py",
        "kernels/ops/kvcache/dsv4_fp4_index_k_cache.py",
        "kernels/ops/quantization/fp4_indexer_quant.py",
        "kernels/ops/moe/fused_moe_triton_kernels.py",
        "kernels/ops/moe/moe_align.py",
        "kernels/ops/moe/moe_align_single_token.py",
        "kernels/ops/moe/moe_align_small_numel.py",
        "kernels/ops/moe/moe_fused_gate.py",
        "kernels/ops/moe/moe_route_warp.py",
        "kernels/ops/moe/triton_hash_topk.py",
        "srt/layers/moe/moe_runner/triton_utils/moe_align_block_size.py",
    ),
    substitutes=_substitutes,
)


def compile_products() -> None:
    plain = RELEASE.load("kernels.ops.gemm.hopper_bf16_gemv")
    scaled = RELEASE.load("kernels.ops.gemm.hopper_fp8_block_gemv")
    scaled._sm_count = lambda: MULTIPROCESSORS
    for shape in PROJECTIONS.values():
        if shape.fp8:
            scaled._jit_hopper_fp8_block_gemv_module(*scaled._config(1, shape.outputs, shape.width))
        else:
            plain._jit_hopper_bf16_gemv_module(shape.outputs, shape.width)


def compile_all() -> None:
    compile_products()
    router = RELEASE.load("kernels.ops.moe.moe_route_warp")
    for model in MODELS:
        shape = (model.experts, model.topk, model.groups, model.topk_groups, model.peer_scoring)
        if router.covered(torch.float32, model.experts, model.topk, model.peer_scoring):
            router._jit_route_warp_module(*shape, torch.float32, torch.float32, model.has_bias, False, False)
    for single_cta in (False, True):
        RELEASE.load("kernels.ops.moe.moe_align")._jit_moe_align_module(torch.int32, single_cta=single_cta)
    RELEASE.load("kernels.ops.moe.moe_align_single_token")._jit_align_single_token_module()
    RELEASE.load("kernels.ops.attention.dsv4.candidate_blocks")._jit_block_amax_module(torch.float32, torch.float32)
    for deterministic in (False, True):
        RELEASE.load("kernels.ops.attention.dsv4.topk")._jit_topk_v2_module(deterministic)
