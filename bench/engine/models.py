"""A model from its config alone: cut down to fit one GPU, with random weights."""

import json
from pathlib import Path
from typing import Any

import torch

_SHARDED = ("num_attention_heads", "num_key_value_heads", "intermediate_size", "moe_intermediate_size")
_FP8_SPREAD, _FP8_LARGEST = 64, 448
_FOUR_BIT_DTYPES = (torch.uint8, torch.int8, torch.int32)


def write_config(source: Path, folder: Path, layers: int | None, shard: int, overrides: dict[str, Any]) -> None:
    """With `shard`, a layer has the shapes of one rank of that many under tensor parallelism.

    An override of None removes its key.
    """
    config = json.loads(source.read_bytes()) | overrides
    config = {key: value for key, value in config.items() if key not in overrides or value is not None}
    config.pop("auto_map", None)  # It names code that only the model's own folder has.
    if layers:
        config["num_hidden_layers"] = layers
        config |= {key: config[key][:layers] for key in config.keys() & {"layer_types"}}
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
        stem = name.removesuffix("_inv").removesuffix("_scale")
        matrix = parameters.get(stem, parameters.get(f"{stem}_packed"))
        if stem != name and matrix is not None and matrix.dtype in _FOUR_BIT_DTYPES:
            _fill_four_bit_scales(values, matrix, _gain(name))
        elif name.endswith("_scale_inv"):
            values.fill_(_gain(name) / parameters[stem].shape[-1] ** 0.5 / _FP8_SPREAD)
        elif values.dtype in _FOUR_BIT_DTYPES and name.endswith(("_weight", "_weight_packed")):
            values.view(torch.uint8).random_(256)
        elif "_g_idx" in name:  # An order of columns, which only `actorder` uses.
            values.zero_()
        elif values.dtype == torch.float8_e4m3fn:
            wide = torch.empty_like(values, dtype=torch.bfloat16).normal_(0, _FP8_SPREAD)
            values.copy_(wide.clamp_(-_FP8_LARGEST, _FP8_LARGEST))
        elif not values.is_floating_point():
            raise ValueError(f"{name} is {values.dtype}: it cannot be made random, so give the model's folder")
        elif "bias" in name:
            values.normal_(0, 0.02)
        elif values.ndim < 2:
            values.fill_(1)
        else:
            values.normal_(0, 1 if "embed" in name else _gain(name) / values.shape[-1] ** 0.5)


def _fill_four_bit_scales(scales: torch.Tensor, matrix: torch.Tensor, gain: float) -> None:
    """Random codes have a spread of about 4. Only INT4's scales need not be powers of two."""
    columns = 32 * scales.shape[2] if matrix.shape[2] != scales.shape[2] else 32 * scales.shape[1]
    sizes = (torch.rand(scales.shape, dtype=torch.float32, device=scales.device) + 0.5) * (gain / 4 / columns**0.5)
    exponents = sizes.log2().round()
    if scales.dtype == torch.uint8:
        scales.copy_(exponents + 127)
    else:
        scales.copy_(sizes if matrix.dtype == torch.int32 else exponents.exp2())


def _gain(name: str) -> float:
    """How much larger a layer's output is than its input."""
    if "lm_head" in name:
        return 4
    return 1 if name.endswith(".gate.weight") else 0.5
