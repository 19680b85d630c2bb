"""Distances between two sets of feature vectors."""

import numpy as np

from bench.scoring.estimates import Floats


def _covariance_factor(features: Floats) -> Floats:
    """Return a matrix A, with no more rows than columns, for which AᵀA is the features' covariance."""
    factor: Floats = (features - features.mean(0)) / np.sqrt(len(features) - 1)
    return np.asarray(np.linalg.qr(factor, mode="r")) if len(factor) > factor.shape[1] else factor


def frechet(first: Floats, second: Floats) -> float:
    """Return the Fréchet distance between two sets (samples, features), or NaN if one has fewer than two samples."""
    if min(len(first), len(second)) < 2:
        return np.nan
    # With covariances AᵀA and BᵀB, the trace of the root of their product is the nuclear norm of ABᵀ.
    # That is exact for any number of samples, and needs no matrix root and so no complex numbers.
    a = _covariance_factor(first)
    b = _covariance_factor(second)
    trace_of_root = np.linalg.svdvals(a @ b.T).sum()
    mean_term = ((first.mean(0) - second.mean(0)) ** 2).sum()
    return max(float(mean_term + (a**2).sum() + (b**2).sum() - 2 * trace_of_root), 0.0)


def kernel_distance(first: Floats, second: Floats) -> float:
    """Return KID over all of two equally large sets. The unbiased estimate can be negative, so it is clipped at 0."""
    import torch
    from torchmetrics.image.kid import poly_mmd

    count = min(len(first), len(second))
    if count < 2:
        return np.nan
    return max(float(poly_mmd(torch.from_numpy(first[:count]), torch.from_numpy(second[:count]))), 0.0)
