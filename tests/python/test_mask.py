"""topk_topp_mask against a float64 sort, in every variant."""

import pytest
import torch

import tilecast
from sampling_oracle import (
    INF,
    Filters,
    bits_of,
    check_masked,
    filter_tensors,
    hard_batch,
    hard_rows,
    kernel_for,
    usable_variants,
)

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
REAL_VOCABS = [32000, 50257, 100278, 128256, 129280, 131072, 151936, 200064, 248320, 262144]


def mask_kernel(vocab, dtype="f32", ties="first"):
    return tilecast.kernel("topk_topp_mask", vocab=vocab, dtype=dtype, ties=ties)


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def mask_by_each_variant(kernel, row, filters, skip):
    """Some variants take only calls that leave out the filters which are off."""
    tensors = filter_tensors([filters], row.device)
    used = {name: values for name, values in tensors.items() if getattr(filters, name) != getattr(Filters(), name)}
    calls = {variant: call for call in (used, tensors) for variant in usable_variants(kernel, row, **call)}
    results = {variant: row.clone() for variant in calls if variant not in skip}
    for variant, masked in results.items():
        kernel(masked, **calls[variant], variant=variant)
    return results


def check_variants(kernel, logits, all_filters, ties="first", skip=()):
    """Every variant whose guard holds for a row must give the same bits. Returns the names of those that ran."""
    ran = set()
    for row, filters in zip(logits.split(1), all_filters, strict=True):
        results = mask_by_each_variant(kernel, row, filters, skip)
        first = next(iter(results.values()))
        check_masked(row, first, [filters], ties)
        for variant, masked in results.items():
            assert torch.equal(bits_of(masked), bits_of(first)), (variant, filters)
        ran |= results.keys()
    return ran


@pytest.mark.parametrize(
    ("vocab", "dtype", "ties"),
    [
        (1024, "f32", "first"),
        (2008, "bf16", "all"),
        *(on_gpu(vocab, "f32", "first") for vocab in [1, 7, *REAL_VOCABS, 2**20]),
        *(on_gpu(vocab, "bf16", "first") for vocab in [50257, 151936, 2**20]),
        on_gpu(131072, "f32", "all"),
        on_gpu(128256, "f16", "all"),
    ],
)
def test_hard_rows(device, vocab, dtype, ties):
    logits, all_filters = hard_batch(vocab, DTYPES[dtype])
    ran = check_variants(mask_kernel(vocab, dtype, ties), logits.to(device), all_filters, ties)
    assert ran >= {"top_k", "unaligned", "reference"}


@pytest.mark.parametrize("finite", [1, 2, 16, 17, 127, 128, 129])
def test_candidates_around_the_most_that_are_sorted(device, finite):
    """With so few finite logits all are candidates. They tie in pairs."""
    row = torch.full((1024,), -INF)
    row[torch.randperm(1024, generator=torch.manual_seed(0))[:finite]] = torch.arange(finite) // 2 * 0.03
    all_filters = [Filters(finite), Filters(finite // 2 + 1, 0.7), Filters(200, 0.999)]
    check_variants(mask_kernel(1024), row.expand(3, -1).to(device), all_filters, skip=["reference", "unaligned"])


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_long_rows(device, target):
    """They span a cluster on sm_90. On sm_80 one block streams them, and more than 2^15 make its histogram carry."""
    logits, all_filters = hard_batch(40000, torch.float32, ["zipf", "zeros", "0.95 in one token", "finite at the end"])
    check_variants(kernel_for(target, "topk_topp_mask", 40000), logits.to(device), all_filters, skip=["reference"])


@pytest.mark.parametrize(("p", "count"), [(0.9, 922), (0.5, 512), (0.0, 1)])
def test_equal_logits_survive_by_index(device, p, count):
    logits = torch.zeros(1, 1024, device=device)
    mask_kernel(1024)(logits, p=torch.tensor([p], device=device))
    assert logits[0].tolist() == [0] * count + [-INF] * (1024 - count)


def test_min_p_keeps_a_value_at_its_threshold(device):
    min_p = torch.linspace(0.01, 1, 16)
    logits = torch.full((16, 1024), -INF)
    logits[:, 0] = 0
    logits[:, 1] = min_p.double().log()
    logits[:, 2] = logits[:, 1].nextafter(torch.tensor(-INF))
    logits = logits.to(device)
    mask_kernel(1024)(logits, min_p=min_p.to(device))
    assert (logits > -INF).sum(1).tolist() == [2] * 16


@pytest.mark.parametrize(
    ("vocab", "stride", "offset"), [(1024, 1040, 0), (1024, 1027, 0), (1024, 1024, 1), on_gpu(100278, 100288, 0)]
)
def test_only_the_rows_are_written(device, vocab, stride, offset):
    original, all_filters = hard_batch(vocab, torch.float32, ["zipf", "NaN"])
    storage = torch.full((len(original) * stride + 8,), 99.0, device=device)
    logits = storage.as_strided(original.shape, (stride, 1), offset).copy_(original)
    mask_kernel(vocab)(logits, **filter_tensors(all_filters, device))
    check_masked(original, logits, all_filters)
    assert (storage == 99).sum() == len(storage) - original.numel()


def test_no_rows(device):
    logits = torch.empty(0, 1024, device=device)
    assert mask_kernel(1024).choose(logits, p=torch.empty(0, device=device)).workspace_bytes == 0
    assert mask_kernel(1024)(logits, p=torch.empty(0, device=device)) is None


def test_overlapping_rows_are_refused(device):
    with pytest.raises(tilecast.ArgumentError, match="must not share memory"):
        mask_kernel(1024)(torch.zeros(1, 1024, device=device).expand(2, -1), p=torch.zeros(2, device=device))


@pytest.mark.gpu
def test_a_row_is_the_same_alone_and_in_a_batch():
    hard, all_filters = hard_batch(131072, torch.float32)
    picks = torch.arange(1024) % len(hard)
    batch = hard.cuda()[picks]
    mask_kernel(131072)(batch, **filter_tensors([all_filters[pick] for pick in picks], "cuda"))
    alone = hard.cuda()
    for row, filters in enumerate(all_filters):
        mask_kernel(131072)(alone[row : row + 1], **filter_tensors([filters], "cuda"))
    assert torch.equal(bits_of(batch), bits_of(alone[picks]))


@pytest.mark.gpu
@pytest.mark.parametrize("filters", [Filters(50), Filters(p=0.9)])
def test_offsets_past_32_bits(filters):
    row, _ = hard_rows(131072)["zipf"]
    logits = row.cuda().repeat(16448, 1)
    tensors = filter_tensors([filters] * len(logits), "cuda")
    mask_kernel(131072)(logits, **({"k": tensors["k"]} if filters.k else {"p": tensors["p"]}))
    check_masked(row[None], logits[-1:], [filters])
    assert (logits == logits[-1]).all()


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [2, 300])
def test_a_graph_follows_changed_filters(rows):
    original = torch.randn(rows, 131072, device="cuda") * 3
    logits, tensors = original.clone(), filter_tensors([Filters()] * rows, "cuda")
    mask_kernel(131072)(logits, **tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        mask_kernel(131072)(logits, **tensors)
    for filters in [Filters(50), Filters(p=0.7), Filters(2000, 0.9, 1e-4), Filters()]:
        logits.copy_(original)
        for name, values in filter_tensors([filters] * rows, "cuda").items():
            tensors[name].copy_(values)
        graph.replay()
        check_masked(original[-2:], logits[-2:], [filters] * 2)
