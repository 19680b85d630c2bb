import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from darkbench_reference import frame_statistics as statistics
from darkbench_reference.frame_statistics import COUNT, LEAST_SIDE, frame_statistics


def noisy(sigma, side=256):
    return 0.3 + sigma * torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("sigma", [0.005, 0.05])
def test_the_noise_is_measured_through_bands_and_a_ramp(sigma):
    bands = 0.02 * torch.randn(256) + torch.linspace(0, 0.3, 256)[:, None]
    deviations = statistics._noise_by_level(noisy(sigma) + bands)[0, 12:16]
    torch.testing.assert_close(deviations, torch.full((4,), sigma), rtol=0.05, atol=0)


def test_bands_are_told_from_noise_five_times_as_strong():
    torch.manual_seed(0)
    coloured = statistics._column_bands(noisy(0.05, 512) + 0.01 * torch.randn(3, 1, 512))[0, 0]
    # A value less its neighbours' mean has 3/2 of the variance, and a channel less the channels' mean 2/3 of that.
    assert coloured == pytest.approx(0.01, rel=0.1)
    assert abs(statistics._column_bands(noisy(0.05, 512))[0, 0]) < 0.001


def test_blur_lowers_the_slope_along_its_own_direction_alone():
    square = np.zeros((128, 128), np.float32)
    square[32:96, 32:96] = 0.5
    blurred = cv2.GaussianBlur(square, (41, 1), 4)
    slopes = statistics._sharpness(torch.tensor(blurred).expand(1, 3, -1, -1))[0, :6].exp()
    assert slopes[0] / slopes[3] == pytest.approx(1 / (4 * (2 * np.pi) ** 0.5), rel=0.05)  # a Gaussian's peak


@given(st.integers(LEAST_SIDE, 70), st.integers(LEAST_SIDE, 70), st.sampled_from([0.0, 1.0, None]))
def test_any_frame_has_finite_statistics_of_its_own(height, width, level):
    images = torch.rand(2, 3, height, width)
    if level is not None:
        images[0] = level
    together = frame_statistics(images)
    assert together.shape == (2, COUNT) and together.isfinite().all()
    torch.testing.assert_close(frame_statistics(images[1:])[0], together[1], rtol=1e-3, atol=1e-4)
