"""Building LMOT-S: LMOT's validation boxes turned into masks by SAM, in YouTube-VIS's format."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.data import masks
from bench.data.readers import lmot
from bench.data.types import LabelledVideo, Videos
from bench.media.footage import Footage
from bench.media.images import read_image, resize, write_image
from bench.runtime.files import pretty_json, refuse_overwrite, write_bytes
from bench.runtime.progress import track
from bench.scoring.coco_json import Category, Mask, TrueTrack
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame
from darkbench_adapters.vis.sam import Segment

FORMAT = 1
HEIGHT = 720
# LMOT's classes as YouTube-VIS 2019's. Bicycles and buses have no counterpart, and are left out.
CATEGORIES = {1: Category(1, "person"), 3: Category(6, "sedan"), 4: Category(21, "motorbike"), 6: Category(29, "truck")}
_DARK_FOLDER = "valid"
_BRIGHT_FOLDER = "valid_light"


class _Clip(NamedTuple):
    """A run of one sequence's frames, which becomes one video."""

    sequence: lmot.Sequence
    boxes: dict[int, list[lmot.Box]]  # of the whole sequence, by frame number from 1
    frames: range  # indices from 0

    @property
    def name(self) -> str:
        """Return the sequence's name with the number of the first frame."""
        return f"{self.sequence.name}_{self.frames[0] + 1:06d}"

    def frame_file(self, draft: Path, side: str, index: int) -> Path:
        """Return where a frame of the dark or the bright side is written."""
        return draft / side / "JPEGImages" / self.name / f"{index + 1:06d}.png"


class _ClipLabels(msgspec.Struct):
    """The labels of a finished clip, stored so that a stopped build goes on from there."""

    size: tuple[int, int]
    tracks: list[TrueTrack]


def _boxes_by_frame(labels: Path, length: int) -> dict[int, list[lmot.Box]]:
    boxes: dict[int, list[lmot.Box]] = defaultdict(list)
    for box in lmot.read_boxes(labels):
        if not 1 <= box.frame <= length:
            raise InputError(f"{labels}: a box is in frame {box.frame}; the frames are 1 to {length}.")
        if box.category in CATEGORIES:
            boxes[box.frame].append(box)
    return boxes


def _cut_into_clips(root: Path, clip_frames: int) -> list[_Clip]:
    clips = []
    for sequence in lmot.read_split(root, "val"):
        length = len(sequence.dark)
        if sequence.labels is None or len(sequence.bright) != length:
            raise InputError(
                f"{root}: val/{sequence.name} needs gt/gt.txt, and as many frames in img_light_rgb as in img_dark_rgb."
            )
        boxes = _boxes_by_frame(sequence.labels, length)
        for start in range(0, length, clip_frames):
            clips.append(_Clip(sequence, boxes, range(start, min(start + clip_frames, length))))
    return clips


def _segment_boxes(
    frame: Frame, boxes: Sequence[lmot.Box], scale: float, segment: Segment
) -> Iterator[tuple[lmot.Box, Mask]]:
    """Yield each box that shows in a frame resized by `scale`, with SAM's mask cut to the box."""
    height, width = frame.shape[:2]
    corners = np.reshape([[box.left, box.top, box.left + box.width, box.top + box.height] for box in boxes], (-1, 4))
    corners = np.clip(corners * scale, 0, (width, height, width, height))
    visible = np.flatnonzero((corners[:, 2:] - corners[:, :2] >= 1).all(1))
    if not visible.size:
        return
    for index, mask in zip(visible.tolist(), segment(frame, corners[visible]), strict=True):
        left, top = np.floor(corners[index, :2]).astype(int)
        right, bottom = np.ceil(corners[index, 2:]).astype(int)
        inside_box = np.zeros_like(mask)
        inside_box[top:bottom, left:right] = mask[top:bottom, left:right]
        yield boxes[index], masks.encode(inside_box)


def _label_clip(clip: _Clip, video_id: int, draft: Path, segment: Segment) -> _ClipLabels:
    """Write a clip's frames at no more than 720p, and return the mask tracks of its bright side."""
    sequence = clip.sequence
    masks_by_object: dict[tuple[int, int], list[Mask]] = defaultdict(lambda: [None] * len(clip.frames))
    for position, index in enumerate(clip.frames):
        dark = read_image(sequence.dark[index])
        bright = read_image(sequence.bright[index])
        if dark.shape != bright.shape:
            raise InputError(f"{sequence.dark[index]} and {sequence.bright[index]} differ in size.")
        scale = min(1.0, HEIGHT / bright.shape[0])
        size = (round(bright.shape[0] * scale), round(bright.shape[1] * scale))
        bright = resize(bright, size)
        write_image(clip.frame_file(draft, _DARK_FOLDER, index), resize(dark, size))
        write_image(clip.frame_file(draft, _BRIGHT_FOLDER, index), bright)
        for box, mask in _segment_boxes(bright, clip.boxes[index + 1], scale, segment):
            masks_by_object[box.track, box.category][position] = mask
    tracks = [
        TrueTrack(video_id, CATEGORIES[category].id, object_masks)
        for (_, category), object_masks in sorted(masks_by_object.items())
        if any(object_masks)
    ]
    return _ClipLabels(size, tracks)


def _begin_or_resume(draft: Path, info: dict[str, Any], clips: Sequence[_Clip]) -> None:
    """Record a build's settings in its draft folder, or raise InputError if a different build is there."""
    sequences = {(clip.sequence.name, len(clip.sequence.dark), len(clip.boxes)) for clip in clips}
    settings = pretty_json(info | {"sequences": sorted(sequences)})
    file = draft / "done/settings"
    if file.exists() and file.read_bytes() != settings:
        raise InputError(f"{draft} holds an unfinished build with other settings or data. Repeat those, or remove it.")
    write_bytes(file, settings)


def build(root: Path, target: Path, sam: str, clip_frames: int, load_sam: Callable[[], Segment]) -> dict[str, Any]:
    """Write LMOT-S to `target` from the LMOT in `root`, and return a summary. `sam` is the name of the model."""
    if clip_frames < 1:
        raise InputError("--clip-frames must be at least 1.")
    refuse_overwrite(target, root)
    clips = _cut_into_clips(root, clip_frames)
    info: dict[str, Any] = {
        "format": FORMAT,
        "labels": "masks are model-labelled by SAM, from LMOT's boxes",
        "sam": Path(sam).name,
        "clip_frames": clip_frames,
    }
    draft = target.with_name(f".{target.name}.partial")
    _begin_or_resume(draft, info, clips)

    segmenter = cache(load_sam)  # not loaded at all if every clip is done
    videos = []
    for video_id, clip in enumerate(track(clips, "clips", len(clips)), start=1):
        labels_file = draft / "done" / f"{clip.name}.json"
        if not labels_file.exists():
            write_bytes(labels_file, msgspec.json.encode(_label_clip(clip, video_id, draft, segmenter())))
        labels = msgspec.json.decode(labels_file.read_bytes(), type=_ClipLabels)
        files = tuple(clip.frame_file(draft, _DARK_FOLDER, index) for index in clip.frames)
        videos.append(LabelledVideo(Footage(clip.name, files), video_id, labels.size, labels.tracks))
    tracks = [mask_track for video in videos for mask_track in video.tracks]
    for track_id, mask_track in enumerate(tracks, start=1):
        mask_track.id = track_id
    write_bytes(draft / "valid.json", Videos(videos, list(CATEGORIES.values())).truth_json(info))
    shutil.rmtree(draft / "done")
    draft.rename(target)
    return {"output": str(target), "clips": len(videos), "tracks": len(tracks), **info}
