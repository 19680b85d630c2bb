"""From frames to scored mask tracks, in memory that hardly grows with the video."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools import mask as rle
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.jit import kernel
from darkbench_reference.vis.minvis import MinVis
from darkbench_reference.vis.outline import padded_size

Frame = NDArray[np.uint8]

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_WINDOW_PIXELS = 500_000  # segmented at once
# Which tracks to draw is known only at the end. Features of later frames are computed again, not kept.
_KEPT_FRAMES = 64


class Found(NamedTuple):
    label: int
    score: float
    masks: list[str]  # COCO's compressed run lengths


def normalise(frames: Sequence[Frame], device: torch.device) -> Tensor:
    """Normalise, then pad with zeros at the bottom and right to a multiple of 32."""
    height, width = padded_size(*(max(frame.shape[axis] for frame in frames) for axis in (0, 1)))
    batch = torch.zeros(len(frames), height, width, 3, device=device)
    mean, std = batch.new_tensor(_MEAN), batch.new_tensor(_STD)
    for slot, frame in zip(batch, frames, strict=True):
        slot[: frame.shape[0], : frame.shape[1]] = (torch.tensor(frame, device=device) - mean) / std
    return batch.permute(0, 3, 1, 2)


@torch.no_grad()
def find_tracks(
    model: MinVis, frames_from: Callable[[int], Iterator[Frame]], size: tuple[int, int], keep: int
) -> list[Found]:
    """The best `keep` pairs of track and class, with masks of `size`. `frames_from(n)` starts at frame n."""
    device, shape = next(model.parameters()).device, next(frames_from(0)).shape[:2]

    def windows(start: int) -> Iterator[Tensor]:
        frames = frames_from(start)
        while window := list(islice(frames, max(1, _WINDOW_PIXELS // (shape[0] * shape[1])))):
            yield normalise(window, device)

    states: list[Tensor] = []
    kept: list[Tensor] = []
    for images in windows(0):
        segmented = model.segment(images)
        states.append(segmented.states[-1].clone())
        if len(kept) < _KEPT_FRAMES:
            kept.extend(model.mask_features(segmented.pixels))
    scores, embeddings = model.associate(torch.cat(states))
    best = scores.flatten().topk(min(keep, scores.numel()))
    queries, track_of_pair = (best.indices // scores.shape[1]).unique(return_inverse=True)

    def features() -> Iterator[Tensor]:
        yield from kept
        for images in windows(len(kept)):
            yield from model.mask_features(model.sem_seg_head.pixel_decoder(model.backbone(images)))

    masks: list[list[str]] = []
    confidence, area = torch.zeros(2, len(queries), device=device)
    for embedding, feature in zip(embeddings[:, queries].float(), features(), strict=True):
        with torch.autocast(device.type, enabled=False):
            # Transposed, since run lengths go down the columns.
            logits = torch.einsum("kc,chw->kwh", embedding, feature.float())
            if model.rescores_by_mask:
                down, across = (
                    _resizer(coarse, side, side, device) for coarse, side in zip(feature.shape[1:], shape, strict=True)
                )
                at_input = across.T @ logits @ down
                confidence += (at_input.sigmoid() * (at_input > 0)).sum((1, 2))
                area += (at_input > 0).sum((1, 2))
            columns = (_resizer(logits.shape[1], shape[1], size[1], device).T @ logits).cpu().numpy()
        taps = _taps(logits.shape[2], shape[0], size[0])
        runs = [{"size": size, "counts": _positive_runs(track, *taps)} for track in columns]
        masks.append([mask["counts"].decode() for mask in rle.frPyObjects(runs, *size)])
    quality = confidence / (area + 1e-6) if model.rescores_by_mask else torch.ones_like(area)
    return [
        Found(pair % scores.shape[1], score * float(quality[track]), [frame[track] for frame in masks])
        for pair, score, track in zip(best.indices.tolist(), best.values.tolist(), track_of_pair.tolist(), strict=True)
    ]


@lru_cache(maxsize=16)
def _resizer(coarse: int, content: int, final: int, device: torch.device) -> Tensor:
    """One axis of: enlarge four times, crop the padding, resize. All three are linear, so one matrix does them."""
    padded = F.interpolate(torch.eye(coarse, device=device)[None], 4 * coarse, mode="linear")
    return F.interpolate(padded[..., :content], final, mode="linear")[0]


@lru_cache(maxsize=16)
def _taps(coarse: int, content: int, final: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """For each final pixel, the weights and places of the coarse values that it blends: three at most."""
    weights, places = _resizer(coarse, content, final, torch.device("cpu")).T.topk(3)
    return weights.numpy(), places.numpy()


@kernel
def _positive_runs(
    columns: NDArray[np.float32], weights: NDArray[np.float32], places: NDArray[np.int64]
) -> NDArray[np.uint32]:
    """The run lengths of where the columns are positive once enlarged. The mask itself is never drawn."""
    runs, inside, length = [], False, 0
    for column in columns:
        if not inside and column.max() <= 0:
            length += len(weights)
            continue
        for row in range(len(weights)):
            value = np.float32(0)
            for tap in range(3):
                value += weights[row, tap] * column[places[row, tap]]
            if (value > 0) != inside:
                runs.append(length)
                inside, length = not inside, 0
            length += 1
    runs.append(length)
    return np.array(runs, np.uint32)
