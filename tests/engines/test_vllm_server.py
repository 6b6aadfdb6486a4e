"""`vllm serve` as a user starts it, with and without the switch."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from vllm_models import DENSE, QWEN, VOCAB, small_engine

from conftest import HAS_GPU

PROMPTS = ["w1 w2 w3", "w70 w8", "w300 w301 w17 w9 w400", "w5"]
TOKENS = 32 if HAS_GPU else 3


def save_model(settings, folder):
    sizes = {"num_hidden_layers": 4, "num_experts": 32, "num_experts_per_tok": 4} if HAS_GPU else {}
    config = transformers.AutoConfig.for_model(**settings | sizes, initializer_range=0.1)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{number}": number for number in range(VOCAB)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


@contextlib.contextmanager
def server(model, kernels, log):
    """Gives its process and its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["serve", str(model), "--served-model-name=tiny", "--host=127.0.0.1", f"--port={port}"]
    for name, value in (small_engine() | {"max_model_len": 64}).items():
        flag = name.replace("_", "-")
        words.append(
            {True: f"--{flag}", False: f"--no-{flag}"}[value]
            if isinstance(value, bool)
            else f"--{flag}={json.dumps(value)}"
        )
    variables = os.environ | {"TILECAST_KERNELS": kernels, "VLLM_USE_FLASHINFER_SAMPLER": "0"}
    variables["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"
    program = "from vllm.entrypoints.cli.main import main; main()"
    if not HAS_GPU:
        program = f"import pretend_vllm; pretend_vllm.begin(); {program}"
    with log.open("w") as output:
        command, here = [sys.executable, "-c", program, *words], Path(__file__).parent
        process = subprocess.Popen(command, cwd=here, env=variables, stdout=output, stderr=output, process_group=0)
    try:
        yield process, f"http://127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def completions(process, address, log):
    while "Application startup complete" not in log.read_text():
        assert process.poll() is None, log.read_text()[-4000:]
        time.sleep(0.5)
    body = {"model": "tiny", "temperature": 0, "max_tokens": TOKENS, "ignore_eos": True, "logprobs": 2}
    found = []
    for prompt in PROMPTS:  # One at a time, since a batch's size changes vLLM's own rounding.
        data = json.dumps(body | {"prompt": prompt}).encode()
        request = urllib.request.Request(f"{address}/v1/completions", data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            found.append(json.load(response)["choices"][0])
    return found


def both_ways(settings, folder):
    save_model(settings, folder / "model")
    our_log, their_log = folder / "tilecast.log", folder / "stock.log"
    with server(folder / "model", "all", our_log) as ours, server(folder / "model", "", their_log) as theirs:
        pairs = list(zip(completions(*ours, our_log), completions(*theirs, their_log), strict=True))
    assert "temperature, filters, draw" in our_log.read_text()
    assert "s to start:" not in their_log.read_text()
    assert [len(ours["text"].split()) for ours, _ in pairs] == [TOKENS] * len(PROMPTS)
    assert len({ours["text"] for ours, _ in pairs}) == len(PROMPTS)
    return pairs


def test_dense_model_gives_the_same_text(tmp_path):
    for ours, theirs in both_ways(DENSE, tmp_path):
        assert ours["text"] == theirs["text"]


def test_moe_model_gives_the_same_text_up_to_a_tie(tmp_path):
    """The routing weights differ in their last bits. That can move a bf16 logit by a step or two, here 1/32 each."""
    for ours, theirs in both_ways(QWEN, tmp_path):
        steps = zip(ours["text"].split(), theirs["text"].split(), theirs["logprobs"]["top_logprobs"], strict=True)
        first_split = next((likeliest for our, their, likeliest in steps if our != their), None)
        print(f"the likeliest tokens where the texts part: {first_split}")
        if first_split:
            assert max(first_split.values()) == pytest.approx(min(first_split.values()), abs=0.07)
