"""Loading one paper-size step, on generated files with the real sets' sizes and formats, on one thread."""

import runpy
from dataclasses import replace
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask
from skimage import data
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import bench
from bench.checks.device.footage import REAL_SIZES, write_footages
from bench.data.types import Pair
from bench.media import footage as footage_module
from bench.media.frame_store import open_store
from bench.synthesis.darkening import Darkening
from bench.synthesis.profile_files import default_bank
from bench.tasks import DETECTION, ENHANCEMENT, VIS, Draw
from darkbench_adapters import registry
from darkbench_adapters.sizes import ModelSize

OURS = registry.synthesizer("ours")
DARKENING = Darkening("ours", OURS, None, 1.0, default_bank("ours", OURS))


@pytest.fixture(scope="module")
def footages(tmp_path_factory):
    return write_footages(tmp_path_factory.mktemp("footage"), REAL_SIZES)


@pytest.fixture(autouse=True)
def one_thread():
    """As in a loader's worker."""
    before = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1), cv2.setNumThreads(1)
    yield
    torch.set_num_threads(before[0]), cv2.setNumThreads(before[1])


@pytest.fixture
def plain_darken(shared):
    return runpy.run_path(shared / "baselines/plain_elvis.py")["darken"]


def loading(task, split, model, darkening, store=None):
    """The phase, and a function that loads its first step with no frame left in memory."""
    step = registry.recipe(model, ModelSize.PUBLISHED, ("a",)).steps[-1]

    def load():
        footage_module._image_cache.clear()
        for number in range(step.phase.batch):
            task.sample(split, Draw(step.model, step.phase, 0, number, darkening, None, store))

    return step.phase, load


@pytest.mark.parametrize("row", ["real-pairs", "ours"])
@pytest.mark.parametrize(("suffix", "target"), [(".png", 20), (".jpg", 10)], ids=["sdsd", "did"])
def test_an_enhancers_step_after_the_first_pass(footages, race, row, suffix, target):
    def copy(name):
        Path(name).mkdir()
        files = tuple(Path(name, file.stem + suffix) for file in source.files)
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        return replace(source, files=files)

    source = footages.pairs[0].bright
    contents = [cv2.imencode(suffix, cv2.imread(str(file)))[1].tobytes() for file in source.files]
    brights = [copy(f"bright{number}") for number in range(32)]
    darks = brights if row == "ours" else [copy(f"dark{number}") for number in range(32)]
    pairs, darkening = list(map(Pair, darks, brights, strict=True)), DARKENING if row == "ours" else None
    _, from_store = loading(ENHANCEMENT, pairs, "sdsd", darkening, open_store(Path("store")))
    _, from_files = loading(ENHANCEMENT, pairs, "sdsd", darkening)
    from_store()
    race(from_store, {"decoding each time": from_files}, target, rounds=3)


def plainly_darkened(images, darken):
    return darken(images.permute(0, 2, 3, 1).contiguous().numpy())


@pytest.mark.parametrize("model", ["minvis-r50", "genvis-r50"])
def test_a_step_of_youtube_vis(footages, race, plain_darken, model):
    phase, ours = loading(VIS, footages.videos, model, DARKENING)
    sides = phase.augmentation.short_sides
    transform = v2.Compose([v2.RandomShortestSize(sides, phase.augmentation.longest), v2.RandomHorizontalFlip()])

    def theirs():
        for video in footages.videos.videos[: phase.batch]:
            images = torch.stack([decode_image(str(file)) for file in video.footage.files[: phase.frames]])
            encoded = [mask for track in video.tracks for mask in track.segmentations[: phase.frames] if mask]
            masks = coco_mask.decode(
                [{"size": list(video.size), "counts": msgspec.json.decode(mask.counts)} for mask in encoded]
            )
            images, _ = transform(tv_tensors.Video(images), tv_tensors.Mask(masks.transpose(2, 0, 1)))
            plainly_darkened(images, plain_darken)

    ours()
    race(ours, {"torchvision with the plain darkening": theirs}, 2, rounds=2)


def test_a_step_of_nod(footages, race, plain_darken):
    phase, ours = loading(DETECTION, footages.photos, "retinanet-r50", DARKENING)
    transform = v2.Compose([v2.Resize(800, max_size=1333), v2.RandomHorizontalFlip()])

    def theirs():
        for photo in footages.photos.photos[: phase.batch]:
            boxes = tv_tensors.BoundingBoxes(photo.boxes, format="XYWH", canvas_size=photo.size)
            image, _ = transform(tv_tensors.Image(decode_image(str(photo.file))), boxes)
            plainly_darkened(image[None], plain_darken)

    ours()
    race(ours, {"torchvision with the plain darkening": theirs}, 2, rounds=2)


@pytest.mark.parametrize("synth", [None, "ours"], ids=["default", "ours"])
@pytest.mark.parametrize("size", [(224, 224), (1280, 720)])
def test_the_transform_in_a_loader(race, monkeypatch, synth, size):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # it would ask the network for its newest version
    import albumentations

    chain = albumentations.Compose(
        [
            albumentations.RandomGamma((150, 300), p=1),
            albumentations.GaussianBlur(p=1),
            albumentations.ShotNoise(p=1),
        ]
    )
    darken = bench.Darken(synth)
    images = [np.roll(cv2.resize(data.rocket(), size), 9 * k, axis=1) for k in range(8)]
    darken(images[0]), chain(image=images[0])
    race(lambda: list(map(darken, images)), {"albumentations": lambda: [chain(image=x) for x in images]}, 2, rounds=2)
