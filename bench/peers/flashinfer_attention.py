"""FlashInfer's two kernels for decoding on Hopper: XQA, which vLLM takes, and FlashAttention 2, which SGLang takes."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bench.models import ATTENTIONS, Attention
from bench.peers import flashinfer
from bench.peers.flashinfer import gen_jit_spec

RELEASE = flashinfer.RELEASE
PAGE = 16
HEAD_DIM = 128
SCRATCH_BYTES, PLAN_BYTES = 256 << 20, 8 << 20
SOURCES = RELEASE.sources / "flashinfer/data/csrc"

# Decoding takes no mask and tiles of 16 queries. All the other forms would take many minutes to compile.
ONE_FORM = """
#include <flashinfer/attention/prefill.cuh>
#undef DISPATCH_MASK_MODE
#define DISPATCH_MASK_MODE(mode, NAME, ...) { constexpr auto NAME = MaskMode::kNone; __VA_ARGS__ }
#undef DISPATCH_CTA_TILE_Q
#define DISPATCH_CTA_TILE_Q(rows, NAME, ...) { TVM_FFI_ICHECK_EQ(rows, 16); constexpr uint32_t NAME = 16; __VA_ARGS__ }
"""
EXPORTS = """
#include "batch_prefill_paged.cuh"
TVM_FFI_DLL_EXPORT_TYPED_FUNC(plan, BatchPrefillWithKVCachePlan);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(paged_run, BatchPrefillWithPagedKVCacheRun);
"""
SETTINGS = {
    **dict.fromkeys(("dtype_q", "dtype_kv", "dtype_o"), "nv_bfloat16"),
    **dict.fromkeys(("head_dim_qk", "head_dim_vo"), HEAD_DIM),
    **dict.fromkeys(("use_fp16_qk_reduction", "use_token_head_sf", "use_logits_soft_cap"), "false"),
    "use_sliding_window": "false",
    "idtype": "int32_t",
    "pos_encoding_mode": "PosEncodingMode::kNone",
    "paged_kv_stride_mode": "equal",
    "variant_name": "DefaultAttention<false, false, false, false>",
    "variant_decl": "#include <flashinfer/attention/variants.cuh>",
    "additional_params_decl": "double sm_scale;",
    "additional_func_params": ", double sm_scale",
    "additional_params_setter": "params.sm_scale = sm_scale;",
}


def _paged_source() -> str:
    import jinja2

    config = jinja2.Template((SOURCES / "batch_prefill_customize_config.jinja").read_text()).render(SETTINGS)
    host = (SOURCES / "batch_prefill.cu").read_text()
    planner = host[: host.index("Array<int64_t> BatchPrefillWithKVCacheWorkspaceSize")]
    planner = re.sub(r" = (0|false)(?=[,)])", "", planner)  # An exported function can have no default arguments.
    return ONE_FORM + planner.replace('#include "batch_prefill_config.inc"', config) + EXPORTS


@functools.cache
def _paged_module() -> Any:
    sources = [] if (RELEASE.kit / "paged_decode.so").exists() else [_paged_source()]
    return gen_jit_spec("paged_decode", sources).build_and_load()


@functools.cache
def _xqa_module(group: int) -> Any:
    """Without its kernel for FP8 caches."""
    values = {"TOKENS_PER_PAGE": PAGE, "HEAD_ELEMS": HEAD_DIM, "HEAD_GRP_SIZE": group, "DTYPE": "__nv_bfloat16"}
    values |= dict.fromkeys(("BEAM_WIDTH", "USE_CUSTOM_BARRIER"), 1)
    values |= dict.fromkeys(("USE_INPUT_KV", "INPUT_FP16", "CACHE_ELEM_ENUM", "SLIDING_WINDOW", "LOW_PREC_OUTPUT"), 0)
    values |= dict.fromkeys(("SPEC_DEC", "MLA_WRAPPER", "USE_SM90_MHA"), 0)
    sources = [SOURCES / name for name in ("xqa/mha.cu", "xqa/xqa_wrapper.cu", "flashinfer_xqa_binding.cu")]
    flags = [f"-D{name}={value}" for name, value in values.items()]
    return gen_jit_spec(f"xqa_{group}", sources, flags).build_and_load()


@functools.cache
def _scratch() -> Tensor:
    return torch.empty(SCRATCH_BYTES, dtype=torch.uint8, device="cuda")


def xqa(model: Attention, lengths: Tensor) -> Callable[..., Tensor]:
    """Gives a function of q, keys, values and the page table. As in vLLM, it copies a q that is not contiguous."""
    module = _xqa_module(model.heads // model.kv_heads)
    semaphores = torch.zeros(PLAN_BYTES, dtype=torch.uint8, device=lengths.device)
    multiprocessors = torch.cuda.get_device_properties().multi_processor_count

    def attend(q: Tensor, keys: Tensor, values: Tensor, page_table: Tensor) -> Tensor:
        output = q.new_empty(q.shape)
        queries = (False, multiprocessors, model.kv_heads, 0, 1.0, None, output, 1.0, q.contiguous(), None)
        cache = (keys, values, None, None, page_table, page_table.shape[1] * PAGE, lengths, len(lengths), 1.0, None)
        module.xqa_wrapper(*queries, *cache, 1, None, None, semaphores, _scratch(), True)
        return output.flatten(1)

    return attend


def paged(model: Attention, lengths: Tensor) -> Callable[..., Tensor]:
    """Makes the plan on the host, as the engines do once for all layers. The function takes one list of all pages."""
    module, requests, sizes = _paged_module(), len(lengths), lengths.cpu()
    rows = torch.arange(requests + 1, dtype=torch.int32)
    starts = torch.nn.functional.pad((-(-sizes // PAGE)).cumsum(0), (1, 0)).int()
    buffers = (_scratch(), torch.empty(PLAN_BYTES, dtype=torch.uint8, device=lengths.device))
    pinned = torch.empty(PLAN_BYTES, dtype=torch.uint8, pin_memory=True)
    shapes = (requests, requests, model.heads, model.kv_heads, PAGE, True, HEAD_DIM, HEAD_DIM)
    plan = module.plan(*buffers, pinned, rows, starts, sizes, *shapes, False, -1, -1, False, 0, 1, True)
    torch.cuda.synchronize()
    indices = (rows.to(lengths.device), starts.to(lengths.device))
    in_last_page = (lengths - 1) % PAGE + 1

    def attend(q: Tensor, keys: Tensor, values: Tensor, pages: Tensor) -> Tensor:
        output = q.new_empty(q.shape)
        tensors = (q, keys, values, *indices, pages, in_last_page, output, None)
        module.paged_run(*buffers, plan, *tensors, 0, 0, -1, True, HEAD_DIM**-0.5)
        return output.flatten(1)

    return attend


def compile_all() -> None:
    _paged_module()
    for model in ATTENTIONS.values():
        _xqa_module(model.heads // model.kv_heads)
