"""What every variant does for a token besides choosing its experts: padding, the bias it takes, and the packed form."""

from collections import namedtuple

import triton
import triton.language as tl

# The arguments that mark rows as padding, and those that give image tokens a bias of their own. Any may be None.
Padding = namedtuple("Padding", ["valid_tokens", "is_padding", "rank_tokens", "rank_rows"])
Images = namedtuple("Images", ["bias", "token_ids", "first_id", "last_id"])


@triton.jit
def read_padding(token, tokens, padding):
    """Returns the row from which all are padding, and an integer that is nonzero if this one is marked.

    Nothing here looks at what was loaded, so a caller can rank the experts while those loads are under way.
    """
    end = tokens
    marked = tl.zeros((), tl.int32)
    if padding.valid_tokens is not None:
        end = tl.load(padding.valid_tokens).to(end.dtype)
    if padding.is_padding is not None:
        marked = tl.load(padding.is_padding + token).to(tl.int32)
    if padding.rank_tokens is not None:
        rank_rows = tl.cast(padding.rank_rows, token.dtype)
        marked |= (token % rank_rows >= tl.load(padding.rank_tokens + token // rank_rows)).to(tl.int32)
    return end, marked


@triton.jit
def is_live(token, tokens, padding):
    end, marked = read_padding(token, tokens, padding)
    return (token < end) & (marked == 0)


@triton.jit
def bias_of(token, usual, images, expert, exists):
    """`usual` is the other tokens' bias. Both are loaded, since waiting for the token's id would take longer."""
    chosen = usual
    if images.bias is not None:
        token_id = tl.load(images.token_ids + token)
        is_image = (token_id >= images.first_id) & (token_id <= images.last_id)
        chosen = tl.where(is_image, tl.load(images.bias + expert, mask=exists).to(tl.float32), usual)
    return chosen


@triton.jit
def pack(expert, weight):
    """Expert 5 with the weight 1.0 gives 0x00053F80."""
    return (expert << 16) | weight.to(tl.bfloat16).to(tl.uint16, bitcast=True).to(tl.int32)
