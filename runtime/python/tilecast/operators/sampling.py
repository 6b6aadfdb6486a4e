"""Top-k and top-p masking of PyTorch tensors, with vLLM's signature."""

import torch

from tilecast.bundle import chosen_device
from tilecast.dtypes import dtype_name
from tilecast.errors import ArgumentError
from tilecast.specialise import kernel

_KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_LARGEST_VOCAB = 1 << 20


def apply_top_k_top_p(
    logits: torch.Tensor,
    k: torch.Tensor | None,
    p: torch.Tensor | None,
    has_topp_only_rows: bool = True,
    *,
    min_p: torch.Tensor | None = None,
    ties: str = "first",
) -> torch.Tensor:
    """Sets what min-p, top-k and top-p drop from each row of `logits` to -inf, in place, and returns `logits`.

    `k`, `p` and `min_p` have an entry for each row. With `ties="all"`, top-k also keeps every value equal to the k-th.
    `has_topp_only_rows` is vLLM's hint, and makes no difference here. The first call for a vocabulary and dtype builds
    its kernel, through the cache. Tensors that no kernel takes, such as those on the CPU, are sorted by PyTorch.
    """
    if logits.ndim != 2 or not logits.is_floating_point():
        raise ArgumentError(f"logits must be floats of shape [rows, vocab], not {logits.dtype} of {list(logits.shape)}")
    if ties not in ("first", "all"):
        raise ArgumentError(f"ties must be 'first' or 'all', not {ties!r}")
    vocab = logits.shape[1]
    if k is not None and k.dtype != torch.int32:
        k = k.long().clamp(0, vocab)  # So that a huge k stays off in 32 bits.
    k = _per_row("k", k, logits, torch.int32)
    p = _per_row("p", p, logits, torch.float32)
    min_p = _per_row("min_p", min_p, logits, torch.float32)
    if (k is None and p is None and min_p is None) or logits.numel() == 0:
        return logits

    if not has_kernel(logits):
        return logits.copy_(_mask_by_sorting(logits, k, p, min_p, ties))
    rows = logits if logits.stride(1) == 1 else logits.contiguous()
    kernel("topk_topp_mask", vocab=vocab, dtype=dtype_name(logits.dtype), ties=ties)(rows, k, p, min_p)
    return logits if rows is logits else logits.copy_(rows)


def has_kernel(logits: torch.Tensor) -> bool:
    is_served = logits.is_cuda or (logits.is_cpu and chosen_device(None) != "cuda")
    return is_served and logits.dtype in _KERNEL_DTYPES and logits.shape[1] <= _LARGEST_VOCAB


def _per_row(name: str, values: torch.Tensor | None, logits: torch.Tensor, dtype: torch.dtype) -> torch.Tensor | None:
    if values is None:
        return None
    if values.shape != logits.shape[:1]:
        raise ArgumentError(f"{name} must have shape [{len(logits)}], an entry for each row, not {list(values.shape)}")
    if values.dtype != dtype or values.device != logits.device:
        values = values.to(logits.device, dtype)
    return values.contiguous()


def _mask_by_sorting(
    logits: torch.Tensor, k: torch.Tensor | None, p: torch.Tensor | None, min_p: torch.Tensor | None, ties: str
) -> torch.Tensor:
    """The masked rows, as float32 or float64, by the kernel's rules."""
    rows, vocab = logits.shape
    original = logits if logits.dtype == torch.float64 else logits.float()
    values, order = original.masked_fill(original.isnan(), -torch.inf).sort(descending=True, stable=True)
    top = values[:, :1]
    kept = values > -torch.inf
    filtered = torch.zeros(rows, 1, dtype=torch.bool, device=logits.device)
    if min_p is not None:
        on = min_p[:, None] > 0
        kept &= ~on | (values >= top + min_p[:, None].clamp(max=1).to(values.dtype).log())
        filtered |= on
    if k is not None:
        on = (k[:, None] > 0) & (k[:, None] < vocab)
        count = torch.where(on, k[:, None], vocab).long()
        kept &= values >= values.gather(1, count - 1) if ties == "all" else _ranks(values) < count
        filtered |= on
    if p is not None:
        on = p[:, None] < 1
        kept &= ~on | _within_share(values, kept, p[:, None])
        filtered |= on
    dropped = torch.empty_like(kept).scatter_(1, order, ~kept & filtered)
    return original.masked_fill(dropped, -torch.inf)


def _ranks(values: torch.Tensor) -> torch.Tensor:
    return torch.arange(values.shape[1], device=values.device)


def _within_share(values: torch.Tensor, kept: torch.Tensor, p: torch.Tensor) -> torch.Tensor:
    """Which of the falling `values` have less than the share `p` of the kept mass ahead of them."""
    wide = values if values.is_mps else values.double()  # Apple's GPUs have no float64.
    top = wide[:, :1]
    mass = torch.where(wide == top, 1, (wide - top).exp()).masked_fill(~kept, 0)
    running = mass.cumsum(1)
    return (running - mass < p * running[:, -1:]) | (_ranks(values) == 0)
