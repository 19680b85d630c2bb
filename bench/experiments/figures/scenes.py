"""The test scenes of a qualitative figure: what each row made of them, and how well."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.data import masks
from bench.data.photos import Photos
from bench.data.types import Pair, Videos
from bench.media.footage import Footage, saved_frames
from bench.media.images import Size
from bench.scoring.coco_json import Category, Id, Mask, PredictedBox, PredictedTrack
from bench.scoring.fidelity import psnr
from bench.tasks.drawing import Mark, box_around, colour_of
from bench.tasks.results import RESULTS
from bench.tasks.vis.overlay import worth_drawing
from darkbench_adapters.protocols import Frame

_LEAST_IOU = 0.5  # of a match
_DETAIL_GRID = 24  # the reference's detail is averaged in this many cells down and across


class Focus(NamedTuple):
    """What the zoomed crop must show, in shares of the frame."""

    across: float
    down: float
    extent: float = 0.0


class Found(NamedTuple):
    """An object in one frame, true or predicted."""

    category_id: Id
    score: float | None  # None for a true one
    box: Sequence[float]  # left, top, width and height
    mask: NDArray[np.bool_] | None = None


class Panel(NamedTuple):
    """One picture of a scene: a frame, and the marks to draw on it."""

    frame: Frame
    size: Size  # that the marks are given in
    marks: Sequence[Mark] | None = None  # None for a picture that is shown as it is


class View(NamedTuple):
    """All that a figure shows of one scene."""

    input: Frame
    by_row: list[Panel]
    truth: Panel
    focus: Focus  # which no row has a say in


class Scene(NamedTuple):
    """One frame of the test set, with each row's score on it."""

    name: str
    scores: list[float]
    view: Callable[[], View]  # reads its pictures


class Reader(NamedTuple):
    """How the scenes of one task are read, with the words that say so under the figure."""

    scenes: Callable[[Any, Sequence[Path], float], list[Scene]]  # of a test set, each row's results and a threshold
    score_name: str
    ranked_by: str  # `{threshold}` stands for the least score that is drawn
    zoomed_on: str


def _frame_at(footage: Footage, index: int) -> Frame:
    return next(footage.chosen([index]))


def _iou(first: Found, second: Found) -> float:
    if first.mask is not None and second.mask is not None:
        return np.count_nonzero(first.mask & second.mask) / np.count_nonzero(first.mask | second.mask)
    boxes = np.array([first.box, second.box], float)
    sides = (boxes[:, :2] + boxes[:, 2:]).min(0) - boxes[:, :2].max(0)
    shared = float(sides.clip(0).prod())
    return shared and shared / (float(boxes[:, 2:].prod(1).sum()) - shared)


def panoptic_quality(truth: Sequence[Found], predicted: Sequence[Found]) -> float:
    """Return the summed IoU of the matches, as a percentage of the mean count of true and predicted objects.

    Each prediction in turn takes the true object of its class that it overlaps most, if the IoU is over 0.5.
    """
    unmatched = dict(enumerate(truth))
    total = 0.0
    for found in predicted:
        ious = {place: _iou(found, true) for place, true in unmatched.items() if true.category_id == found.category_id}
        best = max(ious, key=lambda place: ious[place], default=None)
        if best is not None and ious[best] > _LEAST_IOU:
            total += ious[best]
            del unmatched[best]
    return 200 * total / (len(truth) + len(predicted))


def _marks(objects: Sequence[Found], categories: Sequence[Category]) -> list[Mark]:
    """Return the objects as marks. Colours go by class, so that they agree between the rows and the truth."""
    places = {category.id: place for place, category in enumerate(categories)}
    marks = []
    for found in objects:
        place = places[found.category_id]
        name = categories[place].name or str(found.category_id)
        labels = [name] if found.score is None else [f"{name} {found.score:.0%}", f"{found.score:.0%}"]
        marks.append(Mark(found.box, labels, colour_of(place), found.mask))
    return marks


def _object_scene(
    name: str,
    read_frame: Callable[[], Frame],
    size: Size,
    categories: Sequence[Category],
    read_objects: Callable[[], list[list[Found]]],
) -> Scene:
    """Return the scene of one labelled frame. `read_objects` gives the true objects, and then each row's."""

    def view() -> View:
        # Masks are decoded again, since those of a whole test set would not fit in memory.
        objects = read_objects()
        frame = read_frame()
        truth, *by_row = [Panel(frame, size, _marks(listed, categories)) for listed in objects]
        by_area = sorted((found.box for found in objects[0]), key=lambda box: box[2] * box[3])
        left, top, width, height = by_area[len(by_area) // 2]
        extent = max(width / size[1], height / size[0])
        return View(frame, by_row, truth, Focus((left + width / 2) / size[1], (top + height / 2) / size[0], extent))

    true_objects, *predictions = read_objects()
    return Scene(name, [panoptic_quality(true_objects, predicted) for predicted in predictions], view)


def _confident_boxes(folder: Path, least_score: float) -> dict[Id, list[Found]]:
    """Return a row's boxes that are drawn, by image, the best first."""
    boxes = msgspec.json.decode((folder / RESULTS).read_bytes(), type=list[PredictedBox])
    by_image: dict[Id, list[Found]] = defaultdict(list)
    for box in sorted(boxes, key=lambda box: -(box.score or 0)):
        if (box.score or 0) >= least_score:
            by_image[box.image_id].append(Found(box.category_id, box.score, msgspec.structs.astuple(box.bbox)))
    return by_image


def _photo_scenes(test: Photos, folders: Sequence[Path], least_score: float) -> list[Scene]:
    by_row = [_confident_boxes(folder, least_score) for folder in folders]
    scenes = []
    for photo in test.photos:
        labelled = zip(photo.labels[~photo.crowd], photo.boxes[~photo.crowd].tolist(), strict=True)
        truth = [Found(test.categories[label].id, None, box) for label, box in labelled]
        if truth:
            objects = [truth, *(boxes[photo.id] for boxes in by_row)]
            read_frame = partial(_frame_at, photo.footage(), 0)
            scenes.append(_object_scene(photo.name, read_frame, photo.size, test.categories, objects.copy))
    return scenes


def _confident_tracks(folder: Path, least_score: float) -> dict[Id, list[PredictedTrack]]:
    """Return a row's tracks that are drawn, by video, the best first."""
    by_video = defaultdict(list)
    for track in msgspec.json.decode((folder / RESULTS).read_bytes(), type=list[PredictedTrack]):
        by_video[track.video_id].append(track)
    return {video_id: worth_drawing(tracks, least_score) for video_id, tracks in by_video.items()}


def _decoded(lists: Sequence[Sequence[tuple[Id, float | None, Mask]]], size: Size) -> list[list[Found]]:
    """Return lists of classes, scores and encoded masks as lists of objects, without the empty masks."""
    return [
        [
            Found(category_id, score, box_around(mask), mask)
            for category_id, score, encoded in listed
            if (mask := masks.decode(encoded, size)).any()
        ]
        for listed in lists
    ]


def _video_scenes(test: Videos, folders: Sequence[Path], least_score: float) -> list[Scene]:
    by_row = [_confident_tracks(folder, least_score) for folder in folders]
    scenes = []
    for video in test.videos:
        tracks = [track for track in video.tracks if not track.iscrowd]
        labelled = sorted({index for track in tracks for index, mask in enumerate(track.segmentations) if mask})
        if not labelled:
            continue
        index = labelled[len(labelled) // 2]
        truth = [(track.category_id, None, track.segmentations[index]) for track in tracks]
        if not _decoded([truth], video.size)[0]:
            continue
        predictions = [
            [(track.category_id, track.score, track.segmentations[index]) for track in of_row.get(video.id, [])]
            for of_row in by_row
        ]
        read_frame = partial(_frame_at, video.footage, index)
        read_objects = partial(_decoded, [truth, *predictions], video.size)
        name = f"{video.footage.name}, frame {index}"
        scenes.append(_object_scene(name, read_frame, video.size, test.categories, read_objects))
    return scenes


def _most_detailed(frame: Frame) -> Focus:
    grey = cv2.GaussianBlur(frame.astype(np.float32).mean(2), (0, 0), 1)  # so that noise does not count
    edges = cv2.resize(np.abs(cv2.Laplacian(grey, cv2.CV_32F)), (_DETAIL_GRID,) * 2, interpolation=cv2.INTER_AREA)
    detail = cv2.blur(edges, (_DETAIL_GRID // 4,) * 2)
    down, across = divmod(int(detail.argmax()), _DETAIL_GRID)
    return Focus(across / _DETAIL_GRID, down / _DETAIL_GRID)


def _pair_scene(pair: Pair, outputs: Sequence[Footage]) -> Scene:
    index = pair.bright.length // 2

    def frames() -> list[Frame]:
        return [_frame_at(footage, index) for footage in (pair.bright, *outputs)]

    def view() -> View:
        truth, *by_row = [Panel(frame, (frame.shape[0], frame.shape[1])) for frame in frames()]
        return View(_frame_at(pair.dark, index), by_row, truth, _most_detailed(truth.frame))

    reference, *enhanced = frames()
    name = pair.dark.name if pair.dark.length == 1 else f"{pair.dark.name}, frame {index}"
    return Scene(name, [psnr(reference, frame) for frame in enhanced], view)


def _pair_scenes(test: list[Pair], folders: Sequence[Path], least_score: float) -> list[Scene]:
    return [
        _pair_scene(pair, [saved_frames(pair.dark.name, folder / str(number)) for folder in folders])
        for number, pair in enumerate(test)
    ]


_BY_QUALITY = "panoptic quality (PQ) of the objects drawn, which are those with scores from {threshold}"
_MEDIAN_OBJECT = "the true object of median size"
READERS = {  # by the name of the task
    "detection": Reader(_photo_scenes, "PQ", _BY_QUALITY, _MEDIAN_OBJECT),
    "vis": Reader(_video_scenes, "PQ", _BY_QUALITY, _MEDIAN_OBJECT),
    "enhancement": Reader(_pair_scenes, "PSNR", "PSNR", "the most detailed part of the reference"),
}
