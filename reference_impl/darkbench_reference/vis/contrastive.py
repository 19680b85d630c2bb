"""The contrastive losses of DVIS++'s three stages. An item is an anchor with positives and negatives."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.vis.blocks import dot_products
from darkbench_reference.vis.losses import NONE, of_matches

_NEVER = -1e4  # a logit whose exponential vanishes, and which keeps gradients finite


def contrast(positives: Tensor, negatives: Tensor) -> Tensor:
    """log(1 + sum over p and n of exp(n - p)) for each item, from dot products along the last axis."""
    return F.softplus(negatives.float().logsumexp(-1) + (-positives.float()).logsumexp(-1))


def part_of_mean(items: list[Tensor], count: int, anchor: Tensor) -> Tensor:
    """Return these items' part of a mean over `count`. With none, it is a zero that still reaches `anchor`."""
    values = torch.cat([anchor.flatten()[:0].float(), *(item.flatten() for item in items)])
    return values.sum() / max(count, 1)


def reid_item_count(visible: NDArray[np.bool_]) -> int:
    """Count the items that `reid_items` makes of (frames, instances) sightings."""
    seen_twice = visible.sum(0) > 1
    return int(visible[1:, seen_twice].sum())


def reference_item_count(frames: int, instances: int) -> int:
    """Count the items that `reference_items` makes of some instances, each in a clip of this length."""
    return instances * (frames - 1 + max(frames - 2, 0))


def reid_items(embeddings: Tensor, matches: Tensor, visible: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Stage 1 on one clip of (frames, queries, width): each item's contrast and its cosine error."""
    contrasts, cosine_errors = [], []
    for owners, seen in zip(matches.T.tolist(), (visible & (matches != NONE)).T.tolist(), strict=True):
        sightings = [frame for frame, is_seen in enumerate(seen) if is_seen]
        track = embeddings[sightings, [owners[frame] for frame in sightings]].float()
        for number, frame in enumerate(sightings):
            anchor, positive = track[number], None
            if number == 0:
                running = anchor
                positive = track[1] if len(track) > 1 else None
            else:
                positive = running if torch.rand(()) < 0.5 else track[number - 1]
                rate = F.cosine_similarity(anchor[None], track[:number]).mean().clamp(min=0)
                running = (1 - rate) * running + rate * anchor
            if frame == 0 or positive is None:
                continue
            negatives = embeddings[frame - 1].float()
            if seen[frame - 1]:
                negatives = torch.cat([negatives[: owners[frame - 1]], negatives[owners[frame - 1] + 1 :]])
            others = torch.cat([positive[None], negatives])
            dots = dot_products(anchor[None], others)[0]
            cosines = F.cosine_similarity(anchor[None], others)
            contrasts.append(contrast(dots[:1], dots[1:]))
            cosine_errors.append(((cosines[0] - 1) ** 2 + cosines[1:].square().sum()) / len(others))
    return contrasts, cosine_errors


def reference_items(references: Tensor, owners: Tensor) -> list[Tensor]:
    """Stage 2 on one clip: a matched query's reference against the frames before and after."""
    is_same = F.one_hot(owners, references.shape[1]).bool()
    items = []
    for anchors, others in ((references[1:], references[:-1]), (references[1:-1], references[2:])):
        dots = dot_products(anchors[:, owners], others)
        items.append(contrast((dots * is_same).sum(-1, keepdim=True), dots.masked_fill(is_same, _NEVER)))
    return items


class ClassBank:
    """Stage 3's memory of recent embeddings of each class, which serve as hard negatives.

    It changes only between steps, so that no clip's loss depends on which clips its process saw before it.
    """

    KEPT = 20

    def __init__(self) -> None:
        self.entries: dict[int, Tensor] = {}
        self.waiting: list[tuple[int, Tensor]] = []  # this step's labels and (frames, width) tracks

    def item_count(self, frames: int, labels: NDArray[np.int64]) -> int:
        """Count the items that `items` makes of a clip with these instances."""
        return frames * (len(labels) + sum(label in self.entries for label in labels.tolist()))

    def items(self, queries: Tensor, owners: Tensor, labels: Tensor) -> list[Tensor]:
        """Stage 3 on one clip of (frames, queries, width). The clip's instances then wait to join the bank."""
        tracks = of_matches(queries, owners[None]).float()
        by_instance = tracks.transpose(0, 1)
        is_same = F.one_hot(owners, queries.shape[1]).bool()
        positives = dot_products(by_instance, by_instance)
        items = [contrast(positives.transpose(0, 1), dot_products(tracks, queries).masked_fill(is_same, _NEVER))]
        for label, track, track_positives in zip(labels.tolist(), by_instance, positives, strict=True):
            if label in self.entries:
                items.append(contrast(track_positives, dot_products(track, self.entries[label].to(track.device))))
            self.waiting.append((label, track.detach().cpu()))
        return items

    def admit(self, tracks: Iterable[tuple[int, Tensor]]) -> None:
        """Add the tracks that waited in every process, and keep a random few embeddings of each class."""
        for label, track in tracks:
            pool = torch.cat([self.entries.get(label, track[:0]).cpu(), track])
            self.entries[label] = pool[torch.randperm(len(pool))[: self.KEPT]]
        self.waiting = []
