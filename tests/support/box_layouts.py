"""Writing images with boxes in the field's layouts. Every name and label here is invented."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.generated import dump
from tests.support.trees import SIZE, picture, save

CLASSES = ("person", "bicycle", "car")


class Sample(NamedTuple):
    file: Path  # which each layout links to
    size: tuple  # height, width
    objects: list  # of (an index into CLASSES, [left, top, width, height])


def invented(counts=(("train", 3), ("val", 2), ("test", 3)), seed=0, suffix=".jpg"):
    """Returns the samples of each split. Their stems are numbers, from 1."""
    rng = np.random.default_rng(seed)
    numbers = iter(range(1, 1000))

    def sample(number):
        objects = [(label, [*rng.integers(0, 20, 2).tolist(), *rng.integers(8, 28, 2).tolist()]) for label in range(3)]
        return Sample(save(Path(f"originals{seed}/{number}{suffix}"), picture(seed, number)), SIZE, objects)

    return {split: [sample(next(numbers)) for _ in range(count)] for split, count in counts}


def link(sample, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    os.link(sample.file, path)


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def coco_document(samples, names=CLASSES, file_name=lambda sample: sample.file.name):
    images, annotations = [], []
    for number, sample in enumerate(samples):
        images.append({"id": number, "file_name": file_name(sample), "height": sample.size[0], "width": sample.size[1]})
        annotations += [{"image_id": number, "category_id": label + 1, "bbox": box} for label, box in sample.objects]
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(names)]
    return {"images": images, "annotations": annotations, "categories": categories}


def coco(root, splits):
    for split, samples in splits.items():
        dump(root / f"{split}.json", coco_document(samples))
        for sample in samples:
            link(sample, root / split / sample.file.name)


def yolo_lines(sample, polygons=False):
    height, width = sample.size
    for label, (x, y, w, h) in sample.objects:
        pixels = [x, y, x + w, y, x + w / 2, y + h] if polygons else [x + w / 2, y + h / 2, w, h]
        fractions = np.reshape(pixels, (-1, 2)) / (width, height)
        yield " ".join([str(label), *(f"{value:.6f}" for value in fractions.ravel())])


def yolo(root, splits, polygons=False):
    for split, samples in splits.items():
        for sample in samples:
            link(sample, root / "images" / split / sample.file.name)
            write(root / "labels" / split / f"{sample.file.stem}.txt", *yolo_lines(sample, polygons))
    names = [f"  {label}: {name}" for label, name in enumerate(CLASSES)]
    write(root / "data.yaml", *(f"{split}: images/{split}" for split in splits), "names:", *names)


def yolo_polygons(root, splits):
    yolo(root, splits, polygons=True)


def voc_lines(sample, names):
    yield "<annotation>"
    yield f"  <size><width>{sample.size[1]}</width><height>{sample.size[0]}</height></size>"
    for label, (x, y, w, h) in sample.objects:
        yield f"  <object>\n    <name>{names[label]}</name>\n    <difficult>0</difficult>"
        corners = zip(("xmin", "ymin", "xmax", "ymax"), (x + 1, y + 1, x + w, y + h), strict=True)
        yield f"    <bndbox>{''.join(f'<{tag}>{round(value)}</{tag}>' for tag, value in corners)}</bndbox>\n  </object>"
    yield "</annotation>"


def voc(root, splits):
    for split, samples in splits.items():
        write(root / f"ImageSets/Main/{split}.txt", *(sample.file.stem for sample in samples))
        for sample in samples:
            link(sample, root / "JPEGImages" / sample.file.name)
            write(root / f"Annotations/{sample.file.stem}.xml", *voc_lines(sample, CLASSES))


EXDARK_NAMES = ("People", "Bicycle", "Car")


def exdark(root, splits):
    """The lights take turns, and so do indoor and outdoor."""
    rows = ["Name | Class | Light | In/Out | Train/Val/Test"]
    for split, samples in splits.items():
        for number, sample in enumerate(samples):
            folder = EXDARK_NAMES[number % 3]
            link(sample, root / "ExDark" / folder / sample.file.name)
            lines = [
                f"{EXDARK_NAMES[label]} {' '.join(str(round(value)) for value in box)} 0 0 0 0 0 0 0"
                for label, box in sample.objects
            ]
            write(root / "ExDark_Annno" / folder / f"{sample.file.name}.txt", "% bbGt version=3", *lines)
            part = ("train", "val", "test").index(split) + 1
            rows.append(f"{sample.file.name} 11 {number % 10 + 1} {number % 2 + 1} {part}")
    write(root / "imageclasslist.txt", *rows)


def exdark_maet(root, splits):
    for split, name in (("train", "train"), ("test", "val")):
        write(root / f"main/{name}.txt", *(sample.file.name for sample in splits[split]))
        for sample in splits[split]:
            for folder in ("IMGS", "IMGS_ZeroDCE"):
                link(sample, root / "JPEGImages" / folder / sample.file.name)
            write(root / f"Annotations/LABLE/{sample.file.name}.xml", *voc_lines(sample, EXDARK_NAMES))


def bdd100k(root, splits, by_day=None):
    """The test part becomes the night frames of val."""
    for split, name in (("train", "train"), ("test", "val")):
        frames = []
        for time, samples in (("night", splits[split]), ("daytime", by_day[split] if by_day else [])):
            for sample in samples:
                file_name = f"day-{sample.file.name}" if time == "daytime" else sample.file.name
                link(sample, root / "images/100k" / name / file_name)
                labels = [
                    {
                        "category": ("pedestrian", "bicycle", "car")[label],
                        "box2d": {"x1": x, "y1": y, "x2": x + w - 1, "y2": y + h - 1},
                    }
                    for label, (x, y, w, h) in sample.objects
                ]
                frames.append({"name": file_name, "attributes": {"timeofday": time}, "labels": labels})
        dump(root / f"labels/det_20/det_{name}.json", frames)


def lis(root, splits, by_day=None):
    """RAW-dark repeats the names of RGB-dark, but for their suffix."""
    for side, pattern, parts in (("dark", "JPG_{}+1", splits), ("normal", "png_{}", by_day)):
        if parts is None:
            continue
        for split in ("train", "test"):
            dump(root / f"annotations/lis_coco_{pattern.format(split)}.json", coco_document(parts[split]))
            for sample in parts[split]:
                for kind in ("RGB", "RAW"):
                    link(sample, root / f"{kind}-{side}/JPEGImages" / sample.file.name)
    dump(root / "annotations/lis_coco_JPG_traintest+1.json", coco_document(splits["train"] + splits["test"]))


def darkface(root, splits):
    for sample in (sample for samples in splits.values() for sample in samples):
        link(sample, root / "DarkFace_Train_2021/image" / sample.file.name)
        corners = [f"{x} {y} {x + w} {y + h}" for _, (x, y, w, h) in sample.objects]
        write(root / f"DarkFace_Train_2021/label/{sample.file.stem}.txt", len(corners), *corners)


def msrs(root, splits):
    """Odd frames are by night. The test part also has boxes."""
    for split in ("train", "test"):
        for sample in splits[split]:
            number = int(sample.file.stem)
            for camera in ("vi", "ir"):
                link(sample, root / split / camera / f"{number:05}{'DN'[number % 2]}{sample.file.suffix}")
    for sample in splits["test"]:
        for camera in ("vi", "ir"):
            link(sample, root / "detection" / camera / sample.file.name)
        write(root / f"detection/labels/{sample.file.stem}.txt", *yolo_lines(sample))


def lol_v2(root):
    for kind in ("Real_captured", "Synthetic"):
        for split in ("Train", "Test"):
            for number in range(2):
                bright = picture(kind, split, number)
                for side, pixels in (("Low", bright // 8), ("Normal", bright)):
                    name = f"{side.lower()}{number:05}" if kind == "Real_captured" else f"r{number}t"
                    save(root / kind / split / side / f"{name}.png", pixels)


def lsrw(root):
    for split in ("Training data", "Eval"):
        for camera in ("Huawei", "Nikon"):
            for number in range(2):
                bright = picture(camera, split, number)
                save(root / split / camera / f"low/{number}.jpg", bright // 8)
                save(root / split / camera / f"high/{number}.jpg", bright)


def jittered_results(samples, seed=0):
    """Returns a detector's results, by file and class name: most true boxes, moved a little, and some false ones."""
    rng = np.random.default_rng(seed)
    results = []
    for sample in samples:
        for label, (x, y, w, h) in sample.objects:
            for spread in (0.06, 0.3):
                if rng.random() < 0.8:
                    box = ([x, y, w, h] + rng.uniform(-2, 2, 4) * spread * [w, h, w, h]).tolist()
                    names = {"file_name": sample.file.name, "category_name": CLASSES[label]}
                    results.append({"image_id": 0, "category_id": 0, "bbox": box, "score": rng.random()} | names)
    return results
