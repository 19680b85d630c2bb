"""Darkening a user's own arrays, and choosing the profile for it."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.data.night_footage import dark_scenes
from bench.data.selection import evenly_spaced
from bench.media.footage import Footage, save_frames
from bench.runtime import methods
from bench.runtime.files import StrPath, naming_file
from bench.runtime.seeds import rng_for
from bench.synthesis.measuring import Frames, adapt_bank, measure_bank
from bench.synthesis.profile_files import (
    FORMAT,
    ProfileFile,
    chosen_synthesizer,
    default_bank,
    parse_profiles,
    read_profiles,
    rounded,
)
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Bank, Clip, Profile, Synthesizer

_MOST_MEASURED_SCENES = 64


def as_clip(pixels: Any, what: str) -> Clip:
    """Return uint8 RGB pixels as (T, H, W, 3), or refuse them under the name `what`."""
    clip = np.asarray(pixels)
    if clip.dtype != np.uint8 or clip.ndim not in (3, 4) or clip.shape[-1] != 3 or not clip.size:
        raise InputError(
            f"{what} must be uint8 RGB of shape (T, H, W, 3) or (H, W, 3), not {clip.dtype} of shape {clip.shape}."
        )
    return clip if clip.ndim == 4 else clip[None]


def check_seed(seed: int) -> int:
    """Return the seed as a plain integer, or refuse it."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def _scenes(dark: Sequence[Path]) -> list[Footage]:
    """Return the scenes under some files or folders, under names that tell them apart."""
    scenes = []
    for number, root in enumerate(dark, start=1):
        prefix = f"{number}/" if len(dark) > 1 else ""
        for scene in dark_scenes(root):
            name = root.resolve().name if scene.name == "." else scene.name
            scenes.append(replace(scene, name=prefix + name))
    if all(scene.unused_range() for scene in scenes):
        scenes[0].say_unused_range()
    return scenes


def estimate_bank(dark: Sequence[Path], synth: str, **options: Any) -> dict[str, list[Profile]]:
    """Return the profiles that a synthesizer reads from the real dark footage under these files or folders.

    An estimator is trained on first use, and cached. `options` are passed to `make_run` for that training.
    """
    synthesizer = methods.synthesizer(synth)
    if synthesizer.measures:
        scenes = evenly_spaced(_scenes(dark), _MOST_MEASURED_SCENES)
        return measure_bank(synthesizer, {scene.name: scene for scene in scenes})
    if synthesizer.estimator is None:
        built_in = {name: registry.synthesizer(name) for name in registry.SYNTHESIZERS}
        readers = [name for name, other in built_in.items() if other.estimator or other.measures]
        raise InputError(
            f"{synth} draws its parameters at random and reads none from footage. These do: {', '.join(readers)}."
        )
    # Imported here, since darkening without an estimator must not load PyTorch.
    from bench.data.checking import checked_footage
    from bench.stages.run import make_run
    from bench.synthesis.banks import bank_stage

    run = make_run(**options)
    footage = checked_footage(run.cache, "the given footage", _scenes(dark))
    bank = bank_stage(run, synthesizer.estimator, footage)
    return {name: list(profiles) for name, profiles in bank.value.items()}


def _bank_like(like: Any, synth: str, options: dict[str, Any]) -> dict[str, list[Profile]]:
    """Return the profiles read from `like`: dark footage, as a path or as an array."""
    if isinstance(like, str | os.PathLike):
        return estimate_bank([Path(like)], synth, **options)
    clip = as_clip(like, "`like`")
    synthesizer = methods.synthesizer(synth)
    if synthesizer.measures:
        return measure_bank(synthesizer, {"like": clip})
    with TemporaryDirectory() as scratch:
        save_frames(Path(scratch, "like"), clip)
        return estimate_bank([Path(scratch, "like")], synth, **options)


@dataclass(frozen=True)
class ProfileSource:
    """A synthesizer, and where its profiles come from."""

    synthesizer: Synthesizer
    profile_file: ProfileFile
    path: StrPath | None = None  # that it was read from, to name in an error

    def bank_for(self, clean: Sequence[Frames]) -> Bank:
        """Return the bank of profiles to draw from for this clean footage."""
        if not self.profile_file.sources:
            return {}
        with naming_file(self.path):
            return adapt_bank(self.synthesizer, self.profile_file.sources, clean)

    def profile(self, bank: Bank, seed: int, frames: int) -> Profile:
        """Return the file's one profile, or else draw one from the bank for a clip of this length."""
        with naming_file(self.path):
            if self.profile_file.clips:
                raise InputError("That profile file is for the clips of a data set, not for one clip.")
            profile = self.profile_file.profile
            if profile is None:
                profile = rounded(self.synthesizer.draw(rng_for("profile", seed), bank, frames))
            self.synthesizer.check(profile, frames)
        return profile

    def darken(self, clip: Any, seed: int) -> Clip:
        """Darken one image or clip with one profile."""
        frames = as_clip(clip, "The clip")
        profile = self.profile(self.bank_for([frames]), seed, len(frames))
        dark = self.synthesizer.darken(frames, profile, seed)
        return dark if np.ndim(clip) == 4 else dark[0]


def profile_source(synth: str, profile: Profile | StrPath | None, like: Any, **options: Any) -> ProfileSource:
    """Return the source of a synthesizer's profiles: `profile`, the footage `like`, or else the shipped bank."""
    synthesizer = methods.synthesizer(synth)
    if profile is not None and like is not None:
        raise InputError("Give either a profile or footage to be like, not both.")
    if isinstance(profile, dict):
        return ProfileSource(synthesizer, parse_profiles(profile, synth))
    if profile is not None:
        return ProfileSource(synthesizer, read_profiles(Path(profile), synth), profile)
    sources = default_bank(synth, synthesizer) if like is None else _bank_like(like, synth, options)
    return ProfileSource(synthesizer, ProfileFile(format=FORMAT, synthesizer=synth, sources=sources))


def darken(
    clip: Any,
    synth: str | None = None,
    *,
    seed: int | None = None,
    profile: Profile | StrPath | None = None,
    like: Any = None,
) -> Clip:
    """Darken a uint8 RGB array of shape (T, H, W, 3) or (H, W, 3). The input is not changed.

    One profile serves the whole clip. It is `profile` (its values, or a profile file), or is estimated
    from `like` (real dark footage, as an array or a path), or else is drawn. Without a `seed`, every
    call gives new noise. Unless `synth` names one, the synthesizer is the profile's, or else matched.
    """
    as_clip(clip, "The clip")
    source = profile_source(chosen_synthesizer(synth, profile), profile, like)
    if seed is None:
        seed = secrets.randbits(63) if source.profile_file.seed is None else source.profile_file.seed
    return source.darken(clip, check_seed(seed))
