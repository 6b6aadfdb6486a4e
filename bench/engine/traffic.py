"""A batch whose requests use every feature of the sampler, for an engine without a tokenizer."""

from typing import Any

import numpy as np
from vllm.v1.core.sched.output import GrammarOutput

_FILTERS = {"temperature": 0.7, "top_k": 20, "top_p": 0.95}
# Requests take these in rotation.
MIXED: list[dict[str, Any]] = [
    {**_FILTERS, "repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.5, "logprobs": 5},
    {**_FILTERS, "extra_args": {"grammar": True}},
    {"top_p": 0.9, "logit_bias": {5: 4.0, 6: -100.0}, "seed": 1},
    {"temperature": 0, "_bad_words_token_ids": [[7], [8, 9]]},
    {"min_p": 0.05, "min_tokens": 4, "stop_token_ids": [3], "logit_bias": {3: -100.0}},
    {"allowed_token_ids": [10, 11, 12]},
    {"temperature": 0},
    _FILTERS,
]


def random_masks(rows: int, vocab: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(2**31), 2**31, (rows, -(-vocab // 32)), np.int32)


def use_fixed_grammar(scheduler: Any, masks: np.ndarray) -> None:
    """Stands in for a grammar's matcher. Each request with `grammar` among its `extra_args` gets `masks` at every step,
    one for each row that its chain may have."""

    def get_grammar_bitmask(step: Any) -> GrammarOutput | None:
        requests = [scheduler.requests.get(name) for name in step.num_scheduled_tokens]
        names = [
            request.request_id
            for request in requests
            if request and not request.is_prefill_chunk and "grammar" in (request.sampling_params.extra_args or ())
        ]
        return GrammarOutput(names, np.tile(masks, (len(names), 1))) if names else None

    scheduler.get_grammar_bitmask = get_grammar_bitmask
