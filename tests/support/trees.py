"""Miniature data sets in the layouts that their downloads have."""

import cv2
import numpy as np
from PIL import Image

from bench.data.readers.pairs import DID
from tests.support.generated import dump, listed

SIZE = (48, 64)


def picture(*key, size=SIZE):
    """A smooth picture that follows from the key alone."""
    rng = np.random.default_rng(list(repr(key).encode()))
    return cv2.resize(rng.integers(30, 256, (6, 8, 3), np.uint8), size[::-1], interpolation=cv2.INTER_LINEAR)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, pixels[..., ::-1]) if path.suffix == ".npy" else Image.fromarray(pixels).save(path)
    return path


def litter(folder):
    (folder / "__MACOSX").mkdir(parents=True, exist_ok=True)
    for name in (".DS_Store", "._00000.jpg", "__MACOSX/00000.png"):
        (folder / name).write_bytes(b"not a picture")


def box_mask(frame, size=SIZE):
    mask = np.zeros(size, np.uint8)
    mask[10:30, 8 + 2 * frame : 36 + 2 * frame] = 1
    return mask


def youtube_vis(
    root, files=("train.json", "valid.json"), folders=("train/JPEGImages", "valid/JPEGImages"), labelled=True, videos=3
):
    for split, (file, folder) in enumerate(zip(files, folders, strict=True)):
        document = {
            "videos": [],
            "annotations": [],
            "categories": [{"id": k, "name": f"class{k}"} for k in range(40, 0, -1)],
        }
        for number in range(1, videos + 1):
            names = [f"s{split}v{number}/{5 * frame:05d}.jpg" for frame in range(3)]
            for frame, name in enumerate(names):
                save(
                    root / folder / name,
                    np.where(box_mask(frame)[..., None], 250, picture(split, number)).astype(np.uint8),
                )
            save(root / folder / f"s{split}v{number}/00001.jpg", picture("not annotated"))
            litter(root / folder / f"s{split}v{number}")
            document["videos"].append(
                {"id": number, "height": SIZE[0], "width": SIZE[1], "length": 3, "file_names": names}
            )
            masks = [listed(box_mask(0)), None, [[12, 10, 40, 10, 40, 30, 12, 30]]]
            document["annotations"].append(
                {"id": number, "video_id": number, "category_id": 6, "iscrowd": 0, "segmentations": masks}
            )
        if split == 1 and not labelled:
            del document["annotations"]
        dump(root / file, document)


def coco(root):
    images = [{"id": k, "file_name": f"{k:012d}.jpg", "height": SIZE[0], "width": SIZE[1]} for k in range(3)]
    for image in images:
        save(root / "train2017" / image["file_name"], picture("coco", image["id"]))
    square = [[8, 10, 36, 10, 36, 30, 8, 30]]
    annotations = [
        {"id": 0, "image_id": 0, "category_id": 3, "segmentation": square, "iscrowd": 0},
        {"id": 1, "image_id": 0, "category_id": 1, "segmentation": listed(box_mask(0)), "iscrowd": 1},
        {"id": 2, "image_id": 1, "category_id": 74, "segmentation": square, "iscrowd": 0},  # the computer mouse
        {"id": 3, "image_id": 2, "category_id": 2, "segmentation": square, "iscrowd": 0},
    ]
    categories = [{"id": k, "name": name} for k, name in ((1, "person"), (2, "bicycle"), (3, "car"), (74, "mouse"))]
    dump(
        root / "annotations/instances_train2017.json",
        {"images": images, "annotations": annotations, "categories": categories},
    )


def davis(root, train, val):
    for split, names in (("train", train), ("val", val)):
        for name in names:
            for frame in range(2):
                save(root / f"JPEGImages/480p/{name}/{frame}.jpg", picture(name))
                save(root / f"Annotations/480p/{name}/{frame}.png", box_mask(frame))
        (root / "ImageSets/2017").mkdir(parents=True, exist_ok=True)
        (root / f"ImageSets/2017/{split}.txt").write_text("\n".join(names))


def own_pairs(root, train, test):
    for split, count in (("train", train), ("test", test)):
        for number in range(count):
            save(root / f"{split}/bright/{split}{number}.png", picture(split, number))
            save(root / f"{split}/dark/{split}{number}.png", picture(split, number) // 8)


def lamps(root, count, categories=({"id": 1, "name": "lamp"},)):
    """A test set in COCO's format with one white box in each image, of the last category."""
    images = [{"id": k, "file_name": f"{k}.jpg", "height": SIZE[0], "width": SIZE[1]} for k in range(count)]
    for image in images:
        pixels = np.where(box_mask(0)[..., None], 255, picture("lamps", image["id"]) // 4)
        save(root / "images" / image["file_name"], pixels.astype(np.uint8))
    boxes = [{"image_id": k, "category_id": categories[-1]["id"], "bbox": [8, 10, 28, 20]} for k in range(count)]
    return dump(root / "test.json", {"images": images, "annotations": boxes, "categories": list(categories)})


def pairs(home, names, frames=1, dark="input", suffix=".npy"):
    for name in names:
        for frame in range(frames):
            bright = picture(home.name, name)
            # The two sides are numbered differently, as in SDSD.
            save(home / dark / name / f"{frame + 9}{suffix}", bright // 8)
            save(home / "GT" / name / f"{frame + 100:04d}{suffix}", bright)
    litter(home / dark)


INDOOR_TEST = [f"pair{n}" for n in (13, 15, 21, 23, 31, 33, 50, 52, 58, 60, 68, 70)]


def sdsd(root):
    pairs(root / "indoor/indoor_np", [*INDOOR_TEST, "pair1", "pair2"])


def did(root):
    pairs(root / "DID_1080", [*DID.train, *DID.test, "video3"], suffix=".jpg")


def bvi_rlv(root, rearranged=False):
    for scene in ("S01_colour_chart", "S02_animals1"):
        for level in (10, 20):
            places = (
                [f"{side}/{scene}" for side in ("input", "gt")]
                if rearranged
                else [f"BVI-Lowlight-videos/{scene}/{scene}"] * 2
            )
            save(root / places[0] / f"low_light_{level}/00001.png", picture(scene, level) // 8)
            save(root / places[1] / f"normal_light_{level}/00001.png", picture(scene, level))


def lmot(root, merged=False, frames=4):
    homes = (
        ["LMOT_release"] * 3 if merged else ["LMOT_annotations", "LMOT_dark_rgb_trainval", "LMOT_light_rgb_trainval"]
    )
    for sequence in ("train/LMOT-02", "val/LMOT-05"):
        labels, dark, bright = (root / home / sequence for home in homes)
        rows = []
        for frame in range(1, frames + 1):
            pixels = np.where(box_mask(frame)[..., None], 250, picture(sequence)).astype(np.uint8)
            save(bright / f"img_light_rgb/{frame:06d}.jpg", pixels)
            (dark / "img_dark_rgb").mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(dark / f"img_dark_rgb/{frame:06d}.png"), (pixels[..., ::-1] // 8).astype(np.uint16) * 257)
            save(dark / f"img_dark/{frame:06d}.tiff", pixels[..., 0])
            rows += [
                f"{frame},7,{8 + 2 * frame}.0,10,28,20,1,3,0.9",
                f"{frame},8,1,1,5,5,1,2,1",
                f"{frame},9,200,1,5,5,1,1,1",
            ]
        (labels / "gt").mkdir(parents=True)
        (labels / "gt/gt.txt").write_bytes("\r\n".join([*rows, "1,10,40,30,40,40,1,6,1", "", ""]).encode())


def real_lol_blur(root):
    for name, size in (
        ("0000_0082", SIZE),
        ("0000_0083", SIZE),
        ("075_blur_9", (50, 40)),
        ("075_blur_12", (52, 40)),
        ("188_blur_2", SIZE),
        ("0031_0001", SIZE),
    ):
        save(root / "wrapper" / f"{name}.png", picture(name, size=size) // 6)


def whole_boxes(frame, boxes):
    """A segmenter that answers with the whole frame, which the builder must cut to each box."""
    return np.ones((len(boxes), *frame.shape[:2]), bool)
