"""Darkening within an experiment: training clips, and test sets that are darkened once and stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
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
from bench.synthesis.profile_files import default_bank
from bench.training.models import describe
from darkbench_adapters import registry
from darkbench_adapters.protocols import Bank, Clip, Frame, Profile, Synthesizer

FULL_SIDE = 360  # the short side that blur widths are stated for
_FRAMES_AT_ONCE = 8  # when a video is streamed


@dataclass(frozen=True)
class Darkening:
    """A synthesizer with all that it needs to darken any clip."""

    name: str
    synthesizer: Synthesizer
    bank: Stage[Bank] | None  # None if it draws its parameters without footage
    shrink: float  # the factor on blur widths, for frames that are smaller than FULL_SIDE
    fixed_bank: Bank = field(default_factory=dict)  # drawn from when there is no `bank`
    share: float = 1.0  # of the training clips that are darkened; the others stay bright

    @property
    def settings(self) -> dict[str, Any]:
        """Return what the key of a stage must hold of this darkening, besides its bank."""
        settings = {"synthesizer": describe(self.synthesizer), "shrink": self.shrink}
        return settings if self.share == 1 else settings | {"share": self.share}

    def for_trial(self) -> Darkening | None:
        """Return one that costs as much and needs no training: with the shipped bank, or None for a plug-in's."""
        if self.bank is None:
            return self
        if self.name not in registry.SYNTHESIZERS:
            return None
        return replace(self, bank=None, fixed_bank=default_bank(self.name, self.synthesizer) or {})

    def _draw(self, rng: np.random.Generator, frames: int) -> tuple[Profile, int]:
        """Return a profile for a clip of this many frames, and the seed of its noise."""
        seed = int(rng.integers(1 << 63))
        bank = self.bank.value if self.bank else self.fixed_bank
        return self.synthesizer.draw(rng, bank, frames, self.shrink), seed

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        """Return the clip (T, H, W, 3) darkened with one drawn profile, unless it is drawn to stay bright."""
        if self.share < 1 and rng.random() >= self.share:
            return clip
        profile, seed = self._draw(rng, len(clip))
        return self.synthesizer.darken(clip, profile, seed)

    def stream(self, footage: Footage, rng: np.random.Generator) -> Iterator[Frame]:
        """Yield the frames darkened with one drawn profile, a few at a time where the synthesizer allows it."""
        profile, seed = self._draw(rng, footage.length)
        if self.synthesizer.whole_clips:
            yield from self.synthesizer.darken(footage.read_all(), profile, seed)
            return
        frames = footage.frames()
        for first_index in range(0, footage.length, _FRAMES_AT_ONCE):
            chunk = np.stack(list(islice(frames, _FRAMES_AT_ONCE)))
            yield from self.synthesizer.darken(chunk, profile, seed, first_index)


def darkening(
    run: Run,
    name: str,
    dark: DarkFootage,
    clean: Stage[list[Footage]],
    side: int | None,
    estimator: str | None = None,
) -> Darkening:
    """Return the named synthesizer with a bank from `dark`, ready to darken frames like those of `clean`.

    `side` is the short side that those frames are reduced to, if they are. Their blur is reduced with them.
    `estimator` replaces the synthesizer's usual one.
    """
    synthesizer = methods.synthesizer(name)
    estimator = estimator or synthesizer.estimator
    bank = None
    if synthesizer.measures:
        bank = measured_bank(run, name, dark.footage, clean, side)
    elif estimator is not None:
        bank = bank_stage(run, estimator, dark.footage)
    # Simulated dark footage is small already, and so is the blur that is read from it.
    is_bank_at_reduced_size = bank is not None and dark.simulated
    shrink = _blur_factor(side) if side and not is_bank_at_reduced_size else 1.0
    return Darkening(name, synthesizer, bank, shrink)


def _blur_factor(side: int) -> float:
    return min(1.0, side / FULL_SIDE)


def video_darkening(run: Run, name: str, dark: DarkFootage) -> Darkening:
    """Return the darkening for the VIS training videos, at the size that models see them."""
    return darkening(run, name, dark, footage_of(vis_data(run).train), run.settings.test_side)


def pair_darkening(run: Run, data: PairData, name: str) -> Darkening:
    """Return the darkening for the bright side of a paired set, with profiles from its dark training footage."""
    dark = DarkFootage(data.name, side_of(data.train, "dark"), data.simulated)
    side = run.settings.test_side if data.simulated else None
    return darkening(run, name, dark, side_of(data.train, "bright"), side)


def frozen_dark(
    run: Run,
    videos: Stage[Videos],
    side: int,
    name: str = "ours",
    dark: DarkFootage | None = None,
    resizing: Resizing = "area",
) -> Stage[Videos]:
    """Return the stage of the test videos darkened once. Neither the profiles nor the noise follow the run's seed."""
    test_darkening = video_darkening(run.for_test_sets(), name, dark or pooled_dark(run))
    return refilmed(
        videos,
        side,
        f"{videos.label} darkened by {name}",
        test_darkening.settings,
        [test_darkening.bank],
        partial(_dark_test_frames, test_darkening),
        resizing,
    )


def dark_at_profile(run: Run, videos: Stage[Videos], label: str, profile: Profile) -> Stage[Videos]:
    """Return the stage of the test videos under one profile of ELVIS's model, whose blur is stated for FULL_SIDE."""
    side = run.settings.test_side
    test_darkening = Darkening("ours", methods.synthesizer("ours"), None, _blur_factor(side), {"": [profile]})
    return refilmed(
        videos,
        side,
        f"{videos.label} at {label}",
        test_darkening.settings | {"profile": profile},
        [],
        partial(_dark_test_frames, test_darkening),
    )


def _dark_test_frames(test_darkening: Darkening, footage: Footage) -> Iterator[Frame]:
    """Yield a test video's dark frames, with a profile and noise that are seeded by its name alone."""
    return test_darkening.stream(footage, rng_for("frozen test set", footage.name))
