"""Each reader on a tree, and on one ten times as large. Listing a set must take time in proportion to its size."""

import json
import os
import time
from pathlib import Path

import pytest

from bench.data import given_sets
from bench.data.readers import coco_boxes, coco_masks, davis, lmot, pairs, real_lol_blur, youtube_vis
from bench.media.finding import scenes_under
from tests.support import box_layouts
from tests.support.generated import dump, listed
from tests.support.trees import INDOOR_TEST, SIZE, box_mask, picture, save

USUAL = 300


def link(paths, original="frame.jpg"):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(original, path)


def davis_tree(root, names):
    link(root / f"JPEGImages/480p/{name}/{frame}.jpg" for name in names for frame in range(2))
    link((root / f"Annotations/480p/{name}/{frame}.png" for name in names for frame in range(2)), "mask.png")
    (root / "ImageSets/2017").mkdir(parents=True)
    (root / "ImageSets/2017/val.txt").write_text("\n".join(names))
    return lambda: davis.read_split(root, "val").videos


def youtube_vis_tree(root, names):
    link(root / f"valid/JPEGImages/{name}/0.jpg" for name in names)
    videos = [{"id": name, "height": SIZE[0], "width": SIZE[1], "file_names": [f"{name}/0.jpg"]} for name in names]
    tracks = [{"video_id": name, "category_id": 1, "segmentations": [listed(box_mask(0))]} for name in names]
    dump(root / "valid.json", {"videos": videos, "annotations": tracks, "categories": [{"id": 1}]})
    return lambda: youtube_vis.read_split(root, "valid").videos


def coco_file(file, images, names):
    """Every image has the same last name, as the frames of many sequences do."""
    link(images / f"{name}/0.jpg" for name in names)
    entries = [{"id": name, "file_name": f"{name}/0.jpg", "height": SIZE[0], "width": SIZE[1]} for name in names]
    shape = {"category_id": 1, "bbox": [1, 1, 9, 9], "segmentation": [[1, 1, 9, 1, 9, 9]]}
    objects = [{"image_id": name} | shape for name in names]
    dump(file, {"images": entries, "annotations": objects, "categories": [{"id": 1}]})


def boxes_tree(root, names):
    coco_file(root / "test.json", root / "images", names)
    return lambda: coco_boxes.read_set(root).test.photos


def coco_tree(root, names):
    coco_file(root / "annotations/instances_train2017.json", root / "train2017", names)
    return lambda: coco_masks.read_stills(root).videos


def sdsd_tree(root, names):
    link(root / f"indoor_png/{side}/{name}/0.jpg" for side in ("input", "GT") for name in [*names, *INDOOR_TEST])
    return lambda: pairs.read_sdsd(root)["sdsd-indoor"].train


def lol_tree(root, names):
    link(
        root / f"{part}/{side}/{name}.jpg"
        for part in ("our485", "eval15")
        for side in ("low", "high")
        for name in names
    )
    return lambda: pairs.read_lol(root).test


def own_pairs_tree(root, names):
    link(root / f"{part}/{side}/{name}.jpg" for part in ("train", "test") for side in ("low", "high") for name in names)
    return lambda: pairs.read_folders(root).test


def bvi_rlv_tree(root, names):
    link(
        root / f"{side}/{name}/{light}_light_10/0.jpg"
        for side, light in (("input", "low"), ("gt", "normal"))
        for name in names
    )
    return lambda: pairs.read_bvi_rlv(root).train


def lmot_tree(root, names):
    link(root / f"train/{name}/img_dark_rgb/0.jpg" for name in names)
    return lambda: lmot.read_split(root, "train")


def real_lol_blur_tree(root, names):
    link(root / f"{name}_0.jpg" for name in names)
    return lambda: real_lol_blur.read_scenes(root)


def footage_tree(root, names):
    link(root / f"{name}/0.jpg" for name in names)
    return lambda: scenes_under(root)


def boxes_in(layout):
    """Returns the maker of a tree in one of the field's layouts. Each image has three objects."""

    def make(root, names):
        objects = [(label, [1, 1, 9, 9]) for label in range(3)]
        originals = root.with_name(f"{root.name}-originals")
        originals.mkdir()
        samples = [box_layouts.Sample(originals / f"{number}.jpg", SIZE, objects) for number in range(len(names))]
        content = Path("frame.jpg").read_bytes()
        for sample in samples:
            sample.file.write_bytes(content)
        layout(root, {"train": [], "test": samples})
        return lambda: json.loads(given_sets.ground_truth(root).content)["images"]

    make.__name__ = f"{layout.__name__}_tree"
    return make


yolo_tree = boxes_in(box_layouts.yolo)
voc_tree = boxes_in(box_layouts.voc)
exdark_tree = boxes_in(box_layouts.exdark)
darkface_tree = boxes_in(box_layouts.darkface)
bdd100k_tree = boxes_in(box_layouts.bdd100k)
msrs_tree = boxes_in(box_layouts.msrs)


def lis_tree(root, names):
    coco_file(root / "annotations/lis_coco_JPG_test+1.json", root / "RGB-dark/JPEGImages", names)
    return lambda: given_sets.test_boxes(root).photos


def lol_v2_tree(root, names):
    link(root / f"Real_captured/Test/{side}/{side}{name}.jpg" for side in ("low", "normal") for name in names)
    return lambda: given_sets.test_pairs(root)


def lsrw_tree(root, names):
    link(root / f"Eval/Nikon/{side}/{name}.jpg" for side in ("low", "high") for name in names)
    return lambda: given_sets.test_pairs(root)


@pytest.mark.parametrize("make", [value for name, value in list(globals().items()) if name.endswith("_tree")])
def test_a_reader_grows_linearly(make):
    save(Path("frame.jpg"), picture(0))
    save(Path("mask.png"), box_mask(0))
    seconds = []
    for count in (USUAL, 10 * USUAL):
        read = make(Path(str(count)), [f"scene{number}" for number in range(count)])
        timings = []
        for _ in range(2):
            start = time.process_time()
            assert len(read()) == count
            timings.append(time.process_time() - start)
        seconds.append(min(timings))
    print(f"{make.__name__}: {seconds[0]:.3f} s for {USUAL}, {seconds[1]:.3f} s for ten times as many")
    assert seconds[1] < 15 * seconds[0]
