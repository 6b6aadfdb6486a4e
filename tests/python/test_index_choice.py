"""index_publish and index_select against a stable sort, in every variant."""

import pytest
import torch

import indexer_oracle as oracle
import tilecast
from indexer_oracle import INF, padded, variants

NAN = float("nan")


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def hard_rows(width):
    torch.manual_seed(width)
    normal = torch.randn(width)
    special = torch.tensor([NAN, INF, -INF, 0.0, -0.0, -1e-40, 1e-40])
    return [
        normal,
        normal.bfloat16().float(),
        -normal.abs().bfloat16().float() - 100,
        1 + torch.randint(300, (width,)) * 2.0**-23,  # Only the last digit tells them apart.
        torch.tensor([0.0, -0.0, -1.0])[torch.randint(3, (width,))],  # Thousands tie at the cut.
        torch.arange(width).float(),
        normal.masked_fill(torch.rand(width) < 0.99, -INF),
        torch.where(torch.rand(width) < 0.2, special[torch.randint(7, (width,))], normal),
        torch.full((width,), NAN),
        normal.index_fill(0, torch.tensor([width // 2]), 1e30),  # The cut is far below the best score.
        normal + 9 * (torch.arange(width) % 1024 < 200),  # The winners share few groups, so the bound is loose.
    ]


def hard_batch(width, device):
    """What lies past a row's length would win if it were read."""
    rows = hard_rows(width)
    lengths = [width - row % 4 for row in range(len(rows))] + [0, -5, 65, 63, 2**31 - 1]
    scores = torch.stack(rows + rows[:5]).masked_fill(torch.arange(width) >= torch.tensor(lengths)[:, None], INF)
    return scores.to(device), torch.tensor(lengths, dtype=torch.int32, device=device)


def usable(kernel, device, **arguments):
    """The simulator would need minutes for the reference on long rows."""
    names = variants(kernel, **arguments)
    return [name for name in names if name != "reference" or device == "cuda" or arguments["scores"].shape[1] < 5000]


@pytest.mark.parametrize(
    ("topk", "width", "first"),
    [
        (512, 500, "every_position"),
        (512, 2052, "direct"),
        (512, 7000, "direct"),
        (512, 20000, "cluster"),
        (512, 1001, "unaligned"),
        on_gpu(512, 16384, "direct"),
        on_gpu(512, 300000, "cluster"),
        on_gpu(2048, 16384, "direct"),
        on_gpu(2048, 163840, "cluster"),
        on_gpu(8192, 8000, "every_position"),
        on_gpu(8192, 50000, "direct"),
        on_gpu(1, 40000, "cluster"),
    ],
)
def test_select(device, topk, width, first):
    kernel = tilecast.kernel("index_select", topk=topk)
    scores, lengths = hard_batch(width, device)
    rows = zip(scores.cpu(), lengths.tolist(), strict=True)
    expected = [padded(oracle.select(row[: max(length, 0)], topk), topk) for row, length in rows]
    names = usable(kernel, device, scores=scores, lengths=lengths)
    assert names[0].startswith(first)
    for variant in names:
        assert kernel(scores, lengths, variant=variant).tolist() == expected, variant


@pytest.mark.parametrize("table", ["page_table", "slot_table"])
@pytest.mark.parametrize("with_blocks", [False, True])
def test_select_translates_columns_and_skips_invisible_ones(device, table, with_blocks):
    torch.manual_seed(1)
    problem = oracle.make_problem([1500, 1203, 1500, 1500, 0], [0, 1, 2, 0, 0], 1500, table)
    problem.addressing[table][2, 2] = problem.addressing["requests"][3] = -1
    blocks = torch.stack([torch.randperm(192)[:150] - 2 for _ in range(5)]).int()
    scores = torch.randn(5, 1200).bfloat16().float()
    arguments = {"scores": scores, "lengths": problem.lengths} | problem.addressing | {"slots": True}
    expected = []
    for row in range(5):
        positions = oracle.candidate_positions(blocks[row]) if with_blocks else range(1200)
        slots = problem.slots(row, positions)
        if row == 0:  # As a scorer leaves it.
            scores[row, torch.tensor(slots) < 0] = -INF
        columns = oracle.select(scores[row], 512, [slot >= 0 for slot in slots])
        expected.append([padded([values[column] for column in columns], 512) for values in (positions, slots)])
    arguments = oracle.to_device(arguments | ({"blocks": blocks} if with_blocks else {}), device)
    kernel = tilecast.kernel("index_select", topk=512)
    for variant in variants(kernel, **arguments):
        assert torch.stack(kernel(**arguments, variant=variant), 1).tolist() == expected, variant


@pytest.mark.parametrize(
    ("candidates", "block_size", "width", "first"),
    [
        (100, 8, 800, "every_block"),
        (100, 8, 3000, "best_blocks_16"),
        (7, 1, 17001, "best_blocks_4"),
        (1, 3, 100, "reference"),
        on_gpu(2048, 8, 131072, "best_blocks_16"),
        on_gpu(2048, 8, 300000, "best_blocks_16"),
    ],
)
def test_publish(device, candidates, block_size, width, first):
    kernel = tilecast.kernel("index_publish", candidates=candidates, block_size=block_size)
    scores, lengths = hard_batch(width, device)
    rows = zip(scores.cpu(), lengths.tolist(), strict=True)
    expected = [oracle.publish(row, length, candidates, block_size) for row, length in rows]
    names = usable(kernel, device, scores=scores, lengths=lengths)
    assert names[0].startswith(first)
    for variant in names:
        assert kernel(scores, lengths, variant=variant).tolist() == expected, variant


def test_long_rows_skip_invisible_winners(device):
    width = 17000
    scores, table = torch.randn(2, width).bfloat16().float(), torch.arange(2 * 266).view(2, 266).int()
    table[1, 200], scores[1, 200 * 64] = -1, 9
    addressing = oracle.to_device({"requests": torch.arange(2).int(), "page_table": table}, device)
    expected = [oracle.select(scores[row], 512, (table[row] >= 0).repeat_interleave(64)[:width]) for row in range(2)]
    kernel = tilecast.kernel("index_select", topk=512)
    for variant in usable(kernel, device, scores=scores.to(device), **addressing)[:2]:
        assert kernel(scores.to(device), **addressing, variant=variant).tolist() == expected, variant


def test_scores_and_blocks_must_agree(device):
    scores, blocks = torch.zeros(1, 17, device=device), torch.zeros(1, 2, dtype=torch.int32, device=device)
    with pytest.raises(tilecast.ArgumentError, match="17 columns, but 2 blocks have 16"):
        tilecast.kernel("index_select", topk=512)(scores, blocks=blocks)
