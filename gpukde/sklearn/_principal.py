"""The few directions of many columns along which the rows vary more than chance would make them."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from gpukde_kernels.rows import Host

MOST_AXES = 8


class Principal(NamedTuple):
    mean: Host
    scale: Host
    axes: Host  # (k, d), orthonormal on the scaled columns

    @classmethod
    def of(cls, X: Host, weights: Host, scaled: bool) -> "Principal":
        """Unless the columns are `scaled` to one spread, the widest count most."""
        shares = weights / weights.sum()
        mean = shares @ X
        variances = shares @ (X - mean) ** 2
        scale = np.sqrt(variances if scaled else np.full(len(mean), np.median(variances)))
        rows = (X - mean) / scale * np.sqrt(shares)[:, None]
        _, spreads, axes = randomized_svd(rows, min(MOST_AXES, *X.shape), random_state=0)
        # Independent columns reach this spread (Marchenko and Pastur, 1967).
        return cls(mean, scale, axes[spreads > 1 + np.sqrt(len(mean) / _size(weights))])

    def along(self, X: Host) -> Host:
        return (X - self.mean) / self.scale @ self.axes.T

    def moved(self, X: Host, places: Host) -> Host:
        """Along the axes, to these places on them."""
        return X + (places - self.along(X)) @ self.axes * self.scale


def _size(weights: Host) -> float:
    """The number of rows that whole weights count, or else the effective number."""
    return weights.sum() if (weights % 1 == 0).all() else 1 / ((weights / weights.sum()) ** 2).sum()
