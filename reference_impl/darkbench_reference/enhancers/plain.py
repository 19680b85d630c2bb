"""The enhancers that need neither a network nor data. Frames are uint8 RGB as stored."""

import cv2
import numpy as np

from darkbench_reference.brightening import Frame, amplified, automatic_gain


def gained(frame: Frame, target_mean: float) -> Frame:
    """Return the frame after the one gain, never below 1, that brings its mean to the target before clipping."""
    return amplified(frame, automatic_gain([frame], target_mean))


def gamma_corrected(frame: Frame, gamma: float) -> Frame:
    """Return the frame with each level, from 0 to 1, raised to the power 1 / gamma."""
    curve: Frame = np.rint(255 * np.linspace(0, 1, 256) ** (1 / gamma)).astype(np.uint8)
    return curve[frame]


def clahe(frame: Frame, clip_limit: float, tiles: int) -> Frame:
    """Return the frame after contrast-limited adaptive histogram equalisation of its CIELAB lightness."""
    lab = cv2.cvtColor(frame, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(clip_limit, (tiles, tiles)).apply(lab[..., 0])
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), np.uint8)
