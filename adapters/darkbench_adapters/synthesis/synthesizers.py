"""The four papers' synthesizers, and ours, behind the `Synthesizer` protocol."""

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
from darkbench_reference.synth.matched.profile import Profile as MatchedProfile
from darkbench_reference.synth.noise import FrameNoise, frame_noise

_MIN_PIXELS_FOR_THREADS = 100_000  # in a frame; smaller ones are done before a thread has started
_THREADS: int = vars(numba.config)["NUMBA_NUM_THREADS"]  # the usable cores, unless that variable is set
_BLUR_WIDTH_KEYS = ("blur_sigma_x", "blur_sigma_y")
_BLUR_KEYS = (*_BLUR_WIDTH_KEYS, "blur_angle")


def _parse[Record: Struct](profile: Profile, record_type: type[Record]) -> Record:
    """Return the profile as a validated record, or raise InputError."""
    try:
        # NumPy's numbers and arrays are accepted as well as Python's.
        plain = msgspec.to_builtins(profile, enc_hook=lambda value: np.asarray(value).tolist())
        return msgspec.convert(plain, record_type)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad profile: {error}. Its keys are {', '.join(record_type.__struct_fields__)}.") from None


def _draw_from_bank(rng: np.random.Generator, bank: Bank) -> Profile:
    """Return a copy of a random profile. A source is drawn first, so that long videos do not dominate."""
    source = sorted(bank)[rng.integers(len(bank))]
    profiles = bank[source]
    return dict(profiles[int(rng.integers(len(profiles)))])


def _shrink_blur(profile: Profile, shrink: float) -> Profile:
    """Return an ELVIS profile with its blur's widths multiplied by `shrink`."""
    return profile | {key: (np.asarray(profile[key]) * shrink).tolist() for key in _BLUR_WIDTH_KEYS}


class _FrameByFrame(Struct, frozen=True):
    """A synthesizer that darkens each frame by itself. A subclass sets `profile_type` and `darken_frame`."""

    version: ClassVar[int] = 2
    estimator: ClassVar[str | None] = None
    measures: ClassVar[bool] = False
    whole_clips: ClassVar[bool] = False
    profile_type: ClassVar[type[Struct]]
    darken_frame: ClassVar[Callable[[Frame, Any, int, FrameNoise, Frame], None]]

    def check(self, profile: Profile, frames: int) -> None:
        """Raise InputError unless the profile has the right keys, with values in range."""
        _parse(profile, self.profile_type)

    def darken(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Clip:
        """Return the darkened frames, (T, H, W, 3), which are those from number `first` onward of their clip."""
        parameters = _parse(profile, self.profile_type)
        dark = np.empty(clip.shape, np.uint8)

        def darken_one(offset: int) -> None:
            frame = np.require(clip[offset], requirements=["C", "W"])
            index = first + offset
            type(self).darken_frame(frame, parameters, index, frame_noise(seed, index), dark[offset])

        if len(clip) > 1 and clip.shape[1] * clip.shape[2] >= _MIN_PIXELS_FOR_THREADS:
            with ThreadPoolExecutor(_THREADS) as pool:
                list(pool.map(darken_one, range(len(clip))))  # reading the results raises a thread's error here
        else:
            for offset in range(len(clip)):
                darken_one(offset)
        return dark


class Lv(_FrameByFrame, frozen=True):
    """Lv et al.'s synthesizer."""

    kind: ClassVar[str] = "lv"
    profile_type = lv.Profile
    darken_frame = lv.darken

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a random profile. No bank is needed."""
        return msgspec.structs.asdict(lv.random_profile(rng))


class Cui(_FrameByFrame, frozen=True):
    """Cui et al.'s synthesizer."""

    kind: ClassVar[str] = "cui"
    profile_type = cui.Profile
    darken_frame = cui.darken

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a random profile. No bank is needed."""
        return msgspec.structs.asdict(cui.random_profile(rng))


class ReleasedCui(Cui, frozen=True):
    """Cui et al.'s synthesizer as copied in ELVIS's release, where its noise is far too weak."""

    kind: ClassVar[str] = "cui-released"
    darken_frame = partial(cui.darken, released=True)


class Lin(_FrameByFrame, frozen=True):
    """Lin et al.'s synthesizer."""

    kind: ClassVar[str] = "lin"
    estimator = "den"
    profile_type = lin.Profile
    darken_frame = lin.darken

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a profile with random darkening, and noise from the bank."""
        return lin.random_darkening(rng) | _draw_from_bank(rng, bank)


class ReleasedLin(Lin, frozen=True):
    """Lin et al.'s synthesizer as copied in ELVIS's release, where most clips lose their content."""

    kind: ClassVar[str] = "lin-released"
    darken_frame = partial(lin.darken, released=True)

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a profile with the release's random darkening, and noise from the bank."""
        return lin.released_darkening(rng) | _draw_from_bank(rng, bank)


class Matched(_FrameByFrame, frozen=True):
    """Our synthesizer, which measures dark footage with no network."""

    kind: ClassVar[str] = "matched"
    version = 4
    measures = True
    profile_type = MatchedProfile
    darken_frame = matched.darken

    def measure(self, windows: Sequence[Clip]) -> Profile:
        """Return the levels, light, processing and noise of one source of dark footage."""
        from darkbench_reference.synth.matched import fitting

        measurement: Profile = msgspec.to_builtins(fitting.measure(windows))
        return measurement

    def adapt(self, measured: Bank, clean: Iterable[Sequence[Frame]]) -> Bank:
        """Return a bank with the profiles of each measurement. `clean` holds a few frames of each clean scene."""
        from darkbench_reference.synth.matched import fitting

        sources = []
        measurements = []
        for source, entries in measured.items():
            for entry in entries:
                sources.append(source)
                measurements.append(_parse(entry, fitting.Measurement))
        profiles = fitting.profiles(measurements, [fitting.clean_scene(frames) for frames in clean])

        bank: dict[str, list[Profile]] = {source: [] for source in measured}
        for source, source_profiles in zip(sources, profiles, strict=True):
            bank[source] += msgspec.to_builtins(source_profiles)
        return bank

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a profile from the bank, with its blur multiplied by `shrink`."""
        profile = _draw_from_bank(rng, bank)
        return profile | {"blur": profile["blur"] * shrink}


class RandomElvis(_FrameByFrame, frozen=True):
    """ELVIS's degradation model with random parameters."""

    kind: ClassVar[str] = "elvis-random"
    version = 3
    profile_type = elvis.Profile
    darken_frame = elvis.darken

    def check(self, profile: Profile, frames: int) -> None:
        """Raise InputError unless the profile is valid, and each list of blur values has one for every frame."""
        for key, value in msgspec.structs.asdict(_parse(profile, elvis.Profile)).items():
            if isinstance(value, tuple) and len(value) != frames:
                raise InputError(f"Bad profile: {key} has {len(value)} values, but the clip has {frames} frames.")

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a profile for uniform labels, with the same blur in every frame. No bank is needed."""
        clip_labels, frame_labels = elvis.random_labels(rng, frames=1)
        profile = elvis.profile_from_labels(clip_labels, frame_labels)
        return _shrink_blur(msgspec.structs.asdict(profile), shrink)


class Elvis(RandomElvis, frozen=True):
    """ELVIS's degradation model with parameters that VDP-Net estimated from real footage."""

    kind: ClassVar[str] = "elvis"
    estimator = "vdpnet"

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a profile from the bank, with its blur fitted to a clip of this many frames."""
        profile = _draw_from_bank(rng, bank)
        measured_frames = max(np.size(profile.get(key, 0)) for key in _BLUR_KEYS)
        self.check(profile, measured_frames)
        # A clip longer than the measured window keeps one frame's blur, rather than a flickering loop.
        chosen = slice(frames) if 1 < frames <= measured_frames else int(rng.integers(measured_frames))
        blur = {key: np.broadcast_to(profile[key], measured_frames)[chosen].tolist() for key in _BLUR_KEYS}
        return _shrink_blur(profile | blur, shrink)
