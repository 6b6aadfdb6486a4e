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
from tiny_models import DENSE, QWEN, VOCAB
from vllm_models import small_engine

from conftest import HAS_GPU

PROMPTS = ["w1 w2 w3", "w70 w8", "w300 w301 w17 w9 w400", "w5"]
TOKENS = 32 if HAS_GPU else 3
LOGS = {"": "stock.log", "sampler": "sampler.log", "all": "tilecast.log"}  # By TILECAST_KERNELS.


def save_model(settings, folder):
    sizes = {"num_hidden_layers": 4} if HAS_GPU else {}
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


def serve(settings, folder, *switches):
    """The completions of servers that run side by side: one without the plugin, and one for each switch."""
    save_model(settings, folder / "model")
    logs = {kernels: folder / LOGS[kernels] for kernels in ("", *switches)}
    with contextlib.ExitStack() as stack:
        servers = [(*stack.enter_context(server(folder / "model", kernels, log)), log) for kernels, log in logs.items()]
        found = [completions(*each) for each in servers]
    assert ["filters, draw" in log.read_text() for log in logs.values()] == [bool(kernels) for kernels in logs]
    assert "in steps that only decode" in logs["all"].read_text()
    for choices in found:
        assert [len(choice["text"].split()) for choice in choices] == [TOKENS] * len(PROMPTS)
        assert len({choice["text"] for choice in choices}) == len(PROMPTS)
    return found


def assert_same_up_to_a_tie(our_choices, their_choices):
    """The layers round in other places. That can move a bf16 logit by a step or two, here 1/32 each."""
    for ours, theirs in zip(our_choices, their_choices, strict=True):
        steps = zip(ours["text"].split(), theirs["text"].split(), theirs["logprobs"]["top_logprobs"], strict=True)
        first_split = next((likeliest for our, their, likeliest in steps if our != their), None)
        print(f"the likeliest tokens where the texts part: {first_split}")
        if first_split:
            assert max(first_split.values()) == pytest.approx(min(first_split.values()), abs=0.13)


def test_dense_model_gives_the_same_text(tmp_path):
    theirs, with_sampler, with_all = serve(DENSE, tmp_path, "sampler", "all")
    assert [choice["text"] for choice in with_sampler] == [choice["text"] for choice in theirs]
    assert_same_up_to_a_tie(with_all, theirs)


def test_moe_model_gives_the_same_text_up_to_a_tie(tmp_path):
    """A token takes all experts. At a near tie between two, its logits could move by more than rounding."""
    theirs, ours = serve(QWEN | {"num_experts_per_tok": 8}, tmp_path, "all")
    assert_same_up_to_a_tie(ours, theirs)
