"""Principal axes, scaled so that the rows have unit variance along each."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import moments_of, require_squarable

WELL_CONDITIONED = 1e-9  # Below this ratio of variances, the covariance has lost too many digits.


class SignalWhitening(NamedTuple):
    mean: Array
    axes: Array  # components x channels, orthonormal
    deviations: Array

    @property
    def matrix(self) -> Array:
        return self.axes / self.deviations[:, None]


def find_whitening(X: Array, n_components: int, context: Context, floor: float = 0.0) -> SignalWhitening:
    """Return the leading axes, less those along which X varies by no more than rounding, or than `floor`."""
    n, d = X.shape
    deviations = None
    if d < n:
        moments = moments_of(Rows(X, np.empty((n, 0))), context)
        require_squarable(moments.scatter.diagonal())
        mean, (variances, vectors) = moments.x_mean, np.linalg.eigh(moments.xx / n)
        if variances[-n_components] > WELL_CONDITIONED * variances[-1]:
            deviations, axes = np.sqrt(variances[::-1][:n_components]), vectors.T[::-1]
    if deviations is None:
        context.require_memory(32 * n * d, f"Whitening {n:,} rows of {d:,} channels", "Use fewer rows.")
        with np.errstate(all="ignore"):
            mean = X.mean(axis=0, dtype=np.float64)
            centred = X - mean
            centred -= centred.mean(axis=0)  # What rounding left of the mean would pass for a direction.
            require_squarable(np.einsum("ij,ij->j", centred, centred))
        values, axes = _singular_axes(centred, n_components)
        deviations = values[:n_components] / np.sqrt(n)
    axes = axes[:n_components]
    sizes = np.abs(mean) + np.sqrt(np.square(deviations) @ np.square(axes))
    rounding = np.maximum(np.finfo(X.dtype).eps * (np.abs(axes) @ sizes), 1e-13 * deviations[0])
    kept = deviations > np.maximum(rounding, max(floor, 1e-300))
    return SignalWhitening(mean, np.where(axes[:, :1] < 0, -axes, axes)[kept], deviations[kept])


def _singular_axes(centred: Array, n_components: int) -> tuple[Array, Array]:
    """Return at least the leading singular values, and their right vectors."""
    n, d = centred.shape
    if n_components < n <= d:  # The rows' own products have the same spectrum, and are far smaller.
        squares, vectors = (
            part[..., ::-1][..., :n_components] for part in np.linalg.eigh(centred @ centred.T)
        )
        if squares[-1] > WELL_CONDITIONED * squares[0]:
            return np.sqrt(squares), (vectors / np.sqrt(squares)).T @ centred
    return np.linalg.svd(np.linalg.qr(centred, "r") if d < n else centred, full_matrices=False)[1:]
