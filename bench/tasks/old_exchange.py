"""Taking in the results of a command in another environment, or results that were made elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from bench.data import masks
from bench.data.photos import Photos
from bench.data.types import Videos
from bench.media.footage import Footage, save_frames
from bench.media.images import Size, images_in
from bench.runtime import processes
from bench.runtime.files import first_few, walk
from bench.scoring import boxes as scoring
from bench.scoring import coco_json, joining, placing
from bench.scoring.coco_json import Category, FoundTrack, Id
from bench.scoring.run_lengths import BadMask, read_runs
from bench.stages.cache import Notes
from bench.tasks.old_exporting import export_numbered, export_photos, export_videos, exported_size, named_frames
from darkbench_adapters import masks as pixel_masks
from darkbench_adapters.errors import InputError, PluginError
from darkbench_adapters.plugins.external import Command, ResultsFile


@contextmanager
def _results(model: Command | ResultsFile, export: Callable[[Path], None], name: str) -> Iterator[Path]:
    """What a command wrote wrongly fails its row. A fault in a given file is bad input."""
    if isinstance(model, ResultsFile):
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


def _known_classes(
    results: Path, found: Sequence[Any], categories: Sequence[Category], used: Iterable[Id]
) -> list[Any]:
    """Return the entries whose class the data has, each with the data's id for it."""
    index = {category.id: place for place, category in enumerate(categories)}
    annotated = np.array([index[category_id] for category_id in used], np.int64)
    labels = placing.labels(results, found, categories, index, annotated).tolist()
    return [
        msgspec.structs.replace(entry, category_id=categories[label].id, category_name=None)
        for entry, label in zip(found, labels, strict=True)
        if label != placing.UNLISTED
    ]


def _best_tracks(results: Path, test: Videos, side: int | None, keep: int) -> list[FoundTrack]:
    """Read the best `keep` tracks of each video. The file may cover videos and frames that the scale leaves out."""
    found = coco_json.read_json(results, list[FoundTrack], "vis", results=True)
    every_video = test.uncut or test.videos
    annotated = (track.category_id for video in every_video for track in video.tracks)
    found = _known_classes(results, found, test.categories, annotated)
    index = {video.id: place for place, video in enumerate(every_video)}
    names = {video.id: video.footage.name for video in every_video}
    places = placing.units(results, found, "video", "video_name", index, names).tolist()
    by_video: dict[Id, list[FoundTrack]] = defaultdict(list)
    for track, place in zip(found, places, strict=True):
        by_video[every_video[place].id].append(track)

    kept = []
    for video in test.videos:
        length = video.footage.length
        lengths = (length, every_video[index[video.id]].footage.length)
        if any(track.score is None or len(track.segmentations) not in lengths for track in by_video[video.id]):
            raise InputError(f"{results}: video {video.id}: a track needs a finite score and {length} masks.")
        for track in sorted(by_video[video.id], key=lambda track: -(track.score or 0))[:keep]:
            try:
                fitted = _fitted(track.segmentations[:length], video.size, exported_size(video.size, side))
            except BadMask as error:
                raise InputError(f"{results}: video {video.id}: a track's {error}.") from None
            kept.append(FoundTrack(video.id, track.category_id, track.score, fitted))
    return kept


def tracks(model: Command | ResultsFile, test: Videos, side: int | None, keep: int, file: Path) -> Notes:
    """Write the model's tracks as a YouTube-VIS results file for the test videos."""
    if not processes.is_main():
        return {}
    with _results(model, lambda folder: export_videos(test, side, folder), "results.json") as results:
        kept = _best_tracks(results, test, side, keep)
    file.write_bytes(msgspec.json.encode(kept))
    return {"videos": len(test.videos)}


def boxes(model: Command | ResultsFile, test: Photos, file: Path) -> Notes:
    """Write the model's boxes as a COCO results file. Those in images that the scale leaves out are dropped."""
    if not processes.is_main():
        return {}
    every_photo = test.uncut or test.photos
    with _results(model, lambda folder: export_photos(test, folder), "results.json") as results:
        found = coco_json.read_json(results, list[coco_json.FoundBox], "det", results=True)
        scoring.checked_boxes(results, found)
        annotated = (test.categories[label].id for photo in every_photo for label in photo.labels)
        found = _known_classes(results, found, test.categories, annotated)
        index = {photo.id: place for place, photo in enumerate(every_photo)}
        names = {photo.id: photo.name for photo in every_photo}
        places = placing.units(results, found, "image", "file_name", index, names).tolist()
    # An entry without a name gets none, so that scoring can still tell a mix-up of ids.
    for entry, place in zip(found, places, strict=True):
        entry.image_id = every_photo[place].id
        entry.file_name = entry.file_name and every_photo[place].name
    scored = {photo.id for photo in test.photos}
    file.write_bytes(msgspec.json.encode([entry for entry in found if entry.image_id in scored]))
    return {"images": len(test.photos)}


def _numbered_outputs(results: Path, scenes: Sequence[Footage]) -> list[Footage]:
    outputs = []
    for index, scene in enumerate(scenes):
        place = results / str(index)
        if not place.is_dir() or len(files := images_in(place)) != scene.length:
            raise InputError(f"{place}: expected {scene.length} frames, one for each that was exported.")
        outputs.append(Footage(scene.name, tuple(files)))
    return outputs


def _named_outputs(results: Path, scenes: Sequence[Footage]) -> list[Footage]:
    """Find each frame's output by its exported name. The folder may hold frames that the scale leaves out."""
    wanted = [path for paths in named_frames(scenes) for path in paths]
    files = [file for folder in walk(results) for file in images_in(folder)]
    names = [file.relative_to(results).as_posix() for file in files]
    if len(names) <= len(wanted):
        places = joining.pair(wanted, names, (Path("the test set"), results), "frames").places
    else:
        try:
            places = joining.join(wanted, names, results)
        except InputError:
            raise InputError(
                f"{results}: expected one output for each test frame under its own name, such as {first_few(wanted, 2)}."
            ) from None
    in_order = (files[place] for place in places)
    return [Footage(scene.name, tuple(islice(in_order, scene.length))) for scene in scenes]


def frames(model: Command | ResultsFile, scenes: Sequence[Footage], folder: Path) -> Notes:
    """Save the model's enhanced frames in `folder`, one numbered subfolder a scene."""
    if not processes.is_main():
        return {}
    with _results(model, lambda source: export_numbered(scenes, source), "") as results:
        # A folder of results may also be what a command wrote.
        is_numbered = isinstance(model, Command) or (
            (results / "0").is_dir() and all(scene.name != "0" for scene in scenes)
        )
        outputs = _numbered_outputs(results, scenes) if is_numbered else _named_outputs(results, scenes)
        for index, (scene, output) in enumerate(zip(scenes, outputs, strict=True)):
            if (shape := next(output.frames()).shape) != (wanted := next(scene.frames()).shape):
                raise InputError(f"{output.files[0]}: it is {shape[1]}x{shape[0]}, not {wanted[1]}x{wanted[0]}.")
            save_frames(folder / str(index), output.frames())
    return {"videos": len(scenes)}
