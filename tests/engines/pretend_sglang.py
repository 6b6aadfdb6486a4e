"""Lets SGLang's layers run on the pretended H100. Its Triton kernels take the place of those in CUDA."""

from unittest import mock

import pretend
import torch
from pretend import returning


def begin():
    pretend.begin()
    torch.cuda.is_available, torch.cuda.device_count = returning(True), returning(1)
    torch.Tensor.get_device = returning(0)
    register = torch.library.Library.impl

    def register_for_host(library, name, function, key="", **options):
        register(library, name, function, "CPU" if key == "CUDA" and library.ns == "sglang" else key, **options)

    torch.library.Library.impl = register_for_host

    from sglang.kernels.ops.moe import moe_route_warp
    from sglang.kernels.ops.sampling import murmur_hash
    from sglang.kernels.ops.speculative import spec_tree
    from sglang.kernels.ops.speculative.target_only_sampling import tree_speculative_sampling_target_only_triton
    from sglang.srt.layers import sampler
    from sglang.srt.layers.moe import topk
    from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe
    from sglang.srt.speculative import eagle_utils

    moe_route_warp._device_ok = returning(False)
    sampler.min_p_sampling_from_probs = lambda probs, _min_p: probs.argmax(1).int()  # Only the self-check calls it.
    sampler.sampler_argmax = lambda logits: logits.argmax(1)
    sampler.top_k_top_p_sampling_from_probs = lambda probs, *_filters, **_options: probs.argmax(1).int()
    for module in (sampler, eagle_utils):
        module.top_k_renorm_prob, module.top_p_renorm_prob = _keep_top_k, _keep_top_p
    eagle_utils.tree_speculative_sampling_target_only = tree_speculative_sampling_target_only_triton
    spec_tree._is_cuda, spec_tree._is_xpu = False, True  # For its greedy check in Triton.
    sampler.murmur_hash32 = murmur_hash.murmur_hash32 = _hash
    topk.fused_topk_deepseek = None
    fused_moe.silu_and_mul = _silu_and_mul
    fused_moe.silu_and_mul_block_quant_two_group = _silu_and_quantise
    fused_moe.invoke_fused_moe_kernel.__globals__["sglang_per_token_group_quant_fp8"] = _quantise
    alignment = fused_moe.moe_align_block_size.__globals__
    alignment["select_single_cta_threads"] = returning(None)
    torch._dynamo.config.disable = True
    _pretend_layers()


def _pretend_layers():
    from sglang.srt.distributed import parallel_state
    from sglang.srt.layers import activation, layernorm, qk_norm
    from sglang.srt.layers.quantization import fp8_utils
    from sglang.srt.layers.rotary_embedding import base
    from sglang.srt.mem_cache import memory_pool
    from sglang.srt.model_executor import forward_batch_info
    from sglang.srt.models import minimax_m2

    join = parallel_state.init_model_parallel_group  # Ranks talk through Gloo alone.
    parallel_state.init_model_parallel_group = lambda *given, **named: join(*given, **named | {"use_pynccl": False})
    layernorm._jit_rmsnorm = lambda x, weight, out, epsilon: out.copy_(_rms_norm(x, weight, epsilon))
    layernorm.rmsnorm = _rms_norm
    layernorm._jit_fused_add_rmsnorm = layernorm.fused_add_rmsnorm = _add_and_norm
    forward_batch_info.clamp_position = lambda lengths: (lengths - 1).clamp(min=0)
    activation.silu_and_mul = _silu_and_mul
    base.apply_rope_with_cos_sin_cache_inplace = _rotate
    qk_norm.can_use_fused_inplace_qknorm = memory_pool.can_use_store_cache = returning(False)
    fp8_utils.per_token_group_quant_fp8 = lambda values, group, **_layout: _quantise(values, group)
    for name in ("rms_sumsq_serial", "rms_apply_serial"):  # They assert that their tensors are on a GPU.
        setattr(minimax_m2, name, mock.patch.object(torch.Tensor, "is_cuda", True)(getattr(minimax_m2, name)))


def _rms_norm(x, weight, epsilon):
    return torch.rms_norm(x.float(), x.shape[-1:], weight.float(), epsilon).to(weight.dtype)


def _add_and_norm(x, residual, weight, epsilon):
    summed = x.float() + residual
    residual.copy_(summed)
    x.copy_(_rms_norm(summed, weight, epsilon))


def _rotate(positions, q, k, cos_sin_cache, is_neox, fused_args):
    assert is_neox
    cos, sin = cos_sin_cache[positions, None].chunk(2, 2)
    for heads in (q, k):
        first, second = heads.chunk(2, 2)
        heads.copy_(torch.cat([first * cos - second * sin, second * cos + first * sin], 2))
    if fused_args:
        fused_args.k_buffer[fused_args.cache_loc] = k.flatten(1)
        fused_args.v_buffer[fused_args.cache_loc] = fused_args.value.flatten(1)


def _hash(seeds, positions, columns):
    return ((seeds.long() * 7919 + positions.long())[:, None] + columns.long() * 2654435761).to(torch.uint32)


def _keep_top_k(probs, ks):
    places = probs.argsort(dim=1, descending=True, stable=True).argsort(1)
    return torch.nn.functional.normalize(probs * (places < ks[:, None]), p=1)


def _keep_top_p(probs, ps):
    falling = probs.sort(1, descending=True).values
    return _keep_top_k(probs, (falling.cumsum(1) - falling < ps[:, None]).sum(1))


def _silu_and_mul(both, output, **_options):
    gate, up = both.float().chunk(2, -1)
    output.copy_(torch.nn.functional.silu(gate) * up)


def _quantise(values, group):
    groups = values.float().unflatten(-1, (-1, group))
    scales = groups.abs().amax(-1).clamp(min=1e-10) / 448
    return (groups / scales[..., None]).flatten(-2).to(torch.float8_e4m3fn), scales


def _silu_and_quantise(both, group, **_options):
    activated = both.new_empty(len(both), both.shape[1] // 2)
    _silu_and_mul(both, activated)
    return _quantise(activated, group)
