"""MinVIS (Huang et al., NeurIPS 2022): a per-frame Mask2Former, tracked by matching its queries between frames.

GenVIS and DVIS++ extend this class. Any of them may carry the ELVIS enhancement head.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.vis.backbones import build_backbone
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.losses import Losses, mask2former_losses
from darkbench_reference.vis.matching import Prediction, Targets, hungarian_matches
from darkbench_reference.vis.outline import ClipOutline, visible_counts
from darkbench_reference.vis.pixel_decoder import PixelDecoder, PixelFeatures
from darkbench_reference.vis.query_decoder import QueryDecoder
from darkbench_reference.vis.tensors import dot_products


class Clips(NamedTuple):
    """Some clips of a training batch, with their frames concatenated, normalised and padded.

    A model's `losses` are these clips' part of the loss of the whole batch, so the parts add up to it.
    """

    images: Tensor  # (frames, 3, H, W)
    clean: Tensor  # the same frames before darkening: the target of the ELVIS head
    targets: Targets  # an instance keeps its slot and its label throughout its clip
    length: int  # frames in each clip
    batch: Sequence[ClipOutline]  # every clip of the batch, these among them


class SegmenterOutput(NamedTuple):
    """What the per-frame segmenter computes before its class and mask heads."""

    maps: list[Tensor]  # the backbone's, at strides 4, 8, 16 and 32
    pixels: PixelFeatures
    states: Tensor  # the queries before the decoder's norm: (layers + 1, frames, queries, width)


class VideoTracks(NamedTuple):
    """A tracker's result for a whole video."""

    scores: Tensor  # (tracks, classes)
    embeddings: Tensor  # (frames, tracks, width), to multiply with `mask_features`


class _SegmentationHead(nn.Module):
    """Holds the decoders under the names that they have in the authors' checkpoints."""

    def __init__(self, architecture: Architecture, channels: list[int], classes: int) -> None:
        super().__init__()
        self.pixel_decoder = PixelDecoder(architecture, channels, architecture.encoder_layers, architecture.width)
        self.predictor = QueryDecoder(architecture, classes)
        self.enhancer: PixelDecoder | None = None


class MinVis(nn.Module):
    """The segmenter, which is the backbone and the two decoders, and MinVIS's tracking, which has no weights."""

    rescores_by_mask = False  # whether a track's score is multiplied by the mean probability within its masks

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone, self.channels = build_backbone(architecture)
        self.sem_seg_head = _SegmentationHead(architecture, self.channels, classes)

    def add_enhancement_head(self) -> None:
        """Add a second pixel decoder that learns to restore the clean frames (ELVIS, Sec. 3.3.1)."""
        # It is added after construction, so that all other weights start as they do without it.
        layers = self.architecture.enhancer_layers
        self.sem_seg_head.enhancer = PixelDecoder(self.architecture, self.channels, layers, outputs=3)

    def freeze_segmenter(self) -> None:
        """Stop the backbone and the decoders from training."""
        self.backbone.requires_grad_(False)
        self.sem_seg_head.requires_grad_(False)

    @property
    def segmenter_is_frozen(self) -> bool:
        """Return whether `freeze_segmenter` was called."""
        return not self.sem_seg_head.predictor.class_embed.weight.requires_grad

    def train(self, mode: bool = True) -> MinVis:
        """Set the training mode and return the model. A frozen segmenter's backbone stays in evaluation mode."""
        super().train(mode)
        self.backbone.train(mode and not self.segmenter_is_frozen)
        return self

    def segment(self, images: Tensor) -> SegmenterOutput:
        """Return the segmenter's features and queries for (frames, 3, H, W) images, each taken independently."""
        maps = self.backbone(images)
        pixels = self.sem_seg_head.pixel_decoder(maps)
        return SegmenterOutput(maps, pixels, self.sem_seg_head.predictor(pixels))

    def normed(self, states: Tensor) -> Tensor:
        """Return (..., width) query states after the query decoder's layer norm."""
        result: Tensor = self.sem_seg_head.predictor.decoder_norm(states)
        return result

    def frame_heads(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the segmenter's class logits, (..., classes + 1), and mask embeddings, (..., width)."""
        predictor = self.sem_seg_head.predictor
        queries = self.normed(states)
        return predictor.class_embed(queries), predictor.mask_embed(queries)

    def segmenter_losses(
        self, segmented: SegmenterOutput, clips: Clips, targets: Targets, target_counts: NDArray[np.int64]
    ) -> tuple[Losses, Tensor]:
        """Return the losses of the segmenter and any ELVIS head, and the (layers + 1, frames, instances) matches.

        `target_counts` holds the number of targets in each frame of the whole batch. A frozen segmenter has no losses.
        """
        points = self.architecture.points
        logits, embeddings = self.frame_heads(segmented.states)
        prediction = Prediction(logits, embeddings, segmented.pixels.output)
        matches = hungarian_matches(prediction, targets, points)
        if self.segmenter_is_frozen:
            return {}, matches
        losses = mask2former_losses(prediction, targets, matches, points, target_counts)
        if self.sem_seg_head.enhancer is not None:
            restored = self.sem_seg_head.enhancer(segmented.maps).output
            restored = F.interpolate(restored, clips.clean.shape[2:], mode="bilinear")
            share_of_batch = len(clips.images) / target_counts.size
            losses["enhancement"] = F.l1_loss(restored, clips.clean) * share_of_batch
        return losses, matches

    def losses(self, clips: Clips, progress: float) -> Losses:
        """Return the weighted terms of the training loss. `progress` runs from 0 to 1; only DVIS++ uses it."""
        segmented = self.segment(clips.images)
        losses, _ = self.segmenter_losses(segmented, clips, clips.targets.visible(), visible_counts(clips.batch))
        return losses

    def mask_features(self, pixels: PixelFeatures) -> Tensor:
        """Return the (frames, width, H / 4, W / 4) features that this model's mask embeddings are multiplied with."""
        return pixels.output

    def matching_embeddings(self, states: Tensor) -> Tensor:
        """Return the (..., width) vectors by which the queries of neighbouring frames are matched."""
        return self.normed(states)

    def associate(self, states: Tensor) -> VideoTracks:
        """Return one video's tracks, from the last layer's (frames, queries, width) states.

        Each frame's queries are reordered to continue those of the frame before. Class logits are averaged over time.
        """
        previous = self.matching_embeddings(states[0])
        aligned = states.clone()
        for frame in range(1, len(states)):
            current = self.matching_embeddings(states[frame])
            order = cosine_order(previous, current)
            previous = current[order]
            aligned[frame] = states[frame, order]
        logits, embeddings = self.frame_heads(aligned)
        return VideoTracks(logits.float().mean(0).softmax(-1)[:, :-1], embeddings)


def cosine_order(previous: Tensor, current: Tensor) -> Tensor:
    """Return the order of the current (queries, width) vectors with the greatest total cosine to the previous ones."""
    cosines = dot_products(F.normalize(previous.float(), dim=-1), F.normalize(current.float(), dim=-1))
    similarity = cosines.detach().cpu().numpy()
    if not np.isfinite(similarity).all():
        raise FloatingPointError("the similarities of the queries are not finite")
    _, order = linear_sum_assignment(similarity, maximize=True)
    return torch.from_numpy(order).to(current.device)
