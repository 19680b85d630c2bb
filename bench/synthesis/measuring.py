"""Choosing the frames that estimators and measuring synthesizers read."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import cast

import numpy as np

from bench.data.selection import evenly_spaced
from bench.media.footage import Footage
from bench.runtime.threads import in_parallel
from bench.synthesis.profile_files import rounded
from darkbench_adapters.protocols import Bank, Clip, Frame, Measuring, Profile, Synthesizer

Frames = Footage | Clip  # on disk, or in memory

_MEASURED_WINDOWS = 6  # of each dark source
_MEASURED_WINDOW_FRAMES = 2
CLEAN_SCENES = 64  # that a bank is adapted to, at most
_FRAMES_PER_CLEAN_SCENE = 6


def _read(source: Frames, indices: Sequence[int]) -> list[Frame]:
    """Return the frames at some rising indices. Image files are decoded on all cores."""
    if not isinstance(source, Footage):
        return list(source[list(indices)])
    if source.is_video:
        return list(source.chosen(indices))
    return list(in_parallel(lambda index: next(source.chosen([index])), indices))


def _length(source: Frames) -> int:
    return source.length if isinstance(source, Footage) else len(source)


def windows_of(source: Frames, count: int, length: int) -> Iterator[Clip]:
    """Yield up to `count` windows of `length` consecutive frames, spread evenly over the source."""
    source_length = _length(source)
    last_start = max(source_length - length, 0)
    indices: list[int] = []
    for start in evenly_spaced(range(0, last_start + 1, length), count):
        indices += range(start, min(start + length, source_length))
    for window in batched(_read(source, indices), length, strict=False):
        yield np.stack([frame for frame in window if frame.shape == window[0].shape])  # stills may differ in size


def measure_bank(synthesizer: Synthesizer, sources: dict[str, Frames]) -> dict[str, list[Profile]]:
    """Return a bank with the one profile that a measuring synthesizer reads from each dark source."""

    def measure(source: Frames) -> list[Profile]:
        windows = list(windows_of(source, _MEASURED_WINDOWS, _MEASURED_WINDOW_FRAMES))
        return [rounded(cast(Measuring, synthesizer).measure(windows))]

    return dict(zip(sources, in_parallel(measure, sources.values()), strict=True))


def adapt_bank(synthesizer: Synthesizer, bank: Bank, clean: Sequence[Frames]) -> Bank:
    """Return the bank to draw from when darkening this clean footage. Only a measuring synthesizer changes it."""
    if not synthesizer.measures:
        return bank
    scenes = (
        _read(scene, evenly_spaced(range(_length(scene)), _FRAMES_PER_CLEAN_SCENE))
        for scene in evenly_spaced(clean, CLEAN_SCENES)
    )
    adapted_bank = cast(Measuring, synthesizer).adapt(bank, scenes)
    return {name: rounded(list(profiles)) for name, profiles in adapted_bank.items()}
