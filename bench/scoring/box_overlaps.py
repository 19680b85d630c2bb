"""The IoU of boxes."""

import numpy as np

from bench.scoring.estimates import Floats
from bench.scoring.jit import kernel
from bench.scoring.precision import Flags, Ints


@kernel
def box_overlaps(guesses: Floats, truths: Floats, crowd: Flags, offset: Ints, first_truth: Ints) -> Floats:
    """IoU; against a crowd, the share of the guess that lies inside it."""
    overlaps = np.empty(offset[-1])
    for guess in range(len(guesses)):
        x, y, width, height = guesses[guess, 0], guesses[guess, 1], guesses[guess, 2], guesses[guess, 3]
        for k in range(offset[guess + 1] - offset[guess]):
            t = first_truth[guess] + k
            across = min(x + width, truths[t, 0] + truths[t, 2]) - max(x, truths[t, 0])
            down = min(y + height, truths[t, 1] + truths[t, 3]) - max(y, truths[t, 1])
            shared = max(across, 0.0) * max(down, 0.0)
            union = width * height if crowd[t] else width * height + truths[t, 2] * truths[t, 3] - shared
            overlaps[offset[guess] + k] = shared / union if shared > 0 else 0.0
    return overlaps
