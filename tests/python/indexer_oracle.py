"""The indexer's contract in float64 and plain Python, and random problems. It shares nothing with the kernels."""

import math
from dataclasses import dataclass, field

import torch

INF = math.inf
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)


def quantise_fp4(keys):
    """Codes [n, dim] and scale bytes [n, dim / 32]."""
    groups = keys.double().unflatten(-1, (-1, 32))
    exponents = (groups.abs().amax(-1) / 6).clamp(min=1e-4).log2().ceil()
    distances = ((groups.abs() / 2 ** exponents[..., None])[..., None] - E2M1).abs()
    even_first = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
    codes = even_first[distances[..., even_first].argmin(-1)]
    return (codes + 8 * ((groups < 0) & (codes > 0))).flatten(-2), (exponents + 127).long()


def fp4_values(codes, scale_bytes):
    scales = 2.0 ** (scale_bytes.double() - 127).repeat_interleave(32, -1)
    return E2M1[codes % 8] * (1 - 2 * (codes // 8)) * scales


def on_fp4_grid(x):
    return fp4_values(*quantise_fp4(x)).bfloat16()


def encode(keys, cache_format, scale_format="f32"):
    """Each key's payload bytes and scale bytes."""
    if cache_format == "fp4":
        codes, scale_bytes = quantise_fp4(keys)
        return (codes[:, 0::2] + 16 * codes[:, 1::2]).byte(), scale_bytes.byte()
    scales = (keys.float().abs().amax(-1, keepdim=True).clamp(min=1e-4).double() / 448).float()
    if scale_format in ("ue8m0", "packed_ue8m0"):
        scales = (2 ** scales.double().log2().ceil()).float()
    payload = (keys.float() / scales).to(torch.float8_e4m3fn).view(torch.uint8)
    if scale_format == "packed_ue8m0":
        return payload, (scales.log2() + 127).byte().repeat(1, 4)
    return payload, scales.view(torch.uint8)


def decode(payload, scales, cache_format, scale_format="f32"):
    if scale_format == "packed_ue8m0":
        return payload.view(torch.float8_e4m3fn).double() * 2 ** (scales[:, :1].double() - 127)
    if cache_format == "fp4":
        return fp4_values(torch.stack([payload % 16, payload // 16], -1).flatten(1).long(), scales)
    return payload.view(torch.float8_e4m3fn).double() * scales.view(torch.float32).double()


def to_pages(payload, scales, page_size):
    pages = len(payload) // page_size
    return torch.cat([payload.reshape(pages, -1), scales.reshape(pages, -1)], 1)


@dataclass
class Problem:
    """Tensors are on the host. `keys` has the value of every slot, and `addressing` the kernels' arguments."""

    q: torch.Tensor
    weights: torch.Tensor
    cache: torch.Tensor
    keys: torch.Tensor
    lengths: torch.Tensor
    page_size: int
    addressing: dict = field(default_factory=dict)

    def arguments(self, device):
        named = {"q": self.q, "weights": self.weights, "cache": self.cache, "lengths": self.lengths}
        return to_device(named | self.addressing, device)

    def length(self, row, capacity=INF):
        """As it is clamped."""
        held = len(self.keys)
        if "page_table" in self.addressing:
            held = self.addressing["page_table"].shape[1] * self.page_size
        if "slot_table" in self.addressing:
            held = math.ceil(self.addressing["slot_table"].shape[1] / self.addressing["ratio"])
        return max(min(int(self.lengths[row]), held, capacity), 0)

    def slots(self, row, positions):
        """-1 for each invisible position."""
        table = self.addressing.get("page_table", self.addressing.get("slot_table"))
        request = 0 if table is None else int(self.addressing["requests"][row])
        if table is not None and not 0 <= request < len(table):
            return [-1] * len(positions)
        entries, length, found = None if table is None else table[request].tolist(), self.length(row), []
        for position in positions:
            slot = position
            if not 0 <= position < length:
                slot = -1
            elif "page_table" in self.addressing:
                slot = entries[position // self.page_size] * self.page_size + position % self.page_size
            elif "slot_table" in self.addressing:
                slot = entries[position * self.addressing["ratio"]] // self.addressing["ratio"]
            found.append(slot if 0 <= slot < len(self.keys) else -1)
        return found

    def scores(self, row, positions, rounding="f32"):
        """The scores, and the sums of absolute values that their errors are measured against."""

        def rounded(x):
            return x.bfloat16().double() if rounding == "bf16" else x

        slots = torch.tensor(self.slots(row, positions), dtype=torch.long)
        keys, q, weights = self.keys[slots], self.q[row].double(), self.weights[row].double()
        scores = rounded(rounded(rounded(keys @ q.T).relu() * weights).sum(1))
        return scores.masked_fill(slots < 0, -INF), (keys.abs() @ q.abs().T @ weights.abs()).masked_fill(slots < 0, 0)


def to_device(named, device):
    return {name: value.to(device) if torch.is_tensor(value) else value for name, value in named.items()}


def make_problem(lengths, requests, context, table="page_table", *, heads=32, head_dim=128, page_size=64, **constants):
    """Shuffled pages for each request. Page 0 and the last page are unused, and hold NaN."""
    cache_format, rows = constants.get("cache_format", "fp4"), len(lengths)
    q, weights = torch.randn(rows, heads, head_dim).bfloat16(), torch.randn(rows, heads).bfloat16()
    lengths = torch.tensor(lengths, dtype=torch.int32)
    if cache_format == "bf16":
        keys = torch.randn(context, head_dim).bfloat16()
        return Problem(q, weights, keys, keys.double(), lengths, page_size)
    scale_format = constants.get("scale_format")
    shape = (max(requests) + 1, math.ceil(context / page_size))
    slots = (math.prod(shape) + 2) * page_size
    sizes = 2.0 ** torch.randint(-4, 3, (slots, head_dim // 32)).repeat_interleave(32, 1)
    payload, scales = encode((torch.randn(slots, head_dim) * sizes).bfloat16(), cache_format, scale_format)
    cache = to_pages(payload, scales, page_size)
    cache[0] = cache[-1] = 0xFF
    pages = (torch.randperm(math.prod(shape)) + 1).view(shape).int()
    addressing = {"requests": torch.tensor(requests, dtype=torch.int32), table: pages}
    if table == "slot_table":
        every_slot = (pages[..., None] * page_size + torch.randperm(page_size)).flatten(1)[:, :context]
        addressing |= {table: (2 * every_slot[..., None] + torch.arange(2)).flatten(1).int(), "ratio": 2}
    if cache_format == "fp8":
        q, weights = q.to(torch.float8_e4m3fn), weights.float() * 1.001
    return Problem(
        q, weights, cache, decode(payload, scales, cache_format, scale_format), lengths, page_size, addressing
    )


def candidate_positions(blocks, block_size=8):
    return [block * block_size + i if block >= 0 else -1 for block in blocks.tolist() for i in range(block_size)]


def bound(constants):
    if constants.get("cache_format") == "fp8":
        return 1e-3
    return 1e-5 if constants.get("rounding") == "f32" else 2**-6


def check_scores(problem, row, positions, got, share):
    expected, size = problem.scores(row, positions)
    got = got.cpu().double()
    assert torch.equal(got == -INF, expected == -INF), f"row {row} has -inf in the wrong places"
    errors = torch.where(expected == -INF, 0, (got - expected).abs() / size.clamp(min=1e-300))
    assert (errors <= share).all(), f"row {row} is off by {errors.max()} of the sum of sizes"


def best(values, count):
    """The indices of the largest, rising. Ties go to the lowest."""
    return sorted(sorted(range(len(values)), key=lambda i: -values[i])[:count])


def without_nan(scores):
    return [-INF if math.isnan(value) else value for value in scores.tolist()]


def padded(items, count):
    return items + [-1] * (count - len(items))


def publish(scores, length, candidates, block_size):
    values = without_nan(scores[: max(length, 0)])
    keys = [max(values[first : first + block_size]) for first in range(0, len(values), block_size)]
    return padded([*best(keys[:-1], candidates - 1), len(keys) - 1], candidates)


def select(scores, topk, visible=None):
    """Columns, without padding."""
    values = without_nan(scores)
    if visible is not None:
        values = [value if seen else -INF for value, seen in zip(values, visible, strict=True)]
    return [column for column in best(values, topk) if values[column] > -INF]


def variants(kernel, **arguments):
    """The operator's own, without the candidates that a shipped tuning adds."""
    names = dict.fromkeys(verdict.variant for verdict in kernel.explain(**arguments) if verdict.holds)
    return [name for name in names if "[" not in name]
