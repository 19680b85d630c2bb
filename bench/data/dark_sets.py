"""The dark footage that a run uses: real sets if they are present, else the simulated camera's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bench.data import catalogue
from bench.data.catalogue import EMBEDDED, DataSet
from bench.data.checking import checked
from bench.data.coverage import Coverage, coverage_of
from bench.data.embedded import camera
from bench.data.locations import added_sets, read_benchmarks, set_folders, sets_with_role, unmet_requirement
from bench.data.selection import evenly_spaced, held_out, settings_for_real_data
from bench.data.types import Pair, Splits, Videos, scenes_in
from bench.data.video_sets import at_side, companion_set, cut_to_scale, footage_of, refilmed, vis_data
from bench.media.footage import Footage
from bench.runtime.seeds import rng_for
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError


class DarkFootage(NamedTuple):
    """Dark footage that profiles are measured on."""

    name: str
    footage: Stage[list[Footage]]
    simulated: bool = False  # and so filmed at the models' reduced size


class DarkTest(NamedTuple):
    """Labelled test videos, dark and bright, with the training footage that goes with them."""

    name: str
    dark: Stage[Videos]
    bright: Stage[Videos]
    profiles_from: DarkFootage
    about: str  # the note under its table

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.bright.value.coverage(self.name)


class PairData(NamedTuple):
    """One benchmark of paired dark and bright footage."""

    name: str
    train: Stage[list[Pair]]
    test: Stage[list[Pair]]
    uncut_test: Callable[[], list[Footage]]  # one side of the whole test set, of which a scale may use a part
    about: str  # the note under its table
    simulated: bool = False
    test_unit: str = "pairs"

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return coverage_of(self.name, self.test_unit, [pair.bright for pair in self.test.value], self.uncut_test())


def through_camera(run: Run, videos: Stage[Videos]) -> Stage[Videos]:
    """Return bright videos as the simulated camera records them at night."""
    return refilmed(
        videos,
        run.settings.test_side,
        f"{videos.label} through the simulated camera",
        {"camera": camera.VERSION},
        [],
        lambda footage: camera.film(footage.frames(), rng_for("camera", footage.name)),
    )


def camera_footage(run: Run) -> DarkFootage:
    """Return the VIS training videos through the simulated camera."""
    data = vis_data(run)
    return DarkFootage(f"{data.name}-simulated", footage_of(through_camera(run, data.train)), simulated=True)


def _paired_benchmarks(run: Run, data_set: DataSet) -> dict[str, Splits[list[Pair]]]:
    """Return an enhancement set's benchmarks. With --validation, each is tested on part of its training pairs."""

    def read() -> dict[str, Splits[list[Pair]]]:
        benchmarks = read_benchmarks(run, data_set, catalogue.ENHANCEMENT)
        for name, splits in benchmarks.items():
            if splits.train is None or splits.test is None:
                raise InputError(f"{set_folders(run)[data_set.name]}: {name} needs its training and its test pairs.")
        if run.validation:
            return {name: held_out(splits.train, lambda pair: pair.dark.name) for name, splits in benchmarks.items()}
        return benchmarks

    return run.once(f"pairs of {data_set.name}", read)


def _in_pooling_order(data_sets: Sequence[DataSet]) -> list[DataSet]:
    """Return the enhancement sets, then other paired sets, then the rest. The order decides what a scale keeps."""
    return sorted(
        data_sets, key=lambda data_set: (catalogue.ENHANCEMENT not in data_set.roles, not data_set.layout.is_paired)
    )


def _dark_training_footage(run: Run, data_set: DataSet) -> dict[str, list[Footage]]:
    """Return the dark side of a data set's training part, for each of its benchmarks that is pooled."""
    if catalogue.ENHANCEMENT in data_set.roles:
        # A version with static scenes, such as SDSD's, is only a benchmark.
        benchmarks = {
            name: splits
            for name, splits in _paired_benchmarks(run, data_set).items()
            if "static" not in name.removeprefix(data_set.name)
        }
    else:
        benchmarks = read_benchmarks(run, data_set, catalogue.PROFILES)
    return {name: [scene.sides[0] for scene in scenes_in(splits.train)] for name, splits in benchmarks.items()}


def _pool(run: Run) -> DarkFootage:
    lacking = unmet_requirement(run, *_in_pooling_order(catalogue.required_for(catalogue.PROFILES)))
    if lacking:
        return DarkFootage(lacking.label, lacking)
    footage_by_set: dict[str, list[Footage]] = {}
    for data_set in _in_pooling_order(sets_with_role(run, catalogue.PROFILES)):
        footage_by_set |= _dark_training_footage(run, data_set)
    if not footage_by_set:
        return camera_footage(run)
    pooled = []
    for set_name, scenes in footage_by_set.items():
        pooled += [replace(footage, name=f"{set_name}/{footage.name}") for footage in scenes]
    name = "+".join(footage_by_set)
    return DarkFootage(name, checked(run.cache, f"{name}/dark", evenly_spaced(pooled, run.settings.bank_sources)))


def pooled_dark(run: Run) -> DarkFootage:
    """Return the real dark training footage that profiles are pooled from, or else the simulated camera's."""
    return run.once("pooled", lambda: _pool(run))


def _dark_and_bright(run: Run, data_set: DataSet) -> list[Stage[Videos]]:
    """Return the dark and the bright videos of a real test set, with the classes of the training videos."""
    train = vis_data(run).train
    lacking = unmet_requirement(run, data_set)
    if lacking:
        return [lacking, lacking]
    if train.kind == "missing":
        return [train, train]
    sides: dict[str, Videos] = data_set.layout.role_readers[catalogue.DARK_VIS](set_folders(run)[data_set.name])
    stages = []
    for side_name, side in sides.items():
        scored = cut_to_scale(run, side.videos, settings_for_real_data(run).test_videos)
        videos = Videos(scored, train.value.categories, side.videos)
        stages.append(checked(run.cache, f"{data_set.name}/{side_name}", videos))
    return stages


def real_dark_test(run: Run) -> DarkTest:
    """Return the real dark test set that has the VIS data's classes, else the test videos through the camera."""
    data = vis_data(run)
    real_set = None if run.validation else companion_set(run, catalogue.DARK_VIS)
    if real_set and (real_set.name in set_folders(run) or unmet_requirement(run, real_set)):
        dark, bright = run.once("dark test", partial(_dark_and_bright, run, real_set))
        about = real_set.about or f"Real dark video of {real_set.name}."
        return DarkTest(real_set.name, dark, bright, pooled_dark(run), about)
    if not data.labelled:
        raise InputError(
            f"{set_folders(run)[data.name]}: its test videos have no labels, and lmot-s cannot serve. Use --validation."
        )
    about = (
        f"Stand-in for LMOT-S: {data.name} test videos through a simulated camera, "
        "with profiles from training videos through it."
    )
    test = data.more_test or data.test  # synthesizers differ by a few points, which a few dozen videos cannot show
    return DarkTest(f"{data.name}-simulated", through_camera(run, test), test, camera_footage(run), about)


def _cut_pairs(pairs: Sequence[Pair], count: int | None, frames: int | None) -> list[Pair]:
    return [pair.first(frames) for pair in evenly_spaced(pairs, count)]


def _simulated_pairs(run: Run, videos: Stage[Videos], count: int | None, frames: int | None) -> Stage[list[Pair]]:
    dark_videos = through_camera(run, videos)

    def make() -> list[Pair]:
        pairs = [
            Pair(dark.footage, at_side(bright, run.settings.test_side))
            for dark, bright in zip(dark_videos.value.videos, videos.value.videos, strict=True)
        ]
        return _cut_pairs(pairs, count, frames)

    return run.cache.view("pairs", dark_videos.label, {"count": count, "frames": frames}, [dark_videos, videos], make)


def _simulated_pair_data(run: Run) -> PairData:
    data = vis_data(run)
    settings = run.settings if data.name == EMBEDDED else settings_for_real_data(run)
    test = _simulated_pairs(run, data.test, settings.test_pairs, settings.pair_frames)
    train = _simulated_pairs(run, data.train, None, None)

    def uncut_test() -> list[Footage]:
        return [video.footage for video in data.test.value.uncut]

    about = "Stand-in for SDSD and DID: pairs from a simulated camera."
    return PairData(f"{data.name}-simulated", train, test, uncut_test, about, simulated=True)


def _real_pair_data(run: Run, data_set: DataSet, name: str, splits: Splits[list[Pair]]) -> PairData:
    settings = settings_for_real_data(run)
    train = checked(run.cache, f"{name}/train", _cut_pairs(splits.train, settings.train_videos, settings.video_frames))
    test = checked(run.cache, f"{name}/test", _cut_pairs(splits.test, settings.test_pairs, settings.pair_frames))

    def uncut_test() -> list[Footage]:
        return [pair.bright for pair in splits.test]

    about = data_set.about or f"Real pairs of {name}."
    return PairData(name, train, test, uncut_test, about, test_unit=data_set.test_unit or "pairs")


def _find_pairs(run: Run) -> list[PairData]:
    lacking = unmet_requirement(run, *catalogue.required_for(catalogue.ENHANCEMENT))
    if lacking and not added_sets(run, catalogue.ENHANCEMENT):
        return [PairData(lacking.label, lacking, lacking, list, f"Real pairs of {lacking.label}.")]
    real = []
    for data_set in sets_with_role(run, catalogue.ENHANCEMENT):
        for name, splits in _paired_benchmarks(run, data_set).items():
            real.append(_real_pair_data(run, data_set, name, splits))
    return real or [_simulated_pair_data(run)]


def pair_data(run: Run) -> list[PairData]:
    """Return each benchmark of paired dark and bright footage, or else one from the simulated camera."""
    return run.once("pairs", lambda: _find_pairs(run))


def side_of(paired: Stage[list[Pair]], side: str) -> Stage[list[Footage]]:
    """Return the "dark" or the "bright" side of each pair."""

    def footage() -> list[Footage]:
        return [getattr(pair, side) for pair in paired.value]

    return paired.cache.view("frames", f"{paired.label}, {side}", {"side": side}, [paired], footage)


def unpaired_dark(run: Run) -> list[tuple[DarkFootage, Stage[list[Footage]]]]:
    """Return each set of unpaired dark footage in halves: scenes to take profiles from, and scenes to compare with."""
    lacking = unmet_requirement(run, *catalogue.required_for(catalogue.UNPAIRED))
    if lacking:
        return [(DarkFootage(lacking.label, lacking), lacking)]
    halves = []
    for data_set in sets_with_role(run, catalogue.UNPAIRED):
        for name, splits in read_benchmarks(run, data_set, catalogue.UNPAIRED).items():
            scenes: list[Footage] = [*(splits.train or ()), *(splits.test or ())]
            measured, compared = held_out(scenes, lambda footage: footage.name, share=0.5)
            profiles_from = DarkFootage(name, checked(run.cache, f"{name}/measured", measured))
            halves.append((profiles_from, checked(run.cache, f"{name}/compared", compared)))
    return halves or [(camera_footage(run), footage_of(through_camera(run, vis_data(run).test)))]
