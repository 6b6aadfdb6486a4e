"""apply_top_k_top_p and the logits processor."""

import pytest
import torch

import tilecast
from sampling_oracle import Filters, check_masked, filter_tensors, hard_batch, on_gpu


@pytest.mark.parametrize("dtype", [on_gpu(torch.float32), on_gpu(torch.float16), torch.float64])
def test_biases_and_the_penalty_are_the_librarys(device, dtype):
    """No kernel takes float64."""
    transformers = pytest.importorskip("transformers")
    scores = torch.randn(3, 1001, generator=torch.manual_seed(0)).to(device, dtype) * 2
    input_ids = scores.topk(9).indices[:, ::2]
    biases = {int(input_ids[0, 1]): 1.5, int(input_ids[1, 0]): -torch.inf, 1000: 7.0}
    library = transformers.LogitsProcessorList(
        [
            transformers.SequenceBiasLogitsProcessor({(token,): bias for token, bias in biases.items()}),
            transformers.RepetitionPenaltyLogitsProcessor(1.4),
            transformers.TemperatureLogitsWarper(0.8),
            transformers.TopKLogitsWarper(30),
            transformers.TopPLogitsWarper(0.9),
        ]
    )
    processor = tilecast.TopKTopPLogitsProcessor(30, 0.9, 0.8, repetition_penalty=1.4, logit_bias=biases)
    torch.testing.assert_close(processor(input_ids, scores), library(input_ids, scores.double()).to(dtype))
    with pytest.raises(tilecast.ArgumentError, match="the token 1000, but the vocabulary has 1000"):
        processor(input_ids, scores[:, :1000])


@pytest.fixture
def no_kernels(monkeypatch):
    """As on a machine without the simulator switched on, where tensors in host memory are PyTorch's."""
    monkeypatch.setenv("TILECAST_DEVICE", "cuda")
    monkeypatch.setattr("tilecast.operators.sampling.kernel", None)


@pytest.mark.usefixtures("no_kernels")
@pytest.mark.parametrize("ties", ["first", "all"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_host_tensors_follow_the_same_rules(dtype, ties):
    original, all_filters = hard_batch(1001, dtype)
    logits = original.clone()
    assert tilecast.apply_top_k_top_p(logits, **filter_tensors(all_filters, "cpu"), ties=ties) is logits
    check_masked(original, logits, all_filters, ties)


@pytest.mark.parametrize(
    ("dtype", "vocab", "ties"),
    [(torch.float32, 1024, "first"), (torch.bfloat16, 2008, "all"), (torch.float64, 1024, "first")],
    ids=str,
)
def test_any_layout_and_filter_dtype(device, dtype, vocab, ties):
    original = torch.randn(vocab, 3).to(dtype).T
    logits = original.to(device, copy=True)
    assert logits.stride(1) != 1
    k, p = torch.tensor([5, 2**32 + 5, 40]), torch.tensor([1, 0.5, 0.75], dtype=torch.float64)
    assert tilecast.apply_top_k_top_p(logits, k, p, ties=ties) is logits
    check_masked(original, logits, [Filters(5), Filters(p=0.5), Filters(40, 0.75)], ties)


@pytest.mark.usefixtures("no_kernels")
def test_nothing_to_do(device):
    logits = torch.randn(2, 9, device=device)
    assert torch.equal(tilecast.apply_top_k_top_p(logits.clone(), None, None), logits)
    assert tilecast.apply_top_k_top_p(logits[:0], None, torch.empty(0)).shape == (0, 9)


@pytest.mark.parametrize(
    ("logits", "keywords", "message"),
    [
        (torch.zeros(9), {}, r"shape \[rows, vocab\]"),
        (torch.zeros(2, 9, dtype=torch.int32), {}, "must be floats"),
        (torch.zeros(2, 9), {"min_p": torch.zeros(3)}, r"min_p must have shape \[2\]"),
        (torch.zeros(2, 9), {"ties": "last"}, "'first' or 'all'"),
    ],
)
def test_bad_arguments(logits, keywords, message):
    with pytest.raises(ValueError, match=message):
        tilecast.apply_top_k_top_p(logits, None, None, **keywords)


@pytest.mark.parametrize("keywords", [{"top_k": -1}, {"top_k": 0.5}, {"top_p": 1.5}, {"temperature": 0}])
def test_bad_processor_settings(keywords):
    pytest.importorskip("transformers")
    with pytest.raises(ValueError, match=next(iter(keywords))):
        tilecast.TopKTopPLogitsProcessor(**keywords)


@pytest.fixture(scope="module")
def gpt2(device):
    transformers = pytest.importorskip("transformers")
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
        tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    except OSError as error:
        pytest.skip(f"GPT-2 cannot be downloaded: {error}")
    return model.to(device), tokenizer(["The river ran past the", "She opened the box and"], return_tensors="pt")


@pytest.mark.parametrize(("top_k", "top_p", "temperature"), [(50, 0.9, 1.0), (0, 0.95, 0.8), (200, 1.0, 1.2)])
def test_gpt2_generates_the_same_tokens(device, gpt2, top_k, top_p, temperature):
    model, prompts = gpt2

    def generate(**settings):
        torch.manual_seed(0)
        return model.generate(**prompts.to(device), do_sample=True, max_new_tokens=8, pad_token_id=0, **settings)

    processor = tilecast.TopKTopPLogitsProcessor(top_k, top_p, temperature)
    expected = generate(top_k=top_k, top_p=top_p, temperature=temperature)
    assert torch.equal(generate(top_k=0, logits_processor=[processor]), expected)
    assert not torch.equal(generate(top_k=0), expected)
