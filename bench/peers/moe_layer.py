"""An MoE layer from the engines' fastest parts, which is leaner than either engine's.

SGLang routes and aligns, and vLLM's Triton kernel or DeepGEMM multiplies. The small kernels here do the rest.
"""

import functools
import json
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from bench.models import Layer
from bench.peers import deepgemm, sglang, vllm

GROUP = 128  # Columns that share a scale.
MOST_DIRECT_TOKENS = {torch.float32: 32, torch.bfloat16: 8}  # By the gate's dtype. Beyond them cuBLAS multiplies.
DEEPGEMM_BLOCK = 128
Operand = tuple[Tensor, Tensor | None]  # Values, and their scales if they are FP8.


@triton.jit
def _gate_product(
    hidden: tl.tensor,
    gate: tl.tensor,
    logits: tl.tensor,
    tokens: tl.tensor,
    width: tl.constexpr,
    padded_width: tl.constexpr,
    rows: tl.constexpr,
) -> None:
    expert = tl.program_id(0)
    token = tl.program_id(1) * rows + tl.arange(0, rows)
    column = tl.arange(0, padded_width)
    weights = tl.load(gate + expert * width + column, column < width, 0).to(tl.float32)
    inside = (token[:, None] < tokens) & (column < width)
    values = tl.load(hidden + token[:, None] * width + column, inside, 0).to(tl.float32)
    tl.store(logits + token * tl.num_programs(0) + expert, tl.sum(values * weights, 1), token < tokens)


@triton.jit
def _prepare(
    source: tl.tensor,
    target: tl.tensor,
    scales: tl.tensor,
    row_stride: tl.tensor,
    group_stride: tl.tensor,
    order: tl.tensor,
    places: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    pairs: tl.tensor,
    slots: tl.constexpr,
    width: tl.constexpr,
    activate: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Makes a product's input. It may gather by `order`, apply SwiGLU, and quantise. `count` bounds the rows."""
    if count is not None:
        rows = tl.load(count)
        if tl.program_id(0) * block >= rows:
            return
    row = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    column = tl.program_id(1) * 128 + tl.arange(0, 128)
    live = row < rows
    origin = row
    if order is not None:
        pair = tl.load(order + row, live, pairs)
        live = pair < pairs
        origin = (pair // slots).to(tl.int64)
        if tl.program_id(1) == 0:
            tl.store(places + pair, row, live)

    inside = live[:, None] & (column < width)
    if activate:
        gates = source + origin[:, None] * 2 * width + column
        gate = tl.load(gates, inside, 0).to(tl.float32)
        values = gate * tl.sigmoid(gate) * tl.load(gates + width, inside, 0).to(tl.float32)
        values = values.to(source.dtype.element_ty).to(tl.float32)
    else:
        values = tl.load(source + origin[:, None] * width + column, inside, 0).to(tl.float32)
    if scales is not None:
        scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-10) / 448
        tl.store(scales + row * row_stride + tl.program_id(1) * group_stride, scale, live)
        values = values * (1 / scale)[:, None]
    tl.store(target + row[:, None] * width + column, values.to(target.dtype.element_ty), inside)


@triton.jit
def _sum_slots(
    products: tl.tensor,
    output: tl.tensor,
    ids: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    held: tl.constexpr,
    slots: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """With `ids`, those from `held` up are another rank's. With `places`, the products are sorted and unweighted."""
    token = tl.program_id(0).to(tl.int64)
    column = tl.program_id(1) * 1024 + tl.arange(0, 1024)
    total = tl.zeros((1024,), tl.float32)
    for slot in tl.static_range(slots):
        pair = token * slots + slot
        inside = column < width
        if ids is not None:
            inside &= tl.load(ids + pair) < held
        if places is None:
            total += tl.load(products + pair * width + column, inside, 0).to(tl.float32)
        else:
            row = tl.load(places + pair).to(tl.int64)
            total += tl.load(products + row * width + column, inside, 0).to(tl.float32) * tl.load(weights + pair)
    tl.store(output + token * width + column, total, column < width)


def logits_of(layer: Layer, hidden: Tensor, gate: Tensor, bf16_gate: Tensor) -> Tensor:
    """Large batches get the gate in bf16, which favours the peer where the model's is fp32."""
    model, tokens = layer.router, len(hidden)
    if tokens <= MOST_DIRECT_TOKENS[gate.dtype]:
        logits = hidden.new_empty(tokens, model.experts, dtype=torch.float32)
        rows = min(triton.next_power_of_2(tokens), 4)
        grid = (model.experts, triton.cdiv(tokens, rows))
        padded_width = triton.next_power_of_2(layer.width)
        _gate_product[grid](hidden, gate, logits, tokens, layer.width, padded_width, rows, num_warps=8)
        return logits
    return torch.mm(hidden, bf16_gate.T, out_dtype=torch.float32)


def route(
    layer: Layer, hidden: Tensor, gate: Tensor, bf16_gate: Tensor, bias: Tensor, **_: Any
) -> tuple[Tensor, Tensor]:
    model = layer.router
    return sglang.RELEASE.load("kernels.ops.moe.moe_route_warp").moe_route_warp(
        logits_of(layer, hidden, gate, bf16_gate),
        bias if model.has_bias else None,
        layer.slots,
        scoring_func=model.peer_scoring,
        num_fused_shared_experts=layer.shared_experts,
        renormalize=model.renormalize,
        routed_scaling_factor=model.scale,
        apply_routed_scaling_factor_on_output=True,
        num_expert_group=model.groups,
        topk_group=model.topk_groups,
    )


def align(layer: Layer, ids: Tensor, expert_map: Tensor | None, block: int) -> tuple[Tensor, Tensor, Tensor]:
    """Only vLLM's alignment takes a map."""
    if expert_map is None:
        runner = sglang.RELEASE.load("srt.layers.moe.moe_runner.triton_utils.moe_align_block_size")
        return runner.moe_align_block_size(ids, block, layer.held)
    blocks = min(ids.numel(), triton.cdiv(ids.numel(), block) + layer.held)
    aligned = ids.new_empty(blocks * block), ids.new_empty(blocks), ids.new_empty(1)
    operators = vllm.operators("moe_align_sum_kernels")
    operators.moe_align_block_size(ids, len(expert_map), block, *aligned, expert_map, None)
    return aligned


def _input_of(
    layer: Layer,
    source: Tensor,
    *,
    activate: bool = False,
    count: Tensor | None = None,
    gather: tuple[Tensor, Tensor] | None = None,
) -> Operand:
    """`gather` is the sorted order and a tensor for its inverse. With `count`, scales lie as DeepGEMM reads them."""
    order, places = gather or (None, None)
    rows = len(source if order is None else order)
    width = source.shape[1] // 2 if activate else source.shape[1]
    groups = triton.cdiv(width, GROUP)
    target = source.new_empty(rows, width, dtype=torch.float8_e4m3fn if layer.fp8 else source.dtype)
    scales = None
    if layer.fp8 and count is None:
        scales = source.new_empty(rows, groups, dtype=torch.float32)
    elif layer.fp8:
        scales = source.new_empty(groups, rows, dtype=torch.float32).T
    strides = (0, 0) if scales is None else scales.stride()
    pairs = 0 if places is None else len(places)
    block = 4 if rows <= 256 else 16
    arguments = (source, target, scales, *strides, order, places, count, rows, pairs, layer.slots, width, activate)
    _prepare[(triton.cdiv(rows, block), groups)](*arguments, block, num_warps=block // 4)
    return target, scales


def sum_slots(layer: Layer, products: Tensor, ids: Tensor, places: Tensor | None, weights: Tensor | None) -> Tensor:
    output = products.new_empty(len(ids), layer.width)
    grid = (len(ids), triton.cdiv(layer.width, 1024))
    remote_ids = ids if layer.local_experts else None
    _sum_slots[grid](products, output, remote_ids, places, weights, layer.held, layer.slots, layer.width)
    return output


@functools.cache
def shipped_configurations(layer: Layer) -> dict[int, dict[str, int]]:
    """vLLM's tuning for this shape by tokens: that of this GPU, or else that of the other Hopper. It may have none."""
    folder = vllm.RELEASE.kit / "vllm/model_executor/layers/fused_moe/configs"
    suffix = ",dtype=fp8_w8a8,block_shape=[128,128].json" if layer.fp8 else ".json"
    devices = ["NVIDIA_H100_80GB_HBM3", "NVIDIA_H200"]
    if "H200" in torch.cuda.get_device_name():
        devices.reverse()
    for device in devices:
        path = folder / f"E={layer.held - layer.shared_experts},N={layer.intermediate},device_name={device}{suffix}"
        if path.exists():
            return {int(key): value for key, value in json.loads(path.read_text()).items() if key.isdigit()}
    return {}


def _configuration(layer: Layer, tokens: int, tuned: bool) -> dict[str, int]:
    shipped = shipped_configurations(layer) if tuned else {}
    if shipped:
        return shipped[min(shipped, key=lambda size: abs(size - tokens))]
    scheme = ("fp8_w8a8", [GROUP, GROUP]) if layer.fp8 else (None, None)
    kernels = vllm.RELEASE.load("model_executor.layers.fused_moe.fused_moe")
    return kernels.get_default_config(tokens, layer.held, layer.intermediate, layer.width, layer.slots, *scheme)


@functools.cache
def _constant(value: int) -> Tensor:
    return torch.full((1,), value, dtype=torch.int32, device="cuda")


def with_vllm(
    layer: Layer, hidden: Tensor, w13: Operand, w2: Operand, expert_map: Tensor | None, tuned: bool = True, **gate: Any
) -> Tensor:
    weights, ids = route(layer, hidden, **gate)
    config = _configuration(layer, len(hidden), tuned)
    block = config["BLOCK_SIZE_M"]
    alignment: tuple[Tensor | None, Tensor, Tensor]
    if expert_map is None and 4 * ids.numel() <= layer.held:  # vLLM then gives each id a block of its own.
        alignment = None, ids.view(-1), _constant(ids.numel() * block)
    else:
        alignment = align(layer, ids, expert_map, block)

    def multiply(rows: Operand, matrices: Operand, is_last: bool) -> Tensor:
        product = hidden.new_empty(*ids.shape, matrices[0].shape[1])
        operands = (rows[0], matrices[0], product, rows[1], matrices[1], weights, *alignment)
        scheme = (layer.fp8, False, False, False, False, [GROUP, GROUP] if layer.fp8 else None)
        invoke = vllm.RELEASE.load("model_executor.layers.fused_moe.fused_moe").invoke_fused_moe_triton_kernel
        invoke(*operands, is_last, 1 if is_last else layer.slots, config, tl.bfloat16, *scheme)
        return product.flatten(0, 1)

    first = multiply(_input_of(layer, hidden) if layer.fp8 else (hidden, None), w13, is_last=False)
    second = multiply(_input_of(layer, first, activate=True), w2, is_last=True)
    return sum_slots(layer, second, ids, None, None)


@triton.jit
def _label_rows(experts: tl.tensor, count: tl.tensor, labels: tl.tensor, block: tl.constexpr) -> None:
    first = tl.program_id(0) * block
    expert = tl.load(experts + tl.program_id(0), first < tl.load(count), -1)
    tl.store(labels + first + tl.arange(0, block), expert)


def with_deepgemm(
    layer: Layer, hidden: Tensor, w13: Operand, w2: Operand, expert_map: Tensor | None, **gate: Any
) -> Tensor:
    """Its grouped product takes the rows sorted by expert, and each row's expert."""
    weights, ids = route(layer, hidden, **gate)
    order, experts, count = align(layer, ids, expert_map, DEEPGEMM_BLOCK)
    blocks = len(order) // DEEPGEMM_BLOCK
    labels, places = ids.new_empty(blocks * DEEPGEMM_BLOCK), ids.new_empty(ids.numel())
    _label_rows[(blocks,)](experts, count, labels, DEEPGEMM_BLOCK)

    def multiply(rows: Operand, matrices: Operand) -> Tensor:
        product = hidden.new_empty(len(labels), matrices[0].shape[1])
        deepgemm.module().m_grouped_fp8_gemm_nt_contiguous(rows, matrices, product, labels)
        return product

    first = multiply(_input_of(layer, hidden, count=count, gather=(order[: len(labels)], places)), w13)
    second = multiply(_input_of(layer, first, activate=True, count=count), w2)
    return sum_slots(layer, second, ids, places, weights)
