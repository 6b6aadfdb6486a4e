"""What DeepGEMM computes for a sparse indexer, in PyTorch."""

import torch


def paged_scores(q, cache, weights, lengths, table, width):
    """DeepGEMM's scores of FP8 keys in pages. It leaves the columns past a length unwritten."""
    rows_each, head_dim, page = q.shape[1], q.shape[3], cache.shape[1]
    pages = cache.flatten(1)
    scores = torch.full((len(weights), width), torch.nan, dtype=torch.float32)
    for row, length in enumerate(lengths.flatten().tolist()):
        own = pages[table[row // rows_each].long()]
        keys = own[:, : page * head_dim].reshape(-1, head_dim).view(torch.float8_e4m3fn).float()
        scales = own[:, page * head_dim :].contiguous().view(torch.float32).flatten()
        scores[row, :length] = (weights[row] @ (q.flatten(0, 1)[row].float() @ keys.T).relu() * scales)[:length]
    return scores
