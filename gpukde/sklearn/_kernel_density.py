"""`KDE` as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpukde_kernels.rows import Host

from .._kde import KDE
from ._checks import (
    checked_options,
    checked_points,
    checked_unlabelled,
    paired,
)


class KernelDensity(DensityMixin, BaseEstimator):
    """`gpukde.KDE` as an estimator.

    Unlike scikit-learn's, its bandwidth is a standard deviation for every kernel, rules follow each
    column's scale, and kernels are products over the columns.

    Parameters
    ----------
    bandwidth, adjust, kernel, bounds, period, tol, backend
        As for `gpukde.KDE`.

    Attributes
    ----------
    kde_ : gpukde.KDE
    bandwidth_ : array of shape (d,)

    Examples
    --------
    >>> from gpukde.sklearn import KernelDensity
    >>> print(KernelDensity(1.0).fit([[0.0]]).score_samples([[0.0], [10.0]]).round(2))
    [ -0.92 -50.92]
    """

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        adjust: float = 1.0,
        kernel: str = "gaussian",
        bounds: Any = None,
        period: Any = None,
        tol: float = 1e-3,
        backend: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.adjust = adjust
        self.kernel = kernel
        self.bounds = bounds
        self.period = period
        self.tol = tol
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` is ignored."""
        X, _, weights, _ = checked_unlabelled(self, X, sample_weight)
        self.kde_ = KDE(X, weights=weights, **checked_options(self))
        self.bandwidth_ = self.kde_.bandwidth
        return self

    def score_samples(self, X: Any) -> Host:
        """The log density at each row."""
        X = checked_points(self, X)
        return self.kde_.logpdf(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The log likelihood of all the rows that are not masked."""
        return float(self.score_samples(paired(X).X if np.ma.is_masked(X) else X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Host:
        """Random rows from the density."""
        check_is_fitted(self)
        return self.kde_.sample(n_samples, check_random_state(random_state).randint(2**31 - 1))
