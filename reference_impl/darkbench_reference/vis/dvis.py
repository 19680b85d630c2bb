"""DVIS++ (Zhang et al., 2023), stages 1 and 2: the contrastive segmenter and the referring tracker."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from darkbench_reference.vis.blocks import Decoder, Mlp, without_autocast
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.contrastive import (
    part_of_mean,
    reference_item_count,
    reference_items,
    reid_item_count,
    reid_items,
)
from darkbench_reference.vis.losses import (
    NONE,
    Losses,
    Prediction,
    match_costs,
    match_on_arrival,
    of_matches,
    set_losses,
)
from darkbench_reference.vis.minvis import Association, Clips, MinVis, cosine_order
from darkbench_reference.vis.outline import instance_counts
from darkbench_reference.vis.pixel_decoder import Pixels

CONTRAST_WEIGHT, COSINE_WEIGHT = 2.0, 3.0


class ContrastiveSegmenter(MinVis):
    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__(size, classes)
        self.sem_seg_head.predictor.add_module("reid_embed", Mlp(size.width, size.width))

    def identity(self, states: Tensor) -> Tensor:
        with without_autocast(states):
            result: Tensor = self.sem_seg_head.predictor.get_submodule("reid_embed")(self.normed(states.float()))
        return result

    def losses(self, clips: Clips, progress: float) -> Losses:
        segmented = self.segment(clips.images)
        # Unlike in MinVIS and GenVIS, a hidden instance stays a target, with an empty mask.
        losses, matches = self.segmenter_losses(segmented, clips, clips.targets, instance_counts(clips.batch))
        embeddings, visible = self.identity(segmented.states[-1]), clips.targets.visible().labels != NONE
        per_clip = zip(*(x.split(clips.length) for x in (embeddings, matches[-1], visible)), strict=True)
        items = [reid_items(*clip) for clip in per_clip]
        contrasts, cosine_errors = ([item for clip in items for item in clip[kind]] for kind in (0, 1))
        count = sum(reid_item_count(clip.visible[:, : self.size.queries]) for clip in clips.batch)
        losses["contrast"] = CONTRAST_WEIGHT * part_of_mean(contrasts, count, embeddings)
        losses["cosine"] = COSINE_WEIGHT * part_of_mean(cosine_errors, count, embeddings)
        return losses


class Tracked(NamedTuple):
    """One frame of several videos."""

    outputs: Tensor  # (layers, videos, queries, 2 width), before the norm
    references: Tensor  # (videos, queries, 2 width)
    order: Tensor  # (videos, queries): the segmenter's query behind each slot


class ReferringTracker(Decoder):
    def __init__(self, size: Architecture, classes: int) -> None:
        width = 2 * size.width
        super().__init__(size.tracker_layers, width, size.heads, size.hidden)
        self.ref_proj = Mlp(width, width)
        self.class_embed, self.mask_embed = nn.Linear(2 * width, classes + 1), Mlp(width, size.width)
        self.mask_feature_proj = nn.Conv2d(size.width, size.width, 1)

    def follow(self, frames: Iterable[tuple[Tensor, Tensor]], noise: float) -> Iterator[Tracked]:
        """Each frame gives the vectors to match by and the vectors to refine, both (videos, Q, 2 width)."""
        stored: Tensor | None = None
        last: Tensor | None = None
        for identities, contents in frames:
            previous = identities if stored is None else stored
            chance = 0.0 if last is None else noise
            pairs = [
                _noised(content) if chance and torch.rand(()) < chance else _aligned(before, now, content)
                for before, now, content in zip(previous, identities, contents, strict=True)
            ]
            starts, orders = zip(*pairs, strict=True)
            x, order = torch.stack(starts), torch.stack(orders)
            references, outputs = self.ref_proj(contents if last is None else last), []
            for index in range(self.depth):
                query = self.ref_proj(x) if last is None and index > 0 else references
                x = self.layer(index, x, query, contents, contents)
                outputs.append(x)
            stored, last = of_matches(identities, order), x
            yield Tracked(torch.stack(outputs), references, order)

    def heads(self, outputs: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.decoder_norm(outputs)
        return self.class_embed(torch.cat([references.expand_as(normed), normed], dim=-1)), self.mask_embed(normed)


def _aligned(previous: Tensor, identities: Tensor, contents: Tensor) -> tuple[Tensor, Tensor]:
    order = cosine_order(previous, identities)
    return contents[order], order


def _noised(contents: Tensor) -> tuple[Tensor, Tensor]:
    """Blend each query with a random other, in the raw order, so that the tracker must trust its reference."""
    others = torch.randperm(len(contents), device=contents.device)
    weights = torch.rand(len(contents), 1, device=contents.device)
    order = torch.arange(len(contents), device=contents.device).where(weights[:, 0] >= 0.5, others)
    return weights * contents + (1 - weights) * contents[others], order


class Dvis(ContrastiveSegmenter):
    """The online model. Its segmenter is frozen."""

    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__(size, classes)
        self.tracker = ReferringTracker(size, classes)
        self.freeze_segmenter()

    def mask_features(self, pixels: Pixels) -> Tensor:
        result: Tensor = self.tracker.mask_feature_proj(pixels.output)
        return result

    def tracker_inputs(self, states: Tensor) -> tuple[Tensor, Tensor]:
        reid = self.identity(states).float()
        return torch.cat([self.normed(states).float(), reid], dim=-1), torch.cat([states.float(), reid], dim=-1)

    def track_clips(self, states: Tensor, length: int, noise: float) -> Tracked:
        """Track clips whose frames lie end to end; the result has frames in place of videos."""
        frames = map(self.tracker_inputs, states.unflatten(0, (-1, length)).unbind(1))
        outputs, references, order = zip(*self.tracker.follow(frames, noise), strict=True)
        return Tracked(
            torch.stack(outputs, dim=2).flatten(1, 2),
            torch.stack(references, dim=1).flatten(0, 1),
            torch.stack(order, dim=1).flatten(0, 1),
        )

    def track_video(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One video's last-layer outputs, class scores and mask embeddings."""
        outputs = states.new_empty(*states.shape[:2], 2 * self.size.width, dtype=torch.float32)
        embeddings, total = (torch.empty_like(states, dtype=torch.float32), states.new_zeros((), dtype=torch.float32))
        frames = (self.tracker_inputs(frame[None]) for frame in states)
        for index, tracked in enumerate(self.tracker.follow(frames, noise=0.0)):
            outputs[index] = tracked.outputs[-1, 0]
            logits, embeddings[index] = self.tracker.heads(outputs[index], tracked.references[0])
            total = total + logits.float()
        return outputs, (total / len(states)).softmax(-1)[:, :-1], embeddings

    def losses(self, clips: Clips, progress: float) -> Losses:
        segmented, length, points = self.segment(clips.images), clips.length, self.size.points
        tracked = self.track_clips(segmented.states[-1], length, self.size.tracker_noise)
        prediction = Prediction(
            *self.tracker.heads(tracked.outputs, tracked.references), self.mask_features(segmented.pixels)
        )
        guide = prediction
        if progress < 0.5:  # until the tracker can be trusted, the segmenter decides who owns which query
            reordered = of_matches(segmented.states[-1], tracked.order)[None]
            guide = Prediction(*self.frame_heads(reordered), segmented.pixels.output)
        costs = match_costs(guide, clips.targets, points)
        visible = (clips.targets.visible().labels != NONE).unflatten(0, (-1, length)).cpu().numpy()
        owners = np.array(
            [
                [
                    match_on_arrival(*clip, reuse_absent=False)
                    for clip in zip(np.split(layer, len(visible)), visible, strict=True)
                ]
                for layer in costs
            ]
        )
        per_clip = torch.from_numpy(owners).to(clips.images.device).expand(self.tracker.depth, -1, -1)
        counts = instance_counts(clips.batch).clip(max=self.size.queries)
        losses = set_losses(prediction, clips.targets, per_clip.repeat_interleave(length, dim=1), points, counts)
        # The authors take the last layer but one here.
        pairs = zip(tracked.references.split(length), per_clip[max(self.tracker.depth - 2, 0)], strict=True)
        items = [item for references, slots in pairs for item in reference_items(references, slots[slots != NONE])]
        count = reference_item_count(length, int(counts[:, 0].sum()))
        return losses | {"contrast": CONTRAST_WEIGHT * part_of_mean(items, count, tracked.references)}

    def associate(self, states: Tensor) -> Association:
        return Association(*self.track_video(states)[1:])
