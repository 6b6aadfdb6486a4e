"""What masking and sampling must give, by sorting in float64, and rows that are hard for them."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

import tilecast

BAND = 1e-5  # The top-p cut may differ from float64 where the mass ahead is this close to p.
SCORE_TOLERANCE = 1e-4
LOGPROB_TOLERANCE = 1e-4
TOP = 5
INF, NAN = float("inf"), float("nan")


class Filters(NamedTuple):
    k: int = 0
    p: float = 1.0
    min_p: float = 0.0
    temperature: float = 1.0
    top_p_of: str = "kept"


def as_float64(row):
    values = row.double().cpu().numpy()
    return np.where(np.isnan(values), -INF, values)


def tempered(values, temperature):
    with np.errstate(invalid="ignore"):
        return np.where(values == values.max(), 0, (values - values.max()) / np.float32(temperature))


def survivors(values, filters, ties="first"):
    """The row's order, and the fewest and the most of its entries that may survive."""
    if filters.top_p_of == "all":
        order, count, _ = survivors(values, filters._replace(p=1, top_p_of="kept"), ties)
        _, fewest, most = survivors(values, Filters(p=filters.p, temperature=filters.temperature))
        return order, min(fewest, count), min(most, count)
    order = np.argsort(-values, kind="stable")
    falling = values[order]
    count = int((falling > -INF).sum())
    if filters.min_p > 0:
        logarithm = np.float32(np.log(np.float64(np.float32(min(filters.min_p, 1)))))
        least = np.float32(falling[0]) + np.float32(filters.temperature) * logarithm
        count = min(count, int((falling >= least).sum()))
    if 0 < filters.k < len(values):
        count = min(count, int((falling >= falling[filters.k - 1]).sum()) if ties == "all" else filters.k)
    if not filters.p < 1 or count == 0:
        return order, count, count
    mass = np.exp(tempered(falling[:count], filters.temperature))
    ahead = (np.cumsum(mass) - mass) / mass.sum()
    return order, *(max(int((ahead < filters.p + slack).sum()), 1) for slack in (-BAND, BAND))


def check_kept(values, kept, filters, ties="first"):
    order, fewest, most = survivors(values, filters, ties)
    assert fewest <= kept.sum() <= most, f"{kept.sum()} survive {filters}, not {fewest} to {most}"
    assert kept[order[: kept.sum()]].all(), f"what survives {filters} is no prefix of the order"


def bits_of(tensor):
    return tensor.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()])


def check_masked(original, masked, all_filters, ties="first"):
    for before, after, filters in zip(original.cpu(), masked.cpu(), all_filters, strict=True):
        kept = torch.ones(len(before), dtype=torch.bool)
        if 0 < filters.k < len(before) or filters.p < 1 or filters.min_p > 0:
            kept = after.double() != -INF
            check_kept(as_float64(before), kept.numpy(), filters, ties)
        assert torch.equal(bits_of(before)[kept], bits_of(after)[kept]), f"{filters} changed what it kept"


def philox(key, counter):
    """Philox4x32-10 of two key words and four arrays of counter words."""
    key0, key1 = key
    word0, word1, word2, word3 = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    for _ in range(10):
        high0, low0 = np.divmod(word0 * np.uint64(0xD2511F53), np.uint64(2**32))
        high1, low1 = np.divmod(word2 * np.uint64(0xCD9E8D57), np.uint64(2**32))
        word0, word1, word2, word3 = high1 ^ word1 ^ np.uint64(key0), low1, high0 ^ word3 ^ np.uint64(key1), low0
        key0, key1 = (key0 + 0x9E3779B9) % 2**32, (key1 + 0xBB67AE85) % 2**32
    return np.stack([word0, word1, word2, word3], axis=-1)


def noise(seed, position, vocab):
    """As docs/sampling.md defines it."""
    (seed_high, seed_low), (position_high, position_low) = divmod(seed % 2**64, 2**32), divmod(position % 2**64, 2**32)
    words = philox((seed_low, seed_high), (np.arange(-(-vocab // 4)), 0, position_low, position_high))
    u = np.minimum((words.reshape(-1)[:vocab] + 0.5) / 2**32, 1 - 2.0**-24)
    return -np.log(-np.log1p(-u))


def log_softmax(values, kept, temperature):
    exponents = np.where(kept, tempered(values, temperature), -INF)
    return exponents - np.log(np.exp(exponents).sum())


def hard_rows(vocab, seed=0):
    """Float32 rows by name, each with the filters that make it hard."""
    random = np.random.default_rng(seed)
    normal = random.normal(size=vocab)
    zipf = -1.1 * np.log(random.permutation(vocab) + 1)

    def sprinkled(row, value, count):
        row = np.array(row, float)
        row[random.permutation(vocab)[:count]] = value
        return row

    many = vocab // 3 + 1
    dominant = sprinkled(np.zeros(vocab), np.log(19 * max(vocab - 1, 1)), 1)
    few_finite = np.where(sprinkled(np.zeros(vocab), 1, 7) == 1, normal, -INF)
    rounded = torch.tensor(normal).bfloat16().double().numpy()
    any_bits = random.integers(0, 2**32, vocab, np.uint32).view(np.float32)
    rows = {
        "zipf": (zipf, [Filters(50), Filters(p=0.9), Filters(100, 0.9), Filters(many, 0.8), Filters(1), Filters(p=0)]),
        "normal": (normal, [Filters(p=0.9), Filters(vocab - 1), Filters(1000, 0.5, 0.01), Filters(min_p=0.2)]),
        "rounded": (rounded, [Filters(p=0.9), Filters(many), Filters(50, 0.9), Filters(min_p=7)]),
        "zeros": (np.zeros(vocab), [Filters(p=0.9), Filters(50), Filters(many, 0.5)]),
        "three values": (random.integers(0, 3, vocab), [Filters(200, 0.9), Filters(p=0.7)]),
        "late ties": (np.where(np.arange(vocab) >= vocab - 1000, 1, -INF), [Filters(50), Filters(p=0.3)]),
        "signed zeros": (sprinkled(np.zeros(vocab), -0.0, many), [Filters(p=0.5), Filters(50)]),
        "0.95 in one token": (dominant, [Filters(p=0.96), Filters(50, 0.99999)]),
        "few finite": (few_finite, [Filters(50, 0.9), Filters(50), Filters(3)]),
        "finite at the end": (np.where(np.arange(vocab) >= vocab - 600, normal, -INF), [Filters(500), Filters(700)]),
        "falling": (-np.sort(-zipf), [Filters(300, 0.99), Filters(p=0.95)]),
        "neighbouring floats": (1 + random.integers(0, 3000, vocab) * 2.0**-23, [Filters(p=0.5), Filters(many)]),
        "subnormal": (random.integers(-9, 9, vocab) * 2.0**-149, [Filters(p=0.5), Filters(50)]),
        "deep tail": (sprinkled(normal - 19, 0, 1), [Filters(p=0.99999), Filters(p=1 - 2.0**-24)]),
        "wide": (normal * 3000, [Filters(50), Filters(p=0.9)]),
        "NaN": (sprinkled(normal, NAN, many), [Filters(p=0.9), Filters(vocab - 1), Filters(min_p=1e-44)]),
        "+inf": (sprinkled(normal, INF, 10), [Filters(p=0.55), Filters(20), Filters(20, 0.95), Filters(min_p=0.1)]),
        "all +inf": (np.full(vocab, INF), [Filters(p=0.25)]),
        "all -inf": (np.full(vocab, -INF), [Filters(50, 0.9, 0.1)]),
        "all NaN": (np.full(vocab, NAN), [Filters(50, 0.9), Filters(), Filters(vocab, NAN, NAN), Filters(-1, 2, -1)]),
        "any bits": (any_bits, [Filters(many), Filters(50, 0.9)]),
    }
    return {name: (torch.tensor(row).float(), filters) for name, (row, filters) in rows.items()}


def hard_batch(vocab, dtype, names=None):
    """The hard rows as one tensor, once for each of their filters, and those filters."""
    rows = hard_rows(vocab)
    pairs = [(rows[name][0], filters) for name in names or rows for filters in rows[name][1]]
    return torch.stack([row for row, _ in pairs]).to(dtype), [filters for _, filters in pairs]


def filter_tensors(all_filters, device):
    k, p, min_p, *_ = zip(*all_filters, strict=True)
    return {
        "k": torch.tensor(k, dtype=torch.int32, device=device),
        "p": torch.tensor(p, dtype=torch.float32, device=device),
        "min_p": torch.tensor(min_p, dtype=torch.float32, device=device),
    }


def kernel_for(target, op, vocab, **constants):
    """With the code of one target, which need not be the device's best."""
    if target == "sm_90a" and torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    return tilecast.build({"kernels": {op: {"with": {"vocab": vocab} | constants}}}, targets=[target])[op]


def usable_variants(kernel, *arguments, **keywords):
    return [verdict.variant for verdict in kernel.explain(*arguments, **keywords) if verdict.holds]


def sample_kernel(vocab, **constants):
    """Every test asks for the same `top`, so that they share their builds."""
    return tilecast.kernel("sample", vocab=vocab, **{"top": TOP} | constants)


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def request_tensors(all_filters, device):
    """Seeds and positions use all 64 bits."""
    seed, position = torch.randint(-(2**63), 2**63 - 1, (2, len(all_filters)), generator=torch.manual_seed(1))
    temperature = torch.tensor([filters.temperature for filters in all_filters], dtype=torch.float32)
    more = {"temperature": temperature, "seed": seed, "position": position}
    return filter_tensors(all_filters, device) | {name: values.to(device) for name, values in more.items()}


def check_row(row, filters, seed, position, results, ties, raw):
    token, logprob, processed = results
    values, kept = as_float64(row), processed.numpy() > -INF
    if values.max() == -INF:
        assert (token, logprob, kept.any()) == (0, -INF, False)
        return
    if filters.temperature >= 1e-6:
        temperature = filters.temperature
        check_kept(values, kept, filters, ties)
        scores = np.where(kept, tempered(values, temperature) + noise(seed, position, len(values)), -INF)
        assert scores[token] >= scores.max() - SCORE_TOLERANCE, filters
    else:
        temperature = 1
        assert [token] == [values.argmax()] == kept.nonzero()[0].tolist()
    assert torch.equal(processed[kept], row.float()[kept] / torch.tensor(temperature, dtype=torch.float32))
    expected = log_softmax(values, values > -INF, 1) if raw else log_softmax(values, kept, temperature)
    assert logprob == pytest.approx(expected[token], abs=LOGPROB_TOLERANCE), filters


def check_distribution(row, filters, counts):
    values = as_float64(row)
    order, fewest, most = survivors(values, filters)
    assert fewest == most
    assert counts[order[most:]].sum() == 0, "a masked token was drawn"
    kept = np.isin(np.arange(len(values)), order[:most])
    expected = np.exp(log_softmax(values, kept, filters.temperature))[order[:most]] * counts.sum()
    # Neighbours in the order are pooled until a class expects about 10 draws.
    classes = np.unique((np.cumsum(expected) - expected) // 10, return_inverse=True)[1]
    expected, observed = np.bincount(classes, expected), np.bincount(classes, counts[order[:most]])
    chi_squared = torch.tensor(((observed - expected) ** 2 / expected).sum())
    p_value = torch.special.gammaincc(torch.tensor((len(expected) - 1) / 2, dtype=torch.float64), chi_squared / 2)
    assert 1e-4 < p_value < 1 - 1e-4, f"the chi-squared test gives {p_value}"


def pack_bits(flags):
    """Rows of booleans as rows of int32 words."""
    padded = np.pad(np.asarray(flags), [(0, 0), (0, -flags.shape[1] % 32)])
    return torch.from_numpy(np.packbits(padded, axis=1, bitorder="little").view(np.int32))


def has_bits(words, vocab):
    return np.unpackbits(words.cpu().numpy().view(np.uint8), bitorder="little")[:vocab] != 0


def random_adjustments(requests, rows, vocab, favourites):
    """Each request uses another choice of them. They fall on `favourites` above all, so that they matter."""
    random = np.random.default_rng(3)
    likely = np.isin(np.arange(vocab), favourites)

    def tokens(count):
        return random.random((count, vocab)) < np.where(likely, 0.5, 0.02)

    def cycle(values, dtype, count=requests):
        return torch.tensor([values[i % len(values)] for i in range(count)], dtype=dtype)

    ids = random.choice([*favourites, *random.integers(0, vocab, 40), -1, vocab, 2**31 - 1, -(2**31)], (requests, 150))
    return {
        "allowed": pack_bits(~tokens(3)),
        "allowed_rows": cycle([0, -1, 2, 1, 3], torch.int32, rows),
        "bias_ids": torch.tensor(ids, dtype=torch.int32),
        "bias_values": torch.tensor(
            np.where(random.random(ids.shape) < 0.05, -INF, random.normal(size=ids.shape))
        ).float(),
        "bias_counts": cycle([150, 0, 7, -1, 1000, 0, 0], torch.int32),
        "repetition": cycle([1.3, 1, 0.8, 1, NAN, 0], torch.float32),
        "frequency": cycle([0.3, 0, 0, -0.2], torch.float32),
        "presence": cycle([0.5, 0, 0, 0, 1.5], torch.float32),
        "prompt_mask": pack_bits(tokens(requests)),
        "output_counts": torch.tensor(tokens(requests) * random.integers(1, 4, (requests, vocab)), dtype=torch.int32),
    }


def add_biases(x, given, request):
    count = max(int(given["bias_counts"][request]), 0)
    for token, value in zip(given["bias_ids"][request][:count], given["bias_values"][request], strict=False):
        if 0 <= token < len(x):
            x[token] += value
    return x


def adjusted(logits, row, request, tensors, earlier_drafts=(), order="biases_first"):
    """A row after the mask, the biases and the penalties, each step rounded to float32."""
    x = logits[row].float().cpu().clone()
    vocab, given = len(x), {name: values.cpu() for name, values in tensors.items()}
    mask = int(given["allowed_rows"][row]) if "allowed_rows" in given else row
    if 0 <= mask < len(given.get("allowed", ())):
        x[~has_bits(given["allowed"][mask], vocab)] = -INF
    if "bias_ids" not in given:
        return x
    entry = int(given["penalty_rows"][row]) if "penalty_rows" in given else request
    if not 0 <= entry < len(given["repetition"]):
        return add_biases(x, given, request)
    counts = given["output_counts"][entry].clone()
    for token in earlier_drafts:
        counts[token] += 1
    repeats = torch.from_numpy(has_bits(given["prompt_mask"][entry], vocab)) | (counts > 0)
    repetition = given["repetition"][entry]

    def scale(x):
        return torch.where(repeats & (repetition > 0), torch.where(x > 0, x / repetition, x * repetition), x)

    def subtract(x):
        return x - given["frequency"][entry] * counts - given["presence"][entry] * (counts > 0)

    if order == "biases_first":
        return subtract(scale(add_biases(x, given, request)))
    return add_biases(scale(subtract(x)), given, request)
