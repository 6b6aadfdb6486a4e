"""The routers and MoE layers of the models whose specs ship."""

from typing import NamedTuple


class Model(NamedTuple):
    spec: str
    title: str
    experts: int
    topk: int
    scoring: str
    has_bias: bool = False
    scale: float = 1.0
    groups: int = 1
    topk_groups: int = 1
    renormalize: bool = True

    @property
    def peer_scoring(self) -> str:
        return self.scoring.replace("_", "")


MINIMAX = Model("minimax-m2", "MiniMax-M2", 256, 8, "sigmoid", True)
DEEPSEEK = Model("deepseek-v3", "DeepSeek-V3", 256, 8, "sigmoid", True, 2.5, 8, 4)
HASHED = Model("deepseek-v4-flash", "DeepSeek-V4-Flash", 256, 6, "sqrt_softplus", True, 1.5)
OTHERS = (
    HASHED,
    Model("deepseek-v4.1", "DeepSeek-V4.1-Flash", 384, 6, "sqrt_softplus", True, 1.5),
    Model("kimi-k2", "Kimi-K2", 384, 8, "sigmoid", True, 2.827),
    Model("glm-4.5", "GLM-4.5", 160, 8, "sigmoid", True, 2.5),
    Model("step-3.7-flash", "Step-3.7-Flash", 288, 8, "sigmoid", True, 3.0),
    Model("qwen3-30b-a3b", "Qwen3-30B-A3B", 128, 8, "softmax"),
    Model("qwen3.5-397b", "Qwen3.5-397B", 512, 10, "softmax"),
    Model("gpt-oss-120b", "gpt-oss-120b", 128, 4, "softmax"),
    Model("mixtral", "Mixtral", 8, 2, "softmax"),
    Model("llama-4-scout", "Llama-4-Scout", 16, 1, "sigmoid", renormalize=False),
)
MODELS = (MINIMAX, DEEPSEEK, *OTHERS)
_QWEN3, _QWEN3_5 = (next(each for each in OTHERS if each.spec == spec) for spec in ("qwen3-30b-a3b", "qwen3.5-397b"))


class Layer(NamedTuple):
    """An MoE layer as one rank holds it."""

    title: str
    router: Model
    width: int
    intermediate: int
    fp8: bool  # In blocks of 128 by 128. Otherwise bf16.
    fp32_gate: bool = False
    shared_experts: int = 0
    local_experts: int = 0  # With expert parallelism, the first so many.
    four_bit: str = ""  # `mxfp4` or `int4`, in place of bf16.
    limit: float = 0.0
    is_oai: bool = False  # It has gpt-oss's activation and biases.

    @property
    def held(self) -> int:
        return self.local_experts or self.router.experts + self.shared_experts

    @property
    def slots(self) -> int:
        return self.router.topk + self.shared_experts


LAYERS = {
    "minimax": Layer("MiniMax-M2, FP8, one rank of 4", MINIMAX, 3072, 384, fp8=True, fp32_gate=True),
    "minimax_ep": Layer("MiniMax-M2, FP8, 32 of 256 experts", MINIMAX, 3072, 1536, True, True, local_experts=32),
    "deepseek": Layer("DeepSeek-V3, FP8, one rank of 8", DEEPSEEK, 7168, 256, fp8=True, shared_experts=1),
    "qwen3.5": Layer("Qwen3.5-397B, FP8, one rank of 8", _QWEN3_5, 4096, 128, fp8=True),
    "qwen3": Layer("Qwen3-30B-A3B, bf16, whole", _QWEN3, 2048, 768, fp8=False),
    "qwen3_tp4": Layer("Qwen3-30B-A3B, bf16, one rank of 4", _QWEN3, 2048, 192, fp8=False),
}
_GPT_OSS, _KIMI = (next(each for each in OTHERS if each.spec == spec) for spec in ("gpt-oss-120b", "kimi-k2"))
FOUR_BIT_LAYERS = {
    "gpt_oss": Layer(
        "gpt-oss-120b, MXFP4, one rank of 4", _GPT_OSS, 2880, 736, False, four_bit="mxfp4", limit=7.0, is_oai=True
    ),
    "deepseek": Layer(
        "DeepSeek-V4-Flash, MXFP4, one rank of 4", HASHED, 4096, 512, False, four_bit="mxfp4", limit=10.0
    ),
    "kimi": Layer("Kimi-K2.5, INT4, one rank of 8", _KIMI, 7168, 256, False, four_bit="int4"),
}


class Projection(NamedTuple):
    title: str
    width: int
    outputs: int
    fp8: bool  # In blocks of 128 by 128. Otherwise bf16.
    norm: bool


PROJECTIONS = {
    "minimax_qkv": Projection("MiniMax-M2's qkv, FP8, one rank of 4", 3072, 2048, fp8=True, norm=True),
    "minimax_out": Projection("MiniMax-M2's output, FP8, one rank of 4", 1536, 3072, fp8=True, norm=False),
    "qwen3_qkv": Projection("Qwen3-30B-A3B's qkv, bf16", 2048, 5120, fp8=False, norm=True),
    "qwen3_out": Projection("Qwen3-30B-A3B's output, bf16", 4096, 2048, fp8=False, norm=False),
}


class Attention(NamedTuple):
    title: str
    heads: int
    kv_heads: int
    head_dim: int
    qk_norm: str
    rotary_dim: int


ATTENTIONS = {
    "minimax": Attention("MiniMax-M2, one rank of 4", 12, 2, 128, "layer", 64),
    "qwen3": Attention("Qwen3-30B-A3B", 32, 4, 128, "head", 128),
}
