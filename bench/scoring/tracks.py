"""YouTube-VIS files as a problem for the AP engine."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from bench.runtime.files import first_few
from bench.runtime.threads import in_parallel
from bench.scoring import coco_json as coco
from bench.scoring import placing
from bench.scoring.ap import Guesses, Pairs, Problem, Truths, check_pair_count, starts_of, truth_ranges
from bench.scoring.estimates import Floats
from bench.scoring.identity import Frames
from bench.scoring.notes import probes
from bench.scoring.precision import Flags, Ints
from bench.scoring.run_lengths import BadMask, Runs, intersections, read_runs
from darkbench_adapters.errors import InputError

SIZE_LIMITS = (128.0**2, 256.0**2)
# A cell is one prediction against one object in one frame.
MAX_KEPT_CELLS = 250_000_000
_CELLS_AT_ONCE = 16_000_000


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


def _frame_counts(truth: VideoTruth, guessed: VideoFile) -> list[int]:
    """Return each video's number of frames. Where `length` and `file_names` disagree, its tracks choose."""
    in_tracks = {
        unit: len(file.tracks[entry].segmentations)
        for file in (guessed, truth.file)
        for unit, entry in zip(file.unit[::-1].tolist(), file.order[::-1].tolist(), strict=True)
    }
    counts = []
    for unit, video in enumerate(truth.videos):
        stated = [count for count in (video.length, len(video.file_names)) if count]
        masks = in_tracks.get(unit, 0)
        counts.append(masks if masks in stated or not stated else stated[0])
    return counts


def _length_notes(videos: Sequence[coco.Video], frame_counts: Sequence[int]) -> list[str]:
    odd = [
        f"video {video.id} (length {video.length}, {len(video.file_names)} names, scored on {frames} frames)"
        for video, frames in zip(videos, frame_counts, strict=True)
        if video.length is not None and video.file_names and video.length != len(video.file_names)
    ]
    if not odd:
        return []
    return [
        f"The ground truth's length disagrees with its file_names in {len(odd):,} of {len(videos):,} videos: "
        f"{first_few(odd, 3)}."
    ]


class _VideoOverlaps(NamedTuple):
    """What one video brings to the problem."""

    pair_counts: Ints  # of each guess
    truth: Ints
    overlap: Floats
    true_areas: Floats
    guess_areas: Floats


def _overlapping(
    guesses: Runs, truths: Runs, guess_label: Ints, true_label: Ints, any_class: Flags, height: int
) -> tuple[Ints, Ints, Floats]:
    """Return how many truths each guess overlaps, which they are, and the IoUs.

    A guess is compared with the truths of its class, or with all if it is flagged in `any_class`.
    """
    frames = truths.areas.shape[1]
    step = max(1, _CELLS_AT_ONCE // max(1, truths.areas.size))
    true_pixels = truths.areas.sum(1)
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    pair_count = 0
    for start in range(0, len(guess_label), step):
        rows = slice(start, start + step)
        some_guesses = Runs(
            guesses.edges, guesses.bounds[start * frames : (start + step) * frames + 1], guesses.areas[rows]
        )
        wanted = (guess_label[rows, None] == true_label) | any_class[rows, None]
        shared = intersections(some_guesses, truths, wanted, height).sum(-1, dtype=np.int64)
        guess, truth = np.nonzero(shared)
        pair_count += len(guess)
        check_pair_count(pair_count)
        union = some_guesses.areas.sum(1)[guess] + true_pixels[truth] - shared[guess, truth]
        parts.append((np.bincount(guess, minlength=len(shared)), truth, shared[guess, truth] / union))
    counts, pair_truths, overlaps = map(np.concatenate, zip(*parts, strict=True))
    return counts, pair_truths, overlaps


def read_problem(truth: VideoTruth, results: Path, *, per_frame: bool = False) -> tuple[Problem, list[Frames]]:
    """Read a results file of tracks, and find their overlaps with the ground truth.

    With `per_frame`, overlaps are also found between classes and kept for each frame.
    """
    found = coco.read_json(results, list[coco.FoundTrack], "vis", results=True)
    true = truth.file
    units = len(truth.videos)
    label = placing.labels(results, found, truth.categories, truth.class_index, true.label)
    guessed = _sorted_by_video(results, found, units_of(truth.videos, truth.video_index, results, found), label)
    scores = np.array([track.score for track in found], np.float64)
    if (bad := np.flatnonzero(~np.isfinite(scores))).size:
        raise _fault(guessed, int(bad[0]), "its score is NaN, infinite or null")
    scores = scores[guessed.order]
    frame_counts = _frame_counts(truth, guessed)
    first, stop = truth_ranges(true.unit, guessed.unit, units)
    if per_frame and (cells := int((stop - first) @ np.array(frame_counts)[guessed.unit])) > MAX_KEPT_CELLS:
        raise InputError(
            f"{results}: finding its errors compares every prediction with every object in every frame, {cells:,} "
            f"times, which would take too much memory; the limit is {MAX_KEPT_CELLS:,}. Score without --errors and "
            "--plot, or take the lowest-scored predictions out."
        )
    true_starts = starts_of(true.unit, units)
    guess_starts = starts_of(guessed.unit, units)
    any_class = probes(guessed.unit, scores, units) | per_frame

    def overlap(unit: int) -> tuple[_VideoOverlaps, Frames | None]:
        video = truth.videos[unit]
        true_part = slice(*true_starts[unit : unit + 2])
        guess_part = slice(*guess_starts[unit : unit + 2])
        true_entries = true.order[true_part].tolist()
        truths = runs_of(true, true_entries, video, frame_counts[unit])
        guesses = runs_of(guessed, guessed.order[guess_part].tolist(), video, frame_counts[unit])
        counts, pair_truths, overlaps = _overlapping(
            guesses, truths, guessed.label[guess_part], true.label[true_part], any_class[guess_part], video.height
        )
        true_areas = _mean_area(truths.areas)
        for place, entry in enumerate(true_entries):
            if stated := true.tracks[entry].areas:  # the official scorer trusts the file
                true_areas[place] = _mean_area(np.array([area or 0 for area in stated]))
        part = _VideoOverlaps(counts, true_part.start + pair_truths, overlaps, true_areas, _mean_area(guesses.areas))
        if not per_frame:
            return part, None
        everything = np.ones((len(guesses.areas), len(truths.areas)), bool)
        return part, Frames(intersections(guesses, truths, everything, video.height), guesses.areas, truths.areas)

    parts = []
    frames = []
    pair_count = 0
    for part, kept in in_parallel(overlap, range(units)):
        pair_count += len(part.truth)
        check_pair_count(pair_count)
        parts.append(part)
        if kept is not None:
            frames.append(kept)
    whole = _VideoOverlaps(*map(np.concatenate, zip(*parts, strict=True)))
    pairs = Pairs(np.concatenate([[0], np.cumsum(whole.pair_counts)]), whole.truth, whole.overlap)
    crowd = np.array([bool(true.tracks[entry].iscrowd) for entry in true.order])
    truths = Truths(true.unit, true.label, whole.true_areas, crowd, truth.slices)
    guesses = Guesses(guessed.unit, guessed.label, whole.guess_areas, scores)
    notes = placing.unlisted_notes(found, label, truth.classes) + _length_notes(truth.videos, frame_counts)
    if placing.carries(found, "video_name") and units > 1 and not _folder_names(truth.videos):
        notes.append(
            "The ground truth's file_names name no folders, so tracks were joined by video_id, not video_name."
        )
    return Problem(units, truth.classes, truths, guesses, pairs, SIZE_LIMITS, notes), frames
