"""What every variant of sample knows about a row before it reads the logits, and how it finishes one."""

from collections import namedtuple

import triton
import triton.language as tl

from sampling.filters import GREEDY_BELOW, INFINITY, LARGEST, Filters, load_or, read_filters
from sampling.mass import TOP_MASS
from sampling.noise import fast_log, tempered

Request = namedtuple("Request", ["padding", "greedy", "filters", "inverse_temperature", "seed", "position"])


@triton.jit
def read_request(index, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB: tl.constexpr):
    """A greedy row has no filters and a temperature of 1."""
    request = index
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
    return Request(padding, greedy, filters, inverse_temperature, own_seed, tl.load(position + index))


@triton.jit
def log_probability(x, top, temperature, total_mass):
    inverse_temperature = tl.div_rn(tl.full([], 1, tl.float32), temperature)
    logit = tempered(x, top, inverse_temperature)
    total = tl.div_rn(total_mass.to(tl.float32), tl.full([], TOP_MASS, tl.float32))
    return logit - fast_log(total)


@triton.jit
def process(x, temperature):
    """Division has a slow path for infinities, so those go round it."""
    return tl.where(x > -INFINITY, tl.div_rn(tl.where(x > -INFINITY, x, 1.0), temperature), -INFINITY)
