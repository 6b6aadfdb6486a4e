"""Fills a paged cache with random keys for `check`, `bench` and `tune`."""

import triton.language as tl
import tilecast.language as tc

from .cache import key_bytes


@tc.thread
def scramble(x):
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        x = (x ^ x >> 15) * multiplier
    return x ^ x >> 16


@tc.thread
def fill_cache(
    cache, cache_stride0, example_seed, least_exponent, exponents, PAGE_BYTES: tl.constexpr, PAGE_SIZE: tl.constexpr,
    HEAD_DIM: tl.constexpr, CACHE_FORMAT: tl.constexpr, PACKED_SCALES: tl.constexpr,
):
    """A block for each page. Scales have one of `exponents` biased exponents, from the least up."""
    PAYLOAD: tl.constexpr = PAGE_SIZE * key_bytes(CACHE_FORMAT, HEAD_DIM)
    page = tl.program_id(0)
    for i in range(tc.thread_id(), PAGE_BYTES, tc.num_threads()):
        noise = scramble(scramble((page + example_seed).to(tl.uint32)) + (i // 4).to(tl.uint32))
        shift = (i % 4 * 8).to(tl.uint32)
        byte = noise >> shift & 0xFF
        if CACHE_FORMAT == "fp4":
            byte = tl.where(i < PAYLOAD, byte, least_exponent.to(tl.uint32) + byte % exponents.to(tl.uint32))
        else:
            exponent = least_exponent.to(tl.uint32) - 8 + (noise >> 23) % exponents.to(tl.uint32)
            scale = exponent * 0x01010101 if PACKED_SCALES else (exponent << 23) | (noise & 0x7FFFFF)
            byte = tl.where(i < PAYLOAD, tl.where(byte & 0x7F == 0x7F, 0, byte), scale >> shift)
        tl.store(cache + page.to(tl.int64) * cache_stride0 + i, byte.to(tl.uint8))
