"""What the readers give."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from bench.data.coverage import Coverage, coverage_of
from bench.media.footage import Footage
from bench.media.images import Size
from bench.scoring.coco_json import Category, Id, TrueTrack


class Splits[Part](NamedTuple):
    train: Part
    test: Part


class LabelledVideo(NamedTuple):
    footage: Footage
    id: Id
    size: Size  # of the masks; the footage may be smaller
    tracks: list[TrueTrack]

    def first(self, count: int | None) -> LabelledVideo:
        tracks = [
            msgspec.structs.replace(
                track, segmentations=track.segmentations[:count], areas=track.areas and track.areas[:count]
            )
            for track in self.tracks
        ]
        return LabelledVideo(
            self.footage.first(count), self.id, self.size, [track for track in tracks if any(track.segmentations)]
        )


class Videos(NamedTuple):
    videos: list[LabelledVideo]
    categories: list[Category]
    uncut: Sequence[LabelledVideo] = ()  # the whole set, where a scale may have left videos or frames out

    def coverage(self, data: str) -> Coverage:
        """Return how much of the whole set these videos are."""
        used = [video.footage for video in self.videos]
        return coverage_of(data, "videos", used, [video.footage for video in self.uncut] or used)

    def truth_json(self, info: dict[str, object] | None = None) -> bytes:
        """The labels as a YouTube-VIS file."""
        entries = [
            {
                "id": video.id,
                "height": video.size[0],
                "width": video.size[1],
                "length": video.footage.length,
                "file_names": []
                if video.footage.is_video
                else [f"{video.footage.name}/{file.name}" for file in video.footage.files],
            }
            for video in self.videos
        ]
        tracks = [track for video in self.videos for track in video.tracks]
        return msgspec.json.encode(
            {"info": info or {}, "videos": entries, "categories": self.categories, "annotations": tracks}
        )


class Pair(NamedTuple):
    """One scene, dark and bright, frame for frame."""

    dark: Footage
    bright: Footage

    def first(self, count: int | None) -> Pair:
        return Pair(self.dark.first(count), self.bright.first(count))
