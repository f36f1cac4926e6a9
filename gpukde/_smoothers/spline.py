"""The cubic smoothing spline, fitted to the means of narrow bins."""

import math
from typing import Any

import numpy as np

from gpukde_kernels.rows import Host

from .._histograms.counts import count
from .._inputs.sample import Sample
from .._inputs.single import naming_y, read_pairs
from .._model.rules.thumb import standard_deviation

KNOT_BINS = 512
CROWDED = 8 / KNOT_BINS  # share of the weight above which a bin is cut up
MOST_CUTS = 6
CLOSEST_KNOTS = 1e-9  # of the range; closer knots would make the equations singular in float64
# Where rows are sparse the curve rests on this many, or on √n, unless it takes fewer on average.
SPARSE_ROWS = 16
RIM = 2  # short gaps on each side of a sparse stretch that are made nearly as stiff
SPARSE_REACH = 4  # times their usual reach, from which on rows count as sparse
# Of a degree of freedom (Kim and Gu, JRSS B 66, 2004). At a price of 1, the score now and then has
# a second minimum at a curve through nearly every row.
CAUTIOUS_PRICE = 1.4


def spline(
    x: Any, y: Any, weights: Any = None, *, backend: str = "auto", nan_policy: str = "raise"
) -> Any:
    """A natural cubic smoothing spline, with its smoothness chosen by generalised cross-validation.

    The knots are the means of about 500 bins of `x`, narrower where the samples crowd. Where they
    are sparse the curve is stiffer, so that it does not chase single rows.

    Parameters
    ----------
    x, y : arrays of shape (n,)
        In any order, and with any ties.
    weights : array of shape (n,), optional
        Relative and not negative. A row of weight zero is as good as deleted.
    backend, nan_policy
        As for `KDE`.

    Returns
    -------
    scipy.interpolate.BSpline

    Examples
    --------
    >>> import gpukde
    >>> curve = gpukde.spline([0, 1, 2, 3, 4], [1, 3, 5, 7, 9])
    >>> print(f"{curve(2.5):.3f} {curve.derivative()(2.5):.3f}")
    6.000 2.000
    """
    from scipy.interpolate import BSpline, make_interp_spline

    sample, _ = read_pairs(x, y, weights, backend, nan_policy)
    if sample.d != 2:
        raise ValueError(f"spline needs x in one dimension, not {sample.d - 1}; use Smoother")
    with sample.working(), naming_y():
        summary = sample.summary()
        low, span = summary.low[0, 0], summary.high[0, 0] - summary.low[0, 0]
        if span == 0:
            raise ValueError("x is constant, so there is no curve to fit")
        mean, sd = summary.mean[0, 1], standard_deviation(sample)[0, 1] or 1.0
        scaled = sample.standardized(np.array([[low, mean]]), np.array([[span, sd]]))
        knots, levels, masses = _bin_means(scaled)
        whole = scaled.summary()
        within = whole.scatter[0, 1] - masses @ (levels - whole.mean[0, 1]) ** 2
        fitted = _smooth(knots, levels, masses, max(within, 0.0), int(scaled.counts[0]))
    unit = make_interp_spline(knots, fitted, bc_type="natural")
    return BSpline(low + span * unit.t, mean + sd * unit.c, 3)


def _bin_means(sample: Sample) -> tuple[Host, Host, Host]:
    """Mean x, mean y and weight of the occupied bins, for x from 0 to 1."""
    edges, to_host = np.linspace(0, 1, KNOT_BINS + 1), sample.backend.to_host
    for cuts in range(MOST_CUTS + 1):
        masses, sums = to_host(count(sample, [edges]))
        shares, widths = masses / masses.sum(), np.diff(edges)
        pieces = np.minimum(shares * KNOT_BINS, widths / CLOSEST_KNOTS).astype(int)
        crowded = np.flatnonzero((shares > CROWDED) & (pieces > 1))
        if cuts == MOST_CUTS or not len(crowded):
            break
        inner = [np.linspace(edges[j], edges[j + 1], pieces[j] + 1)[1:-1] for j in crowded]
        edges = np.sort(np.concatenate([edges, *inner]))
    places = to_host(count(sample, [edges], [0, 0]))[1]
    occupied = masses > 0
    places, sums, masses = places[occupied], sums[occupied], masses[occupied]
    # Values that differ only by rounding may lie on both sides of an edge.
    starts = np.flatnonzero(np.diff(places / masses, prepend=-1) > CLOSEST_KNOTS / 10)
    places, sums, masses = (np.add.reduceat(a, starts) for a in (places, sums, masses))
    return places / masses, sums / masses, masses


def _smooth(x: Host, y: Host, masses: Host, within: float, rows: int) -> Host:
    """The spline's values at `x`. `within` is the sum of squares about the bins' means.

    One penalty for all of x suits the crowded part, and lets the curve chase each row elsewhere.
    So the penalty may grow where rows are sparse, and has a floor there. With a penalty `λ` and `f`
    rows per unit of x, a spline is a kernel smoother of bandwidth `(λ / f)^¼` (Silverman, Annals of
    Statistics 12, 1984). For that to be half the reach `b` of `m` rows, `λ = m b³ / 32`.
    """
    if len(x) < 3:
        return y
    even = _Splines(x, y, masses, np.ones(len(x) - 1), within, rows)
    splines, penalty = even, even.best_penalty()
    held = min(max(SPARSE_ROWS, math.sqrt(rows)), rows / even.freedom(penalty))
    reach = _reach(x, masses * (rows / masses.sum()), held)
    usual = np.quantile(reach, 0.5, weights=masses[1:] + masses[:-1], method="inverted_cdf")
    if reach.max() < SPARSE_REACH * usual:
        return even.values(penalty)
    graded = _Splines(
        x, y, masses, np.maximum(reach / (SPARSE_REACH * usual), 1) ** 3, within, rows
    )
    if graded.score(other := graded.best_penalty()) < even.score(penalty):
        splines, penalty = graded, other
    floor = held * masses.sum() / rows * reach**3 / 32
    if (floor <= penalty * splines.stiffness).all():
        return splines.values(penalty)
    stiffness = np.maximum(floor / penalty, splines.stiffness)
    return _Splines(x, y, masses, stiffness, within, rows).values(penalty)


def _reach(x: Host, counts: Host, rows: float) -> Host:
    """How far it is from the middle of each gap between knots, to hold this many rows."""
    middles = (x[1:] + x[:-1]) / 2
    distances = abs(x - middles[:, None])
    order = distances.argsort(axis=1)
    last = (counts[order].cumsum(axis=1) < rows).sum(axis=1).clip(max=len(x) - 1)
    gaps = np.arange(len(order))
    reach = distances[gaps, order[gaps, last]]
    # A sharp bend at the rim of a sparse stretch would swing the curve inside it.
    for _ in range(RIM):
        beside = np.maximum(np.r_[reach[1:], 0], np.r_[0, reach[:-1]])
        reach = np.maximum(reach, beside - SPARSE_REACH * np.diff(x))
    return reach


class _Splines:
    """For every penalty, which is multiplied by the `stiffness` of each gap between knots.

    The roughness of the natural spline through `g` is `gᵀ Q R⁻¹ Qᵀ g`, with second differences `Q`
    and a tridiagonal `R` (Green and Silverman 1994, Nonparametric Regression and Generalized Linear
    Models, section 2.1). In its singular vectors, a penalty only shrinks each coefficient.
    """

    def __init__(
        self, x: Host, y: Host, masses: Host, stiffness: Host, within: float, rows: int
    ) -> None:
        from scipy.linalg import cholesky, solve_triangular, svd

        self.stiffness, self._y, self._within, self._rows = stiffness, y, within, rows
        gaps, self._roots = np.diff(x), np.sqrt(np.maximum(masses, 1e-12 * masses.max()))
        differences = np.diff(np.diff(np.eye(len(x)), axis=0) / gaps[:, None], axis=0) / self._roots
        give = gaps / stiffness
        overlaps = np.diag((give[:-1] + give[1:]) / 3) + np.diag(give[1:-1] / 6, -1)
        factor = solve_triangular(cholesky(overlaps, lower=True), differences, lower=True)
        _, singular, self._vectors = svd(factor, full_matrices=False)
        self._roughness = np.maximum(singular, 1e-17 * singular[0]) ** 2
        self._coefficients = self._vectors @ (self._roots * y)

    def _removed(self, penalty: float) -> Host:
        return 1 / (1 + 1 / (penalty * self._roughness))

    def freedom(self, penalty: float) -> float:
        return len(self._y) - float(self._removed(penalty).sum())

    def values(self, penalty: float) -> Host:
        return self._y - (self._removed(penalty) * self._coefficients) @ self._vectors / self._roots

    def score(self, penalty: float, price: float = 1.0) -> float:
        """Generalised cross-validation (Craven and Wahba 1979), at this price for freedom."""
        squares = self._within + np.sum((self._removed(penalty) * self._coefficients) ** 2)
        left = self._rows - price * self.freedom(penalty)
        return squares / left**2 if left > 0 else np.inf

    def best_penalty(self) -> float:
        """The score's local minimum that lies downhill from the least cautious score."""
        from scipy.optimize import minimize_scalar

        logs = np.arange(-math.log(self._roughness[0]) - 3, -math.log(self._roughness[-1]) + 8, 0.5)
        best = int(np.argmin([self.score(math.exp(log), CAUTIOUS_PRICE) for log in logs]))
        while best and self.score(math.exp(logs[best - 1])) < self.score(math.exp(logs[best])):
            best -= 1
        around = logs[best] - 0.5, logs[best] + 0.5
        return math.exp(minimize_scalar(lambda log: self.score(math.exp(log)), bounds=around).x)
