"""The key cache, with the options that the first release's scorers keep in it."""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from indexer.cache import NAN_SCALE, SCALE_GROUP, key_bytes, locate, scale_bytes

# `stride` is the bytes from a page to the next. Unpaged keys count as pages of one key. With STREAMING, keys that
# have been read are the first to leave L2. STAGED keys, which are FP4, pass through shared memory.
Cache = namedtuple("Cache", ["bytes", "stride", "FORMAT", "HEAD_DIM", "PAGE_SIZE", "STREAMING", "STAGED"])


@tc.thread
def open_cache(
    cache, stride, FORMAT: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
    STREAMING: tl.constexpr = False, STAGED: tl.constexpr = False,
):
    PAGE_KEYS: tl.constexpr = 1 if FORMAT == "bf16" else PAGE_SIZE
    return Cache(cache.to(tl.pointer_type(tl.uint8)), stride, FORMAT, HEAD_DIM, PAGE_KEYS, STREAMING, STAGED)
