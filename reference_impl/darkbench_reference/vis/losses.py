"""Mask2Former's matching and losses, for all layers and frames at once.

A prediction is class logits and mask embeddings, not masks: a mask is the product of an embedding
and the frame's features, so only the points that are read and the queries that are matched cost time.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.sampling import weighted_samples
from darkbench_reference.vis.blocks import tokens

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT = 2.0, 5.0, 5.0
NO_OBJECT_WEIGHT = 0.1
OVERSAMPLING, UNCERTAIN_SHARE = 3, 0.75
NONE = -1

Losses = dict[str, Tensor]
Costs = NDArray[np.float32]
Matches = NDArray[np.int64]  # the query of each instance, or NONE


class Prediction(NamedTuple):
    logits: Tensor  # (layers, frames, queries, classes + 1)
    embeddings: Tensor  # (layers, frames, queries, width)
    features: Tensor  # (frames, width, H / 4, W / 4)

    def layers(self, chosen: slice) -> Prediction:
        return Prediction(self.logits[chosen], self.embeddings[chosen], self.features)


class Targets(NamedTuple):
    labels: Tensor  # (frames, instances); NONE where the slot holds no target in that frame
    masks: Tensor  # (frames, instances, H, W), bool

    def visible(self) -> Targets:
        seen = self.masks.view(torch.uint8).flatten(2).amax(-1) > 0
        return Targets(self.labels.where(seen, NONE), self.masks)


def _read(maps: Tensor, points: Tensor) -> Tensor:
    """Read (n, H, W) maps bilinearly at (n, a, b, 2) points in [0, 1]."""
    return F.grid_sample(maps[:, None].float(), 2 * points - 1, align_corners=False)[:, 0]


@torch.no_grad()
def match_costs(prediction: Prediction, targets: Targets, points: int, span: int = 1) -> Costs:
    """(layers, frames / span, queries, instances). Runs of `span` frames count as one tall mask."""
    frames, _, height, width = prediction.features.shape
    device = prediction.features.device
    with torch.autocast(device.type, enabled=False):
        where = torch.rand(frames, points, 2, device=device)
        positions = where * where.new_tensor([width, height]) - 0.5
        features = weighted_samples(
            tokens(prediction.features)[:, :, None],
            ((height, width),),
            positions[:, :, None, None, None],
            torch.ones(frames, points, 1, 1, 1, device=device),
        )[:, :, 0].mT
        frame, slot = torch.nonzero(targets.labels != NONE, as_tuple=True)
        truth = where.new_zeros(*targets.labels.shape, points)
        truth[frame, slot] = _read(targets.masks[frame, slot], where[frame, None])[:, 0]

        def pooled(per_frame: Tensor) -> Tensor:
            return torch.unflatten(per_frame, 0, (-1, span)).sum(1)

        costs = []
        labels = targets.labels.clamp(min=0)[:, None].expand(-1, prediction.logits.shape[2], -1)
        for logits, embeddings in zip(prediction.logits.float(), prediction.embeddings.float(), strict=True):
            masks = embeddings @ features
            chance = masks.sigmoid()
            bce = pooled(F.softplus(masks).mean(-1, keepdim=True) - masks @ truth.mT / points) / span
            sizes = pooled(chance.sum(-1, keepdim=True) + truth.sum(-1)[:, None])
            dice = 1 - (2 * pooled(chance @ truth.mT) + 1) / (sizes + 1)
            right_class = pooled(logits.softmax(-1).gather(-1, labels)) / span
            costs.append(MASK_WEIGHT * bce + DICE_WEIGHT * dice - CLASS_WEIGHT * right_class)
    result = torch.stack(costs).cpu().numpy()
    if not np.isfinite(result).all():
        raise FloatingPointError("the matching costs are not finite")
    return result


def match_frames(costs: Costs, labels: Tensor) -> Matches:
    """The Hungarian matching of each layer and frame: (layers, frames, instances)."""
    matches = np.full((*costs.shape[:2], costs.shape[3]), NONE)
    for frame, present in enumerate((labels != NONE).cpu().numpy()):
        slots = np.flatnonzero(present)
        for layer in range(len(costs)):
            queries, chosen = linear_sum_assignment(costs[layer, frame][:, slots])
            matches[layer, frame, slots[chosen]] = queries
    return matches


def match_on_arrival(costs: Costs, visible: NDArray[np.bool_], *, reuse_absent: bool) -> Matches:
    """Match each instance of one clip once, in its first visible frame, among the free queries.

    costs is (frames, queries, instances). With `reuse_absent`, a hidden instance's query counts as free.
    """
    owners = np.full(costs.shape[2], NONE)
    for frame_costs, seen in zip(costs, visible, strict=True):
        new = np.flatnonzero(seen & (owners == NONE))
        if new.size:
            free = np.setdiff1d(np.arange(costs.shape[1]), owners[seen] if reuse_absent else owners)
            queries, chosen = linear_sum_assignment(frame_costs[np.ix_(free, new)])
            owners[new[chosen]] = free[queries]
    return owners


def class_entropy(logits: Tensor, labels: Tensor, matches: Tensor) -> Tensor:
    """Return the weighted cross-entropy, summed over the queries of each layer and frame."""
    no_object = logits.shape[-1] - 1
    wanted = torch.full(logits.shape[:-1], no_object, device=logits.device)
    layer, frame, slot = torch.nonzero(matches != NONE, as_tuple=True)
    wanted[layer, frame, matches[layer, frame, slot]] = labels[frame, slot]
    weights = torch.where(wanted == no_object, NO_OBJECT_WEIGHT, 1.0)
    entropy = -logits.float().log_softmax(-1).gather(-1, wanted[..., None])[..., 0]
    return (weights * entropy).sum(-1)


def divisors(counts: NDArray[np.int64], logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the divisors of the class loss and of the mask losses, one for each column of `counts`.

    `counts` holds the number of targets of each set of queries in the whole batch.
    """
    queries = logits.shape[-2]
    matched = torch.tensor(counts.clip(max=queries), dtype=torch.float32, device=logits.device)
    class_weights = matched + NO_OBJECT_WEIGHT * (queries - matched)
    return class_weights.sum(0), matched.sum(0).clamp(min=1)


def of_matches(per_query: Tensor, matches: Tensor) -> Tensor:
    """Pick each instance's row of (..., queries, width). An unmatched slot gets query 0."""
    return torch.take_along_dim(per_query, matches.clamp(min=0)[..., None], dim=-2)


def matched_masks(prediction: Prediction, matches: Tensor) -> Tensor:
    """Mask logits as (frames, instances, layers, H / 4, W / 4)."""
    embeddings = of_matches(prediction.embeddings, matches).permute(1, 2, 0, 3)
    masks = embeddings.flatten(1, 2) @ prediction.features.flatten(2)
    return masks.view(*embeddings.shape[:3], *prediction.features.shape[2:])


def point_losses(logits: Tensor, truth: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """BCE and Dice of (instances, layers, h, w) logits against (instances, H, W) masks, mostly near edges."""
    instances, layers = logits.shape[:2]
    maps, uncertain = logits.flatten(0, 1), int(UNCERTAIN_SHARE * points)
    with torch.no_grad():
        candidates = torch.rand(len(maps), 1, OVERSAMPLING * points, 2, device=maps.device)
        nearest = _read(maps, candidates).abs().topk(uncertain, largest=False, sorted=False).indices
        fresh = torch.rand(len(maps), 1, points - uncertain, 2, device=maps.device)
        where = torch.cat([candidates.gather(2, nearest[..., None].expand(-1, -1, -1, 2)), fresh], dim=2)
        wanted = _read(truth, where.view(instances, layers, points, 2))
    read = _read(maps, where).view(instances, layers, points)
    chance = read.sigmoid()
    dice = 1 - (2 * (chance * wanted).sum(-1) + 1) / (chance.sum(-1) + wanted.sum(-1) + 1)
    return F.binary_cross_entropy_with_logits(read, wanted, reduction="none").mean(-1), dice


def set_losses(
    prediction: Prediction, targets: Targets, matches: Tensor, points: int, counts: NDArray[np.int64], steps: int = 1
) -> Losses:
    """Return these frames' part of the standard loss, summed over layers.

    `counts` holds the number of targets in each frame of the whole batch.
    With `steps`, frame f belongs to step f % steps, and each step is normalised alone, as in GenVIS.
    """
    class_divisor, mask_divisor = divisors(counts.reshape(-1, steps), prediction.logits)
    entropy = torch.unflatten(class_entropy(prediction.logits, targets.labels, matches), -1, (-1, steps)).sum(-2)
    frame, slot = torch.nonzero(matches[0] != NONE, as_tuple=True)
    bce, dice = point_losses(matched_masks(prediction, matches)[frame, slot], targets.masks[frame, slot], points)
    share = 1 / mask_divisor[frame % steps, None]
    return {
        "class": CLASS_WEIGHT * (entropy / class_divisor).sum(),
        "mask": MASK_WEIGHT * (share * bce).sum(),
        "dice": DICE_WEIGHT * (share * dice).sum(),
    }


def best_matches(prediction: Prediction, targets: Targets, points: int) -> Tensor:
    matches = match_frames(match_costs(prediction, targets, points), targets.labels)
    return torch.from_numpy(matches).to(targets.labels.device)
