"""One vLLM engine in this process, which can switch between its own kernels and tilecast's from step to step."""

import contextlib
import itertools
import os
import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from vllm import LLM, SamplingParams
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.v1.worker.workspace import current_workspace_manager

from bench.engine import traffic
from bench.engine.models import randomise

Sampling = Sequence[dict[str, Any]]  # Requests take these settings in rotation.

STOCK, TILECAST = "vLLM", "tilecast"
STOCK_ATTENTION = "tilecast with vLLM's attention"  # And its projections.
STOCK_EXPERTS = "tilecast with vLLM's experts"  # And all of the above.


@register_model_loader("random")
class _RandomLoader(DummyModelLoader):
    def load_weights(self, model: torch.nn.Module, _model_config: Any) -> None:
        randomise(model)


class Engine:
    def __init__(self, model: str, batches: Sequence[int], arguments: dict[str, Any]) -> None:
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
        os.environ["TILECAST_KERNELS"] = os.environ.get("TILECAST_KERNELS") or "all"
        os.environ["TILECAST_CHECK"] = "1"  # 4-bit experts then keep a second copy for vLLM's own kernels.
        defaults = {
            "skip_tokenizer_init": True,
            "enable_prefix_caching": False,
            "max_num_seqs": max(batches),
            "compilation_config": {
                "cudagraph_mode": "FULL_DECODE_ONLY",
                "decode_cudagraph_capture_request_sizes": list(batches),
            },
        }
        self.llm = LLM(model, **defaults | arguments)
        self.core = self.llm.llm_engine.engine_core.engine_core
        self.runner = self.core.model_executor.driver_worker.worker.model_runner
        if not hasattr(self.runner, "tilecast"):
            raise SystemExit("error: vLLM did not load the plugin: install tilecast with pip, and see vLLM's log above")
        self.session = self.runner.tilecast
        self.session.check = None
        self._manager = self.runner.cudagraph_manager
        self._graphs = {TILECAST: self._manager.graphs}
        self._numbers = itertools.count()
        masks = traffic.random_masks(self.runner.decode_query_len, self.runner.vocab_size)
        traffic.use_fixed_grammar(self.core.scheduler, masks)
        if self.session.settings.parts == ("sampler",):  # It runs outside the graphs.
            self._graphs[STOCK] = self._manager.graphs
        else:
            self._capture(STOCK)
        operators = {need.op for need in self.session.needs}
        if operators & {"moe_layer", "moe_experts"}:
            self._capture(STOCK_EXPERTS)
        if "attention_decode" in operators:
            self._capture(STOCK_ATTENTION)

    @property
    def variants(self) -> list[str]:
        """Each replaces more than the one before it."""
        return [variant for variant in (STOCK, STOCK_EXPERTS, STOCK_ATTENTION, TILECAST) if variant in self._graphs]

    def _capture(self, variant: str) -> None:
        self._graphs[variant] = {}
        self.use(variant)
        current_workspace_manager().unlock()
        self.runner.capture_model()

    def use(self, variant: str) -> None:
        self.session.enabled = variant != STOCK
        self.session.serves_experts = variant != STOCK_EXPERTS
        self.session.serves_attention = variant == TILECAST
        self._manager.graphs = self._graphs[variant]

    def step(self) -> int:
        return len(self.llm.llm_engine.step())

    @contextlib.contextmanager
    def decoding(self, batch: int, prompt: int, sampling: Sampling) -> Iterator[None]:
        """Inside, each step gives a token to each of `batch` requests."""
        engine, model = self.llm.llm_engine, self.runner.model_config
        length = model.max_model_len - prompt
        requests = []
        for each in itertools.islice(itertools.cycle(sampling), batch):
            settings = SamplingParams(**each, max_tokens=length, ignore_eos=True, detokenize=False)
            tokens = random.choices(range(model.get_vocab_size()), k=prompt)
            requests.append(engine.add_request(str(next(self._numbers)), {"prompt_token_ids": tokens}, settings))
        while self.step() < batch:
            self._require_room(batch)
        yield
        self._require_room(batch)
        engine.abort_request(requests, internal=True)
        for _ in range(3):  # The steps that were in flight.
            self.step()

    def _require_room(self, batch: int) -> None:
        requests = self.core.scheduler.requests.values()
        if len(requests) < batch or any(request.num_preemptions for request in requests):
            raise SystemExit(f"error: {batch} requests do not fit the KV cache and the model's length")

    @torch.inference_mode()
    def hidden_states(self, batch: int) -> dict[str, torch.Tensor]:
        """Of the latest step, run again through each variant's graph."""
        found = {}
        for variant, graphs in self._graphs.items():
            torch.cuda.synchronize()
            fitting = [key for key in graphs if key.num_tokens >= batch]
            graphs[min(fitting, key=lambda key: key.num_tokens)].replay()
            found[variant] = self._manager.hidden_states[:batch].float()
        return found

    @contextlib.contextmanager
    def without_graphs(self) -> Iterator[None]:
        self._manager._graphs_captured = False
        yield
        self._manager._graphs_captured = True
