"""SGLang's check of chains of drafts, with the stages before it and the log-probabilities after it in the same call.

SGLang does those in three steps. The stages are put off until the check, and travel with its sampling info. The
log-probabilities travel with the check's result until SGLang asks for them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from sglang.srt.environ import envs
from sglang.srt.layers.dp_attention import is_dp_attention_enabled
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.runtime_context import get_parallel, get_spec, max_speculative_num_draft_tokens
from sglang.srt.sampling.verify_accept import TreeAccept

from tilecast.engines import differences
from tilecast.engines.hooks import Hook, require
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.draws import LEAST_LOGPROB, Arguments, Draws, compare_kept, logprob_outputs, write_top
from tilecast.engines.sglang.stages import Stages

Tensor = torch.Tensor

_BLOCK_DRAFTERS = ("DFLASH", "DFLY")
_MOST_ROWS = 256  # In a chain.


class _PutOff(NamedTuple):
    arguments: Arguments
    run: Callable[[Tensor], Any]  # SGLang's own stages, in place.


class _ScoredAccept(TreeAccept):
    scores: tuple[Tensor, ...]  # The kernel's log-probabilities, and then its top ids and their values.

    def compute_logprobs(self, batch: Any, logits_output: Any) -> None:
        logprobs, *top = self.scores
        logits_output.next_token_logprobs = logprobs.clamp_(min=LEAST_LOGPROB).view(-1, self.width)
        if not top:
            return
        ids, values, counts = top[0].clamp_(min=0), top[1], batch.top_logprobs_nums
        if len(set(counts)) > 1:
            write_top(logits_output, ids, values, [count for count in counts for _ in range(self.width)])
        else:
            logits_output.next_token_top_logprobs_idx = ids[:, : counts[0]].long()
            logits_output.next_token_top_logprobs_val = values[:, : counts[0]].clamp(min=LEAST_LOGPROB)


class Verifier:
    def __init__(self, draws: Draws, stages: Stages) -> None:
        self.session, self.draws, self.stages = draws.session, draws, stages
        settings, self.width = get_spec(), max_speculative_num_draft_tokens()
        algorithm, self.has_probabilities = settings.speculative_algorithm, settings.speculative_use_rejection_sampling
        thresholds = settings.speculative_accept_threshold_single, settings.speculative_accept_threshold_acc
        require(algorithm != "DSPARK", "DSpark cuts its chains to a planned length, inside its own check")
        require(algorithm != "NGRAM" and settings.speculative_eagle_topk in (None, 1), "the drafts are a tree")
        require(not settings.speculative_use_block_verification, "block verification keeps drafts by another rule")
        require(self.has_probabilities or thresholds == (1, 1), "a threshold accepts more drafts")
        require(envs.SGLANG_SIMULATE_ACC_LEN.get() <= 0, "acceptance is simulated")
        require(1 < self.width <= _MOST_ROWS, f"a chain has {self.width} rows")
        self.need = draws.need("verify", steps=self.width - 1)
        self.wrappers: dict[Hook, Callable[..., Any]]
        self._tables: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}
        if algorithm in _BLOCK_DRAFTERS:
            self.wrappers = {hooks.ACCEPT_BLOCK: self._accept_block, hooks.MEASURE_BLOCK: self._measure_stock}
            note = "blocks that are sampled, from the temperature on"
        else:
            self.wrappers = {hooks.VERIFY_STAGES: self._put_off_stages, hooks.VERIFY: self._whole_check}
            self.wrappers[hooks.ACCEPT] = self._accept
            note = "chains, with their stages and log-probabilities"
        for hook in self.wrappers:
            hook.find()
        self.session.serve("sampler", "verifying drafts", [self.need], note)

    def install(self) -> None:
        for hook, wrapper in self.wrappers.items():
            hooks.wrap(hook, wrapper)

    def _serves(self, logits: Tensor, info: Any, chains: Any) -> bool:
        is_chain = chains.tree_topk == 1 and chains.max_tree_depth == chains.draft_token_num <= self.width
        if self.has_probabilities and not info.facts.all_greedy:  # SGLang reports a drafter that gives none.
            is_chain &= chains.draft_probs is not None and chains.draft_probs.shape[-1] == self.draws.vocab
        return is_chain and self.draws.serves(logits, info, chains.draft_token.numel())

    def _put_off_stages(self, stock: Callable[..., Any], step: Any, logits: Tensor, **options: Any) -> Any:
        """Other stages, and SGLang's own log-probabilities, need the adjusted logits."""
        batch, info = step.batch, step.batch.sampling_info
        has_others = step.watermark is not None or info.facts.custom_logit_processor or info.facts.sanitize
        # Seeds come with deterministic inference, whose penalties must not round by what the neighbours ask for.
        needs_rows = has_others or info.sampling_seeds is not None or (batch.return_logprob and not self._scores(batch))
        if needs_rows or step.rows.is_block or not self._serves(logits, info, batch.spec_info):
            return stock(step, logits, **options)
        arguments = self.stages.for_chains(logits, info, options["grammar_mask"], step.rows.width)
        info = info.copy_for_forward()
        info.tilecast_stages = _PutOff(arguments, functools.partial(stock, step, **options))
        return logits, info

    def _scores(self, batch: Any) -> bool:
        return batch.return_logprob and self.draws.can_score(batch.top_logprobs_nums, batch.token_ids_logprobs)

    def _whole_check(self, stock: Callable[..., Any], batch: Any, logits: Tensor, info: Any, **options: Any) -> Any:
        chains, is_sharded = options["verify_input"], options["logits_output"].next_token_logits_layout is not None
        if batch.forward_mode.is_idle() or is_sharded or options["watermark"] or not self._serves(logits, info, chains):
            return stock(batch, logits, info, **options)
        stages: _PutOff | None = getattr(info, "tilecast_stages", None)
        call = functools.partial(self._check_chains, logits, info, chains, **(stages.arguments if stages else {}))
        if self.session.checking:

            def theirs(rows: Tensor) -> Any:
                output = LogitsProcessorOutput(next_token_logits=rows)
                return stock(batch, rows, info, **options | {"logits_output": output})

            self._compare(call, theirs, logits, info, stages)
        tokens, counts, *scores = call(**logprob_outputs(batch.top_logprobs_nums) if self._scores(batch) else {})
        accepted = self._as_tree(tokens, counts, info, chains)
        return _ScoredAccept(*accepted, tuple(scores)) if scores else TreeAccept(*accepted)

    def _accept(self, stock: Callable[..., Any], **call: Any) -> tuple[Tensor, Tensor, Tensor]:
        """For logits that SGLang has had to gather, and for its graphs of the check."""
        info, logits, chains = call["sampling_info"], call["next_token_logits"], call["verify_input"]
        if call["watermark"] or call["vocab_shard"] is not None or not self._serves(logits, info, chains):
            return stock(**call)
        tokens, counts = self._check_chains(logits, info, chains)
        return self._as_tree(tokens, counts, info, chains)

    def _accept_block(self, stock: Callable[..., Any], **call: Any) -> tuple[Tensor, Tensor]:
        """Gives the number of drafts that are kept, and the token after them. SGLang uses no seed here."""
        info, logits, candidates = call["sampling_info"], call["next_token_logits"], call["candidates"]
        own_rules = ("threshold_single", "threshold_acc", "uniform_samples", "uniform_samples_for_final_sampling")
        # A sampling mask is made by SGLang's filter, and must hold the token.
        others = [*map(call.get, own_rules), info.sampling_mask_batch_indices, info.request_filtered_rows]
        is_ours = all(other is None for other in others) and candidates.shape[1] <= self.width
        if not (is_ours and self.draws.serves(logits, info, candidates.numel())):
            return stock(**call)
        tokens, counts = self._call(logits, info, candidates, None)
        kept = counts - 1
        return kept, tokens.gather(1, kept.long()[:, None])[:, 0].long()

    def _measure_stock(self, stock: Callable[..., int], *arguments: Any, **options: Any) -> int:
        """SGLang sets memory aside for its own check, which some batches still need."""
        with self.session.disabled():
            return stock(*arguments, **options)

    def _check_chains(self, logits: Tensor, info: Any, chains: Any, **arguments: Any) -> Any:
        candidates = chains.draft_token.view(-1, chains.draft_token_num)
        if self.has_probabilities and not info.facts.all_greedy:
            # The kernel's q is the softmax at the request's temperature, so T * ln(q) gives SGLang's q.
            probabilities = chains.draft_probs[: len(candidates), : candidates.shape[1] - 1]
            arguments["draft_logits"] = torch.xlogy(info.temperatures[:, :, None], probabilities).flatten(0, 1)
            arguments["draft_rows"] = self._rows(logits, *candidates.shape)[1]
        return self._call(logits, info, candidates, chains.positions, **arguments)

    def _call(self, logits: Tensor, info: Any, candidates: Tensor, positions: Tensor | None, **arguments: Any) -> Any:
        """SGLang has each draft beside the row after the one that confirms it."""
        drafts = logits.new_empty(candidates.shape, dtype=torch.int32)
        drafts[:, :-1] = candidates[:, 1:]
        arguments |= self.draws.arguments(logits, info, len(candidates), positions)
        starts = self._rows(logits, *candidates.shape)[0]
        return self.session.kernels[self.need](logits, starts, drafts.flatten(), **arguments)

    def _rows(self, logits: Tensor, chains: int, width: int) -> tuple[Tensor, Tensor]:
        """The kernel's `starts` and `draft_rows`. For two chains of three rows, 0 3 6 and 0 1 -1 2 3 -1."""
        size = 1 << chains.bit_length()
        if (size, width) not in self._tables:
            numbers = torch.arange(size * width, dtype=torch.int32, device=logits.device)
            draft_rows = (numbers - numbers // width).where(numbers % width < width - 1, -1)
            self._tables[size, width] = numbers[::width].contiguous(), draft_rows
        starts, draft_rows = self._tables[size, width]
        return starts[: chains + 1], draft_rows[: chains * width]

    def _as_tree(self, tokens: Tensor, counts: Tensor, info: Any, chains: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Gives each row's token, each chain's count, and the rows that were kept."""
        ranks = get_parallel().attn_tp_group if is_dp_attention_enabled() else get_parallel().tp_group
        if ranks.world_size > 1 and not info.facts.all_greedy:  # Ranks that kept different drafts would deadlock.
            ranks.broadcast(tokens, src=0)
            ranks.broadcast(counts, src=0)
        tokens = tokens[:, : chains.draft_token_num]
        return tokens.clamp(min=0).flatten(), counts, chains.retrieve_index.int().where(tokens >= 0, -1)

    def _compare(
        self, ours: Callable[..., Any], stock: Callable[..., Any], logits: Tensor, info: Any, stages: _PutOff | None
    ) -> None:
        def adjusted() -> Tensor:
            rows = logits.clone()
            if stages:
                stages.run(rows)
            return rows

        def theirs() -> Any:
            with self.session.disabled():
                return stock(adjusted())

        def compare(_ours: Any, accept: Any) -> differences.Differences:
            tokens, counts, filtered = ours(processed_logits=True)
            found = compare_kept(tokens[:, : accept.width].flatten(), filtered, adjusted(), info)
            is_miscounted = (info.top_ks == 1) & (counts != accept.accept_lens)
            return found._replace(different=found.different | is_miscounted.repeat_interleave(accept.width))

        assert self.session.check
        self.session.check.compare("verifier", ours, theirs, compare)
