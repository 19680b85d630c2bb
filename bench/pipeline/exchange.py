"""The files that a command in another environment reads and writes, and results that were made elsewhere."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from adapters import masks as pixel_masks
from adapters.errors import InputError, PluginError
from adapters.exchange import Command, Given
from bench import processes
from bench.data import masks
from bench.data.photos import Photos
from bench.data.types import Videos
from bench.files import whole
from bench.media.footage import Footage, save_frames, saved_frames
from bench.media.images import Size, with_short_side
from bench.pipeline.cache import Notes
from bench.scoring import boxes as scoring
from bench.scoring import coco_json
from bench.scoring.run_lengths import BadMask, read_runs

FORMAT = 1


def export_footage(scenes: Sequence[Footage], folder: Path) -> None:
    for index, footage in enumerate(scenes):
        save_frames(folder / str(index), footage.frames())


def _seen_size(size: Size, side: int | None) -> Size:
    return with_short_side(size, side) if side else size


def export_videos(test: Videos, side: int | None, folder: Path) -> None:
    """The frames as our own models see them, and a YouTube-VIS file without labels."""
    sizes = [_seen_size(video.size, side) for video in test.videos]
    export_footage([replace(video.footage, size=size) for video, size in zip(test.videos, sizes, strict=True)], folder)
    listed = [
        video._replace(footage=saved_frames(str(index), folder / str(index)), size=size, tracks=[])
        for index, (video, size) in enumerate(zip(test.videos, sizes, strict=True))
    ]
    (folder / "input.json").write_bytes(Videos(listed, test.categories).truth_json({"format": FORMAT}))


def export_photos(test: Photos, folder: Path) -> None:
    """Copies of the images, and a COCO file without labels."""
    for photo in test.photos:
        if not (copy := (folder / photo.name.replace("\\", "/")).resolve()).is_relative_to(folder.resolve()):
            raise InputError(f"The file name {photo.name} points outside its data set.")
        with whole(copy) as draft:
            shutil.copyfile(str(photo.file), draft)
    (folder / "input.json").write_bytes(test.truth_json(labelled=False))


@contextmanager
def _results(model: Command | Given, export: Callable[[Path], None], name: str) -> Iterator[Path]:
    """What a command wrote wrongly fails its row. A fault in a given file is bad input."""
    if isinstance(model, Given):
        yield Path(model.path).expanduser()
        return
    with TemporaryDirectory(prefix="darkbench-") as scratch:
        export(source := Path(scratch, "input"))
        model.run(source, target := Path(scratch, "output"))
        try:
            yield target / name
        except InputError as error:
            raise PluginError(f"{' '.join(model.words)}: {str(error).replace(str(target), '{output}')}") from None


def _fitted(shapes: Sequence[coco_json.Mask], size: Size, seen: Size) -> list[coco_json.Mask]:
    """Masks of the exported frames' size are resized, as those of our own models are."""
    if all(getattr(mask, "size", None) == size for mask in shapes if mask):
        read_runs([shapes], len(shapes), *size)
        return list(shapes)
    read_runs([shapes], len(shapes), *seen)
    return [masks.from_counts(pixel_masks.counts(masks.decode(mask, seen), size), size) for mask in shapes]


def tracks(model: Command | Given, test: Videos, side: int | None, keep: int, file: Path) -> Notes:
    if not processes.is_main():
        return {}
    with _results(model, lambda folder: export_videos(test, side, folder), "results.json") as results:
        found = coco_json.read_json(results, list[coco_json.FoundTrack], "vis", results=True)
        units = coco_json.places(results, found, "video", {own.id: place for place, own in enumerate(test.videos)})
        coco_json.places(results, found, "category", {category.id: 0 for category in test.categories})
        kept, counts = [], [0] * len(test.videos)
        for track, unit in sorted(zip(found, units.tolist(), strict=True), key=lambda own: -(own[0].score or 0)):
            video, counts[unit] = test.videos[unit], counts[unit] + 1
            if track.score is None or len(track.segmentations) != video.footage.length:
                raise InputError(
                    f"{results}: video {video.id}: a track needs a finite score and {video.footage.length} masks."
                )
            if counts[unit] <= keep:
                try:
                    track.segmentations = _fitted(track.segmentations, video.size, _seen_size(video.size, side))
                except BadMask as error:
                    raise InputError(f"{results}: video {video.id}: a track's {error}.") from None
                kept.append(track)
    file.write_bytes(msgspec.json.encode(kept))
    return {"videos": len(test.videos)}


def boxes(model: Command | Given, test: Photos, file: Path) -> Notes:
    if not processes.is_main():
        return {}
    with _results(model, lambda folder: export_photos(test, folder), "results.json") as results:
        found = coco_json.read_json(results, list[coco_json.FoundBox], "det", results=True)
        images = [coco_json.Image(photo.id, photo.name) for photo in test.photos]
        units = scoring.units_of(images, {image.id: place for place, image in enumerate(images)}, results, found)
        coco_json.places(results, found, "category", {category.id: 0 for category in test.categories})
        scoring.checked_boxes(results, found)
    # Ids stay as they are where no name says better, so that scoring can still tell a mix-up.
    for entry, unit in zip(found, units.tolist(), strict=True):
        entry.image_id = images[unit].id
    file.write_bytes(msgspec.json.encode(found))
    return {"images": len(images)}


def frames(model: Command | Given, scenes: Sequence[Footage], folder: Path) -> Notes:
    if not processes.is_main():
        return {}
    with _results(model, lambda source: export_footage(scenes, source), "") as results:
        for index, footage in enumerate(scenes):
            place = results / str(index)
            made = saved_frames(footage.name, place) if place.is_dir() else None
            if made is None or len(made.files) != footage.length:
                raise InputError(f"{place}: expected {footage.length} frames, one for each that was exported.")
            if (shape := next(made.frames()).shape) != (wanted := next(footage.frames()).shape):
                raise InputError(f"{made.files[0]}: it is {shape[1]}x{shape[0]}, not {wanted[1]}x{wanted[0]}.")
            save_frames(folder / str(index), made.frames())
    return {"videos": len(scenes)}
