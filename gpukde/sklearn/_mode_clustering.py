"""`KDE.modes` as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from gpukde_kernels.rows import Host

from ._checks import checked_options, checked_points, checked_unlabelled
from ._varying import kde_of_varying


class ModeClustering(ClusterMixin, BaseEstimator):
    """A cluster for each peak of the density, holding the rows that climb to it.

    Parameters
    ----------
    bandwidth, adjust, tol, backend
        As for `gpukde.KDE`.
    min_prominence : float, optional
        As for `gpukde.KDE.modes`. By default, peaks must stand out from sampling noise.

    Attributes
    ----------
    modes_ : gpukde.Modes
        Under a rule, it lacks the constant columns.
    cluster_centers_ : array of shape (clusters, d)
        The peaks, highest first.
    labels_ : array of shape (n,)
        -1 for a masked row.
    bandwidth_ : array of shape (d,)
        0 for a constant column under a rule.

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
        min_prominence: float | None = None,
        tol: float = 1e-3,
        backend: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.adjust = adjust
        self.min_prominence = min_prominence
        self.tol = tol
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` is ignored. Weights are relative. If all are whole numbers, they count rows."""
        X, _, weights, kept = checked_unlabelled(self, X, sample_weight)
        options = checked_options(self)
        prominence = options.pop("min_prominence")
        kde, self._varying = kde_of_varying(X, weights, options)
        self.modes_, self.bandwidth_ = kde.modes(prominence), np.zeros(X.shape[1])
        self.bandwidth_[self._varying] = kde.bandwidth
        self.cluster_centers_ = X[[0 if weights is None else weights.argmax()] * len(self.modes_)]
        self.cluster_centers_[:, self._varying] = self.modes_.locations
        self.labels_ = self.modes_.assign(X[:, self._varying])
        if kept is not None:
            self.labels_ = np.where(kept, self.labels_[kept.cumsum() - 1], -1)
        return self

    def predict(self, X: Any) -> Host:
        """The peak that each row climbs to."""
        X = checked_points(self, X)
        return self.modes_.assign(X[:, self._varying])
