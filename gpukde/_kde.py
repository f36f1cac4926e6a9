"""The estimate as an object."""

import operator
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np

from ._fit import Fit
from ._inputs.options import Options, per_axis, refuse, small_array
from ._readers.density import Density
from ._readers.intervals import highest_density_region
from ._readers.points.queries import Queries
from ._results.grid import Grid
from ._results.modes import Modes


class KDE:
    """A kernel density estimate, to be read on a grid, at points, or as a distribution.

    It never changes, so threads may share it. A pickle of it is for another process running the
    same version of gpukde, not for storage.

    Parameters
    ----------
    x : array or data frame of shape (n,), (n, d) or (..., n, d)
        The samples, one per row. Leading axes make a batch of separate estimates. A column may hold
        dates or durations. Its bandwidth and period are then durations, and densities are per day.
    copy : bool
        If False, `x` and `weights` are used in place, and must not change afterwards.
    weights : array of shape (n,) or (..., n), optional
        Relative and not negative. A row of weight zero is as good as deleted.
    counts : array of shape (n,) or (..., n), optional
        Whole numbers: the same as repeating each row so many times.
    bandwidth : str, float or array of shape (d,) or (..., d)
        "auto" adapts the kernels' width and shape to each region. Otherwise one kernel serves all
        the rows: give its standard deviation in the data's units, or a rule of `gpukde.bandwidth`.
    covariance : str or array of shape (d, d), optional
        Instead of `bandwidth`: the covariance of a Gaussian kernel, or "scott" or "plugin".
    adjust : float
        Multiplies the bandwidth.
    kernel : {"gaussian", "uniform", "triangular", "epanechnikov", "biweight"}
    bounds : (lo, hi) or one such pair per axis, optional
        Limits that the density cannot cross. None leaves a side open.
    period : float or one per axis, optional
        The length after which an axis wraps round. None for an axis that does not.
    sphere : float, optional
        A radius. The columns are then longitude and latitude in degrees, the bandwidth is a
        distance in the radius's unit, and densities are per that unit squared.
    groups : array of shape (n,), or a frame or list of such columns, optional
        A label per row, for a density per label. Several columns make labels that are tuples.
    tol : float
        From 1e-10 to 0.1. Densities are off by at most `tol` times the highest density.
    method : {"auto", "binned", "exact", "box"}
        "box" is the classic estimator of repeated box filters, outside the bound of `tol`.
    binning : {"auto", "nearest", "linear"}
        A fixed binning onto the output grid is outside the bound too.
    backend : {"auto", "numpy", "cpu", "cuda"}
        The environment variable GPUKDE_BACKEND stands in for "auto".
    nan_policy : {"raise", "omit"}
        For rows with a NaN, missing or infinite value.
    progress : bool
        Whether work that lasts draws a bar on a terminal or in a notebook.

    Examples
    --------
    >>> import gpukde
    >>> kde = gpukde.KDE([1.0, 2.0, 2.5, 7.0], bandwidth=0.5)
    >>> print(f"{kde.mode():.2f} {kde.pdf(2.0):.3f} {kde.cdf(5.0):.2f}")
    2.20 0.347 0.75
    """

    def __init__(
        self,
        x: Any,
        *,
        copy: bool = True,
        weights: Any = None,
        counts: Any = None,
        bandwidth: Any = "auto",
        covariance: Any = None,
        adjust: float = 1.0,
        kernel: str = "gaussian",
        bounds: Any = None,
        period: Any = None,
        sphere: float | None = None,
        groups: Any = None,
        tol: float = 1e-3,
        method: str = "auto",
        binning: str = "auto",
        backend: str = "auto",
        nan_policy: str = "raise",
        progress: bool = True,
    ) -> None:
        self._fit = fit = Fit(x, Options.among(locals()), copy)
        with fit.working():
            fit.sample.summary()  # bad input is refused now, and nothing changes later
            if fit.layout.batch:
                fit.check()

    def __repr__(self) -> str:
        fit = self._fit
        size = f"batch={fit.layout.batch}" if fit.layout.batch else f"n={fit.sample.counts[0]}"
        width = "" if fit.layout.batch else f", bandwidth={_short(fit.bandwidth[0])}"
        width += " days" * bool(width and fit.layout.clocks and all(fit.layout.clocks))
        return f"KDE({size}, d={fit.sample.d}, kernel={fit.options.kernel!r}{width})"

    @property
    def bandwidth(self) -> Any:
        """The kernel's standard deviation along each axis: a float, or shape ``(..., d)``.

        For the adaptive estimate, it is the median over the kernels.
        """
        with self._fit.working():
            self._fit.estimate()
            return self._fit.layout.widths(self._fit.bandwidth.copy())

    @property
    def covariance(self) -> Any:
        """The kernel's covariance, ``(..., d, d)``. Unless given, it is `bandwidth` squared."""
        fit = self._fit
        with fit.working():
            fit.estimate()
            diagonal = fit.bandwidth[:, None] ** 2 * np.eye(fit.sample.d)
            return fit.layout.per_member(
                diagonal if fit.covariance is None else fit.covariance.copy()
            )

    @property
    def groups(self) -> Any:
        """The labels in sorted order, or None."""
        return deepcopy(self._fit.layout.groups)

    def grid(
        self, size: Any = None, extent: Any = None, *, confidence: float | None = None
    ) -> Grid:
        """The density on a grid. See `gpukde.density`."""
        with self._fit.working():
            return self._fit.grid(size, extent, confidence)

    def mode(self) -> Any:
        """The highest point. See `gpukde.mode`."""
        with self._fit.working():
            return self._fit.mode(quietly=True)

    def modes(self, min_prominence: float | None = None) -> Modes:
        """Every peak, highest first, with the mass of its basin.

        By default, the adaptive estimate keeps the peaks that stand out from sampling noise.

        A peak's prominence is its height above the highest saddle to a higher peak, as a share of
        the highest density. One under `min_prominence` joins the peak across that saddle; under a
        bandwidth or a rule, the default is 0.01. Above three dimensions, the peaks are those that
        ascents reach from the samples.
        """
        fit = self._fit
        self._require_one_member("modes")
        if fit.options.kernel != "gaussian":
            refuse("modes", f"kernel={fit.options.kernel!r}")
        share = 0 if min_prominence is None else min_prominence
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise ValueError(f"min_prominence must be from 0 to 1, not {min_prominence!r}")
        with fit.working():
            return Modes(fit.estimate("modes").modes(min_prominence), fit.layout, fit.at_points)

    def pdf(self, points: Any) -> Any:
        """The density at points of shape ``(m, d)``, within `tol` times the highest density.

        In a batch, ``(m, d)`` points are shared and ``(..., m, d)`` are per member. For samples of
        shape ``(n,)``, points have no `d` axis. A NaN point gives NaN.
        """
        return self._fit.at_points(lambda e, queries: e.density(queries), points, "pdf")

    def logpdf(self, points: Any) -> Any:
        """The logarithm of `pdf`, within ``10 * tol`` everywhere, in the far tails too."""
        return self._fit.at_points(lambda e, queries: e.density(queries, True), points, "logpdf")

    def logpdf_samples(self, leave_one_out: bool = False) -> Any:
        """`logpdf` at each sample, in the order given; NaN for omitted and masked rows.

        With `leave_one_out`, each is taken from the estimate of the other rows, at the same
        bandwidth. That is the fair score for finding anomalies.
        """
        with self._fit.working():
            estimate = self._fit.estimate("logpdf_samples")
            return self._fit.per_row(estimate.logs_at_samples(leave_one_out))

    def cdf(self, points: Any) -> Any:
        """The mass at or below each point, within `tol`. In one dimension only."""
        self._require_one_dimension("cdf")
        return self._fit.at_points(lambda e, queries: e.cdf(queries), points, "cdf")

    def ppf(self, q: Any) -> Any:
        """The points at which `cdf` is `q`. In one dimension only."""
        self._require_one_dimension("ppf")

        def checked(estimate: Density, levels: Queries) -> Any:
            if bool(((levels.columns[0] < 0) | (levels.columns[0] > 1)).any()):
                raise ValueError("q must lie between 0 and 1")
            return estimate.ppf(levels)

        return self._fit.at_points(checked, q, "ppf", "q")

    def sample(self, n: int, rng: Any = None) -> Any:
        """`n` random points from the estimate. `rng` is a seed or a NumPy generator."""
        fit = self._fit
        self._require_one_member("sample")
        if operator.index(n) < 0:
            raise ValueError(f"n must not be negative, not {n}")
        with fit.working():
            points = fit.estimate("sample").draw(n, np.random.default_rng(rng))
            return fit.layout.per_axis(points[None])

    def levels(self, masses: Any) -> Any:
        """The heights above which the density holds these shares of its mass."""
        fit, wanted = self._fit, small_array(masses, "masses")
        if not (wanted.size and ((wanted > 0) & (wanted < 1)).all()):
            raise ValueError(f"masses must lie strictly between 0 and 1, not {masses!r}")
        with fit.working():
            found = fit.estimate("levels").levels(wanted.ravel())
            return fit.layout.per_member(fit.spread_out(found.reshape(-1, *wanted.shape)))

    def hdi(self, mass: float = 0.95) -> Any:
        """The shortest region that holds this mass, as ``(k, 2)`` intervals in order. In 1-D only.

        On a periodic axis, an interval across the seam comes as two.
        """
        fit = self._fit
        self._require_one_dimension("hdi")
        self._require_one_member("hdi")
        if not (isinstance(mass, Real) and 0 < float(mass) < 1):
            raise ValueError(f"mass must lie strictly between 0 and 1, not {mass!r}")
        with fit.working():
            intervals = highest_density_region(fit.estimate("hdi"), float(mass))
            return fit.layout.on_axis(0, intervals[None])

    def probability(self, low: Any = None, high: Any = None) -> Any:
        """The mass in the box from `low` to `high`, within `tol`.

        Each is a number or one per axis, and None or an infinity leaves a side open. On a
        periodic axis, a `high` below `low` makes the box cross the seam.
        """
        fit = self._fit
        with fit.working():
            estimate, d = fit.estimate("probability"), fit.sample.d
            box = [
                np.nan_to_num(
                    per_axis(fit.layout.ordered(side, name), name, d),
                    nan=end,
                    posinf=np.inf,
                    neginf=-np.inf,
                )
                for side, name, end in ((low, "low", -np.inf), (high, "high", np.inf))
            ]
            if fit.support is not None:
                crossing = fit.support.periodic & (box[0] > box[1])
                box[1] = np.where(crossing, box[0] + (box[1] - box[0]) % fit.support.period, box[1])
            if (box[0] > box[1]).any():
                raise ValueError(f"low must not be above high, but they are {low!r} and {high!r}")
            sides = np.tile(np.array(box)[:, None], (1, estimate.sample.members, 1))
            mass = estimate.probability((sides[0], sides[1]))
            return fit.layout.per_member(fit.spread_out(mass.clip(0, 1)))

    def marginal(self, columns: Any) -> "KDE":
        """The estimate of some columns, given by name or place, with the others integrated out.

        A single column that is not in a list gives an estimate of samples of shape ``(n,)``.
        """
        fit, scalar = self._fit, np.ndim(columns) == 0
        axes = [
            fit.layout.axis_of(column, fit.sample.d)
            for column in ([columns] if scalar else columns)
        ]
        if not axes or len(set(axes)) < len(axes):
            raise ValueError(f"columns must name one or more columns, once each, not {columns!r}")
        result = object.__new__(KDE)
        with fit.working():
            result._fit = fit.marginal(axes, scalar)
        return result

    def _require_one_dimension(self, call: str) -> None:
        if self._fit.sample.d != 1:
            raise ValueError(f"{call} needs samples in one dimension, not {self._fit.sample.d}")

    def _require_one_member(self, call: str) -> None:
        if self._fit.layout.batch:
            refuse(call, "a batch" if self._fit.layout.groups is None else "groups")


def _short(values: Any) -> str:
    text = ", ".join(f"{value:.3g}" for value in values[:4]) + ", ..." * (len(values) > 4)
    return text if len(values) == 1 else f"({text})"
