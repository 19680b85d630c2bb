"""Mask2Former's losses on matched queries, for all layers and frames at once.

A batch may be split over processes and micro-batches. Each part divides by counts of the whole batch, so that the
parts' losses add up to the batch's.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.vis.matching import (
    CLASS_WEIGHT,
    DICE_WEIGHT,
    MASK_WEIGHT,
    NONE,
    Prediction,
    Targets,
    sample_points,
    select_queries,
)

NO_OBJECT_WEIGHT = 0.1  # in the cross-entropy; every other class weighs 1
OVERSAMPLING = 3  # candidate points drawn for each point of the mask losses
UNCERTAIN_SHARE = 0.75  # of the points are the most uncertain candidates; the rest are uniform

Losses = dict[str, Tensor]  # the weighted terms, by name


def class_cross_entropy(logits: Tensor, labels: Tensor, matches: Tensor) -> Tensor:
    """Return the weighted cross-entropy summed over queries, (layers, frames). Unmatched queries are "no object".

    `logits` is (layers, frames, queries, classes + 1), `labels` (frames, instances), and `matches` (layers, frames,
    instances).
    """
    no_object = logits.shape[-1] - 1
    target_classes = torch.full(logits.shape[:-1], no_object, device=logits.device)
    layer, frame, slot = torch.nonzero(matches != NONE, as_tuple=True)
    target_classes[layer, frame, matches[layer, frame, slot]] = labels[frame, slot]
    weights = torch.where(target_classes == no_object, NO_OBJECT_WEIGHT, 1.0)
    cross_entropy = -logits.float().log_softmax(-1).gather(-1, target_classes[..., None])[..., 0]
    return (weights * cross_entropy).sum(-1)


def loss_divisors(target_counts: NDArray[np.int64], logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the class loss's divisor, the sum of its weights, and the mask losses', the number of matches.

    `target_counts` holds the number of targets of each set of queries in the whole batch. Its first axis is summed.
    """
    queries = logits.shape[-2]
    matched = torch.tensor(target_counts.clip(max=queries), dtype=torch.float32, device=logits.device)
    class_weights = matched + NO_OBJECT_WEIGHT * (queries - matched)
    return class_weights.sum(0), matched.sum(0).clamp(min=1)


def matched_masks(prediction: Prediction, matches: Tensor) -> Tensor:
    """Return the mask logits of each instance's query, (frames, instances, layers, H / 4, W / 4)."""
    embeddings = select_queries(prediction.embeddings, matches).permute(1, 2, 0, 3)
    masks = embeddings.flatten(1, 2) @ prediction.features.flatten(2)
    return masks.view(*embeddings.shape[:3], *prediction.features.shape[2:])


@torch.no_grad()
def _importance_sample(maps: Tensor, points: int) -> Tensor:
    """Return (n, 1, points, 2) random points on (n, h, w) mask logits, most of them where the logit is nearest 0."""
    uncertain_count = int(UNCERTAIN_SHARE * points)
    candidates = torch.rand(len(maps), 1, OVERSAMPLING * points, 2, device=maps.device)
    most_uncertain = sample_points(maps, candidates).abs().topk(uncertain_count, largest=False, sorted=False).indices
    uncertain = candidates.gather(2, most_uncertain[..., None].expand(-1, -1, -1, 2))
    uniform = torch.rand(len(maps), 1, points - uncertain_count, 2, device=maps.device)
    return torch.cat([uncertain, uniform], dim=2)


def point_losses(logits: Tensor, masks: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """Return the BCE and Dice losses, each (instances, layers), at `points` points that lie mostly near edges.

    `logits` is (instances, layers, h, w), and the true `masks` are (instances, H, W).
    """
    instances, layers = logits.shape[:2]
    maps = logits.flatten(0, 1)
    coordinates = _importance_sample(maps, points)
    truth = sample_points(masks, coordinates.view(instances, layers, points, 2))
    point_logits = sample_points(maps, coordinates).view(instances, layers, points)
    probabilities = point_logits.sigmoid()
    dice = 1 - (2 * (probabilities * truth).sum(-1) + 1) / (probabilities.sum(-1) + truth.sum(-1) + 1)
    bce = F.binary_cross_entropy_with_logits(point_logits, truth, reduction="none").mean(-1)
    return bce, dice


def mask2former_losses(
    prediction: Prediction,
    targets: Targets,
    matches: Tensor,
    points: int,
    target_counts: NDArray[np.int64],
    time_steps: int = 1,
) -> Losses:
    """Return these frames' part of the class, mask and Dice losses, each summed over layers.

    `matches` is (layers, frames, instances). `target_counts` holds the number of targets in each frame of the whole
    batch. Frame f belongs to time step f % time_steps, and each time step is normalised separately, as in GenVIS.
    """
    class_divisor, mask_divisor = loss_divisors(target_counts.reshape(-1, time_steps), prediction.logits)
    cross_entropy = class_cross_entropy(prediction.logits, targets.labels, matches)
    cross_entropy = torch.unflatten(cross_entropy, -1, (-1, time_steps)).sum(-2)  # (layers, time steps)
    frame, slot = torch.nonzero(matches[0] != NONE, as_tuple=True)
    bce, dice = point_losses(matched_masks(prediction, matches)[frame, slot], targets.masks[frame, slot], points)
    mask_scale = 1 / mask_divisor[frame % time_steps, None]
    return {
        "class": CLASS_WEIGHT * (cross_entropy / class_divisor).sum(),
        "mask": MASK_WEIGHT * (mask_scale * bce).sum(),
        "dice": DICE_WEIGHT * (mask_scale * dice).sum(),
    }
