"""The contrastive losses of DVIS++'s three stages. An item is an anchor with positives and negatives."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reference_impl.vis.losses import NONE, of_matches

_NEVER = -1e4  # a logit whose exponential vanishes, and which keeps gradients finite


def contrast(positives: Tensor, negatives: Tensor) -> Tensor:
    """log(1 + sum over p and n of exp(n - p)) for each item, from dot products along the last axis."""
    return F.softplus(negatives.float().logsumexp(-1) + (-positives.float()).logsumexp(-1))


def mean_or_zero(items: list[Tensor], anchor: Tensor) -> Tensor:
    """The mean of all items. Without any, a zero that still reaches the weights behind `anchor`."""
    values = torch.cat([anchor.flatten()[:0].float(), *(item.flatten() for item in items)])
    return values.sum() / max(len(values), 1)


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
            dots, cosines = others @ anchor, F.cosine_similarity(anchor[None], others)
            contrasts.append(contrast(dots[:1], dots[1:]))
            cosine_errors.append(((cosines[0] - 1) ** 2 + cosines[1:].square().sum()) / len(others))
    return contrasts, cosine_errors


def reference_items(references: Tensor, owners: Tensor) -> list[Tensor]:
    """Stage 2 on one clip: a matched query's reference against the frames before and after."""
    own = F.one_hot(owners, references.shape[1]).bool()
    items = []
    for anchors, others in ((references[1:], references[:-1]), (references[1:-1], references[2:])):
        dots = (anchors[:, owners] @ others.mT).float()
        items.append(contrast((dots * own).sum(-1, keepdim=True), dots.masked_fill(own, _NEVER)))
    return items


class ClassBank:
    """Stage 3's memory of recent embeddings of each class, which serve as hard negatives."""

    KEPT = 20

    def __init__(self) -> None:
        self.entries: dict[int, Tensor] = {}

    def items(self, queries: Tensor, owners: Tensor, labels: Tensor) -> list[Tensor]:
        """Stage 3 on one clip of (frames, queries, width). The clip's instances then join the bank."""
        tracks = of_matches(queries, owners[None]).float()
        own = F.one_hot(owners, queries.shape[1]).bool()
        positives = torch.einsum("tnc,snc->tns", tracks, tracks)
        items = [contrast(positives, (tracks @ queries.float().mT).float().masked_fill(own, _NEVER))]
        for index, label in enumerate(labels.tolist()):
            if label in self.entries:
                items.append(contrast(positives[:, index], tracks[:, index] @ self.entries[label].T))
        for track, label in zip(tracks.detach().unbind(1), labels.tolist(), strict=True):
            pool = torch.cat([self.entries.get(label, track[:0]), track])
            self.entries[label] = pool[torch.randperm(len(pool))[: self.KEPT]]
        return items
