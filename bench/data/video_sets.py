"""The labelled bright video that a run uses: the real set if it is at hand, else a named stand-in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bench.data.catalogue import missing
from bench.data.checking import absent, checked_videos
from bench.data.coverage import Coverage
from bench.data.embedded import scenes
from bench.data.readers import coco_masks, davis, youtube_vis
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced, held_out
from bench.data.types import LabelledVideo, Splits, Videos
from bench.media.footage import Footage, Resizing, save_frames, saved_frames
from bench.media.images import with_short_side
from bench.runtime.files import first_few, naming_file
from bench.runtime.progress import say, track
from bench.runtime.threads import in_parallel
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.protocols import Frame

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


def cut_to_scale(run: Run, videos: Sequence[LabelledVideo], count: int | None) -> list[LabelledVideo]:
    return [video.first(run.settings.video_frames) for video in evenly_spaced(videos, count)]


def _sized(run: Run, whole: Splits[Videos]) -> Splits[Videos]:
    train, test = whole.train.videos, whole.test.videos
    if run.validation:
        train, test = held_out(train, lambda video: video.footage.name)
    elif repeated := _sharing_frames(test, train):
        raise InputError(
            f"These test videos are training videos too: {first_few(repeated)}. Take them out of one list."
        )
    categories = whole.train.categories
    trained_on = cut_to_scale(run, train, run.settings.train_videos)
    # Videos without labels can only be submitted, and a submission must be whole.
    scored = cut_to_scale(run, test, run.settings.test_videos) if any(video.tracks for video in test) else test
    return Splits(Videos(trained_on, categories), Videos(scored, categories, test))


def _sharing_frames(test: Sequence[LabelledVideo], train: Sequence[LabelledVideo]) -> list[str]:
    training_files = {file for video in train for file in video.footage.files}
    return [video.footage.name for video in test if not training_files.isdisjoint(video.footage.files)]


def _embedded(run: Run) -> VisData:
    cache, scale = run.cache, run.settings
    made = cache.stage(
        "scenes",
        "the embedded data",
        {"version": scenes.VERSION, "counts": scale.scenes},
        [],
        lambda folder: scenes.write_scenes(folder, *scale.scenes),
        lambda folder: _sized(run, read_vis_set("scenes", folder)),
    )
    counts = scale.train_videos, scale.test_videos
    limits = {"validation": run.validation, "videos": counts, "frames": scale.video_frames}
    train = cache.view("data", "scenes, training", limits | {"name": "scenes/train"}, [made], lambda: made.value.train)
    test = cache.view("data", "scenes, test", limits | {"name": "scenes/test"}, [made], lambda: made.value.test)
    return VisData("scenes", train, test)


def _real(run: Run, name: str) -> VisData:
    if name not in run.data:
        lacking = absent(run.cache, name, missing(name))
        return VisData(name, lacking, lacking)
    whole = read_vis_set(run.formats.get(name, name), run.data[name])
    with naming_file(run.data[name]):
        train, test = _sized(run, whole)
    stages = checked_videos(run.cache, f"{name}/train", train), checked_videos(run.cache, f"{name}/test", test)
    return VisData(name, *stages, labelled=any(video.tracks for video in test.videos))


def _find(run: Run) -> VisData:
    own = list(run.sets_in("youtube-vis", "davis"))
    chosen = run.settings.vis_data or next(iter(own), _PREFERRED[0] if not run.scale.has_stand_ins else None)
    if chosen is not None:
        if chosen not in (*_CHOICES, *own):
            raise unknown("VIS data set", chosen, [*_CHOICES, *own])
        return _embedded(run) if chosen == "scenes" else _real(run, chosen)
    for name in (name for name in _PREFERRED if name in run.data):
        try:
            return _real(run, name)
        except NoImages as error:
            say(f"{error} A stand-in serves.")
    return _embedded(run)


def vis_data(run: Run) -> VisData:
    return run.once("vis data", lambda: _find(run))


def scorable_vis_data(run: Run) -> VisData:
    if not (data := vis_data(run)).labelled:
        raise InputError(f"{run.data[data.name]}: its test videos have no labels. Use --validation.")
    return data


def coco_stills(run: Run) -> Stage[Videos] | None:
    """The class map exists only for YouTube-VIS 2019; other sets train without pseudo-videos."""
    if vis_data(run).name != "ytvis_2019":
        return None
    if "coco" not in run.data:
        return absent(run.cache, "coco", missing("coco"))
    return run.once("coco", lambda: checked_videos(run.cache, "coco/train", coco_masks.read_stills(run.data["coco"])))


def footage_of(videos: Stage[Videos]) -> Stage[list[Footage]]:
    return videos.cache.view("frames", videos.label, {}, [videos], lambda: [own.footage for own in videos.value.videos])


def class_names(videos: Stage[Videos]) -> tuple[str, ...]:
    return () if videos.kind == "missing" else tuple(own.name or str(own.id) for own in videos.value.categories)


def at_side(video: LabelledVideo, side: int, resizing: Resizing = "area") -> Footage:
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
