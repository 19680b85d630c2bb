"""MinVIS (Huang et al., NeurIPS 2022): the per-frame segmenter, tracked by matching its queries.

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
from darkbench_reference.vis.blocks import dot_products
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.losses import Losses, Prediction, Targets, best_matches, set_losses
from darkbench_reference.vis.outline import ClipOutline, visible_counts
from darkbench_reference.vis.pixel_decoder import PixelDecoder, Pixels
from darkbench_reference.vis.query_decoder import QueryDecoder


class Clips(NamedTuple):
    """Some clips of a training batch: their frames end to end, normalised and padded.

    A model's `losses` are these clips' part of the loss of the whole batch, so the parts add up to it.
    """

    images: Tensor
    clean: Tensor
    targets: Targets  # an instance keeps its slot and its label through its clip
    length: int  # frames in each clip
    batch: Sequence[ClipOutline]  # every clip of the batch, these among them


class Segmented(NamedTuple):
    maps: list[Tensor]  # from the backbone
    pixels: Pixels
    states: Tensor  # (layers + 1, frames, queries, width), before the norm


class Association(NamedTuple):
    """What a tracker makes of a whole video."""

    scores: Tensor  # (tracks, classes)
    embeddings: Tensor  # (frames, tracks, width), to multiply with `mask_features`


class _Heads(nn.Module):
    def __init__(self, size: Architecture, channels: list[int], classes: int) -> None:
        super().__init__()
        self.pixel_decoder = PixelDecoder(size, channels, size.encoder_layers, size.width)
        self.predictor = QueryDecoder(size, classes)
        self.enhancer: PixelDecoder | None = None


class MinVis(nn.Module):
    rescores_by_mask = False

    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__()
        self.size = size
        self.backbone, self.channels = build_backbone(size)
        self.sem_seg_head = _Heads(size, self.channels, classes)

    def add_enhancement_head(self) -> None:
        """ELVIS, section 3.3. Added last, so that all other weights start as they do without it."""
        self.sem_seg_head.enhancer = PixelDecoder(self.size, self.channels, self.size.enhancer_layers, outputs=3)

    def freeze_segmenter(self) -> None:
        self.backbone.requires_grad_(False)
        self.sem_seg_head.requires_grad_(False)

    @property
    def segmenter_learns(self) -> bool:
        return self.sem_seg_head.predictor.class_embed.weight.requires_grad

    def train(self, mode: bool = True) -> MinVis:
        super().train(mode)
        self.backbone.train(mode and self.segmenter_learns)
        return self

    def segment(self, images: Tensor) -> Segmented:
        maps = self.backbone(images)
        pixels = self.sem_seg_head.pixel_decoder(maps)
        return Segmented(maps, pixels, self.sem_seg_head.predictor(pixels))

    def normed(self, states: Tensor) -> Tensor:
        result: Tensor = self.sem_seg_head.predictor.decoder_norm(states)
        return result

    def frame_heads(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The segmenter's class logits and mask embeddings."""
        predictor, queries = self.sem_seg_head.predictor, self.normed(states)
        return predictor.class_embed(queries), predictor.mask_embed(queries)

    def segmenter_losses(
        self, segmented: Segmented, clips: Clips, targets: Targets, counts: NDArray[np.int64]
    ) -> tuple[Losses, Tensor]:
        """Return the standard loss of every layer, with the ELVIS head's, and the matches behind it.

        `counts` holds the number of targets in each frame of the whole batch.
        """
        prediction = Prediction(*self.frame_heads(segmented.states), segmented.pixels.output)
        matches = best_matches(prediction, targets, self.size.points)
        if not self.segmenter_learns:
            return {}, matches
        losses = set_losses(prediction, targets, matches, self.size.points, counts)
        if self.sem_seg_head.enhancer is not None:
            restored = self.sem_seg_head.enhancer(segmented.maps).output
            restored = F.interpolate(restored, clips.clean.shape[2:], mode="bilinear")
            losses["enhancement"] = F.l1_loss(restored, clips.clean) * (len(clips.images) / counts.size)
        return losses, matches

    def losses(self, clips: Clips, progress: float) -> Losses:
        counts = visible_counts(clips.batch)
        return self.segmenter_losses(self.segment(clips.images), clips, clips.targets.visible(), counts)[0]

    def mask_features(self, pixels: Pixels) -> Tensor:
        return pixels.output

    def identity(self, states: Tensor) -> Tensor:
        """The vectors by which queries of neighbouring frames are matched."""
        return self.normed(states)

    def associate(self, states: Tensor) -> Association:
        """Tracks from the last layer's (frames, queries, width) states of one video."""
        previous = self.identity(states[0])
        aligned = states.clone()
        for frame in range(1, len(states)):
            current = self.identity(states[frame])
            order = cosine_order(previous, current)
            previous, aligned[frame] = current[order], states[frame, order]
        logits, embeddings = self.frame_heads(aligned)
        return Association(logits.float().mean(0).softmax(-1)[:, :-1], embeddings)


def cosine_order(previous: Tensor, current: Tensor) -> Tensor:
    """The order of the current queries that best continues the previous ones."""
    cosines = dot_products(F.normalize(previous.float(), dim=-1), F.normalize(current.float(), dim=-1))
    similarity = cosines.detach().cpu().numpy()
    if not np.isfinite(similarity).all():
        raise FloatingPointError("the similarities of the queries are not finite")
    order = linear_sum_assignment(similarity, maximize=True)[1]
    return torch.from_numpy(order).to(current.device)
