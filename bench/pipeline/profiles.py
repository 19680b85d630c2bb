"""From dark footage to profiles, and from profiles to darkened clips."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from adapters import registry
from adapters.phases import Phase
from adapters.protocols import Bank, Clip, Estimator, Frame, Profile, Synthesizer
from bench import methods
from bench.banks import rounded
from bench.data.selection import spread
from bench.data.types import Videos
from bench.files import pretty_json
from bench.measuring import CLEAN_SCENES, adapted, measured, windows_of
from bench.media.footage import Footage
from bench.media.images import with_short_side
from bench.pipeline import clips
from bench.pipeline.cache import Notes, Stage
from bench.pipeline.dark_data import DarkFootage, PairData, pooled_dark, side_of
from bench.pipeline.labelled_data import footage_of, refilmed, vis_data
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.pipeline.training import Feed, Trained, describe, imported, trained
from bench.progress import track
from bench.scoring.estimates import Scores, groups_of, mean_of
from bench.seeds import derive, rng_for

FULL_SIDE = 360  # the short side that blur widths are stated for
_WINDOW = 5
_TRIAL_SIDE = 256  # the paper's patch


def _clean_crop(footage: Sequence[Footage], phase: Phase, seed: int, index: int) -> Clip:
    rng, source = rng_for(seed, "crop", index), clips.in_turn(footage, seed, index)
    indices = clips.choose_frames(source.length, phase, rng)
    return clips.read_crop(source, indices, phase.crop, (rng.random(), rng.random()))


def trained_estimator(setup: Setup, name: str) -> Trained[Estimator]:
    """Estimators learn from the VIS training set's clean frames, darkened with known parameters."""
    recipe = registry.estimator(name, setup.scale_name)
    if name in setup.weights:
        return imported(setup, name, registry.authors_estimator(name))
    clean = footage_of(vis_data(setup).train)

    def feed(model: Estimator, phase: Phase) -> Feed:
        seed = derive(setup.seed, phase.name)

        def sample(index: int) -> Any:
            return model.sample(_clean_crop(clean.value, phase, seed, index), rng_for(seed, "dark", index))

        return Feed(clean.label, {}, [clean], lambda: sample)

    return trained(setup, name, recipe, feed)


def estimator_errors(setup: Setup, name: str, *, constant: bool = False) -> Stage[Scores]:
    """The mean absolute error of each label on unseen videos; or that of the best constant guess."""
    estimator, clean = trained_estimator(setup, name), footage_of(vis_data(setup).test)
    phase = msgspec.structs.replace(registry.estimator(name, setup.scale_name).steps[-1].phase, crop=_TRIAL_SIDE)
    count, seed = setup.scale.estimator_trials, derive("estimator trials")

    def measure() -> Scores:
        with estimator.running(setup) as (module, _):
            trials = [
                estimator.model.trial(module, _clean_crop(clean.value, phase, seed, index), rng_for(seed, index))
                for index in track(range(count), "trials", count)
            ]
        true, found = np.stack(trials, axis=-1)
        errors = abs(true - (np.median(true, axis=1, keepdims=True) if constant else found))
        videos = [clips.in_turn(groups_of(len(clean.value)).tolist(), seed, index) for index in range(count)]
        groups = np.unique(videos, return_inverse=True)[1]
        return {key: mean_of(own, groups, (0, 1)) for key, own in zip(estimator.model.parameters, errors, strict=True)}

    label = f"{'a constant guess' if constant else name} on {clean.label}"
    settings = {"estimator errors": 1, "constant": constant, "trials": count}
    return scores_stage(setup, label, settings, [estimator.weights, clean], measure)


def _bank_stage(
    setup: Setup, label: str, settings: dict[str, Any], inputs: Sequence[Stage[Any] | None], make: Callable[[], Bank]
) -> Stage[Bank]:
    def build(folder: Path) -> Notes:
        (folder / "bank.json").write_bytes(pretty_json(bank := make()))
        return {"sources": len(bank), "profiles": sum(map(len, bank.values()))}

    def read(folder: Path) -> Bank:
        return msgspec.json.decode((folder / "bank.json").read_bytes(), type=dict[str, list[Profile]])

    return setup.cache.stage("profiles", label, settings, inputs, build, read)


def bank_stage(setup: Setup, estimator_name: str, dark: Stage[list[Footage]]) -> Stage[Bank]:
    estimator, scale = trained_estimator(setup, estimator_name), setup.scale

    def estimate() -> Bank:
        sources = spread(dark.value, scale.bank_sources)
        with estimator.running(setup) as (module, _):
            return {
                source.name: [
                    rounded(estimator.model.estimate(module, window))
                    for window in windows_of(source, scale.bank_windows, _WINDOW)
                ]
                for source in track(sources, "profiles", len(sources))
            }

    settings = {"version": 1, "sources": scale.bank_sources, "windows": scale.bank_windows}
    return _bank_stage(setup, f"{estimator_name} on {dark.label}", settings, [estimator.weights, dark], estimate)


def _measured_bank(
    setup: Setup, name: str, dark: Stage[list[Footage]], clean: Stage[list[Footage]], side: int | None
) -> Stage[Bank]:
    """The same sources as an estimator gets. The two sides are read apart, so no scene can be paired."""
    synthesizer, count = methods.synthesizer(name), setup.scale.bank_sources
    settings = {"measured": 1, "sources": count, "synthesizer": describe(synthesizer)}

    def measure() -> Bank:
        return measured(synthesizer, {source.name: source for source in spread(dark.value, count)})

    def shrunk(footage: Footage) -> Footage:
        height, width = next(footage.frames()).shape[:2]
        return replace(footage, size=with_short_side((height, width), side)) if side else footage

    def adapt() -> Bank:
        return adapted(synthesizer, bank.value, [shrunk(footage) for footage in spread(clean.value, CLEAN_SCENES)])

    bank = _bank_stage(setup, f"{name} on {dark.label}", settings, [dark], measure)
    return _bank_stage(setup, f"{bank.label}, for {clean.label}", {"adapted": 1, "side": side}, [bank, clean], adapt)


@dataclass(frozen=True)
class Darkening:
    """A synthesizer with all that it needs to darken any clip."""

    name: str
    synthesizer: Synthesizer
    bank: Stage[Bank] | None
    shrink: float
    given: Bank = field(default_factory=dict)  # in place of a bank from footage

    @property
    def settings(self) -> dict[str, Any]:
        return {"synthesizer": describe(self.synthesizer), "shrink": self.shrink}

    def _draw(self, rng: np.random.Generator, frames: int) -> tuple[Profile, int]:
        seed = int(rng.integers(1 << 63))
        return self.synthesizer.draw(rng, self.bank.value if self.bank else self.given, frames, self.shrink), seed

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return self.synthesizer.darken(clip, *self._draw(rng, len(clip)))

    def stream(self, footage: Footage, rng: np.random.Generator) -> Iterator[Frame]:
        (profile, seed), frames = self._draw(rng, footage.length), footage.frames()
        if self.synthesizer.whole_clips:
            yield from self.synthesizer.darken(footage.whole(), profile, seed)
            return
        for first in range(0, footage.length, 8):
            yield from self.synthesizer.darken(np.stack(list(islice(frames, 8))), profile, seed, first)


def darkening(
    setup: Setup,
    name: str,
    dark: DarkFootage,
    clean: Stage[list[Footage]],
    side: int | None,
    estimator: str | None = None,
) -> Darkening:
    """For frames like those of `clean`. `side` is their short side where they are reduced, and their blur with them."""
    synthesizer = methods.synthesizer(name)
    if synthesizer.measures:
        bank: Stage[Bank] | None = _measured_bank(setup, name, dark.footage, clean, side)
    else:
        estimator = estimator or synthesizer.estimator
        bank = None if estimator is None else bank_stage(setup, estimator, dark.footage)
    measured_small = bank is not None and dark.simulated
    return Darkening(name, synthesizer, bank, min(1.0, side / FULL_SIDE) if side and not measured_small else 1.0)


def video_darkening(setup: Setup, name: str, dark: DarkFootage) -> Darkening:
    """For the VIS set at the models' size."""
    return darkening(setup, name, dark, footage_of(vis_data(setup).train), setup.scale.test_side)


def pair_darkening(setup: Setup, data: PairData, name: str) -> Darkening:
    """With profiles from the dark side of the set's training split."""
    dark = DarkFootage(data.name, side_of(data.train, "dark"), data.simulated)
    return darkening(
        setup, name, dark, side_of(data.train, "bright"), setup.scale.test_side if data.simulated else None
    )


def frozen_dark(
    setup: Setup, videos: Stage[Videos], side: int, name: str = "ours", dark: DarkFootage | None = None
) -> Stage[Videos]:
    """The test videos darkened once. Neither the profiles nor the noise follow the run's seed."""
    own = video_darkening(replace(setup, seed=0), name, dark or pooled_dark(setup))
    return refilmed(
        videos,
        side,
        f"{videos.label} darkened by {name}",
        own.settings,
        [own.bank],
        lambda footage: own.stream(footage, rng_for("frozen test set", footage.name)),
    )


def degraded(setup: Setup, videos: Stage[Videos], label: str, profile: Profile) -> Stage[Videos]:
    """The test videos under one profile of ELVIS's model. Its blur is stated for frames of the full size."""
    side = setup.scale.test_side
    own = Darkening("ours", methods.synthesizer("ours"), None, min(1.0, side / FULL_SIDE), {"": [profile]})
    return refilmed(
        videos,
        side,
        f"{videos.label} at {label}",
        own.settings | {"profile": profile},
        [],
        lambda footage: own.stream(footage, rng_for("frozen test set", footage.name)),
    )
