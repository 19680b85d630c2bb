"""The labelled bright video that a run uses: the real set if it is at hand, else a named stand-in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from adapters.errors import InputError, unknown
from adapters.protocols import Frame
from bench.data import coco, davis, scenes, youtube_vis
from bench.data.catalogue import missing
from bench.data.coverage import Coverage
from bench.data.layout import NoImages
from bench.data.selection import held_out, spread
from bench.data.types import Labelled, Splits, Videos
from bench.files import blaming, some
from bench.media.footage import Footage, Resizing, save_frames, saved_frames
from bench.media.images import with_short_side
from bench.pipeline.cache import Stage
from bench.pipeline.checks import absent, checked_videos
from bench.pipeline.setup import Setup
from bench.progress import say, track
from bench.threads import in_parallel

_PREFERRED = ("ytvis_2019", "davis")
_CHOICES = (*_PREFERRED, "scenes", "ytvis_2021", "ovis")


class VisData(NamedTuple):
    name: str
    train: Stage[Videos]
    test: Stage[Videos]
    labelled: bool = True  # whether the test videos have annotations

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.test.value.coverage(self.name)


def read_vis_set(layout: str, root: Path) -> Splits[Videos]:
    if layout == "davis":
        return Splits(davis.read_split(root, "train"), davis.read_split(root, "val"))
    return Splits(youtube_vis.read_split(root, "train"), youtube_vis.read_split(root, "valid"))


def cut_to_scale(setup: Setup, videos: Sequence[Labelled], count: int | None) -> list[Labelled]:
    return [video.first(setup.scale.video_frames) for video in spread(videos, count)]


def _sized(setup: Setup, whole: Splits[Videos]) -> Splits[Videos]:
    train, test = whole.train.videos, whole.test.videos
    if setup.validation:
        train, test = held_out(train, lambda video: video.footage.name)
    elif repeated := _sharing_frames(test, train):
        raise InputError(f"These test videos are training videos too: {some(repeated)}. Take them out of one list.")
    categories = whole.train.categories
    trained_on = cut_to_scale(setup, train, setup.scale.train_videos)
    # Videos without labels can only be submitted, and a submission must be whole.
    scored = cut_to_scale(setup, test, setup.scale.test_videos) if any(video.tracks for video in test) else test
    return Splits(Videos(trained_on, categories), Videos(scored, categories, test))


def _sharing_frames(test: Sequence[Labelled], train: Sequence[Labelled]) -> list[str]:
    training_files = {file for video in train for file in video.footage.files}
    return [video.footage.name for video in test if not training_files.isdisjoint(video.footage.files)]


def _embedded(setup: Setup) -> VisData:
    cache, scale = setup.cache, setup.scale
    made = cache.stage(
        "scenes",
        "the embedded data",
        {"version": scenes.VERSION, "counts": scale.scenes},
        [],
        lambda folder: scenes.write_scenes(folder, *scale.scenes),
        lambda folder: _sized(setup, read_vis_set("scenes", folder)),
    )
    counts = scale.train_videos, scale.test_videos
    limits = {"validation": setup.validation, "videos": counts, "frames": scale.video_frames}
    train = cache.view("data", "scenes, training", limits | {"name": "scenes/train"}, [made], lambda: made.value.train)
    test = cache.view("data", "scenes, test", limits | {"name": "scenes/test"}, [made], lambda: made.value.test)
    return VisData("scenes", train, test)


def _real(setup: Setup, name: str) -> VisData:
    if name not in setup.data:
        lacking = absent(setup.cache, name, missing(name))
        return VisData(name, lacking, lacking)
    whole = read_vis_set(setup.formats.get(name, name), setup.data[name])
    with blaming(setup.data[name]):
        train, test = _sized(setup, whole)
    stages = checked_videos(setup.cache, f"{name}/train", train), checked_videos(setup.cache, f"{name}/test", test)
    return VisData(name, *stages, labelled=any(video.tracks for video in test.videos))


def _find(setup: Setup) -> VisData:
    own = list(setup.sets_in("youtube-vis", "davis"))
    chosen = setup.scale.vis_data or next(iter(own), _PREFERRED[0] if setup.scale_name == "paper" else None)
    if chosen is not None:
        if chosen not in (*_CHOICES, *own):
            raise unknown("VIS data set", chosen, [*_CHOICES, *own])
        return _embedded(setup) if chosen == "scenes" else _real(setup, chosen)
    for name in (name for name in _PREFERRED if name in setup.data):
        try:
            return _real(setup, name)
        except NoImages as error:
            say(f"{error} A stand-in serves.")
    return _embedded(setup)


def vis_data(setup: Setup) -> VisData:
    return setup.once("vis data", lambda: _find(setup))


def scorable_vis_data(setup: Setup) -> VisData:
    if not (data := vis_data(setup)).labelled:
        raise InputError(f"{setup.data[data.name]}: its test videos have no labels. Use --validation.")
    return data


def coco_stills(setup: Setup) -> Stage[Videos] | None:
    """The class map exists only for YouTube-VIS 2019; other sets train without pseudo-videos."""
    if vis_data(setup).name != "ytvis_2019":
        return None
    if "coco" not in setup.data:
        return absent(setup.cache, "coco", missing("coco"))
    return setup.once("coco", lambda: checked_videos(setup.cache, "coco/train", coco.read_stills(setup.data["coco"])))


def footage_of(videos: Stage[Videos]) -> Stage[list[Footage]]:
    return videos.cache.view("frames", videos.label, {}, [videos], lambda: [own.footage for own in videos.value.videos])


def class_names(videos: Stage[Videos]) -> tuple[str, ...]:
    return () if videos.kind == "missing" else tuple(own.name or str(own.id) for own in videos.value.categories)


def at_side(video: Labelled, side: int, resizing: Resizing = "area") -> Footage:
    return replace(video.footage, size=with_short_side(video.size, side), resizing=resizing)


def refilmed(
    videos: Stage[Videos],
    side: int,
    label: str,
    settings: Mapping[str, Any],
    inputs: Sequence[Stage[Any] | None],
    film: Callable[[Footage], Iterable[Frame]],
    resizing: Resizing = "area",
) -> Stage[Videos]:
    """The videos at the models' size, passed through `film` once and stored without loss."""

    def build(folder: Path) -> None:
        jobs = list(enumerate(videos.value.videos))
        done = in_parallel(lambda job: save_frames(folder / str(job[0]), film(at_side(job[1], side, resizing))), jobs)
        for _ in track(done, label, len(jobs)):
            pass

    def read(folder: Path) -> Videos:
        changed = [
            video._replace(footage=saved_frames(video.footage.name, folder / str(index)))
            for index, video in enumerate(videos.value.videos)
        ]
        return videos.value._replace(videos=changed)

    sizing = {"side": side} if resizing == "area" else {"side": side, "resizing": resizing}
    return videos.cache.stage("footage", label, {**settings, **sizing}, [videos, *inputs], build, read)
