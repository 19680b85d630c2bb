"""Masks as runs of pixels: read straight from their JSON text, and overlapped without being decoded."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.scoring.coco_json import Mask, Rle
from bench.scoring.jit import kernel
from bench.scoring.precision import Ints

Edges = NDArray[np.int32]
Text = NDArray[np.uint8]

_MALFORMED = -1
_QUOTE, _BACKSLASH, _ZERO, _COMMA, _OPEN, _CLOSE, _SPACE = b'"\\0,[] '


class BadMask(ValueError):
    """A mask cannot be read. The message names its frame, and `track` is its track's index."""

    def __init__(self, track: int, frame: int, cause: str) -> None:
        super().__init__(f"frame {frame} {cause}")
        self.track = track
        self.cause = cause


class Runs(NamedTuple):
    """The masks of some tracks of one video, track by track."""

    edges: Edges  # where each run of object pixels starts and ends, counting down the columns
    bounds: Ints  # (tracks * frames + 1,): mask i has the edges from bounds[i] up to bounds[i + 1]
    areas: Ints  # (tracks, frames)


def read_runs(tracks: Sequence[Sequence[Mask]], frames: int, height: int, width: int, unit_name: str = "video") -> Runs:
    """Return the runs of tracks that each have `frames` masks, or raise BadMask."""
    size = (height, width)
    texts = [
        mask.counts
        if type(mask) is Rle and mask.size == size
        else _counts_text(mask, size, unit_name, *divmod(index, frames))
        for index, mask in enumerate(chain.from_iterable(tracks))
    ]
    # The compiled reader takes only the usual spelling. What it refuses is respelt, and then all are read again.
    for is_second_try in (False, True):
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        edges, bounds, areas, totals = _parse(np.frombuffer(b"".join(texts), np.uint8), lengths)
        failed = np.flatnonzero((totals != height * width) & (lengths > 0)).tolist()
        if not failed:
            break
        for index in failed:
            track, frame = divmod(index, frames)
            if totals[index] != _MALFORMED:
                cause = f"has run lengths that cover {totals[index]:,} pixels of {height * width:,}"
                raise BadMask(track, frame, cause)
            if is_second_try:
                raise BadMask(track, frame, "has counts that are not run lengths")
            texts[index] = _respell(texts[index])
    return Runs(edges, bounds, areas.reshape(len(tracks), frames))


def _respell(text: Any) -> bytes:
    """Return the same counts without unusual spelling, such as 12.0 or an escaped character."""
    counts = msgspec.json.decode(text)
    if isinstance(counts, list):
        counts = [int(count) if isinstance(count, float) and count.is_integer() else count for count in counts]
    return msgspec.json.encode(counts)


def _counts_text(mask: Mask, size: tuple[int, int], unit_name: str, track: int, frame: int) -> Any:
    """Return the JSON text of the run lengths of polygons, or none for an absent mask. Refuse any other mask."""
    if not mask:
        return b""
    if isinstance(mask, Rle):
        cause = f"has a mask of {mask.size[1]}x{mask.size[0]}, but the {unit_name} is {size[1]}x{size[0]}"
        raise BadMask(track, frame, cause)
    from pycocotools import mask as coco_mask

    max_coordinate = 4 * max(size)  # pycocotools' time and memory grow with the coordinates
    if any(len(polygon) % 2 or max(map(abs, polygon), default=0) > max_coordinate for polygon in mask):
        raise BadMask(track, frame, "has a polygon with an odd number of coordinates, or one far outside the frame")
    polygons = [polygon for polygon in mask if len(polygon) >= 6]
    if not polygons:
        return b""
    parts = coco_mask.frPyObjects(polygons, *size)
    merged = coco_mask.merge(parts) if len(parts) > 1 else parts[0]
    return msgspec.json.encode(merged["counts"].decode())


@kernel
def _parse(text: Text, lengths: Ints) -> tuple[Edges, Ints, Ints, Ints]:
    """Return the edges, bounds, areas and total pixels (or _MALFORMED) of masks whose texts are joined in `text`."""
    edges = np.empty(text.size, np.int32)  # no count is shorter than one character
    bounds = np.zeros(lengths.size + 1, np.int64)
    areas = np.zeros(lengths.size, np.int64)
    totals = np.zeros(lengths.size, np.int64)
    start = 0
    for mask in range(lengths.size):
        mask_text = text[start : start + lengths[mask]]
        out = edges[bounds[mask] :]
        start += lengths[mask]
        count = 0
        if mask_text.size:
            count = _parse_string(mask_text, out) if mask_text[0] == _QUOTE else _parse_list(mask_text, out)
        total = 0
        area = 0
        lowest = min(count, 0)
        for k in range(count):  # the run lengths become edges in place
            run = out[k]
            total += run
            area += run * (k & 1)  # every second run is the object's
            lowest = min(lowest, run)
            out[k] = total
        areas[mask] = area
        totals[mask] = total if lowest == 0 else _MALFORMED
        bounds[mask + 1] = bounds[mask] + max(count, 0) // 2 * 2  # a last run of background has no edges
    return edges, bounds, areas, totals


@kernel
def _parse_string(text: Text, out: Edges) -> int:
    """Write the run lengths of a compressed JSON string to `out`, and return their number or _MALFORMED.

    COCO stores five bits a character, the lowest first. Bit 0x20 says that more follow, and the last character's bit
    0x10 is the sign. From the fourth run on, it stores the difference from the run two before.
    """
    count = 0
    value = 0
    shift = 0
    second_last = 0
    last = 0
    errors = 0  # any bit set here means malformed, which spares a branch for each check
    i = np.uint64(1)
    end = np.uint64(text.size - 1)
    while i < end:
        bits = int(np.int64(text[i])) - _ZERO
        i += np.uint64(1)
        if bits == _BACKSLASH - _ZERO:  # JSON doubles it
            errors |= text[i] ^ _BACKSLASH
            i += np.uint64(1)
        errors |= (bits >> 6) | (shift > 30)
        value |= (bits & 0x1F) << (shift & 63)
        shift += 5
        if not bits & 0x20:
            value -= (bits & 0x10) << ((shift - 4) & 63)
            value += second_last if count > 2 else 0
            errors |= value >> 31
            out[np.uint64(count)] = value
            count += 1
            second_last = last
            last = value
            value = 0
            shift = 0
    return _MALFORMED if errors or shift else count


@kernel
def _parse_list(text: Text, out: Edges) -> int:
    """Write the run lengths of a JSON list of whole numbers to `out`, and return their number or _MALFORMED."""
    if text[0] != _OPEN:
        return _MALFORMED
    count = 0
    value = 0
    digits = 0
    for character in text[1:]:
        if _ZERO <= character <= _ZERO + 9 and digits < 9:
            value = 10 * value + character - _ZERO
            digits += 1
        elif character == _COMMA or character == _CLOSE:  # noqa: SIM109
            out[np.uint64(count)] = value
            count += digits > 0
            value = 0
            digits = 0
        elif character > _SPACE:
            return _MALFORMED
    return count


def intersections(predictions: Runs, truths: Runs, wanted: NDArray[np.bool_], height: int) -> Edges:
    """Return the shared pixels of each wanted pair in each frame, as (predictions, truths, frames)."""
    frames = truths.areas.shape[1]
    return _intersections(predictions.edges, predictions.bounds, truths.edges, truths.bounds, wanted, frames, height)


@kernel
def _intersections(
    a: Edges, a_bounds: Ints, b: Edges, b_bounds: Ints, wanted: NDArray[np.bool_], frames: int, height: int
) -> Edges:
    """Do the work of `intersections`, where `a` holds the predictions' edges and `b` the truths'."""
    shared = np.zeros((wanted.shape[0], wanted.shape[1], frames), np.int32)
    # Most pairs lie side by side, which the first and last edge show. Rows are found only for the rest.
    a_rows = np.full((a_bounds.size, 2), -1)
    b_rows = np.full((b_bounds.size, 2), -1)
    for prediction in range(wanted.shape[0]):
        for truth in range(wanted.shape[1]):
            for frame in range(frames if wanted[prediction, truth] else 0):
                a_mask = prediction * frames + frame
                b_mask = truth * frames + frame
                a_start = a_bounds[a_mask]
                a_end = a_bounds[a_mask + 1]
                b_start = b_bounds[b_mask]
                b_end = b_bounds[b_mask + 1]
                if a_start == a_end or b_start == b_end or a[a_end - 1] <= b[b_start] or b[b_end - 1] <= a[a_start]:
                    continue
                if wanted.shape[1] > 4:  # with few truths, finding the rows costs more than it saves
                    if a_rows[a_mask, 0] < 0:
                        a_rows[a_mask, 0], a_rows[a_mask, 1] = _row_range(a, a_start, a_end, height)
                    if b_rows[b_mask, 0] < 0:
                        b_rows[b_mask, 0], b_rows[b_mask, 1] = _row_range(b, b_start, b_end, height)
                    if a_rows[a_mask, 1] <= b_rows[b_mask, 0] or b_rows[b_mask, 1] <= a_rows[a_mask, 0]:
                        continue
                # Merge the two lists of runs. Unsigned indices spare Numba's test for negative ones.
                total = 0
                one = np.uint64(1)
                i = np.uint64(a_start)
                j = np.uint64(b_start)
                while i < np.uint64(a_end) and j < np.uint64(b_end):
                    a_run_end = a[i + one]
                    b_run_end = b[j + one]
                    total += max(min(a_run_end, b_run_end) - max(a[i], b[j]), 0)
                    i += np.uint64(2 * (a_run_end <= b_run_end))  # whichever run ends first is done
                    j += np.uint64(2 * (b_run_end <= a_run_end))
                shared[prediction, truth, frame] = total
    return shared


@kernel
def _row_range(edges: Edges, start: int, end: int, height: int) -> tuple[int, int]:
    """Return the first row of a mask, and the row after its last."""
    top = height
    bottom = 0
    column_start = edges[start] // height * height
    for i in range(start, end, 2):
        while edges[i] >= column_start + height:
            column_start += height
        top = min(top, edges[i] - column_start)
        bottom = max(bottom, edges[i + 1] - column_start)
    return (0, height) if bottom > height else (top, bottom)  # a run may go on into the next column
