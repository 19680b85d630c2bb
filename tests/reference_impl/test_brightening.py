"""The automatic gain, and blur and gamma, against closed forms."""

import numpy as np
import pytest
from scipy import ndimage

from darkbench_reference.brightening import amplified, automatic_gain, blur_and_gamma


def flat(level):
    return np.full((12, 16, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("levels", "gain"), [([10], 12), ([10, 20, 60], 4), ([120], 1), ([200], 1), ([100, 180], 1), ([0, 0], 1)]
)
def test_the_gain_is_the_ratio_of_the_means_and_never_below_one(levels, gain):
    assert automatic_gain(map(flat, levels), 120) == gain


def test_a_gain_rounds_and_clips_and_a_gain_of_one_changes_nothing():
    assert amplified(np.uint8([[[0, 1, 3], [100, 106, 255]]]), 2.4).ravel().tolist() == [0, 2, 7, 240, 254, 255]
    frame = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    assert (amplified(frame, 1) == frame).all()


def test_the_curve_is_the_one_power_that_gives_the_mean():
    # A square root takes 4% and 36% of white to 20% and 60%. The blur reaches only the rows at the edge between them.
    frame = np.repeat(np.uint8([10, 92]), 1000)[:, None, None] * np.ones((1, 4, 3), np.uint8)
    expected = 255 * np.sqrt(np.array([10, 92]) / 255)
    result = blur_and_gamma(frame, expected.mean())
    assert result[[0, -1], 0, 0] == pytest.approx(expected, abs=0.6)


def test_the_blur_is_a_gaussian_of_one_pixel_that_keeps_fractions_of_a_level():
    frame = np.random.default_rng(0).integers(1, 9, (30, 40, 3), np.uint8)
    blurred = ndimage.gaussian_filter(frame / 255, (1, 1, 0), mode="mirror")
    expected = 255 * blurred**0.2
    assert abs(blur_and_gamma(frame, expected.mean()) - expected).max() < 0.6


@pytest.mark.parametrize(("level", "expected"), [(0, 0), (1, 120), (120, 120), (240, 120), (255, 255)])
def test_a_flat_frame_gets_the_mean_unless_no_curve_can_move_it(level, expected):
    assert (blur_and_gamma(flat(level), 120) == expected).all()
