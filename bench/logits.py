"""Logits for the sampling benchmarks. `python -m bench.logits` records GPT-2's, for a host that cannot download it."""

import functools
import math
from collections.abc import Callable

import torch

from bench.peers.release import ROOT
from bench.table import DEVICE

Tensor = torch.Tensor
GPT2 = "openai-community/gpt2"
GPT2_VOCAB = 50257
RECORDING = ROOT / "gpt2-logits.pt"
PROMPTS = ["The river ran past the", "def parse(text):\n   ", "In 1969, the first", "Preheat the oven and"]
STEPS = 8


def zipf(rows: int, vocab: int) -> Tensor:
    return -1.1 * (torch.rand(rows, vocab, device=DEVICE).argsort() + 1).log()


def record_gpt2() -> Tensor:
    """The logits of each step while GPT-2 continues the prompts."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(GPT2), AutoTokenizer.from_pretrained(GPT2)
    settings = {"do_sample": True, "max_new_tokens": STEPS, "output_logits": True, "return_dict_in_generate": True}
    torch.manual_seed(0)
    runs = [model.generate(**tokenizer(prompt, return_tensors="pt"), pad_token_id=0, **settings) for prompt in PROMPTS]
    return torch.cat([step for run in runs for step in run.logits])


@functools.cache
def recorded_gpt2() -> Tensor:
    if not RECORDING.exists():
        RECORDING.parent.mkdir(parents=True, exist_ok=True)
        torch.save(record_gpt2(), RECORDING)
    return torch.load(RECORDING).to(DEVICE)


def gpt2(rows: int, _vocab: int) -> Tensor:
    """A large batch repeats the recorded rows."""
    return recorded_gpt2()[torch.arange(rows, device=DEVICE) % len(recorded_gpt2())]


def dominant(rows: int, vocab: int) -> Tensor:
    """One token has 0.95 of the mass, and the others tie."""
    return (zipf(rows, vocab) == 0) * math.log(19 * (vocab - 1))


def cut_off(logits: Tensor, rank: int, filler: float) -> Tensor:
    return logits.masked_fill(logits < -1.1 * math.log(rank + 0.5), filler)


HARD_ROWS: dict[str, Callable[[int, int], Tensor]] = {
    "rounded": lambda rows, vocab: zipf(rows, vocab).bfloat16().float(),
    "zeros": lambda rows, vocab: torch.zeros(rows, vocab, device=DEVICE),
    "three values": lambda rows, vocab: torch.randint(3, (rows, vocab), device=DEVICE).float(),
    "one above ties": dominant,
    "20 finite": lambda rows, vocab: cut_off(zipf(rows, vocab), 20, -math.inf),
    "half NaN": lambda rows, vocab: cut_off(zipf(rows, vocab), vocab // 2, math.nan),
    "all NaN": lambda rows, vocab: torch.full((rows, vocab), math.nan, device=DEVICE),
}
DISTRIBUTIONS: dict[str, Callable[[int, int], Tensor]] = {
    "Zipf": zipf,
    "normal": lambda rows, vocab: torch.randn(rows, vocab, device=DEVICE),
    "GPT-2": gpt2,
    **HARD_ROWS,
}


def make_logits(distribution: str, rows: int, vocab: int) -> Tensor:
    return DISTRIBUTIONS[distribution](rows, vocab)


if __name__ == "__main__":
    print(f"{RECORDING} holds {len(recorded_gpt2())} rows")
