"""Element types: tilecast's names, the frameworks' names and DLPack's numbers."""

from typing import Any, NamedTuple


class DType(NamedTuple):
    name: str
    framework_name: str  # The same in PyTorch, NumPy and ml_dtypes.
    code: int
    bits: int


DTYPES = (
    *(DType(f"i{bits}", f"int{bits}", 0, bits) for bits in (8, 16, 32, 64)),
    *(DType(f"u{bits}", f"uint{bits}", 1, bits) for bits in (8, 16, 32, 64)),
    *(DType(f"f{bits}", f"float{bits}", 2, bits) for bits in (16, 32, 64)),
    *(DType(f"c{bits}", f"complex{bits}", 5, bits) for bits in (32, 64, 128)),
    DType("bf16", "bfloat16", 4, 16),
    DType("bool", "bool", 6, 8),
    DType("e4m3", "float8_e4m3fn", 10, 8),
    DType("e4m3fnuz", "float8_e4m3fnuz", 11, 8),
    DType("e5m2", "float8_e5m2", 12, 8),
    DType("e5m2fnuz", "float8_e5m2fnuz", 13, 8),
    DType("e8m0", "float8_e8m0fnu", 14, 8),
    DType("e2m1x2", "float4_e2m1fn_x2", 17, 4),  # In pairs.
)
BY_NAME = {name: dtype for dtype in DTYPES for name in (dtype.name, dtype.framework_name)}
_BY_NUMBERS = {(dtype.code, dtype.bits): dtype for dtype in DTYPES}


def name_of_numbers(numbers: tuple[int, int]) -> str | None:
    return _BY_NUMBERS[numbers].name if numbers in _BY_NUMBERS else None


def dtype_name(dtype: Any) -> str:
    """tilecast's name for a PyTorch or NumPy dtype: "bf16" for `torch.bfloat16`."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in BY_NAME:
        raise TypeError(f"{dtype!r} is no dtype that tilecast knows")
    return BY_NAME[name].name
