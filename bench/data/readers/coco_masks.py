"""COCO's training images as one-frame videos with YouTube-VIS 2019's classes, for pseudo-videos."""

from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from bench.data.readers.layout import NoImages, child, folder_holding, folders_where
from bench.data.types import LabelledVideo, Splits, Videos
from bench.media.footage import Footage
from bench.scoring import coco_json
from bench.scoring.coco_json import Category, Flag, Id, Mask, TrueTrack
from darkbench_adapters.errors import InputError

# By id, never by name: COCO's mouse is the device.
TO_YOUTUBE_VIS_2019: dict[Id, int] = {
    1: 1, 2: 21, 3: 6, 4: 21, 5: 28, 7: 17, 8: 29, 9: 34, 17: 14, 18: 8, 19: 18,
    21: 15, 22: 32, 23: 20, 24: 30, 25: 22, 35: 33, 36: 33, 41: 5, 42: 27, 43: 40,
}  # fmt: skip
TRAINING_ONLY = (2, 35)  # a bicycle is no motorbike, and skis are no snowboard
CLASSES = 91  # COCO's ids are below this
_FILE = "instances_train2017.json"
_PROBED_IMAGES = 20  # a folder holds the images if it has any of these


class _Instance(Struct):
    image_id: Id
    category_id: Id
    segmentation: Mask
    iscrowd: Flag = 0


def read_stills(root: Path) -> Videos:
    """Return each training image that shows one of the classes, without its crowds."""
    file = child(folder_holding(root, _FILE), _FILE)
    assert file is not None
    truth = coco_json.read_json(file, coco_json.ImageTruth[_Instance], "det", results=False)
    if not all(image.file_name and image.height and image.width for image in truth.images):
        raise InputError(f"{file}: every image needs a file_name, a height and a width.")

    def holds_images(folder: Path) -> bool:
        return any((folder / image.file_name).exists() for image in truth.images[:_PROBED_IMAGES])

    image_folders = folders_where(root, holds_images)
    if not image_folders:
        raise NoImages(f"{root}: it has annotations, but no train2017 images.")
    tracks = defaultdict(list)
    for instance in coco_json.require_annotations(file, truth.annotations):
        if instance.category_id in TO_YOUTUBE_VIS_2019 and not instance.iscrowd:
            category_id = TO_YOUTUBE_VIS_2019[instance.category_id]
            tracks[instance.image_id].append(TrueTrack(instance.image_id, category_id, [instance.segmentation]))
    stills = []
    for image in truth.images:
        if tracks[image.id]:
            footage = Footage(image.file_name, (image_folders[0] / image.file_name,))
            stills.append(LabelledVideo(footage, image.id, (image.height, image.width), tracks[image.id]))
    return Videos(stills, [Category(category_id) for category_id in sorted(set(TO_YOUTUBE_VIS_2019.values()))])


def read_set(root: Path) -> Splits[Videos | None]:
    """Return the stills as the training part."""
    return Splits(read_stills(root), None)


def as_youtube_vis_2019() -> dict[int, Id]:
    """Return YouTube-VIS 2019's category id for each COCO id that means the same class."""
    return {int(coco_id): vis_id for coco_id, vis_id in TO_YOUTUBE_VIS_2019.items() if coco_id not in TRAINING_ONLY}


def as_one_class() -> dict[int, Id]:
    """Return the category id 1 for every COCO id: whatever a model finds is an object."""
    return dict.fromkeys(range(CLASSES), 1)
