"""4-bit experts in vLLM. Each format's own tool packs them, and vLLM's loaders read them."""

import os

import pytest
import torch
from compressed_tensors.compressors.pack_quantized.base import PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from sessions import assert_checked, notes
from test_vllm_experts import WHOLE, gate
from test_vllm_moe import EXPERTS, ROUTERS, TOKENS, WIDTH, assert_same_output
from tiny_models import VOCAB
from transformers import GptOssConfig, GptOssForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors, quantize_to_mxfp4
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoEFactory
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors import CompressedTensorsConfig
from vllm.model_executor.layers.quantization.mxfp4 import Mxfp4Config
from vllm.utils.import_utils import import_triton_kernels
from vllm_layers import serve, worker
from vllm_models import assert_same_text, greedy, runner_of, start

from conftest import in_fork
from tilecast.engines.settings import Settings
from tilecast.engines.vllm import four_bit

INTERMEDIATE = 128
SHAPES = {"w1": (INTERMEDIATE, WIDTH), "w3": (INTERMEDIATE, WIDTH), "w2": (WIDTH, INTERMEDIATE)}
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": True}


def as_mxfp4(matrices):
    """Takes [experts, rows, columns]. Gives blocks and scales as gpt-oss stores them, and what they stand for."""
    import_triton_kernels()
    import triton_kernels.numerics_details.mxfp

    codes, scales = (each.mT.contiguous() for each in quantize_to_mxfp4(matrices.mT, triton_kernels))
    blocks = codes.unflatten(2, (-1, 16))
    return blocks, scales, convert_moe_packed_tensors(blocks, scales).mT


def pack_mxfp4(matrix):
    blocks, scales, values = as_mxfp4(matrix[None])
    return {"weight": blocks[0].flatten(1), "weight_scale": scales[0].view(torch.float8_e8m0fnu)}, values[0]


def pack_int4(matrix):
    scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**INT4))
    scales = matrix.unflatten(1, (-1, 32)).abs().amax(2) / 7.5
    stored = PackedQuantizationCompressor.compress({"weight": matrix, "weight_scale": scales}, scheme)
    values = PackedQuantizationCompressor.decompress(stored, scheme)["weight"]
    return {name: stored[name] for name in ("weight_packed", "weight_scale")}, values


def int4_config(**changes):
    groups = {"group_0": {"targets": ["Linear"], "weights": INT4 | changes, "input_activations": None}}
    return CompressedTensorsConfig.from_config({"format": "pack-quantized", "config_groups": groups})


def empty_layer(prefix, **options):
    sizes = {"num_experts": EXPERTS, "top_k": 3, "hidden_size": WIDTH, "intermediate_size": INTERMEDIATE}
    return FusedMoEFactory(**sizes, prefix=prefix, **options)


def finish_loading(layer):
    layer.routed_experts.quant_method.process_weights_after_loading(layer.routed_experts)
    return layer


def loaded_pair(pack, quant_config, **options):
    """A layer with packed experts, and a plain one with what the format's tool says that they stand for."""
    layers = empty_layer("0", quant_config=quant_config, **options), empty_layer("1", **options)
    for expert in range(EXPERTS):
        for shard, shape in SHAPES.items():
            stored, values = pack(torch.randn(shape) * shape[1] ** -0.5)
            for layer, tensors in zip(layers, (stored, {"weight": values}), strict=True):
                for suffix, tensor in tensors.items():
                    name = f"{'w2' if shard == 'w2' else 'w13'}_{suffix}"
                    parameter = getattr(layer.routed_experts, name)
                    parameter.weight_loader(parameter, tensor, name, shard, expert)
    return [finish_loading(layer) for layer in layers]


def assert_same_as_plain(config, packed, plain):
    hidden, logits = torch.randn(TOKENS, WIDTH), torch.randn(TOKENS, EXPERTS, dtype=torch.float32)
    with set_forward_context(None, config):
        ours, theirs = (layer(hidden.clone(), logits, torch.arange(TOKENS).int()).float() for layer in (packed, plain))
    assert (ours - theirs).norm() < 0.01 * theirs.norm()


def test_kimi_s_layer_beside_vllm_s_own_kernel():
    four_bit.register(Settings(("moe",), check=True))
    with worker() as config:
        packed, plain = loaded_pair(
            pack_int4, int4_config(), gate=gate(out_dtype=torch.float32), **ROUTERS["sigmoid"]()
        )
        assert_same_as_plain(config, packed, plain)
        session = serve("moe", packed, moe_tokens=None)
        assert f"{WHOLE}: any batch" in notes(session)
        assert_same_output(config, packed, session, tolerance=0.01)
        assert_checked(session, "layer")
        packed.routed_experts.w2_weight_scale.mul_(2)
        session.enabled = True
        with pytest.raises(AssertionError):
            assert_same_output(config, packed, session, tolerance=0.01)
        assert session.check.tallies["layer"].different == TOKENS - 2


def test_deepseek_s_hash_layer_before_and_after_the_session_starts():
    """vLLM runs the model once to measure its memory."""
    four_bit.register(Settings(("moe",)))
    with worker() as config:
        config.kernel_config.moe_backend = "auto"
        options = ROUTERS["hash"]() | {"gate": gate(out_dtype=torch.float32), "swiglu_limit": 0.5}
        packed, plain = loaded_pair(pack_mxfp4, Mxfp4Config(), **options)
        assert_same_as_plain(config, packed, plain)
        session = serve("moe", packed, moe_tokens=None)
        session.check = None
        assert f"{WHOLE}: any batch" in notes(session)
        assert_same_as_plain(config, packed, plain)


@pytest.mark.parametrize(
    ("changes", "moe_tokens", "reason"),
    [({"symmetric": False}, None, "zero points"), ({"num_bits": 8}, None, "8 bits"), ({}, 0, "MOE_TOKENS is 0")],
)
def test_other_experts_keep_vllm_s_kernel(changes, moe_tokens, reason):
    four_bit.register(Settings(("moe",), moe_tokens=moe_tokens))
    with worker():
        layer = finish_loading(empty_layer("0", quant_config=int4_config(**changes)))
        assert reason in notes(serve("moe", layer, moe_tokens))
        assert type(layer.routed_experts.quant_method.moe_kernel.fused_experts).__name__ == "TritonWNA16Experts"


@pytest.mark.pretended
def test_a_gpt_oss_checkpoint_gives_the_text_of_its_dequantisation():
    sizes = {"hidden_size": 192, "intermediate_size": 96, "num_local_experts": 8, "num_experts_per_tok": 2}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": VOCAB}
    config = GptOssConfig(**sizes, initializer_range=0.1, dtype="bfloat16", architectures=["GptOssForCausalLM"])
    torch.set_num_threads(1)  # A pool of threads would not survive the fork.
    torch.manual_seed(0)
    plain = GptOssForCausalLM(config).bfloat16().state_dict()
    packed = dict(plain)
    for name in [name for name in plain if name.endswith(("gate_up_proj", "down_proj"))]:
        packed[f"{name}_bias"] = plain[f"{name}_bias"].normal_(0, 0.5)
        packed[f"{name}_blocks"], packed[f"{name}_scales"], values = as_mxfp4(packed.pop(name).mT)
        plain[name] = values.mT.contiguous()
    theirs = in_fork(lambda: greedy(start(config.to_dict(), kernels="", checkpoint=plain)))
    os.environ["TILECAST_CHECK"] = "0"
    quantised = config.to_dict() | {"quantization_config": {"quant_method": "mxfp4"}}
    llm = start(quantised, kernels="moe", moe_tokens="", checkpoint=packed)
    assert "experts: any batch" in notes(runner_of(llm).tilecast)
    assert_same_text(greedy(llm), theirs)
