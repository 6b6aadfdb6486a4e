"""MoE layers with 4-bit experts, whose products are Marlin's, Humming's or those of triton_kernels.

Each gets the weights padded and reordered as vLLM would give them. The rest of the layer is that of moe_layer.py.
"""

import functools
import importlib
import json
import re
import shutil
import subprocess
import sys
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from bench.engine import fatbin, site
from bench.models import Layer
from bench.operators.moe_four_bit import ALPHA, Matrix
from bench.peers import moe_layer, release, vllm_wheel

HUMMING = "0.1.20"
FOLDER = release.KIT / f"four-bit-{vllm_wheel.VERSION}-{HUMMING}"
LIBRARY = "_moe_C_stable_libtorch.abi3.so"
# vLLM's numbers for its types. Marlin's kernels have them in their names, and then the scales' group in sixteens.
BF16, E8M0 = 1125899906909960, 2814749767106568
MARLIN_TYPES = {"mxfp4": 562949953487106, "int4": 1125899907892224}
MARLIN_KERNELS = (
    rf"MarlinILl{BF16}ELl({MARLIN_TYPES['mxfp4']}ELl{BF16}ELl{E8M0}|{MARLIN_TYPES['int4']}E\w+Lb[01]ELi4ELi2ELb0)"
)


def fetch() -> None:
    """The wheel has Marlin only as PTX, which the driver would compile for minutes."""
    if FOLDER.exists():
        return
    vllm = site.release("vllm", vllm_wheel.VERSION) / "vllm"
    with site.filled(FOLDER) as folder:
        release.install(f"humming-kernels=={HUMMING}", "3.12", folder)
        shutil.copytree(vllm / "third_party/triton_kernels", folder / "triton_kernels")
        shutil.copyfile(vllm / LIBRARY, folder / LIBRARY)
        fatbin.trim(folder / LIBRARY, re.compile(MARLIN_KERNELS).search, assembles=True)
        subprocess.run(["strip", folder / LIBRARY], check=True)


def _fetched(name: str) -> str:
    if not FOLDER.exists():
        raise release.MissingPeerError("the 4-bit peers are not fetched: run `python -m bench fetch`")
    return str(FOLDER / name)


def _module(name: str) -> Any:
    if _fetched("") not in sys.path:
        sys.path.insert(0, _fetched(""))
    return importlib.import_module(name)


def _padded(layer: Layer, w13: Matrix, w2: Matrix, width: int, intermediate: int) -> tuple[Matrix, Matrix]:
    """Only gpt-oss needs it, whose gate rows alternate with the others."""

    def grown(matrix: Matrix, rows: int, columns: int) -> Matrix:
        more_rows, more_columns = rows - matrix.codes.shape[1], columns - 2 * matrix.codes.shape[2]
        codes = F.pad(matrix.codes, (0, more_columns // 2, 0, more_rows))
        scales = F.pad(matrix.scales, (0, more_columns // 32, 0, more_rows))
        return Matrix(codes, scales, None if matrix.bias is None else F.pad(matrix.bias, (0, more_rows)))

    assert layer.is_oai or intermediate == layer.intermediate
    return grown(w13, 2 * intermediate, width), grown(w2, width, intermediate)


@triton.jit
def _activate_rows(
    source: tl.tensor,
    target: tl.tensor,
    rows: tl.tensor,
    width: tl.constexpr,
    limit: tl.constexpr,
    alpha: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """With an `alpha` it is gpt-oss's activation."""
    row = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)[:, None]
    column = tl.program_id(1) * 128 + tl.arange(0, 128)
    if alpha != 0:
        both = tl.load(source + row * 2 * width + tl.program_id(1) * 256 + tl.arange(0, 256), row < rows)
        gate, up = tl.split(tl.reshape(both.to(tl.float32), (block, 128, 2)))
    else:
        gate = tl.load(source + row * 2 * width + column, row < rows).to(tl.float32)
        up = tl.load(source + row * 2 * width + width + column, row < rows).to(tl.float32)
    if limit != 0:
        gate, up = tl.minimum(gate, limit), tl.clamp(up, -limit, limit)
    values = gate * tl.sigmoid(alpha * gate) * (up + 1) if alpha != 0 else gate * tl.sigmoid(gate) * up
    tl.store(target + row * width + column, values.to(tl.bfloat16), row < rows)


def _activate(layer: Layer, source: Tensor) -> Tensor:
    rows, width = len(source), source.shape[1] // 2
    target, block = source.new_empty(rows, width), 4 if rows <= 256 else 16
    constants = (width, layer.limit, ALPHA if layer.is_oai else 0, block)
    _activate_rows[(triton.cdiv(rows, block), width // 128)](source, target, rows, *constants, num_warps=block // 4)
    return target


def _for_marlin(matrix: Matrix) -> Matrix:
    """Its words hold fragments of mma.sync, from tiles of 64 rows and 16 columns."""
    experts, rows, columns = *matrix.codes.shape[:2], 2 * matrix.codes.shape[2]
    words = matrix.codes.new_empty(experts, columns // 16, 8 * rows)
    for source, target in zip(matrix.codes.split(32), words.split(32), strict=True):
        # A byte's codes are 8 columns apart, and the halves of a word hold the even and the odd columns.
        first, second = source.view(len(source), rows // 64, 4, 2, 8, columns // 16, 2, 4).unbind(6)
        halves = torch.stack([first & 15 | second << 4, first >> 4 | second & 0xF0], -1)
        target.copy_(halves.permute(0, 5, 1, 4, 6, 2, 7, 3).reshape(target.shape))
    scales = matrix.scales.mT.reshape(-1, 8, 8).mT
    if scales.dtype == torch.uint8:
        scales = scales.reshape(-1, 2, 2).mT.contiguous().view(torch.float8_e8m0fnu)
    bias = None if matrix.bias is None else matrix.bias.view(-1, 4, 4, 2).transpose(1, 2).reshape(experts, rows)
    return Matrix(words.view(torch.int32), scales.reshape(experts, columns // 32, rows), bias)


@functools.lru_cache(maxsize=1)
def _marlin_weights(layer: Layer, w13: Matrix, w2: Matrix) -> tuple[Matrix, Matrix, Tensor]:
    torch.ops.load_library(_fetched(LIBRARY))
    first, second = _padded(layer, w13, w2, marlin_width(layer), triton.cdiv(layer.intermediate, 128) * 128)
    locks = 4 * torch.cuda.get_device_properties(0).multi_processor_count
    return _for_marlin(first), _for_marlin(second), torch.zeros(locks, dtype=torch.int32, device="cuda")


def marlin_width(layer: Layer) -> int:
    return -(layer.width // -256) * 256


def with_marlin(layer: Layer, hidden: Tensor, padded_hidden: Tensor, w13: Matrix, w2: Matrix, **gate: Any) -> Tensor:
    """vLLM pads the tokens for it, which costs it nothing here."""
    first, second, locks = _marlin_weights(layer, w13, w2)
    weights, ids = moe_layer.route(layer, hidden, **gate)
    block = next((size for size in (8, 16, 32, 48) if ids.numel() / layer.held / size < 0.9), 64)
    alignment = moe_layer.align(layer, ids, None, block)

    def multiply(rows: Tensor, matrix: Matrix, is_last: bool) -> Tensor:
        product = hidden.new_empty(ids.numel(), matrix.scales.shape[2])
        operands = (rows, product, matrix.codes, matrix.bias, matrix.scales, None, None, locks, *alignment, weights)
        scheme = (block, 1 if is_last else layer.slots, is_last, MARLIN_TYPES[layer.four_bit])
        sizes = (len(rows), product.shape[1], rows.shape[1])
        return torch.ops._moe_C.moe_wna16_marlin_gemm(*operands, *scheme, *sizes, False, True, False, -1, -1, -1)

    products = multiply(_activate(layer, multiply(padded_hidden, first, False)), second, True)
    return moe_layer.sum_slots(layer._replace(width=products.shape[1]), products, ids, None, None)[:, : layer.width]


class Hummed(NamedTuple):
    """A matrix as Humming has prepared it, with its choices of a kernel by the number of pairs."""

    config: Any
    tensors: dict[str, Tensor]
    choices: list[Any]

    def choice(self, pairs: int) -> Any:
        return next(choice for least, most, choice in self.choices if least < pairs <= most)


HUMMING_MODE = json.dumps({"use_batch_invariant": False, "use_f16_accum": False, "gemm_type": "indexed"})


def for_humming(layer: Layer, matrix: Matrix) -> Hummed:
    is_mxfp4 = layer.four_bit == "mxfp4"
    types = {"b_dtype": "float4e2m1", "bs_dtype": "float8e8m0"} if is_mxfp4 else {"b_dtype": "uint4"}
    tensors = {"weight": matrix.codes.view(torch.int32)} | ({} if matrix.bias is None else {"bias": matrix.bias})
    tensors["weight_scale"] = matrix.scales.view(torch.float8_e8m0fnu) if is_mxfp4 else matrix.scales
    config, tensors = _module("humming.transform").prepare_and_transform_humming_tensors(
        tensors,
        shape_n=matrix.codes.shape[1],
        shape_k=2 * matrix.codes.shape[2],
        weight_schema=_module("humming.schema").HummingWeightSchema(**types, weight_scale_group_size=32),
        num_experts=layer.held,
        pad_n_to_multiple=256,
        pad_k_to_multiple=128,
        has_bias=matrix.bias is not None,
        torch_dtype=torch.bfloat16,
        device=matrix.codes.device,
    )
    return Hummed(config, tensors, _module("humming.tune").get_heuristics_config(config, gemm_type="indexed"))


@functools.lru_cache(maxsize=1)
def _humming_weights(layer: Layer, w13: Matrix, w2: Matrix) -> tuple[Hummed, Hummed, Tensor, Tensor]:
    first, second = _padded(layer, w13, w2, layer.width, triton.cdiv(layer.intermediate, 64) * 64)
    locks, places = torch.zeros(2048, dtype=torch.int32, device="cuda"), torch.arange(1 << 18, device="cuda")
    return for_humming(layer, first), for_humming(layer, second), locks, places


def with_humming(layer: Layer, hidden: Tensor, w13: Matrix, w2: Matrix, **gate: Any) -> Tensor:
    """Its indexed product with bf16 inputs, which is vLLM's default for these layers."""
    first, second, locks, places = _humming_weights(layer, w13, w2)
    weights, ids = moe_layer.route(layer, hidden, **gate)
    align = functools.cache(functools.partial(moe_layer.align, layer, ids, None))

    def multiply(rows: Tensor, matrix: Hummed, slots: int) -> Tensor:
        choice = matrix.choice(ids.numel())
        alignment = zip(("sorted_ids", "expert_ids", "num_tokens_padded"), align(choice["block_shape"][0]), strict=True)
        return _module("humming.forward").humming_forward(
            matrix.config,
            rows,
            **matrix.tensors,
            **dict(alignment),
            outputs=rows.new_empty(ids.numel(), matrix.config.shape_n - matrix.config.pad_shape_n),
            locks=locks,
            top_k=slots,
            valid_shape_m=ids.numel(),
            compute_config=HUMMING_MODE,
            tuning_config=json.dumps(choice),
        )

    products = multiply(_activate(layer, multiply(hidden, first, layer.slots)), second, 1)
    return moe_layer.sum_slots(layer, products, ids, places, weights)


def _for_triton_kernels(matrix: Matrix) -> tuple[Any, Tensor | None, Any]:
    tensor, layout = _module("triton_kernels.tensor"), _module("triton_kernels.tensor_details.layout")
    code_layout, code_options = layout.make_default_matmul_mxfp4_w_layout(mx_axis=1)
    scale_layout, scale_options = layout.make_default_matmul_mxfp4_w_scale_layout(mx_axis=1, num_warps=8)
    codes = tensor.wrap_torch_tensor(matrix.codes.mT, dtype=tensor.FP4)
    scales = tensor.wrap_torch_tensor(F.pad(matrix.scales, (0, -matrix.scales.shape[2] % 4)).mT)
    precision = _module("triton_kernels.matmul_ogs").PrecisionConfig(
        weight_scale=tensor.convert_layout(scales, scale_layout, **scale_options)
    )
    bias = None if matrix.bias is None else matrix.bias.float()
    return tensor.convert_layout(codes, code_layout, **code_options), bias, precision


@functools.lru_cache(maxsize=1)
def _triton_kernels_weights(layer: Layer, w13: Matrix, w2: Matrix) -> list[tuple[Any, Tensor | None, Any]]:
    _module("triton_kernels.matmul_ogs_details.opt_flags").update_opt_flags_constraints({"split_k": 1})
    padded = _padded(layer, w13, w2, layer.width, triton.cdiv(layer.intermediate, 64) * 64)
    return [_for_triton_kernels(matrix) for matrix in padded]


def with_triton_kernels(
    layer: Layer, hidden: Tensor, w13: Matrix, w2: Matrix, gate: Tensor, bf16_gate: Tensor, **_: Any
) -> Tensor:
    """With its own router and activation, which are those of gpt-oss."""
    first, second = _triton_kernels_weights(layer, w13, w2)
    products, swiglu = _module("triton_kernels.matmul_ogs"), _module("triton_kernels.swiglu").swiglu_fn
    logits = moe_layer.logits_of(layer, hidden, gate, bf16_gate)
    routing, gather, scatter = _module("triton_kernels.routing").routing(logits, layer.slots)
    function = products.FnSpecs("swiglu", swiglu, ("alpha", "limit"))
    activation = products.FusedActivation(function, (ALPHA, layer.limit), 2)
    inner = products.matmul_ogs(hidden, *first[:2], routing, gather, None, first[2], fused_activation=activation)
    return products.matmul_ogs(inner, *second[:2], routing, None, scatter, second[2], gammas=routing.gate_scal)
