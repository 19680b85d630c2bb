"""Darkening a user's own arrays, and choosing the profile for it."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from adapters import registry
from adapters.errors import InputError
from adapters.protocols import Bank, Clip, Profile
from bench.banks import ProfileFile, blaming, default_bank, read_profiles, rounded
from bench.files import StrPath
from bench.seeds import rng_for


def as_clip(pixels: Any, what: str) -> Clip:
    clip = np.asarray(pixels)
    if clip.dtype != np.uint8 or clip.ndim not in (3, 4) or clip.shape[-1] != 3 or not clip.size:
        raise InputError(
            f"{what} must be uint8 RGB of shape (T, H, W, 3) or (H, W, 3), not {clip.dtype} of shape {clip.shape}."
        )
    return clip if clip.ndim == 4 else clip[None]


def check_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def estimate_bank(dark: Sequence[Path], synth: str, **options: Any) -> dict[str, list[Profile]]:
    """Profiles of real dark footage. The estimator is trained on first use, and cached; `options` are a run's."""
    estimator = registry.synthesizer(synth).estimator
    if estimator is None:
        able = [name for name in registry.SYNTHESIZERS if registry.synthesizer(name).estimator]
        raise InputError(
            f"{synth} draws its parameters at random and reads none from footage. These do: {', '.join(able)}."
        )
    from dataclasses import replace

    from bench.media.footage import scenes_under
    from bench.pipeline.checks import checked_footage
    from bench.pipeline.profiles import bank_stage
    from bench.pipeline.setup import make_setup

    setup, scenes = make_setup(**options), []
    for number, root in enumerate(dark, start=1):
        prefix = f"{number}/" if len(dark) > 1 else ""
        scenes += [
            replace(scene, name=prefix + (root.resolve().name if scene.name == "." else scene.name))
            for scene in scenes_under(root)
        ]
    bank = bank_stage(setup, estimator, checked_footage(setup.cache, "the given footage", scenes)).value
    return {name: list(profiles) for name, profiles in bank.items()}


def choose_profile(synth: str, given: ProfileFile | None, bank: Bank | None, seed: int, frames: int) -> Profile:
    """The given profile, or one drawn from the given bank, or from the shipped one."""
    synthesizer = registry.synthesizer(synth)
    if given is not None and given.clips:
        raise InputError("That profile file is for the clips of a data set, not for one clip.")
    if given is not None and given.profile is not None:
        profile = given.profile
    else:
        sources = bank or (given and given.sources) or default_bank(synth)
        profile = rounded(synthesizer.draw(rng_for("profile", seed), sources, frames))
    synthesizer.check(profile, frames)
    return profile


def darken(
    clip: Any,
    synth: str = "ours",
    *,
    seed: int | None = None,
    profile: Profile | StrPath | None = None,
    like: Any = None,
) -> Clip:
    """Darken a uint8 RGB array of shape (T, H, W, 3) or (H, W, 3). The input is not changed.

    One profile serves the whole clip. It is `profile` (its values, or a profile file), or is estimated
    from `like` (real dark footage, as an array or a path), or else is drawn. Without a `seed`, every
    call gives new noise.
    """
    frames, synthesizer = as_clip(clip, "The clip"), registry.synthesizer(synth)
    if profile is not None and like is not None:
        raise InputError("Give either a profile or footage to be like, not both.")
    given, bank = None, None
    if isinstance(profile, dict):
        given = ProfileFile(format=1, synthesizer=synth, profile=profile)
    elif profile is not None:
        given = read_profiles(Path(profile), synth)
    elif isinstance(like, str | os.PathLike):
        bank = estimate_bank([Path(like)], synth)
    elif like is not None:
        from bench.media.footage import save_frames

        with TemporaryDirectory() as scratch:
            save_frames(Path(scratch, "like"), as_clip(like, "`like`"))
            bank = estimate_bank([Path(scratch, "like")], synth)
    if seed is None:
        seed = given.seed if given and given.seed is not None else secrets.randbits(63)
    seed = check_seed(seed)
    with blaming(None if isinstance(profile, dict) else profile):
        chosen = choose_profile(synth, given, bank, seed, len(frames))
    dark = synthesizer.darken(frames, chosen, seed)
    return dark if np.ndim(clip) == 4 else dark[0]
