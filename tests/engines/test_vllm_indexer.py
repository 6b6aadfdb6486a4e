"""vLLM's sparse indexer on decoding rows, with and without tilecast."""

import pytest
import torch
from sessions import assert_checked, notes, served
from vllm.config import CacheConfig
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.sparse_attn_indexer import SparseAttnIndexer
from vllm.model_executor.models.deepseek_v2 import DeepseekV32IndexerCache
from vllm.utils.deep_gemm import get_paged_mqa_logits_metadata
from vllm.v1.attention.backends.mla.indexer import DeepSeekV32IndexerDecodeMetadata, DeepseekV32IndexerMetadata
from vllm_layers import serve, worker

HEADS, HEAD_DIM, PAGE, TOPK, LONGEST = 32, 128, 64, 512, 1024


def make_layer(config, heads=HEADS):
    """Its pages lie apart, as in vLLM's shared pool."""
    pages = 3 * LONGEST // PAGE
    codes = torch.randn(pages, PAGE * HEAD_DIM).to(torch.float8_e4m3fn).view(torch.uint8)
    scales = (torch.rand(pages, PAGE, dtype=torch.float32) + 0.5).view(torch.uint8)
    pool = torch.cat([codes, scales, codes[:, :256]], 1)
    cache = DeepseekV32IndexerCache(HEAD_DIM + 4, torch.uint8, "cache", CacheConfig())
    cache.kv_cache = pool[:, :-256].unflatten(1, (PAGE, HEAD_DIM + 4))
    layer = torch.nn.Module()
    selected = torch.empty(8, TOPK, dtype=torch.int32)
    layer.n_head = heads
    layer.indexer_op = SparseAttnIndexer(cache, 128, "ue8m0", TOPK, HEAD_DIM, LONGEST, LONGEST, selected, True)
    return layer


def metadata(lengths):
    requests, rows_each = lengths.shape
    decode = DeepSeekV32IndexerDecodeMetadata(
        block_table=torch.randperm(requests * LONGEST // PAGE, dtype=torch.int32).view(requests, -1),
        seq_lens=lengths,
        decode_lens=torch.full((requests,), rows_each, dtype=torch.int32),
        requires_padding=False,
        schedule_metadata=get_paged_mqa_logits_metadata(lengths, PAGE, 132),
    )
    slots = torch.zeros(lengths.numel(), dtype=torch.int64)
    return DeepseekV32IndexerMetadata(lengths[:, -1], LONGEST, slots, requests, lengths.numel(), 0, 0, decode)


@pytest.mark.parametrize("lengths", [[[900], [70], [0]], [[699, 700], [1023, 1024]]], ids=["decode", "verification"])
def test_same_selection(lengths):
    with worker() as config:
        layer, lengths = make_layer(config), torch.tensor(lengths, dtype=torch.int32)
        session, rows = serve("indexer", layer), lengths.numel()
        q = torch.randn(rows, HEADS, HEAD_DIM).to(torch.float8_e4m3fn)
        weights, selections = torch.randn(rows, HEADS, dtype=torch.float32), []
        with set_forward_context({"cache": metadata(lengths)}, config):
            for session.enabled in (True, False):
                selections.append(layer.indexer_op(torch.empty(rows, 1), q, None, weights)[:rows].sort().values)
        assert torch.equal((selections[0] >= 0).sum(1), lengths.flatten().clamp(max=TOPK))
        for ours, theirs in zip(*selections, strict=True):
            assert len(set(ours.tolist()) - set(theirs.tolist())) <= 1  # A near tie.
        assert served(session) == {"scores in decode", "selection in decode"}
        assert_checked(session, "indexer's scores", "selection")


def test_shape_without_a_fast_kernel_stays():
    with worker() as config:
        session = serve("indexer", make_layer(config, heads=128))
        assert not served(session)
        assert "there are 128 heads" in notes(session)
