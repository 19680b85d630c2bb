"""From mask logits at stride 4 to run-length masks at the video's size, without drawing the large masks.

The authors enlarge the logits to the padded input, crop the padding, resize to the video, and threshold at 0.
Logits here are transposed, (tracks, W / 4, H / 4), because COCO's run lengths go down the columns.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from torch import Tensor
from torch.nn import functional as F

from darkbench_reference.jit import kernel

_MASK_STRIDE = 4
_TAPS = 3  # after two linear interpolations, a pixel blends at most three logits along an axis


def logits_at_input_size(logits: Tensor, input_size: tuple[int, int]) -> Tensor:
    """Return the transposed logits at `input_size`, the height and width of the model's input without padding."""
    height, width = input_size
    resize_y = _resize_matrix(logits.shape[2], height, height, logits.device)
    resize_x = _resize_matrix(logits.shape[1], width, width, logits.device)
    return resize_x.T @ logits @ resize_y


def encode_masks(logits: Tensor, input_size: tuple[int, int], output_size: tuple[int, int]) -> list[str]:
    """Return each track's mask at `output_size`, as COCO's compressed run lengths."""
    resize_x = _resize_matrix(logits.shape[1], input_size[1], output_size[1], logits.device)
    columns = (resize_x.T @ logits).cpu().numpy()  # (tracks, output width, H / 4)
    weights, indices = _resize_taps(logits.shape[2], input_size[0], output_size[0])
    runs = [{"size": output_size, "counts": _run_lengths(track, weights, indices)} for track in columns]
    return [mask["counts"].decode() for mask in coco_mask.frPyObjects(runs, *output_size)]


@lru_cache(maxsize=16)
def _resize_matrix(logits_length: int, input_length: int, output_length: int, device: torch.device) -> Tensor:
    """Return the (logits_length, output_length) matrix that enlarges one axis, crops its padding and resizes it."""
    identity = torch.eye(logits_length, device=device)[None]
    padded = F.interpolate(identity, _MASK_STRIDE * logits_length, mode="linear")
    return F.interpolate(padded[..., :input_length], output_length, mode="linear")[0]


@lru_cache(maxsize=16)
def _resize_taps(
    logits_length: int, input_length: int, output_length: int
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return the weights and the indices of the logits that each output pixel blends, both (output_length, _TAPS)."""
    weights, indices = _resize_matrix(logits_length, input_length, output_length, torch.device("cpu")).T.topk(_TAPS)
    return weights.numpy(), indices.numpy()


@kernel
def _run_lengths(
    columns: NDArray[np.float32], weights: NDArray[np.float32], indices: NDArray[np.int64]
) -> NDArray[np.uint32]:
    """Return the lengths of the alternating runs outside and inside the mask, where resized columns are positive."""
    height = len(weights)
    runs = []
    inside = False
    length = 0
    for column in columns:
        if not inside and column.max() <= 0:
            length += height
            continue
        for row in range(height):
            value = np.float32(0)
            for tap in range(_TAPS):
                value += weights[row, tap] * column[indices[row, tap]]
            if (value > 0) != inside:
                runs.append(length)
                inside = not inside
                length = 0
            length += 1
    runs.append(length)
    return np.array(runs, np.uint32)
