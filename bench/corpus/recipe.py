"""What a recipe is, and the tensors that recipes share. A recipe calls a project's own wrappers."""

from collections.abc import Callable
from typing import Any

import torch

# No powers of two, so that masks matter. The first is gpt-oss's and the second Llama 2's.
HIDDEN, VOCABULARY = 2880, 32000

Recipe = Callable[[int], object]  # It takes a number of tokens, which is a multiple of 16.
RECIPES: dict[str, Recipe] = {}
SLOW: set[Recipe] = set()


def recipe(function: Recipe) -> Recipe:
    RECIPES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def slow_recipe(function: Recipe) -> Recipe:
    """One whose kernels take long to compile, and which therefore starts first."""
    SLOW.add(recipe(function))
    return function


def normal(*shape: int, scale: float = 1.0, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return (torch.randn(shape) * scale).to(dtype)


def floats(*shape: int, scale: float = 1.0) -> torch.Tensor:
    return normal(*shape, scale=scale, dtype=torch.float32)


def uniform(low: float, high: float, *shape: int) -> torch.Tensor:
    return torch.rand(shape) * (high - low) + low


def integers(low: int, end: int, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(low, end, shape, dtype=dtype)


def longs(low: int, end: int, *shape: int) -> torch.Tensor:
    return integers(low, end, *shape, dtype=torch.int64)


def shuffled(count: int) -> torch.Tensor:
    return torch.randperm(count, dtype=torch.int32)


def starts(count: int, length: int) -> torch.Tensor:
    """Cumulative lengths of `count` sequences of one length."""
    return torch.arange(count + 1, dtype=torch.int32) * length


def logit_rows(tokens: int) -> int:
    """A row of logits is long, so there are fewer."""
    return max(tokens // 8, 4)


def train(function: Any, *arguments: Any) -> None:
    """Runs an autograd function forwards and backwards, with gradients for all its float tensors."""
    floating = [isinstance(value, torch.Tensor) and value.is_floating_point() for value in arguments]
    given = [
        value.requires_grad_().clone() if wanted else value for value, wanted in zip(arguments, floating, strict=True)
    ]
    results = function.apply(*given)
    results = [each for each in (results if isinstance(results, tuple) else [results]) if each is not None]
    results = [each for each in results if each.requires_grad]
    torch.autograd.backward(results, [torch.randn_like(each) for each in results])
