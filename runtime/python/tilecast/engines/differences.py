"""How tilecast's result differs from the engine's, row by row: not at all, by rounding or a tie, or truly."""

from typing import NamedTuple

import torch

Tensor = torch.Tensor

_WEIGHT_TOLERANCE = 1e-4  # Relative. Both sides are within 2e-5 of the exact weight.
_KEY_TOLERANCE = 2e-6
# Of a row's norm, without and with FP8. Each side's quantised activations put it about 0.04 from the exact row.
_OUTPUT_TOLERANCES = {False: 0.03, True: 0.15}
_LOGIT_TOLERANCE = 1e-4  # Between two gates that sum in fp32.
_MASS_TOLERANCE = 1e-4
_SCORE_TOLERANCE = 4e-3  # Of the row's largest score. Tensor cores sum FP8 products with few bits.


class Differences(NamedTuple):
    inexact: Tensor  # bool [rows]: not the same bits.
    different: Tensor  # bool [rows]: more than rounding or a tie explains.
    error: float = 0.0  # The largest, in the work's own measure.


def of_routes(ours: tuple[Tensor, Tensor], theirs: tuple[Tensor, Tensor], keys: Tensor | None) -> Differences:
    """Each side is (weights, ids). `keys` [tokens, experts] are what the experts were ranked by, if they were."""
    our_ids, their_ids = ours[1].int(), theirs[1].int()
    live = our_ids[:, 0] >= 0
    inexact = live & ((our_ids != their_ids) | (ours[0] != theirs[0])).any(1)
    our_ids, our_order = our_ids.sort(1)
    their_ids, their_order = their_ids.sort(1)
    same_experts = live & (our_ids == their_ids).all(1)
    our_weights, their_weights = ours[0].gather(1, our_order), theirs[0].gather(1, their_order)
    errors = ((our_weights - their_weights).abs() / their_weights.abs().clamp(min=1e-30)).amax(1)
    errors = errors.where(same_experts, 0).nan_to_num(torch.inf)
    tied = torch.zeros_like(live)
    if keys is not None:
        our_keys, their_keys = (_sorted_values(keys, ids) for ids in (our_ids, their_ids))
        tied = torch.isclose(our_keys, their_keys, rtol=_KEY_TOLERANCE, atol=_KEY_TOLERANCE).all(1)
    wrongly_padded = ~live & (theirs[1][:, 0].int() >= 0)
    different = (live & ~same_experts & ~tied) | (errors > _WEIGHT_TOLERANCE) | wrongly_padded
    return Differences(inexact, different, _largest(errors))


def routing_keys(logits: Tensor, scoring: str, bias: Tensor | None) -> Tensor:
    exact = logits.double()
    if bias is None:
        return exact
    if scoring == "softmax":
        return exact.softmax(1) + bias
    return (exact.sigmoid() if scoring == "sigmoid" else torch.nn.functional.softplus(exact).sqrt()) + bias


def of_alignments(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...], ids: Tensor, block: int) -> Differences:
    """Engines leave the order inside an expert to chance, so this compares the expert that each pair is sent to."""
    different = (_experts_of_pairs(ours, ids, block) != _experts_of_pairs(theirs, ids, block)).any(1)
    return Differences(different, different)


def _experts_of_pairs(alignment: tuple[Tensor, ...], ids: Tensor, block: int) -> Tensor:
    sorted_ids, expert_ids, padded_count = alignment[:3]
    used = int(padded_count)
    experts = ids.new_full((ids.numel() + 1,), -1, dtype=torch.int32)  # Padding lands in the last place.
    experts[sorted_ids[:used].long()] = expert_ids.repeat_interleave(block)[:used].int()
    return experts[:-1].view(len(ids), -1)


def of_quantised(ours: tuple[Tensor, Tensor], theirs: tuple[Tensor, Tensor], live: Tensor) -> Differences:
    """Each side is (e4m3 values, scales). Rounding may move a value to the next code, or a scale by its last bits."""
    codes = (ours[0].view(torch.uint8).int() - theirs[0].view(torch.uint8).int()).abs().amax(1)
    scales = ((ours[1] - theirs[1]).abs() / theirs[1]).amax(1).where(live, 0).nan_to_num(torch.inf)
    inexact = live & ((codes > 0) | (scales > 0))
    return Differences(inexact, live & ((codes > 1) | (scales > 1e-6)), _largest(scales))


def of_outputs(ours: Tensor, theirs: Tensor, ids: Tensor, is_fp8: bool) -> Differences:
    """Rows without an expert are padding, and those where both sides overflow or are NaN agree."""
    ours, theirs = ours.float(), theirs.float()
    live = (ids >= 0).any(1) & (ours.isfinite().all(1) | theirs.isfinite().all(1))
    errors = (ours - theirs).norm(dim=1) / theirs.norm(dim=1).clamp(min=1e-30)
    errors = errors.where(live, 0).nan_to_num(torch.inf)
    return Differences(errors > 0, errors > _OUTPUT_TOLERANCES[is_fp8], _largest(errors))


def of_layers(
    ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...], keys: Tensor | None, is_fp8: bool, noise: float = 0.0
) -> Differences:
    """Each side is (output, ids), and theirs then has its logits. Rows with the same experts compare outputs.

    `noise` is how far apart the two sides' logits may be for another reason than the gate's own rounding.
    """
    our_ids, their_ids = ours[1].int().sort(1).values, theirs[1].int().sort(1).values
    same_experts = (our_ids == their_ids).all(1)
    outputs = of_outputs(ours[0], theirs[0], our_ids.where(same_experts[:, None], -1), is_fp8)
    tied = torch.zeros_like(same_experts)
    if keys is not None:
        step = max(torch.finfo(theirs[2].dtype).eps, _LOGIT_TOLERANCE)
        our_keys, their_keys = (_sorted_values(keys, ids) for ids in (our_ids, their_ids))
        tied = torch.isclose(our_keys, their_keys, rtol=step, atol=_LOGIT_TOLERANCE + noise).all(1)
    return Differences(outputs.inexact | ~same_experts, outputs.different | (~same_experts & ~tied), outputs.error)


def of_kept(ours: Tensor, theirs: Tensor, logits: Tensor) -> Differences:
    """Each side is bool [rows, vocab], the tokens that may be drawn. `logits` are after temperature.

    The error is the share of the probability by which they differ. Tokens of equal logits may stand for each other.
    """
    mass = logits.double().softmax(1)
    our_mass, their_mass = (mass * ours).sum(1), (mass * theirs).sum(1)
    errors = (our_mass - their_mass).abs() / their_mass
    disputed = ours != theirs
    highest = logits.where(disputed, -torch.inf).amax(1)
    our_cut, their_cut = (logits.where(kept, torch.inf).amin(1) for kept in (ours, theirs))
    tied = (highest == our_cut) & (highest == their_cut)
    small = (mass * disputed).sum(1) <= _MASS_TOLERANCE * their_mass
    inexact = disputed.any(1)
    return Differences(inexact, inexact & ~tied & ~small, _largest(errors.where(~tied, 0)))


def of_scores(ours: Tensor, theirs: Tensor, lengths: Tensor) -> Differences:
    width = min(ours.shape[1], theirs.shape[1])
    visible = torch.arange(width, device=ours.device) < lengths[:, None]
    ours, theirs = ours[:, :width].where(visible, 0), theirs[:, :width].where(visible, 0)
    errors = ((ours - theirs).abs().amax(1) / theirs.abs().amax(1).clamp(min=1e-30)).nan_to_num(torch.inf)
    return Differences(errors > 0, errors > _SCORE_TOLERANCE, _largest(errors))


def of_selections(ours: Tensor, theirs: Tensor, our_scores: Tensor, their_scores: Tensor) -> Differences:
    """Each side is positions [rows, topk] in any order, padded with -1, with the scores that it selected from.

    Other positions are a tie if their scores are as close as the two sides' scores of the same positions.
    """
    inexact = (ours.sort(1).values != theirs.sort(1).values).any(1)
    our_best, their_best = _sorted_values(their_scores, ours), _sorted_values(their_scores, theirs)
    gaps = (our_best - their_best).where(our_best != their_best, 0).abs().amax(1)
    both = torch.cat([ours, theirs], 1)
    places = both.long().clamp(min=0)
    noise = (our_scores.gather(1, places) - their_scores.gather(1, places)).where(both >= 0, 0).abs().amax(1)
    return Differences(inexact, inexact & ~(gaps <= 2 * noise), _largest(gaps))


def of_both(first: Differences, second: Differences) -> Differences:
    """Of two results for the same rows."""
    inexact, different = first.inexact | second.inexact, first.different | second.different
    return Differences(inexact, different, max(first.error, second.error))


def _sorted_values(values: Tensor, places: Tensor) -> Tensor:
    """A place out of range, such as -1, has the value -inf."""
    inside = (places >= 0) & (places < values.shape[1])
    return values.gather(1, places.long().where(inside, 0)).where(inside, -torch.inf).sort(1).values


def _largest(errors: Tensor) -> float:
    return float(errors.max()) if len(errors) else 0.0
