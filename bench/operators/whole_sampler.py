"""An engine's whole sampler on bf16 logits: grammars, penalties, log-probabilities and the verification of drafts.

vLLM is its seeded path, from its fp32 copy of the logits on. FlashInfer is the same path with FlashInfer's draw.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

import tilecast
from bench.logits import zipf
from bench.operators.sampling import MASS_TOLERANCE, checked_rows, kept_in_fp64, vllm_mask
from bench.peers import flashinfer, vllm
from bench.table import DEVICE, Inputs, Table

VOCAB = 151936
REQUESTS = (1, 16, 64, 256)
TEMPERATURE, TOP_K, TOP_P = 0.7, 20, 0.95
TOP = 5
STEPS = 3
PROMPT_TOKENS, OUTPUT_TOKENS = 2000, 500
PENALTIES = {"repetition": 1.1, "frequency": 0.2, "presence": 0.5}
DRAFT_NOISE = 0.5  # The deviation of a draft's logits from the model's.
SHARED = ("k", "p", "temperature", "seed", "position", "requests")
ADJUSTMENTS = ("allowed", *PENALTIES, "prompt_mask", "output_counts")
Tensor = torch.Tensor


def pack_bits(flags: Tensor) -> Tensor:
    return (flags.view(len(flags), -1, 32).int() << torch.arange(32, device=DEVICE)).sum(2).int()


def unpack_bits(words: Tensor) -> Tensor:
    return (words[:, :, None] >> torch.arange(32, device=DEVICE) & 1).flatten(1) != 0


def count_random_tokens(requests: int, tokens: int) -> Tensor:
    ids = torch.randint(VOCAB, (requests, tokens), device=DEVICE)
    counts = torch.zeros(requests, VOCAB, dtype=torch.int32, device=DEVICE)
    return counts.scatter_add_(1, ids, torch.ones_like(ids, dtype=torch.int32))


def plain_inputs(
    requests: int, k: int | None = None, p: float | None = None, temperature: float = TEMPERATURE, chain: int = 1
) -> Inputs:
    rows = torch.arange(requests * chain, dtype=torch.int32, device=DEVICE)
    return {
        "logits": zipf(len(rows), VOCAB).bfloat16(),
        "k": k and torch.full((requests,), k, dtype=torch.int32, device=DEVICE),
        "p": p and torch.full((requests,), p, device=DEVICE),
        "temperature": torch.full((requests,), float(temperature), device=DEVICE),
        "seed": torch.arange(requests, device=DEVICE),
        "position": rows.long() + 7,
        "requests": rows // chain,
        "steps": rows % chain,
        "starts": torch.arange(requests + 1, dtype=torch.int32, device=DEVICE) * chain,
        "is_greedy": temperature == 0,
    }


def grammar_inputs(requests: int) -> Inputs:
    """Half the tokens are allowed."""
    allowed = pack_bits(torch.rand(requests, VOCAB, device=DEVICE) < 0.5)
    return plain_inputs(requests, TOP_K, TOP_P) | {"allowed": allowed}


def penalty_inputs(requests: int) -> Inputs:
    penalties = {name: torch.full((requests,), value, device=DEVICE) for name, value in PENALTIES.items()}
    prompt_mask = pack_bits(count_random_tokens(requests, PROMPT_TOKENS) > 0)
    tables = {"prompt_mask": prompt_mask, "output_counts": count_random_tokens(requests, OUTPUT_TOKENS)}
    return plain_inputs(requests, TOP_K, TOP_P) | penalties | tables


def chain_inputs(requests: int, drafter: str) -> Inputs:
    inputs = plain_inputs(requests, p=TOP_P, chain=STEPS + 1)
    logits = inputs["logits"]
    if drafter == "right":
        drafts = tilecast_sample(**inputs)
    elif drafter == "likeliest":
        drafts = logits.argmax(1).int()
    else:
        inputs["draft_logits"] = logits + DRAFT_NOISE * torch.randn_like(logits)
        drafts = (inputs["draft_logits"].float() / TEMPERATURE).softmax(1).multinomial(1)[:, 0].int()
    # vLLM has each draft beside the row after the one that confirms it.
    return inputs | {"drafts": drafts, "input_ids": drafts.roll(1), "chains": inputs["seed"].int()}


def picked(inputs: Inputs, *names: str) -> Inputs:
    return {name: inputs.get(name) for name in names}


def tilecast_sample(logits: Tensor, **inputs: Any) -> Tensor:
    return tilecast.kernel("sample", vocab=VOCAB, dtype="bf16")(logits, **picked(inputs, *SHARED, "allowed"))


def tilecast_described(logits: Tensor, **inputs: Any) -> Tensor:
    kernel = tilecast.kernel("sample", vocab=VOCAB, dtype="bf16", top=TOP, logprobs_mode="raw")
    outputs = dict.fromkeys(("logprobs", "top_ids", "top_logprobs", "ranks"), True)
    return kernel(logits, **picked(inputs, *SHARED, *ADJUSTMENTS), **outputs)[0]


def tilecast_verify(logits: Tensor, **inputs: Any) -> Tensor:
    kernel = tilecast.kernel("verify", vocab=VOCAB, dtype="bf16", steps=STEPS)
    return kernel(logits, **picked(inputs, *SHARED, "starts", "drafts", "draft_logits"))[0]


def vllm_module(name: str) -> Any:
    return vllm.RELEASE.load(f"v1.worker.gpu.{name}")


def vllm_process(logits: Tensor, requests: Tensor, temperature: Tensor, steps: Tensor, **inputs: Any) -> Tensor:
    """Up to the filters. A greedy batch needs no copy."""
    if (allowed := inputs.get("allowed")) is not None:
        kernel = vllm_module("structured_outputs")._apply_grammar_bitmask_kernel
        kernel[lambda meta: (len(allowed), -(-VOCAB // meta["BLOCK_SIZE"]))](
            logits, logits.stride(0), requests, inputs["starts"], allowed, allowed.stride(0), VOCAB, MASK_STRIDE=1
        )
    if inputs["is_greedy"]:
        return logits
    logits = logits.float()
    if "repetition" in inputs:
        tables = picked(inputs, *PENALTIES, "prompt_mask", "output_counts").values()
        vllm_module("sample.penalties").apply_penalties(logits, requests, steps, steps, *tables)
    vllm_module("sample.gumbel").apply_temperature(logits, requests, temperature)
    return logits


def row_filters(k: Tensor | None, p: Tensor | None, requests: Tensor, **_: Any) -> tuple[Any, Any]:
    return k if k is None else k[requests], p if p is None else p[requests]


def vllm_filter(logits: Tensor, **inputs: Any) -> Tensor:
    logits = vllm_process(logits, **inputs)
    k, p = row_filters(**inputs)
    return logits if p is None else vllm_mask(logits, k, p, has_topp_only_rows=k is None)


def vllm_sample(logits: Tensor, **inputs: Any) -> Tensor:
    state = picked(inputs, "requests", "temperature", "seed", "position").values()
    gumbel = vllm_module("sample.gumbel").gumbel_sample
    return gumbel(vllm_filter(logits, **inputs), *state, apply_temperature=False, is_drafting=False)


def flashinfer_sample(logits: Tensor, **inputs: Any) -> Tensor:
    sampling, logits = flashinfer.RELEASE.load("sampling"), vllm_process(logits, **inputs)
    k, p = row_filters(**inputs)
    if p is None:
        return sampling.sampling_from_logits(logits, seed=1, offset=0)
    if k is None:
        return sampling.top_p_sampling_from_probs(logits.softmax(-1), p, seed=1, offset=0)
    return sampling.top_k_top_p_sampling_from_logits(logits, k, p, seed=1, offset=0)


def peer_described(draw: Callable[..., Tensor], logits: Tensor, **inputs: Any) -> Tensor:
    tokens = draw(logits, **inputs).long()
    vllm_module("sample.logprob").compute_topk_scores(logits, TOP, tokens)
    return tokens


def vllm_verify(logits: Tensor, draft_logits: Tensor | None = None, **inputs: Any) -> Tensor:
    cache = None
    if draft_logits is not None:
        cache = SimpleNamespace(values=draft_logits.view(-1, STEPS + 1, VOCAB), row_mapping=None)
    names = ("input_ids", "starts", "position", "chains", "requests", "steps", "temperature", "seed")
    verify = vllm_module("spec_decode.rejection_sampler_utils").rejection_sample
    filtered = vllm_filter(logits, **inputs)
    return verify(filtered, cache, *picked(inputs, *names).values(), STEPS, skip_masked_vocab_blocks=True)[0]


def flashinfer_verify(logits: Tensor, draft_logits: Tensor, drafts: Tensor, **inputs: Any) -> Tensor:
    sampling = flashinfer.RELEASE.load("sampling")
    p = sampling.top_p_renorm_probs(vllm_process(logits, **inputs).softmax(-1), row_filters(**inputs)[1])
    q = (draft_logits.view(-1, STEPS + 1, VOCAB)[:, :STEPS] / TEMPERATURE).softmax(-1, dtype=torch.float32)
    ids = drafts.view(-1, STEPS + 1)[:, :STEPS].contiguous()
    return sampling.chain_speculative_sampling(q, ids, p.view(-1, STEPS + 1, VOCAB), seed=1, offset=0)[0]


def check_tokens(tokens: Tensor, logits: Tensor, **inputs: Any) -> str | None:
    """Each sampler has its own generator, so all that can agree is what may be drawn. Of a chain, its first token."""
    k, p = row_filters(**inputs)
    if tokens.dim() == 2:
        tokens, logits, p = tokens[:, 0], logits[:: STEPS + 1], inputs["p"]
    logits = logits.float()
    if "allowed" in inputs:
        logits = logits.masked_fill(~unpack_bits(inputs["allowed"]), -torch.inf)
    if "repetition" in inputs:  # Zipf logits are not positive.
        counts = inputs["output_counts"]
        logits = logits.where(~unpack_bits(inputs["prompt_mask"]) & (counts == 0), logits * PENALTIES["repetition"])
        logits = logits - PENALTIES["frequency"] * counts - PENALTIES["presence"] * (counts > 0)
    if inputs["is_greedy"]:
        k = torch.ones_like(inputs["requests"])
    kept = kept_in_fp64(logits / TEMPERATURE, k, p, MASS_TOLERANCE)
    return None if kept.gather(1, tokens[checked_rows(logits), None].long()).all() else "a filtered token is drawn"


def make_table(name: str, title: str, inputs: Callable[[int], Inputs], contenders: dict[str, Any]) -> Table:
    read = ["logits", *{"penalties": ["output_counts"], "verify_logits": ["draft_logits"]}.get(name, [])]
    return Table(
        f"whole_{name}",
        f"{title}, on {VOCAB} Zipf logits in bf16",
        "requests",
        REQUESTS,
        inputs,
        contenders,
        check_tokens,
        floor_bytes=lambda **tensors: sum(tensors[each].nbytes for each in read),
        fresh=read,
        chained=True,
    )


SAMPLERS = {"tilecast": tilecast_sample, "vLLM": vllm_sample, "FlashInfer": flashinfer_sample}
DESCRIBERS = {
    "tilecast": tilecast_described,
    "vLLM": partial(peer_described, vllm_sample),
    "FlashInfer": partial(peer_described, flashinfer_sample),
}
VERIFIERS = {"tilecast": tilecast_verify, "tilecast sample": tilecast_sample, "vLLM": vllm_verify}

TABLES = [
    make_table(
        "greedy", "Greedy", partial(plain_inputs, temperature=0), {"tilecast": tilecast_sample, "vLLM": vllm_sample}
    ),
    make_table("unfiltered", "No filter", plain_inputs, SAMPLERS),
    make_table("p", f"p = {TOP_P}", partial(plain_inputs, p=TOP_P), SAMPLERS),
    make_table("kp", f"k = {TOP_K} and p", partial(plain_inputs, k=TOP_K, p=TOP_P), SAMPLERS),
    make_table("grammar", "A grammar, k and p", grammar_inputs, SAMPLERS),
    make_table("penalties", f"Penalties, k, p and the top {TOP}", penalty_inputs, DESCRIBERS),
    make_table("verify_right", f"{STEPS} right drafts, p", partial(chain_inputs, drafter="right"), VERIFIERS),
    make_table("verify", f"{STEPS} likeliest drafts, p", partial(chain_inputs, drafter="likeliest"), VERIFIERS),
    make_table(
        "verify_logits",
        f"{STEPS} drafts with their logits, p",
        partial(chain_inputs, drafter="random"),
        {"tilecast": tilecast_verify, "vLLM": vllm_verify, "FlashInfer": flashinfer_verify},
    ),
]
