"""The plugin in SGLang's real layers, found through its entry point."""

import os
import types

import msgspec
import pretend_scores
import pytest
import torch
from sessions import assert_checked, notes, served
from sglang.srt.layers.attention.dsa import dsa_indexer, dsa_topk_backend
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.plugins import load_plugins
from sglang.srt.sampling.logit_bias import LogitBiasEntries
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import TOP_K_ALL, SamplingParams
from sglang.srt.sampling.sampling_params_pool import SamplingParamsPool
from sglang.srt.sampling.sampling_pipeline import SamplingPipeline
from sglang.srt.speculative import eagle_utils

from bench.engine.sglang_layers import MoeLayer, draw, sampling_info, stand_in_runner, worker

VOCAB = 512


def start(model, kernels, moe_tokens=0):
    """As SGLang starts its runner, which here has no graphs to capture."""
    os.environ.update(TILECAST_KERNELS=kernels, TILECAST_CHECK="1", TILECAST_MOE_TOKENS=str(moe_tokens))
    ModelRunner.init_cuda_graphs = lambda self, capture_decode_cuda_graph=True: None
    load_plugins()
    runner = stand_in_runner(model, VOCAB)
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


def test_filters_each_see_the_whole_distribution():
    """After top-k the first token has 0.57 of the mass, so top-p after top-k would keep it alone."""
    with worker():
        runner = start(torch.nn.Module(), "sampler")
        logits = torch.full((VOCAB,), -30.0)
        logits[[7, 8, 9, 10]] = torch.tensor([0.4, 0.3, 0.2, 0.1]).log()
        settings = [(1.0, 2, 0.5, 0.0)] * 16 + [(1.0, TOP_K_ALL, 1.0, 0.9), (1.0, 1, 1.0, 0.0)]
        tokens = draw(runner.sampler, logits.repeat(len(settings), 1), sampling_info(VOCAB, settings)).tolist()
        assert (set(tokens[:16]), tokens[16:]) == ({7, 8}, [7, 7])
        assert_checked(runner.tilecast, "sampler")


class EvenTokens:
    """A grammar, with a mask in xgrammar's form."""

    finished = False

    def is_terminated(self):
        return False

    def allocate_vocab_mask(self, vocab_size, batch_size, device):
        return torch.full((batch_size, vocab_size // 32), -1, dtype=torch.int32)

    def fill_vocab_mask_batched(self, entries, mask):
        mask[[entry.row for entry in entries]] = 0x55555555

    def move_vocab_mask(self, mask, device):
        return mask

    def apply_vocab_mask(self, logits, vocab_mask):
        logits[vocab_mask[:, 0] != -1, 1::2] = -torch.inf


def step_info(settings, output_ids):
    """From SGLang's own pool of requests."""
    pool, requests = SamplingParamsPool(8, VOCAB, "cuda"), []
    for number, each in enumerate(settings):
        parameters = SamplingParams(**each)
        entries = parameters.logit_bias and LogitBiasEntries.parse(parameters.logit_bias)
        request = types.SimpleNamespace(sampling_params=parameters, logit_bias_entries=entries, output_ids=output_ids)
        tokenizer = types.SimpleNamespace(additional_stop_token_ids=None, eos_token_id=None)
        vars(request).update(penalty_index=None, filler_seed=0, eos_token_ids=None, tokenizer=tokenizer)
        request.kv = types.SimpleNamespace(req_pool_idx=7 - number)
        requests.append(request)
    pool.admit(requests)
    slots = torch.tensor([request.kv.req_pool_idx for request in requests])
    info = SamplingBatchInfo(VOCAB, **pool.gather(slots, slots.cpu())._asdict())
    info.grammars = [None, EvenTokens(), *[None] * (len(settings) - 2)]
    info.facts = msgspec.structs.replace(info.facts, grammar=True, penalties=True, logit_bias=True)
    return info


@pytest.mark.parametrize("filters", [{"top_k": 30, "top_p": 0.9, "min_p": 0.001}, {"temperature": 0}])
def test_stages_and_log_probabilities_are_sglangs(filters):
    with worker():
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(VOCAB).repeat(4, 1) * 2
        best = logits[0].argsort(descending=True).tolist()
        penalties = {"repetition_penalty": 1.5, "frequency_penalty": 0.4, "presence_penalty": 0.3}
        settings = [
            {"logit_bias": {str(best[9]): 3.0}},
            {"min_new_tokens": 4, "stop_token_ids": [token for token in best[:9] if token % 2 == 0]},
            {**penalties, "logit_bias": {str(best[0]): 4.0, str(best[2]): -100.0}},
            {"min_new_tokens": 3, "stop_token_ids": best[:1]},
        ]
        pipeline, results = SamplingPipeline(runner.sampler, None), []
        for runner.tilecast.enabled in (True, False):
            info = step_info([each | filters for each in settings], [best[0], best[1], best[0]])
            batch = types.SimpleNamespace(sampling_info=info, return_logprob=True, forward_mode=ForwardMode.DECODE)
            vars(batch).update(top_logprobs_nums=[3, 5, 4, 1], token_ids_logprobs=[None] * 4, positions=torch.arange(4))
            output = LogitsProcessorOutput(next_token_logits=logits.clone())
            tokens = pipeline.sample(output, batch, observer=None, graph_token_ids=None)
            assert torch.equal(output.next_token_logits, logits) == runner.tilecast.enabled
            assert info.penalties.pool.tables.lens[:3].tolist() == [4] * 3
            results.append((output.next_token_top_logprobs_idx, output.next_token_top_logprobs_val))
            if "temperature" in filters:
                results[-1] += (tokens.long(), output.next_token_logprobs)
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
        assert_checked(runner.tilecast, "sampler")


def test_chains_of_drafts():
    """Row i can draw only token i, so the first chain is right, and the second has a wrong second draft."""
    with worker(speculative_algorithm="EAGLE", speculative_eagle_topk=1, speculative_num_draft_tokens=3):
        start(torch.nn.Module(), "sampler")
        logits = torch.eye(VOCAB)[:6] * 3
        chains = types.SimpleNamespace(tree_topk=1, max_tree_depth=3, draft_token_num=3)
        vars(chains).update(draft_token=torch.tensor([9, 0, 1, 9, 3, 7]), retrieve_index=torch.arange(6).view(2, 3))
        batch = types.SimpleNamespace(device="cuda", forward_mode=ForwardMode.TARGET_VERIFY, seq_lens=[5, 5])
        info = sampling_info(VOCAB, [(1.0, TOP_K_ALL, 1.0, 0.5), (1.0, 1, 1.0, 0.0)])
        output = LogitsProcessorOutput(next_token_logits=logits)
        tokens, counts, rows = eagle_utils.eagle_sample(chains, batch, output, logits, info, watermark=False)
        assert (tokens[:5].tolist(), counts.tolist()) == ([0, 1, 2, 3, 4], [3, 2])
        assert rows.tolist() == [[0, 1, 2], [3, 4, -1]]


def test_seeded_batch_draws_as_without_tilecast():
    with worker():
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(2, VOCAB)
        info = sampling_info(VOCAB, [(1.0, 100, 0.9, 0.0)] * 2)
        info.sampling_seeds = torch.tensor([1, 2])
        ours = draw(runner.sampler, logits, info)
        runner.tilecast.enabled = False
        assert torch.equal(ours, draw(runner.sampler, logits, info))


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
