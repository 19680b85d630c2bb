"""YouTube-VIS files as a problem for the AP engine."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from bench.runtime.files import first_few
from bench.runtime.threads import in_parallel
from bench.scoring import coco_json as coco
from bench.scoring import placing
from bench.scoring.ap import GroundTruth, Predictions, Problem, starts_of, truth_ranges
from bench.scoring.estimates import Floats
from bench.scoring.identity import FrameOverlaps
from bench.scoring.mask_overlaps import MaskOverlaps, joined, mask_ious
from bench.scoring.notes import sample_best_predictions
from bench.scoring.precision import Flags, Ints
from bench.scoring.run_lengths import BadMask, Runs, intersections, read_runs
from darkbench_adapters.errors import InputError

SIZE_LIMITS = (128.0**2, 256.0**2)
# A cell is one prediction against one object in one frame.
MAX_KEPT_CELLS = 250_000_000


class TrackFile(NamedTuple):
    """The tracks of a ground-truth or results file."""

    path: Path
    tracks: Sequence[Any]  # in the order of the file
    order: Ints  # the indices of the tracks that count, sorted by video
    unit: Ints  # of those tracks, in that order
    label: Ints


class TrackTruth(NamedTuple):
    """A YouTube-VIS ground-truth file."""

    file: TrackFile
    videos: list[coco.Video]  # in the order of their ids
    video_index: dict[coco.Id, int]
    class_index: dict[coco.Id, int]
    classes: list[str]
    slices: dict[str, Flags]
    categories: list[coco.Category]


def _sorted_by_video(path: Path, tracks: Sequence[Any], unit: Ints, label: Ints) -> TrackFile:
    order = placing.order_by_unit(unit, label)
    return TrackFile(path, tracks, order, unit[order], label[order])


def _folder_names(videos: Sequence[coco.Video]) -> dict[coco.Id, str]:
    """Return the folder of each video's frames, by the video's id, where its `file_names` have one."""
    folders = {video.id: PureWindowsPath(video.file_names[0]).parent for video in videos if video.file_names}
    return {video_id: folder.as_posix() for video_id, folder in folders.items() if folder.name}


def read_truth(path: Path, slice_by: Sequence[str] = ()) -> TrackTruth:
    """Read and check a YouTube-VIS ground-truth file. `slice_by` names true/false fields of its annotations."""
    document, slices = coco.read_truth(path, coco.YOUTUBE_VIS, slice_by)
    tracks = document.annotations
    video_index = coco.index_by_id(path, document.videos, "video")
    class_index = coco.index_by_id(path, document.categories, "category")
    unit = coco.places(path, tracks, "video", video_index)
    label = coco.places(path, tracks, "category", class_index)
    file = _sorted_by_video(path, tracks, unit, label)
    slices = {name: members[file.order] for name, members in slices.items()}
    videos = sorted(document.videos, key=lambda video: video_index[video.id])
    classes = coco.class_names(document.categories, class_index)
    return TrackTruth(file, videos, video_index, class_index, classes, slices, document.categories)


def _track_error(file: TrackFile, index: int, cause: str) -> InputError:
    track = file.tracks[index]
    name = f"track {index} (counting from 0)" if getattr(track, "id", None) is None else f"the track with id {track.id}"
    return InputError(f"{file.path}: video {track.video_id}, {name}: {cause}.")


def _read_masks(file: TrackFile, indices: Sequence[int], video: coco.Video, frames: int) -> Runs:
    """Return the masks of some tracks of one video, or raise an InputError that names a bad track."""
    segmentations = [file.tracks[index].segmentations for index in indices]
    for index, masks in zip(indices, segmentations, strict=True):
        if len(masks) != frames:
            cause = f"it has {len(masks)} frames, but the video has {frames}; use null where it is absent"
            raise _track_error(file, index, cause)
    try:
        return read_runs(segmentations, frames, video.height, video.width)
    except BadMask as error:
        raise _track_error(file, indices[error.track], str(error)) from None


def _mean_area(areas: Any) -> Floats:
    """Return the mean area over the frames in which the object shows. The frames are the last axis."""
    mean: Floats = areas.sum(-1) / np.maximum((areas > 0).sum(-1), 1)
    return mean


def _frame_counts(truth: TrackTruth, predicted: TrackFile) -> list[int]:
    """Return each video's number of frames. Where `length` and `file_names` disagree, its first track decides."""
    track_lengths: dict[int, int] = {}
    for file in (truth.file, predicted):
        for unit, index in zip(file.unit.tolist(), file.order.tolist(), strict=True):
            track_lengths.setdefault(unit, len(file.tracks[index].segmentations))
    counts = []
    for unit, video in enumerate(truth.videos):
        stated = [count for count in (video.length, len(video.file_names)) if count]
        track_length = track_lengths.get(unit, 0)
        counts.append(track_length if track_length in stated or not stated else stated[0])
    return counts


def _length_notes(videos: Sequence[coco.Video], frame_counts: Sequence[int]) -> list[str]:
    inconsistent = [
        f"video {video.id} (length {video.length}, {len(video.file_names)} names, scored on {frames} frames)"
        for video, frames in zip(videos, frame_counts, strict=True)
        if video.length is not None and video.file_names and video.length != len(video.file_names)
    ]
    if not inconsistent:
        return []
    return [
        f"The ground truth's length disagrees with its file_names in {len(inconsistent):,} of {len(videos):,} videos: "
        f"{first_few(inconsistent, 3)}."
    ]


def _all_overlaps(
    truth: TrackTruth, predicted: TrackFile, frame_counts: Sequence[int], any_class: Flags, per_frame: bool
) -> tuple[MaskOverlaps, list[FrameOverlaps]]:
    """Return the overlaps of the tracks of all videos and, with `per_frame`, those of each video's frames."""
    true = truth.file
    truth_starts = starts_of(true.unit, len(truth.videos))
    prediction_starts = starts_of(predicted.unit, len(truth.videos))

    def video_overlaps(unit: int) -> tuple[MaskOverlaps, FrameOverlaps | None]:
        video = truth.videos[unit]
        true_rows = slice(truth_starts[unit], truth_starts[unit + 1])
        predicted_rows = slice(prediction_starts[unit], prediction_starts[unit + 1])
        true_indices = true.order[true_rows].tolist()
        truths = _read_masks(true, true_indices, video, frame_counts[unit])
        predictions = _read_masks(predicted, predicted.order[predicted_rows].tolist(), video, frame_counts[unit])
        counts, pair_truths, ious = mask_ious(
            predictions,
            truths,
            predicted.label[predicted_rows],
            true.label[true_rows],
            any_class[predicted_rows],
            video.height,
        )
        true_areas = _mean_area(truths.areas)
        for row, index in enumerate(true_indices):
            if stated_areas := true.tracks[index].areas:  # the official scorer trusts the file
                true_areas[row] = _mean_area(np.array([area or 0 for area in stated_areas]))
        overlaps = MaskOverlaps(counts, true_rows.start + pair_truths, ious, true_areas, _mean_area(predictions.areas))
        if not per_frame:
            return overlaps, None
        all_pairs = np.ones((len(predictions.areas), len(truths.areas)), bool)
        shared = intersections(predictions, truths, all_pairs, video.height)
        return overlaps, FrameOverlaps(shared, predictions.areas, truths.areas)

    by_frame = []

    def by_video() -> Iterator[MaskOverlaps]:
        for overlaps, frame_overlaps in in_parallel(video_overlaps, range(len(truth.videos))):
            if frame_overlaps is not None:
                by_frame.append(frame_overlaps)
            yield overlaps

    return joined(by_video()), by_frame


def _check_cell_count(results: Path, cells: int) -> None:
    if cells > MAX_KEPT_CELLS:
        raise InputError(
            f"{results}: finding its errors compares every prediction with every object in every frame, {cells:,} "
            f"times, which would take too much memory; the limit is {MAX_KEPT_CELLS:,}. Score without --errors and "
            "--plot, or take the lowest-scored predictions out."
        )


def read_problem(truth: TrackTruth, results: Path, *, per_frame: bool = False) -> tuple[Problem, list[FrameOverlaps]]:
    """Read a results file of tracks, and find their overlaps with the ground truth.

    With `per_frame`, overlaps are also found between classes and returned for each frame.
    """
    true = truth.file
    units = len(truth.videos)
    folder_names = _folder_names(truth.videos)
    tracks = coco.read_json(results, list[coco.PredictedTrack], coco.YOUTUBE_VIS.name, results=True)
    label = placing.labels(results, tracks, truth.categories, truth.class_index, true.label)
    unit = placing.units(results, tracks, "video", "video_name", truth.video_index, folder_names)
    predicted = _sorted_by_video(results, tracks, unit, label)
    scores = np.array([track.score for track in tracks], np.float64)
    is_finite = np.isfinite(scores)
    if not is_finite.all():
        raise _track_error(predicted, int(is_finite.argmin()), "its score is NaN, infinite or null")
    scores = scores[predicted.order]

    frame_counts = _frame_counts(truth, predicted)
    first, stop = truth_ranges(true.unit, predicted.unit, units)
    if per_frame:
        _check_cell_count(results, int((stop - first) @ np.array(frame_counts)[predicted.unit]))
    any_class = sample_best_predictions(predicted.unit, scores, units) | per_frame
    overlaps, by_frame = _all_overlaps(truth, predicted, frame_counts, any_class, per_frame)

    crowd = np.array([bool(true.tracks[index].iscrowd) for index in true.order])
    truths = GroundTruth(true.unit, true.label, overlaps.true_areas, crowd, truth.slices)
    predictions = Predictions(predicted.unit, predicted.label, overlaps.predicted_areas, scores)
    notes = placing.unlisted_notes(tracks, label, truth.classes) + _length_notes(truth.videos, frame_counts)
    if placing.any_has(tracks, "video_name") and units > 1 and not folder_names:
        notes.append(
            "The ground truth's file_names name no folders, so tracks were joined by video_id, not video_name."
        )
    return Problem(units, truth.classes, truths, predictions, overlaps.pairs(), SIZE_LIMITS, notes), by_frame
