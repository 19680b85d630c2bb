"""Mask2Former's bipartite matching of queries to instances, for all layers and frames at once."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.sampling import weighted_samples
from darkbench_reference.vis.tensors import to_tokens, without_autocast

# The weights of the three terms, in the matching cost and in the loss alike.
CLASS_WEIGHT = 2.0
MASK_WEIGHT = 5.0
DICE_WEIGHT = 5.0

NONE = -1  # the label of an empty slot, and the query of an unmatched one

Costs = NDArray[np.float32]
Matches = NDArray[np.int64]  # the query of each instance, or NONE


class Prediction(NamedTuple):
    """The output of every decoder layer. A mask's logits are the product of its embedding and the frame's features.

    Masks are not formed in advance, so only the points that are sampled and the queries that are matched cost time.
    """

    logits: Tensor  # (layers, frames, queries, classes + 1); the last class is "no object"
    embeddings: Tensor  # (layers, frames, queries, width)
    features: Tensor  # (frames, width, H / 4, W / 4)


class Targets(NamedTuple):
    """The ground truth of some frames."""

    labels: Tensor  # (frames, instances); NONE where the slot holds no target in that frame
    masks: Tensor  # (frames, instances, H, W), bool

    def visible(self) -> Targets:
        """Return these targets with the label NONE wherever a mask is empty."""
        has_pixels = self.masks.view(torch.uint8).flatten(2).amax(-1) > 0
        return Targets(self.labels.where(has_pixels, NONE), self.masks)


def sample_points(maps: Tensor, points: Tensor) -> Tensor:
    """Return the (n, a, b) values of (n, h, w) maps, read bilinearly at (n, a, b, 2) points with x and y in [0, 1]."""
    return F.grid_sample(maps[:, None].float(), 2 * points - 1, align_corners=False)[:, 0]


def _sample_features(features: Tensor, points: Tensor) -> Tensor:
    """Return (frames, channels, h, w) features at (frames, n, 2) points in [0, 1], as (frames, channels, n)."""
    height, width = features.shape[2:]
    positions = points * points.new_tensor([width, height]) - 0.5
    sampled = weighted_samples(
        to_tokens(features)[:, :, None],
        ((height, width),),
        positions[:, :, None, None, None],
        torch.ones(*points.shape[:2], 1, 1, 1, device=features.device),
    )
    return sampled[:, :, 0].mT


@torch.no_grad()
def match_costs(prediction: Prediction, targets: Targets, points: int, span: int = 1) -> Costs:
    """Return the cost of matching each query to each instance, (layers, frames / span, queries, instances).

    The cost is the weighted BCE plus Dice loss of the masks, minus the weighted probability of the true class. All
    masks of a frame are compared at the same random points. Each `span` consecutive frames count as one tall mask.
    """

    def sum_over_span(per_frame: Tensor) -> Tensor:
        return torch.unflatten(per_frame, 0, (-1, span)).sum(1)

    with without_autocast(prediction.features):
        coordinates = torch.rand(len(prediction.features), points, 2, device=prediction.features.device)
        features = _sample_features(prediction.features, coordinates)
        frame, slot = torch.nonzero(targets.labels != NONE, as_tuple=True)
        truth = coordinates.new_zeros(*targets.labels.shape, points)  # (frames, instances, points)
        truth[frame, slot] = sample_points(targets.masks[frame, slot], coordinates[frame, None])[:, 0]
        labels = targets.labels.clamp(min=0)[:, None].expand(-1, prediction.logits.shape[2], -1)

        layer_costs = []
        for logits, embeddings in zip(prediction.logits.float(), prediction.embeddings.float(), strict=True):
            mask_logits = embeddings @ features  # (frames, queries, points)
            probabilities = mask_logits.sigmoid()
            # BCE(x, y) = softplus(x) - x y, which gives every pair's from one matrix product.
            frame_bce = F.softplus(mask_logits).mean(-1, keepdim=True) - mask_logits @ truth.mT / points
            bce = sum_over_span(frame_bce) / span
            areas = sum_over_span(probabilities.sum(-1, keepdim=True) + truth.sum(-1)[:, None])
            dice = 1 - (2 * sum_over_span(probabilities @ truth.mT) + 1) / (areas + 1)
            class_probability = sum_over_span(logits.softmax(-1).gather(-1, labels)) / span
            layer_costs.append(MASK_WEIGHT * bce + DICE_WEIGHT * dice - CLASS_WEIGHT * class_probability)
    costs = torch.stack(layer_costs).cpu().numpy()
    if not np.isfinite(costs).all():
        raise FloatingPointError("the matching costs are not finite")
    return costs


def hungarian_matches(prediction: Prediction, targets: Targets, points: int, span: int = 1) -> Tensor:
    """Return each instance's query, or NONE, as (layers, frames / span, instances).

    Each layer is matched separately, and so is each run of `span` frames.
    """
    costs = match_costs(prediction, targets, points, span)
    layers, runs, _, instances = costs.shape
    matches = np.full((layers, runs, instances), NONE)
    for run, has_target in enumerate((targets.labels[::span] != NONE).cpu().numpy()):
        slots = np.flatnonzero(has_target)
        for layer in range(layers):
            queries, columns = linear_sum_assignment(costs[layer, run][:, slots])
            matches[layer, run, slots[columns]] = queries
    return torch.from_numpy(matches).to(targets.labels.device)


def match_on_arrival(costs: Costs, visible: NDArray[np.bool_], *, reuse_absent: bool) -> Matches:
    """Return the query of each instance of one clip, matched once, in its first visible frame, among the free queries.

    `costs` is (frames, queries, instances) and `visible` is (frames, instances). With `reuse_absent`, the query of an
    instance that is not visible in a frame counts as free in that frame.
    """
    matches = np.full(costs.shape[2], NONE)
    for frame_costs, is_visible in zip(costs, visible, strict=True):
        new_instances = np.flatnonzero(is_visible & (matches == NONE))
        if new_instances.size:
            taken_queries = matches[is_visible] if reuse_absent else matches
            free_queries = np.setdiff1d(np.arange(costs.shape[1]), taken_queries)
            rows, columns = linear_sum_assignment(frame_costs[np.ix_(free_queries, new_instances)])
            matches[new_instances[columns]] = free_queries[rows]
    return matches


def clip_matches(
    prediction: Prediction, targets: Targets, clip_length: int, points: int, *, reuse_absent: bool
) -> Tensor:
    """Return `match_on_arrival` of every layer and clip, (layers, clips, instances)."""
    costs = match_costs(prediction, targets, points)
    visible = (targets.visible().labels != NONE).cpu().numpy()
    layers, frames, _, instances = costs.shape
    matches = np.full((layers, frames // clip_length, instances), NONE)
    for layer, clip in np.ndindex(matches.shape[:2]):
        in_clip = slice(clip * clip_length, (clip + 1) * clip_length)
        matches[layer, clip] = match_on_arrival(costs[layer, in_clip], visible[in_clip], reuse_absent=reuse_absent)
    return torch.from_numpy(matches).to(targets.labels.device)


def select_queries(per_query: Tensor, indices: Tensor) -> Tensor:
    """Return the rows of (..., queries, width) at (..., n) indices, as (..., n, width). NONE selects query 0."""
    return torch.take_along_dim(per_query, indices.clamp(min=0)[..., None], dim=-2)
