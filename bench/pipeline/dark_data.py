"""The dark footage that a run uses: real sets if they are at hand, else the simulated camera's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from adapters.errors import InputError
from bench.data import camera, lmot, pairs, real_lol_blur, youtube_vis
from bench.data.catalogue import missing
from bench.data.coverage import Coverage, coverage_of
from bench.data.selection import held_out, spread
from bench.data.types import Pair, Splits, Videos
from bench.media.finding import scenes_under
from bench.media.footage import Footage
from bench.pipeline.cache import Stage
from bench.pipeline.checks import absent, checked_footage, checked_pairs, checked_videos
from bench.pipeline.labelled_data import at_side, cut_to_scale, footage_of, refilmed, vis_data
from bench.pipeline.setup import Setup
from bench.seeds import rng_for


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


def _lacking(setup: Setup, *names: str) -> Stage[Any] | None:
    """At paper scale nothing stands in, so what is not there becomes a stage that says where to get it."""
    strict = setup.scale_name == "paper" and setup.formats.keys().isdisjoint(setup.data)  # or the user's own sets serve
    lacking = [name for name in names if name not in setup.data and strict]
    return absent(setup.cache, ", ".join(lacking), *map(missing, lacking)) if lacking else None


def through_camera(setup: Setup, videos: Stage[Videos]) -> Stage[Videos]:
    return refilmed(
        videos,
        setup.scale.test_side,
        f"{videos.label} through the simulated camera",
        {"camera": camera.VERSION},
        [],
        lambda footage: camera.film(footage.frames(), rng_for("camera", footage.name)),
    )


def camera_footage(setup: Setup) -> DarkFootage:
    data = vis_data(setup)
    return DarkFootage(f"{data.name}-simulated", footage_of(through_camera(setup, data.train)), simulated=True)


def read_pair_set(setup: Setup, name: str) -> dict[str, Splits[list[Pair]]]:
    """By benchmark, since SDSD holds several."""
    root = setup.data[name]
    reader = {"did": pairs.read_did, "lol": pairs.read_lol}.get(name, pairs.read_own)
    found = pairs.read_sdsd(root) if name == "sdsd" else {name: reader(root)}
    if setup.validation:
        return {key: held_out(splits.train, lambda pair: pair.dark.name) for key, splits in found.items()}
    return found


def _real_pairs(setup: Setup) -> dict[str, Splits[list[Pair]]]:
    """SDSD, or LOL in its place; DID; and the user's own."""
    names = [name for name in ("sdsd" if "sdsd" in setup.data else "lol", "did") if name in setup.data]
    names += setup.sets_in("pairs")
    return setup.once(
        "real pairs", lambda: {key: own for name in names for key, own in read_pair_set(setup, name).items()}
    )


def pooled_dark(setup: Setup) -> DarkFootage:
    """The real dark training footage that profiles are pooled from."""
    return setup.once("pooled", lambda: _pool(setup))


def _pool(setup: Setup) -> DarkFootage:
    if lacking := _lacking(setup, "sdsd", "did", "bvi-rlv", "lmot"):
        return DarkFootage(lacking.label, lacking)
    data = setup.data
    # SDSD's static scenes are a benchmark of their own.
    sets = {name: [pair.dark for pair in own.train] for name, own in _real_pairs(setup).items() if "static" not in name}
    if "bvi-rlv" in data:
        sets["bvi-rlv"] = [pair.dark for pair in pairs.read_bvi_rlv(data["bvi-rlv"])]
    if "lmot" in data:
        sets["lmot"] = [Footage(sequence.name, sequence.dark) for sequence in lmot.read_split(data["lmot"], "train")]
    if "dark" in data and setup.scale_name != "paper":
        sets["dark"] = scenes_under(data["dark"])
    sets |= {name: scenes_under(root) for name, root in setup.sets_in("footage").items()}
    if not sets:
        return camera_footage(setup)
    pooled = [replace(footage, name=f"{name}/{footage.name}") for name, own in sets.items() for footage in own]
    name = "+".join(sets)
    return DarkFootage(name, checked_footage(setup.cache, f"{name}/dark", spread(pooled, setup.scale.bank_sources)))


def _lmot_s(setup: Setup, images: str) -> Stage[Videos]:
    train = vis_data(setup).train
    if lacking := _lacking(setup, "lmot-s") or (train if train.kind == "missing" else None):
        return lacking
    videos = youtube_vis.read_split(setup.data["lmot-s"], "valid", images).videos
    sized = Videos(cut_to_scale(setup, videos, setup.scale.test_videos), train.value.categories, videos)
    return checked_videos(setup.cache, f"lmot-s/{images}", sized)


def real_dark_test(setup: Setup) -> DarkTest:
    """LMOT-S, whose classes are YouTube-VIS 2019's; else the test videos through the simulated camera."""
    data = vis_data(setup)
    if data.name == "ytvis_2019" and not setup.validation and ("lmot-s" in setup.data or _lacking(setup, "lmot-s")):
        dark, bright = setup.once("lmot-s", lambda: [_lmot_s(setup, images) for images in ("valid", "valid_light")])
        about = "LMOT-S as rebuilt by `bench data lmot-s`: real dark video with model-labelled masks."
        return DarkTest("lmot-s", dark, bright, pooled_dark(setup), about)
    if not data.labelled:
        raise InputError(
            f"{setup.data[data.name]}: its test videos have no labels, and lmot-s cannot serve. Use --validation."
        )
    about = (
        f"Stand-in for LMOT-S: {data.name} test videos through a simulated camera, "
        "with profiles from training videos through it."
    )
    return DarkTest(f"{data.name}-simulated", through_camera(setup, data.test), data.test, camera_footage(setup), about)


def _cut(whole: Sequence[Pair], count: int | None, frames: int | None) -> list[Pair]:
    return [pair.first(frames) for pair in spread(whole, count)]


def _simulated_pairs(setup: Setup, videos: Stage[Videos], count: int | None, frames: int | None) -> Stage[list[Pair]]:
    dark = through_camera(setup, videos)

    def make() -> list[Pair]:
        both = zip(dark.value.videos, videos.value.videos, strict=True)
        return _cut([Pair(low.footage, at_side(high, setup.scale.test_side)) for low, high in both], count, frames)

    return setup.cache.view("pairs", dark.label, {"count": count, "frames": frames}, [dark, videos], make)


def pair_data(setup: Setup) -> list[PairData]:
    """Each benchmark of paired dark and bright footage."""
    return setup.once("pairs", lambda: _find_pairs(setup))


def _find_pairs(setup: Setup) -> list[PairData]:
    cache, scale = setup.cache, setup.scale
    if lacking := _lacking(setup, "sdsd", "did"):
        return [PairData(lacking.label, lacking, lacking, list)]
    if real := _real_pairs(setup):
        return [
            PairData(
                name,
                checked_pairs(cache, f"{name}/train", _cut(train, scale.train_videos, scale.video_frames)),
                checked_pairs(cache, f"{name}/test", _cut(test, scale.test_pairs, scale.pair_frames)),
                partial(list, [pair.bright for pair in test]),
            )
            for name, (train, test) in real.items()
        ]
    data = vis_data(setup)
    test = _simulated_pairs(setup, data.test, scale.test_pairs, scale.pair_frames)
    train = _simulated_pairs(setup, data.train, None, None)

    def uncut_test() -> list[Footage]:
        return [video.footage for video in data.test.value.uncut]

    return [PairData(f"{data.name}-simulated", train, test, uncut_test, simulated=True)]


def side_of(paired: Stage[list[Pair]], side: str) -> Stage[list[Footage]]:
    label = f"{paired.label}, {side}"
    return paired.cache.view(
        "frames", label, {"side": side}, [paired], lambda: [getattr(own, side) for own in paired.value]
    )


def unpaired_dark(setup: Setup) -> list[tuple[DarkFootage, Stage[list[Footage]]]]:
    """For each set of unpaired dark footage: the scenes to take profiles from, and the others to compare with."""
    if lacking := _lacking(setup, "real-lol-blur"):
        return [(DarkFootage(lacking.label, lacking), lacking)]
    found = []
    for name in ("real-lol-blur", "dark", *setup.sets_in("footage")):
        read = real_lol_blur.read_scenes if name == "real-lol-blur" else scenes_under
        if name in setup.data and (name, setup.scale_name) != ("dark", "paper"):
            measured, compared = held_out(read(setup.data[name]), lambda footage: footage.name, share=0.5)
            dark = DarkFootage(name, checked_footage(setup.cache, f"{name}/measured", measured))
            found.append((dark, checked_footage(setup.cache, f"{name}/compared", compared)))
    return found or [(camera_footage(setup), footage_of(through_camera(setup, vis_data(setup).test)))]
