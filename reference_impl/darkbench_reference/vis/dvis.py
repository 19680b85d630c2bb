"""DVIS++ (Zhang et al., 2023), stages 1 and 2: the contrastive segmenter and the referring tracker."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from darkbench_reference.vis.blocks import Mlp, TransformerDecoder
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.contrastive import (
    part_of_mean,
    reference_item_count,
    reference_losses,
    reid_item_count,
    reid_losses,
)
from darkbench_reference.vis.losses import Losses, mask2former_losses
from darkbench_reference.vis.matching import NONE, Prediction, clip_matches, select_queries
from darkbench_reference.vis.minvis import Clips, MinVis, VideoTracks, cosine_order
from darkbench_reference.vis.outline import instance_counts
from darkbench_reference.vis.pixel_decoder import PixelFeatures
from darkbench_reference.vis.tensors import without_autocast

CONTRAST_WEIGHT = 2.0
COSINE_WEIGHT = 3.0
# For this share of its training, a new stage is matched to the targets by the predictions of the stage before it.
GUIDED_SHARE = 0.5


class ContrastiveSegmenter(MinVis):
    """Stage 1: the segmenter with a re-identification head, which is trained contrastively."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(architecture, classes)
        self.sem_seg_head.predictor.add_module("reid_embed", Mlp(architecture.width, architecture.width))

    def matching_embeddings(self, states: Tensor) -> Tensor:
        """Return the (..., width) re-identification embeddings of query states, always in float32."""
        with without_autocast(states):
            result: Tensor = self.sem_seg_head.predictor.get_submodule("reid_embed")(self.normed(states.float()))
        return result

    def losses(self, clips: Clips, progress: float) -> Losses:
        """Return the segmenter's losses, and the contrastive and cosine losses of its last layer's embeddings."""
        segmented = self.segment(clips.images)
        # Unlike in MinVIS and GenVIS, a hidden instance stays a target, with an empty mask.
        losses, matches = self.segmenter_losses(segmented, clips, clips.targets, instance_counts(clips.batch))
        embeddings = self.matching_embeddings(segmented.states[-1])
        visible = clips.targets.visible().labels != NONE

        contrastive_losses = []
        cosine_losses = []
        length = clips.length
        for clip in zip(embeddings.split(length), matches[-1].split(length), visible.split(length), strict=True):
            clip_contrastive, clip_cosine = reid_losses(*clip)
            contrastive_losses += clip_contrastive
            cosine_losses += clip_cosine
        batch_items = sum(reid_item_count(outline.visible[:, : self.architecture.queries]) for outline in clips.batch)
        losses["contrast"] = CONTRAST_WEIGHT * part_of_mean(contrastive_losses, batch_items, embeddings)
        losses["cosine"] = COSINE_WEIGHT * part_of_mean(cosine_losses, batch_items, embeddings)
        return losses


class TrackerInput(NamedTuple):
    """The segmenter's queries, each joined with its re-identification embedding: (batch, queries, 2 * width)."""

    embeddings: Tensor  # after the decoder's norm; frames are aligned by these
    contents: Tensor  # before that norm; the tracker starts from these and attends to them


class TrackerOutput(NamedTuple):
    """The tracker's result for a batch of frames."""

    states: Tensor  # (layers, batch, queries, 2 * width), before the norm
    references: Tensor  # (batch, queries, 2 * width), projected from the previous frame's result
    order: Tensor  # (batch, queries): the segmenter's query that each of the tracker's started from


class ReferringTracker(TransformerDecoder):
    """A decoder that attends to a frame's queries with references, which come from its result on the frame before."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        width = 2 * architecture.width
        super().__init__(architecture.tracker_layers, width, architecture.heads, architecture.hidden)
        self.ref_proj = Mlp(width, width)
        self.class_embed = nn.Linear(2 * width, classes + 1)
        self.mask_embed = Mlp(width, architecture.width)
        self.mask_feature_proj = nn.Conv2d(architecture.width, architecture.width, 1)

    def track(self, frames: Iterable[TrackerInput], noise: float) -> Iterator[TrackerOutput]:
        """Yield the result for each frame of a batch of videos in turn.

        `noise` is the probability that a frame after the first starts from mixed queries instead of aligned ones.
        """
        previous_embeddings: Tensor | None = None
        previous_states: Tensor | None = None
        for frame in frames:
            if previous_embeddings is None:
                x, order = _initial_queries(frame.embeddings, frame, noise=0.0)
            else:
                x, order = _initial_queries(previous_embeddings, frame, noise)
            # The first frame has no earlier result to refer to, so each of its layers refers to its input.
            is_first = previous_states is None
            references = self.ref_proj(frame.contents if is_first else previous_states)
            states = []
            for index in range(self.depth):
                query = self.ref_proj(x) if is_first and index > 0 else references
                x = self.run_layer(index, x, query, frame.contents, frame.contents)
                states.append(x)
            previous_embeddings = select_queries(frame.embeddings, order)
            previous_states = x
            yield TrackerOutput(torch.stack(states), references, order)

    def heads(self, states: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class logits, (..., classes + 1), and the mask embeddings, (..., width), of the states."""
        normed = self.decoder_norm(states)
        logits = self.class_embed(torch.cat([references.expand_as(normed), normed], dim=-1))
        return logits, self.mask_embed(normed)


def _initial_queries(previous_embeddings: Tensor, frame: TrackerInput, noise: float) -> tuple[Tensor, Tensor]:
    """Return the tracker's input for one frame of each video, and the order of the segmenter's queries in it."""
    queries = []
    orders = []
    for previous, embeddings, contents in zip(previous_embeddings, frame.embeddings, frame.contents, strict=True):
        if noise and torch.rand(()) < noise:
            initial, order = _mix_at_random(contents)
        else:
            order = cosine_order(previous, embeddings)
            initial = contents[order]
        queries.append(initial)
        orders.append(order)
    return torch.stack(queries), torch.stack(orders)


def _mix_at_random(contents: Tensor) -> tuple[Tensor, Tensor]:
    """Return each query blended with a random other, and the index of whichever of the two weighs more."""
    # The queries are left unaligned, so that the tracker must rely on its references.
    others = torch.randperm(len(contents), device=contents.device)
    weights = torch.rand(len(contents), 1, device=contents.device)
    order = torch.arange(len(contents), device=contents.device).where(weights[:, 0] >= 0.5, others)
    return weights * contents + (1 - weights) * contents[others], order


class Dvis(ContrastiveSegmenter):
    """Stage 2, the online model: the referring tracker on a frozen segmenter."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(architecture, classes)
        self.tracker = ReferringTracker(architecture, classes)
        self.freeze_segmenter()

    def mask_features(self, pixels: PixelFeatures) -> Tensor:
        """Return the tracker's projection of the segmenter's mask features."""
        result: Tensor = self.tracker.mask_feature_proj(pixels.output)
        return result

    def tracker_input(self, states: Tensor) -> TrackerInput:
        """Return the tracker's input, in float32, for the segmenter's last (batch, queries, width) states."""
        reid = self.matching_embeddings(states).float()
        return TrackerInput(
            embeddings=torch.cat([self.normed(states).float(), reid], dim=-1),
            contents=torch.cat([states.float(), reid], dim=-1),
        )

    def track_clips(self, states: Tensor, clip_length: int, noise: float) -> TrackerOutput:
        """Return the tracker's result for the (frames, queries, width) states of clips. Its batch is those frames."""
        states_by_time = states.unflatten(0, (-1, clip_length)).unbind(1)
        outputs = list(self.tracker.track(map(self.tracker_input, states_by_time), noise))
        return TrackerOutput(
            states=torch.stack([output.states for output in outputs], dim=2).flatten(1, 2),
            references=torch.stack([output.references for output in outputs], dim=1).flatten(0, 1),
            order=torch.stack([output.order for output in outputs], dim=1).flatten(0, 1),
        )

    def track_video(self, states: Tensor) -> tuple[Tensor, VideoTracks]:
        """Return the tracker's last states, (frames, queries, 2 * width), and the tracks of one video."""
        tracker_states = states.new_empty(*states.shape[:2], 2 * self.architecture.width, dtype=torch.float32)
        embeddings = torch.empty_like(states, dtype=torch.float32)
        logit_sum = states.new_zeros((), dtype=torch.float32)
        frames = (self.tracker_input(frame[None]) for frame in states)
        for index, output in enumerate(self.tracker.track(frames, noise=0.0)):
            tracker_states[index] = output.states[-1, 0]
            logits, embeddings[index] = self.tracker.heads(tracker_states[index], output.references[0])
            logit_sum = logit_sum + logits.float()
        scores = (logit_sum / len(states)).softmax(-1)[:, :-1]
        return tracker_states, VideoTracks(scores, embeddings)

    def losses(self, clips: Clips, progress: float) -> Losses:
        """Return Mask2Former's losses on every layer of the tracker, and the contrastive loss of its references."""
        points = self.architecture.points
        segmented = self.segment(clips.images)
        tracked = self.track_clips(segmented.states[-1], clips.length, self.architecture.tracker_noise)
        logits, embeddings = self.tracker.heads(tracked.states, tracked.references)
        prediction = Prediction(logits, embeddings, self.mask_features(segmented.pixels))

        prediction_to_match = prediction
        if progress < GUIDED_SHARE:  # the segmenter's predictions, in the tracker's order, serve for all layers
            reordered = select_queries(segmented.states[-1], tracked.order)[None]
            prediction_to_match = Prediction(*self.frame_heads(reordered), segmented.pixels.output)
        matches = clip_matches(prediction_to_match, clips.targets, clips.length, points, reuse_absent=False)
        matches = matches.expand(self.tracker.depth, -1, -1)  # (layers, clips, instances)
        frame_matches = matches.repeat_interleave(clips.length, dim=1)
        counts = instance_counts(clips.batch).clip(max=self.architecture.queries)
        losses = mask2former_losses(prediction, clips.targets, frame_matches, points, counts)

        layer = max(self.tracker.depth - 2, 0)  # the authors use the matches of the last layer but one
        contrastive_losses = []
        for references, queries in zip(tracked.references.split(clips.length), matches[layer], strict=True):
            contrastive_losses += reference_losses(references, queries[queries != NONE])
        batch_items = reference_item_count(clips.length, int(counts[:, 0].sum()))
        losses["contrast"] = CONTRAST_WEIGHT * part_of_mean(contrastive_losses, batch_items, tracked.references)
        return losses

    def associate(self, states: Tensor) -> VideoTracks:
        """Return one track for each query of the tracker. Class logits are averaged over time."""
        _, tracks = self.track_video(states)
        return tracks
