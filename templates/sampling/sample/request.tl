"""What every variant of sample knows about a row before it reads the logits, and how it finishes one."""

from collections import namedtuple

import triton
import triton.language as tl

from sampling.filters import GREEDY_BELOW, INFINITY, LARGEST, Filters, load_or, read_filters

# `index` is the request's entry in the tables, or -1 for padding.
Request = namedtuple("Request", ["index", "padding", "greedy", "filters", "inverse_temperature", "seed", "position"])


@triton.jit
def read_request(
    index, request, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB: tl.constexpr
):
    """Of row `index`, whose request is `request` unless `requests` is given. A greedy row has no filters and a
    temperature of 1."""
    if requests is not None:
        request = tl.load(requests + index).to(tl.int64)
    padding = (request < 0) | (request >= num_requests)
    request = tl.where(padding, -1, request)
    filters = read_filters(k, p, min_p, request, VOCAB)
    requested = load_or(temperature, request, 1.0)
    drawn = requested >= GREEDY_BELOW
    filters = Filters(
        tl.where(drawn, filters.k, 0),
        tl.where(drawn, filters.p, 1.0),
        tl.where(drawn, filters.min_p, 0.0),
        tl.where(drawn, tl.minimum(requested, LARGEST), 1.0),
    )
    inverse_temperature = tl.div_rn(tl.full([], 1, tl.float32), filters.temperature)
    greedy = ~drawn
    own_seed = tl.load(seed + request, mask=~padding)
    return Request(request, padding, greedy, filters, inverse_temperature, own_seed, tl.load(position + index))


@triton.jit
def process(x, temperature):
    """Division has a slow path for infinities, so those go round it."""
    return tl.where(x > -INFINITY, tl.div_rn(tl.where(x > -INFINITY, x, 1.0), temperature), -INFINITY)
