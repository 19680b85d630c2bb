"""Small labelled sets in random layouts and naming habits, and what is needed to check their labels."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL import Image, ImageOps

from tests.support.trees import picture

IN = Path("in")


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def stored(path):
    return np.asarray(Image.open(path).convert("RGB"))


def id_map(box, size=(48, 64)):
    left, top, width, height = box
    mask = np.zeros(size, np.uint8)
    mask[top : top + height, left : left + width] = 1
    return mask


def save_mask(path, mask, style):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(mask)
    if style == "palette":
        image.putpalette([0, 0, 0, 128, 0, 0])
    elif style == "rgb":
        image = Image.fromarray(mask[..., None] * np.array([200, 30, 90], np.uint8))
    elif style == "16-bit":
        image = Image.fromarray(mask.astype(np.uint16) * 26001)
    image.save(path)
    return path


def save_lamp(path, scene, box, orientation=1, labelled_upright=False):
    """Save a dim picture with a white lamp, which `box` frames in the stored or in the upright pixels."""
    image = Image.fromarray(np.where(id_map(box)[..., None], 255, picture(scene) // 3).astype(np.uint8))
    if labelled_upright and orientation != 1:
        image = image.rotate({3: 180, 6: 90, 8: 270}[orientation], expand=True)
    exif = Image.Exif()
    exif[274] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, exif=exif, quality=95)
    return path


def lamp_in(path):
    """Return the box of the halved lamp, as a reader that obeys EXIF sees it."""
    pixels = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("L"))
    assert pixels.shape == (48, 64) and pixels.max() <= 128
    rows, columns = np.nonzero(pixels > 90)
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


class RandomSet:
    """Each method builds a set under `in`, and returns a function that reads (picture, box) pairs from a copy."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.masks = []
        self.pictures = 0
        self.clips = 0

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def box(self):
        return [int(self.rng.integers(2, 12)), int(self.rng.integers(2, 10)), 14, 10]

    def lamp(self, path, scene, box, *orientation):
        self.pictures += 1
        return save_lamp(path, scene, box, *orientation)

    def mask(self, path, box):
        self.masks.append(save_mask(path, id_map(box), self.pick("grey", "palette", "rgb", "16-bit")))

    def stills(self, folder, *orientations):
        habit = self.pick("{}", "IMG_{:04d}", "café ({})")
        for number in range(self.pick(2, 4)):
            name = habit.format(number) + self.pick(".jpg", ".JPG", ".jpeg", ".png", ".webp")
            box = self.box()
            box[0] = 2 + 15 * number  # lamps in one place would make the stills look like one scene
            self.clips += 1
            yield self.lamp(IN / folder / name, number, box, *self.pick((1, False), *orientations)), box

    def frames(self, folder):
        self.clips += 2
        for video in ("bear", "mask"):
            box = self.box()
            yield video, box, [self.lamp(IN / folder / video / f"{5 * k:05d}.jpg", video, box) for k in range(3)]

    def coco(self):
        folder = self.pick("images", "train2017", "masks", "data/GT")
        stills = list(self.stills(folder, (6, False), (8, True), (3, False)))
        images = [{"file_name": file.name, "height": 48, "width": 64, "box": box} for file, box in stills]
        write(IN / "annotations/train.json", json.dumps({"images": images}, ensure_ascii=self.pick(True, False)))
        for file, box in stills:
            self.mask(IN / "annotations/panoptic_train" / f"{file.stem}.png", box)
        return lambda root: [
            (root / folder / image["file_name"], image["box"])
            for image in json.loads((root / "annotations/train.json").read_bytes())["images"]
        ]

    def yolo(self):
        stills = list(self.stills("images/train", (6, True), (3, True)))
        for file, (left, top, width, height) in stills:
            line = f"0 {(left + width / 2) / 64} {(top + height / 2) / 48} {width / 64} {height / 48}\n"
            write(IN / "labels/train" / f"{file.stem}.txt", line)
        prefix = self.pick("./", "", f"{IN.resolve()}/", "../in/")
        lines = [f"{prefix}images/train/{file.name}" for file, _ in stills]
        write(IN / "train.txt", self.pick("", "\ufeff") + self.pick("\n", "\r\n").join(lines))
        path = self.pick(".", IN.resolve(), "../in", "../datasets/lamps")
        write(IN / "data.yaml", f"path: {path}  # the set\ntrain: train.txt\nval: images/train\nnames: [lamp]\n")

        def read(root):
            settings = yaml.safe_load((root / "data.yaml").read_text())
            for line in (root / settings["path"] / settings["train"]).read_text("utf-8-sig").splitlines():
                file = root / line
                label = file.parents[2] / "labels/train" / f"{file.stem}.txt"
                x, y, width, height = np.array(label.read_text().split()[1:], float) * [64, 48, 64, 48]
                yield file, np.round([x - width / 2, y - height / 2, width, height]).tolist()

        return read

    def voc(self):
        by_full_name = self.pick(True, False)
        for file, box in self.stills("JPEGImages", (6, False), (6, True), (3, False)):
            names = f"<filename>{file.name}</filename><path>{file.resolve()}</path>"
            text = f"<annotation>{names}<size><width>64</width><height>48</height></size><box>{box}</box></annotation>"
            write(IN / "Annotations" / f"{file.name if by_full_name else file.stem}.xml", text)
            self.mask(IN / "SegmentationObject" / f"{file.stem}.png", box)

        def read(root):
            for file in (root / "JPEGImages").iterdir():
                label = ElementTree.parse(root / "Annotations" / f"{file.name if by_full_name else file.stem}.xml")
                assert label.findtext("filename") == file.name
                yield Path(label.findtext("path")), json.loads(label.findtext("box"))

        return read

    def davis(self):
        folder = self.pick("Annotations", "Annotations_unsupervised")
        lines = []
        boxes = {}
        for video, box, frames in self.frames("JPEGImages/480p"):
            boxes[video] = box
            for frame in frames:
                self.mask(IN / folder / "480p" / video / f"{frame.stem}.png", boxes[video])
                lines.append(f"/JPEGImages/480p/{video}/{frame.name} /{folder}/480p/{video}/{frame.stem}.png \n")
        write(IN / "ImageSets/480p/val.txt", "".join(lines))

        def read(root):
            for line in (root / "ImageSets/480p/val.txt").read_text().splitlines():
                frame, mask = (root / name[1:] for name in line.split())
                assert mask.is_file()
                yield frame, boxes[frame.parent.name]

        return read

    def youtube_vis(self):
        videos = [
            {"file_names": [f"{video}/{frame.name}" for frame in frames], "height": 48, "width": 64, "box": box}
            for video, box, frames in self.frames("train/JPEGImages")
        ]
        write(IN / "train.json", json.dumps({"videos": videos}).replace("/", self.pick("/", "\\/")))
        return lambda root: [
            (root / "train/JPEGImages" / name, video["box"])
            for video in json.loads((root / "train.json").read_text())["videos"]
            for name in video["file_names"]
        ]

    def plain(self):
        mask_name = self.pick("a/{}_mask.png", "labels/{}.png", "gtFine/{}_gtFine_labelIds.png", "SegMaps/{}.png")
        delimiter = self.pick(",", ";", "\t")
        rows = []
        for file, box in self.stills("a", (6, False), (8, True)):
            self.mask(IN / mask_name.format(file.stem), box)
            rows.append(delimiter.join(map(str, [f"a\\{file.name}", *box])))
        write(IN / "boxes.csv", "\n".join(rows))
        return lambda root: [
            (root / name.replace("\\", "/"), list(map(int, box)))
            for name, *box in (row.split(delimiter) for row in (root / "boxes.csv").read_text().splitlines())
        ]
