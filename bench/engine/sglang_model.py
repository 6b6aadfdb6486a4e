"""SGLang's real model runner with its cache and its batches, but without a server, on a config with random weights."""

import json
import os
import pkgutil
import tempfile
from array import array
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from sglang.benchmark import model_batch
from sglang.srt import models
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.configs.model_execution import ModelRole, model_role_scope, resolve_model_execution_configs
from sglang.srt.distributed import bootstrap, parallel_state
from sglang.srt.layers import dual_gemm, layernorm
from sglang.srt.layers.attention import triton_backend
from sglang.srt.managers.req import Req
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import SpawnRanks, install_model_execution_configs, publish
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.server_args import ServerArgs

from bench.engine.models import randomise

Tensor = torch.Tensor

IS_CUT_DOWN = "sgl_kernel" in os.environ.get("TILECAST_ABSENT_PACKAGES", "")


def _do_without_compiled_packages() -> dict[str, str]:
    """A site lacks `sglang-kernel`, DeepGEMM and the CuTe DSL. Gives the arguments that choose other kernels."""
    layernorm._jit_rmsnorm_family_available = layernorm._is_supported_jit_rmsnorm_hidden_size
    triton_backend.is_arch_support_pdl = lambda: torch.cuda.get_device_capability() >= (9, 0)
    dual_gemm.DualGemm._select_mode = lambda *_arguments: None
    return {"attention_backend": "triton", "fp8_gemm_runner_backend": "triton"}


class Model:
    def __init__(self, config: Mapping[str, Any], rank: int = 0, store: Path | None = None, **settings: Any) -> None:
        """`settings` are SGLang's arguments. Several ranks meet in the file `store`."""
        self.folder = tempfile.TemporaryDirectory()
        Path(self.folder.name, "config.json").write_text(json.dumps(config))
        others = {module.name for module in pkgutil.iter_modules(models.__path__)} - {config["model_type"]}
        os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join(others)  # Importing them takes longer than all the rest.
        load_plugins()
        usual = {"load_format": "dummy", "skip_tokenizer_init": True, "moe_runner_backend": "triton"}
        usual |= _do_without_compiled_packages() if IS_CUT_DOWN else {}
        arguments = ServerArgs(self.folder.name, **usual | settings)
        arguments.resolve_once()
        publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=rank, gpu_id=0))
        model_batch._init_process_global_configs()
        model_config = ModelConfig.from_server_args(arguments)
        meeting = f"file://{store or Path(self.folder.name, 'store')}"
        bootstrap._set_all_reduce_flags()
        parallel_state.init_distributed_environment(settings.get("tp_size", 1), rank, meeting, 0, "gloo")
        parallel_state.initialize_model_parallel(backend="gloo")
        bootstrap.init_layer_runtime(model_config=model_config)
        install_model_execution_configs(resolve_model_execution_configs({ModelRole.TARGET: model_config}))
        self.scope = model_role_scope(ModelRole.TARGET)
        self.scope.__enter__()
        self.runner = ModelRunner(
            model_config=model_config, mem_fraction_static=0.9, gpu_id=0, nccl_port=0, server_args=arguments
        )
        torch.manual_seed(0)
        randomise(self.runner.model)
        self.runner.alloc_memory_pool()
        self.runner.init_attention_backends()
        self.runner.init_cuda_graphs()
        self.batch: Any = None

    def prefill(self, prompts: Sequence[Sequence[int]], **sampling: Any) -> Tensor:
        """Starts a batch in an empty cache, and gives its logits."""
        self.runner.req_to_token_pool.clear()
        self.runner.token_to_kv_pool_allocator.clear()
        requests = []
        for number, prompt in enumerate(prompts):
            parameters = SamplingParams(**sampling or {"temperature": 0})
            request = Req(number, "", origin_input_ids=array("q", prompt), sampling_params=parameters)
            request.full_untruncated_fill_ids, request.extend_end = request.origin_input_ids, len(prompt)
            request.logprob_start_len = -1
            requests.append(request)
        _, logits, self.batch = model_batch.extend(requests, self.runner)
        return logits

    def decode(self, tokens: Tensor) -> Tensor:
        return model_batch.decode(tokens, self.batch, self.runner)[1]
