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
    def __init__(self, track: int, frame: int, cause: str) -> None:
        super().__init__(f"frame {frame} {cause}")
        self.track = track


class Runs(NamedTuple):
    """The masks of some tracks of one video, track by track."""

    edges: Edges  # where each run of object pixels starts and ends, counting down the columns
    bounds: Ints  # (tracks * frames + 1,): the part of `edges` that is each mask's
    areas: Ints  # (tracks, frames)


def read_runs(tracks: Sequence[Sequence[Mask]], frames: int, height: int, width: int) -> Runs:
    masks, size = list(chain.from_iterable(tracks)), (height, width)
    texts = [
        mask.counts if type(mask) is Rle and mask.size == size else _other_text(mask, size, divmod(index, frames))
        for index, mask in enumerate(masks)
    ]
    for attempt in range(2):
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        edges, bounds, areas, totals = _parse(np.frombuffer(b"".join(texts), np.uint8), lengths)
        wrong = np.flatnonzero((totals != height * width) & (lengths > 0)).tolist()
        if not wrong:
            break
        for index in wrong:
            if attempt or totals[index] != _MALFORMED:
                cause = f"has run lengths that cover {totals[index]:,} pixels of {height * width:,}"
                malformed = "has counts that are not run lengths"
                raise BadMask(*divmod(index, frames), malformed if totals[index] == _MALFORMED else cause)
            texts[index] = _plainly(texts[index])
    return Runs(edges, bounds, areas.reshape(len(tracks), frames))


def _plainly(text: Any) -> bytes:
    """The same counts without unusual spelling, such as 12.0 or an escaped character."""
    counts = msgspec.json.decode(text)
    if isinstance(counts, list):
        counts = [int(count) if isinstance(count, float) and count.is_integer() else count for count in counts]
    return msgspec.json.encode(counts)


def _other_text(mask: Mask, size: tuple[int, int], where: tuple[int, int]) -> Any:
    if not mask:
        return b""
    if isinstance(mask, Rle):
        raise BadMask(*where, f"has a mask of {mask.size[1]}x{mask.size[0]}, but the video is {size[1]}x{size[0]}")
    from pycocotools import mask as coco_mask

    reach = 4 * max(size)  # pycocotools' time and memory grow with the coordinates
    if any(len(polygon) % 2 or max(map(abs, polygon), default=0) > reach for polygon in mask):
        raise BadMask(*where, "has a polygon with an odd number of coordinates, or one far outside the frame")
    if not (polygons := [polygon for polygon in mask if len(polygon) >= 6]):
        return b""
    return msgspec.json.encode(coco_mask.merge(coco_mask.frPyObjects(polygons, *size))["counts"].decode())


@kernel
def _parse(text: Text, lengths: Ints) -> tuple[Edges, Ints, Ints, Ints]:
    edges = np.empty(text.size, np.int32)  # no count is shorter than one character
    bounds = np.zeros(lengths.size + 1, np.int64)
    areas, totals = np.zeros(lengths.size, np.int64), np.zeros(lengths.size, np.int64)
    start = 0
    for mask in range(lengths.size):
        piece, out = text[start : start + lengths[mask]], edges[bounds[mask] :]
        start += lengths[mask]
        count = 0
        if piece.size:
            count = _from_string(piece, out) if piece[0] == _QUOTE else _from_list(piece, out)
        total, area, lowest = 0, 0, min(count, 0)
        for k in range(count):
            run = out[k]
            total += run
            area += run * (k & 1)
            lowest = min(lowest, run)
            out[k] = total
        areas[mask], totals[mask] = area, total if lowest == 0 else _MALFORMED
        bounds[mask + 1] = bounds[mask] + max(count, 0) // 2 * 2  # a last run of background has no edges
    return edges, bounds, areas, totals


@kernel
def _from_string(text: Text, out: Edges) -> int:
    """COCO's compression: five bits a character, low first; from the fourth on, less the count two before."""
    count, value, shift, before, last, flaws = 0, 0, 0, 0, 0, 0
    i, end = np.uint64(1), np.uint64(text.size - 1)
    while i < end:
        bits = int(np.int64(text[i])) - _ZERO
        i += np.uint64(1)
        if bits == _BACKSLASH - _ZERO:
            flaws |= text[i] ^ _BACKSLASH
            i += np.uint64(1)
        flaws |= (bits >> 6) | (shift > 30)
        value |= (bits & 0x1F) << (shift & 63)
        shift += 5
        if not bits & 0x20:
            value -= (bits & 0x10) << ((shift - 4) & 63)
            value += before if count > 2 else 0
            flaws |= value >> 31
            out[np.uint64(count)] = value
            count, before, last, value, shift = count + 1, last, value, 0, 0
    return _MALFORMED if flaws or shift else count


@kernel
def _from_list(text: Text, out: Edges) -> int:
    count, value, digits = 0, 0, 0
    if text[0] != _OPEN:
        return _MALFORMED
    for character in text[1:]:
        if _ZERO <= character <= _ZERO + 9 and digits < 9:
            value, digits = 10 * value + character - _ZERO, digits + 1
        elif character == _COMMA or character == _CLOSE:  # noqa: SIM109
            out[np.uint64(count)] = value
            count, value, digits = count + (digits > 0), 0, 0
        elif character > _SPACE:
            return _MALFORMED
    return count


def intersections(guesses: Runs, truths: Runs, wanted: NDArray[np.bool_], height: int) -> Edges:
    """The shared pixels of each wanted pair in each frame: (guesses, truths, frames)."""
    return _intersections(
        guesses.edges, guesses.bounds, truths.edges, truths.bounds, wanted, truths.areas.shape[1], height
    )


@kernel
def _intersections(
    a: Edges, a_bounds: Ints, b: Edges, b_bounds: Ints, wanted: NDArray[np.bool_], frames: int, height: int
) -> Edges:
    shared = np.zeros((wanted.shape[0], wanted.shape[1], frames), np.int32)
    # Most pairs lie side by side, which the first and last edge show. Rows are found only for the rest.
    a_rows, b_rows = np.full((a_bounds.size, 2), -1), np.full((b_bounds.size, 2), -1)
    for first in range(wanted.shape[0]):
        for second in range(wanted.shape[1]):
            for frame in range(frames if wanted[first, second] else 0):
                m, n = first * frames + frame, second * frames + frame
                i, i_end, j, j_end = a_bounds[m], a_bounds[m + 1], b_bounds[n], b_bounds[n + 1]
                if i == i_end or j == j_end or a[i_end - 1] <= b[j] or b[j_end - 1] <= a[i]:
                    continue
                if wanted.shape[1] > 4:  # with few truths, finding the rows costs more than it saves
                    if a_rows[m, 0] < 0:
                        a_rows[m, 0], a_rows[m, 1] = _rows(a, i, i_end, height)
                    if b_rows[n, 0] < 0:
                        b_rows[n, 0], b_rows[n, 1] = _rows(b, j, j_end, height)
                    if a_rows[m, 1] <= b_rows[n, 0] or b_rows[n, 1] <= a_rows[m, 0]:
                        continue
                total, one = 0, np.uint64(1)
                p, p_end, q, q_end = np.uint64(i), np.uint64(i_end), np.uint64(j), np.uint64(j_end)
                while p < p_end and q < q_end:
                    a_stop, b_stop = a[p + one], b[q + one]
                    total += max(min(a_stop, b_stop) - max(a[p], b[q]), 0)
                    p += np.uint64(2 * (a_stop <= b_stop))
                    q += np.uint64(2 * (b_stop <= a_stop))
                shared[first, second, frame] = total
    return shared


@kernel
def _rows(edges: Edges, start: int, end: int, height: int) -> tuple[int, int]:
    """The first row of a mask, and the row after its last."""
    top, bottom, column = height, 0, edges[start] // height * height
    for i in range(start, end, 2):
        while edges[i] >= column + height:
            column += height
        top, bottom = min(top, edges[i] - column), max(bottom, edges[i + 1] - column)
    return (0, height) if bottom > height else (top, bottom)  # a run may go on into the next column
