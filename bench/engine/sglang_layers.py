"""SGLang's real MoE layer and sampler by themselves, for a host where the whole engine cannot be installed."""

import contextlib
import logging
import tempfile
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
from sglang.srt.distributed import parallel_state
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe
from sglang.srt.layers.moe.topk import TopK
from sglang.srt.layers.moe.utils import initialize_moe_config
from sglang.srt.layers.sampler import Sampler
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import ServerArgs

from bench.engine import report
from bench.engine.models import randomise
from bench.engine.sglang_sampling import batch_of, draw, sampling_info
from tilecast.engines.check import microseconds
from tilecast.engines.session import Session
from tilecast.engines.settings import Settings

Tensor = torch.Tensor

BATCHES = (1, 8, 32)  # Above these, SGLang needs its compiled package.
VOCAB = 151936
GRAPH_CALLS = 16  # Each on other tokens, so that its experts' weights come from memory.
# One rank of four, in bf16.
LAYERS: dict[str, dict[str, Any]] = {
    "minimax-m2": {"experts": 256, "width": 3072, "intermediate": 384, "scoring_func": "sigmoid"},
    "qwen3-30b-a3b": {"experts": 128, "width": 2048, "intermediate": 192, "scoring_func": "softmax"},
}


@contextlib.contextmanager
def worker(**settings: Any) -> Iterator[None]:
    """Inside, SGLang's layers can be made. New tensors are on the GPU."""
    arguments = ServerArgs(model_path="dummy", moe_runner_backend="triton", sampling_backend="flashinfer", **settings)
    publish(arguments, role="test", ranks=SpawnRanks(world_rank=0))
    initialize_moe_config()
    fused_moe.moe_sum_reduce_torch_compile = fused_moe.moe_sum_reduce_triton  # It compiles in a tenth of the time.
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        parallel_state.init_distributed_environment(1, 0, f"file://{folder}/store", 0, "gloo")
        parallel_state.initialize_model_parallel(backend="gloo")
        with torch.device("cuda"), torch.no_grad():
            yield


class MoeLayer(torch.nn.Module):
    """From the gate's logits on, as SGLang's models put it together. `options` are the experts'."""

    def __init__(
        self,
        experts: int,
        width: int,
        intermediate: int,
        top_k: int = 8,
        options: dict[str, Any] | None = None,
        **routing: Any,
    ) -> None:
        super().__init__()
        self.shapes = width, experts
        settings = {"params_dtype": torch.bfloat16, "inplace": False} | (options or {})
        self.experts = FusedMoE(experts, width, intermediate, 0, top_k, **settings)
        randomise(self.experts)
        if routing.get("scoring_func", "softmax") != "softmax":
            routing["correction_bias"] = torch.randn(experts) / 50
        self.topk = TopK(top_k, layer_id=0, **routing)
        self.topk.bind_runner_backend(self.experts.runner_backend)

    def inputs(self, tokens: int) -> tuple[Tensor, Tensor]:
        return torch.randn(tokens, self.shapes[0], dtype=torch.bfloat16), torch.randn(tokens, self.shapes[1])

    def forward(self, hidden: Tensor, logits: Tensor, **options: Any) -> Tensor:
        return self.experts(hidden, self.topk.forward_cuda(hidden, logits, **options))


def stand_in_runner(model: torch.nn.Module, vocab: int) -> Any:
    """What the plugin reads of SGLang's ModelRunner."""
    return types.SimpleNamespace(
        model=model,
        sampler=Sampler(),
        dtype=torch.bfloat16,
        device="cuda",
        is_draft_worker=False,
        watermark=None,
        model_config=types.SimpleNamespace(vocab_size=vocab),
        token_to_kv_pool=types.SimpleNamespace(index_page_size=64),
    )


def measure(name: str) -> tuple[str, bool]:
    """Gives Markdown, and whether the self-check found no true difference."""
    with worker():
        is_moe = name in LAYERS
        runner = stand_in_runner(MoeLayer(**LAYERS[name]) if is_moe else torch.nn.Module(), VOCAB)
        session = Session(
            "SGLang", Settings(("moe" if is_moe else "sampler",), check=True), logging.getLogger("sglang")
        )
        session.start("tilecast.engines.sglang", runner)
        calls = [(_moe_calls if is_moe else _sampler_call)(runner, batch) for batch in BATCHES]
        rows = []
        for session.enabled in (False, True):
            times = [f"{_replayed(call) / GRAPH_CALLS if is_moe else microseconds(call):.1f}" for call in calls]
            rows.append(["tilecast" if session.enabled else "SGLang", *times])
        session.begin_check()
        for call in calls:
            call()
    assert session.check
    times_table = report.table([f"{name} on {torch.cuda.get_device_name()}, µs", *BATCHES], rows)
    is_right = not any(tally.different for tally in session.check.tallies.values()) and not session.declined
    return f"{times_table}\n\n```\n{session.describe()}\n{session.check.describe()}\n```", is_right


def _replayed(call: Callable[[], object]) -> float:
    """SGLang replays its layers from a graph, and launches its sampler's kernels one by one."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return microseconds(graph.replay)


def _moe_calls(runner: Any, tokens: int) -> Callable[[], object]:
    inputs = [runner.model.inputs(tokens) for _ in range(GRAPH_CALLS)]
    return lambda: [runner.model(*each) for each in inputs]


def _sampler_call(runner: Any, rows: int) -> Callable[[], object]:
    filters = {"temperature": 0.6, "top_k": 20, "top_p": 0.95}
    logits, batch = torch.randn(rows, VOCAB) * 4, batch_of(sampling_info(VOCAB, [filters] * rows))
    return lambda: draw(runner.sampler, logits.clone(), batch)
