"""YouTube-VIS files as a problem for the AP engine."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from adapters.errors import InputError
from bench.scoring import coco_json as coco
from bench.scoring import placing
from bench.scoring.ap import Guesses, Problem, Truths, pairs_of, starts_of
from bench.scoring.estimates import Floats
from bench.scoring.identity import Frames
from bench.scoring.precision import Ints
from bench.scoring.run_lengths import BadMask, Runs, intersections, read_runs
from bench.threads import in_parallel

SIZE_LIMITS = (128.0**2, 256.0**2)


class VideoFile(NamedTuple):
    path: Path
    tracks: Sequence[Any]
    order: Ints  # the file's entries, sorted by video
    unit: Ints
    label: Ints


class VideoTruth(NamedTuple):
    file: VideoFile
    videos: list[coco.Video]  # in the order of their ids
    video_index: dict[coco.Id, int]
    class_index: dict[coco.Id, int]
    classes: list[str]
    slices: dict[str, np.ndarray]
    categories: list[coco.Category]


def _sorted_by_video(path: Path, tracks: Sequence[Any], unit: Ints, label: Ints) -> VideoFile:
    order = np.argsort(unit, kind="stable")
    order = order[label[order] != placing.UNLISTED]
    return VideoFile(path, tracks, order, unit[order], label[order])


def units_of(
    videos: Sequence[coco.Video], index: dict[coco.Id, int], path: Path, found: Sequence[coco.FoundTrack]
) -> Ints:
    """Return each track's video as its place in the index: by `video_name` where both sides have names, else by id."""
    return placing.units(path, found, "video", "video_name", index, _folder_names(videos))


def _folder_names(videos: Sequence[coco.Video]) -> dict[coco.Id, str]:
    folders = {video.id: PureWindowsPath(video.file_names[0]).parent for video in videos if video.file_names}
    return {key: folder.as_posix() for key, folder in folders.items() if folder.name}


def read_truth(path: Path, slice_by: Sequence[str] = ()) -> VideoTruth:
    truth, flags = coco.read_truth(path, "vis", slice_by)
    tracks = truth.annotations
    videos = coco.index_by_id(path, truth.videos, "video")
    classes = coco.index_by_id(path, truth.categories, "category")
    unit = coco.places(path, tracks, "video", videos)
    label = coco.places(path, tracks, "category", classes)
    file = _sorted_by_video(path, tracks, unit, label)
    slices = {name: members[file.order] for name, members in flags.items()}
    in_order = sorted(truth.videos, key=lambda video: videos[video.id])
    return VideoTruth(
        file, in_order, videos, classes, coco.class_names(truth.categories, classes), slices, truth.categories
    )


def _fault(file: VideoFile, entry: int, cause: str) -> InputError:
    track = file.tracks[entry]
    name = f"track {entry} (counting from 0)" if getattr(track, "id", None) is None else f"the track with id {track.id}"
    return InputError(f"{file.path}: video {track.video_id}, {name}: {cause}.")


def runs_of(file: VideoFile, entries: Sequence[int], video: coco.Video, frames: int) -> Runs:
    masks = [file.tracks[entry].segmentations for entry in entries]
    for entry, track in zip(entries, masks, strict=True):
        if len(track) != frames:
            raise _fault(
                file, entry, f"it has {len(track)} frames, but the video has {frames}; use null where it is absent"
            )
    try:
        return read_runs(masks, frames, video.height, video.width)
    except BadMask as error:
        raise _fault(file, entries[error.track], str(error)) from None


def _mean_area(areas: Any) -> Floats:
    """Over the frames in which the object shows."""
    result: Floats = areas.sum(-1) / np.maximum((areas > 0).sum(-1), 1)
    return result


def read_problem(truth: VideoTruth, results: Path, *, per_frame: bool = False) -> tuple[Problem, list[Frames]]:
    """With `per_frame`, overlaps are also found between classes and kept for each frame."""
    found = coco.read_json(results, list[coco.FoundTrack], "vis", results=True)
    true = truth.file
    label = placing.labels(results, found, truth.categories, truth.class_index, true.label)
    guessed = _sorted_by_video(results, found, units_of(truth.videos, truth.video_index, results, found), label)
    notes = placing.unlisted_notes(found, label, truth.classes)
    scores = np.array([track.score for track in found], np.float64)
    if (bad := np.flatnonzero(~np.isfinite(scores))).size:
        raise _fault(guessed, int(bad[0]), "its score is NaN, infinite or null")
    pairs = pairs_of(true.unit, guessed.unit, len(truth.videos))
    true_starts, guess_starts = (starts_of(file.unit, len(truth.videos)) for file in (true, guessed))

    def overlap(unit: int) -> tuple[Floats, Floats, Floats, Frames | None]:
        video = truth.videos[unit]
        own_truths, own_guesses = (slice(*starts[unit : unit + 2]) for starts in (true_starts, guess_starts))
        true_entries, guess_entries = true.order[own_truths].tolist(), guessed.order[own_guesses].tolist()
        first = [true.tracks[entry] for entry in true_entries[:1]] + [found[entry] for entry in guess_entries[:1]]
        frames = video.length or len(video.file_names) or (len(first[0].segmentations) if first else 0)
        truths, guesses = (runs_of(true, true_entries, video, frames), runs_of(guessed, guess_entries, video, frames))
        wanted = (guessed.label[own_guesses, None] == true.label[own_truths]) | per_frame
        shared = intersections(guesses, truths, wanted, video.height)
        total = shared.sum(-1, dtype=np.int64)
        union = guesses.areas.sum(1)[:, None] + truths.areas.sum(1) - total
        true_areas = _mean_area(truths.areas)
        for place, entry in enumerate(true_entries):
            if stated := true.tracks[entry].areas:  # the official scorer trusts the file
                true_areas[place] = _mean_area(np.array([area or 0 for area in stated]))
        kept = Frames(shared, guesses.areas, truths.areas) if per_frame else None
        return (total / np.maximum(union, 1)).ravel(), true_areas, _mean_area(guesses.areas), kept

    *columns, frames = zip(*in_parallel(overlap, range(len(truth.videos))), strict=True)
    overlaps, true_areas, guess_areas = map(np.concatenate, columns)
    crowd = np.array([bool(true.tracks[entry].iscrowd) for entry in true.order])
    truths = Truths(true.unit, true.label, true_areas, crowd, truth.slices)
    guesses = Guesses(guessed.unit, guessed.label, guess_areas, scores[guessed.order])
    problem = Problem(len(truth.videos), truth.classes, truths, guesses, pairs, overlaps, SIZE_LIMITS, notes)
    return problem, list(frames) if per_frame else []
