"""SGLang's sampler: its stages, temperature, the filters, the draw and log-probabilities, and the check of drafts.

A batch with a seeded request stays with SGLang, so that request draws the token that it would without tilecast.
"""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.environ import envs
from sglang.srt.layers import sampler as sglang_sampler
from sglang.srt.layers.dp_attention import is_dp_attention_enabled
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.runtime_context import get_parallel, get_spec

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.sampling import TOP, draw_need
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.stages import Arguments, Stages

Tensor = torch.Tensor

_RULES = {"order": "biases_last", "top_p_of": "all", "logprobs_mode": "unfiltered"}


def plan(session: Session, runner: Any) -> Callable[[], None]:
    require(type(runner.sampler) is sglang_sampler.Sampler, f"the sampler is {type(runner.sampler).__name__}")
    require(not runner.sampler.enable_deterministic, "deterministic inference seeds every request")
    require(runner.sampler.rl_on_policy_target is None, "the draws must match a trainer's")
    for hook in (hooks.SAMPLE, hooks.PIPELINE, hooks.GATHER_BIASES):
        hook.find()
    draw = _Draw(session, runner.model_config.vocab_size)
    needs = [draw.need, draw.stages.mask_need]
    session.serve("sampler", "penalties, grammars, biases, filters, draw", needs, "in one call")
    session.serve("sampler", "log-probabilities", [], f"up to {TOP}, in the same call")
    session.leave("sampler", "batches with seeds or sampling masks", "they need SGLang's noise or its results")
    installers = [draw.install]
    if get_spec().speculative_algorithm:
        with session.attempt("sampler", "verifying drafts"):
            verify = _Verify(session, runner.model_config.vocab_size)
            session.serve("sampler", "verifying drafts", [verify.need], "EAGLE's chains, unless all are greedy")
            installers.append(verify.install)

    def install() -> None:
        for installer in installers:
            installer()

    return install


def _filters(info: Any, logits: Tensor) -> Arguments:
    """The seeds come from PyTorch's generator, which is in the same state on every rank."""
    facts = info.facts
    noise = torch.empty(len(logits), dtype=torch.int64, device=logits.device).random_()
    arguments = {"seed": noise[: len(info.temperatures)], "position": noise}
    if facts.all_greedy:
        return arguments | {"temperature": torch.zeros_like(info.top_ps)}
    arguments["temperature"] = info.temperatures.reshape(-1).contiguous()
    if facts.need_top_k:
        arguments["k"] = info.top_ks.int().contiguous()
    if facts.need_top_p:
        arguments["p"] = info.top_ps.contiguous()
    if facts.need_min_p:
        arguments["min_p"] = info.min_ps.contiguous()
    return arguments


def _needs_sglang(info: Any) -> bool:
    extras = info.sampling_seeds, info.sampling_mask_batch_indices, info.request_filtered_rows
    return any(extra is not None for extra in extras)


def _fits(session: Session, logits: Tensor, rows: int, vocab: int) -> bool:
    fits = logits.dtype == torch.float32 and logits.shape == (rows, vocab) and logits.stride(1) == 1
    if not fits:
        session.decline("the sampler", f"the logits are {logits.dtype} of {list(logits.shape)}")
    return fits


class _Draw:
    def __init__(self, session: Session, vocab: int) -> None:
        self.session, self.vocab, self.stages = session, vocab, Stages(session, vocab)
        self.need = draw_need("sample", vocab, torch.float32, torch.int32, **_RULES)
        self.sync_tokens, self.run_stages = hooks.SYNC_TOKENS.find(), hooks.RUN_STAGES.find()

    def install(self) -> None:
        self.stages.install()
        hooks.wrap(hooks.PIPELINE, self._whole_step)
        hooks.wrap(hooks.SAMPLE, self._after_stages)

    def _serves(self, logits: Tensor, info: Any, top: list[int] | None, chosen_ids: list[Any] | None) -> bool:
        """`top` is None in a batch without log-probabilities."""
        if not self.session.active or _needs_sglang(info):
            return False
        if top is None and info.facts.all_greedy and not info.facts.edits_logits:  # That is one kernel already.
            return False
        if top is not None:
            has_chosen_ids = any(ids is not None for ids in chosen_ids or ())
            if has_chosen_ids or max(top, default=0) > TOP or sglang_sampler.SGLANG_RETURN_ORIGINAL_LOGPROB:
                return False
        return _fits(self.session, logits, len(info.top_ks), self.vocab)

    def _whole_step(
        self, stock: Callable[..., Tensor], pipeline: Any, output: Any, batch: Any, **options: Any
    ) -> Tensor:
        """Where another stage lies between these and the draw, SGLang runs them all, and then calls its sampler."""
        info, logits = batch.sampling_info, output.next_token_logits
        top = batch.top_logprobs_nums if batch.return_logprob else None
        others = pipeline.watermark, options["observer"], options["graph_token_ids"]
        has_others = (
            any(other is not None for other in others) or info.facts.custom_logit_processor or info.facts.sanitize
        )
        if has_others or not self._serves(logits, info, top, batch.token_ids_logprobs):
            return stock(pipeline, output, batch, **options)
        arguments = self.stages.arguments(logits, info)
        if self.session.checking:
            self._check(pipeline.sampler, logits, info, arguments, self.run_stages)
        tokens = self._draw(pipeline.sampler, output, info, top, arguments)
        if info.penalties is not None:
            info.penalties.commit(tokens)
        return tokens

    def _after_stages(self, stock: Callable[..., Tensor], sampler: Any, *arguments: Any, **options: Any) -> Tensor:
        output, info, return_logprob, top, chosen_ids, _positions = arguments
        top = top if return_logprob else None
        if options.get("logprob_logits") is not None or not self._serves(
            output.next_token_logits, info, top, chosen_ids
        ):
            return stock(sampler, *arguments, **options)
        if self.session.checking:
            self._check(sampler, output.next_token_logits, info, {}, None)
        return self._draw(sampler, output, info, top, {})

    def _call(self, logits: Tensor, info: Any, **arguments: Any) -> Any:
        return self.session.kernels[self.need](logits, **_filters(info, logits), **arguments)

    def _draw(self, sampler: Any, output: Any, info: Any, top: list[int] | None, arguments: Arguments) -> Tensor:
        logits = output.next_token_logits
        if top is None:
            tokens = self._call(logits, info, **arguments)
        elif not any(top):
            tokens, output.next_token_logprobs = self._call(logits, info, **arguments, logprobs=True)
        else:
            outputs = dict.fromkeys(("logprobs", "top_ids", "top_logprobs"), True)
            tokens, output.next_token_logprobs, ids, values = self._call(logits, info, **arguments, **outputs)
            ids, values = ids.long(), values.clamp_(min=torch.finfo(torch.float32).min)
            output.next_token_top_logprobs_idx = [ids[row, :count] for row, count in enumerate(top)]
            output.next_token_top_logprobs_val = [values[row, :count] for row, count in enumerate(top)]
        self.sync_tokens(sampler, tokens, info)
        return tokens

    def _check(self, sampler: Any, logits: Tensor, info: Any, arguments: Arguments, run_stages: Any) -> None:
        """The noise differs, so this compares what each side may draw, by SGLang's stages and its filter in fp64."""

        def adjusted() -> Tensor:
            rows = logits.clone()
            if run_stages:
                run_stages(rows, info)
            return rows

        def theirs() -> Tensor:
            output, positions = LogitsProcessorOutput(next_token_logits=adjusted()), torch.zeros_like(info.top_ks)
            self.session.enabled = False
            tokens = sampler(output, info, False, [], [], positions)
            self.session.enabled = True
            return tokens

        def compare(_our_tokens: Tensor, _their_tokens: Tensor) -> differences.Differences:
            tokens, filtered = self._call(logits, info, **arguments, processed_logits=True)
            tempered = adjusted() / info.temperatures
            falling, order = tempered.double().softmax(1).sort(descending=True, stable=True)
            sglang_sampler.top_k_top_p_min_p_filter_sorted_probs_torch(
                falling, info.top_ks, info.top_ps, info.min_ps, True
            )
            ours, their_kept = filtered > -torch.inf, torch.empty_like(falling).scatter_(1, order, falling) > 0
            found = differences.of_kept(ours, their_kept, tempered)
            return found._replace(different=found.different | ~ours.gather(1, tokens.long()[:, None])[:, 0])

        assert self.session.check
        self.session.check.compare("sampler", lambda: self._call(logits, info, **arguments), theirs, compare)


class _Verify:
    """SGLang has run its stages in place by then, and reads its log-probabilities from those logits afterwards."""

    def __init__(self, session: Session, vocab: int) -> None:
        settings = get_spec()
        thresholds = settings.speculative_accept_threshold_single, settings.speculative_accept_threshold_acc
        require(settings.speculative_eagle_topk == 1, "the drafts are not a chain of EAGLE's")
        require(not settings.speculative_use_rejection_sampling, "the drafts come with probabilities, not logits")
        require(thresholds == (1, 1), "a threshold accepts more drafts")
        require(envs.SGLANG_SIMULATE_ACC_LEN.get() <= 0, "acceptance is simulated")
        hooks.ACCEPT.find()
        self.session, self.vocab, self.width = session, vocab, settings.speculative_num_draft_tokens
        self.need = draw_need("verify", vocab, torch.float32, torch.int32, **_RULES, steps=self.width - 1)

    def install(self) -> None:
        hooks.wrap(hooks.ACCEPT, self._accept)

    def _accept(self, stock: Callable[..., Any], **call: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Gives each row's token, each chain's count, and the rows that were kept."""
        info, logits, chains = call["sampling_info"], call["next_token_logits"], call["verify_input"]
        candidates = call["candidates"]
        is_chain = chains.tree_topk == 1 and chains.max_tree_depth == candidates.shape[1] == self.width
        is_ours = not (info.facts.all_greedy or call["watermark"]) and info.sampling_seeds is None
        if not (self.session.active and is_chain and is_ours and call["vocab_shard"] is None):
            return stock(**call)
        if not _fits(self.session, logits, candidates.numel(), self.vocab):
            return stock(**call)
        starts = torch.arange(0, len(logits) + 1, self.width, dtype=torch.int32, device=logits.device)
        drafts = candidates.flatten().roll(-1).int()
        tokens, counts = self.session.kernels[self.need](logits, starts, drafts, **_filters(info, logits))
        ranks = get_parallel().attn_tp_group if is_dp_attention_enabled() else get_parallel().tp_group
        if ranks.world_size > 1:  # Ranks that kept different numbers of drafts would deadlock.
            ranks.broadcast(tokens, src=0)
            ranks.broadcast(counts, src=0)
        return tokens.flatten().clamp(min=0), counts, chains.retrieve_index.int().where(tokens >= 0, -1)
