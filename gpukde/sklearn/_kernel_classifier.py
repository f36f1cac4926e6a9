"""A density per class, and Bayes' rule."""

from typing import Any, Self

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from .._inputs.labels import matched
from .._inputs.layout import Layout
from .._inputs.options import Options, small_array
from .._inputs.sample import Sample
from .._inputs.widths import given_bandwidth
from .._kde import KDE
from .._model.kernels import KERNELS
from .._model.mixture import Mixture
from .._model.rules.thumb import scott
from .._readers.points.density import PointDensity
from .._readers.points.queries import Queries
from ._checks import checked_options
from ._votes import Labelled, VotingClassifier, normalized, on_backend

FACTORS = 2.0 ** np.arange(2, -4.1, -0.5)  # of Scott's bandwidth; the widest wins a draw
# Over the number of rows, this is added to each probability, so that one stray row cannot decide.
# On the scoreboard's nine data sets, 0.1 gave the same mean log loss.
LEAST_SHARE = 0.001


class KernelClassifier(VotingClassifier):
    """The class whose prior times kernel density is highest.

    Densities are compared as logarithms, so the answer is right far from the data too. Where a
    compact kernel reaches no sample, the probabilities are the priors.

    Parameters
    ----------
    bandwidth : float, array of shape (d,) or str
        Shared by the classes. "cv" takes the multiple of Scott's bandwidth with the least
        leave-one-out log loss. Any rule of `gpukde.bandwidth` is applied to all the rows.
    priors : array of shape (classes,), optional
        Relative, in the order of `classes_` or as a series labelled by them. By default, each
        class's share of the weight.
    kernel, tol, backend
        As for `gpukde.KDE`.

    Attributes
    ----------
    classes_, priors_ : arrays of shape (classes,)
    bandwidth_ : array of shape (d,)

    Examples
    --------
    >>> from gpukde.sklearn import KernelClassifier
    >>> model = KernelClassifier(1.0).fit([[0], [1], [2], [8], [9]], list("aaabb"))
    >>> print(model.predict([[4.0], [1000.0]]))
    ['a' 'b']
    """

    def __init__(
        self,
        bandwidth: Any = "cv",
        *,
        priors: Any = None,
        kernel: str = "gaussian",
        tol: float = 1e-3,
        backend: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.priors = priors
        self.kernel = kernel
        self.tol = tol
        self.backend = backend

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Weights are relative. If all are whole numbers, they count rows."""
        Options(kernel=self.kernel, tol=self.tol)  # which checks them
        rows = self._read(X, y, sample_weight)
        xp, to_host, classes = rows.backend.xp, rows.backend.to_host, len(self.classes_)
        if isinstance(self.bandwidth, str) and self.bandwidth == "cv":
            with self._working():
                rows = rows.without_copies()
        rows = rows.take(xp.argsort(rows.codes, kind="stable"))
        counts = to_host(xp.bincount(rows.codes, minlength=classes))
        masses = to_host(xp.bincount(rows.codes, rows.weights, classes))
        self._present, self.priors_ = counts > 0, self._settle_priors(masses)
        by_class = Rows.of_counts(rows.columns, counts[self._present], rows.weights)
        sample = Sample(by_class, rows.backend_name)
        with self._working():
            self._log_gains = np.log(self.priors_ / masses)[self._present, None]
            self.bandwidth_ = self._settle_bandwidth(rows, sample)
        self._density = self._density_of(sample, self.bandwidth_)
        return self

    def _settle_priors(self, masses: Host) -> Host:
        given = matched(self.priors, "priors", tuple(map(str, self.classes_)))
        priors = masses if given is None else small_array(given, "priors")
        if priors.shape != masses.shape or not (
            (priors >= 0).all() and 0 < priors @ (masses > 0) < np.inf
        ):
            raise ValueError(
                f"priors must be {len(masses)} numbers, one per class, none negative and not all "
                f"zero; not {self.priors!r}"
            )
        return priors / priors.sum()

    def _settle_bandwidth(self, rows: Labelled, sample: Sample) -> Host:
        if not isinstance(self.bandwidth, str):
            return given_bandwidth(checked_options(self)["bandwidth"], Layout(), 1, sample.d)[0]
        pooled = Rows.of_counts(rows.columns, [len(rows.codes)], rows.weights)
        h = scott(Sample(pooled, rows.backend_name))[0]
        varied = np.flatnonzero(h > 0)
        h = np.where(h > 0, h, 1.0)  # a constant column treats every class alike
        if self.bandwidth == "cv":
            index = rows.scored()
            losses = [self._log_loss(rows, index, sample, factor * h) for factor in FACTORS]
            return h * FACTORS[np.round(losses, 9).argmin()]
        if len(varied):
            x = rows.backend.xp.stack([rows.columns[j] for j in varied], axis=1)
            kde = KDE(x, weights=rows.weights, bandwidth=self.bandwidth, backend=self.backend)
            h[varied] = small_array(kde.bandwidth, "bandwidth")
        return h

    def _density_of(self, sample: Sample, bandwidth: Host) -> PointDensity:
        kernel = KERNELS[self.kernel]
        widths = kernel.width(np.tile(bandwidth, (sample.members, 1)))
        return PointDensity(Mixture(sample, widths, self.tol, kernel))

    def _log_loss(self, rows: Labelled, index: Array, sample: Sample, h: Host) -> float:
        """With each of these rows left out of its class's sum. The priors stay as they are."""
        scored, xp = rows.take(index), sample.xp
        queries, skip = self._for_each_class(scored.columns, xp), xp.tile(index, sample.members)
        member, density = queries.member(sample.backend), self._density_of(sample, h)
        first, last = map(sample.backend.asarray, (sample.rows.first, sample.rows.last))
        own = (first[member] <= skip) & (skip < last[member])
        weights = rows.own_weights[skip]
        logs, lonely = density.logs_without(queries, own * weights, self.tol)
        if len(lonely):
            logs[lonely] = density.exact_logs(
                queries.at(sample.backend, lonely), True, skip[lonely]
            )
            if rows.counts is not None:  # the row's other observations stay
                others = (own * weights * (rows.counts[skip] - 1))[lonely]
                logs[lonely] = xp.logaddexp(logs[lonely], xp.log(others))
        to_host = sample.backend.to_host
        shares = normalized(self._posterior(to_host(logs), self._log_gains))
        right = shares[np.arange(len(index)), to_host(scored.codes)] + LEAST_SHARE / len(index)
        weights = None if scored.weights is None else to_host(scored.weights)
        return -float(np.average(np.log(right), weights=weights))

    def _for_each_class(self, columns: Any, xp: Any) -> Queries:
        members = int(self._present.sum())
        return Queries(
            tuple(xp.tile(u, members) for u in columns), np.full(members, len(columns[0]))
        )

    def _posterior(self, logs: Host, log_gains: Host) -> Host:
        logs = logs.reshape(len(log_gains), -1) + log_gains
        top = logs.max(axis=0)
        votes = np.zeros((logs.shape[1], len(self.classes_)))
        shares = np.where(top > -np.inf, np.exp(logs - top), self.priors_[self._present, None])
        votes[:, self._present] = shares.T
        return votes

    def _votes(self, X: Host) -> Host:
        backend = self._density.mixture.sample.backend
        logs = self._density.density(self._for_each_class(on_backend(backend, X), backend.xp), True)
        return self._posterior(backend.to_host(logs), np.log(self.priors_[self._present, None]))
