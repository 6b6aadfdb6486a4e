"""Recipes for vLLM's sampler and for its linear attention."""

from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.nn.functional import logsigmoid, normalize

from bench.corpus.projects import VLLM
from bench.corpus.recipe import (
    HIDDEN,
    VOCABULARY,
    floats,
    integers,
    logit_rows,
    longs,
    normal,
    recipe,
    shuffled,
    slow_recipe,
    starts,
    uniform,
)

HISTORY = 2048  # Tokens that a request may hold.
HEADS, WIDTH = 8, 128
SCALE = WIDTH**-0.5


def sample(module: str) -> Any:
    return VLLM.load(f"v1.worker.gpu.sample.{module}")


def attention(module: str) -> Any:
    return VLLM.load(f"third_party.flash_linear_attention.ops.{module}")


class Batch:
    """Requests that each decode one token. Their histories use few tokens, so that patterns recur."""

    def __init__(self, tokens: int) -> None:
        self.rows = rows = logit_rows(tokens)
        self.requests, self.zeros = shuffled(rows), torch.zeros(rows, dtype=torch.int32)
        self.history, self.latest = integers(0, 8, rows, HISTORY), integers(0, 8, rows)
        self.prompt_lengths, self.lengths = integers(100, 500, rows), integers(600, HISTORY - 8, rows)
        self.temperatures, self.seeds, self.positions = (
            uniform(0.5, 1.5, rows),
            longs(0, 2**62, rows),
            self.lengths.long(),
        )

    def logits(self) -> torch.Tensor:
        return floats(self.rows, VOCABULARY, scale=3)


@slow_recipe
def top_k_top_p(tokens: int) -> None:
    rows = max(logit_rows(tokens), 80)  # Up to 64 rows, top-p alone takes the split kernels.
    mask = VLLM.load("v1.sample.ops.topk_topp_triton").apply_top_k_top_p_triton
    mask(floats(rows, VOCABULARY, scale=3), integers(1, 200, rows), uniform(0.5, 0.95, rows))


@recipe
def split_top_p(_tokens: int) -> None:
    mask = VLLM.load("v1.sample.ops.topk_topp_triton").apply_top_k_top_p_triton
    mask(floats(4, VOCABULARY, scale=3), None, uniform(0.5, 0.95, 4))


@recipe
def drawing(tokens: int) -> None:
    batch = Batch(tokens)
    sample("greedy_argmax").greedy_argmax(batch.logits())
    sample("min_p").apply_min_p(batch.logits(), batch.requests, uniform(0.01, 0.1, batch.rows))
    sample("gumbel").apply_temperature(batch.logits(), batch.requests, batch.temperatures)
    state = (batch.requests, batch.temperatures, batch.seeds, batch.positions)
    sample("gumbel").gumbel_sample(batch.logits(), *state, apply_temperature=True, is_drafting=False)


@recipe
def penalties(tokens: int) -> None:
    batch, module = Batch(tokens), sample("penalties")
    history, rows = integers(0, VOCABULARY, batch.rows, HISTORY), batch.rows
    counts = torch.zeros(rows, VOCABULARY // 32, dtype=torch.int32), torch.zeros(rows, VOCABULARY, dtype=torch.int32)
    module.bincount(batch.requests, history, batch.prompt_lengths, batch.lengths, *counts, HISTORY)
    weights = uniform(1, 1.3, rows), uniform(0, 1, rows), uniform(0, 1, rows)
    module.apply_penalties(batch.logits(), batch.requests, batch.latest, batch.zeros, *weights, *counts)


@recipe
def constraints(tokens: int) -> None:
    batch = Batch(tokens)
    rows, requests = batch.rows, batch.requests

    def token_lists(longest: int) -> tuple[torch.Tensor, torch.Tensor]:
        return integers(0, longest, rows), uniform(0, 1, rows, VOCABULARY).topk(longest).indices.int()

    words = integers(0, 8, rows, 32), starts(16, 2).repeat(rows, 1), integers(1, 17, rows)
    history: tuple[torch.Tensor, ...] = batch.history, batch.prompt_lengths, batch.lengths, batch.latest, batch.zeros
    sample("bad_words").apply_bad_words(batch.logits(), requests, *words, *history, 16)
    stop_counts, stops = token_lists(128)
    lists = (*token_lists(1024), *token_lists(1024), floats(rows, 1024))
    ending = (integers(0, HISTORY, rows), stop_counts, batch.zeros, stops)
    sample("logit_bias").apply_logit_bias(batch.logits(), requests, batch.positions, *lists, *ending)
    history = batch.history, batch.lengths, batch.latest, batch.zeros, batch.zeros - 1, batch.zeros - 1, batch.zeros + 0
    markers = (torch.tensor(marker, dtype=torch.int32) for marker in ([1, 2], [3, 4, 5], [6, 3, 4, 5]))
    sample("thinking_budget").apply_thinking_budget(
        batch.logits(), requests, requests, integers(1, 40, rows), *history, *markers
    )


@recipe
def log_probabilities(tokens: int) -> None:
    batch = Batch(tokens)
    rows, requests = batch.rows, batch.requests
    wanted = SimpleNamespace(
        num_token_ids=SimpleNamespace(gpu=integers(0, 8, rows)),
        token_ids=SimpleNamespace(gpu=integers(0, VOCABULARY, rows, 128)),
    )
    sample("logprob").compute_topk_scores(batch.logits(), 5, longs(0, VOCABULARY, rows), None, wanted, requests, 8)
    prompts = (starts(rows, 64), requests, batch.prompt_lengths, batch.history)
    sample("prompt_logprob").get_prompt_logprobs_token_ids(64 * rows, *prompts)
    logits = batch.logits()
    kept = logits.masked_fill(logits < 8, -torch.inf)
    sample("output")._compact_sampling_mask_triton(kept, starts(rows, 1), batch.zeros + 1, 256, 1)


@recipe
def traces(tokens: int) -> None:
    batch, module = Batch(tokens), sample("trace_replay")
    rows = batch.rows
    trace = (batch.requests, batch.history, integers(500, HISTORY, rows), batch.lengths, batch.prompt_lengths)
    module.apply_trace_tokens(longs(0, VOCABULARY, rows), *trace)
    verified = longs(0, 8, rows, 4), integers(1, 5, rows), integers(0, 8, 4 * rows), starts(rows, 4)
    module.apply_trace_tokens_to_verified(*verified, *trace)


@recipe
def watermarks(tokens: int) -> None:
    batch, module, key = Batch(tokens), sample("watermark"), 0x1234_5678_1ABC_DEF0
    rows, contexts = batch.rows, longs(0, 8, batch.rows, 4)
    module.repeated_context_mask(batch.history, batch.requests, batch.prompt_lengths, batch.lengths, contexts)
    module.philox_gumbel_sample(batch.logits(), contexts, key)
    module.draft_philox_gumbel_sample(
        batch.logits(),
        contexts,
        key,
        num_steps=1,
        expanded_idx_mapping=batch.requests,
        temperatures=batch.temperatures,
        seeds=batch.seeds,
        positions=batch.positions,
        enabled=uniform(0, 1, rows) < 0.8,
        logits_cache=torch.zeros(rows, 1, VOCABULARY),
        logits_cache_col=batch.zeros,
        use_fp64=False,
        prior_contexts=longs(0, 8, rows, 1, 4),
        all_token_ids=batch.history,
        prompt_lens=batch.prompt_lengths,
        total_lens=batch.lengths,
        deduplicate=True,
        max_history=None,
        include_prompt=False,
    )


@recipe
def shards(tokens: int) -> None:
    """The first of two ranks, whose peer sends the same."""
    batch, module, drafts = Batch(tokens), sample("batch_shard"), 3
    rows, local = batch.rows, batch.rows // 2
    whole = SimpleNamespace(
        num_reqs=rows,
        req_ids=list(map(str, range(rows))),
        idx_mapping=batch.requests,
        idx_mapping_np=batch.requests.cpu().numpy(),
        cu_num_logits=starts(rows, drafts),
        cu_num_logits_np=starts(rows, drafts).cpu().numpy(),
        query_start_loc=starts(rows, drafts),
        seq_lens=batch.lengths,
        seq_lens_cpu_upper_bound=batch.lengths.cpu(),
        expanded_idx_mapping=batch.requests.repeat_interleave(drafts),
        expanded_local_pos=batch.zeros.repeat_interleave(drafts),
        num_admitted_draft_tokens=None,
        num_draft_tokens_per_req=None,
    )
    device = batch.requests.device
    sharder = mock.Mock(tp_rank=0, tp_size=2, device=device, draft_logits=None, _num_warps=8)
    sharder._padded_num_reqs, sharder._padded_num_logits_per_req = max(rows, 1024), 4
    with mock.patch.object(module, "replace", lambda _whole, **fields: SimpleNamespace(**fields)):
        part, *_, metadata = module.BatchSharder.shard_sampler_inputs(sharder, whole, None)
    top = SimpleNamespace(
        logprob_token_ids=longs(0, VOCABULARY, local * drafts, 6),
        logprobs=floats(local * drafts, 6),
        selected_token_ranks=longs(1, 50, local * drafts),
    )
    output = SimpleNamespace(
        sampled_token_ids=longs(0, VOCABULARY, local, drafts),
        num_sampled=integers(1, drafts + 1, local),
        num_rejected=integers(0, drafts, local),
        logprobs_tensors=top,
    )
    module.gather_sampler_output(output, metadata, device, whole, part, logprobs_dims=(5, 0))


def heads(tokens: int) -> list[torch.Tensor]:
    """Queries, keys and values."""
    shape = (1, tokens, HEADS, WIDTH)
    return [normalize(normal(*shape), dim=-1), normalize(normal(*shape), dim=-1), normal(*shape)]


def states(count: int) -> torch.Tensor:
    return floats(count, HEADS, WIDTH, WIDTH, scale=0.1)


def two_sequences(tokens: int) -> torch.Tensor:
    return torch.tensor([0, tokens // 3, tokens], dtype=torch.int32)


@slow_recipe
def gated_delta_prefill(tokens: int) -> None:
    gates = logsigmoid(floats(1, tokens, HEADS) + 3), normal(1, tokens, HEADS).sigmoid()
    attention("chunk").chunk_gated_delta_rule_fwd(*heads(tokens), *gates, SCALE, states(2), True, two_sequences(tokens))


@recipe
def triangular_solves(tokens: int) -> None:
    for size in (16, 32):
        lower = floats(tokens + 16, HEADS, size, scale=0.2)
        lower *= (torch.arange(size) < torch.arange(len(lower))[:, None] % size)[:, None]
        attention("solve_tril").solve_tril(lower[None])
    attention("cumsum").chunk_local_cumsum(floats(1, tokens, HEADS, WIDTH), 64)


@slow_recipe
def kimi_delta_prefill(tokens: int) -> None:
    module, gates = attention("kda"), normal(1, tokens, HEADS, WIDTH)
    decay = (normal(1, tokens, HEADS).sigmoid(), floats(HEADS, scale=0.1) - 2, floats(HEADS * WIDTH))
    module.chunk_kda_with_fused_gate_fwd(
        *heads(tokens), gates, *decay, SCALE, states(2), True, None, two_sequences(tokens)
    )
    module.fused_kda_gate(gates.view(tokens, -1), decay[1], WIDTH, decay[2])


@recipe
def gated_norms(tokens: int) -> None:
    for rows, width in ((tokens * HEADS, WIDTH), (tokens, HIDDEN)):
        arguments = normal(rows, width), normal(rows, width), normal(width), None
        attention("fused_norm_gate").rms_norm_gated(*arguments)
        attention("kda").rms_norm_gated(*arguments)
        with mock.patch.object(attention("l2norm"), "USE_DEFAULT_FLA_NORM", True):
            attention("l2norm").l2norm_fwd(normal(rows, width))
    x = normal(tokens * HEADS, WIDTH)
    attention("l2norm").l2norm_fwd(x)
    attention("layernorm_guard").layer_norm_fwd(x, normal(WIDTH), None, 1e-6, normal(*x.shape), is_rms_norm=True)


def packed(tokens: int) -> list[torch.Tensor]:
    """The convolution's output, both gates' inputs, and the decay's parameters."""
    gates = [normal(tokens, HEADS), normal(tokens, HEADS)]
    return [normal(tokens, 3 * HEADS * WIDTH), *gates, floats(HEADS, scale=0.1), floats(HEADS)]


def decoding(tokens: int) -> tuple[int, torch.Tensor]:
    """A number of requests, and the state of each. State 0 is nobody's."""
    count = max(tokens // 32, 2)
    return count, shuffled(count) + 1


@recipe
def gated_delta_decode(tokens: int) -> None:
    (count, slots), module = decoding(tokens), attention("fused_recurrent")
    gates = logsigmoid(floats(1, count, HEADS)), normal(1, count, HEADS).sigmoid()
    module.fused_recurrent_gated_delta_rule_fwd(
        *heads(count), *gates, SCALE, states(count + 1), True, starts(count, 1), slots
    )
    output = normal(count, 1, HEADS, WIDTH)
    module.fused_recurrent_gated_delta_rule_packed_decode(*packed(count), SCALE, states(count + 1), output, slots, True)
    _, first, second, decay, bias = packed(count)
    attention("fused_sigmoid_gating").fused_sigmoid_gating_delta_rule_update(
        decay,
        first,
        second,
        bias,
        *heads(count),
        initial_state=states(count + 1),
        cu_seqlens=starts(count, 1),
        ssm_state_indices=slots,
    )
    attention("fused_gdn_prefill_post_conv").fused_post_conv_prep(*packed(tokens), HEADS, WIDTH, WIDTH)


@recipe
def gated_delta_speculation(tokens: int) -> None:
    (count, slots), cached = decoding(tokens), 16
    caches = [normal(count + 1, HEADS, cached, WIDTH, scale=0.1) for _ in range(2)]
    caches.append(logsigmoid(floats(count + 1, HEADS, cached) + 3))
    places = integers(0, cached, count)
    replay = (normal(count, 1, HEADS, WIDTH), slots, places, (places == cached - 1).to(torch.int8), True)
    attention("fused_recurrent_replayssm").fused_recurrent_gated_delta_rule_replayssm(
        *packed(count), SCALE, states(count + 1), *caches, *replay
    )
    drafts = ((shuffled(2 * count) + 1).view(count, 2), starts(count, 2), integers(1, 3, count), states(2 * count + 1))
    ending = (normal(2 * count, HEADS, WIDTH), normal(WIDTH), normal(2 * count, HEADS, WIDTH), SCALE, 1e-6, "silu")
    attention("fused_gdn_decode_post_conv_mtp").fused_gdn_decode_post_conv_mtp_triton(
        *packed(2 * count), *drafts, *ending
    )
