"""Votes of the nearest neighbours."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._neighbors.windows import Nearest, Neighbors, candidates_for_k, check_k
from ._votes import Labelled, VotingClassifier, on_backend

MOST_K = 256


class Voters:
    def __init__(self, rows: Labelled, classes: int) -> None:
        self.neighbors = neighbors = Neighbors(rows.columns, rows.backend_name, rows.codes)
        self.codes, self._classes = rows.codes[neighbors.row], classes
        self._weights = neighbors.totals(rows.weights)
        if rows.counts is not None:
            neighbors.counts = neighbors.totals(rows.counts).astype(np.int64)

    def votes(self, X: Host, k: int) -> Host:
        backend, xp = self.neighbors.backend, self.neighbors.backend.xp
        votes = xp.zeros((len(X), self._classes))
        for window in self.neighbors.windows(on_backend(backend, X), k):
            amounts = window.shares(xp, k) * self._weights[window.site]
            votes[window.place] = self._add_up(window, amounts)[0]
        return backend.to_host(votes)

    def losses(self, rows: Labelled, ks: Sequence[int]) -> list[tuple[float, float]]:
        """Leave-one-out, for each of the ascending `k`, from one search."""
        backend, index = rows.backend, rows.scored()
        xp, scored, own_site = backend.xp, rows.take(index), self.neighbors.site[index]
        votes = xp.zeros((len(ks), len(index), self._classes))
        for window in self.neighbors.windows(scored.columns, ks[-1] + 1):
            own = window.site == own_site[window.place, None]
            own_weight = scored.own_weights[window.place, None]
            weights = xp.maximum(self._weights[window.site] - own * own_weight, 0)
            before, through = xp.maximum(window.before - 1, 0), window.through - 1
            others = window._replace(before=before, through=through)
            votes[:, window.place] = self._votes_for_each(others, weights, ks)
        return scored.losses(backend.to_host(votes))

    def _votes_for_each(self, window: Nearest, weights: Array, ks: Sequence[int]) -> Array:
        """A site counts in full from some `k` on, so most votes are running sums over `k`."""
        backend, xp, most = self.neighbors.backend, self.neighbors.backend.xp, ks[-1] + 1
        first_from = backend.asarray(np.searchsorted(ks, np.arange(most + 1)))
        full = first_from[xp.minimum(window.through, most)]
        votes = xp.cumsum(self._add_up(window, weights, full, len(ks) + 1)[:-1], axis=0)
        partly = first_from[xp.minimum(window.before + 1, most)] < full
        point, column = xp.nonzero(partly)
        tied = Nearest(point, *(part[point, column] for part in window[1:]))
        weights = weights[partly]
        cells = point * self._classes + self.codes[tied.site]
        for at_k, k in zip(votes, ks if len(point) else (), strict=False):
            amounts = tied.shares(xp, k) * (k < tied.through) * weights
            at_k += xp.bincount(cells, amounts, at_k.size).reshape(at_k.shape)
        return votes

    def _add_up(self, window: Nearest, amounts: Array, layer: Array = 0, layers: int = 1) -> Array:
        """By class, `(layers, m, classes)`."""
        xp, size = self.neighbors.backend.xp, len(window.place)
        cells = (layer * size + xp.arange(size)[:, None]) * self._classes + self.codes[window.site]
        votes = xp.bincount(cells.ravel(), amounts.ravel(), layers * size * self._classes)
        return votes.reshape(layers, size, -1)


class KNeighborsClassifier(VotingClassifier):
    """The vote of the `k` nearest rows, by Euclidean distance.

    Rows at the `k`-th distance share the places left, so their order changes no prediction.

    Parameters
    ----------
    k : int or "cv"
        "cv" takes the least leave-one-out error rate, for `k` up to 256. Copies of a row are
        left out together, and take one of the `k` places, unless they are equal by chance.
    backend : str
        As for `gpukde.KDE`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    k_ : int

    Examples
    --------
    >>> from gpukde.sklearn import KNeighborsClassifier
    >>> model = KNeighborsClassifier(k=3).fit([[0], [1], [2], [8], [9]], list("aaabb"))
    >>> print(model.predict([[1.5], [7.0]]))
    ['a' 'b']
    """

    def __init__(self, k: Any = "cv", *, backend: str = "auto") -> None:
        self.k = k
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight multiplies its row's vote. If all are whole numbers, they count rows."""
        rows = self._read(X, y, sample_weight)
        chosen = isinstance(self.k, str) and self.k == "cv"
        with self._working():
            rows = rows.without_copies() if chosen else rows
            self._voters, size = Voters(rows, len(self.classes_)), rows.observations
        if not chosen:
            self.k_ = check_k(self.k, size)
        elif size == 1:
            self.k_ = 1
        else:
            ks = candidates_for_k(min(size - 1, MOST_K))
            with self._working():
                self.k_ = min(zip(self._voters.losses(rows, ks), ks, strict=True))[1]
        return self

    def _votes(self, X: Host) -> Host:
        return self._voters.votes(X, self.k_)
