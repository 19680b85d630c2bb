"""Labelled boxes on a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from darkbench_adapters.protocols import Frame

QUALITY = 20  # of an overlay video, as H.264's rate factor


def colour_of(number: int) -> tuple[int, ...]:
    hue = np.array([[[number * 67 % 180, 220, 255]]], np.uint8)
    return tuple(cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0, 0].tolist())


def draw_box(picture: Frame, box: Sequence[float], label: str, colour: tuple[int, ...]) -> None:
    """`box` is left, top, width and height."""
    (left, top, width, height), scale = map(round, box), max(0.35, min(picture.shape[:2]) / 900)
    thickness = max(1, round(scale))
    cv2.rectangle(picture, (left, top), (left + width - 1, top + height - 1), colour, thickness)
    corner = left + 2, max(top - 4, round(28 * scale))
    cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, thickness, cv2.LINE_AA)
