"""The IoU of boxes. Only pairs that overlap are kept, so a crowded image needs little memory."""

import numpy as np

from bench.scoring.ap import Pairs, check_pair_count
from bench.scoring.estimates import Floats
from bench.scoring.jit import kernel
from bench.scoring.precision import Flags, Ints


def box_overlaps(guesses: Floats, truths: Floats, crowd: Flags, first: Ints, stop: Ints) -> Pairs:
    """Return each guess's IoU with those of the truths from its `first` up to its `stop` that it overlaps.

    Against a crowd, the overlap is the share of the guess that lies inside it.
    """
    corners = np.vstack([truths[:, :2].T, (truths[:, :2] + truths[:, 2:]).T]).copy()
    offset = np.concatenate([[0], np.cumsum(_counts(guesses, corners, first, stop))])
    check_pair_count(int(offset[-1]))
    return Pairs(offset, *_overlaps(guesses, corners, truths[:, 2] * truths[:, 3], crowd, first, offset))


@kernel
def _shared_area(x: float, y: float, width: float, height: float, corners: Floats, truth: np.uint64) -> float:
    across = min(x + width, corners[2, truth]) - max(x, corners[0, truth])
    down = min(y + height, corners[3, truth]) - max(y, corners[1, truth])
    area: float = max(across, 0.0) * max(down, 0.0)
    return area


@kernel
def _counts(guesses: Floats, corners: Floats, first: Ints, stop: Ints) -> Ints:
    counts = np.empty(len(guesses), np.int64)
    for guess in range(len(guesses)):
        x, y, width, height = guesses[guess, 0], guesses[guess, 1], guesses[guess, 2], guesses[guess, 3]
        count = 0
        for truth in range(first[guess], stop[guess]):
            count += _shared_area(x, y, width, height, corners, np.uint64(truth)) > 0
        counts[guess] = count
    return counts


@kernel
def _overlaps(
    guesses: Floats, corners: Floats, areas: Floats, crowd: Flags, first: Ints, offset: Ints
) -> tuple[Ints, Floats]:
    truths = np.empty(offset[-1], np.int64)
    overlaps = np.empty(offset[-1])
    for guess in range(len(guesses)):
        x, y, width, height = guesses[guess, 0], guesses[guess, 1], guesses[guess, 2], guesses[guess, 3]
        pair = offset[guess]
        truth = first[guess]
        while pair < offset[guess + 1]:
            shared = _shared_area(x, y, width, height, corners, np.uint64(truth))
            union = width * height if crowd[truth] else width * height + areas[truth] - shared
            # Written without a branch: a pair that does not overlap is overwritten by the next.
            truths[pair] = truth
            overlaps[pair] = shared / union
            pair += shared > 0
            truth += 1
    return truths, overlaps
