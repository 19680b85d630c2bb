"""What the single frames of a video say about identity, which a whole track's IoU hides."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.scoring.estimates import Floats
from bench.scoring.precision import Flags, Ints

MATCH = 0.5


class Frames(NamedTuple):
    """One video, in pixels."""

    shared: NDArray[np.int32]  # (guesses, truths, frames)
    guess_areas: Ints  # (guesses, frames)
    true_areas: Ints  # (truths, frames)

    def unions(self) -> Ints:
        return self.guess_areas[:, None] + self.true_areas - self.shared


def framewise_overlaps(frames: Frames, allowed: Flags) -> Floats:
    """Each guess's IoU if it could follow any allowed truth in each frame, and stop where it has no mask."""
    if not allowed.size:
        return np.zeros(len(allowed))
    shared = frames.shared * allowed[..., None]
    unions = np.where(shared > 0, frames.unions(), frames.guess_areas[:, None])
    best = (shared / np.maximum(unions, 1)).argmax(1, keepdims=True)
    total, union = (np.take_along_axis(pixels, best, axis=1).sum((1, 2)) for pixels in (shared, unions))
    result: Floats = total / np.maximum(union, 1)
    return result


def switches(frames: Frames, allowed: Flags, scores: Floats) -> int:
    """How often a truth's match changes from one guess to another, as in CLEAR MOT.

    A match holds while its IoU in the frame is at least one half. A free truth takes the best-scored guess.
    """
    fits = (frames.shared >= MATCH * frames.unions()) & (frames.shared > 0) & allowed[..., None]
    by_score = np.argsort(-scores, kind="stable")
    last, count = np.full(fits.shape[1], -1), 0
    for fit in fits[by_score].transpose(2, 1, 0):  # (truths, guesses) a frame
        holder: dict[int, int] = {}
        wanting = np.flatnonzero(fit.any(1)).tolist()
        for truth in wanting:
            if last[truth] >= 0 and fit[truth, last[truth]]:
                holder.setdefault(int(last[truth]), truth)
        for truth in sorted(set(wanting) - set(holder.values())):
            if free := [guess for guess in np.flatnonzero(fit[truth]).tolist() if guess not in holder]:
                count += int(last[truth] >= 0)
                holder[free[0]], last[truth] = truth, free[0]
    return count
