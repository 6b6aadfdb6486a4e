"""sample's masks, biases, penalties, top tokens and ranks, against float64."""

import json

import numpy as np
import pytest
import torch

import tilecast
from sampling_oracle import (
    INF,
    LOGPROB_TOLERANCE,
    TOP,
    Filters,
    adjusted,
    as_float64,
    bits_of,
    check_distribution,
    check_row,
    hard_batch,
    hard_rows,
    has_bits,
    kernel_for,
    log_softmax,
    on_gpu,
    pack_bits,
    random_adjustments,
    request_tensors,
    sample_kernel,
    usable_variants,
)

OUTPUTS = dict.fromkeys(("logprobs", "processed_logits", "top_ids", "top_logprobs", "ranks"), True)
FILTERS = [
    Filters(20, 0.95, 0, 0.7),
    Filters(p=0.9),
    Filters(temperature=0),
    Filters(),
    Filters(3),
    Filters(min_p=0.01),
]
RAW_F16 = {"dtype": "f16", "ties": "all", "logprobs_mode": "raw", "id_dtype": "i64"}
OTHER_RULES = {"order": "biases_last", "top_p_of": "all", "logprobs_mode": "unfiltered", "fill_top": True}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def check_results(raw_row, row, filters, seed, position, results, constants):
    token, logprob, processed, top_ids, top_logprobs, rank = results
    filters, mode = filters._replace(top_p_of=constants.get("top_p_of", "kept")), constants.get("logprobs_mode")
    values, kept, temperature = as_float64(row), processed.numpy() > -INF, filters.temperature or 1
    if kept.any() and mode:
        processed_logprob = log_softmax(values, kept, temperature)[token]
        if mode == "raw":
            values, temperature = as_float64(raw_row), 1
        kept = values > -INF
        assert float(logprob) == pytest.approx(log_softmax(values, kept, temperature)[token], abs=LOGPROB_TOLERANCE)
        logprob = processed_logprob
    check_row(row, filters, seed, position, (int(token), float(logprob), processed), constants.get("ties"), False)
    assert rank == (kept & (values >= values[token])).sum()
    likeliest = np.argsort(-values, kind="stable")[: min(len(top_ids), kept.sum())].tolist()
    unused = len(top_ids) - len(likeliest)
    fillers = sorted(set(range(32)) - set(likeliest)) if constants.get("fill_top") else [-1] * 32
    assert top_ids.tolist() == likeliest + fillers[:unused]
    expected = log_softmax(values, kept, temperature)[likeliest].tolist() if kept.any() else []
    assert top_logprobs.tolist() == pytest.approx(expected + [-INF] * unused, abs=LOGPROB_TOLERANCE)


def check_batch(kernel, logits, all_filters, adjustments, constants, skip=()):
    """Against the oracle, and then every variant for the same bits, with and without the optional outputs."""
    inputs = request_tensors(all_filters, logits.device)
    inputs |= {name: values.to(logits.device) for name, values in adjustments.items()}
    original = logits.clone()
    first = kernel(logits, **inputs, **OUTPUTS)
    for row, filters in enumerate(all_filters):
        draw = int(inputs["seed"][row]), int(inputs["position"][row])
        results = [output[row].cpu() for output in first]
        expected_row = adjusted(logits, row, row, adjustments, order=constants.get("order", "biases_first"))
        check_results(logits[row], expected_row, filters, *draw, results, constants)
    for variant in set(usable_variants(kernel, logits, **inputs)) - set(skip):
        results = kernel(logits, **inputs, **OUTPUTS, variant=variant)
        assert all(torch.equal(bits_of(a), bits_of(b)) for a, b in zip(results, first, strict=True)), variant
        assert torch.equal(kernel(logits, **inputs, variant=variant), first[0]), variant
    assert torch.equal(bits_of(logits), bits_of(original))
    return first


def adjusted_batch(vocab, dtype, rows):
    row = hard_rows(vocab)["zipf"][0] + 3  # The first 15 are positive.
    return row.repeat(rows, 1).to(dtype), random_adjustments(rows, rows, vocab, row.topk(30).indices.tolist())


SIZES = [
    (1024, {}),
    (1001, RAW_F16),
    on_gpu(151936, {"dtype": "bf16", "logprobs_mode": "raw"}),
    on_gpu(131072, {"top": 32, **OTHER_RULES}),
    on_gpu(50257, {"dtype": "f16"}),
    on_gpu(2**20, {"logprobs_mode": "raw"}),
]


@pytest.mark.parametrize(("vocab", "constants"), SIZES)
@pytest.mark.parametrize("only_masks", [False, True])
def test_adjustments(device, vocab, constants, only_masks):
    logits, adjustments = adjusted_batch(vocab, DTYPES[constants.get("dtype", "f32")], len(FILTERS))
    if only_masks:
        adjustments = {name: adjustments[name] for name in ("allowed", "allowed_rows")}
    check_batch(sample_kernel(vocab, **constants), logits.to(device), FILTERS, adjustments, constants)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_adjustments_of_long_rows(device, target):
    """In a cluster, and without one in the workspace."""
    logits, adjustments = adjusted_batch(40000, torch.float32, 2)
    kernel = kernel_for(target, "sample", 40000, top=TOP)
    check_batch(kernel, logits.to(device), FILTERS[:2], adjustments, {}, skip=["reference"])


@pytest.mark.gpu
def test_the_rules_of_other_engines(device):
    """Without a GPU, the tests of SGLang's plugin cover them."""
    logits, adjustments = adjusted_batch(1024, torch.float32, len(FILTERS))
    adjustments["allowed"][2] = pack_bits(np.isin(np.arange(1024), [1, 700])[None])
    adjustments["penalty_rows"] = torch.tensor([2, 0, -1, 0, 6, 4], dtype=torch.int32)
    all_filters = [Filters(8, 0.6), Filters(3, 0.9, 0.01), Filters(), Filters(50, 0.3, 0.01, 2), *FILTERS[1:3]]
    check_batch(sample_kernel(1024, **OTHER_RULES), logits.to(device), all_filters, adjustments, OTHER_RULES)


@pytest.mark.parametrize(("vocab", "constants"), SIZES[:4])
def test_top_tokens_of_hard_rows(device, vocab, constants):
    names = ["zeros", "late ties", "few finite", "falling", "+inf", "NaN", "all -inf"]
    logits, all_filters = hard_batch(vocab, DTYPES[constants.get("dtype", "f32")], names)
    check_batch(sample_kernel(vocab, **constants), logits.to(device), all_filters, {}, constants, skip=["reference"])


@pytest.mark.parametrize(("vocab", "constants"), SIZES[:3])
def test_masks_of_one_token_or_none(device, vocab, constants):
    """Bits beyond the vocabulary allow nothing."""
    flags = np.zeros((4, -(-vocab // 32) * 32), bool)
    flags[0, vocab - 1 :] = flags[1, vocab:] = flags[2] = flags[3, 0] = True
    logits = torch.randn(4, vocab).to(device, DTYPES[constants.get("dtype", "f32")])
    kernel = sample_kernel(vocab, **constants)
    tokens, logprobs, *_ = check_batch(kernel, logits, FILTERS[:4], {"allowed": pack_bits(flags)}, constants)
    assert tokens.tolist() == [vocab - 1, 0, int(logits[2].argmax()), 0]
    assert (logprobs == -INF).tolist() == [False, True, False, False]


def test_masks_of_xgrammar_give_valid_json(device):
    xgrammar = pytest.importorskip("xgrammar")
    pieces = ["</s>", *map(chr, range(32, 127)), "true", "false", '":', '{"']
    pieces += [f"word{number}" for number in range(1001 - len(pieces))]
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(pieces, stop_token_ids=[0]))
    properties = {"ok": {"type": "boolean"}, "size": {"enum": [1, 20, 300]}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    matcher = xgrammar.GrammarMatcher(compiler.compile_json_schema(json.dumps(schema), any_whitespace=False))
    mask, kernel, text = xgrammar.allocate_token_bitmask(1, len(pieces)), sample_kernel(len(pieces), **RAW_F16), []
    while not matcher.is_terminated():
        matcher.fill_next_token_bitmask(mask)
        logits, position = torch.randn(1, len(pieces)).half(), torch.tensor([len(text)], device=device)
        call = {"seed": position, "position": position, "allowed": mask.to(device), "processed_logits": True}
        token, processed = kernel(logits.to(device), **call)
        xgrammar.apply_token_bitmask_inplace(masked := logits.float(), mask, backend="cpu")
        assert torch.equal(processed.cpu(), masked)
        assert matcher.accept_token(int(token))
        text.append(pieces[int(token)])
    assert json.loads("".join(text[:-1])).keys() == properties.keys()


@pytest.mark.parametrize(("vocab", "draws"), [(1024, 300), on_gpu(1024, 10**6), on_gpu(131072, 10**5)])
def test_draws_follow_the_adjusted_distribution(device, vocab, draws):
    filters = Filters(12, temperature=1.5)
    logits, adjustments = adjusted_batch(vocab, torch.float32, 1)
    inputs = {name: values.to(device) for name, values in (request_tensors([filters], device) | adjustments).items()}
    zeros = torch.zeros(draws, dtype=torch.int32, device=device)
    inputs |= {"position": torch.arange(draws, device=device), "requests": zeros, "allowed_rows": zeros}
    counts = sample_kernel(vocab)(logits.to(device).expand(draws, -1), **inputs).bincount(minlength=vocab).cpu().numpy()
    row = adjusted(logits, 0, 0, adjustments)
    check_distribution(row, filters, counts)
    assert not counts[~has_bits(adjustments["allowed"][0], vocab)].any()

    planted = row.clone()
    planted[row.argmax()] += 30 / draws**0.5
    with pytest.raises(AssertionError, match="chi-squared"):
        check_distribution(planted, filters, counts)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["allowed"], "a mask for each of the 6 rows"),
        (["allowed_rows"], "allowed_rows needs allowed"),
        (["bias_ids", "bias_counts"], "both bias_ids and bias_values"),
        (["presence", "prompt_mask"], "need output_counts"),
        (["repetition"], "repetition needs"),
    ],
)
def test_half_an_adjustment_is_refused(device, names, message):
    logits, adjustments = adjusted_batch(1024, torch.float32, len(FILTERS))
    given = {name: adjustments[name].to(device) for name in names}
    with pytest.raises(tilecast.ArgumentError, match=message):
        sample_kernel(1024)(logits.to(device), **request_tensors(FILTERS, device), **given)
