"""The layout of the key cache. A page holds its keys' payloads, and then their scales.

A page of 64 FP8 keys of 128 elements: | key 0 | key 1 | ... | key 63 | at byte 8192, 64 float32 scales |
"""

from collections import namedtuple

import triton
import triton.language as tl

from .addressing import divide, remainder

SCALE_GROUP = 32  # Elements that share a scale byte in FP4.
NAN_SCALE = 0xFF  # E2M1 has no NaN, so this scale byte makes one of its whole group.

# `stride` is the bytes from a page to the next. Unpaged keys count as pages of one key.
Cache = namedtuple("Cache", ["bytes", "stride", "FORMAT", "HEAD_DIM", "PAGE_SIZE", "PACKED_SCALES"])


@triton.jit
def open_cache(cache, stride, FORMAT: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
               PACKED_SCALES: tl.constexpr = False):
    KEYS: tl.constexpr = 1 if FORMAT == "bf16" else PAGE_SIZE
    return Cache(cache.to(tl.pointer_type(tl.uint8)), stride, FORMAT, HEAD_DIM, KEYS, PACKED_SCALES)


def key_bytes(FORMAT, HEAD_DIM):
    if FORMAT == "fp4":
        return HEAD_DIM // 2
    return HEAD_DIM if FORMAT == "fp8" else 2 * HEAD_DIM


def payload_type(FORMAT):
    """FP4 codes come eight to a word."""
    if FORMAT == "fp4":
        return tl.uint32
    return tl.float8e4nv if FORMAT == "fp8" else tl.bfloat16


def scale_bytes(FORMAT, HEAD_DIM):
    if FORMAT == "fp4":
        return HEAD_DIM // SCALE_GROUP
    return 4 if FORMAT == "fp8" else 0


@triton.jit
def exponent_to_scale(exponent):
    """A UE8M0 byte e, as an int32, stands for 2^(e - 127). For 0 that is a subnormal float32."""
    power = tl.maximum(exponent << 23, 1 << 22).to(tl.float32, bitcast=True)
    return tl.where(exponent == NAN_SCALE, float("nan"), power)


@triton.jit
def word_to_scale(word, PACKED: tl.constexpr):
    """Of an FP8 key. 0.5 is 0x3F000000 as a float32, and 0x7E7E7E7E if PACKED, of which the first byte counts."""
    return exponent_to_scale((word & 0xFF).to(tl.int32)) if PACKED else word.to(tl.float32, bitcast=True)


@triton.jit
def locate(cache, slot):
    """Byte pointers to the payload and to the scales of a slot that exists."""
    KEY: tl.constexpr = key_bytes(cache.FORMAT, cache.HEAD_DIM)
    page = cache.bytes + divide(slot, cache.PAGE_SIZE).to(tl.int64) * cache.stride
    place = remainder(slot, cache.PAGE_SIZE)
    return page + place * KEY, page + cache.PAGE_SIZE * KEY + place * scale_bytes(cache.FORMAT, cache.HEAD_DIM)
