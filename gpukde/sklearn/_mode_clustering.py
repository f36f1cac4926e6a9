"""`KDE.modes` as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from gpukde_kernels.rows import Host

from ._checks import checked_options, checked_points, checked_unlabelled
from ._principal import Principal
from ._varying import kde_of_varying

FEW_COLUMNS = 4  # in which no cluster hides


class ModeClustering(ClusterMixin, BaseEstimator):
    """A cluster for each peak of the density, holding the rows that climb to it.

    By default, above four columns, it also looks along their leading principal axes, and takes the
    peaks there if they are more.

    Parameters
    ----------
    bandwidth, adjust, tol, backend
        As for `gpukde.KDE`.
    min_prominence : float, optional
        As for `gpukde.KDE.modes`. By default, peaks must stand out from sampling noise.

    Attributes
    ----------
    modes_ : gpukde.Modes
        Under a rule, it lacks the constant columns. It may be that of the principal axes.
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
        rows = X[:, self._varying]
        self._principal: Principal | None = None
        adaptive = isinstance(self.bandwidth, str) and self.bandwidth == "auto"
        if adaptive and prominence is None and rows.shape[1] > FEW_COLUMNS:
            self._look_along_principal_axes(rows, weights, options)
        self.labels_, peaks = self._labels(X), self.modes_.locations
        if self._principal is not None:
            shares = (self.labels_ == np.arange(len(peaks))[:, None]) * _or_ones(weights, X)
            means = shares @ rows / (shares.sum(axis=1, keepdims=True) + 1e-300)
            peaks = self._principal.moved(means, peaks)
        self.cluster_centers_ = X[[_or_ones(weights, X).argmax()] * len(peaks)]
        self.cluster_centers_[:, self._varying] = peaks
        if kept is not None:
            self.labels_ = np.where(kept, self.labels_[kept.cumsum() - 1], -1)
        return self

    def _look_along_principal_axes(self, rows: Host, weights: Any, options: dict[str, Any]) -> None:
        """Noise in many columns can drown peaks that are plain in a few combinations of them."""
        for scaled in (True, False):
            principal = Principal.of(rows, _or_ones(weights, rows), scaled)
            if len(principal.axes):
                modes = kde_of_varying(principal.along(rows), weights, options)[0].modes()
                if len(modes) > len(self.modes_):
                    self.modes_, self._principal = modes, principal

    def _labels(self, X: Host) -> Host:
        rows = X[:, self._varying]
        return self.modes_.assign(rows if self._principal is None else self._principal.along(rows))

    def predict(self, X: Any) -> Host:
        """The peak that each row climbs to."""
        return self._labels(checked_points(self, X))


def _or_ones(weights: Host | None, X: Host) -> Host:
    return np.ones(len(X)) if weights is None else weights
