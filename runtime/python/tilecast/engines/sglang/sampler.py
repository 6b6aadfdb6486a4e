"""SGLang's sampler: its stages, temperature, the filters, the draw and log-probabilities.

Most steps are one call. Where a request needs more of SGLang, its code runs around tilecast's penalties and draw. So a
seeded request meets the same arithmetic and the same noise in every batch.
"""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers import sampler as sglang_sampler
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.runtime_context import get_spec

from tilecast.engines.differences import Differences
from tilecast.engines.hooks import require
from tilecast.engines.sampling import TOP
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.draws import Arguments, Draws, compare_kept, logprob_outputs, write_top
from tilecast.engines.sglang.stages import Stages
from tilecast.engines.sglang.verifier import Verifier

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    require(type(runner.sampler) is sglang_sampler.Sampler, f"the sampler is {type(runner.sampler).__name__}")
    require(runner.sampler.rl_on_policy_target is None, "the draws must match a trainer's")
    for hook in (hooks.SAMPLE, hooks.DRAW, hooks.PIPELINE, hooks.GATHER_BIASES):
        hook.find()
    draws = Draws(session, runner)
    stages = Stages(session, draws.vocab)
    sampler = _Sampler(draws, stages)
    needs = [sampler.need, stages.mask_need]
    session.serve("sampler", "penalties, grammars, biases, filters, draw", needs, "in one call")
    if draws.gives_logprobs:
        session.serve("sampler", "log-probabilities", [], f"up to {TOP}, in the same call")
    else:
        session.leave("sampler", "log-probabilities", "they must have prefill's bits, or come before the temperature")
    if not draws.takes_seeds:
        session.leave("sampler", "batches with a seed", "a watermark may draw them with SGLang's noise")
    installers = [stages.install, sampler.install]
    if get_spec().speculative_algorithm:
        with session.attempt("sampler", "verifying drafts"):
            installers.append(Verifier(draws, stages).install)

    def install() -> None:
        for installer in installers:
            installer()

    return install


class _Sampler:
    def __init__(self, draws: Draws, stages: Stages) -> None:
        self.session, self.draws, self.stages, self.need = draws.session, draws, stages, draws.need("sample")
        self.sync_tokens, self.run_stages = hooks.SYNC_TOKENS.find(), hooks.RUN_STAGES.find()
        self.mask_capture = hooks.MASK_CAPTURE.find()
        # What tilecast has done of the step in which SGLang's code is running.
        self.has_adjusted = False
        self.drawn: tuple[Tensor, Any] | None = None

    def install(self) -> None:
        hooks.wrap(hooks.PIPELINE, self._whole_step)
        hooks.wrap(hooks.RUN_STAGES, self._skip_stages)
        hooks.wrap(hooks.SAMPLE, self._after_stages)
        hooks.wrap(hooks.DRAW, self._give_draw)

    def _call(self, logits: Tensor, info: Any, positions: Tensor, **arguments: Any) -> Any:
        drawing = self.draws.arguments(logits, info, len(logits), positions)
        return self.session.kernels[self.need](logits, **drawing, **arguments)

    def _has_all_outputs(self, info: Any, top: list[int] | None, chosen_ids: list[Any] | None) -> bool:
        """`top` is None in a batch without log-probabilities."""
        return info.sampling_mask_batch_indices is None and (top is None or self.draws.can_score(top, chosen_ids))

    def _whole_step(
        self, stock: Callable[..., Tensor], pipeline: Any, output: Any, batch: Any, **options: Any
    ) -> Tensor:
        info, logits = batch.sampling_info, output.next_token_logits
        others = pipeline.watermark, options["observer"], options["graph_token_ids"]
        has_others = any(other is not None for other in others) or info.facts.sanitize
        if has_others or not self.draws.serves(logits, info, len(info.top_ks)):
            return stock(pipeline, output, batch, **options)
        top = batch.top_logprobs_nums if batch.return_logprob else None
        if info.facts.custom_logit_processor or not self._has_all_outputs(info, top, batch.token_ids_logprobs):
            self._adjust_in_place(logits, info)
            try:
                return stock(pipeline, output, batch, **options)
            finally:
                self.has_adjusted = False

        arguments = self.stages.arguments(logits, info)
        positions = batch.positions if batch.forward_mode.is_decode() else batch.seq_lens - 1
        if self.session.checking:
            self._check(pipeline.sampler, logits, info, positions, arguments, self.run_stages)
        tokens = self._draw(pipeline.sampler, output, info, positions, top, arguments)
        if info.penalties is not None:
            info.penalties.commit(tokens)
        return tokens

    def _adjust_in_place(self, logits: Tensor, info: Any) -> None:
        """SGLang's penalties round in other places. Its masks and biases give the same bits."""
        if info.penalties is not None:
            arguments = self.stages.arguments(logits, info) | self.draws.no_noise(logits, len(logits))
            logits.copy_(self.session.kernels[self.need](logits, **arguments, processed_logits=True)[1])
            self.has_adjusted = True

    def _skip_stages(self, stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return None if self.has_adjusted else stock(*arguments, **options)

    def _after_stages(self, stock: Callable[..., Tensor], sampler: Any, *arguments: Any, **options: Any) -> Tensor:
        output, info, return_logprob, top, chosen_ids, positions = arguments
        logits, top = output.next_token_logits, top if return_logprob else None
        if info.request_filtered_rows is not None or not self.draws.serves(logits, info, len(info.top_ks)):
            return stock(sampler, *arguments, **options)
        if self.session.checking:
            self._check(sampler, logits, info, positions, {}, None)
        if options.get("logprob_logits") is None and self._has_all_outputs(info, top, chosen_ids):
            return self._draw(sampler, output, info, positions, top, {})
        if not info.facts.all_greedy:  # There SGLang takes the first maximum by itself.
            self.drawn = self._draw_with_masks(logits, info, positions)
        try:
            return stock(sampler, *arguments, **options)
        finally:
            self.drawn = None

    def _draw_with_masks(self, logits: Tensor, info: Any, positions: Tensor) -> tuple[Tensor, Any]:
        rows = info.sampling_mask_batch_indices
        if rows is None:
            return self._call(logits, info, positions), None
        tokens, filtered = self._call(logits, info, positions, processed_logits=True)
        return tokens, self.mask_capture(filtered[rows].softmax(1), None, None, rows)

    def _give_draw(self, stock: Callable[..., Any], *arguments: Any) -> Any:
        return self.drawn or stock(*arguments)

    def _draw(
        self, sampler: Any, output: Any, info: Any, positions: Tensor, top: list[int] | None, arguments: Arguments
    ) -> Tensor:
        logits = output.next_token_logits
        if top is None:
            tokens = self._call(logits, info, positions, **arguments)
        else:
            results = self._call(logits, info, positions, **arguments, **logprob_outputs(top))
            tokens, output.next_token_logprobs = results[:2]
            if any(top):
                write_top(output, results[2], results[3], top)
        self.sync_tokens(sampler, tokens, info)
        return tokens

    def _check(
        self, sampler: Any, logits: Tensor, info: Any, positions: Tensor, arguments: Arguments, run_stages: Any
    ) -> None:
        def adjusted() -> Tensor:
            rows = logits.clone()
            if run_stages:
                run_stages(rows, info)
            return rows

        def ours(**outputs: bool) -> Any:
            return self._call(logits, info, positions, **arguments, **outputs)

        def theirs() -> Tensor:
            with self.session.disabled():
                return sampler(LogitsProcessorOutput(next_token_logits=adjusted()), info, False, [], [], positions)

        def compare(_ours: Tensor, _theirs: Tensor) -> Differences:
            tokens, filtered = ours(processed_logits=True)
            return compare_kept(tokens, filtered, adjusted(), info)

        assert self.session.check
        self.session.check.compare("sampler", ours, theirs, compare)
