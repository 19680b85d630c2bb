"""Scoring 16-bit images at full precision, and never as almost black because they hold fewer bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.scoring.fidelity import Pixels
from darkbench_adapters.errors import InputError

FULL_RANGE = 65535
_FOURTEEN_BITS = 16383
_WHITE_LEVEL_HINT = (
    "Give the value of white with --white-level: 1023 for 10 bits, 4095 for 12, 16383 for 14, "
    "or 65535 if the images really are this dark."
)


class Peak(NamedTuple):
    """The largest value of a 16-bit frame."""

    value: int | None  # None for an 8-bit frame
    name: str  # of the frame, for messages


def check_white_level(white_level: int | None) -> None:
    """Refuse a white level that 16 bits cannot hold."""
    if white_level is not None and not 1 <= white_level <= FULL_RANGE:
        raise InputError(f"The white level must be from 1 to {FULL_RANGE}, not {white_level}.")


def white_of(frame: Pixels, white_level: int | None) -> int:
    """Return the value of white in a frame."""
    return 255 if frame.dtype == np.uint8 else white_level or FULL_RANGE


def peak_of(frame: Pixels, name: str, white_level: int | None) -> Peak:
    """Return a frame's peak, and refuse one above the white level."""
    if frame.dtype == np.uint8:
        return Peak(None, name)
    value = int(frame.max())
    if white_level is not None and value > white_level:
        raise InputError(
            f"{name}: it holds the value {value}, which is above the white level of {white_level}. "
            "All 16-bit references and outputs must share one white level."
        )
    return Peak(value, name)


def on_one_scale(reference: Pixels, output: Pixels, white_level: int | None) -> tuple[Pixels, Pixels, int]:
    """Return both frames at one depth, with their value of white."""
    if reference.dtype == output.dtype:
        return reference, output, white_of(reference, white_level)

    def stretched(frame: Pixels) -> Pixels:
        factor = FULL_RANGE / white_of(frame, white_level)
        return np.asarray(np.rint(frame * factor), np.uint16)

    return stretched(reference), stretched(output), FULL_RANGE


def _dim_peaks(peaks: Sequence[Peak]) -> list[Peak]:
    """Return the peaks of the 16-bit frames that 14 bits would hold. A black frame is black at any white level."""
    return [peak for peak in peaks if peak.value and peak.value <= _FOURTEEN_BITS]


def _has_full_range(peaks: Sequence[Peak]) -> bool:
    return any((peak.value or 0) > _FOURTEEN_BITS for peak in peaks)


def checked_notes(references: Sequence[Peak], outputs: Sequence[Peak], white_level: int | None) -> list[str]:
    """Return notes on how 16-bit frames were read. Refuse them where nothing shows that 65535 is their white."""
    if all(peak.value is None for peak in (*references, *outputs)):
        return []
    notes = [f"16-bit images were scored at full precision, with {white_level or FULL_RANGE} as white."]
    if white_level is not None:
        return notes
    references_are_full = _has_full_range(references)
    for side, peaks in (("references", references), ("outputs", outputs)):
        dim = _dim_peaks(peaks)
        if not dim:
            continue
        brightest = max(dim)
        if not (references_are_full or (side == "outputs" and _has_full_range(outputs))):
            raise InputError(
                f"{brightest.name}: the 16-bit {side} reach only {brightest.value} of {FULL_RANGE}, "
                f"so they would be scored as almost black. {_WHITE_LEVEL_HINT}"
            )
        notes.append(
            f"{len(dim):,} of {len(peaks):,} {side}, such as {brightest.name}, reach at most {brightest.value} of "
            f"{FULL_RANGE} and were scored as that dark. If they hold fewer than 16 bits, rescale them."
        )
    return notes
