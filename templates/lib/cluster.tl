"""Exchanges among the blocks of a cluster. With a cluster of one block they reduce to barriers, so sm_80 runs them too.

A cluster barrier orders all of global memory, which is slow. Here a message is a store into the receiver's shared
memory that counts its bytes off the receiver's mbarrier, and a block waits only for the bytes it expects.

Every thread of the cluster takes part in every exchange, and every block sends something to every other. So no block
gets more than one exchange ahead of another, and two alternating mbarriers are enough. Each exchange clears the next
one's mailbox, for messages that add to it. The first exchange cannot have those. PTX lets a block send itself a store
(`st.async`), but not an addition (`red.async`).
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.scan import LANES, block_max, block_sum, warp_max, warp_sum

MAILBOXES = 4  # Of one uint64 for each lane.

# `sequence` counts the exchanges so far. An inbox has a mailbox for each sender; `inboxes` are two of those, or None.
#   exchange  0 1 2 3 4
#   mailbox   0 1 2 3 0
#   barrier   0 1 0 1 0    The same for the inbox.
#   parity    0 0 1 1 0
Link = namedtuple("Link", ["mailboxes", "inboxes", "barriers", "sequence"])
Exchange = namedtuple("Exchange", ["mailbox", "inbox", "barrier", "parity"])


@triton.jit
def open_link(INBOXES: tl.constexpr = False):
    """Starts to connect the blocks. Call `await_peers` before the first exchange, as late as possible. With INBOXES,
    sums are quicker and take 512 more bytes of shared memory for each block of the cluster."""
    inboxes = tc.shared(tl.uint64, 2 * tc.cluster_size() * LANES) if INBOXES and tc.cluster_size() > 1 else None
    mailboxes = tc.shared(tl.uint64, MAILBOXES * LANES)
    barriers = tc.shared(tl.uint64, 2)
    link = Link(mailboxes, inboxes, barriers, tc.shared(tl.int32, 1))
    _connect(link)
    return link


@tc.thread
def _connect(link):
    if tc.cluster_size() > 1:
        if tc.thread_id() == 0:
            tc.mbarrier_init(link.barriers, 1)
            tc.mbarrier_init(link.barriers + 1, 1)
            tl.store(link.sequence, 0)
            tc.asm("fence.mbarrier_init.release.cluster;", None)
        tc.barrier()
        tc.cluster_arrive(relaxed=True)


@tc.thread
def await_peers():
    if tc.cluster_size() > 1:
        tc.cluster_wait()


@tc.thread
def own_rank():
    if tc.cluster_size() > 1:
        return tc.cluster_rank()
    else:
        return 0


@tc.thread
def begin_exchange(link, incoming_bytes):
    """Is also a barrier for the block."""
    if tc.cluster_size() > 1:
        sequence = tl.load(link.sequence)
        mailbox = link.mailboxes + (sequence & (MAILBOXES - 1)) * LANES
        inbox = None if link.inboxes is None else link.inboxes + (sequence & 1) * (tc.cluster_size() * LANES)
        exchange = Exchange(mailbox, inbox, link.barriers + (sequence & 1), (sequence >> 1) & 1)
        if tc.thread_id() < LANES:
            tl.store(link.mailboxes + ((sequence + 1) & (MAILBOXES - 1)) * LANES + tc.thread_id(), 0)
        tc.barrier()
        if tc.thread_id() == 0:
            tl.store(link.sequence, sequence + 1)
            tc.mbarrier_expect(exchange.barrier, incoming_bytes)
        return exchange
    else:
        tc.barrier()
        return Exchange(link.mailboxes, None, None, None)


def message(instruction, operation):
    """PTX that writes $1 to address $0 of block $3, and counts its bytes off that block's mbarrier $2."""
    return (
        "{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, $0, $3; mapa.shared::cluster.u32 barrier, $2, $3; "
        + f"{instruction}.shared::cluster.mbarrier::complete_tx::bytes.{operation} [to], $1, [barrier];"
        + " }"
    )


@tc.thread
def send(exchange, rank, to, words):
    """Stores a tile of 1, 2 or 4 uint32 at shared address `to` of block `rank`."""
    COUNT: tl.constexpr = words.shape[0]
    if tc.cluster_size() == 1:
        tl.store(tl.multiple_of(to.to(tl.pointer_type(tl.uint32)), 4 * COUNT) + tl.arange(0, COUNT), words)
    elif COUNT == 1:
        tc.asm(message("st.async.weak", "b32"), None, to, words[0], exchange.barrier, rank)
    else:
        tc.asm(message("st.async.weak", f"v{COUNT}.b32"), None, to, words, exchange.barrier, rank)


@tc.thread
def begin_uneven_exchange(link, incoming_bytes):
    """For an exchange in which some blocks have nothing to say: each sends every other a word all the same."""
    exchange = begin_exchange(link, incoming_bytes + 4 * tc.cluster_size())
    if tc.cluster_size() > 1 and tc.thread_id() < tc.cluster_size():
        send(exchange, tc.lane_id(), exchange.mailbox + own_rank(), tl.zeros([1], tl.uint32))
    return exchange


@tc.thread
def finish_exchange(exchange):
    """Waits for this block's messages."""
    if tc.cluster_size() > 1:
        tc.mbarrier_wait(exchange.barrier, exchange.parity)
    else:
        tc.barrier()


@tc.thread
def as_words(x):
    return tc.bitcast(tc.tile([x]), tl.uint32)


def byte_size(dtype):
    return dtype.primitive_bitwidth // 8


@tc.thread
def begin_gather(link, x):
    """The first half of `gather_blocks`, for a caller that has work to do while the messages travel."""
    exchange = begin_exchange(link, tc.cluster_size() * byte_size(x.dtype))
    if tc.cluster_size() > 1 and tc.thread_id() < tc.cluster_size():
        send(exchange, tc.lane_id(), exchange.mailbox.to(tl.pointer_type(x.dtype)) + own_rank(), as_words(x))
    return exchange


@tc.thread
def finish_gather(exchange, x):
    lane = tc.lane_id()
    if tc.cluster_size() > 1:
        finish_exchange(exchange)
        return tl.load(exchange.mailbox.to(tl.pointer_type(x.dtype)) + lane, mask=lane < tc.cluster_size(), other=0)
    else:
        return tl.where(lane == 0, x, 0)


@tc.thread
def gather_blocks(link, x):
    """Takes a scalar that is the same across each block. Lane r gets that of rank r, and further lanes get 0."""
    return finish_gather(begin_gather(link, x), x)


@tc.thread
def begin_sums(link, DTYPE: tl.constexpr):
    SENDERS: tl.constexpr = tc.cluster_size() - 1 if link.inboxes is None else tc.cluster_size()
    return begin_exchange(link, SENDERS * LANES * byte_size(DTYPE))


@tc.thread
def finish_sums(exchange, x, SUM: tl.constexpr = None):
    """Takes a uint32 or uint64 for each lane, the same in every warp of a block, and gives its sum over the blocks.
    A warp sends all its lanes to one block, since that travels as one packet. With inboxes, SUM may be wider than x."""
    TOTAL: tl.constexpr = x.dtype if SUM is None else SUM
    if tc.cluster_size() > 1:
        ADD: tl.constexpr = message("red.async.relaxed.cluster", f"add.u{x.dtype.primitive_bitwidth}")
        receiver = exchange.mailbox if exchange.inbox is None else exchange.inbox
        slot = receiver.to(tl.pointer_type(x.dtype)) + tc.lane_id()
        for first in tl.static_range(0, tc.cluster_size(), tc.num_warps()):
            rank = first + tc.warp_id()
            if exchange.inbox is None:
                if (rank < tc.cluster_size()) & (rank != own_rank()):
                    tc.asm(ADD, None, slot, x, exchange.barrier, rank)
            elif rank < tc.cluster_size():
                send(exchange, rank, slot + own_rank() * LANES, as_words(x))
        finish_exchange(exchange)
        if exchange.inbox is None:
            x += tl.load(slot)
        else:
            x = tl.sum(tl.load(slot + tl.arange(0, tc.cluster_size()) * LANES).to(TOTAL))
    return x


@tc.thread
def cluster_max(link, x):
    """The largest of an unsigned scalar over the cluster's threads, in every thread."""
    x = block_max(x)
    if tc.cluster_size() > 1:
        x = warp_max(gather_blocks(link, x))
    return x


@tc.thread
def cluster_sum(link, x):
    """The sum of an integer scalar over the cluster's threads, in every thread."""
    x = block_sum(x)
    if tc.cluster_size() > 1:
        x = warp_sum(gather_blocks(link, x))
    return x
