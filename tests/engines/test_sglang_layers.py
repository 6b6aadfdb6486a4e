"""The plugin in SGLang's real layers, found through its entry point."""

import os
import types

import pretend_scores
import pytest
import torch
from sessions import assert_checked, notes, served
from sglang.srt.layers.attention.dsa import dsa_indexer, dsa_topk_backend
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.plugins import load_plugins

from bench.engine.sglang_layers import MoeLayer, stand_in_runner, worker

VOCAB = 512


def start(model, kernels, moe_tokens=0, **attributes):
    """As SGLang starts its runner, which here has no graphs to capture."""
    os.environ.update(TILECAST_KERNELS=kernels, TILECAST_CHECK="1", TILECAST_MOE_TOKENS=str(moe_tokens))
    ModelRunner.init_cuda_graphs = lambda self, capture_decode_cuda_graph=True: None
    load_plugins()
    runner = stand_in_runner(model, VOCAB)
    vars(runner).update(attributes)
    ModelRunner.init_cuda_graphs(runner)
    return runner


ROUTERS = {
    "softmax": {},
    "sigmoid": {"scoring_func": "sigmoid", "routed_scaling_factor": 2.5, "apply_routed_scaling_factor_on_output": True},
    "softplus": {"scoring_func": "sqrtsoftplus", "renormalize": False},
    "groups": {"scoring_func": "sigmoid", "use_grouped_topk": True, "num_expert_group": 4, "topk_group": 2},
}


@pytest.mark.parametrize("router", ROUTERS)
def test_moe_layer(router):
    with worker():
        layer = MoeLayer(16, 128, 128, 3, **ROUTERS[router])
        session, inputs, outputs = start(layer, "moe").tilecast, layer.inputs(6), []
        for session.enabled in (True, False):
            outputs.append(layer(*inputs, num_token_non_padded=torch.tensor(4, dtype=torch.int32))[:4].float())
        assert (outputs[0] - outputs[1]).norm() < 0.005 * outputs[1].norm()
        assert_checked(session, "routing", "alignment")


def test_custom_routing_stays():
    with worker():
        session = start(MoeLayer(16, 128, 128, 3, custom_routing_function=torch.topk), "moe").tilecast
        assert served(session) == {"alignment"}
        assert "routing: the model has its own routing function" in notes(session)


@pytest.mark.pretended
def test_indexer():
    heads, page, pages, topk = 32, 64, 4, 128

    def scores_in_torch(q, cache, weights, lengths, table, _schedule, width, clean_logits):
        return pretend_scores.paged_scores(q, cache, weights, lengths, table, width)

    def select_in_torch(logits, lengths, topk, attn_metadata):
        positions = logits.where(torch.arange(pages * page) < lengths[:, None], -torch.inf).topk(topk).indices
        slots = attn_metadata.real_page_table.gather(1, positions // page) * page + positions % page
        return slots.where(positions < lengths[:, None], -1).int()

    dsa_indexer.resolve_fp8_paged_mqa_logits_fn = lambda: scores_in_torch
    dsa_topk_backend._topk_transform_v2_paged = select_in_torch
    with worker():
        layer = dsa_indexer.Indexer.__new__(dsa_indexer.Indexer)
        torch.nn.Module.__init__(layer)
        vars(layer).update(n_heads=heads, head_dim=128, index_topk=topk, fp4_index_k=False)
        session = start(layer, "indexer").tilecast
        codes = torch.randn(2 * pages, page * 128).to(torch.float8_e4m3fn).view(torch.uint8)
        cache = torch.cat([codes, torch.rand(2 * pages, page).view(torch.uint8)], 1).view(-1, page, 1, 132)
        table, lengths = torch.randperm(2 * pages).int().view(2, -1), torch.tensor([250, 70], dtype=torch.int32)
        q, weights = torch.randn(2, 1, heads, 128).to(torch.float8_e4m3fn), torch.randn(2, heads)
        metadata, slots = types.SimpleNamespace(real_page_table=table, page_size=page), []
        for session.enabled in (True, False):
            scores = layer._paged_mqa_logits(q, cache, weights, lengths[:, None], table, None, pages * page)
            method = dsa_topk_backend.TopkTransformMethod.PAGED
            selected = dsa_topk_backend.DSATopKBackend.SGL_KERNEL.topk_transform(
                scores, lengths, topk, method, metadata
            )
            slots.append(selected.sort().values)
        assert torch.equal(*slots)
        assert_checked(session, "indexer's scores", "selection")


def test_misspelt_part_stops_the_engine():
    os.environ["TILECAST_KERNELS"] = "mo"
    with pytest.raises(SystemExit, match="did you mean 'moe'"):
        load_plugins()
