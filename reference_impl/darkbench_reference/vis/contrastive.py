"""The contrastive losses of DVIS++'s three training stages.

Each is a mean over contrastive items. An item is an anchor embedding with its positives and its negatives.
"""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.vis.matching import NONE, select_queries
from darkbench_reference.vis.tensors import dot_products

_MASKED_LOGIT = -1e4  # its exponential vanishes, and unlike -inf it keeps gradients finite


def contrastive_loss(positives: Tensor, negatives: Tensor) -> Tensor:
    """Return log(1 + sum over p and n of exp(n - p)) of each item. The last axes hold its anchor's dot products."""
    return F.softplus(negatives.float().logsumexp(-1) + (-positives.float()).logsumexp(-1))


def part_of_mean(item_losses: list[Tensor], batch_items: int, embeddings: Tensor) -> Tensor:
    """Return these items' part of the mean over all `batch_items` items of the batch.

    With no items, the result is a zero whose gradient still reaches `embeddings`.
    """
    empty = embeddings.flatten()[:0].float()
    values = torch.cat([empty, *(loss.flatten() for loss in item_losses)])
    return values.sum() / max(batch_items, 1)


def reid_item_count(visible: NDArray[np.bool_]) -> int:
    """Return the number of items that `reid_losses` makes of a clip with this (frames, instances) visibility."""
    seen_twice = visible.sum(0) > 1
    return int(visible[1:, seen_twice].sum())


def reid_losses(embeddings: Tensor, matches: Tensor, visible: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Return the contrastive loss and the cosine loss of each item of one clip in stage 1, the segmenter.

    `embeddings` is (frames, queries, width); `matches` and `visible` are (frames, instances). An anchor is a visible
    instance's embedding in any frame but the first. Its positive is, at random, the instance's running average or its
    previous embedding; if there is none, it is its next. Its negatives are the previous frame's other queries.
    """
    contrastive_losses = []
    cosine_losses = []
    usable = visible & (matches != NONE)
    for query_in_frame, seen_in_frame in zip(matches.T.tolist(), usable.T.tolist(), strict=True):
        frames = [frame for frame, is_seen in enumerate(seen_in_frame) if is_seen]
        track = embeddings[frames, [query_in_frame[frame] for frame in frames]].float()
        for index, frame in enumerate(frames):
            anchor = track[index]
            if index == 0:
                running_average = anchor
                positive = track[1] if len(track) > 1 else None
            else:
                positive = running_average if torch.rand(()) < 0.5 else track[index - 1]
                rate = F.cosine_similarity(anchor[None], track[:index]).mean().clamp(min=0)
                running_average = (1 - rate) * running_average + rate * anchor
            if frame == 0 or positive is None:
                continue
            negatives = embeddings[frame - 1].float()
            if seen_in_frame[frame - 1]:
                previous_query = query_in_frame[frame - 1]
                negatives = torch.cat([negatives[:previous_query], negatives[previous_query + 1 :]])
            candidates = torch.cat([positive[None], negatives])
            dots = dot_products(anchor[None], candidates)[0]
            cosines = F.cosine_similarity(anchor[None], candidates)
            contrastive_losses.append(contrastive_loss(dots[:1], dots[1:]))
            # The mean squared error of the cosines, from 1 for the positive and from 0 for the negatives.
            cosine_losses.append(((cosines[0] - 1) ** 2 + cosines[1:].square().sum()) / len(candidates))
    return contrastive_losses, cosine_losses


def reference_item_count(frames: int, instances: int) -> int:
    """Return the number of items that `reference_losses` makes of some instances, each in a clip of this length."""
    return instances * (frames - 1 + max(frames - 2, 0))


def reference_losses(references: Tensor, matched_queries: Tensor) -> list[Tensor]:
    """Return the contrastive losses of one clip in stage 2, the tracker, from (frames, queries, width) references.

    An anchor is a matched query's reference in any frame but the first. It makes one item with the frame before and
    one with the frame after: there the same query is the positive, and the other queries are the negatives.
    """
    is_same_query = F.one_hot(matched_queries, references.shape[1]).bool()
    with_previous = (references[1:], references[:-1])
    with_next = (references[1:-1], references[2:])
    losses = []
    for anchors, neighbours in (with_previous, with_next):
        dots = dot_products(anchors[:, matched_queries], neighbours)  # (frames, instances, queries)
        positives = (dots * is_same_query).sum(-1, keepdim=True)
        losses.append(contrastive_loss(positives, dots.masked_fill(is_same_query, _MASKED_LOGIT)))
    return losses


class ClassBank:
    """The memory of stage 3, the refiner: recent embeddings of each class, which serve as hard negatives.

    It changes only between steps, so that no clip's loss depends on which clips its process saw before it.
    """

    CAPACITY = 20  # embeddings of each class

    def __init__(self) -> None:
        self.entries: dict[int, Tensor] = {}  # (embeddings, width), by label
        self.pending: list[tuple[int, Tensor]] = []  # this step's labels and (frames, width) tracks

    def item_count(self, frames: int, labels: NDArray[np.int64]) -> int:
        """Return the number of items that `losses` makes of a clip whose instances have these labels."""
        return frames * (len(labels) + sum(label in self.entries for label in labels.tolist()))

    def losses(self, queries: Tensor, matched_queries: Tensor, labels: Tensor) -> list[Tensor]:
        """Return the contrastive losses of one clip of (frames, queries, width), and add its tracks to `pending`.

        An anchor is a matched query in one frame, and its positives are that query in all frames. One item's negatives
        are the frame's other queries. A second item's are the bank's embeddings of the same class, if there are any.
        """
        anchors = select_queries(queries, matched_queries[None]).float()  # (frames, instances, width)
        tracks = anchors.transpose(0, 1)
        is_same_query = F.one_hot(matched_queries, queries.shape[1]).bool()
        positives = dot_products(tracks, tracks)  # (instances, frames, frames)
        positives_by_frame = positives.transpose(0, 1)
        other_queries = dot_products(anchors, queries).masked_fill(is_same_query, _MASKED_LOGIT)
        losses = [contrastive_loss(positives_by_frame, other_queries)]
        for label, track, track_positives in zip(labels.tolist(), tracks, positives, strict=True):
            if label in self.entries:
                same_class = dot_products(track, self.entries[label].to(track.device))
                losses.append(contrastive_loss(track_positives, same_class))
            self.pending.append((label, track.detach().cpu()))
        return losses

    def update(self, tracks: Iterable[tuple[int, Tensor]]) -> None:
        """Add the pending tracks of all processes, and keep at most CAPACITY random embeddings of each class."""
        for label, track in tracks:
            pool = torch.cat([self.entries.get(label, track[:0]).cpu(), track])
            self.entries[label] = pool[torch.randperm(len(pool))[: self.CAPACITY]]
        self.pending = []
