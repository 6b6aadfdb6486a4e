"""Chooses the token of a row whose top is known: find the cut, test the draft if it has logits, and otherwise draw."""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from drafts import Residual, accepts, no_residual
from draw import draw_from_candidates, draw_from_row
from lib.cluster import begin_gather, cluster_sum, finish_gather
from lib.order import key_to_float, order_key
from lib.scan import block_max, block_sum, warp_max, warp_sum
from sampling.cut import find_cut_and_candidates, find_joint_cut
from sampling.filters import INFINITY
from sampling.order import Cut, is_kept, keep_from
from sampling.row import fetch_row, find_peaks, make_row
from softmax import log_probability, make_softmax
from statistics import add_up_terms, logit_at

# `row` holds the draft's logits, and may be read only if it `has_logits`.
Draft = namedtuple("Draft", ["token", "has_logits", "row"])


@tc.thread
def make_draft_row(source, LAYOUT: tl.constexpr, RESIDENT: tl.constexpr):
    DRAFT_LAYOUT: tl.constexpr = LAYOUT._replace(resident=RESIDENT, peak_batches=LAYOUT.batches, peaks=1)
    return make_row(source, tc.shared(source.dtype.element_ty, LAYOUT.size) if RESIDENT else None, DRAFT_LAYOUT)


@tc.thread
def test_draft(search, cut, request, draft, is_adjusted):
    """Whether the draft is kept, and the residual. Neither holds if the draft logits have nothing above -inf."""
    link = search.link
    top = search.scale.top
    inverse = request.inverse_temperature
    draft_logit = tl.load(draft.row.source + draft.token).to(tl.float32)
    x = logit_at(search, draft.token, is_adjusted)
    draft_row = find_peaks(draft.row)

    # Each row's softmax is added up while the value before it crosses the cluster.
    own_top = block_max(order_key(draft_row.peak))
    exchange = begin_gather(link, own_top)
    own_total = block_sum(add_up_terms(search.row, cut, top, inverse))
    draft_top = key_to_float(warp_max(finish_gather(exchange, own_top)))
    exchange = begin_gather(link, own_total)
    draft_total = add_up_terms(draft_row, None, draft_top, inverse)
    p = make_softmax(top, inverse, warp_sum(finish_gather(exchange, own_total)))
    q = make_softmax(draft_top, inverse, cluster_sum(link, draft_total))

    log_p = tl.where(is_kept(cut, x, draft.token), log_probability(x, p), -INFINITY)
    is_accepted = accepts(request, log_p, draft_logit, q)
    has_q = draft_top > -INFINITY
    return has_q & is_accepted, Residual(has_q & ~is_accepted, draft_row.source, q, p.log_total)


@tc.thread
def choose_token(
    search, request, draft, is_adjusted, may_leave, TIES: tl.constexpr, TOP_P_OF: tl.constexpr, ROOMY: tl.constexpr
):
    """Returns the cut and the token, though perhaps not to a block that `may_leave`. `draft` may be None."""
    if draft is not None:
        may_leave &= ~draft.has_logits
        if draft.has_logits:
            fetch_row(draft.row)
    cut = keep_from(search.scale.top)
    candidates = 0
    if not request.greedy:
        if TOP_P_OF == "kept":
            cut, candidates = find_cut_and_candidates(search, request.filters, may_leave, TIES, ROOMY)
        else:
            cut, candidates = find_joint_cut(search, request.filters, may_leave, TIES, ROOMY)

    token = 0
    is_accepted = False
    residual = None
    if draft is not None:
        token = draft.token
        residual = no_residual(draft.row.source)
        if draft.has_logits:
            is_accepted, residual = test_draft(search, cut, request, draft, is_adjusted)
    if not is_accepted:
        if candidates == 0:
            token = draw_from_row(search, cut, request, residual)
        elif not may_leave:
            token = draw_from_candidates(search, candidates, cut, request, residual)
    if request.greedy:
        cut = Cut(search.scale.top, token)
    return cut, token
