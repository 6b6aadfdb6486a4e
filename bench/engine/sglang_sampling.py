"""Steps of SGLang's sampler and of its check of drafts, as its scheduler and its workers set them up."""

import types
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.sampling.host_verify_tree import HostVerifyTree
from sglang.srt.sampling.logit_bias import LogitBiasEntries
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.sampling.sampling_params_pool import SamplingParamsPool
from sglang.srt.sampling.sampling_pipeline import SamplingPipeline
from sglang.srt.sampling.verify_rows import VerifyRows

Tensor = torch.Tensor

POSITION = 10  # Of each request's last token.


def sampling_info(vocab: int, settings: Sequence[Mapping[str, Any]], output_ids: Sequence[int] = ()) -> Any:
    """From SGLang's own pool of requests. Each of the settings has the arguments of its `SamplingParams`."""
    pool, requests = SamplingParamsPool(len(settings) + 1, vocab, "cuda"), []
    tokenizer = types.SimpleNamespace(additional_stop_token_ids=None, eos_token_id=None)
    for number, each in enumerate(settings):
        parameters = SamplingParams(**each)
        entries = parameters.logit_bias and LogitBiasEntries.parse(parameters.logit_bias)
        request = types.SimpleNamespace(sampling_params=parameters, logit_bias_entries=entries, output_ids=output_ids)
        vars(request).update(penalty_index=None, filler_seed=number, eos_token_ids=None, tokenizer=tokenizer)
        request.kv = types.SimpleNamespace(req_pool_idx=len(settings) - number)
        requests.append(request)
    slots = torch.tensor([request.kv.req_pool_idx for request in requests])
    with torch.device("cpu"):
        pool.admit(requests)
        info = SamplingBatchInfo(vocab, **pool.gather(slots, slots.cpu())._asdict())
    uses = {"penalties": info.penalties, "logit_bias": info.logit_bias, "seeded": info.sampling_seeds}
    info.facts = msgspec.structs.replace(info.facts, **{name: state is not None for name, state in uses.items()})
    return info


def batch_of(info: Any, top: list[int] | None = None, **fields: Any) -> Any:
    """What SGLang's sampling reads of a batch. `top` has the log-probabilities that each request wants."""
    size = len(info.top_ks)
    lengths = torch.full((size,), POSITION)
    batch = types.SimpleNamespace(sampling_info=info, device="cuda", positions=lengths, seq_lens=lengths)
    vars(batch).update(return_logprob=top is not None, top_logprobs_nums=top, token_ids_logprobs=[None] * size)
    vars(batch).update({"forward_mode": ForwardMode.DECODE} | fields)
    return batch


def draw(sampler: Any, logits: Tensor, batch: Any) -> tuple[Tensor, Any]:
    """Gives the tokens and SGLang's output. SGLang overwrites the logits."""
    info = batch.sampling_info
    info.penalties = info.penalties and info.penalties.for_another_launch()  # It keeps what it built for the last.
    output = LogitsProcessorOutput(next_token_logits=logits)
    return SamplingPipeline(sampler, None).sample(output, batch, observer=None, graph_token_ids=None), output


def with_chains(batch: Any, tokens: Tensor, draft_probs: Tensor | None = None) -> Any:
    """Each row of `tokens` is a request's last token, and then its drafts."""
    from sglang.srt.speculative.eagle_info import EagleVerifyInput

    size, width = tokens.shape
    steps = torch.arange(width).repeat(size, 1)
    batch.forward_mode = ForwardMode.TARGET_VERIFY
    batch.spec_info = EagleVerifyInput(
        draft_token=tokens.flatten(),
        positions=(POSITION + steps).flatten(),
        retrieve_index=torch.arange(size * width).view(size, width),
        retrieve_next_token=(steps + 1).where(steps < width - 1, -1),
        retrieve_next_sibling=torch.full_like(steps, -1),
        spec_steps=width - 1,
        topk=1,
        draft_token_num=width,
        draft_probs=draft_probs,
        **dict.fromkeys(["custom_mask", "retrieve_cum_len", "capture_hidden_mode", "seq_lens_sum", "seq_lens_cpu"]),
    )
    return batch


def verify(sampler: Any, logits: Tensor, batch: Any) -> tuple[Any, Any]:
    """What EAGLE's worker does after the model's step. Gives what was accepted, and SGLang's output."""
    from sglang.srt.speculative import eagle_worker_common

    chains, output = batch.spec_info, LogitsProcessorOutput(next_token_logits=logits)
    step = SamplingPipeline(sampler, None).bind_verify(batch, VerifyRows.tree(chains, full_mask=True))
    tree = HostVerifyTree.from_block(step.rows.draft_tokens) if step.needs_host_tree else None
    logits, info = step.adjust(output, host_tree=tree, barrier=None)
    options = {"verify_input": chains, "logits_output": output, "speculative_runtime_hooks": None}
    accept = eagle_worker_common.accept_draft_tree(batch, logits, info, watermark=False, **options)
    return step.commit(accept, logits_output=output), output
