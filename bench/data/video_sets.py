"""The labelled bright video that a run uses: the real set if it is present, else a named stand-in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bench.data import catalogue
from bench.data.catalogue import EMBEDDED, DataSet, Use
from bench.data.checking import checked
from bench.data.coverage import Coverage
from bench.data.embedded import scenes
from bench.data.locations import added_sets, missing_stage, read_benchmarks, set_folders
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced, held_out, settings_for_real_data
from bench.data.types import LabelledVideo, Splits, Videos
from bench.media.footage import Footage, Resizing, save_frames, saved_frames
from bench.media.images import with_short_side
from bench.runtime.files import first_few, naming_file
from bench.runtime.progress import say, track
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import Id
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.protocols import Frame


class VisData(NamedTuple):
    """The bright videos that VIS models are trained and tested on."""

    name: str
    train: Stage[Videos]
    test: Stage[Videos]
    labelled: bool = True  # whether the test videos have annotations
    from_coco: Mapping[int, Id] | None = None  # the category id for each COCO id that a COCO model may answer with
    is_stand_in: bool = False
    test_unit: str = "videos"
    more_test: Stage[Videos] | None = None  # all the test videos, where the scale limits `test` to some of them

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.test.value.coverage(self.name, self.test_unit)


def cut_to_scale(run: Run, videos: Sequence[LabelledVideo], count: int | None) -> list[LabelledVideo]:
    """Return at most `count` evenly spaced videos, each cut to the scale's number of frames."""
    return [video.first(run.settings.video_frames) for video in evenly_spaced(videos, count)]


def _videos_sharing_files(test: Sequence[LabelledVideo], train: Sequence[LabelledVideo]) -> list[str]:
    training_files = {file for video in train for file in video.footage.files}
    return [video.footage.name for video in test if not training_files.isdisjoint(video.footage.files)]


def _parts_in_use(run: Run, full_set: Splits[Videos], test_videos: int | None) -> Splits[Videos]:
    """Return the videos that the run trains and tests on, by its scale and --validation."""
    train = full_set.train.videos
    test = full_set.test.videos
    if run.validation:
        train, test = held_out(train, lambda video: video.footage.name)
    elif repeated := _videos_sharing_files(test, train):
        raise InputError(
            f"These test videos are training videos too: {first_few(repeated)}. Take them out of one list."
        )
    categories = full_set.train.categories
    trained_on = cut_to_scale(run, train, run.settings.train_videos)
    # Videos without labels can only be submitted, and a submission must be complete.
    has_labels = any(video.tracks for video in test)
    scored = cut_to_scale(run, test, test_videos) if has_labels else test
    return Splits(Videos(trained_on, categories), Videos(scored, categories, test))


def _embedded(run: Run) -> VisData:
    settings = run.settings
    generated = run.cache.stage(
        "scenes",
        "the embedded data",
        {"version": scenes.VERSION, "counts": settings.scenes, "test_frames": settings.test_scene_frames},
        [],
        lambda folder: scenes.write_scenes(folder, *settings.scenes, settings.test_scene_frames),
        catalogue.YOUTUBE_VIS.read,
    )

    def view(part: str, label: str, test_videos: int | None) -> Stage[Videos]:
        def videos() -> Videos:
            in_use: Videos = getattr(_parts_in_use(run, generated.value, test_videos), part)
            return in_use

        limits = {
            "validation": run.validation,
            "videos": settings.train_videos if part == "train" else test_videos,
            "frames": settings.video_frames,
            "name": f"scenes/{part}",
        }
        return run.cache.view("data", label, limits, [generated], videos)

    return VisData(
        name=EMBEDDED,
        train=view("train", "scenes, training", None),
        test=view("test", "scenes, test", settings.test_videos),
        is_stand_in=True,
        more_test=view("test", "scenes, test", settings_for_real_data(run).test_videos),
    )


def _real(run: Run, data_set: DataSet) -> VisData:
    name = data_set.name
    if name in set_folders(run):
        full_set = read_benchmarks(run, data_set, catalogue.VIS)[name]
        with naming_file(set_folders(run)[name]):
            parts = _parts_in_use(run, full_set, settings_for_real_data(run).test_videos)
        train = checked(run.cache, f"{name}/train", parts.train)
        test = checked(run.cache, f"{name}/test", parts.test)
        labelled = parts.test.has_labels
    else:
        train = missing_stage(run, data_set)
        test = train
        labelled = True
    from_coco = data_set.from_coco() if data_set.from_coco else None
    is_stand_in = data_set.use is Use.STAND_IN
    return VisData(name, train, test, labelled, from_coco, is_stand_in, data_set.test_unit or "videos")


def _find(run: Run) -> VisData:
    preferred = catalogue.with_stand_ins(catalogue.required_for(catalogue.VIS)[0])
    added = added_sets(run, catalogue.VIS)
    chosen_name = run.settings.vis_data
    if chosen_name == EMBEDDED:
        return _embedded(run)
    if chosen_name:
        choices = {data_set.name: data_set for data_set in (*catalogue.declared_for(catalogue.VIS), *added)}
        if chosen_name not in choices:
            names = [*(data_set.name for data_set in preferred), EMBEDDED, *choices]
            raise unknown("VIS data set", chosen_name, list(dict.fromkeys(names)))
        return _real(run, choices[chosen_name])
    if added:
        return _real(run, added[0])
    if not run.scale.has_stand_ins:
        return _real(run, preferred[0])
    for data_set in preferred:
        if data_set.name in set_folders(run):
            try:
                return _real(run, data_set)
            except NoImages as error:
                say(f"{error} A stand-in serves.")
    return _embedded(run)


def vis_data(run: Run) -> VisData:
    """Return the run's VIS data: the set that --set names, else the user's, else the published one or a stand-in."""
    return run.once("vis data", lambda: _find(run))


def scorable_vis_data(run: Run) -> VisData:
    """Return the run's VIS data, or raise InputError if its test videos have no labels."""
    data = vis_data(run)
    if not data.labelled:
        raise InputError(f"{set_folders(run)[data.name]}: its test videos have no labels. Use --validation.")
    return data


def companion_set(run: Run, role: str) -> DataSet | None:
    """Return the data set of a role whose labels have the classes of the run's VIS data. A present one comes first."""
    name = vis_data(run).name
    companions = [data_set for data_set in catalogue.declared_for(role) if data_set.classes_of == name]
    present = [data_set for data_set in companions if data_set.name in set_folders(run)]
    return next(iter(present or companions), None)


def coco_stills(run: Run) -> Stage[Videos] | None:
    """Return the stills that pseudo-videos are made from, or None if no set has the classes of the run's VIS data."""
    data_set = companion_set(run, catalogue.PSEUDO_VIDEOS)
    if data_set is None:
        return None
    if data_set.name not in set_folders(run):
        return missing_stage(run, data_set)

    def read() -> Stage[Videos]:
        stills: Videos = read_benchmarks(run, data_set, catalogue.PSEUDO_VIDEOS)[data_set.name].train
        return checked(run.cache, f"{data_set.name}/train", stills)

    return run.once("pseudo-video stills", read)


def footage_of(videos: Stage[Videos]) -> Stage[list[Footage]]:
    """Return the videos without their labels."""

    def footage() -> list[Footage]:
        return [video.footage for video in videos.value.videos]

    return videos.cache.view("frames", videos.label, {}, [videos], footage)


def class_names(videos: Stage[Videos]) -> tuple[str, ...]:
    """Return the name of each class, or no names if the data set is missing."""
    if videos.kind == "missing":
        return ()
    return tuple(category.name or str(category.id) for category in videos.value.categories)


def at_side(video: LabelledVideo, side: int, resizing: Resizing = "area") -> Footage:
    """Return a video's footage, to be read with a short side of `side`."""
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
    """Return the videos resized to a short side of `side`, passed through `film` once, and stored without loss."""

    def build(folder: Path) -> None:
        originals = videos.value.videos

        def save(index: int) -> None:
            save_frames(folder / str(index), film(at_side(originals[index], side, resizing)))

        for _ in track(in_parallel(save, range(len(originals))), label, len(originals)):
            pass

    def read(folder: Path) -> Videos:
        changed = [
            video._replace(footage=saved_frames(video.footage.name, folder / str(index)))
            for index, video in enumerate(videos.value.videos)
        ]
        return videos.value._replace(videos=changed)

    sizing = {"side": side} if resizing == "area" else {"side": side, "resizing": resizing}
    return videos.cache.stage("footage", label, {**settings, **sizing}, [videos, *inputs], build, read)
