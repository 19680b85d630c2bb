"""The dark footage that a run uses: real sets if they are at hand, else the simulated camera's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from bench.data.catalogue import missing
from bench.data.checking import absent, checked_footage, checked_pairs, checked_videos
from bench.data.coverage import Coverage, coverage_of
from bench.data.embedded import camera
from bench.data.readers import lmot, pairs, real_lol_blur, youtube_vis
from bench.data.selection import evenly_spaced, held_out
from bench.data.types import Pair, Splits, Videos
from bench.data.video_sets import at_side, cut_to_scale, footage_of, refilmed, vis_data
from bench.media.finding import scenes_under
from bench.media.footage import Footage
from bench.runtime.seeds import rng_for
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError


class DarkFootage(NamedTuple):
    name: str
    footage: Stage[list[Footage]]
    simulated: bool = False  # and so filmed at the models' reduced size


class DarkTest(NamedTuple):
    name: str
    dark: Stage[Videos]
    bright: Stage[Videos]
    profiles_from: DarkFootage
    about: str

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.bright.value.coverage(self.name)


class PairData(NamedTuple):
    name: str
    train: Stage[list[Pair]]
    test: Stage[list[Pair]]
    uncut_test: Callable[[], list[Footage]]  # one side of the whole test set, of which a scale may use a part
    simulated: bool = False

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return coverage_of(self.name, "pairs", [pair.bright for pair in self.test.value], self.uncut_test())


def _lacking(run: Run, *names: str) -> Stage[Any] | None:
    """At paper scale nothing stands in, so what is not there becomes a stage that says where to get it."""
    strict = not run.scale.has_stand_ins and run.formats.keys().isdisjoint(run.data)  # or the user's own sets serve
    lacking = [name for name in names if name not in run.data and strict]
    return absent(run.cache, ", ".join(lacking), *map(missing, lacking)) if lacking else None


def through_camera(run: Run, videos: Stage[Videos]) -> Stage[Videos]:
    return refilmed(
        videos,
        run.settings.test_side,
        f"{videos.label} through the simulated camera",
        {"camera": camera.VERSION},
        [],
        lambda footage: camera.film(footage.frames(), rng_for("camera", footage.name)),
    )


def camera_footage(run: Run) -> DarkFootage:
    data = vis_data(run)
    return DarkFootage(f"{data.name}-simulated", footage_of(through_camera(run, data.train)), simulated=True)


def read_pair_set(run: Run, name: str) -> dict[str, Splits[list[Pair]]]:
    """By benchmark, since SDSD holds several."""
    root = run.data[name]
    reader = {"did": pairs.read_did, "lol": pairs.read_lol}.get(name, pairs.read_own)
    found = pairs.read_sdsd(root) if name == "sdsd" else {name: reader(root)}
    if run.validation:
        return {key: held_out(splits.train, lambda pair: pair.dark.name) for key, splits in found.items()}
    return found


def _real_pairs(run: Run) -> dict[str, Splits[list[Pair]]]:
    """SDSD, or LOL in its place; DID; and the user's own."""
    names = [name for name in ("sdsd" if "sdsd" in run.data else "lol", "did") if name in run.data]
    names += run.sets_in("pairs")
    return run.once("real pairs", lambda: {key: own for name in names for key, own in read_pair_set(run, name).items()})


def pooled_dark(run: Run) -> DarkFootage:
    """The real dark training footage that profiles are pooled from."""
    return run.once("pooled", lambda: _pool(run))


def _pool(run: Run) -> DarkFootage:
    if lacking := _lacking(run, "sdsd", "did", "bvi-rlv", "lmot"):
        return DarkFootage(lacking.label, lacking)
    data = run.data
    # SDSD's static scenes are a benchmark of their own.
    sets = {name: [pair.dark for pair in own.train] for name, own in _real_pairs(run).items() if "static" not in name}
    if "bvi-rlv" in data:
        sets["bvi-rlv"] = [pair.dark for pair in pairs.read_bvi_rlv(data["bvi-rlv"])]
    if "lmot" in data:
        sets["lmot"] = [Footage(sequence.name, sequence.dark) for sequence in lmot.read_split(data["lmot"], "train")]
    if "dark" in data and run.scale.has_stand_ins:
        sets["dark"] = scenes_under(data["dark"])
    sets |= {name: scenes_under(root) for name, root in run.sets_in("footage").items()}
    if not sets:
        return camera_footage(run)
    pooled = [replace(footage, name=f"{name}/{footage.name}") for name, own in sets.items() for footage in own]
    name = "+".join(sets)
    return DarkFootage(
        name, checked_footage(run.cache, f"{name}/dark", evenly_spaced(pooled, run.settings.bank_sources))
    )


def _lmot_s(run: Run, images: str) -> Stage[Videos]:
    train = vis_data(run).train
    if lacking := _lacking(run, "lmot-s") or (train if train.kind == "missing" else None):
        return lacking
    videos = youtube_vis.read_split(run.data["lmot-s"], "valid", images).videos
    sized = Videos(cut_to_scale(run, videos, run.settings.test_videos), train.value.categories, videos)
    return checked_videos(run.cache, f"lmot-s/{images}", sized)


def real_dark_test(run: Run) -> DarkTest:
    """LMOT-S, whose classes are YouTube-VIS 2019's; else the test videos through the simulated camera."""
    data = vis_data(run)
    if data.name == "ytvis_2019" and not run.validation and ("lmot-s" in run.data or _lacking(run, "lmot-s")):
        dark, bright = run.once("lmot-s", lambda: [_lmot_s(run, images) for images in ("valid", "valid_light")])
        about = "LMOT-S as rebuilt by `bench data lmot-s`: real dark video with model-labelled masks."
        return DarkTest("lmot-s", dark, bright, pooled_dark(run), about)
    if not data.labelled:
        raise InputError(
            f"{run.data[data.name]}: its test videos have no labels, and lmot-s cannot serve. Use --validation."
        )
    about = (
        f"Stand-in for LMOT-S: {data.name} test videos through a simulated camera, "
        "with profiles from training videos through it."
    )
    return DarkTest(f"{data.name}-simulated", through_camera(run, data.test), data.test, camera_footage(run), about)


def _cut(whole: Sequence[Pair], count: int | None, frames: int | None) -> list[Pair]:
    return [pair.first(frames) for pair in evenly_spaced(whole, count)]


def _simulated_pairs(run: Run, videos: Stage[Videos], count: int | None, frames: int | None) -> Stage[list[Pair]]:
    dark = through_camera(run, videos)

    def make() -> list[Pair]:
        both = zip(dark.value.videos, videos.value.videos, strict=True)
        return _cut([Pair(low.footage, at_side(high, run.settings.test_side)) for low, high in both], count, frames)

    return run.cache.view("pairs", dark.label, {"count": count, "frames": frames}, [dark, videos], make)


def pair_data(run: Run) -> list[PairData]:
    """Each benchmark of paired dark and bright footage."""
    return run.once("pairs", lambda: _find_pairs(run))


def _find_pairs(run: Run) -> list[PairData]:
    cache, scale = run.cache, run.settings
    if lacking := _lacking(run, "sdsd", "did"):
        return [PairData(lacking.label, lacking, lacking, list)]
    if real := _real_pairs(run):
        return [
            PairData(
                name,
                checked_pairs(cache, f"{name}/train", _cut(train, scale.train_videos, scale.video_frames)),
                checked_pairs(cache, f"{name}/test", _cut(test, scale.test_pairs, scale.pair_frames)),
                partial(list, [pair.bright for pair in test]),
            )
            for name, (train, test) in real.items()
        ]
    data = vis_data(run)
    test = _simulated_pairs(run, data.test, scale.test_pairs, scale.pair_frames)
    train = _simulated_pairs(run, data.train, None, None)

    def uncut_test() -> list[Footage]:
        return [video.footage for video in data.test.value.uncut]

    return [PairData(f"{data.name}-simulated", train, test, uncut_test, simulated=True)]


def side_of(paired: Stage[list[Pair]], side: str) -> Stage[list[Footage]]:
    label = f"{paired.label}, {side}"
    return paired.cache.view(
        "frames", label, {"side": side}, [paired], lambda: [getattr(own, side) for own in paired.value]
    )


def unpaired_dark(run: Run) -> list[tuple[DarkFootage, Stage[list[Footage]]]]:
    """For each set of unpaired dark footage: the scenes to take profiles from, and the others to compare with."""
    if lacking := _lacking(run, "real-lol-blur"):
        return [(DarkFootage(lacking.label, lacking), lacking)]
    found = []
    for name in ("real-lol-blur", "dark", *run.sets_in("footage")):
        read = real_lol_blur.read_scenes if name == "real-lol-blur" else scenes_under
        if name in run.data and (name, run.scale.name) != ("dark", "paper"):
            measured, compared = held_out(read(run.data[name]), lambda footage: footage.name, share=0.5)
            dark = DarkFootage(name, checked_footage(run.cache, f"{name}/measured", measured))
            found.append((dark, checked_footage(run.cache, f"{name}/compared", compared)))
    return found or [(camera_footage(run), footage_of(through_camera(run, vis_data(run).test)))]
