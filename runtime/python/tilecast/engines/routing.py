"""A layer's router in tilecast's terms, whichever engine it was read from."""

from dataclasses import dataclass
from typing import Any

import torch

from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, INTEGERS, Need

_SCORINGS = {"softmax": "softmax", "sigmoid": "sigmoid", "sqrtsoftplus": "sqrt_softplus"}
_MOST_EXPERTS, _MOST_CHOSEN, _MOST_GROUPS, _MOST_SHARED = 1024, 32, 32, 64
_MOST_ALIGNED = 8191


def align_need(experts: int, convention: str) -> Need:
    require(experts <= _MOST_ALIGNED, f"there are more than {_MOST_ALIGNED} experts")
    return Need.of("moe_align", experts=experts, convention=convention, id_dtype="i32")


@dataclass(frozen=True)
class Routing:
    """Making one raises `UnservedError` if `moe_route` has no fast kernel for it."""

    experts: int
    topk: int
    scoring: str  # As the engines spell it.
    renormalize: bool
    bias_dtype: torch.dtype | None = None
    groups: int = 1
    topk_groups: int = 1
    epsilon: float = 0.0
    shared_experts: int = 0
    table_dtype: torch.dtype | None = None  # Of a hash table, and then of the token ids too.
    has_image_bias: bool = False
    data_parallel: bool = False
    id_dtype: torch.dtype = torch.int32

    def __post_init__(self) -> None:
        require(self.scoring in _SCORINGS, f"the scoring function is {self.scoring}")
        require(self.experts <= _MOST_EXPERTS, f"there are more than {_MOST_EXPERTS} experts")
        require(1 <= self.topk <= _MOST_CHOSEN, f"a token takes {self.topk} experts")
        require(self.groups <= _MOST_GROUPS, f"there are more than {_MOST_GROUPS} groups")
        require(self.experts % self.groups == 0, "the groups are unequal")
        require(self.experts // self.groups * self.topk_groups >= self.topk, "the kept groups hold too few experts")
        require(self.shared_experts <= _MOST_SHARED, f"there are more than {_MOST_SHARED} shared experts")
        require(self.bias_dtype in (None, *FLOATS), f"the bias is {self.bias_dtype}")
        require(self.table_dtype in (None, *INTEGERS), f"the hash table is {self.table_dtype}")

    @property
    def token_ids_dtype(self) -> torch.dtype:
        return self.table_dtype or torch.int32

    @property
    def is_ranked(self) -> bool:
        """Whether the logits and one bias decide the experts."""
        return not self.table_dtype and not self.has_image_bias

    def need(self, op: str, dtype: torch.dtype, **more: Any) -> Need:
        if self.table_dtype or self.has_image_bias:
            more["token_ids_dtype"] = INTEGERS[self.token_ids_dtype]
        if self.table_dtype:
            more["table_dtype"] = INTEGERS[self.table_dtype]
        if self.data_parallel:
            more["rank_tokens_dtype"] = "i32"
        return Need.of(
            op,
            experts=self.experts,
            topk=self.topk,
            scoring=_SCORINGS[self.scoring],
            has_bias=self.bias_dtype is not None,
            groups=self.groups,
            topk_groups=self.topk_groups,
            renormalize=bool(self.renormalize),
            epsilon=self.epsilon,
            shared_experts=self.shared_experts,
            hash=self.table_dtype is not None,
            has_image_bias=self.has_image_bias,
            data_parallel=self.data_parallel,
            pack=False,
            dtype=FLOATS[dtype],
            bias_dtype=FLOATS[self.bias_dtype or torch.float32],
            id_dtype=INTEGERS[self.id_dtype],
            **more,
        )
