"""`vllm serve` as a user starts it, with and without the switch."""

import contextlib
import json
import os
import random
import re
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
WORDS = [f"w{number}" for number in range(100, 116)]
TOKENS = 32 if HAS_GPU else 3
LOGS = {"": "stock.log", "sampler": "sampler.log", "all": "tilecast.log"}  # By TILECAST_KERNELS.


def train(model, texts):
    """A random model's best logits lie within rounding of each other. One that knows its texts by heart has margins."""
    rows = [[int(word[1:]) for word in f"{prompt} {text}".split()] for prompt, text in zip(PROMPTS, texts, strict=True)]
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    labels = torch.full_like(tokens, -100)
    for label, row in zip(labels, rows, strict=True):
        label[len(row) - TOKENS : len(row)] = torch.tensor(row[-TOKENS:])
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    for _ in range(300):
        loss = model(tokens, labels=labels).loss
        if loss < 0.02:
            return
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    pytest.fail(f"the loss is still {loss}")


def save_model(settings, texts, folder):
    sizes = {"num_hidden_layers": 4, "num_experts": 16, "num_experts_per_tok": 4} if HAS_GPU else {}
    config = transformers.AutoConfig.for_model(**settings | sizes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    train(model, texts)
    model.bfloat16().save_pretrained(folder)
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
    body = {"model": "tiny", "temperature": 0, "max_tokens": TOKENS, "ignore_eos": True}
    found = []
    for prompt in PROMPTS:  # One at a time, since a batch's size changes vLLM's own rounding.
        data = json.dumps(body | {"prompt": prompt}).encode()
        request = urllib.request.Request(f"{address}/v1/completions", data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            found.append(json.load(response)["choices"][0]["text"].strip())
    return found


@pytest.mark.parametrize("settings", [DENSE, QWEN], ids=["dense", "moe_model"])
def test_same_greedy_text(settings, tmp_path):
    """The texts have few words between them, so the next one follows only from those before it."""
    chooser = random.Random(0)
    texts = [" ".join(chooser.choices(WORDS, k=TOKENS)) for _ in PROMPTS]
    model, our_log, their_log = tmp_path / "model", tmp_path / "tilecast.log", tmp_path / "stock.log"
    save_model(settings, texts, model)
    with server(model, "all", our_log) as ours, server(model, "", their_log) as theirs:
        assert completions(*theirs, their_log) == texts
        assert completions(*ours, our_log) == texts
    assert re.search(r"sampler .*draw +1 +tilecast", our_log.read_text())
    assert "s to start:" not in their_log.read_text()
