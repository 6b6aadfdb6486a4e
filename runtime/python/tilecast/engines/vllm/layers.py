"""The layers that a vLLM worker holds."""

from typing import Any

import torch


def modules(runner: Any) -> list[Any]:
    """Of the model and of its draft model, each once."""
    models = [runner.model, getattr(runner.speculator, "model", None)]
    found = (module for model in models if isinstance(model, torch.nn.Module) for module in model.modules())
    return list(dict.fromkeys(found))
