"""Which data a run uses: the real set where it is at hand, and below paper scale a named stand-in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from adapters.errors import InputError, unknown
from adapters.protocols import Frame
from bench.data import camera, coco, davis, lmot, pairs, real_lol_blur, scenes, youtube_vis
from bench.data.catalogue import missing
from bench.data.layout import NoImages
from bench.data.types import Labelled, Pair, Splits, Videos
from bench.media.footage import Footage, save_frames, saved_frames, scenes_under
from bench.media.images import with_short_side
from bench.pipeline.cache import Stage
from bench.pipeline.checks import checked_footage, checked_pairs, checked_videos
from bench.pipeline.setup import Setup
from bench.progress import say, track
from bench.seeds import derive, rng_for
from bench.threads import in_parallel

Item = TypeVar("Item")

VIS_SETS = ("ytvis_2019", "davis", "scenes", "ytvis_2021", "ovis")
_HELD_OUT = 0.25
_MOST_HELD_OUT = 300


class VisData(NamedTuple):
    name: str
    train: Stage[Videos]
    test: Stage[Videos]
    labelled: bool = True  # whether the test videos have annotations


class DarkFootage(NamedTuple):
    name: str
    footage: Stage[list[Footage]]
    shrunk: bool = False  # it was filmed at the models' reduced size


class PairData(NamedTuple):
    name: str
    train: Stage[list[Pair]]
    test: Stage[list[Pair]]
    shrunk: bool = False


def spread(items: Sequence[Item], count: int | None) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    kept = len(items) if count is None else min(count, len(items))
    return [items[index] for index in np.linspace(0, len(items) - 1, kept).round().astype(int)]


def held_out(items: Sequence[Item], name: Callable[[Item], str], share: float = _HELD_OUT) -> Splits[list[Item]]:
    """A fixed part of the training scenes, chosen by their names alone."""
    scene_of = [name(item).removesuffix("_2") for item in items]  # SDSD's second takes stay with the first
    ranked = sorted(set(scene_of), key=lambda scene: derive("held out", scene))
    if len(ranked) < 2:
        raise InputError(f"One scene ({ranked[0]}) cannot be split into a part to learn from and a part to test on.")
    chosen = set(ranked[: min(max(1, round(share * len(ranked))), _MOST_HELD_OUT)])
    return Splits(
        *(
            [item for item, scene in zip(items, scene_of, strict=True) if (scene in chosen) == side]
            for side in (False, True)
        )
    )


def _require(setup: Setup, names: Sequence[str], purpose: str) -> None:
    for name in names:
        if setup.scale_name == "paper" and name not in setup.data:
            raise missing(name, f"At paper scale, {purpose}")


def _sized(setup: Setup, train: Videos, test: Videos) -> Splits[Videos]:
    scale = setup.scale
    parts = (
        held_out(train.videos, lambda video: video.footage.name) if setup.validation else (train.videos, test.videos)
    )
    sized = [
        Videos([video.first(scale.video_frames) for video in spread(videos, count)], train.categories)
        for videos, count in zip(parts, (scale.train_videos, scale.test_videos), strict=True)
    ]
    # Unlabelled videos can only be submitted, and a submission must be whole.
    return Splits(sized[0], sized[1] if any(video.tracks for video in parts[1]) else Videos(parts[1], train.categories))


def read_vis_set(name: str, root: Path) -> Splits[Videos]:
    if name == "davis":
        return Splits(davis.read_split(root, "train"), davis.read_split(root, "val"))
    return Splits(youtube_vis.read_split(root, "train"), youtube_vis.read_split(root, "valid"))


def _embedded(setup: Setup) -> VisData:
    cache, scale = setup.cache, setup.scale
    made = cache.stage(
        "scenes",
        "the embedded data",
        {"version": scenes.VERSION, "counts": scale.scenes},
        [],
        lambda folder: scenes.write_scenes(folder, *scale.scenes),
        lambda folder: _sized(setup, *read_vis_set("scenes", folder)),
    )
    limits = {
        "validation": setup.validation,
        "videos": (scale.train_videos, scale.test_videos),
        "frames": scale.video_frames,
    }
    train = cache.view("data", "scenes, training", limits | {"name": "scenes/train"}, [made], lambda: made.value.train)
    test = cache.view("data", "scenes, test", limits | {"name": "scenes/test"}, [made], lambda: made.value.test)
    return VisData("scenes", train, test)


def vis_data(setup: Setup) -> VisData:
    return setup.once("vis data", lambda: _find_vis_data(setup))


def _find_vis_data(setup: Setup) -> VisData:
    chosen = setup.scale.vis_data
    if chosen is None:
        _require(setup, ["ytvis_2019"], "training")
    elif chosen not in VIS_SETS:
        raise unknown("VIS data set", chosen, VIS_SETS)
    elif chosen != "scenes" and chosen not in setup.data:
        raise missing(chosen, "--set vis_data")
    for name in (name for name in ([chosen] if chosen else VIS_SETS[:2]) if name in setup.data):
        try:
            train, test = _sized(setup, *read_vis_set(name, setup.data[name]))
        except NoImages as error:
            if chosen or setup.scale_name == "paper":
                raise
            say(f"{error} A stand-in serves.")
            continue
        stages = (
            checked_videos(setup.cache, f"{name}/train", train),
            checked_videos(setup.cache, f"{name}/test", test),
        )
        return VisData(name, *stages, labelled=any(video.tracks for video in test.videos))
    return _embedded(setup)


def coco_stills(setup: Setup) -> Stage[Videos] | None:
    """The class map exists only for YouTube-VIS 2019; other sets train without pseudo-videos."""
    if vis_data(setup).name != "ytvis_2019":
        return None
    if "coco" not in setup.data:
        raise missing("coco", "Training with pseudo-videos")
    return setup.once("coco", lambda: checked_videos(setup.cache, "coco/train", coco.read_stills(setup.data["coco"])))


def at_side(video: Labelled, side: int) -> Footage:
    return replace(video.footage, size=with_short_side(video.size, side))


def refilmed(
    setup: Setup,
    videos: Stage[Videos],
    side: int,
    label: str,
    settings: dict[str, object],
    inputs: Sequence[Stage[object] | None],
    film: Callable[[Footage], Iterable[Frame]],
) -> Stage[Videos]:
    """The videos at the models' size, passed through `film` once and stored without loss."""

    def build(folder: Path) -> None:
        jobs = list(enumerate(videos.value.videos))
        done = in_parallel(lambda job: save_frames(folder / str(job[0]), film(at_side(job[1], side))), jobs)
        for _ in track(done, label, len(jobs)):
            pass

    def read(folder: Path) -> Videos:
        listed = enumerate(videos.value.videos)
        changed = [
            video._replace(footage=saved_frames(video.footage.name, folder / str(index))) for index, video in listed
        ]
        return Videos(changed, videos.value.categories)

    return setup.cache.stage("footage", label, settings | {"side": side}, [videos, *inputs], build, read)


def through_camera(setup: Setup, videos: Stage[Videos]) -> Stage[Videos]:
    return refilmed(
        setup,
        videos,
        setup.scale.test_side,
        f"{videos.label} through the simulated camera",
        {"camera": camera.VERSION},
        [],
        lambda footage: camera.film(footage.frames(), rng_for("camera", footage.name)),
    )


def _footage_of(setup: Setup, videos: Stage[Videos]) -> Stage[list[Footage]]:
    return setup.cache.view(
        "frames", videos.label, {}, [videos], lambda: [video.footage for video in videos.value.videos]
    )


def clean_footage(setup: Setup) -> Splits[Stage[list[Footage]]]:
    data = vis_data(setup)
    return Splits(_footage_of(setup, data.train), _footage_of(setup, data.test))


def camera_footage(setup: Setup) -> DarkFootage:
    data = vis_data(setup)
    return DarkFootage(f"{data.name}-simulated", _footage_of(setup, through_camera(setup, data.train)), shrunk=True)


def real_pair_sets(setup: Setup, names: Sequence[str]) -> dict[str, Splits[list[Pair]]]:
    found: dict[str, Splits[list[Pair]]] = {}
    for name in (name for name in names if name in setup.data):
        root = setup.data[name]
        found |= (
            pairs.read_sdsd(root)
            if name == "sdsd"
            else {name: {"did": pairs.read_did, "lol": pairs.read_lol}[name](root)}
        )
    if setup.validation:
        return {name: held_out(splits.train, lambda pair: pair.dark.name) for name, splits in found.items()}
    return found


def pooled_dark(setup: Setup) -> DarkFootage:
    """The real dark training footage that profiles are pooled from; without any, the simulated camera's."""
    return setup.once("pooled", lambda: _pool(setup))


def _pool(setup: Setup) -> DarkFootage:
    data, published = setup.data, ("sdsd", "did", "bvi-rlv", "lmot")
    _require(setup, published, "the pooled profile bank")
    paired = real_pair_sets(setup, ["sdsd", "did"] if "sdsd" in data else ["lol", "did"])
    # SDSD's static scenes are a benchmark of their own, and the paper does not pool them.
    sets = {name: [pair.dark for pair in splits.train] for name, splits in paired.items() if "static" not in name}
    if "bvi-rlv" in data:
        sets["bvi-rlv"] = [pair.dark for pair in pairs.read_bvi_rlv(data["bvi-rlv"])]
    if "lmot" in data:
        sets["lmot"] = [Footage(sequence.name, sequence.dark) for sequence in lmot.read_split(data["lmot"], "train")]
    if "dark" in data and setup.scale_name != "paper":
        sets["dark"] = scenes_under(data["dark"])
    if not sets:
        return camera_footage(setup)
    pooled = [replace(footage, name=f"{name}/{footage.name}") for name, own in sets.items() for footage in own]
    name = "+".join(sets)
    return DarkFootage(name, checked_footage(setup.cache, f"{name}/dark", spread(pooled, setup.scale.bank_sources)))


class DarkTest(NamedTuple):
    name: str
    dark: Stage[Videos]
    bright: Stage[Videos]
    profiles_from: DarkFootage
    about: str


def real_dark_test(setup: Setup) -> DarkTest:
    """LMOT-S, whose classes are YouTube-VIS 2019's; else the test videos through the simulated camera."""
    _require(setup, ["lmot-s"], "testing on real dark video")
    data, scale = vis_data(setup), setup.scale
    if "lmot-s" not in setup.data or data.name != "ytvis_2019" or setup.validation:
        if not data.labelled:
            raise InputError(
                f"{setup.data[data.name]}: its validation videos have no labels, and lmot-s is absent. Use --validation."
            )
        about = f"Stand-in for LMOT-S: {data.name} test videos through a simulated camera, with profiles from training videos through it."
        return DarkTest(
            f"{data.name}-simulated",
            through_camera(setup, data.test),
            data.test,
            camera_footage(setup),
            about,
        )

    def side(images: str) -> Stage[Videos]:
        whole = youtube_vis.read_split(setup.data["lmot-s"], "valid", images)
        videos = [video.first(scale.video_frames) for video in spread(whole.videos, scale.test_videos)]
        return checked_videos(setup.cache, f"lmot-s/{images}", Videos(videos, data.train.value.categories))

    about = "LMOT-S as rebuilt by `bench data lmot-s`: real dark video with model-labelled masks."
    return setup.once(
        "lmot-s", lambda: DarkTest("lmot-s", side("valid"), side("valid_light"), pooled_dark(setup), about)
    )


def pair_data(setup: Setup) -> list[PairData]:
    """SDSD and DID; else LOL; else the simulated camera."""
    return setup.once("pairs", lambda: _find_pairs(setup))


def _find_pairs(setup: Setup) -> list[PairData]:
    _require(setup, ["sdsd", "did"], "enhancement")
    cache, scale = setup.cache, setup.scale
    real = real_pair_sets(setup, ["sdsd", "did"] if "sdsd" in setup.data else ["lol", "did"])
    if real:
        return [
            PairData(
                name,
                checked_pairs(
                    cache,
                    f"{name}/train",
                    [pair.first(scale.video_frames) for pair in spread(train, scale.train_videos)],
                ),
                checked_pairs(
                    cache,
                    f"{name}/test",
                    [pair.first(scale.pair_frames) for pair in spread(test, scale.test_pairs)],
                ),
            )
            for name, (train, test) in real.items()
        ]

    def simulated(videos: Stage[Videos], count: int | None, frames: int | None) -> Stage[list[Pair]]:
        dark = through_camera(setup, videos)

        def make() -> list[Pair]:
            both = zip(dark.value.videos, videos.value.videos, strict=True)
            return spread(
                [Pair(low.footage, at_side(high, scale.test_side)).first(frames) for low, high in both], count
            )

        return cache.view("pairs", dark.label, {"count": count, "frames": frames}, [dark, videos], make)

    data = vis_data(setup)
    test = simulated(data.test, scale.test_pairs, scale.pair_frames)
    return [PairData(f"{data.name}-simulated", simulated(data.train, None, None), test, shrunk=True)]


def side_of(setup: Setup, paired: Stage[list[Pair]], side: str) -> Stage[list[Footage]]:
    return setup.cache.view(
        "frames",
        f"{paired.label}, {side}",
        {"side": side},
        [paired],
        lambda: [getattr(pair, side) for pair in paired.value],
    )


def unpaired_dark(setup: Setup) -> list[tuple[DarkFootage, Stage[list[Footage]]]]:
    """For each set of unpaired dark footage: the scenes to take profiles from, and the others to compare with."""
    _require(setup, ["real-lol-blur"], "Table 4")
    readers = {"real-lol-blur": real_lol_blur.read_scenes} | (
        {} if setup.scale_name == "paper" else {"dark": scenes_under}
    )
    found = []
    for name in (name for name in readers if name in setup.data):
        measured, compared = held_out(readers[name](setup.data[name]), lambda footage: footage.name, share=0.5)
        stages = (
            checked_footage(setup.cache, f"{name}/measured", measured),
            checked_footage(setup.cache, f"{name}/compared", compared),
        )
        found.append((DarkFootage(name, stages[0]), stages[1]))
    return found or [(camera_footage(setup), _footage_of(setup, through_camera(setup, vis_data(setup).test)))]
