"""`bench data check`: what a data folder holds, what it lacks, and whether test content is also trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.catalogue import DATA_SETS, DataSet
from bench.data.checking import checked_footage, checked_pairs, checked_photos, checked_videos
from bench.data.dark_sets import read_pair_set
from bench.data.readers import coco_boxes, coco_masks, lmot, pairs, real_lol_blur, youtube_vis
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced
from bench.data.video_sets import read_vis_set
from bench.media.finding import scenes_under, thumbnail
from bench.media.footage import Footage
from bench.runtime.threads import in_parallel
from bench.stages.run import Run
from darkbench_adapters.errors import InputError

Parts = dict[str, list[Footage]]

_SAME_SCENE = 0.95  # correlation of thumbnails
_LOOKS = 3  # frames of each video
_LOOK_SIDE = 64


def _read(run: Run, name: str, root: Path) -> tuple[Parts, str]:
    """Every frame is decoded once. Returns the footage of each part, and a remark."""
    cache, layout = run.cache, run.formats.get(name)
    if name == "nod" or layout == "coco":
        listed: list[str | None] = [
            own for own in coco_boxes.NOD_SETS if coco_boxes.annotation_files(root, own)["test"] and name == "nod"
        ]
        parts = {
            f"{own or name}/{part}": checked_photos(cache, f"{own or name}/{part}", photos).value.photos
            for own in [own for own in listed if own != "nod-combined"] or listed or [None]
            for part, photos in coco_boxes.read_set(root, own)._asdict().items()
            if photos
        }
        return {part: [photo.footage(_LOOK_SIDE) for photo in photos] for part, photos in parts.items()}, ""
    if name in ("sdsd", "did", "lol", "bvi-rlv") or layout == "pairs":
        sets = {} if name == "bvi-rlv" else read_pair_set(run, name)
        paired = {f"{key}/{part}": own for key, splits in sets.items() for part, own in splits._asdict().items()}
        paired = paired or {f"{name}/train": pairs.read_bvi_rlv(root)}
        return {
            part: [pair.bright for pair in checked_pairs(cache, part, own).value] for part, own in paired.items()
        }, ""
    if name in ("lmot", "dark", "real-lol-blur") or layout == "footage":
        if name == "lmot":
            splits = {"train": lmot.read_split(root, "train"), "test": lmot.read_split(root, "val")}
            for labels in (sequence.labels for sequence in splits["test"] if sequence.labels):
                lmot.read_boxes(labels)
            loose = {
                f"lmot/{part}": [Footage(sequence.name, sequence.dark) for sequence in own]
                for part, own in splits.items()
            }
        else:
            loose = (
                {f"{name}/train": scenes_under(root)}
                if name != "real-lol-blur"
                else {f"{name}/test": real_lol_blur.read_scenes(root)}
            )
        return {part: checked_footage(cache, part, own).value for part, own in loose.items()}, ""
    if name in ("coco", "lmot-s"):
        labelled = (
            {"coco/train": coco_masks.read_stills(root)}
            if name == "coco"
            else {"lmot-s/test": youtube_vis.read_split(root, "valid")}
        )
    else:
        labelled = {f"{name}/{part}": own for part, own in read_vis_set(layout or name, root)._asdict().items()}
    unlabelled = any(not any(video.tracks for video in own.videos) for own in labelled.values())
    remark = (
        "Its test videos have no labels: runs write a submission zip, and --validation scores a hold-out." * unlabelled
    )
    return {
        part: [video.footage for video in checked_videos(cache, part, own).value.videos]
        for part, own in labelled.items()
    }, remark


def _looks(parts: Parts, side: str) -> tuple[list[str], np.ndarray]:
    def of(footage: Footage) -> list[np.ndarray]:
        return [thumbnail(frame) for frame in footage.chosen(evenly_spaced(range(footage.length), _LOOKS))]

    chosen = [
        (f"{part}/{footage.name}", footage) for part, own in parts.items() if part.endswith(side) for footage in own
    ]
    looks = list(in_parallel(of, [footage for _, footage in chosen]))
    return [name for (name, _), own in zip(chosen, looks, strict=True) for _ in own], np.array(
        [look for own in looks for look in own]
    )


def overlaps(parts: Parts) -> Sequence[dict[str, Any]]:
    """Test scenes that look like a training scene of any set, whatever their names and brightness."""
    (train_names, train), (test_names, test) = _looks(parts, "/train"), _looks(parts, "/test")
    found: dict[str, dict[str, Any]] = {}
    for name, look in zip(test_names, test, strict=True) if train_names else ():
        similarity = train @ look
        if (best := float(similarity.max())) >= max(_SAME_SCENE, found.get(name, {}).get("similarity", 0)):
            found[name] = {"test": name, "train": train_names[similarity.argmax()], "similarity": round(best, 3)}
    return list(found.values())


def check(run: Run) -> dict[str, Any]:
    if not run.data:
        raise InputError("Name a data folder with --data or BENCH_DATA, or list sets in bench.toml.")
    sets, everything = [], Parts()
    for name, about in (DATA_SETS | dict.fromkeys(run.formats, DataSet("", "bench.toml"))).items():
        parts: Parts = {}
        status, note = "missing", f"From {about.source}. For {about.holds}."
        if name in run.data:
            try:
                status, (parts, note) = "found", _read(run, name, run.data[name])
            except InputError as error:
                status, note = "no images" if isinstance(error, NoImages) else "broken", str(error)
        counts = {
            part: {"scenes": len(own), "frames": sum(footage.length for footage in own)} for part, own in parts.items()
        }
        sets.append({"name": name, "status": status, "parts": counts, "note": note, "source": about.source})
        everything |= parts
    return {"sets": sets, "overlaps": overlaps(everything)}
