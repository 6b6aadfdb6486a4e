"""One of vLLM's layers by itself, for configurations that no tiny model has."""

import contextlib
import logging
import tempfile
import types

import torch
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.distributed import init_distributed_environment, initialize_model_parallel
from vllm.v1.worker.workspace import init_workspace_manager

from tilecast.engines.session import Session
from tilecast.engines.settings import Settings
from tilecast.engines.vllm import routers


@contextlib.contextmanager
def worker():
    """Gives vLLM's configuration. Inside, new tensors are bf16 and on the GPU."""
    routers.register()
    config = VllmConfig()
    config.kernel_config.moe_backend = "triton"
    config.kernel_config.enable_jit_warmup = False
    torch.manual_seed(0)
    with set_current_vllm_config(config), tempfile.TemporaryDirectory() as folder:
        init_distributed_environment(1, 0, f"file://{folder}/store", 0, "gloo")
        initialize_model_parallel()
        init_workspace_manager(torch.device("cuda"))
        torch.set_default_dtype(torch.bfloat16)
        with torch.device("cuda"), torch.no_grad():
            yield config


def serve(part, model, moe_tokens=0):
    settings = Settings((part,), check=True, moe_tokens=moe_tokens)
    session = Session("vLLM", settings, logging.getLogger("vllm.tilecast"))
    session.start("tilecast.engines.vllm", types.SimpleNamespace(model=model, speculator=None, lora_config=None))
    session.begin_check()
    return session
