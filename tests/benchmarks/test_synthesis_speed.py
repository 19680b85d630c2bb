import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import bench
from bench.data.photos import Photo
from bench.media import video
from bench.media.footage import save_frames
from bench.media.images import read_image, write_image
from bench.runtime.threads import in_parallel
from bench.synthesis.files import synth

BENCH = Path(sys.executable).with_name("bench")


@pytest.mark.parametrize("name", ["ours, same profile", "ours", "ours-random", "matched", "lv", "cui", "lin"])
def test_darkening_720p(name, race, shared):
    """Ten clips of eight frames. But for the first case, each clip draws its own profile."""
    plain = runpy.run_path(shared / "baselines/plain_elvis.py")
    clip = np.stack([cv2.resize(data.astronaut(), (1280, 720))] * 8)
    synth, _, same = name.partition(",")

    def ours():
        for seed in range(10):
            bench.darken(clip, synth, seed=seed, profile=plain["PROFILE"] if same else None)

    plain["darken"](clip[:1])
    race(
        ours,
        {"the plain version": lambda: [plain["darken"](clip).size for _ in range(10)]},
        8 if synth in ("ours", "ours-random", "matched") else 12,
        rounds=2,
    )


@pytest.mark.parametrize("model", ["minvis-r18", "genvis-r18", "dvis-r18"])
def test_memory_of_inference_on_a_long_video(model, process, note):
    photograph, peaks = cv2.resize(data.astronaut(), (320, 180)), {}
    for frames in (5, 200, 2000):  # the first run trains, for one step a phase
        moving = (video.Timed(np.roll(photograph, k, axis=1), k / video.DEFAULT_RATE) for k in range(frames))
        video.write_video(
            Path(f"{frames}.mp4"), moving, video.Timing(frames, video.DEFAULT_RATE, 1 / video.DEFAULT_RATE), crf=20
        )
        options = ["--synth", "lv", "--set", "steps=1", "--set", "scenes=[4,2,4]", "--min-score", "1"]
        peaks[frames] = process(BENCH, "predict", model, f"{frames}.mp4", f"out{frames}", *options).mib
    note(f"{peaks[200]:.0f} MiB for 200 frames, {peaks[2000]:.0f} MiB for 2,000: {peaks[2000] / peaks[200]:.2f} times")
    assert peaks[2000] <= 1.5 * peaks[200]


def photographs(count, size=(1280, 720)):
    photograph = cv2.resize(data.coffee(), size)
    return (np.roll(photograph, 3 * k, axis=1) for k in range(count))


def write(path, frames, count, crf=20):
    clock = video.Timing(count, video.DEFAULT_RATE, 1 / video.DEFAULT_RATE)
    video.write_video(Path(path), (video.Timed(own, k / clock.rate) for k, own in enumerate(frames)), clock, crf)


@pytest.mark.parametrize("form", ["array", "video"])
def test_measuring_100_frames_of_720p(form, race, benchmark):
    night = bench.darken(np.stack(list(photographs(100))), "cui", seed=0)
    if form == "video":
        write("night.mp4", night, 100, crf=23)
    race(lambda: bench.Darken("matched", like=night if form == "array" else "night.mp4"), {}, 0, rounds=3)
    assert benchmark.stats.stats.min <= 2


@pytest.mark.parametrize("name", ["ours", "matched"])
@pytest.mark.parametrize("count", [20, 200])
def test_synth_on_a_folder_to_png(name, count, race):
    """The peer encodes the darkened frames too, since noise is slower to compress."""
    save_frames(Path("clean"), photographs(count))
    runs = iter(range(100))
    synth(Path("clean"), Path("dark"), name)
    dark, files = read_image(Path("dark/000000.png")), sorted(Path("clean").iterdir())

    def codecs():
        list(in_parallel(lambda file: (read_image(file), write_image(Path("copy", file.name), dark)), files))

    race(
        lambda: synth(Path("clean"), Path(f"out{next(runs)}"), name),
        {"the codecs alone": codecs},
        1 / 1.5,
        2,
        2,
    )


def test_memory_of_synth_on_a_ten_minute_video(command, note):
    peaks = []
    for minutes in (1, 10):
        write(f"{minutes}.mp4", photographs(1500 * minutes, (256, 144)), 1500 * minutes)
        peaks.append(command("synth", f"{minutes}.mp4", f"dark{minutes}.mp4").mib)
    note(f"{peaks[0]:.0f} MiB for one minute at 256x144, {peaks[1]:.0f} MiB for ten")
    assert peaks[1] <= 1.05 * peaks[0]


@pytest.mark.parametrize("noise", [0, 6], ids=["smooth", "noisy"])
def test_a_20_megapixel_jpeg_to_training_size(noise, race):
    pixels = next(photographs(1, (5472, 3648))) // 3 + np.random.default_rng(0).integers(
        0, noise + 1, (3648, 5472, 1), np.uint8
    )
    cv2.imwrite("night.jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])
    photo = Photo.unlabelled("", Path("night.jpg"), 1, (3648, 5472))
    race(
        lambda: next(photo.footage(800).frames()),
        {
            "Pillow in full": lambda: np.asarray(Image.open("night.jpg").resize((1200, 800), Image.BILINEAR)),
            "OpenCV in full": lambda: cv2.resize(
                cv2.imread("night.jpg", cv2.IMREAD_COLOR_RGB), (1200, 800), interpolation=cv2.INTER_AREA
            ),
        },
        3,
        peer_rounds=3,
    )
