"""Raw tensor-core fragments for thread code.

Operands travel as tiles of uint32, and `dtype` says what is packed in the words. One step takes 32 bytes of each row of
A and of each column of B. With lane 4g + t, and "chunk" for 16 of those bytes:

    A, 4 words       word t of the first chunk of rows g and g + 8, then the same of the second chunk
    B, 2 words       word t of the first and of the second chunk of column g
    D, 4 elements    columns 2t and 2t + 1 of row g, then of row g + 8; and so on for each further 8 columns
"""

import tilecast.language as tc
import triton
import triton.language as tl

from .asynchronous import require_feature

# Each operand type with its name in PTX. Tensor cores read a float32 as tf32.
_OPERANDS = (
    (tl.float16, "f16"),
    (tl.bfloat16, "bf16"),
    (tl.float32, "tf32"),
    (tl.float8e4nv, "e4m3"),
    (tl.float8e5, "e5m2"),
    (tl.int8, "s8"),
    (tl.uint8, "u8"),
)
_SWIZZLES = (0, 128, 64, 32)  # In the order of their codes in a descriptor.


def _sum_type(dtype):
    return tl.int32 if dtype.is_int() else tl.float32


def _sum_name(dtype):
    return "s32" if dtype.is_int() else "f32"


def _type_suffix(dtype):
    names = [name for operand, name in _OPERANDS if operand == dtype]
    tl.static_assert(len(names) == 1, f"tensor cores cannot multiply {dtype}")
    return f"{_sum_name(dtype)}.{names[0]}.{names[0]}"


def _depth(dtype):
    return 256 // dtype.primitive_bitwidth


def _require_tile(x, dtype, length, what):
    tl.static_assert(
        x.dtype == dtype and len(x.shape) == 1 and x.shape[0] == length, f"{what} must be a tile of {length} {dtype}"
    )


@triton.jit
def mma(a, b, acc, dtype: tl.constexpr):
    """acc + A B for the warp, with 16 rows and 8 columns."""
    # That form of the instruction is newer than the version of PTX that the compiler writes.
    tl.static_assert(dtype not in (tl.float8e4nv, tl.float8e5), "tc.mma cannot multiply FP8; use tc.wgmma on sm_90a")
    types: tl.constexpr = _type_suffix(dtype)
    _require_tile(a, tl.uint32, 4, "tc.mma's a")
    _require_tile(b, tl.uint32, 2, "tc.mma's b")
    _require_tile(acc, _sum_type(dtype), 4, "tc.mma's acc")
    return tc.asm(
        f"mma.sync.aligned.m16n8k{_depth(dtype)}.row.col.{types}.{_sum_name(dtype)} $0, $1, $2, $0;", acc, a, b
    )


@triton.jit
def ldmatrix(p, count: tl.constexpr = 4, transpose: tl.constexpr = False):
    """Loads `count` matrices of 8 rows of 16 bytes from shared memory. Lane 8i + r points to row r of matrix i, and
    word i of lane 4g + t gets word t of its row g. `transpose` first mirrors each as 8 x 8 elements of 16 bits."""
    tl.static_assert(count in (1, 2, 4), "tc.ldmatrix loads 1, 2 or 4 matrices")
    mirror: tl.constexpr = ".trans" if transpose else ""
    return tc.asm(f"ldmatrix.sync.aligned.m8n8.x{count}{mirror}.shared.b16 $0, [$1];", (tl.uint32, count), p)


@triton.jit
def matrix_descriptor(p, chunk_step: tl.constexpr, row_step: tl.constexpr, swizzle: tl.constexpr = 0):
    """Describes an operand of wgmma in shared memory. Adding n to the result moves its start by 16 n bytes.

    Without a swizzle, the same chunk of 8 rows lies in 128 bytes, the next chunk `chunk_step` bytes on, and the next 8
    rows `row_step` bytes on. With one, each row takes `swizzle` bytes and `chunk_step` is not used.

        bits 0 to 13: address / 16    16 to 29: chunk_step / 16    32 to 45: row_step / 16    62 and 63: swizzle
    """
    tl.static_assert(swizzle in _SWIZZLES, "a swizzle is 0, 32, 64 or 128 bytes")
    tl.static_assert(chunk_step % 16 == 0 and row_step % 16 == 0, "a descriptor's steps are multiples of 16 bytes")
    mode: tl.constexpr = [code for code in range(4) if _SWIZZLES[code] == swizzle][0]
    address = tc.asm("mov.u32 $0, $1;", tl.uint32, p, pure=True)
    low = ((address >> 4) & 0x3FFF) | ((chunk_step >> 4) << 16)
    return low.to(tl.uint64) | ((row_step >> 4) << 32 | mode << 62)


@triton.jit
def wgmma(a, b, acc, dtype: tl.constexpr, columns: tl.constexpr = None):
    """Starts acc + A B for four warps, with 16 rows each. `b` is a descriptor, and `a` one too or 4 words. In place of
    `acc`, None and `columns` start a new sum. Until `wgmma_wait` the result may only go to another wgmma."""
    require_feature("wgmma", "tc.wgmma")
    tl.static_assert((acc is None) != (columns is None), "tc.wgmma takes either an accumulator or a number of columns")
    width: tl.constexpr = columns if acc is None else 2 * acc.shape[0]
    tl.static_assert(width % 8 == 0 and 8 <= width <= 256, "tc.wgmma has 8 to 256 columns, in steps of 8")
    described: tl.constexpr = a.dtype == tl.uint64
    if not described:
        _require_tile(a, tl.uint32, 4, "tc.wgmma's a")
    scales: tl.constexpr = "" if dtype.is_int() else ", 1, 1"
    untransposed: tl.constexpr = ", 0, 0" if described else ", 0"  # A flag for each operand in shared memory.
    transposes: tl.constexpr = untransposed if dtype.primitive_bitwidth == 16 else ""
    name: tl.constexpr = f"wgmma.mma_async.sync.aligned.m64n{width}k{_depth(dtype)}.{_type_suffix(dtype)}"
    text: tl.constexpr = f"{name} $0, $1, $2, $3{scales}{transposes};"
    if acc is None:
        return tc.asm(text, (_sum_type(dtype), width // 2), a, b, tl.to_tensor(False))
    _require_tile(acc, _sum_type(dtype), width // 2, "tc.wgmma's acc")
    return tc.asm(text, acc, a, b, tl.to_tensor(True))


@triton.jit
def wgmma_fence(x=None):
    """Comes between writing registers and a wgmma that reads them. Passing them through keeps the writes before it."""
    return tc.asm("wgmma.fence.sync.aligned;", x)


@triton.jit
def wgmma_commit():
    tc.asm("wgmma.commit_group.sync.aligned;")


@triton.jit
def wgmma_wait(acc, pending: tl.constexpr = 0):
    """Waits until at most `pending` committed groups are still running, and gives `acc` back for any use."""
    return tc.asm(f"wgmma.wait_group.sync.aligned {pending};", acc)
