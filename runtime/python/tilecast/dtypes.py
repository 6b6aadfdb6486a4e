"""Element types, from the table that the runtime reads."""

from typing import Any, NamedTuple

from tilecast import _native


class DType(NamedTuple):
    name: str
    framework_name: str  # The same in PyTorch, NumPy and ml_dtypes.
    code: int  # DLPack's, as are the bits.
    bits: int
    safetensors_name: str | None
    triton_name: str | None  # What Triton prints. None for a type that kernels cannot compute in.
    mantissa_bits: int  # 0 unless kernels compute in it as a float.


DTYPES = tuple(map(DType._make, _native.dtypes))
BY_NAME = {name: dtype for dtype in DTYPES for name in (dtype.name, dtype.framework_name)}
BY_TRITON_NAME = {dtype.triton_name: dtype for dtype in DTYPES if dtype.triton_name}
_BY_NUMBERS = {(dtype.code, dtype.bits): dtype for dtype in DTYPES}


def name_of_numbers(numbers: tuple[int, int]) -> str | None:
    return _BY_NUMBERS[numbers].name if numbers in _BY_NUMBERS else None


def dtype_name(dtype: Any) -> str:
    """tilecast's name for a PyTorch or NumPy dtype: "bf16" for `torch.bfloat16`."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in BY_NAME:
        raise TypeError(f"{dtype!r} is no dtype that tilecast knows")
    return BY_NAME[name].name
