"""Overlays: labelled boxes on a frame."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from bench.media import images, video
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame

QUALITY = 20  # of an overlay video, as H.264's rate factor


def require_folder_name(output: Path) -> None:
    """Refuse an output that is named like a file, for a model that writes results and an overlay."""
    if output.suffix.lower() in {*video.SUFFIXES, *images.SUFFIXES, ".json"}:
        raise InputError(f"{output}: the output is a folder, which gets results.json and an overlay.")


def colour_of(number: int) -> tuple[int, ...]:
    """Return a bright RGB colour, far in hue from those of the neighbouring numbers."""
    hue = np.array([[[number * 67 % 180, 220, 255]]], np.uint8)
    return tuple(cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0, 0].tolist())


def draw_box(picture: Frame, box: Sequence[float], label: str, colour: tuple[int, ...]) -> None:
    """Draw a box, given as left, top, width and height, with its label above it."""
    left, top, width, height = map(round, box)
    scale = max(0.35, min(picture.shape[:2]) / 900)
    thickness = max(1, round(scale))
    cv2.rectangle(picture, (left, top), (left + width - 1, top + height - 1), colour, thickness)
    corner = (left + 2, max(top - 4, round(28 * scale)))
    cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, thickness, cv2.LINE_AA)
