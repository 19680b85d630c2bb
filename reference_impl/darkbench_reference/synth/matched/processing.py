"""The camera's processing: weaker colour, denoising, and a codec's blocks.

It acts on the picture before the noise is added, since the noise is measured as the processing left it.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Floats, Pixels
from darkbench_reference.synth.matched.profile import Processing
from darkbench_reference.synth.noise import to_level

GREY_WEIGHTS = np.full(3, 1 / 3, np.float32)
# A signal is stored in 8 bits on a square-root scale, which is fine where it is dark. These are its levels.
SIGNAL_LEVELS = np.tile(np.arange(256) ** 2 / 255, (3, 1))
# Detail is what this filter takes away.
DETAIL_FILTER = np.asarray(cv2.getGaussianKernel(9, 2.0), np.float32).ravel()

_CODEC_BLOCK = 8
_LARGEST_JPEG_SIDE = 65_496  # whole blocks, within libjpeg's limit
_QUALITIES = (100, 95, 90, 85, 80, 70, 60, 50, 35, 20)
_LEAST_BLOCKINESS = 1.05
_MEASURED_SIDE = 512  # of the part of a frame in which blocks are looked for
_LARGEST_STEP = 4  # in levels; a larger step between neighbours is the scene's


def process(signal: Floats, processing: Processing) -> Pixels:
    """Return the processed signal, (H, W, 3), on the scale of SIGNAL_LEVELS."""
    grey = np.asarray(cv2.transform(signal, GREY_WEIGHTS[None]), np.float32)
    processed = grey
    if processing.denoising:
        smooth = np.asarray(cv2.sepFilter2D(grey, -1, DETAIL_FILTER, DETAIL_FILTER), np.float32)
        processed = _restore_strong_detail(smooth, grey, np.float32(processing.denoising))
    if processing.quality is not None:
        # Only the codec's error is added, so that the signal keeps its fractions of a level.
        rounded = np.asarray(cv2.convertScaleAbs(processed), np.uint8)
        processed = processed + (_compressed(rounded, processing.quality).astype(np.int16) - rounded)
    grey_gains = ((1 - processing.saturation) * np.array(processing.tint)).astype(np.float32)
    return _recolour(signal, grey, processed, np.float32(processing.saturation), grey_gains)


@kernel
def _restore_strong_detail(smooth: Floats, grey: Floats, threshold: np.float32) -> Floats:
    """Add to `smooth` the detail of `grey`, shrunk as by a Wiener filter, and return it."""
    floor = max(threshold * threshold, np.float32(1e-12))
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            detail = grey[y, x] - smooth[y, x]
            smooth[y, x] += detail * detail * detail / (detail * detail + floor)
    return smooth


@kernel
def _recolour(signal: Floats, grey: Floats, processed: Floats, saturation: np.float32, grey_gains: Floats) -> Pixels:
    """Return the signal with less colour and with the processed grey, on the scale of SIGNAL_LEVELS."""
    height, width = grey.shape
    out = np.empty((height, width, 3), np.uint8)
    added = np.empty(3 * width, np.float32)
    for y in range(height):
        for x in range(width):
            for channel in range(3):
                added[3 * x + channel] = grey_gains[channel] * grey[y, x] + (processed[y, x] - grey[y, x])
        # Flat rows let the square roots be vectorised.
        source = signal[y].reshape(-1)
        target = out[y].reshape(-1)
        for i in range(3 * width):
            target[i] = to_level(np.sqrt(np.float32(255) * max(saturation * source[i] + added[i], np.float32(0))))
    return out


def _compressed(grey: Pixels, quality: int) -> Pixels:
    """Return a grey image, (H, W), after JPEG's compression."""
    out = np.empty_like(grey)
    for top in range(0, grey.shape[0], _LARGEST_JPEG_SIDE):
        for left in range(0, grey.shape[1], _LARGEST_JPEG_SIDE):
            tile = np.s_[top : top + _LARGEST_JPEG_SIDE, left : left + _LARGEST_JPEG_SIDE]
            _, encoded = cv2.imencode(".jpg", grey[tile], [cv2.IMWRITE_JPEG_QUALITY, quality])
            out[tile] = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return out


def _blockiness(greys: Sequence[Pixels]) -> float:
    """Return the mean step across the borders of a codec's blocks, over that within them, on the axis with less."""
    ratios = []
    for images in (greys, [grey.T for grey in greys]):
        steps = np.zeros(_CODEC_BLOCK)
        for image in images:
            by_line = np.minimum(cv2.absdiff(image[1:], image[:-1]), _LARGEST_STEP).mean(1)
            steps += [by_line[phase::_CODEC_BLOCK].mean() for phase in range(_CODEC_BLOCK)]
        # The middle of a block is left out: a shifted image has its old borders there.
        ratios.append((steps[7] + 0.01) / (steps[[0, 1, 2, 4, 5, 6]].mean() + 0.01))
    return float(min(ratios))


def measure_quality(frames: Sequence[Pixels]) -> int | None:
    """Return the JPEG quality that gives blocks as strong as the frames', or None if they show no blocks.

    The frames are shifted by half a block, which hides their own blocks, and compressed until as many show again.
    """
    parts = [frame[:_MEASURED_SIDE, :_MEASURED_SIDE] for frame in frames if min(frame.shape[:2]) >= 8 * _CODEC_BLOCK]
    greys = [np.asarray(cv2.cvtColor(part, cv2.COLOR_RGB2GRAY), np.uint8) for part in parts]
    if not greys or (observed := _blockiness(greys)) < _LEAST_BLOCKINESS:
        return None
    half = _CODEC_BLOCK // 2

    def mismatch(quality: int) -> float:
        return abs(_blockiness([_compressed(grey[half:, half:], quality) for grey in greys]) - observed)

    return min(_QUALITIES, key=mismatch)
