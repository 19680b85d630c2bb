"""Choosing the frames that estimators and measuring synthesizers read."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from bench.data.selection import evenly_spaced
from bench.media.footage import Footage
from bench.runtime.threads import in_parallel
from bench.synthesis.profile_files import rounded
from darkbench_adapters.protocols import Bank, Clip, Frame, Measuring, Profile, Synthesizer

Frames = Footage | Clip

_MEASURED_WINDOWS, _MEASURED_LENGTH = 6, 2
CLEAN_SCENES, _CLEAN_FRAMES = 64, 6


def _read(source: Frames, indices: Sequence[int]) -> list[Frame]:
    if not isinstance(source, Footage):
        return list(source[list(indices)])
    if source.is_video:
        return list(source.chosen(indices))
    return list(in_parallel(lambda index: next(source.chosen([index])), indices))


def _length(source: Frames) -> int:
    return source.length if isinstance(source, Footage) else len(source)


def windows_of(source: Frames, count: int, length: int) -> Iterator[Clip]:
    """Up to `count` runs of `length` frames, spread over the source."""
    starts = evenly_spaced(range(0, max(_length(source) - length, 0) + 1, length), count)
    frames = _read(source, [index for start in starts for index in range(start, min(start + length, _length(source)))])
    for window in (frames[start : start + length] for start in range(0, len(frames), length)):
        yield np.stack([frame for frame in window if frame.shape == window[0].shape])  # stills may differ in size


def measured(synthesizer: Synthesizer, sources: dict[str, Frames]) -> dict[str, list[Profile]]:
    def one(source: Frames) -> list[Profile]:
        windows = list(windows_of(source, _MEASURED_WINDOWS, _MEASURED_LENGTH))
        return [rounded(cast(Measuring, synthesizer).measure(windows))]

    return dict(zip(sources, in_parallel(one, sources.values()), strict=True))


def adapted(synthesizer: Synthesizer, bank: Bank, clean: Sequence[Frames]) -> Bank:
    """The bank to draw from when darkening this clean footage."""
    if not synthesizer.measures:
        return bank
    scenes = (
        _read(scene, evenly_spaced(range(_length(scene)), _CLEAN_FRAMES))
        for scene in evenly_spaced(clean, CLEAN_SCENES)
    )
    fitted = cast(Measuring, synthesizer).adapt(bank, scenes)
    return {name: rounded(list(profiles)) for name, profiles in fitted.items()}
