"""Distances between two sets of feature vectors."""

import numpy as np

from bench.scoring.estimates import Floats


def frechet(first: Floats, second: Floats) -> float:
    """Exact for any number of samples, with no matrix root and so no complex numbers.

    With covariances AᵀA and BᵀB, the trace of the root of their product is the nuclear norm of ABᵀ.
    """
    if min(len(first), len(second)) < 2:
        return np.nan
    a, b = ((x - x.mean(0)) / np.sqrt(len(x) - 1) for x in (first, second))
    a, b = (np.asarray(np.linalg.qr(x, mode="r")) if len(x) > x.shape[1] else x for x in (a, b))
    shared = np.linalg.svdvals(a @ b.T).sum()
    return max(float(((first.mean(0) - second.mean(0)) ** 2).sum() + (a**2).sum() + (b**2).sum() - 2 * shared), 0.0)


def kernel_distance(first: Floats, second: Floats) -> float:
    """KID over the whole of two equally large sets. The estimate is unbiased, so it is clipped at 0."""
    import torch
    from torchmetrics.image.kid import poly_mmd

    count = min(len(first), len(second))
    if count < 2:
        return np.nan
    return max(float(poly_mmd(torch.from_numpy(first[:count]), torch.from_numpy(second[:count]))), 0.0)
