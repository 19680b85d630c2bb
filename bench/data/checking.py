"""Reading real data through once before any training, and naming it by a hash of its content."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from bench.data.photos import Photos
from bench.data.types import Content, Pair, Scene, Videos, scenes_in
from bench.media.footage import Footage
from bench.media.images import Size, read_image
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring.run_lengths import BadMask, read_runs
from bench.stages.cache import Cache, Stage, digest
from darkbench_adapters.errors import InputError
from darkbench_adapters.fingerprints import file_digest


class _DecodedFile(NamedTuple):
    digest: str
    size: Size  # of its first frame


def _stamp(file: Path) -> tuple[str, int, int, int]:
    """Return what changes whenever a file does, without reading it."""
    try:
        status = file.stat()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    return str(file.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _decode(footage: Footage, file: Path) -> _DecodedFile:
    if footage.annotated:  # an eighth of the size still shows any damage, and the reader checks the full size
        read_image(file, footage.annotated, (1, 1))
        return _DecodedFile(file_digest(file), footage.annotated)
    shapes = [frame.shape for frame in footage.frames()] if footage.is_video else [read_image(file).shape]
    return _DecodedFile(file_digest(file), (shapes[0][0], shapes[0][1]))


def _check_sizes(scene: Scene, decoded: Mapping[Path, _DecodedFile]) -> None:
    first_file = scene.sides[0].files[0]
    expected = scene.size or decoded[first_file].size
    for side in scene.sides:
        for file in side.files:
            height, width = decoded[file].size
            if (height, width) != expected:
                source = "its annotation says" if scene.size else f"{first_file} is"
                raise InputError(f"{file}: it is {width}x{height}, but {source} {expected[1]}x{expected[0]}.")


def _check_masks(name: str, videos: Videos) -> None:
    for video in videos.videos:
        tracks = [labelled.segmentations for labelled in video.tracks]
        length = video.footage.length
        try:
            for index, masks in enumerate(tracks):
                if len(masks) != length:
                    raise BadMask(index, len(masks), f"ends it, but the video has {length} frames")
            read_runs(tracks, length, *video.size)
        except BadMask as error:
            raise InputError(f"{name}: video {video.footage.name}, track {error.track}: {error}.") from None


def _outline(scene: Scene) -> list[tuple[str, int, Size | None]]:
    return [(side.name, len(side.files), side.size) for side in scene.sides]


def checked[Data: Content](cache: Cache, name: str, data: Data) -> Stage[Data]:
    """Return one part of a data set as a stage whose key follows from its files' content and its labels.

    Every file is decoded once. A damaged file, a wrong size or a bad mask raises InputError.
    """
    scenes = scenes_in(data)
    sides = [side for scene in scenes for side in scene.sides]
    jobs = [(footage, file) for footage in sides for file in footage.files]
    files = [file for _, file in jobs]
    labels = None if isinstance(data, list) else data.truth_json()
    structure = digest([[_outline(scene) for scene in scenes], labels])

    def build(folder: Path) -> None:
        results = track(in_parallel(lambda job: _decode(*job), jobs), f"reading {name}", len(jobs))
        decoded = dict(zip(files, results, strict=True))
        for scene in scenes:
            if scene.has_one_size:
                _check_sizes(scene, decoded)
        if isinstance(data, Videos):
            _check_masks(name, data)
        (folder / "content").write_text(digest([structure, [decoded[file].digest for file in files]]))

    # The stamps keep unchanged files from being read again.
    settings = {"version": 1, "files": digest([_stamp(file) for file in files]), "structure": structure}
    fingerprint = cache.stage("check", name, settings, [], build, lambda folder: (folder / "content").read_text()).value
    return cache.view("data", name, {"name": name, "fingerprint": fingerprint}, [], lambda: data)


def checked_videos(cache: Cache, name: str, data: Videos) -> Stage[Videos]:
    """Return labelled videos as a checked stage."""
    return checked(cache, name, data)


def checked_photos(cache: Cache, name: str, data: Photos) -> Stage[Photos]:
    """Return images with boxes as a checked stage."""
    return checked(cache, name, data)


def checked_pairs(cache: Cache, name: str, data: list[Pair]) -> Stage[list[Pair]]:
    """Return pairs as a checked stage."""
    return checked(cache, name, data)


def checked_footage(cache: Cache, name: str, data: list[Footage]) -> Stage[list[Footage]]:
    """Return unlabelled footage as a checked stage."""
    return checked(cache, name, data)


def absent(cache: Cache, name: str, *advice: str) -> Stage[Any]:
    """Return a stage that stands for missing data or weights, and raises InputError with the advice when it is read."""

    # Raising late lets a plan be listed, and all its gaps be reported at once.
    def read(_: Path) -> NoReturn:
        raise InputError("\n".join(advice))

    return cache.stage("missing", name, {"name": name}, [], None, read, needs=advice)
