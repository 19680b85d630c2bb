"""Building LMOT-S: LMOT's validation boxes turned into masks by SAM, in YouTube-VIS's format."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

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
from darkbench_adapters.vis.sam import Segment

FORMAT = 1
HEIGHT = 720
# LMOT's classes as YouTube-VIS 2019's. Bicycles and buses have no counterpart, and are left out.
CATEGORIES = {1: Category(1, "person"), 3: Category(6, "sedan"), 4: Category(21, "motorbike"), 6: Category(29, "truck")}


class _Clip(msgspec.Struct):
    """One finished clip, kept so that a stopped build goes on from there."""

    size: tuple[int, int]
    tracks: list[TrueTrack]


def _label_clip(
    sequence: lmot.Sequence,
    boxes: dict[int, list[lmot.Box]],
    frames: range,
    number: int,
    folders: Sequence[Path],
    segment: Segment,
) -> _Clip:
    tracks: dict[tuple[int, int], list[Mask]] = defaultdict(lambda: [None] * len(frames))
    for place, index in enumerate(frames):
        dark, bright = read_image(sequence.dark[index]), read_image(sequence.bright[index])
        if dark.shape != bright.shape:
            raise InputError(f"{sequence.dark[index]} and {sequence.bright[index]} differ in size.")
        factor = min(1.0, HEIGHT / bright.shape[0])
        size = round(bright.shape[0] * factor), round(bright.shape[1] * factor)
        dark, bright = resize(dark, size), resize(bright, size)
        for folder, frame in zip(folders, (dark, bright), strict=True):
            write_image(folder / f"{index + 1:06d}.png", frame)
        own = boxes[index + 1]
        corners = np.reshape([[box.left, box.top, box.left + box.width, box.top + box.height] for box in own], (-1, 4))
        corners = np.clip(corners * factor, 0, size[::-1] * 2)
        inside = np.flatnonzero((corners[:, 2:] - corners[:, :2] >= 1).all(1))
        for slot, mask in zip(inside, segment(bright, corners[inside]) if inside.size else (), strict=True):
            left, top = np.floor(corners[slot, :2]).astype(int)
            right, bottom = np.ceil(corners[slot, 2:]).astype(int)
            within = np.zeros_like(mask)
            within[top:bottom, left:right] = mask[top:bottom, left:right]
            tracks[own[slot].track, own[slot].category][place] = masks.encode(within)
    seen = [(category, shapes) for (_, category), shapes in sorted(tracks.items()) if any(shapes)]
    return _Clip(size, [TrueTrack(number, CATEGORIES[category].id, shapes) for category, shapes in seen])


def build(root: Path, target: Path, sam: str, clip_frames: int, load_sam: Callable[[], Segment]) -> dict[str, Any]:
    if clip_frames < 1:
        raise InputError("--clip-frames must be at least 1.")
    refuse_overwrite(target, root)
    jobs = []
    for sequence in lmot.read_split(root, "val"):
        if sequence.labels is None or len(sequence.bright) != len(sequence.dark):
            raise InputError(
                f"{root}: val/{sequence.name} needs gt/gt.txt, and as many frames in img_light_rgb as in img_dark_rgb."
            )
        boxes: dict[int, list[lmot.Box]] = defaultdict(list)
        for box in lmot.read_boxes(sequence.labels):
            if not 1 <= box.frame <= len(sequence.dark):
                raise InputError(
                    f"{sequence.labels}: a box is in frame {box.frame}; the frames are 1 to {len(sequence.dark)}."
                )
            if box.category in CATEGORIES:
                boxes[box.frame].append(box)
        every = range(len(sequence.dark))
        jobs += [(sequence, boxes, every[start : start + clip_frames]) for start in every[::clip_frames]]

    info = {
        "format": FORMAT,
        "labels": "masks are model-labelled by SAM, from LMOT's boxes",
        "sam": Path(sam).name,
        "clip_frames": clip_frames,
    }
    draft = target.with_name(f".{target.name}.partial")
    settings = pretty_json(info | {"sequences": sorted({(job[0].name, len(job[0].dark), len(job[1])) for job in jobs})})
    if (draft / "done/settings").exists() and (draft / "done/settings").read_bytes() != settings:
        raise InputError(f"{draft} holds an unfinished build with other settings or data. Repeat those, or remove it.")
    write_bytes(draft / "done/settings", settings)

    videos, segment = [], None
    for number, (sequence, boxes, frames) in enumerate(track(jobs, "clips", len(jobs)), start=1):
        name = f"{sequence.name}_{frames[0] + 1:06d}"
        folders = [draft / side / "JPEGImages" / name for side in ("valid", "valid_light")]
        done = draft / "done" / f"{name}.json"
        if not done.exists():
            segment = segment or load_sam()
            write_bytes(done, msgspec.json.encode(_label_clip(sequence, boxes, frames, number, folders, segment)))
        clip = msgspec.json.decode(done.read_bytes(), type=_Clip)
        files = tuple(folders[0] / f"{index + 1:06d}.png" for index in frames)
        videos.append(LabelledVideo(Footage(name, files), number, clip.size, clip.tracks))
    tracks = [own for video in videos for own in video.tracks]
    for number, own in enumerate(tracks, start=1):
        own.id = number
    write_bytes(draft / "valid.json", Videos(videos, list(CATEGORIES.values())).truth_json(info))
    shutil.rmtree(draft / "done")
    draft.rename(target)
    return {"output": str(target), "clips": len(videos), "tracks": len(tracks), **info}
