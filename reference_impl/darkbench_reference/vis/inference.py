"""From frames to scored mask tracks, in memory that hardly grows with the video."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from darkbench_reference.vis.masks import encode_masks, logits_at_input_size
from darkbench_reference.vis.minvis import MinVis
from darkbench_reference.vis.outline import padded_size
from darkbench_reference.vis.tensors import without_autocast

Frame = NDArray[np.uint8]  # (height, width, 3), RGB

# ImageNet's, for values from 0 to 255.
_MEAN = (123.675, 116.28, 103.53)
_STD = (58.395, 57.12, 57.375)
_WINDOW_PIXELS = 500_000  # frames are segmented in windows of about this many pixels
# Which tracks need masks is known only at the end of the video. The mask features of about this many frames are kept
# until then, and those of later frames are computed a second time.
_KEPT_FRAMES = 64


class ScoredTrack(NamedTuple):
    """One predicted instance of a video."""

    label: int
    score: float
    masks: list[str]  # COCO's compressed run lengths, one for each frame


def normalise(frames: Sequence[Frame], device: torch.device) -> Tensor:
    """Return the frames as (frames, 3, H, W), normalised, then zero-padded at the bottom and right to a stride."""
    height, width = padded_size(max(frame.shape[0] for frame in frames), max(frame.shape[1] for frame in frames))
    batch = torch.zeros(len(frames), height, width, 3, device=device)
    mean = batch.new_tensor(_MEAN)
    std = batch.new_tensor(_STD)
    for padded, frame in zip(batch, frames, strict=True):
        padded[: frame.shape[0], : frame.shape[1]] = (torch.tensor(frame, device=device) - mean) / std
    return batch.permute(0, 3, 1, 2)


@torch.no_grad()
def find_tracks(
    model: MinVis, frames_from: Callable[[int], Iterator[Frame]], size: tuple[int, int], keep: int
) -> list[ScoredTrack]:
    """Return the best `keep` pairs of track and class, with masks of `size` (height, width).

    `frames_from(n)` yields the video's frames from frame n on. One track can appear with several classes.
    """
    device = next(model.parameters()).device
    height, width, _ = next(frames_from(0)).shape
    window_length = max(1, _WINDOW_PIXELS // (height * width))

    def windows(start: int) -> Iterator[Tensor]:
        for window in batched(frames_from(start), window_length, strict=False):
            yield normalise(window, device)

    def recomputed_features(start: int) -> Iterator[Tensor]:
        for images in windows(start):
            yield from model.mask_features(model.sem_seg_head.pixel_decoder(model.backbone(images)))

    # First pass: segment every frame, link the queries into tracks, and choose the best.
    states: list[Tensor] = []
    kept_features: list[Tensor] = []
    for images in windows(0):
        segmented = model.segment(images)
        states.append(segmented.states[-1].clone())  # a view would keep every layer's states alive
        if len(kept_features) < _KEPT_FRAMES:
            kept_features.extend(model.mask_features(segmented.pixels))
    scores, embeddings = model.associate(torch.cat(states))
    classes = scores.shape[1]
    best_scores, best_pairs = scores.flatten().topk(min(keep, scores.numel()))
    queries, track_of_pair = (best_pairs // classes).unique(return_inverse=True)

    # Second pass: the masks of the chosen tracks.
    masks_by_frame: list[list[str]] = []
    probability_sums = torch.zeros(len(queries), device=device)
    areas = torch.zeros(len(queries), device=device)
    all_features = chain(kept_features, recomputed_features(len(kept_features)))
    for frame_embeddings, features in zip(embeddings[:, queries].float(), all_features, strict=True):
        with without_autocast(features):
            logits = torch.einsum("kc,chw->kwh", frame_embeddings, features.float())  # transposed: see masks.py
            if model.rescores_by_mask:
                input_logits = logits_at_input_size(logits, (height, width))
                inside = input_logits > 0
                probability_sums += (input_logits.sigmoid() * inside).sum((1, 2))
                areas += inside.sum((1, 2))
            masks_by_frame.append(encode_masks(logits, (height, width), size))
    mask_scores = probability_sums / (areas + 1e-6) if model.rescores_by_mask else torch.ones_like(areas)

    tracks = []
    for pair, score, track in zip(best_pairs.tolist(), best_scores.tolist(), track_of_pair.tolist(), strict=True):
        masks = [frame_masks[track] for frame_masks in masks_by_frame]
        tracks.append(ScoredTrack(pair % classes, score * float(mask_scores[track]), masks))
    return tracks
