"""`bench.Darken` among torchvision's transforms."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2

import bench

HALF = {"exposure": -1, "shot_gain": 0, "read_sigma": 0, "quant_range": 0, "band_sigma": 0, "band_axis": "rows"}
HALF |= {"blur_sigma_x": 0, "blur_sigma_y": 0, "blur_angle": 0}
PIXELS = np.random.default_rng(0).integers(0, 128, (24, 32, 3), np.uint8) * 2
TENSOR = torch.tensor(PIXELS).permute(2, 0, 1)


@pytest.fixture
def halve():
    return bench.Darken(profile=HALF)


def target():
    return {
        "boxes": tv_tensors.BoundingBoxes([[1, 2, 9, 12]], format="XYXY", canvas_size=(24, 32)),
        "masks": tv_tensors.Mask(TENSOR > 99, dtype=torch.uint8),
        "keypoints": tv_tensors.KeyPoints([[[3, 4]]], canvas_size=(24, 32)),
        "labels": torch.tensor([7]),
        "name": "a.png",
    }


@pytest.mark.parametrize("form", ["arguments", "tuple", "dictionary"])
def test_in_a_v2_pipeline(halve, form):
    pipeline = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), halve, v2.RandomHorizontalFlip(1)])
    picture = Image.fromarray(PIXELS)
    if form == "dictionary":
        labels = pipeline(target() | {"image": picture})
        dark = labels["image"]
    else:
        dark, labels = pipeline(picture, target()) if form == "arguments" else pipeline((picture, target()))
    assert type(dark) is tv_tensors.Image
    torch.testing.assert_close(dark.data, (TENSOR // 2).flip(-1) / 255)
    assert labels["boxes"].tolist() == [[23, 2, 31, 12]]
    assert torch.equal(labels["masks"], target()["masks"].flip(-1))
    assert (labels["labels"].tolist(), labels["name"]) == ([7], "a.png")


def test_in_a_v1_pipeline(halve):
    for steps in ([halve, transforms.ToTensor()], [transforms.ToTensor(), transforms.RandomApply([halve], 1)]):
        torch.testing.assert_close(transforms.Compose(steps)(Image.fromarray(PIXELS)), TENSOR // 2 / 255)


@pytest.mark.parametrize("picture", [PIXELS, TENSOR, Image.fromarray(PIXELS)], ids=["array", "tensor", "PIL"])
def test_unmarked_labels_pass_through_even_if_they_look_like_pictures(halve, picture):
    expected = np.asarray(picture) // 2
    labels = target()
    dark, mask, kept = halve(picture, picture, labels)
    assert type(dark) is type(picture) and (np.asarray(dark) == expected).all()
    assert mask is picture and all(kept[key] is labels[key] for key in labels)
    sample = halve({"masks": picture, "image_id": 3, "image_mask": picture, "image": picture})
    assert sample["masks"] is sample["image_mask"] is picture
    assert (np.asarray(sample["image"]) == expected).all()
    darks, targets = halve(((picture, picture), ({"masks": picture}, {"masks": picture})))
    assert all((np.asarray(dark) == expected).all() for dark in darks)
    assert all(kept["masks"] is picture for kept in targets)


def test_stills_get_a_profile_each_and_a_clip_keeps_one():
    Path("dim.py").write_text("def dim(clip, rng):\n    return (clip * rng.uniform()).astype('uint8')\n")
    grey = torch.full((4, 3, 8, 8), 250, dtype=torch.uint8)

    def levels(pictures, **options):
        torch.manual_seed(0)
        dark = bench.Darken("dim.py:dim", **options)(pictures)
        assert type(dark) is type(pictures) and dark.shape == pictures.shape
        return len(np.unique(np.asarray(dark)))

    assert levels(tv_tensors.Image(grey)) == levels(grey, batch=True) == 4
    assert levels(grey.movedim(1, -1).numpy(), batch=True) == 4
    assert levels(grey) == levels(tv_tensors.Video(grey)) == levels(tv_tensors.Video(grey), batch=True) == 1
    assert levels(tv_tensors.Video(torch.stack([grey, grey]))) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_floats_may_be_a_rounding_error_outside_the_range(dtype):
    picture = torch.zeros(3, 8, 8, dtype=dtype)
    picture[0] = 1 + max(1e-6, torch.finfo(dtype).eps)
    picture[1] = -1e-6
    torch.testing.assert_close(bench.Darken(profile=HALF | {"exposure": 0})(picture), picture.round(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (torch.full((3, 8, 8), 1.05), "before you normalise"),
        (torch.full((3, 8, 8), torch.nan), "from nan"),
        (TENSOR.long(), "uint8 or floats"),
        (TENSOR.permute(1, 2, 0), r"not \(24, 32, 3\)"),
        (target(), "holds no picture"),
    ],
)
def test_what_cannot_be_darkened_is_refused(halve, sample, message):
    with pytest.raises(bench.InputError, match=message):
        halve(sample)


def test_it_is_pickled_for_spawned_workers_without_a_plug_ins_code(halve):
    Path("quarter.py").write_text("def dim(clip, rng):\n    return clip // 4\n")
    pickled = pickle.dumps([halve, bench.Darken("quarter.py:dim")])
    assert pickled.count(b"dim") == 1  # only in the name: a new process could not import the function
    assert [darken(PIXELS).tolist() for darken in pickle.loads(pickled)] == [(PIXELS // k).tolist() for k in (2, 4)]
