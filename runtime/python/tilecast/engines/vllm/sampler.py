"""vLLM's sampler: every draw where tilecast can make them all, and otherwise the top-k and top-p mask.

tilecast's noise is not vLLM's. So the choice is made once for the engine, never for a batch: a seeded request must draw
the same token whatever its neighbours ask for.
"""

from collections.abc import Callable
from typing import Any

import torch
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.sampling import TOP, mask_need
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks
from tilecast.engines.vllm.draws import Draws

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    sampler = runner.sampler
    require(sampler is not None, "this rank draws no tokens")
    require(isinstance(sampler, Sampler), f"the model has its own sampler, {type(sampler).__name__}")
    with session.attempt("sampler", "draw"):
        return _plan_draws(session, runner)
    for hook in hooks.MASKS:
        hook.find()
    mask = _Mask(session, sampler.sampling_states.vocab_size)
    session.serve("sampler", "top-k and top-p", [mask.need])
    return mask.install


def _plan_draws(session: Session, runner: Any) -> Callable[[], None]:
    sampler, verifier = runner.sampler, runner.rejection_sampler
    require(type(sampler) is Sampler, f"the sampler is {type(sampler).__name__}")
    require(not sampler.use_fp64_gumbel, "fp64 noise was asked for")
    for hook in (hooks.SAMPLE, hooks.ADD_REQUEST, hooks.GRAMMAR, *hooks.SCORES):
        hook.find()
    if verifier is not None:
        require(type(verifier) is RejectionSampler, f"drafts are verified by {type(verifier).__name__}")
        method = runner.speculative_config.rejection_sample_method
        require(method == "standard", f"drafts are verified by the method {method}")
        scale = getattr(runner.speculative_config, "draft_temperature_scale", None)  # From vLLM 0.36 on.
        require(scale in (None, 1), "the drafter has a temperature of its own")
        require(sampler.trace_replay_state is None, "drafts are verified against a trace")
        hooks.VERIFY.find()
    draws = Draws(session, runner)
    session.serve("sampler", "grammars, biases, penalties, filters, draw", list(draws.samplers.values()), "in one call")
    session.serve("sampler", "allowed ids, minimum lengths, bad words", [draws.requests.mask_need], "as a mask")
    if draws.gives_scores:
        session.serve("sampler", "log-probabilities", [], f"up to {TOP}, in the same call")
    else:
        session.leave("sampler", "log-probabilities", "they are logits, or those of a trace")
    if verifier is not None:
        session.serve("sampler", "verifying drafts", list(draws.verifiers.values()), "in the same call")
    return draws.install


class _Mask:
    def __init__(self, session: Session, vocab: int) -> None:
        self.session, self.vocab, self.need = session, vocab, mask_need(vocab)

    def install(self) -> None:
        for hook in hooks.MASKS:
            hook.wrap(self._mask)

    def _mask(self, stock: Callable[..., Any], logits: Tensor, k: Tensor | None, p: Tensor | None, **hints: Any) -> Any:
        if not self.session.active or (k is None and p is None):
            return stock(logits, k, p, **hints)
        if logits.dtype != torch.float32 or logits.shape[1] != self.vocab or logits.stride(1) != 1:
            self.session.decline("top-k and top-p", f"the logits are {logits.dtype} with {logits.shape[1]} columns")
            return stock(logits, k, p, **hints)

        def ours(rows: Tensor) -> Tensor:
            self.session.kernels[self.need](rows, k=k, p=p)
            return rows

        if check := self.session.checking:
            check.compare(
                "top-k and top-p",
                lambda: ours(logits.clone()),
                lambda: stock(logits.clone(), k, p, **hints),
                lambda a, b: differences.of_kept(a > -torch.inf, b > -torch.inf, logits),
            )
        return ours(logits)
