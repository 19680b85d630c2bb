"""Seeds derived from roles, so that worker count and the order of work change nothing."""

import hashlib

import numpy as np


def derive(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) >> 1


def rng_for(*parts: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(*parts))
