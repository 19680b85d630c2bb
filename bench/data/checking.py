"""Real data is read through once before any training, and named by a hash of its content."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from bench.data.photos import Photos
from bench.data.types import Pair, Videos
from bench.media.footage import Footage
from bench.media.images import Size, read_image
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring.run_lengths import BadMask, read_runs
from bench.stages.cache import Cache, Stage, digest
from darkbench_adapters.errors import InputError
from darkbench_adapters.fingerprints import file_digest


def _stamp(file: Path) -> tuple[str, int, int, int]:
    try:
        status = file.stat()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    return str(file.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _inspect(job: tuple[Footage, Path]) -> tuple[str, Size]:
    footage, file = job
    if footage.annotated:  # an eighth of the size still shows any damage, and the reader checks the full size
        read_image(file, footage.annotated, (1, 1))
        return file_digest(file), footage.annotated
    shapes = [frame.shape for frame in footage.frames()] if footage.is_video else [read_image(file).shape]
    return file_digest(file), (shapes[0][0], shapes[0][1])


def _check_masks(name: str, labels: Videos) -> None:
    for video in labels.videos:
        tracks, frames = [own.segmentations for own in video.tracks], video.footage.length
        try:
            for index, masks in enumerate(tracks):
                if len(masks) != frames:
                    raise BadMask(index, len(masks), f"ends it, but the video has {frames} frames")
            read_runs(tracks, frames, *video.size)
        except BadMask as error:
            raise InputError(f"{name}: video {video.footage.name}, track {error.track}: {error}.") from None


def _checked[Data](
    cache: Cache,
    name: str,
    data: Data,
    scenes: Sequence[tuple[Sequence[Footage], Size | None]],
    labels: Videos | Photos | None,
    *,
    one_size: bool = True,
) -> Stage[Data]:
    """`scenes` holds footage that must share one size, with that size where the annotations state it."""
    jobs = [(footage, file) for sides, _ in scenes for footage in sides for file in footage.files]
    structure = digest(
        [
            [[(side.name, len(side.files), side.size) for side in sides] for sides, _ in scenes],
            labels and labels.truth_json(),
        ]
    )

    def build(folder: Path) -> None:
        facts = dict(
            zip(
                (file for _, file in jobs),
                track(in_parallel(_inspect, jobs), f"reading {name}", len(jobs)),
                strict=True,
            )
        )
        for sides, stated in scenes if one_size else ():
            height, width = wanted = stated or facts[sides[0].files[0]][1]
            for file in (file for side in sides for file in side.files if facts[file][1] != wanted):
                source = "its annotation says" if stated else f"{sides[0].files[0]} is"
                raise InputError(
                    f"{file}: it is {facts[file][1][1]}x{facts[file][1][0]}, but {source} {width}x{height}."
                )
        if isinstance(labels, Videos):
            _check_masks(name, labels)
        (folder / "content").write_text(digest([structure, [facts[file][0] for _, file in jobs]]))

    # Unchanged files are not read again.
    stamps = {"version": 1, "files": digest([_stamp(file) for _, file in jobs]), "structure": structure}
    content = cache.stage("check", name, stamps, [], build, lambda folder: (folder / "content").read_text()).value
    return cache.view("data", name, {"name": name, "fingerprint": content}, [], lambda: data)


def checked_videos(cache: Cache, name: str, data: Videos) -> Stage[Videos]:
    return _checked(cache, name, data, [([video.footage], video.size) for video in data.videos], data)


def checked_photos(cache: Cache, name: str, data: Photos) -> Stage[Photos]:
    return _checked(cache, name, data, [([photo.footage()], photo.size) for photo in data.photos], data)


def checked_pairs(cache: Cache, name: str, data: list[Pair]) -> Stage[list[Pair]]:
    return _checked(cache, name, data, [(pair, None) for pair in data], None)


def checked_footage(cache: Cache, name: str, data: list[Footage]) -> Stage[list[Footage]]:
    return _checked(cache, name, data, [([footage], None) for footage in data], None, one_size=False)


def absent(cache: Cache, name: str, *advice: str) -> Stage[Any]:
    """Stands where data or weights are missing, so that a plan can be listed, and all gaps reported at once."""

    def read(_: Path) -> NoReturn:
        raise InputError("\n".join(advice))

    return cache.stage("missing", name, {"name": name}, [], None, read, needs=advice)
