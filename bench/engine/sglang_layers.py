"""SGLang's real MoE layer, sampler and check of drafts by themselves, for a host that cannot run the whole engine."""

import contextlib
import itertools
import logging
import tempfile
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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
from bench.engine.sglang_sampling import batch_of, draw, sampling_info, verify, with_chains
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
DRAFTS = 3
_FILTERS = {"temperature": 0.6, "top_k": 20, "top_p": 0.95}
# The settings that a batch's requests take in turn. Mixed ones also want five log-probabilities.
TRAFFIC: dict[str, list[dict[str, Any]]] = {
    "filters": [_FILTERS],
    "greedy": [{"temperature": 0}],
    "mixed": [
        _FILTERS | {"presence_penalty": 1.5, "frequency_penalty": 0.2},
        {"top_p": 0.9, "logit_bias": {"7": 2.0, "900": -100.0}},
        _FILTERS | {"min_new_tokens": 1000, "stop_token_ids": [3]},
        {"temperature": 0},
    ],
}
_SPECULATION = {
    "speculative_algorithm": "EAGLE",
    "speculative_eagle_topk": 1,
    "speculative_num_draft_tokens": DRAFTS + 1,
    "speculative_use_rejection_sampling": True,
}
_TRIALS = 100
_SIDES = {False: "SGLang", True: "tilecast"}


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
    is_moe = name in LAYERS
    with worker(**_SPECULATION if name == "verifier" else {}):
        runner = stand_in_runner(MoeLayer(**LAYERS[name]) if is_moe else torch.nn.Module(), VOCAB)
        settings = Settings(("moe" if is_moe else "sampler",), check=True)
        session = Session("SGLang", settings, logging.getLogger("sglang"))
        session.start("tilecast.engines.sglang", runner)
        if is_moe:
            cases = {"MoE block": [_moe_case(runner, size) for size in BATCHES]}
        else:
            make = _verifier_case if name == "verifier" else _sampler_case
            cases = {kind: [make(runner, kind, size) for size in BATCHES] for kind in TRAFFIC}
        rows: list[list[str]] = []
        for kind, sized in cases.items():
            for session.enabled in (False, True):
                rows.append([f"{kind}: {_SIDES[session.enabled]}", *(f"{case.time():.1f}" for case in sized)])
        text = report.table([f"{name} on {torch.cuda.get_device_name()}, µs", *BATCHES], rows)
        is_right = True
        if name == "verifier":
            kept, is_right = _compare_kept_drafts(session, cases["filters"][-1])
            text += f"\n\n{kept}"
        session.begin_check()
        for case in itertools.chain(*cases.values()):
            case.call()
    assert session.check
    is_right &= not any(tally.different for tally in session.check.tallies.values()) and not session.declined
    return f"{text}\n\n```\n{session.describe()}\n{session.check.describe()}\n```", is_right


class _Case(NamedTuple):
    call: Callable[[], Any]
    time: Callable[[], float]


def _moe_case(runner: Any, tokens: int) -> _Case:
    """SGLang replays its layers from a graph."""
    inputs = [runner.model.inputs(tokens) for _ in range(GRAPH_CALLS)]

    def call() -> object:
        return [runner.model(*each) for each in inputs]

    def time() -> float:
        call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        return microseconds(graph.replay) / GRAPH_CALLS

    return _Case(call, time)


def _on_copies(step: Callable[[Tensor], Any], logits: Tensor) -> _Case:
    """SGLang launches its sampler's kernels one by one. It overwrites the logits, so each call has an untimed copy."""

    def call() -> Any:
        return step(logits.clone())

    return _Case(call, lambda: microseconds(call) - microseconds(logits.clone))


def _batch(kind: str, size: int) -> Any:
    settings = itertools.islice(itertools.cycle(TRAFFIC[kind]), size)
    return batch_of(sampling_info(VOCAB, list(settings), range(100)), [5] * size if kind == "mixed" else None)


def _sampler_case(runner: Any, kind: str, size: int) -> _Case:
    batch = _batch(kind, size)
    return _on_copies(lambda logits: draw(runner.sampler, logits, batch), torch.randn(size, VOCAB) * 4)


def _verifier_case(runner: Any, kind: str, size: int) -> _Case:
    """The drafter's logits are the model's with some noise, and its drafts are drawn from them."""
    batch, logits = _batch(kind, size), torch.randn(size, DRAFTS + 1, VOCAB) * 4
    rough = logits[:, :DRAFTS] + torch.randn(size, DRAFTS, VOCAB) / 2
    q = (rough / batch.sampling_info.temperatures[:, :, None]).softmax(2)
    drafts = q.argmax(2) if kind == "greedy" else (q / torch.empty_like(q).exponential_()).argmax(2)
    with_chains(batch, torch.nn.functional.pad(drafts, (1, 0)), q)
    return _on_copies(lambda rows: verify(runner.sampler, rows, batch)[0], logits.flatten(0, 1))


def _compare_kept_drafts(session: Session, case: _Case) -> tuple[str, bool]:
    """The self-check cannot see the test of a draft, which is random. Both sides must keep as many on average."""
    theirs, ours = (
        torch.stack([case.call().accept_lens - 1.0 for _ in range(_TRIALS)]) for session.enabled in (False, True)
    )
    noise = ((theirs.var(0) + ours.var(0)).sum() / _TRIALS).sqrt() / ours.shape[1]
    means = f"SGLang {theirs.mean():.3f}, tilecast {ours.mean():.3f}"
    text = f"Drafts kept in a chain: {means}, apart by chance {noise:.3f}"
    return text, bool((theirs.mean() - ours.mean()).abs() <= 4 * noise)
