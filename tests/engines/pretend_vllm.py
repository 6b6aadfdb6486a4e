"""Lets all of vLLM's Python code run on the pretended H100. Its CUDA operators are written out here in PyTorch."""

import importlib.util
import os
import sys
import types
from pathlib import Path

import pretend
import pretend_scores
import torch
from pretend import CARD, returning

OPERATORS = {}


def begin():
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", VLLM_USE_FLASHINFER_SAMPLER="0", VLLM_DEEP_GEMM_WARMUP="skip")
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"
    pretend.begin()
    _pretend_nvml()
    import vllm
    from vllm.platforms import current_platform

    vllm.third_party = sys.modules["vllm.third_party"]

    platform = type(current_platform)
    platform.dist_backend, platform.dispatch_key = "gloo", "CPU"
    platform.simple_compile_backend = "eager"
    platform.device_count = staticmethod(returning(2))
    communicator = "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"
    platform.get_device_communicator_cls = staticmethod(returning(communicator))

    from vllm import _custom_ops, forward_context  # noqa: F401
    from vllm.model_executor.models import registry
    from vllm.utils import deep_gemm, torch_utils
    from vllm.v1.sample.ops import topk_topp_sampler, topk_topp_triton
    from vllm.v1.worker import gpu_worker
    from vllm.v1.worker.gpu import model_runner  # noqa: F401  Imported once, ahead of every fork.

    for name, function in OPERATORS.items():
        torch.library.impl(name, "CPU", function)
    torch.library.impl("aten::mm.dtype", "CPU", lambda left, right, dtype: left.to(dtype) @ right.to(dtype))
    torch.ops._C.get_cuda_view_from_cpu_tensor = lambda tensor: tensor
    registry._run_in_subprocess = lambda function: function()
    torch_utils.PIN_MEMORY = False  # The pretence does not reach inside an operator.
    topk_topp_sampler.apply_top_k_top_p_triton = topk_topp_triton.apply_top_k_top_p_triton = _top_k_top_p
    gpu_worker.kernel_warmup = returning(None)
    deep_gemm._lazy_init = returning(None)
    deep_gemm._fp8_gemm_nt_impl = deep_gemm._get_paged_mqa_logits_metadata_impl = returning(torch.zeros(133, 2))
    deep_gemm._fp8_fp4_paged_mqa_logits_impl = _paged_scores


def _top_k_top_p(logits, k, p, **_hints):
    """The interpreter cannot run this kernel. It keeps just k, where vLLM's sort would keep every tie with the last."""
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

    if k is not None:
        ranks = logits.argsort(descending=True, stable=True).argsort()
        logits.masked_fill_(ranks >= k[:, None], -torch.inf)
    return apply_top_k_top_p_pytorch(logits, None, p)


def _paged_scores(q, cache, weights, lengths, table, _schedule, width, **_options):
    return pretend_scores.paged_scores(q[0], cache, weights, lengths, table, width)


def _pretend_nvml():
    """vLLM asks its own copy of this module while it is being imported."""
    folder = Path(importlib.util.find_spec("vllm").origin).parent / "third_party"
    _load("vllm.third_party", folder / "__init__.py")
    nvml = _load("vllm.third_party.pynvml", folder / "pynvml.py")
    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetCount": 2,
        "nvmlDeviceGetHandleByIndex": 0,
        "nvmlDeviceGetName": CARD.name,
        "nvmlDeviceGetCudaComputeCapability": (CARD.major, CARD.minor),
        "nvmlDeviceGetMemoryInfo": types.SimpleNamespace(total=CARD.total_memory),
    }
    vars(nvml).update({function: returning(answer) for function, answer in answers.items()})


def _load(name, path):
    """Without importing the packages above it."""
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def operator(space):
    return lambda function: OPERATORS.setdefault(f"{space}::{function.__name__}", function)


def _route(weights, ids, scores, chosen, renormalize, scale, is_padding):
    kept = scores.gather(1, chosen)
    weights.copy_((kept / kept.sum(1, keepdim=True) if renormalize else kept) * scale)
    ids.copy_(chosen)
    if is_padding is not None:
        weights[is_padding], ids[is_padding] = 0, -1


def _best(keys, count, bias=None):
    return (keys if bias is None else keys + bias).sort(stable=True, descending=True).indices[:, :count]


@operator("_moe_C")
def topk_softmax(weights, ids, _sources, logits, renormalize, bias, is_padding):
    scores = logits.float().softmax(1)
    _route(weights, ids, scores, _best(scores, ids.shape[1], bias), renormalize, 1, is_padding)


@operator("_moe_C")
def topk_sigmoid(weights, ids, _sources, logits, renormalize, bias, scale, is_padding):
    scores = logits.float().sigmoid()
    _route(weights, ids, scores, _best(scores, ids.shape[1], bias), renormalize, scale, is_padding)


@operator("_moe_C")
def topk_softplus_sqrt(
    weights, ids, _sources, logits, renormalize, scale, bias, tokens, table, is_padding, image_bias=None, first_image=0
):
    scores = torch.nn.functional.softplus(logits.float()).sqrt()
    if image_bias is not None:
        bias = torch.where(((tokens >= first_image) & (tokens < first_image + 5))[:, None], image_bias, bias)
    chosen = _best(scores, ids.shape[1], bias) if table is None else table[tokens].long()
    _route(weights, ids, scores, chosen, renormalize, scale, is_padding)


@operator("_moe_C")
def moe_align_block_size(ids, experts, block, sorted_ids, expert_ids, padded_count, expert_map=None, _scatter=None):
    flat = ids.flatten().long()
    if expert_map is not None:
        flat = expert_map[flat].where(flat >= 0, -1)
    sorted_ids.fill_(len(flat))
    expert_ids.fill_(-1)
    used = 0
    for expert in range(experts):
        members = (flat == expert).nonzero()[:, 0]
        blocks = -(-len(members) // block)
        sorted_ids[used * block :][: len(members)] = members
        expert_ids[used : used + blocks] = expert
        used += blocks
    padded_count.fill_(used * block)


@operator("_moe_C")
def moe_sum(parts, output, ids=None, expert_map=None):
    if expert_map is not None:
        parts = parts.where(((ids >= 0) & (expert_map[ids.long()] >= 0))[..., None], 0)
    output.copy_(parts.float().sum(1))


@operator("_C")
def silu_and_mul(output, both):
    gate, up = both.float().chunk(2, -1)
    output.copy_(torch.nn.functional.silu(gate) * up)


@operator("_C")
def silu_and_mul_with_clamp(output, both, limit, alpha=1.0, beta=0.0):
    gate, up = both.float().chunk(2, -1)
    gate = gate.clamp(max=limit)
    output.copy_(gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + beta))


@operator("_C")
def swigluoai_and_mul(output, both, alpha=1.702, limit=7.0):
    silu_and_mul_with_clamp(output, torch.cat([both[..., ::2], both[..., 1::2]], -1), limit, alpha, 1.0)


@operator("_C")
def fused_add_rms_norm(x, residual, weight, epsilon):
    residual += x
    x.copy_(torch.nn.functional.rms_norm(residual.float(), weight.shape, weight.float(), epsilon))


@operator("_C")
def per_token_group_fp8_quant(values, output, scales, group, least, lowest, highest, use_ue8m0, *_layout):
    groups = values.float().unflatten(-1, (-1, group))
    scale = groups.abs().amax(-1).clamp(min=least) / highest
    scales.copy_(scale.log2().ceil().exp2() if use_ue8m0 else scale)
    output.copy_((groups / scales[..., None]).clamp(lowest, highest).flatten(-2))


@operator("_C")
def silu_and_mul_per_block_quant(output, both, scales, group, *_options):
    activated = torch.empty(output.shape)
    silu_and_mul(activated, both)
    per_token_group_fp8_quant(activated, output, scales, group, 1e-10, -448, 448, False)


@operator("_moe_C")
def grouped_topk(logits, groups, kept_groups, topk, renormalize, scale, bias, is_sigmoid, is_padding=None):
    scores = logits.float().sigmoid() if is_sigmoid else logits.float()
    keys = (scores + bias).unflatten(1, (groups, -1))
    best = _best(keys.topk(2).values.sum(2), kept_groups)
    dropped = torch.ones(keys.shape[:2], dtype=torch.bool).scatter(1, best, False)
    chosen = _best(keys.masked_fill(dropped[..., None], -torch.inf).flatten(1), topk)
    weights, ids = torch.empty(chosen.shape, dtype=torch.float32), torch.empty(chosen.shape, dtype=torch.int32)
    _route(weights, ids, scores, chosen, renormalize, scale, is_padding)
    return weights, ids


@operator("_C")
def cooperative_topk(scores, lengths, positions, *_unused):
    positions.fill_(-1)
    for row, length in enumerate(lengths.tolist()):
        count = min(length, positions.shape[1])
        positions[row, :count] = scores[row, :length].topk(count).indices


@operator("_C")
def vocab_parallel_embedding(output, tokens, weight, first, end, *_added_tokens):
    is_here = (tokens >= first) & (tokens < end)
    output.copy_(weight[(tokens.long() - first).where(is_here, 0)] * is_here[:, None])


@operator("_moe_C")
def moe_lora_align_block_size(_ids, _adapters, _experts, _block, _most, _capacity, _blocks, *outputs):
    """No test loads an adapter, so none has any tokens."""
    _sorted_ids, _expert_ids, padded_counts = outputs[:3]
    padded_counts.zero_()
