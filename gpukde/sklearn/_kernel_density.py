"""`KDE` as an estimator of densities, and a detector of outliers."""

from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpukde_kernels.rows import Host

from .._kde import KDE
from ._checks import checked_options, checked_points, checked_unlabelled, paired
from ._varying import kde_of_varying

# With "auto", outliers lie this far below the scores' lowest tenth: in interquartile ranges, as in
# Tukey's fences, and at least this factor in density, as a flat density's scores are all alike.
FAR_OUT, LEAST_FALL = 3.0, 20.0


class KernelDensity(DensityMixin, BaseEstimator):
    """`gpukde.KDE` as an estimator, which also labels rows of low density as outliers.

    Unlike scikit-learn's, its bandwidth is a standard deviation for every kernel, rules follow each
    column's scale, and kernels are products over the columns.

    Parameters
    ----------
    bandwidth, covariance, adjust, kernel, bounds, period, tol, backend
        As for `gpukde.KDE`.
    contamination : "auto" or float
        The share of the training rows that are outliers, up to 0.5. With a number, scikit-learn
        sees an outlier detector, and `score_samples` too leaves out a row that was trained on.
        With "auto", only rows of a far lower density than nine tenths of the others are.

    Attributes
    ----------
    kde_ : gpukde.KDE
        Under a rule, it lacks the constant columns.
    bandwidth_ : array of shape (d,)
        0 for those columns.
    offset_ : float
        The log density below which a row is an outlier.

    Examples
    --------
    >>> from gpukde.sklearn import KernelDensity
    >>> print(KernelDensity(1.0).fit([[0.0]]).score_samples([[0.0], [10.0]]).round(2))
    [ -0.92 -50.92]
    >>> KernelDensity(1.0, contamination=0.25).fit_predict([[0.0], [1.0], [2.0], [9.0]])
    array([ 1,  1,  1, -1])
    """

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        covariance: Any = None,
        contamination: Any = "auto",
        adjust: float = 1.0,
        kernel: str = "gaussian",
        bounds: Any = None,
        period: Any = None,
        tol: float = 1e-3,
        backend: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.covariance = covariance
        self.contamination = contamination
        self.adjust = adjust
        self.kernel = kernel
        self.bounds = bounds
        self.period = period
        self.tol = tol
        self.backend = backend

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.contamination, Real):
            tags.estimator_type = "outlier_detector"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` is ignored. Weights are relative. If all are whole numbers, they count rows."""
        X, _, weights, self._kept = checked_unlabelled(self, X, sample_weight)
        options = checked_options(self)
        share = options.pop("contamination")
        if not (0 < float(share) <= 0.5 if isinstance(share, Real) else share == "auto"):
            raise ValueError(f"contamination must be 'auto' or in (0, 0.5], not {share!r}")
        self.kde_, self._varying = kde_of_varying(X, weights, options)
        self._values = X[0 if weights is None else weights.argmax()].copy()
        self.bandwidth_ = np.zeros(X.shape[1])
        self.bandwidth_[self._varying] = self.kde_.bandwidth
        self._surprise = np.log(self.kde_._fit.sample.effective_size()[0] + 1)
        self._trained = _Trained(self.kde_, X[:, self._varying], weights, share)
        return self

    @property
    def offset_(self) -> float:
        check_is_fitted(self)
        return self._trained.offset

    def _of_constants(self, X: Host) -> Host:
        """A constant column has no scale. It changes with a chance of one in the rows' number."""
        changed = ~np.isclose(X[:, ~self._varying], self._values[~self._varying], 1e-6, 0)
        return -self._surprise * changed.sum(axis=1)

    def _scores(self, X: Any, left_out: bool) -> Host:
        X = checked_points(self, X)
        score = self._trained.scores_of if left_out else self.kde_.logpdf
        return score(X[:, self._varying]) + self._of_constants(X)

    def score_samples(self, X: Any) -> Host:
        """The log density at each row."""
        return self._scores(X, isinstance(self.contamination, Real))

    def score(self, X: Any, y: Any = None) -> float:
        """The log likelihood of all the rows that are not masked."""
        return float(self.score_samples(paired(X).X if np.ma.is_masked(X) else X).sum())

    def decision_function(self, X: Any) -> Host:
        """The log density less `offset_`. A row that was trained on does not vouch for itself."""
        return self._scores(X, True) - self.offset_

    def predict(self, X: Any) -> Host:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Host:
        """Labels each training row by the density of the others. Masked rows get -1."""
        self.fit(X, y, sample_weight)
        inlier, kept = self._trained.own_scores() >= self._trained.offset, self._kept
        return np.where(inlier if kept is None else kept & inlier[kept.cumsum() - 1], 1, -1)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Host:
        """Random rows from the density."""
        check_is_fitted(self)
        seed = check_random_state(random_state).randint(2**31 - 1)
        rows = np.tile(self._values, (n_samples, 1))
        rows[:, self._varying] = self.kde_.sample(n_samples, seed)
        return rows


class _Trained:
    """The training rows' scores, each without itself. They cost a sum per row, so they wait."""

    def __init__(self, kde: KDE, X: Host, weights: Host | None, share: Any) -> None:
        self._kde, self._rows, self._share = kde, _keys(X), share
        self._weights = np.ones(len(X)) if weights is None else weights / weights.max()

    @cached_property
    def scores(self) -> Host:
        return self._kde.logpdf_samples(leave_one_out=True)

    @cached_property
    def offset(self) -> float:
        def quantile(level: float) -> float:
            how: dict[str, Any] = {"method": "inverted_cdf", "weights": self._weights}
            return float(np.quantile(self.scores, level + 1e-9, **how))

        if isinstance(self._share, Real):
            offset = quantile(float(self._share))
        else:
            spread = quantile(0.75) - quantile(0.25)
            offset = quantile(0.1) - max(FAR_OUT * spread, np.log(LEAST_FALL))
        return offset if offset > -np.inf else -np.finfo(float).max

    @cached_property
    def _order(self) -> Host:
        present = np.flatnonzero(self._weights)
        return present[self._rows[present].argsort()]

    def own_scores(self) -> Host:
        """Equal rows score alike, as they do in `scores_of`."""
        return self.scores_of(self._rows.view(float).reshape(len(self._rows), -1))

    def scores_of(self, X: Host) -> Host:
        keys, rows = _keys(X), self._rows[self._order]
        place = rows.searchsorted(keys).clip(0, len(rows) - 1)
        result, new = self.scores[self._order[place]], rows[place] != keys
        result[new] = self._kde.logpdf(X[new])
        return result


def _keys(X: Host) -> Host:
    """A value per row, equal where the rows are. Adding 0 turns -0.0 into 0.0."""
    return np.add(X, 0.0, order="C").view(f"V{8 * X.shape[1]}")[:, 0]
