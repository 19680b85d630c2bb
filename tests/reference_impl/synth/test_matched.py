"""`matched` against footage whose degradation is known, made here without its code."""

import json
from fractions import Fraction
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import bench
from bench.media import video
from darkbench_reference.synth.matched import fitting
from tests.support.trees import picture, save

SCENE = picture("scene", size=(256, 320))
RAMP = np.broadcast_to(np.linspace(20, 250, 320)[:, None], (256, 320, 3))


def stored(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def imitated_noise(night):
    """What it adds to a flat clip, at the night's middle level."""
    dark = bench.darken(np.full((4, 256, 256, 3), 128, np.uint8), "matched", like=night, seed=0)
    return dark - dark.mean((0, 1, 2))


def test_noise_that_grows_with_the_signal():
    signal = RAMP / 3
    noise = fitting.measure([stored(signal + np.sqrt(1 + 0.3 * signal) * normal(256, 320, 3))[None]]).noise
    assert noise.sigmas == pytest.approx(np.sqrt(1 + 0.3 * np.array(noise.levels)), rel=0.12)
    assert noise.grey_share == pytest.approx(1 / 3, abs=0.05) and noise.row_bands == noise.column_bands == 0


def test_correlation_across_channels_neighbours_and_frames():
    grey = 0.6 * normal(256, 321, 1) + 0.8 * normal(4, 256, 321, 1, seed=1)
    truth = 2 * (grey[:, :, 1:] + 0.4 * grey[:, :, :-1]) + normal(4, 256, 320, 3, seed=2)
    found = imitated_noise(stored(40 + truth))
    assert found.std() == pytest.approx(truth.std(), rel=0.1)
    for pair in (
        lambda x: (x[..., 0], x[..., 1]),
        lambda x: (x[:, :, 1:], x[:, :, :-1]),
        lambda x: (x[:, 1:], x[:, :-1]),
        lambda x: (x[1:], x[:-1]),
    ):
        assert likeness(*pair(found)) == pytest.approx(likeness(*pair(truth)), abs=0.08)


def test_banding():
    night = stored(30 + 2 * normal(6, 256, 320, 3) + 1.5 * normal(6, 256, 1, 1, seed=1))
    noise = fitting.measure([frame[None] for frame in night]).noise
    assert (noise.row_bands, noise.column_bands) == pytest.approx((1.5, 0), abs=0.25)


def test_nearly_black_footage_keeps_its_mean_and_its_share_of_zeros():
    night = stored(RAMP / 300 - 0.5 + 1.2 * normal(256, 320, 3))
    dark = bench.darken(SCENE, "matched", like=night, seed=0)
    assert dark.mean() == pytest.approx(night.mean(), rel=0.12)
    assert (dark == 0).mean() == pytest.approx((night == 0).mean(), abs=0.04)


def test_a_moving_camera_has_no_lasting_noise():
    night = stored(np.stack([np.roll(SCENE, 9 * k, axis=1) for k in range(2)]) / 6 + 2 * normal(2, 256, 320, 3))
    noise = fitting.measure([night]).noise
    assert noise.lasting_share < 0.05 and np.median(noise.sigmas) == pytest.approx(2, rel=0.12)


def test_tone_colour_and_black_level_without_pairs():
    def camera(clean):
        return 8 + 60 * (clean / 255) ** 1.6 * [1, 0.8, 0.5]

    night = stored(camera(SCENE[::-1, ::-1]) + normal(256, 320, 3))
    dark = bench.darken(np.stack([SCENE] * 16), "matched", like=night, seed=0)
    assert abs(dark.mean(0) - camera(SCENE)).mean() < 0.5


def test_the_scenes_own_variety_is_not_taken_for_the_cameras():
    scenes = [stored(picture(k, size=(96, 96)) * gain) for k, gain in enumerate(np.linspace(0.4, 1, 8))]
    measured = [fitting.measure([stored(own / 4 + normal(96, 96, 3))[None]]) for own in scenes[::-1]]
    middles = [
        np.interp(100, own.clean_levels[1], own.dark_levels[1])
        for (own,) in fitting.profiles(measured, [fitting.clean_scene([own]) for own in scenes])
    ]
    assert middles == pytest.approx([25] * 8, rel=0.1)


@pytest.mark.parametrize("blur", [0, 2])
def test_blur(blur):
    clean = data.astronaut()
    night = stored((cv2.GaussianBlur(clean, (0, 0), blur) if blur else clean) / 4 + normal(*clean.shape))
    ((profile,),) = fitting.profiles([fitting.measure([night[None]])], [fitting.clean_scene([clean])])
    assert profile.blur == pytest.approx(blur, abs=0.5)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 255), st.integers(0, 255))
def test_any_size_and_any_flat_footage(height, width, night, day):
    dark = bench.darken(
        np.full((width, height, 3), day, np.uint8), "matched", like=np.full((height, width, 3), night, np.uint8)
    )
    assert dark.shape == (width, height, 3) and abs(dark.astype(int) - night).max() <= 1


def test_compressed_video_from_the_command_line(cli):
    frames = stored(np.stack([np.roll(SCENE, k, axis=1) for k in range(12)]) / 7 + 3 * normal(12, 256, 320, 3))
    clock = video.Timing(12, Fraction(25), Fraction(1, 25))
    video.write_video(
        Path("night.mp4"), (video.Timed(own, k / clock.rate) for k, own in enumerate(frames)), clock, crf=23
    )
    save(Path("day.png"), picture("another", size=(256, 320)))
    cli("synth", "day.png", "a.png", "--synth", "matched", "--like", "night.mp4")
    found = bench.score_realism("night.mp4", "a.png", metrics=["kld", "noise_kld"])
    assert found["KLD"] < 0.1 and found["noise_KLD"] < 0.1

    assert "grey_share" in cli("profile", "night.mp4", "--synth", "matched", "--output", "night.json").out
    assert Path("night.json").stat().st_size < 6000 and json.loads(Path("night.json").read_text())["format"] == 1
    for name, profile in (("b.png", "night.json"), ("c.png", "a.png.profile.json")):
        cli("synth", "day.png", name, "--synth", "matched", "--profile", profile)
        assert Path(name).read_bytes() == Path("a.png").read_bytes()


def test_many_clean_scenes_together_get_the_levels_of_the_dark_ones():
    clean = [stored(picture(k, size=(96, 96)) * gain) for k, gain in enumerate(np.linspace(0.3, 1, 6))]
    night = stored(20 + RAMP / 20 + normal(256, 320, 3))
    ((profile,),) = fitting.profiles([fitting.measure([night[None]])], [fitting.clean_scene([own]) for own in clean])
    dark = [bench.darken(own, "matched", profile=msgspec.to_builtins(profile), seed=0) for own in clean]
    assert np.percentile(dark, [5, 25, 50, 75, 95]) == pytest.approx(np.percentile(night, [5, 25, 50, 75, 95]), abs=1)
