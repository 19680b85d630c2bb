"""The files of a segmenter that runs elsewhere: frames out, and a YouTube-VIS results file in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.data import masks
from bench.data.types import LabelledVideo, Videos
from bench.media.footage import Footage
from bench.media.images import Size, with_short_side
from bench.scoring import coco_json, placing
from bench.scoring.coco_json import Id, Mask, PredictedTrack
from bench.scoring.run_lengths import BadMask, read_runs
from bench.tasks.exporting import frame_paths, scene_folders, write_frames
from bench.tasks.results import of_known_classes
from bench.tasks.task import Inference
from darkbench_adapters import masks as pixel_masks
from darkbench_adapters.errors import InputError

FORMAT = 1
TRACKS_KEPT = 10  # of each video, as in YouTube-VIS's protocol


def _exported_size(video: LabelledVideo, inference: Inference) -> Size:
    return with_short_side(video.size, inference.side) if inference.side else video.size


def export(test: Videos, inference: Inference, folder: Path) -> None:
    """Write the frames as our own models see them, and a YouTube-VIS file without labels."""
    listed = []
    for video, name in zip(test.videos, scene_folders([video.footage for video in test.videos]), strict=True):
        size = _exported_size(video, inference)
        files = [folder / path for path in frame_paths(video.footage, name)]
        write_frames(replace(video.footage, size=size), files)
        listed.append(video._replace(footage=Footage(name, tuple(files)), size=size, tracks=[]))
    (folder / "input.json").write_bytes(Videos(listed, test.categories).truth_json({"format": FORMAT}))


def _at_full_size(track: Sequence[Mask], size: Size, exported: Size) -> list[Mask]:
    """Return checked masks of the annotations' size. Those of the exported size are resized, as our own models' are."""
    if all(getattr(mask, "size", None) == size for mask in track if mask):
        read_runs([track], len(track), *size)
        return list(track)
    read_runs([track], len(track), *exported)
    return [masks.from_counts(pixel_masks.counts(masks.decode(mask, exported), size), size) for mask in track]


def _best_tracks(
    file: Path, tracks: Sequence[PredictedTrack], video: LabelledVideo, uncut_length: int, inference: Inference
) -> list[PredictedTrack]:
    length = video.footage.length
    if any(track.score is None or len(track.segmentations) not in (length, uncut_length) for track in tracks):
        raise InputError(f"{file}: video {video.id}: a track needs a finite score and {length} masks.")
    best = sorted(tracks, key=lambda track: -(track.score or 0))[: inference.keep or TRACKS_KEPT]
    exported = _exported_size(video, inference)
    try:
        return [
            PredictedTrack(
                video.id,
                track.category_id,
                track.score,
                _at_full_size(track.segmentations[:length], video.size, exported),
            )
            for track in best
        ]
    except BadMask as error:
        raise InputError(f"{file}: video {video.id}: a track's {error}.") from None


def read(file: Path, test: Videos, inference: Inference, from_command: bool) -> list[list[PredictedTrack]]:
    """Return each test video's best tracks. The file may cover videos and frames that the scale leaves out."""
    every_video = test.uncut or test.videos
    annotated = (track.category_id for video in every_video for track in video.tracks)
    tracks = coco_json.read_json(file, list[PredictedTrack], "vis", results=True)
    tracks = of_known_classes(file, tracks, test.categories, annotated)
    index = {video.id: place for place, video in enumerate(every_video)}
    names = {video.id: video.footage.name for video in every_video}
    by_video: dict[Id, list[PredictedTrack]] = defaultdict(list)
    for track, place in zip(tracks, placing.units(file, tracks, "video", "video_name", index, names), strict=True):
        by_video[every_video[place].id].append(track)
    return [
        _best_tracks(file, by_video[video.id], video, every_video[index[video.id]].footage.length, inference)
        for video in test.videos
    ]
