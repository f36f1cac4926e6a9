"""`Smoother` as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score

from gpukde_kernels.rows import Host

from .._smoothers.smoother import Smoother
from ._checks import (
    checked_options,
    checked_points,
    checked_samples,
    outcomes,
)


class _CountingSmoother(Smoother):
    _whole_weights_are_counts = True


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
        """Weights are relative. If all are whole numbers, they count rows."""
        X, y, weights, _ = checked_samples(self, X, y, sample_weight, y_numeric=True)
        self.smoother_ = _CountingSmoother(X, y, weights=weights, **checked_options(self))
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
