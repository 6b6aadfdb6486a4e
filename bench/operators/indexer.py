"""The sparse-attention indexer: each kernel, and a whole step of five layers. Pages are shuffled."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilecast
from bench.peers import deepgemm, flashinfer, sglang
from bench.table import DEVICE, Inputs, Table, shipped
from tilecast.indexer import Indexer, Keys

CONTEXT = 131072 if DEVICE == "cuda" else 1024
PAGE, BLOCK, CANDIDATES, TOPK = 64, 8, 2048, 512
BATCHES = ("8 / 8", "48 / 8", "64 / 64", "1024 / 1")  # Rows and requests.
CONSUMERS = 4
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6)
SCORER_INPUTS = ("q", "weights", "cache", "requests", "page_table", "lengths")


def v41() -> Any:
    return shipped("deepseek-v4.1")


def dsv4(module: str) -> Any:
    return sglang.RELEASE.load(f"kernels.ops.attention.dsv4.{module}")


def integers(*shape: int, value: int = 0) -> Tensor:
    return torch.full(shape, value, dtype=torch.int32, device=DEVICE)


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)


def make_cache(pages: int, cache_format: str) -> Tensor:
    """Normal keys, quantised."""
    keys = normal(pages * PAGE, 128)
    if cache_format == "bf16":
        return keys
    cache = torch.empty(pages, PAGE * (68 if cache_format == "fp4" else 132), dtype=torch.uint8, device=DEVICE)
    store = (v41() if cache_format == "fp4" else shipped("deepseek-v3.2")).index_store
    store(keys, torch.arange(len(keys), device=DEVICE), cache)
    return cache


def make_inputs(batch: str, cache_format: str = "fp4", context: int = CONTEXT, heads: int = 32) -> Inputs:
    rows, requests = map(int, batch.split("/"))
    pages = requests * context // PAGE
    inputs: Inputs = {
        "q": normal(rows, heads, 128),
        "weights": normal(rows, heads),
        "cache": make_cache(pages, cache_format),
        "lengths": integers(rows, value=context),
        "width": context,
    }
    if cache_format == "fp8":
        inputs |= {"q": inputs["q"].to(torch.float8_e4m3fn), "weights": inputs["weights"].float()}
    if cache_format != "bf16":
        table = torch.randperm(pages, device=DEVICE).view(requests, -1).int()
        inputs["page_table"] = table
        inputs["slot_table"] = (table[..., None] * PAGE + torch.arange(PAGE, device=DEVICE)).flatten(1).int()
        inputs["requests"] = (torch.arange(rows, device=DEVICE) * requests // rows).int()
    return inputs


def make_candidates(cache_format: str, batch: str) -> Inputs:
    inputs = make_inputs(batch, cache_format)
    noise = torch.rand(len(inputs["q"]), CONTEXT // BLOCK, device=DEVICE)
    blocks = noise.topk(min(CANDIDATES, noise.shape[1])).indices.sort().values
    mask = torch.zeros_like(noise, dtype=torch.bool).scatter(1, blocks, True).repeat_interleave(BLOCK, 1)
    return inputs | {"blocks": blocks.int(), "mask": mask, "width": blocks.shape[1] * BLOCK}


def make_capacity(capacity: int) -> Inputs:
    inputs = make_inputs("8 / 8", context=8704 if DEVICE == "cuda" else CONTEXT)
    for name, size in (("page_table", capacity // PAGE), ("slot_table", capacity)):
        inputs[name] = torch.nn.functional.pad(inputs[name], (0, size - inputs[name].shape[1]))
    return inputs | {"width": capacity}


def read_keys(cache: Tensor, slots: Tensor) -> Tensor:
    if cache.dtype != torch.uint8:
        return cache[slots].double()
    size = 64 if cache.shape[1] == PAGE * 68 else 128
    payload = cache[:, : PAGE * size].unflatten(1, (PAGE, size))[slots // PAGE, slots % PAGE]
    scales = cache[:, PAGE * size :].unflatten(1, (PAGE, 4))[slots // PAGE, slots % PAGE]
    if size == 128:
        return payload.view(torch.float8_e4m3fn).double() * scales.view(torch.float32)
    codes = torch.stack([payload % 16, payload // 16], -1).flatten(1).long()
    return torch.tensor(E2M1, device=DEVICE)[codes] * 2.0 ** (scales.double() - 127).repeat_interleave(32, 1)


def last_row_scores(
    positions: Tensor, q: Tensor, weights: Tensor, cache: Tensor, **inputs: Any
) -> tuple[Tensor, Tensor]:
    """In fp64, and the sums of absolute values that bound their errors."""
    keys = read_keys(cache, inputs["slot_table"][-1, positions].long() if "slot_table" in inputs else positions)
    query, weight = q[-1].double().T, weights[-1].double()
    return (keys @ query).relu() @ weight, keys.abs() @ query.abs() @ weight.abs()


def positions_of(blocks: Tensor) -> Tensor:
    return (blocks.long()[:, None] * BLOCK + torch.arange(BLOCK, device=DEVICE)).flatten()


def check_scores(result: Tensor, **inputs: Any) -> str | None:
    positions = torch.arange(int(inputs["lengths"][-1]), device=DEVICE)
    positions = positions_of(inputs["blocks"][-1]) if "blocks" in inputs else positions
    got = result[-1] if result.shape[1] == len(positions) else result[-1, positions]
    expected, size = last_row_scores(positions, **inputs)
    error = float(((got - expected).abs() / size).max())
    return None if error <= 1e-3 else f"a score is off by {error:.1e} of its terms' sizes"


def scorer_inputs(inputs: Inputs) -> Inputs:
    return {name: inputs[name] for name in SCORER_INPUTS if name in inputs}


def by_slots(score: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda page_table, slot_table, **inputs: score(**inputs, extra={"slot_table": slot_table})


def tilecast_dense(spec: str, width: int, extra: Inputs | None = None, **inputs: Any) -> Any:
    return shipped(spec).index_score_live(**scorer_inputs(inputs), **extra or {}, capacity=width)


def tilecast_candidates(blocks: Tensor, extra: Inputs | None = None, **inputs: Any) -> Any:
    return v41().index_score_candidates(**scorer_inputs(inputs), **extra or {}, blocks=blocks)


def unrounded_dense(width: int, **inputs: Any) -> Any:
    return tilecast.kernel("index_score", rounding="f32", fill_tail=False)(**scorer_inputs(inputs), capacity=width)


def unrounded_candidates(blocks: Tensor, **inputs: Any) -> Any:
    return tilecast.kernel("index_score_candidates", rounding="f32")(**scorer_inputs(inputs), blocks=blocks)


def triton_baseline(**inputs: Any) -> Tensor:
    from bench import indexer_baseline

    return indexer_baseline.score(**inputs)


def sglang_paged(q: Tensor, slot_table: Tensor, mask: Tensor | None = None, **inputs: Any) -> Any:
    """On Hopper it scores a consumer's FP4 keys in the whole context's columns, under a mask."""
    tensors = (q, inputs["weights"], inputs["requests"], slot_table, inputs["lengths"], inputs["cache"])
    sharing = min(len(q) // len(slot_table), 16)
    return dsv4("fp4_indexer").fp4_index_logits_paged(
        *tensors, PAGE, slot_table.shape[1], 1, mask, rows_per_request=sharing
    )


def sglang_bf16(q: Tensor, cache: Tensor, weights: Tensor, blocks: Tensor, lengths: Tensor, **_: Any) -> Any:
    return dsv4("candidate_scores").candidate_scores(q, cache, weights, blocks, lengths)


def make_fp8(context: int, batch: str) -> Inputs:
    """DeepGEMM's schedule, and the unpaged keys that its prefill kernel takes, are made outside the timing."""
    inputs = make_inputs(batch, "fp8", min(context, CONTEXT), heads=64)
    pages, lengths = inputs["cache"][inputs["page_table"][0]], inputs["lengths"].view(len(inputs["page_table"]), -1)
    unpaged = (
        pages[:, : PAGE * 128].reshape(-1, 128).view(torch.float8_e4m3fn),
        pages[:, PAGE * 128 :].flatten().view(torch.float32),
    )
    schedule = functools.cache(
        lambda: deepgemm.module().get_paged_mqa_logits_metadata(lengths, PAGE, deepgemm.module().get_num_sms())
    )
    return inputs | {"unpaged": unpaged, "schedule": schedule, "starts": integers(lengths.numel())}


def deepgemm_dense(
    q: Tensor, weights: Tensor, cache: Tensor, page_table: Tensor, lengths: Tensor, width: int, **inputs: Any
) -> Any:
    if len(page_table) == 1:
        return deepgemm.module().fp8_mqa_logits(q, inputs["unpaged"], weights, inputs["starts"], lengths)
    q, lengths = (tensor.unflatten(0, (len(page_table), -1)) for tensor in (q, lengths))
    pages = cache.view(len(cache), PAGE, 1, -1)
    return deepgemm.module().fp8_paged_mqa_logits(q, pages, weights, lengths, page_table, inputs["schedule"](), width)


def scored_bytes(q: Tensor, cache: Tensor, width: int, **inputs: Any) -> int:
    """Each key that some row needs, once, and the scores."""
    requests = len(inputs["page_table"]) if "page_table" in inputs else 1
    share = min(len(q) * width / (requests * int(inputs["lengths"].max())), 1)
    return int(cache.nbytes * share) + 4 * len(q) * width


def make_scores(shape: str) -> Inputs:
    """Rounded to bf16, as the scorers leave them, so the cut falls inside a tie."""
    rows, width = map(int, shape.split("/"))
    lengths = integers(rows, value=width)
    plan = functools.cache(lambda: dsv4("topk").plan_topk_v2(lengths))
    return {"scores": normal(rows, width).float(), "lengths": lengths, "counts": lengths // BLOCK, "plan": plan}


def check_best(result: Tensor, keys: Tensor) -> str | None:
    """Peers break ties in any way, and write in any order."""
    distinct = bool((result.sort().values.diff() > 0).all())
    values = keys.gather(1, result.long()).sort(descending=True).values
    return None if distinct and torch.equal(values, keys.topk(result.shape[1]).values) else "these are not the largest"


def check_published(result: Tensor, scores: Tensor, **_: Any) -> str | None:
    keys = scores.unflatten(1, (-1, BLOCK)).amax(2)
    keys[:, -1] = torch.inf
    return check_best(result, keys)


def sglang_select(
    deterministic: bool, topk: int, scores: Tensor, lengths: Tensor, plan: Callable[[], Tensor], **_: Any
) -> Tensor:
    positions = lengths.new_empty(len(scores), topk)
    dsv4("topk").topk_transform_paged_v2(scores, lengths, None, positions, 1, plan(), deterministic=deterministic)
    return positions


def selectors(spec: str, topk: int) -> dict[str, Callable[..., Any]]:
    return {
        "tilecast": lambda scores, lengths, **_: shipped(spec).index_select(scores, lengths),
        "SGLang, any ties": partial(sglang_select, False, topk),
        "SGLang, lowest ties": partial(sglang_select, True, topk),
        "FlashInfer": lambda scores, **_: flashinfer.RELEASE.load("topk").top_k(scores, topk)[1],
    }


PUBLISHERS: dict[str, Callable[..., Any]] = {
    "tilecast": lambda scores, lengths, **_: v41().index_publish(scores, lengths),
    "SGLang": lambda scores, lengths, counts, **_: dsv4("candidate_blocks").amax_topk_blocks(
        scores, lengths, counts, CANDIDATES
    ),
}


def make_new_keys(count: int) -> Inputs:
    cache = torch.zeros(count // PAGE + 1, PAGE * 68, dtype=torch.uint8, device=DEVICE)
    return {
        "keys": normal(count, 128),
        "slots": torch.randperm(len(cache) * PAGE, device=DEVICE)[:count],
        "cache": cache,
    }


def tilecast_store(keys: Tensor, slots: Tensor, cache: Tensor) -> Tensor:
    v41().index_store(keys, slots, cache)
    return cache


def sglang_store(keys: Tensor, slots: Tensor, cache: Tensor) -> Tensor:
    module = sglang.RELEASE.load("kernels.ops.kvcache.dsv4_fp4_index_k_cache")
    module.store_fp4_index_k_cache(keys, cache, slots, page_size=PAGE, rne=True)
    return cache


def check_stored(result: Tensor, keys: Tensor, slots: Tensor, **_: Any) -> str | None:
    """No code is nearer than the one stored."""
    groups = keys.double().unflatten(1, (-1, 32))
    scales = 2 ** (groups.abs().amax(2, keepdim=True) / 6).log2().ceil()
    least = (groups[..., None] - scales[..., None] * torch.tensor(E2M1, device=DEVICE)).abs().amin(3).flatten(1)
    return (
        None if torch.equal((read_keys(result, slots) - keys).abs(), least) else "a key is not rounded to the nearest"
    )


def make_step(batch: str, context: str) -> Inputs:
    """Each layer has its own cache. `published` serves the consumer that is timed alone."""
    inputs = make_inputs(batch, context=int(context[:-1]) * 1024) if DEVICE == "cuda" else make_inputs("2 / 1")
    caches = [inputs["cache"].roll(layer, 0) for layer in range(CONSUMERS, -1, -1)]
    inputs["layers"] = [
        (inputs["q"], inputs["weights"], Keys(cache, inputs["requests"], inputs["page_table"]), inputs["lengths"])
        for cache in caches
    ]
    return inputs | {"published": Indexer(v41()).publish(*inputs["layers"][0]).blocks}


def step_with_candidates(layers: list[Any], **_: Any) -> tuple[Tensor, Tensor | None]:
    indexer = Indexer(v41())
    blocks = indexer.publish(*layers[0]).blocks
    for q, weights, keys, lengths in layers[1:]:
        positions = indexer.select(q, weights, keys, lengths, blocks).positions
    return positions, blocks


def dense_step(layers: list[Any], **_: Any) -> tuple[Tensor, None]:
    for layer in layers:
        positions = Indexer(v41()).select(*layer).positions
    return positions, None


def one_consumer(layers: list[Any], published: Tensor, **_: Any) -> tuple[Tensor, Tensor]:
    q, weights, keys, lengths = layers[-1]
    return Indexer(v41()).select(q, weights, keys, lengths, published).positions, published


def check_step(result: tuple[Tensor, Tensor | None], width: int, **inputs: Any) -> str | None:
    """In the last layer's last row, nothing left out beats a chosen position by more than the rounding."""
    chosen, blocks = result
    eligible = torch.arange(width, device=DEVICE) if blocks is None else positions_of(blocks[-1][blocks[-1] >= 0])
    scores, size = last_row_scores(eligible, **inputs)
    taken = torch.isin(eligible, chosen[-1])
    right = int(taken.sum()) == TOPK and scores[taken].min() >= scores[~taken].max() - 1e-3 * size.max()
    return None if right else "these are not the best positions"


def scorer_table(name: str, title: str, shapes: Any, inputs: Callable[[Any], Inputs], contenders: Any) -> Table:
    return Table(name, title, "rows / requests", shapes, inputs, contenders, check_scores, scored_bytes, ["cache"])


def fp8_table(name: str, context: int) -> Table:
    return scorer_table(
        name,
        f"Indexer: dense scores, V3.2, FP8 cache, context {context}",
        ("8 / 8", "16 / 8", "64 / 64", "1024 / 1"),
        partial(make_fp8, context),
        {"tilecast": partial(tilecast_dense, "deepseek-v3.2"), "DeepGEMM": deepgemm_dense},
    )


def select_table(name: str, spec: str, topk: int, shapes: list[str]) -> Table:
    def check(result: Tensor, scores: Tensor, **_: Any) -> str | None:
        return check_best(result, scores)

    return Table(name, f"Indexer: top {topk}", "rows / scores", shapes, make_scores, selectors(spec, topk), check)


def batches(width: int, *counts: int) -> list[str]:
    return [f"{rows} / {width}" for rows in counts]


def step_table(name: str, batch: str) -> Table:
    title = f"Indexer: a source layer and {CONSUMERS} consumers in {name}, {batch} rows / requests"
    contexts = ("16K", "32K", "64K", "128K", "256K")
    ways: dict[str, Callable[..., Any]] = {
        "tilecast": step_with_candidates,
        "tilecast, all dense": dense_step,
        "tilecast, one consumer": one_consumer,
    }
    return Table(
        f"index_step_{name}",
        title,
        "context",
        contexts,
        partial(make_step, batch),
        ways,
        check_step,
        free_buffers=lambda: None,
    )


DENSE = partial(tilecast_dense, "deepseek-v4.1")
TABLES = [
    scorer_table(
        "index_candidates",
        f"Indexer: candidate scores, V4.1, FP4 cache, context {CONTEXT}",
        BATCHES,
        partial(make_candidates, "fp4"),
        {
            "tilecast": tilecast_candidates,
            "tilecast, slot table": by_slots(tilecast_candidates),
            "tilecast, rounding f32": unrounded_candidates,
            "Triton baseline": triton_baseline,
            "SGLang": sglang_paged,
        },
    ),
    scorer_table(
        "index_candidates_bf16",
        f"Indexer: candidate scores, V4.1, bf16 keys, context {CONTEXT}",
        ("8 / 1", "128 / 1", "1024 / 1"),
        partial(make_candidates, "bf16"),
        {"tilecast": tilecast_candidates, "SGLang": sglang_bf16},
    ),
    scorer_table(
        "index_dense",
        f"Indexer: dense scores, V4.1, FP4 cache, context {CONTEXT}",
        BATCHES,
        make_inputs,
        {
            "tilecast": DENSE,
            "tilecast, slot table": by_slots(DENSE),
            "tilecast, rounding f32": unrounded_dense,
            "Triton baseline": triton_baseline,
            "SGLang": sglang_paged,
        },
    ),
    fp8_table("index_dense_fp8", 131072),
    fp8_table("index_dense_fp8_short", 8192),
    Table(
        "index_capacity",
        "Indexer: dense scores of 8704 live keys in 8 rows, fill_tail false",
        "capacity",
        (16384, 2**20),
        make_capacity,
        {"tilecast": DENSE, "SGLang": sglang_paged},
        check_scores,
    ),
    select_table("index_select", "deepseek-v4.1", TOPK, batches(16384, 8, 48, 64, 1024)),
    select_table("index_select_long", "deepseek-v4.1", TOPK, batches(131072, 8, 48, 64, 1024)),
    select_table("index_select_widths", "deepseek-v4.1", TOPK, [f"8 / {1024 * n}" for n in (1, 4, 8, 32, 64, 256)]),
    select_table(
        "index_select_2048", "deepseek-v3.2", 2048, batches(16384, 8, 64, 1024) + batches(131072, 8, 64, 1024)
    ),
    Table(
        "index_publish",
        f"Indexer: publishing {CANDIDATES} blocks",
        "rows / scores",
        batches(131072, 8, 48, 64, 1024),
        make_scores,
        PUBLISHERS,
        check_published,
    ),
    Table(
        "index_store",
        "Indexer: storing keys in the FP4 cache",
        "keys",
        (8, 1024, 16384),
        make_new_keys,
        {"tilecast": tilecast_store, "SGLang": sglang_store},
        check_stored,
    ),
    step_table("decode", "8 / 8"),
    step_table("verification", "48 / 8"),
    step_table("prefill", "1024 / 1"),
]
