"""Flicker: how an output changes from one frame to the next, given how its reference does.

Each metric takes two neighbouring reference frames, and returns a function of the output's two. The frames are RGB
from 0 to 1. What depends on the reference alone, such as its flow, is thus found once for all outputs.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.scoring.metrics import CompareChange

type UnitFrame = NDArray[np.float32]
type Flow = NDArray[np.float32]  # (height, width, 2): how far each pixel moves to the right and down

_REC_709 = np.array([[0.2126, 0.7152, 0.0722]], np.float32)
_LEAST_FLOW_SIDE = 64  # OpenCV's DIS fails on smaller frames


def _brightness_change(before: UnitFrame, after: UnitFrame) -> float:
    """Return the mean absolute change in brightness, on a scale of 0 to 255."""
    return 255 * float(np.abs(cv2.transform(after - before, _REC_709)).mean(dtype=np.float64))


def mabd(reference_before: UnitFrame, reference_after: UnitFrame) -> CompareChange:
    """Return a function that gives the squared difference between an output's change in brightness and this one."""
    expected = _brightness_change(reference_before, reference_after)
    return lambda before, after: (_brightness_change(before, after) - expected) ** 2


def _grey_for_flow(frame: UnitFrame) -> np.ndarray:
    grey = cv2.convertScaleAbs(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), alpha=255)
    return np.pad(grey, [(0, max(_LEAST_FLOW_SIDE - side, 0)) for side in grey.shape], mode="edge")


def _flow(first: UnitFrame, second: UnitFrame) -> Flow:
    """Return where each pixel of the first frame lies in the second, by OpenCV's dense inverse search."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = search.calc(_grey_for_flow(first), _grey_for_flow(second), None)  # type: ignore[call-overload]
    return np.ascontiguousarray(flow[: first.shape[0], : first.shape[1]], np.float32)


def _destinations(flow: Flow) -> Flow:
    """Return the x and y that each pixel moves to."""
    rows, columns = np.indices(flow.shape[:2], np.float32)
    return flow + np.dstack([columns, rows])


def _sampled(image: np.ndarray, places: Flow) -> np.ndarray:
    return cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _squared_length(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...i,...i", vectors, vectors))


def visible_pixels(forward: Flow, backward: Flow) -> NDArray[np.bool_]:
    """Flag the pixels of a frame that also show in the next, by the tests of Sundaram et al. (2010)."""
    places = _destinations(forward)
    height, width = forward.shape[:2]
    stays_inside = (places > -0.5).all(-1) & (places < (width - 0.5, height - 0.5)).all(-1)
    returning = _sampled(backward, places)
    motion = _squared_length(forward)
    flows_agree = _squared_length(forward + returning) <= 0.01 * (motion + _squared_length(returning)) + 0.5
    change_down = np.diff(forward, axis=0, append=forward[-1:])
    change_across = np.diff(forward, axis=1, append=forward[:, -1:])
    is_smooth = _squared_length(change_down) + _squared_length(change_across) <= 0.01 * motion + 0.002
    return np.asarray(stays_inside & flows_agree & is_smooth)


def warp_error(reference_before: UnitFrame, reference_after: UnitFrame) -> CompareChange:
    """Return a function that gives an output's mean squared change along this flow, or 0 if no pixel stays visible."""
    forward = _flow(reference_before, reference_after)
    visible = visible_pixels(forward, _flow(reference_after, reference_before)).astype(np.uint8)
    places = _destinations(forward)
    values = 3 * max(cv2.countNonZero(visible), 1)
    return lambda before, after: float(cv2.norm(before, _sampled(after, places), cv2.NORM_L2SQR, visible) / values)
