"""Seeds derived from names, so that the number of workers and the order of work change nothing."""

import hashlib

import numpy as np


def derive(*parts: int | str) -> int:
    """Return a 63-bit seed that depends only on `parts`, such as a run's seed, a purpose and a sample's number."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) >> 1


def rng_for(*parts: int | str) -> np.random.Generator:
    """Return a NumPy generator whose seed is derived from `parts`."""
    return np.random.default_rng(derive(*parts))
