"""Top-k and top-p masking and sampling, on fp32 logits unless a table names another dtype."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

import tilecast
from bench.logits import GPT2_VOCAB, HARD_ROWS, make_logits
from bench.peers import flashinfer, vllm
from bench.table import DEVICE, Inputs, Table

VOCAB = 131072
ROWS = (1, 16, 64, 256, 1024)
CHECKED_ROWS = 16
MASS_TOLERANCE = 1e-3
DTYPE_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
Tensor = torch.Tensor
# The k and p of each of a batch's equal parts, of which the last takes what is left over. None is off.
Parts = list[tuple[int | None, float | None]]

# Those of vLLM's benchmark_topk_topp.py.
SCENARIOS: dict[str, Parts] = {
    "topk_whole": [(50, None)],
    "topk_partial": [(50, None), (None, None)],
    "topp_whole": [(None, 0.9)],
    "topp_partial": [(None, 0.9), (None, None)],
    "topk_topp_whole": [(100, 0.9)],
    "mixed_partial": [(50, None), (None, 0.5), (100, 0.9)],
}
SCENARIO_LOGITS = [
    *((distribution, vocab) for vocab in (32768, VOCAB) for distribution in ("Zipf", "normal", "rounded")),
    ("Zipf", 151936),
    ("Zipf", 200064),
    ("GPT-2", GPT2_VOCAB),
]


def make_inputs(distribution: str, vocab: int, parts: Parts, rows: int) -> Inputs:
    filters = [part for part in parts[:-1] for _ in range(rows // len(parts))]
    filters += parts[-1:] * (rows - len(filters))
    k = torch.tensor([k or vocab for k, _ in filters], dtype=torch.int32, device=DEVICE)
    p = torch.tensor([p or 1.0 for _, p in filters], device=DEVICE)
    return {
        "logits": make_logits(distribution, rows, vocab),
        "k": k if any(k for k, _ in parts) else None,
        "p": p if any(p for _, p in parts) else None,
        # Some peers are faster when the host knows these two.
        "top_k": parts[0][0],
        "has_topp_only_rows": any(p and not k for k, p in filters),
        "seed": torch.arange(rows, device=DEVICE),
        "position": torch.full((rows,), 7, device=DEVICE),
        "requests": torch.arange(rows, dtype=torch.int32, device=DEVICE),
        "temperature": torch.ones(rows, device=DEVICE),
    }


def tilecast_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor:
    return tilecast.apply_top_k_top_p(logits, k, p)


def torch_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor:
    values, order = logits.sort(descending=True, stable=True)
    if k is not None:
        values.masked_fill_(torch.arange(logits.shape[1], device=DEVICE) >= k[:, None], -torch.inf)
    if p is not None:
        mass = values.softmax(-1)
        values.masked_fill_((mass.cumsum(-1) - mass >= p[:, None]) & (p[:, None] < 1), -torch.inf)
    return logits.scatter_(1, order, values)


def vllm_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, has_topp_only_rows: bool, **_: Any) -> Tensor:
    module = vllm.RELEASE.load("v1.sample.ops.topk_topp_triton")
    return module.apply_top_k_top_p_triton(logits, k, p, has_topp_only_rows=has_topp_only_rows)


def free_vllm_buffers() -> None:
    if module := sys.modules.get("vllm.v1.sample.ops.topk_topp_triton"):
        module.reset_buffer_cache()


def flashinfer_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor | dict[str, Tensor]:
    """Its top-p takes and gives probabilities."""
    sampling = flashinfer.RELEASE.load("sampling")
    masked = logits if k is None else sampling.top_k_mask_logits(logits, k)
    return masked if p is None else {"probabilities": sampling.top_p_renorm_probs(sampling.softmax(masked), p)}


def checked_rows(logits: Tensor) -> slice:
    return slice(None, None, max(len(logits) // CHECKED_ROWS, 1))


def kept_in_fp64(logits: Tensor, k: Tensor | None, p: Tensor | None, slack: float) -> Tensor:
    """Which of the checked rows' entries survive when p is moved by `slack`."""
    rows = checked_rows(logits)
    masked = torch_mask(logits[rows].double(), k if k is None else k[rows], p if p is None else p[rows] + slack)
    return masked > -torch.inf


def check_mask(result: Any, logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> str | None:
    kept = (result["probabilities"] > 0 if isinstance(result, dict) else result > -torch.inf)[checked_rows(logits)]
    lost = int((kept_in_fp64(logits, k, p, -MASS_TOLERANCE) & ~kept).sum())
    extra = int((kept & ~kept_in_fp64(logits, k, p, MASS_TOLERANCE)).sum())
    return f"{lost} entries are lost and {extra} wrongly kept" if lost or extra else None


def tilecast_sample(logits: Tensor, k: Tensor | None, p: Tensor, seed: Tensor, position: Tensor, **_: Any) -> Tensor:
    kernel = tilecast.kernel("sample", vocab=logits.shape[1], dtype=DTYPE_NAMES[logits.dtype])
    return kernel(logits, k=k, p=p, seed=seed, position=position)


def vllm_sample(requests: Tensor, temperature: Tensor, seed: Tensor, position: Tensor, **inputs: Any) -> Tensor:
    gumbel = vllm.RELEASE.load("v1.worker.gpu.sample.gumbel").gumbel_sample
    return gumbel(
        vllm_mask(**inputs), requests, temperature, seed, position, apply_temperature=False, is_drafting=False
    )


def flashinfer_sample(logits: Tensor, top_k: int | None, p: Tensor | None, **_: Any) -> Tensor:
    sampling = flashinfer.RELEASE.load("sampling")
    if p is None:
        return sampling.sampling_from_logits(logits, seed=1, offset=0)
    if top_k:
        return sampling.top_k_top_p_sampling_from_logits(logits, top_k, p, seed=1, offset=0)
    return sampling.top_p_sampling_from_probs(sampling.softmax(logits), p, seed=1, offset=0)


def cake_sample(logits: Tensor, top_k: int, p: Tensor, **_: Any) -> Tensor:
    probabilities = flashinfer.RELEASE.load("sampling").softmax(logits)
    return flashinfer.cake().top_k_top_p_sampling_from_probs(probabilities, top_k, p, philox_seed=1, philox_offset=0)


def check_sample(tokens: Tensor, logits: Tensor, k: Tensor | None, p: Tensor, **_: Any) -> str | None:
    """Each sampler has its own generator, so all that can agree is what may be drawn."""
    allowed = kept_in_fp64(logits, k, p, MASS_TOLERANCE).gather(1, tokens[checked_rows(logits), None].long())
    return None if allowed.all() else "a filtered token is drawn"


def make_table(
    name: str, distribution: str, vocab: int, parts: Parts, contenders: dict[str, Callable[..., Any]]
) -> Table:
    masks = not name.startswith("sample")
    filters = "; ".join(
        ", ".join(f"{letter} = {value}" for letter, value in zip("kp", part, strict=True) if value) or "no filter"
        for part in parts
    )
    return Table(
        name,
        f"{'Masking' if masks else 'Sampling'}: {filters}, on {vocab} {distribution} logits",
        "rows",
        ROWS,
        partial(make_inputs, distribution, vocab, parts),
        contenders,
        check_mask if masks else check_sample,
        floor_bytes=lambda logits, **_: logits.nbytes * (2 if masks else 1),
        fresh=["logits"],
        free_buffers=free_vllm_buffers,
    )


def scenario_table(scenario: str, distribution: str, vocab: int) -> Table:
    """Sorting is left out: it is far behind, and would take most of the time."""
    contenders = {name: function for name, function in MASKS.items() if name != "PyTorch"}
    table = make_table(
        f"scenario_{vocab}_{distribution}_{scenario}", distribution, vocab, SCENARIOS[scenario], contenders
    )
    return replace(table, brief=True)


def hard_table(name: str, parts: Parts, rows: int, function: Callable[..., Any]) -> Table:
    """Our time on rows of ties, -inf and NaN, beside that on Zipf rows. The tests check the results."""
    table = make_table(name, "hard", VOCAB, parts, {"tilecast": function})
    return replace(
        table,
        name=f"hard_{name}_{rows}",
        title=f"{table.title}, {rows} rows",
        axis="logits",
        shapes=["Zipf", *HARD_ROWS],
        inputs=lambda distribution: make_inputs(distribution, VOCAB, parts, rows),
        check=lambda result, **_: "a result is NaN" if result.isnan().any() else None,
        free_buffers=None,
        brief=True,
    )


def half_table(name: str, parts: Parts, dtype: torch.dtype, function: Callable[..., Any]) -> Table:
    """Our time on 16-bit logits, which vLLM's kernel does not take."""
    table = make_table(name, "Zipf", VOCAB, parts, {"tilecast": function})

    def inputs(rows: int) -> Inputs:
        wide = table.inputs(rows)
        return wide | {"logits": wide["logits"].to(dtype)}

    suffix = DTYPE_NAMES[dtype]
    return replace(table, name=f"half_{name}_{suffix}", title=f"{table.title} in {suffix}", inputs=inputs)


MASKS: dict[str, Callable[..., Any]] = {
    "tilecast": tilecast_mask,
    "vLLM": vllm_mask,
    "FlashInfer": flashinfer_mask,
    "PyTorch": torch_mask,
}
SAMPLERS: dict[str, Callable[..., Any]] = {
    "tilecast": tilecast_sample,
    "vLLM": vllm_sample,
    "FlashInfer": flashinfer_sample,
}

TARGET_MASKS = {"mask_k": "topk_whole", "mask_p": "topp_whole", "mask_kp": "topk_topp_whole"}
TARGET_SAMPLES: dict[str, Parts] = {"sample_p": [(None, 0.9)], "sample_kp": [(50, 0.9)]}
OUR_CASES: list[tuple[str, Parts, Callable[..., Any]]] = [
    *((name, SCENARIOS[scenario], tilecast_mask) for name, scenario in TARGET_MASKS.items()),
    *((name, parts, tilecast_sample) for name, parts in TARGET_SAMPLES.items()),
]

TABLES = [
    *(make_table(name, "Zipf", VOCAB, SCENARIOS[scenario], MASKS) for name, scenario in TARGET_MASKS.items()),
    make_table("mask_p_normal", "normal", VOCAB, SCENARIOS["topp_whole"], MASKS),
    make_table("sample_p", "Zipf", VOCAB, TARGET_SAMPLES["sample_p"], SAMPLERS),
    make_table("sample_kp", "Zipf", VOCAB, TARGET_SAMPLES["sample_kp"], SAMPLERS | {"FlashInfer Cake": cake_sample}),
    *(
        scenario_table(scenario, distribution, vocab)
        for distribution, vocab in SCENARIO_LOGITS
        for scenario in SCENARIOS
    ),
    *(hard_table(name, parts, rows, function) for name, parts, function in OUR_CASES for rows in (1, 1024)),
    *(
        half_table(name, parts, dtype, function)
        for name, parts, function in OUR_CASES
        for dtype in (torch.bfloat16, torch.float16)
    ),
]
