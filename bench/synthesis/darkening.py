"""From a synthesizer and its profiles to darkened clips, and to test sets that are darkened once."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from bench.data.dark_sets import DarkFootage, PairData, pooled_dark, side_of
from bench.data.types import Videos
from bench.data.video_sets import footage_of, refilmed, vis_data
from bench.media.footage import Footage, Resizing
from bench.runtime import methods
from bench.runtime.seeds import rng_for
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.banks import bank_stage, measured_bank
from bench.training.models import describe
from darkbench_adapters.protocols import Bank, Clip, Frame, Profile, Synthesizer

FULL_SIDE = 360  # the short side that blur widths are stated for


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
    run: Run,
    name: str,
    dark: DarkFootage,
    clean: Stage[list[Footage]],
    side: int | None,
    estimator: str | None = None,
) -> Darkening:
    """For frames like those of `clean`. `side` is their short side where they are reduced, and their blur with them."""
    synthesizer = methods.synthesizer(name)
    if synthesizer.measures:
        bank: Stage[Bank] | None = measured_bank(run, name, dark.footage, clean, side)
    else:
        estimator = estimator or synthesizer.estimator
        bank = None if estimator is None else bank_stage(run, estimator, dark.footage)
    measured_small = bank is not None and dark.simulated
    return Darkening(name, synthesizer, bank, min(1.0, side / FULL_SIDE) if side and not measured_small else 1.0)


def video_darkening(run: Run, name: str, dark: DarkFootage) -> Darkening:
    """For the VIS set at the models' size."""
    return darkening(run, name, dark, footage_of(vis_data(run).train), run.settings.test_side)


def pair_darkening(run: Run, data: PairData, name: str) -> Darkening:
    """With profiles from the dark side of the set's training split."""
    dark = DarkFootage(data.name, side_of(data.train, "dark"), data.simulated)
    return darkening(run, name, dark, side_of(data.train, "bright"), run.settings.test_side if data.simulated else None)


def frozen_dark(
    run: Run,
    videos: Stage[Videos],
    side: int,
    name: str = "ours",
    dark: DarkFootage | None = None,
    resizing: Resizing = "area",
) -> Stage[Videos]:
    """The test videos darkened once. Neither the profiles nor the noise follow the run's seed."""
    own = video_darkening(replace(run, seed=0), name, dark or pooled_dark(run))
    return refilmed(
        videos,
        side,
        f"{videos.label} darkened by {name}",
        own.settings,
        [own.bank],
        lambda footage: own.stream(footage, rng_for("frozen test set", footage.name)),
        resizing,
    )


def degraded(run: Run, videos: Stage[Videos], label: str, profile: Profile) -> Stage[Videos]:
    """The test videos under one profile of ELVIS's model. Its blur is stated for frames of the full size."""
    side = run.settings.test_side
    own = Darkening("ours", methods.synthesizer("ours"), None, min(1.0, side / FULL_SIDE), {"": [profile]})
    return refilmed(
        videos,
        side,
        f"{videos.label} at {label}",
        own.settings | {"profile": profile},
        [],
        lambda footage: own.stream(footage, rng_for("frozen test set", footage.name)),
    )
