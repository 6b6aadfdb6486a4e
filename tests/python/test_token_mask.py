"""token_mask against sets of tokens."""

import numpy as np
import pytest
import torch

import tilecast
from sampling_oracle import has_bits, pack_bits

VOCAB = 40001
EVERYTHING = set(range(VOCAB))


def build(device, requests, **arguments):
    """What each row may draw, or None for a row without a mask."""
    tensors = {name: torch.as_tensor(values, device=device) for name, values in arguments.items()}
    tensors = {name: values if name == "position" else values.int() for name, values in tensors.items()}
    allowed, rows = tilecast.kernel("token_mask", vocab=VOCAB)(torch.tensor(requests, device=device).int(), **tensors)
    return [None if row < 0 else set(np.flatnonzero(has_bits(allowed[row], VOCAB))) for row in rows.tolist()]


def grammars(*sets):
    """Their bits beyond the vocabulary are set."""
    tokens = np.arange(-(-VOCAB // 32) * 32)
    return pack_bits(np.stack([np.isin(tokens, list(each)) | (tokens >= VOCAB) for each in sets]))


def test_allowed_ids_meet_the_grammar(device):
    lists = {"allowed_ids": [[5, 40000, 5, VOCAB, -1, 9], [1] * 6], "allowed_counts": [5, 0]}
    found = build(device, [0, 0, 1, 1, -1, 2], **lists, grammar=grammars({5, 9}), grammar_rows=[-1, 0, 0, -1, -1, 1])
    assert found == [{5, 40000}, {5}, {5, 9}, None, None, None]


def test_a_minimum_length_bans_stops_until_the_grammar_has_nothing_else(device):
    stops = {"stop_ids": [[2, 33, 7]], "stop_counts": [2], "min_lengths": [10], "position": [8, 9, 3, 3]}
    found = build(device, [0] * 4, **stops, grammar=grammars({2, 7}, {2}), grammar_rows=[-1, -1, 0, 1])
    assert found == [EVERYTHING - {2, 33}, None, {7}, {2}]


def test_bad_words_follow_the_output_and_the_earlier_drafts(device):
    """The output is 4 5, after a prompt of 3, which does not count. The drafts are 6 and 7."""
    words = [[30], [5, 31], [4, 5, 32], [3, 4, 5, 33], [5, 6, 34], [4, 5, 6, 7, 35], [7, 36], [9, 5, 37]]
    arguments = {
        "bad_words": [[token for word in words for token in word]],
        "bad_word_starts": [np.cumsum([0, *map(len, words)]).tolist()],
        "history": [[3, 4, 5, 0]],
        "prompt_lengths": [1],
        "lengths": [3],
    }
    found = build(device, [0] * 3, **arguments, drafts=[6, 7, -1], depths=[0, 1, 2])
    assert [EVERYTHING - each for each in found] == [{30, 31, 32}, {30, 34}, {30, 35, 36}]
    assert build(device, [0], **arguments, bad_word_counts=[2]) == [EVERYTHING - {30, 31}]


def test_half_a_limit_is_refused(device):
    with pytest.raises(tilecast.ArgumentError, match="a minimum length needs"):
        build(device, [0], stop_ids=[[2]])
