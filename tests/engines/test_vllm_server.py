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

import tokenizers
import torch
import transformers
from vllm_models import QWEN, VOCAB, small_engine

from conftest import HAS_GPU

PROMPTS = ["w1 w2 w3", "w70 w8", "w300 w301 w17 w9 w400", "w5"]
TOKENS = 32 if HAS_GPU else 3


def save_model(folder):
    sizes = {"num_hidden_layers": 4, "num_experts": 32, "num_experts_per_tok": 4} if HAS_GPU else {}
    config = transformers.AutoConfig.for_model(**QWEN | sizes, initializer_range=0.1)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{number}": number for number in range(VOCAB)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


@contextlib.contextmanager
def server(model, kernels, log):
    """Gives its address. On a GPU it compiles the model and captures graphs, as by default."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = small_engine()
    if HAS_GPU:
        options = {name: options[name] for name in ("max_num_seqs", "kv_cache_memory_bytes", "gpu_memory_utilization")}
        options["kernel_config"] = {"enable_jit_warmup": False, "enable_flashinfer_autotune": False}
    words = ["serve", str(model), "--served-model-name=tiny", "--host=127.0.0.1", f"--port={port}"]
    for name, value in options.items():
        flag = name.replace("_", "-")
        words.append(
            {True: f"--{flag}", False: f"--no-{flag}"}[value]
            if isinstance(value, bool)
            else f"--{flag}={json.dumps(value)}"
        )
    variables = os.environ | {"TILECAST_KERNELS": kernels, "VLLM_USE_FLASHINFER_SAMPLER": "0"}
    program = "from vllm.entrypoints.cli.main import main; main()"
    if not HAS_GPU:
        program = f"import pretend_vllm; pretend_vllm.begin(); {program}"
        variables["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"
    with log.open("w") as output:
        command, here = [sys.executable, "-c", program, *words], Path(__file__).parent
        process = subprocess.Popen(command, cwd=here, env=variables, stdout=output, stderr=output, process_group=0)
    try:
        yield process, f"http://127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def texts(process, address, log):
    while "Application startup complete" not in log.read_text():
        assert process.poll() is None, log.read_text()[-4000:]
        time.sleep(0.5)
    body = {"model": "tiny", "temperature": 0, "max_tokens": TOKENS, "ignore_eos": True}
    found = []
    for prompt in PROMPTS:  # One at a time, since a batch's size changes vLLM's own rounding.
        data = json.dumps(body | {"prompt": prompt}).encode()
        request = urllib.request.Request(f"{address}/v1/completions", data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            found.append(json.load(response)["choices"][0]["text"])
    return found


def test_same_greedy_text(tmp_path):
    save_model(tmp_path / "model")
    our_log, their_log = tmp_path / "tilecast.log", tmp_path / "stock.log"
    with server(tmp_path / "model", "all", our_log) as ours, server(tmp_path / "model", "", their_log) as theirs:
        our_texts, their_texts = texts(*ours, our_log), texts(*theirs, their_log)
    print(*our_texts, sep="\n")
    assert our_texts == their_texts
    assert [len(text.split()) for text in our_texts] == [TOKENS] * len(PROMPTS)
    assert len(set(our_texts)) == len(PROMPTS)
    assert "routing, alignment" in our_log.read_text()
    assert "s to start:" not in their_log.read_text()
