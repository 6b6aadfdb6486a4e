"""What SGLang's sampler and its check of drafts share: the filters, the noise, and the self-check's comparison."""

from typing import Any

import torch
from sglang.srt.layers import sampler as sglang_sampler

from tilecast.engines import differences
from tilecast.engines.kernels import Need
from tilecast.engines.sampling import TOP, draw_need
from tilecast.engines.session import Session

Tensor = torch.Tensor
Arguments = dict[str, Tensor]

LEAST_LOGPROB = torch.finfo(torch.float32).min  # SGLang gives this for -inf.
_RULES = {"order": "biases_last", "top_p_of": "all", "logprobs_mode": "unfiltered"}


class Draws:
    def __init__(self, session: Session, runner: Any) -> None:
        self.session, self.vocab = session, runner.model_config.vocab_size
        # Deterministic inference promises that prefill gives the same log-probabilities as decode, bit for bit.
        self.gives_logprobs = not (runner.sampler.enable_deterministic or sglang_sampler.SGLANG_RETURN_ORIGINAL_LOGPROB)
        # A watermark may draw a whole batch by itself, so a request's noise would depend on its neighbours.
        self.takes_seeds = runner.watermark is None
        self._zeros: dict[int, Tensor] = {}  # By size. None is ever freed, since a graph may read it.

    def need(self, op: str, **constants: Any) -> Need:
        return draw_need(op, self.vocab, torch.float32, torch.int32, **_RULES, **constants)

    def serves(self, logits: Tensor, info: Any, rows: int) -> bool:
        if not self.session.active or (info.sampling_seeds is not None and not self.takes_seeds):
            return False
        fits = logits.dtype == torch.float32 and logits.shape == (rows, self.vocab) and logits.stride(1) == 1
        if not fits:
            self.session.decline("the sampler", f"the logits are {logits.dtype} of {list(logits.shape)}")
        return fits

    def can_score(self, top: list[int] | None, chosen_ids: list[Any] | None) -> bool:
        """Whether the kernel has all the log-probabilities that a batch asks for."""
        has_chosen_ids = any(ids is not None for ids in chosen_ids or ())
        return self.gives_logprobs and max(top or (), default=0) <= TOP and not has_chosen_ids

    def no_noise(self, logits: Tensor, requests: int) -> Arguments:
        size = 1 << len(logits).bit_length()
        if size not in self._zeros:
            self._zeros[size] = logits.new_zeros(size, dtype=torch.int64)
        return {"seed": self._zeros[size][:requests], "position": self._zeros[size][: len(logits)]}

    def arguments(self, logits: Tensor, info: Any, requests: int, positions: Tensor | None) -> Arguments:
        """Without seeds or `positions`, the noise comes from PyTorch's generator, whose state all ranks share."""
        facts = info.facts
        if facts.all_greedy:
            zeros = self.no_noise(logits, requests)
            return zeros | {"temperature": zeros["seed"].view(torch.float32)[:requests]}
        if info.sampling_seeds is None or positions is None:
            noise = logits.new_empty(len(logits), dtype=torch.int64).random_()
            arguments = {"seed": noise[:requests], "position": noise}
        else:
            arguments = {"seed": info.sampling_seeds, "position": positions.long()}
        arguments["temperature"] = info.temperatures.reshape(-1)
        if facts.need_top_k:
            arguments["k"] = info.top_ks.int()
        if facts.need_top_p:
            arguments["p"] = info.top_ps
        if facts.need_min_p:
            arguments["min_p"] = info.min_ps
        return {name: values.contiguous() for name, values in arguments.items()}


def logprob_outputs(top: list[int] | None) -> dict[str, bool]:
    """The kernel's optional outputs, for a batch in which some request wants log-probabilities."""
    return dict.fromkeys(("logprobs", "top_ids", "top_logprobs") if any(top or ()) else ("logprobs",), True)


def write_top(output: Any, ids: Tensor, values: Tensor, counts: list[int]) -> None:
    """As a list with a tensor for each row."""
    ids, values = ids.long(), values.clamp_(min=LEAST_LOGPROB)
    output.next_token_top_logprobs_idx = [ids[row, :count] for row, count in enumerate(counts)]
    output.next_token_top_logprobs_val = [values[row, :count] for row, count in enumerate(counts)]


def compare_kept(tokens: Tensor, filtered: Tensor, adjusted: Tensor, info: Any) -> differences.Differences:
    """The noise differs, so this compares what each side may draw, by SGLang's own filter in fp64.

    `filtered` are the kernel's processed logits, and `adjusted` the logits after SGLang's stages. A row whose token
    is -1 follows a rejected draft, and has nothing to compare.
    """
    width = len(adjusted) // len(info.top_ks)
    settings = (info.temperatures, info.top_ks, info.top_ps, info.min_ps)
    temperatures, *filters = (setting.repeat_interleave(width, 0) for setting in settings)
    tempered = adjusted / temperatures
    falling, order = tempered.double().softmax(1).sort(descending=True, stable=True)
    sglang_sampler.top_k_top_p_min_p_filter_sorted_probs_torch(falling, *filters, True)
    theirs = torch.empty_like(falling).scatter_(1, order, falling) > 0
    ours = (filtered > -torch.inf).where(tokens[:, None] >= 0, theirs)
    found = differences.of_kept(ours, theirs, tempered)
    is_dropped = (tokens >= 0) & ~ours.gather(1, tokens.long().clamp(min=0)[:, None])[:, 0]
    return found._replace(different=found.different | is_dropped)
