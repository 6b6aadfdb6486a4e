"""A model from its config alone: cut down to fit one GPU, with random weights."""

import json
from pathlib import Path
from typing import Any

import torch

_SHARDED = ("num_attention_heads", "num_key_value_heads", "intermediate_size", "moe_intermediate_size")
_FP8_SPREAD, _FP8_LARGEST = 64, 448


def write_config(source: Path, folder: Path, layers: int | None, shard: int, overrides: dict[str, Any]) -> None:
    """With `shard`, a layer has the shapes of one rank of that many under tensor parallelism.

    An override of None removes its key.
    """
    config = json.loads(source.read_bytes()) | overrides
    config = {key: value for key, value in config.items() if key not in overrides or value is not None}
    config.pop("auto_map", None)  # It names code that only the model's own folder has.
    if layers:
        config["num_hidden_layers"] = layers
    for key in config.keys() & _SHARDED:
        config[key] = max(config[key] // shard, 1)
    (folder / "config.json").write_text(json.dumps(config))


@torch.no_grad()
def randomise(model: torch.nn.Module) -> None:
    """At a trained model's scale, so that each token keeps its own hidden state, and so chooses its own experts.

    With the engines' dummy weights all tokens choose the same few, and a step is far too short.
    """
    parameters = dict(model.named_parameters())
    for name, values in parameters.items():
        if name.endswith("_scale_inv"):
            inputs = parameters[name.removesuffix("_scale_inv")].shape[-1]
            values.fill_(_gain(name) / inputs**0.5 / _FP8_SPREAD)
        elif values.dtype == torch.float8_e4m3fn:
            wide = torch.empty_like(values, dtype=torch.bfloat16).normal_(0, _FP8_SPREAD)
            values.copy_(wide.clamp_(-_FP8_LARGEST, _FP8_LARGEST))
        elif not values.is_floating_point():
            raise ValueError(f"{name} is {values.dtype}: only floats can be made random, so give the model's folder")
        elif "bias" in name:
            values.normal_(0, 0.02)
        elif values.ndim < 2:
            values.fill_(1)
        else:
            values.normal_(0, 1 if "embed" in name else _gain(name) / values.shape[-1] ** 0.5)


def _gain(name: str) -> float:
    """How much larger a layer's output is than its input."""
    if "lm_head" in name:
        return 4
    return 1 if name.endswith(".gate.weight") else 0.5
