"""The values that the readers return."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import msgspec

from bench.data.coverage import Coverage, coverage_of
from bench.media.footage import Footage
from bench.media.images import Size, with_short_side
from bench.scoring.coco_json import Category, Id, TrueTrack


class Splits[Part](NamedTuple):
    """The training part and the test part of a data set."""

    train: Part
    test: Part


class Scene(NamedTuple):
    """The footage of one sample: a clip, a photograph, or the dark and the bright side of a pair."""

    sides: Sequence[Footage]  # the brightest is last
    size: Size | None = None  # of the frames, where the annotations state it
    has_one_size: bool = True  # frames of different sizes are an error


class LabelledFootage(Protocol):
    """One part of a data set, of any task. These two methods let it be checked, fingerprinted and compared."""

    def scenes(self) -> Sequence[Scene]:
        """Return the footage of each sample."""

    def truth_json(self) -> bytes:
        """Return all the labels, in a form that changes only when they do."""


class LabelledVideo(NamedTuple):
    """A video with the mask track of each object."""

    footage: Footage
    id: Id
    size: Size  # of the masks; the footage may be smaller
    tracks: list[TrueTrack]

    def first(self, count: int | None) -> LabelledVideo:
        """Return the first `count` frames, or all for None, with the tracks that appear in them."""
        tracks = [
            msgspec.structs.replace(
                track, segmentations=track.segmentations[:count], areas=track.areas and track.areas[:count]
            )
            for track in self.tracks
        ]
        visible_tracks = [track for track in tracks if any(track.segmentations)]
        return LabelledVideo(self.footage.first(count), self.id, self.size, visible_tracks)


def _video_entry(video: LabelledVideo) -> dict[str, object]:
    footage = video.footage
    file_names = [] if footage.is_video else [f"{footage.name}/{file.name}" for file in footage.files]
    height, width = video.size
    return {"id": video.id, "height": height, "width": width, "length": footage.length, "file_names": file_names}


class Videos(NamedTuple):
    """Labelled videos and their classes."""

    videos: list[LabelledVideo]
    categories: list[Category]
    uncut: Sequence[LabelledVideo] = ()  # the whole set, where a scale may have left videos or frames out

    @property
    def has_labels(self) -> bool:
        """Tell whether any video has a track."""
        return any(video.tracks for video in self.videos)

    def coverage(self, data: str, unit: str = "videos") -> Coverage:
        """Return how much of the whole set these videos are."""
        used = [video.footage for video in self.videos]
        return coverage_of(data, unit, used, [video.footage for video in self.uncut] or used)

    def scenes(self) -> list[Scene]:
        """Return each video's footage, with the size of its masks."""
        return [Scene([video.footage], video.size) for video in self.videos]

    def truth_json(self, info: dict[str, object] | None = None) -> bytes:
        """Return the labels as a YouTube-VIS file."""
        entries = [_video_entry(video) for video in self.videos]
        tracks = [track for video in self.videos for track in video.tracks]
        return msgspec.json.encode(
            {"info": info or {}, "videos": entries, "categories": self.categories, "annotations": tracks}
        )


class Pair(NamedTuple):
    """One scene, dark and bright, frame for frame."""

    dark: Footage
    bright: Footage

    def first(self, count: int | None) -> Pair:
        """Return the first `count` frames of both sides, or all for None."""
        return Pair(self.dark.first(count), self.bright.first(count))


type Content = LabelledFootage | list[Pair] | list[Footage]  # one part of any data set


def scenes_in(content: Content) -> Sequence[Scene]:
    """Return the footage of each sample. Loose footage without labels may mix sizes."""
    if not isinstance(content, list):
        return content.scenes()
    return [Scene([entry], has_one_size=False) if isinstance(entry, Footage) else Scene(entry) for entry in content]


def decoded_small(footage: Footage, side: int) -> Footage:
    """Return a photograph as footage with that short side, which is quick to decode. Other footage is unchanged."""
    if footage.annotated is None:
        return footage
    return replace(footage, size=with_short_side(footage.annotated, side))
