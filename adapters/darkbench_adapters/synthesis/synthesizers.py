"""The four papers' synthesizers, and ours, behind one protocol."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar

import msgspec
import numba
import numpy as np
from msgspec import Struct

from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Bank, Clip, Frame, Profile
from darkbench_reference.synth import cui, elvis, lin, lv
from darkbench_reference.synth.matched import model as matched
from darkbench_reference.synth.noise import FrameNoise, frame_noise

_THREADED_FROM = 100_000  # pixels a frame; smaller ones are done before a thread has started
_THREADS: int = vars(numba.config)["NUMBA_NUM_THREADS"]  # the usable cores, unless that variable is set
_BLUR_KEYS = ("blur_sigma_x", "blur_sigma_y", "blur_angle")


def _typed[Shape: Struct](profile: Profile, shape: type[Shape]) -> Shape:
    try:
        # NumPy's numbers and arrays are as welcome as Python's.
        return msgspec.convert(msgspec.to_builtins(profile, enc_hook=lambda x: np.asarray(x).tolist()), shape)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad profile: {error}. Its keys are {', '.join(shape.__struct_fields__)}.") from None


class _FrameByFrame(Struct, frozen=True):
    version: ClassVar[int] = 2
    estimator: ClassVar[str | None] = None
    measures: ClassVar[bool] = False
    whole_clips: ClassVar[bool] = False
    profile_type: ClassVar[type[Struct]]
    darken_frame: ClassVar[Callable[[Frame, Any, int, FrameNoise, Frame], None]]

    def check(self, profile: Profile, frames: int) -> None:
        _typed(profile, self.profile_type)

    def darken(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Clip:
        typed, dark = _typed(profile, self.profile_type), np.empty(clip.shape, np.uint8)

        def one(offset: int) -> None:
            frame, index = np.require(clip[offset], requirements=["C", "W"]), first + offset
            type(self).darken_frame(frame, typed, index, frame_noise(seed, index), dark[offset])

        if len(clip) > 1 and clip.shape[1] * clip.shape[2] >= _THREADED_FROM:
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(one, range(len(clip))))
        else:
            list(map(one, range(len(clip))))
        return dark


def _from_bank(rng: np.random.Generator, bank: Bank) -> Profile:
    """A source first, so that long videos do not dominate."""
    profiles = bank[sorted(bank)[rng.integers(len(bank))]]
    return dict(profiles[int(rng.integers(len(profiles)))])


class Lv(_FrameByFrame, frozen=True):
    kind: ClassVar[str] = "lv"
    profile_type, darken_frame = lv.Profile, lv.darken

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        return msgspec.structs.asdict(lv.random_profile(rng))


class Cui(_FrameByFrame, frozen=True):
    kind: ClassVar[str] = "cui"
    profile_type, darken_frame = cui.Profile, cui.darken

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        return msgspec.structs.asdict(cui.random_profile(rng))


class ReleasedCui(Cui, frozen=True):
    kind: ClassVar[str] = "cui-released"
    darken_frame = partial(cui.darken, released=True)


class Lin(_FrameByFrame, frozen=True):
    kind: ClassVar[str] = "lin"
    profile_type, darken_frame, estimator = lin.Profile, lin.darken, "den"

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        return lin.random_darkening(rng) | _from_bank(rng, bank)


class ReleasedLin(Lin, frozen=True):
    kind: ClassVar[str] = "lin-released"
    darken_frame = partial(lin.darken, released=True)

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        return lin.released_darkening(rng) | _from_bank(rng, bank)


class Matched(_FrameByFrame, frozen=True):
    kind: ClassVar[str] = "matched"
    profile_type, darken_frame, measures = matched.Profile, matched.darken, True
    version = 3

    def measure(self, windows: Sequence[Clip]) -> Profile:
        from darkbench_reference.synth.matched import tone

        measurement: Profile = msgspec.to_builtins(tone.measure(windows))
        return measurement

    def adapt(self, measured: Bank, clean: Iterable[Sequence[Frame]]) -> Bank:
        from darkbench_reference.synth.matched import tone

        typed = [_typed(own, tone.Measurement) for source in measured.values() for own in source]
        profiles = iter(tone.profiles(typed, [tone.look(frames) for frames in clean]))
        return {name: [msgspec.to_builtins(next(profiles)) for _ in source] for name, source in measured.items()}

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        profile = _from_bank(rng, bank)
        return profile | {"blur": profile["blur"] * shrink}


class RandomElvis(_FrameByFrame, frozen=True):
    kind: ClassVar[str] = "elvis-random"
    profile_type, darken_frame = elvis.Profile, elvis.darken
    version = 3

    def check(self, profile: Profile, frames: int) -> None:
        for key, value in msgspec.structs.asdict(_typed(profile, elvis.Profile)).items():
            if isinstance(value, tuple) and len(value) != frames:
                raise InputError(f"Bad profile: {key} has {len(value)} values, but the clip has {frames} frames.")

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        profile = elvis.profile_from_labels(*elvis.random_labels(rng, frames=1))
        return _shrunk(msgspec.structs.asdict(profile), shrink)


class Elvis(RandomElvis, frozen=True):
    kind: ClassVar[str] = "elvis"
    estimator = "vdpnet"

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        profile = _from_bank(rng, bank)
        self.check(profile, measured := max(np.size(profile.get(key, 0)) for key in _BLUR_KEYS))
        # A clip longer than the measured window keeps one frame's blur, rather than a flickering loop.
        chosen = slice(frames) if 1 < frames <= measured else int(rng.integers(measured))
        blur = {key: np.broadcast_to(profile[key], measured)[chosen].tolist() for key in _BLUR_KEYS}
        return _shrunk(profile | blur, shrink)


def _shrunk(profile: Profile, shrink: float) -> Profile:
    return profile | {key: (np.asarray(profile[key]) * shrink).tolist() for key in _BLUR_KEYS[:2]}
