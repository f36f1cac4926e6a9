"""What the classifiers share: labelled rows, fair ties, and leave-one-out scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host

from .._backends import load, working
from .._inputs.single import present_rows, read_single
from .._neighbors.copies import as_counts, merge_copies
from .._neighbors.sites import fingerprints, some_rows
from ._checks import checked_points, checked_samples, outcomes

TIED = 1e-9  # probabilities this close, relatively, are equal but for rounding
SCORED = 2000  # rows that are left out in turn


class Labelled(NamedTuple):
    """The rows of positive weight, where the back end computes."""

    columns: list[Array]
    codes: Array  # places in `classes_`
    weights: Array | None
    backend_name: str
    counts: Array | None = None  # the observations that each row stands for

    @property
    def observations(self) -> int:
        return len(self.codes) if self.counts is None else int(self.counts.sum())

    @property
    def own_weights(self) -> Array:
        """Of one observation of each row, which is what cross-validation leaves out."""
        if self.weights is None:
            return self.backend.xp.ones(len(self.codes))
        return self.weights if self.counts is None else self.weights / self.counts

    @property
    def backend(self) -> Backend:
        return load(self.backend_name)

    def take(self, index: Array) -> "Labelled":
        weights, counts = (None if a is None else a[index] for a in (self.weights, self.counts))
        columns = [x[index] for x in self.columns]
        return Labelled(columns, self.codes[index], weights, self.backend_name, counts)

    def without_copies(self) -> "Labelled":
        (*columns, codes), weights, counts = merge_copies(
            self.backend.xp, [*self.columns, self.codes], self.weights, self.counts
        )
        return Labelled(columns, codes, weights, self.backend_name, counts)

    def scored(self) -> Array:
        return some_rows(self.backend.xp, [*self.columns, self.codes], SCORED)

    def losses(self, votes: Host) -> list[tuple[float, float]]:
        """For each `(rows, classes)` of votes, the error rate, then the Brier score for draws.

        Ties between classes count as broken at random.
        """
        to_host = self.backend.to_host
        weights = None if self.weights is None else to_host(self.weights)
        truth = to_host(self.codes), np.arange(len(self.codes))
        # NumPy reduces a short last axis slowly, so the classes come first.
        shares = normalized(np.ascontiguousarray(votes.transpose(2, 0, 1)), 0)
        leaders = _leaders(shares, 0)
        wrong = 1 - leaders[truth[0], :, truth[1]].T / leaders.sum(axis=0)
        shares[truth[0], :, truth[1]] -= 1
        squares = np.square(shares).sum(axis=0)
        error, brier = (np.average(loss, 1, weights).round(12) for loss in (wrong, squares))
        return list(zip(error.tolist(), brier.tolist(), strict=True))


class VotingClassifier(ClassifierMixin, BaseEstimator, ABC):
    backend: str

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Labelled:
        X, y, weights, self._unmasked = checked_samples(self, X, y, sample_weight)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        sample, _ = read_single(X, weights, self.backend, "raise")
        self._backend_name = sample.backend_name
        self._like = sample.xp.empty(1)  # later calls return to the GPU that is current now
        with self._working():
            columns, weights = present_rows(sample)
        if sample.rows.weights is not None:
            codes = codes[sample.rows.weights > 0]
        with self._working():
            labels, counts = sample.backend.asarray(codes), as_counts(sample.xp, weights)
        return Labelled(columns, labels, weights, sample.backend_name, counts)

    def _working(self) -> AbstractContextManager[None]:
        return working(self._backend_name, self._like)

    @abstractmethod
    def _votes(self, X: Host) -> Host:
        """`(m, classes)`, in proportion to the probabilities."""

    def predict_proba(self, X: Any) -> Host:
        """The probability of each class in `classes_`.

        Where several lead, one is raised by a few parts in 1e9. The point's coordinates pick it,
        as if at random, so that no class is favoured and a point always gets the same answer.
        """
        X = checked_points(self, X)
        with self._working():
            shares = normalized(self._votes(X))
        leaders = _leaders(shares)
        tied = np.flatnonzero(leaders.sum(axis=1) > 1)
        ranks = leaders[tied].cumsum(axis=1)
        drawn = (fingerprints(list(X[tied].T)) >> 24) % ranks[:, -1]
        shares[tied, (ranks > drawn[:, None]).argmax(axis=1)] *= 1 + 3 * TIED
        shares[tied] = normalized(shares[tied])
        return shares

    def predict(self, X: Any) -> Host:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, over the rows that are not masked."""
        y, predicted, weights = outcomes(self, X, y, sample_weight)
        return accuracy_score(y, predicted, sample_weight=weights)


def normalized(votes: Host, axis: int = 1) -> Host:
    """The classes' shares; equal ones where nobody voted."""
    votes = votes + ~votes.any(axis, keepdims=True)
    return votes / votes.sum(axis, keepdims=True)


def on_backend(backend: Backend, X: Host) -> Sequence[Array]:
    return [backend.asarray(np.ascontiguousarray(column)) for column in X.T]


def _leaders(shares: Host, axis: int = 1) -> Host:
    return shares >= shares.max(axis, keepdims=True) * (1 - TIED)
