"""The routers of the models whose specs ship."""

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
