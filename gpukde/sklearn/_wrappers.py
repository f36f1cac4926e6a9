"""`KDE`, `Smoother` and `KDE.modes` as estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, DensityMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpukde_kernels.rows import Host

from .._kde import KDE
from .._smoothers.smoother import Smoother
from ._checks import (
    checked_options,
    checked_points,
    checked_samples,
    checked_unlabelled,
    outcomes,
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


class KernelRegressor(RegressorMixin, BaseEstimator):
    """`gpukde.Smoother` as an estimator.

    Where the smoother is NaN, out of the data's reach, it predicts the nearest row's `y`, so that
    one stray row in a fold does not spoil a score.

    Parameters
    ----------
    bandwidth, k, degree, kernel, tol, backend
        As for `gpukde.Smoother`.

    Attributes
    ----------
    smoother_ : gpukde.Smoother
    bandwidth_ : array of shape (d,), or None
    k_ : int or None

    Examples
    --------
    >>> from gpukde.sklearn import KernelRegressor
    >>> model = KernelRegressor(1.0).fit([[0], [1], [2]], [1, 3, 5])
    >>> print(model.predict([[0.5], [100.0]]).round(3))
    [2. 5.]
    """

    def __init__(
        self,
        bandwidth: Any = None,
        *,
        k: Any = None,
        degree: int = 1,
        kernel: str | None = None,
        tol: float = 1e-3,
        backend: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.k = k
        self.degree = degree
        self.kernel = kernel
        self.tol = tol
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Weights are relative, and a row of weight zero is as good as deleted."""
        X, y, weights, _ = checked_samples(self, X, y, sample_weight, y_numeric=True)
        self.smoother_ = Smoother(X, y, weights=weights, **checked_options(self))
        self.bandwidth_, self.k_ = self.smoother_.bandwidth, self.smoother_.k
        return self

    def predict(self, X: Any) -> Host:
        """The fit at each row."""
        X = checked_points(self, X)
        fits = self.smoother_(X)
        if (stray := np.isnan(fits)).any():
            fits[stray] = self.smoother_._nearest_y(X[stray])
        return fits

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², over the rows that are not masked."""
        y, predicted, weights = outcomes(self, X, y, sample_weight)
        return r2_score(y, predicted, sample_weight=weights)


class ModeClustering(ClusterMixin, BaseEstimator):
    """A cluster for each peak of the density, holding the rows that climb to it.

    Parameters
    ----------
    bandwidth, adjust, tol, backend
        As for `gpukde.KDE`.
    min_prominence : float
        As for `gpukde.KDE.modes`.

    Attributes
    ----------
    modes_ : gpukde.Modes
    cluster_centers_ : array of shape (clusters, d)
        The peaks, highest first.
    labels_ : array of shape (n,)
        -1 for a masked row.
    bandwidth_ : array of shape (d,)

    Examples
    --------
    >>> from gpukde.sklearn import ModeClustering
    >>> print(ModeClustering(1.0).fit_predict([[0], [0.5], [1], [8], [9]]))
    [0 0 0 1 1]
    """

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        adjust: float = 1.0,
        min_prominence: float = 0.01,
        tol: float = 1e-3,
        backend: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.adjust = adjust
        self.min_prominence = min_prominence
        self.tol = tol
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` is ignored."""
        X, _, weights, kept = checked_unlabelled(self, X, sample_weight)
        options = checked_options(self)
        prominence = options.pop("min_prominence")
        kde = KDE(X, weights=weights, **options)
        self.modes_, self.bandwidth_ = kde.modes(prominence), kde.bandwidth
        self.cluster_centers_, self.labels_ = self.modes_.locations, self.modes_.assign(X)
        if kept is not None:
            self.labels_ = np.where(kept, self.labels_[kept.cumsum() - 1], -1)
        return self

    def predict(self, X: Any) -> Host:
        """The peak that each row climbs to."""
        X = checked_points(self, X)
        return self.modes_.assign(X)
