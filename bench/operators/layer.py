"""The layer outside its MoE block: the projections, attention, and the three in a chain."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import tilecast
from bench.models import ATTENTIONS, PROJECTIONS, Attention, Projection
from bench.operators.examples import difference, normal
from bench.peers import flashinfer_attention
from bench.peers import layer as peers
from bench.table import DEVICE, Inputs, Table

TOKENS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
SHORT = ("1 x 512", "4 x 512", "8 x 512", "32 x 512", "256 x 512")
LONG = ("1 x 8192", "1 x 131072", "8 x 8192", "32 x 8192", "256 x 4096", "32 ragged", "256 ragged")
PAGE = 16
LONGEST = 131072  # An engine's page table always has room for its longest request.
COLD_BYTES = 160 << 20  # Calls take turns among this much of weights or of cache, which then miss L2.
CHAIN_CALLS = 32
CHECKED_ROWS = 4
ALLOWED_ERRORS = {True: 0.04, False: 0.005}  # With and without FP8 activations.


def copies_for(size: int) -> int:
    return 1 if DEVICE == "cpu" else min(-(-COLD_BYTES // size), 64)


def around_one(size: int) -> Tensor:
    return (torch.rand(size, device=DEVICE) + 0.5).bfloat16()


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + peers.EPSILON).rsqrt() * weight.double()


@functools.cache
def weights_of(shape: Projection, copies: int) -> Inputs:
    w = normal(copies, shape.outputs, shape.width)
    if not shape.fp8:
        return {"w": (w * shape.width**-0.5).bfloat16()}
    scales = torch.rand(copies, shape.outputs // peers.GROUP, shape.width // peers.GROUP, device=DEVICE) + 0.5
    return {"w": (w * 64).to(peers.FP8), "w_scales": scales * shape.width**-0.5 / 64}


def linear_inputs(shape: Projection, tokens: int) -> Inputs:
    inputs = {"shape": shape, "x": normal(tokens, shape.width).bfloat16()}
    if shape.norm:
        inputs |= {"residual": normal(tokens, shape.width).bfloat16(), "norm_weight": around_one(shape.width)}
    return inputs | weights_of(shape, copies_for(shape.width * shape.outputs * (1 if shape.fp8 else 2)))


def linear_constants(shape: Projection) -> Inputs:
    weight_format = "fp8_block" if shape.fp8 else "plain"
    return {"width": shape.width, "outputs": shape.outputs, "weight_format": weight_format, "norm": shape.norm}


def our_linear(shape: Projection, **tensors: Tensor) -> Tensor:
    result = tilecast.kernel("linear", **linear_constants(shape))(**tensors)
    return result[0] if shape.norm else result


def linear_in_fp64(shape: Projection, x: Tensor, w: Tensor, **more: Tensor) -> Tensor:
    rows, matrix = x.double(), w.double()
    if shape.norm:
        rows = rms_norm(rows + more["residual"], more["norm_weight"])
    if shape.fp8:
        matrix *= more["w_scales"].repeat_interleave(peers.GROUP, 0).repeat_interleave(peers.GROUP, 1)
    return rows @ matrix.T


def linear_error(result: Tensor, shape: Projection, **tensors: Tensor) -> float:
    exact = linear_in_fp64(shape, **tensors)
    return float((result - exact).norm() / exact.norm())


def check_linear(result: Tensor, shape: Projection, **tensors: Tensor) -> str | None:
    error = linear_error(result, shape, **tensors)
    return None if error <= ALLOWED_ERRORS[shape.fp8] else f"its error is {error:.2g}"


def read(name: str, **inputs: Any) -> None:
    from bench.floors import read_chosen

    tensor = inputs[name]
    read_chosen(tensor, tensor[None], tensor[None], tensor.new_empty(0, dtype=torch.int64))


def linear_table(name: str, shape: Projection) -> Table:
    contenders: dict[str, Callable[..., Any]] = {"tilecast": our_linear}
    contenders |= {"vLLM, DeepGEMM": peers.with_deepgemm} if shape.fp8 else {"vLLM, cuBLAS": peers.cublas}
    if shape.fp8 and shape.norm:
        contenders["vLLM with a fused norm, DeepGEMM"] = partial(peers.with_deepgemm, fused=True)
    contenders["vLLM, SGLang's GEMV"] = peers.sglang_gemv
    return Table(
        f"linear_{name}",
        f"A projection: {shape.title}",
        "tokens",
        TOKENS,
        partial(linear_inputs, shape),
        contenders,
        check_linear,
        fresh=("x", "residual") if shape.norm else (),  # vLLM works in place.
        floor=("reading the weights", partial(read, "w")),
        rotated=("w", "w_scales") if shape.fp8 else ("w",),
        error=linear_error,
        chained=True,
        brief=True,
    )


def lengths_of(batch: str) -> Tensor:
    """A ragged batch has one request of the greatest length. The others are log-uniform from 32 to 8192."""
    requests, _, length = batch.partition(" x ")
    if length:
        return torch.full((int(requests),), int(length), dtype=torch.int32)
    lengths = (2 ** (5 + 8 * torch.rand(int(batch.split()[0])))).int()
    lengths[len(lengths) // 2] = LONGEST
    return lengths


def attention_inputs(model: Attention, batch: str) -> Inputs:
    """The cache is vLLM's, with each key beside its value. Pages are shuffled, and each call takes other ones."""
    lengths = lengths_of(batch).to(DEVICE)
    own_pages = -(-lengths // PAGE)
    pages = int(own_pages.sum())
    copies = copies_for(pages * PAGE * model.kv_heads * model.head_dim * 4)
    cache = torch.randn(copies * pages, PAGE, model.kv_heads, 2 * model.head_dim, dtype=torch.bfloat16, device=DEVICE)
    used = torch.arange(LONGEST // PAGE, device=DEVICE) < own_pages[:, None]
    page_table = torch.zeros(copies, *used.shape, dtype=torch.int32, device=DEVICE)
    page_list = torch.randperm(copies * pages, dtype=torch.int32, device=DEVICE).view(copies, pages)
    page_table[:, used] = page_list
    positions = lengths.long() - 1
    last_pages = page_table[:, torch.arange(len(lengths)), positions // PAGE]
    angles = torch.rand(int(lengths.max()), model.rotary_dim // 2, device=DEVICE) * 2 * torch.pi
    across = (model.heads, model.kv_heads) if model.qk_norm == "layer" else (1, 1)
    schedule = partial(peers.flash_attention, model, lengths, PAGE)
    return {
        "model": model,
        "qkv": normal(len(lengths), (model.heads + 2 * model.kv_heads) * model.head_dim).bfloat16(),
        "keys": cache[..., : model.head_dim],
        "values": cache[..., model.head_dim :],
        "share": cache.view(copies, -1),
        "page_table": page_table,
        "page_list": page_list,
        "queries": normal(len(lengths), model.heads, model.head_dim).bfloat16(),
        "lengths": lengths,
        "positions": positions,
        "cos_sin": torch.cat([angles.cos(), angles.sin()], 1).bfloat16(),
        "q_weight": around_one(across[0] * model.head_dim),
        "k_weight": around_one(across[1] * model.head_dim),
        "slots": last_pages * PAGE + positions % PAGE,
        "one": torch.ones((), device=DEVICE),
        "in_graph": functools.cache(partial(schedule, LONGEST, peers.GRAPH_SPLITS)),
        "eager": functools.cache(partial(schedule, len(angles), 0)),
        "xqa": functools.cache(partial(flashinfer_attention.xqa, model, lengths)),
        "paged": functools.cache(partial(flashinfer_attention.paged, model, lengths)),
    }


def attention_constants(model: Attention) -> Inputs:
    return {name: value for name, value in model._asdict().items() if name != "title"}


ATTENTION_TENSORS = ("qkv", "keys", "values", "page_table", "lengths", "positions", "cos_sin", "q_weight", "k_weight")


def our_attention(model: Attention, **inputs: Any) -> Tensor:
    kernel = tilecast.kernel("attention_decode", **attention_constants(model))
    return kernel(*(inputs[name] for name in ATTENTION_TENSORS))


def vllm_attention(schedule: str, **inputs: Any) -> Tensor:
    return peers.vllm_attention(attend=inputs[schedule](), **inputs)


class Alone(NamedTuple):
    """Attention of ready queries over the cache as it is, which is less work than the others do."""

    output: Tensor


def alone(kernel: str, pages: str, queries: Tensor, keys: Tensor, values: Tensor, **inputs: Any) -> Alone:
    return Alone(inputs[kernel]()(queries, keys, values, inputs[pages]))


def cached(cache: Tensor, pages: Tensor, length: int) -> Tensor:
    return cache[pages[: -(-length // PAGE)]].flatten(0, 1)[:length].double()


def attend_in_fp64(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    scores = queries.unflatten(0, (keys.shape[1], -1)) @ keys.permute(1, 2, 0) * keys.shape[2] ** -0.5
    return (scores.softmax(-1) @ values.transpose(0, 1)).flatten()


def alone_in_fp64(_model: Attention, row: int, queries: Tensor, page_table: Tensor, **inputs: Any) -> Tensor:
    keys, values = (cached(inputs[name], page_table[row], int(inputs["lengths"][row])) for name in ("keys", "values"))
    return attend_in_fp64(queries[row].double(), keys, values)


def attention_in_fp64(model: Attention, row: int, qkv: Tensor, page_table: Tensor, **inputs: Any) -> Tensor:
    length = int(inputs["lengths"][row])
    cosines, sines = inputs["cos_sin"][length - 1].double().chunk(2)

    def prepared(heads: Tensor, weight: Tensor) -> Tensor:
        heads = rms_norm(heads.reshape(-1, len(weight)), weight).view(heads.shape)
        first, second = heads[:, : model.rotary_dim].chunk(2, 1)
        rest = heads[:, model.rotary_dim :]
        return torch.cat([first * cosines - second * sines, second * cosines + first * sines, rest], 1)

    def with_new(cache: Tensor, new: Tensor) -> Tensor:
        return torch.cat([cached(cache, page_table[row], length - 1), new[None]])

    q, k, v = qkv[row].double().view(-1, model.head_dim).split([model.heads, model.kv_heads, model.kv_heads])
    keys = with_new(inputs["keys"], prepared(k, inputs["k_weight"]))
    return attend_in_fp64(prepared(q, inputs["q_weight"]), keys, with_new(inputs["values"], v))


def check_attention(result: Tensor | Alone, model: Attention, **inputs: Any) -> str | None:
    output, exact = (result.output, alone_in_fp64) if isinstance(result, Alone) else (result, attention_in_fp64)
    rows = range(0, len(output), max(len(output) // CHECKED_ROWS, 1))
    errors = [difference(output[row], exact(model, row, **inputs)) for row in rows]
    return next(filter(None, errors), None)


def attention_table(name: str, model: Attention) -> Table:
    return Table(
        f"attention_{name}",
        f"Attention with its norms, rotation and write: {model.title}",
        "requests x tokens",
        (*SHORT, *LONG),
        partial(attention_inputs, model),
        {
            "tilecast": our_attention,
            "vLLM": partial(vllm_attention, "in_graph"),
            "vLLM, outside graphs": partial(vllm_attention, "eager"),
            "vLLM with FlashInfer": partial(vllm_attention, "xqa"),
            "FlashAttention 3 alone": partial(alone, "eager", "page_table"),
            "FlashInfer's XQA alone": partial(alone, "xqa", "page_table"),
            "FlashInfer's FA2 alone": partial(alone, "paged", "page_list"),
        },
        check_attention,
        floor=("reading as many pages", partial(read, "share")),
        fresh=("qkv",),  # vLLM works in place.
        rotated=("page_table", "page_list", "slots", "share"),
        chained=True,
        brief=True,
    )


def chain_inputs(name: str, batch: str) -> Inputs:
    """Successive calls take successive copies of the weights and of the cache."""
    attention = attention_inputs(ATTENTIONS[name], batch)
    tokens = len(attention["lengths"])
    first, last = (linear_inputs(PROJECTIONS[f"{name}_{part}"], tokens) for part in ("qkv", "out"))
    rotated = ("w", "w_scales", "page_table", "slots")
    steps = [
        [{key: value[call % len(value)] if key in rotated else value for key, value in part.items()} for part in parts]
        for call, parts in enumerate([(first, attention, last)] * CHAIN_CALLS)
    ]
    return {"steps": steps, "x": first["x"], "residual": first["residual"]}


def run_chain(
    project: Callable[..., Tensor], attend: Callable[..., Tensor], steps: list[Inputs], **tensors: Tensor
) -> Tensor:
    first, attention, last = steps
    attended = attend(**attention | {"qkv": project(**first | tensors)})
    return project(**last | {"x": attended})


def our_layer(steps: list[Inputs], x: Tensor, residual: Tensor) -> Tensor:
    first, attention, last = steps
    constants = {name: linear_constants(first["shape"])[name] for name in ("width", "weight_format")}
    kernel = tilecast.kernel("attention_layer", **constants, **attention_constants(attention["model"]))
    arguments = {name: attention[name] for name in ATTENTION_TENSORS[1:]}
    arguments |= {"x": x, "residual": residual, "norm_weight": first["norm_weight"]}
    arguments |= {"qkv_w": first["w"], "out_w": last["w"]}
    if first["shape"].fp8:
        arguments |= {"qkv_scales": first["w_scales"], "out_scales": last["w_scales"]}
    return kernel(**arguments)[0]


def check_chain(result: Tensor, steps: list[Inputs], **tensors: Tensor) -> str | None:
    def first_row(model: Attention, **inputs: Any) -> Tensor:
        return attention_in_fp64(model, 0, **inputs)[None]

    exact = run_chain(linear_in_fp64, first_row, steps, **tensors)
    error = float((result[0] - exact).norm() / exact.norm())
    return None if error <= 3 * ALLOWED_ERRORS[steps[0]["shape"].fp8] else f"its error is {error:.2g}"


def chain_table(name: str, model: Attention) -> Table:
    usual = peers.with_deepgemm if PROJECTIONS[f"{name}_qkv"].fp8 else peers.cublas
    attend = partial(vllm_attention, "in_graph")
    return Table(
        f"chain_{name}",
        f"From the norm before attention to the projection after it: {model.title}",
        "requests x tokens",
        SHORT,
        partial(chain_inputs, name),
        {
            "tilecast": our_layer,
            "tilecast, three calls": partial(run_chain, our_linear, our_attention),
            "vLLM": partial(run_chain, usual, attend),
            "vLLM, SGLang's GEMV": partial(run_chain, peers.sglang_gemv, attend),
        },
        check_chain,
        fresh=("x", "residual"),
        rotated=("steps",),
        chained=True,
        brief=True,
    )


TABLES = [
    *(linear_table(name, shape) for name, shape in PROJECTIONS.items()),
    *(attention_table(name, model) for name, model in ATTENTIONS.items()),
    *(chain_table(name, model) for name, model in ATTENTIONS.items()),
]
