"""The local fit as an object."""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.options import Options, refuse
from .._inputs.sample import Sample
from .._inputs.single import naming_y, present_rows, read_flat_points, read_pairs
from .._inputs.widths import given_bandwidth
from .._model.kernels import KERNELS
from .._model.rules.thumb import robust_scale, standard_deviation
from .._neighbors.copies import as_counts, merge_copies
from .._neighbors.windows import check_k
from .._readers.bands import check_confidence
from .._readers.grids.extent import (
    LEAST_SIZE,
    MOST_SIZE,
    Nodes,
    default_nodes,
    read_extent,
    read_size,
)
from .._results.surface import Surface
from .bands import half_widths
from .chosen import ChosenFit
from .lines import FIT_ONLY, WITH_NOISE
from .local import fit_locally
from .nearest import NearestFit
from .pairs import Pairs, as_rows
from .selection import choose_k
from .window import FixedWindow

WIDEST_GRID = 100  # robust standard deviations that a default grid may span, whatever the window


class Smoother:
    """A local mean or a local line through `y`, to be read at points or on a grid.

    With a bandwidth `h`, fits within ``3 h`` of a sample are off by at most ``10 * tol * std(y)``
    from exact weighted least squares. They are NaN more than ``8 h`` from every sample, and where a
    compact kernel holds none. With `k` they are exact, and finite at every finite point.

    By default, cross-validation picks a bandwidth for each column and drops idle ones, and the
    window widens where rows are sparse. That fit is finite all through the range of the samples.

    The slope carries a ridge: 1e-8 is added to the window's variance of ``x / h``, or of `x` over
    the distance to the `k`-th neighbour. Where the slope is undefined, the fit is the local mean.

    Parameters
    ----------
    x : array or data frame of shape (n,) or (n, d)
    y : array of shape (n,)
    degree : {0, 1}
        0 is the running mean or the Nadaraya-Watson smoother, and 1 the local line.
    bandwidth : float, array of shape (d,) or "cv", optional
        The kernel's standard deviation. A number gives the same window everywhere. "cv" is the
        default when there is no `k`.
    k : int or "cv", optional
        Instead of `bandwidth`: the window is the `k` nearest rows. Ties share the last places.
    weights : array of shape (n,), optional
        Relative and not negative. A row of weight zero is as good as deleted.
    kernel : str, optional
        As for `KDE`. "gaussian" by default with a bandwidth, and "uniform" with `k`.
    tol, backend, nan_policy
        As for `KDE`.

    Attributes
    ----------
    k : int or None
        As given or chosen.
    min_rows : int or None
        With ``bandwidth="cv"``, about how many rows the window widens to hold.

    Examples
    --------
    >>> import gpukde
    >>> line = gpukde.Smoother([0, 1, 2, 3], [1, 3, 5, 7], bandwidth=1.0)
    >>> print(line([0.5, 4.0, 100.0]).round(3))
    [ 2.  9. nan]
    """

    _whole_weights_are_counts = False

    def __init__(
        self,
        x: Any,
        y: Any,
        degree: int = 1,
        bandwidth: Any = None,
        k: Any = None,
        *,
        weights: Any = None,
        kernel: str | None = None,
        tol: float = 1e-3,
        backend: str = "auto",
        nan_policy: str = "raise",
    ) -> None:
        if degree not in (0, 1):
            raise ValueError(f"degree must be 0 or 1, not {degree!r}")
        if bandwidth is not None and k is not None:
            refuse("bandwidth", "k")
        options = Options(kernel=kernel or ("gaussian" if k is None else "uniform"), tol=tol)
        self._degree, self._kernel = int(degree), KERNELS[options.kernel]
        sample, self._layout = read_pairs(x, y, weights, backend, nan_policy)
        bandwidth = "cv" if bandwidth is None and k is None else bandwidth
        if isinstance(bandwidth, str) and bandwidth != "cv":
            raise ValueError(f"bandwidth must be 'cv' or positive numbers, not {bandwidth!r}")
        chosen = isinstance(bandwidth, str) or (isinstance(k, str) and k == "cv")
        self.k: int | None = None
        self.min_rows: int | None = None
        with sample.working(), naming_y():
            self._standardize(sample, chosen)
            if k is None:
                self._settle_bandwidth(bandwidth, options.tol)
                return
            pairs = self._pairs
            self._nearest = NearestFit(pairs, sample.backend_name, self._kernel, self._degree)
            self.k = (
                choose_k(sample.xp, self._nearest, pairs) if chosen else check_k(k, pairs.rows())
            )

    def _standardize(self, sample: Sample, merge: bool) -> None:
        columns, weights = present_rows(sample)
        counts = as_counts(sample.xp, weights) if self._whole_weights_are_counts else None
        self._size = len(columns[0])
        if merge:
            columns, weights, counts = merge_copies(sample.xp, columns, weights, counts)
        if len(columns[0]) < self._size:
            sample = Sample(as_rows(columns, weights), sample.backend_name)
        summary, (*columns, y) = sample.summary(), columns
        low, high, size = summary.low[0], summary.high[0], float(sample.effective_size()[0])
        self._y_range = float(low[-1]), float(high[-1])
        self._mean = float(np.clip(summary.mean[0, -1], low[-1], high[-1]))
        farthest = max(high[-1] - self._mean, self._mean - low[-1])
        sd = standard_deviation(sample)[0, -1] * np.sqrt(max(1 - 1 / size, 0))
        self._sd = float(max(sd, 1e-12 * farthest)) or 1.0
        self._largest = max(float(farthest) / self._sd, 1.0) * (1 + 1e-12)
        y -= self._mean
        y /= self._sd
        products = y if weights is None else y * weights
        self._pairs = Pairs(columns, weights, products, (low[:-1], high[:-1]), counts)
        of_x = type(summary)(*(part[:, :-1] if part.ndim > 1 else part for part in summary))
        self._x = Sample(as_rows(columns, weights), sample.backend_name, None, of_x)

    def _scale(self) -> Host:
        scale = robust_scale(self._x)
        return np.where(scale > 0, scale, np.maximum(abs(self._x.summary().low), 1.0))

    def _settle_bandwidth(self, bandwidth: Any, tol: float) -> None:
        x, pairs, chosen = self._x, self._pairs, isinstance(bandwidth, str)
        h = (self._scale() if chosen else given_bandwidth(bandwidth, self._layout, 1, x.d))[0]
        lightest = 1.0 if pairs.weights is None else float(pairs.weights.min())
        masses = float(x.summary().weight[0]), lightest
        self._window = FixedWindow(
            x.backend_name, self._kernel, h, self._degree, tol, self._largest, *masses
        )
        self._bandwidth = h
        if chosen:
            self._chosen = ChosenFit(self._window, pairs)
            self._bandwidth, self.min_rows = self._chosen.bandwidth, self._chosen.min_rows

    def __repr__(self) -> str:
        window = f"k={self.k}"
        if self.k is None:
            window = "bandwidth=" + " × ".join(f"{h:.3g}" for h in self._bandwidth)
        return (
            f"Smoother(n={self._size}, d={self._x.d}, degree={self._degree}, "
            f"kernel={self._kernel.name!r}, {window})"
        )

    @property
    def bandwidth(self) -> Any:
        """As given or chosen: a float or shape ``(d,)``. Huge for an idle column; None with `k`."""
        if self.k is not None:
            return None
        with self._x.working():
            return self._layout.per_axis(self._bandwidth[None].copy())

    def __call__(self, points: Any) -> Any:
        """The fit at points of shape ``(m, d)``, or ``(m,)`` for samples of shape ``(n,)``."""
        with self._x.working():
            columns, shape = read_flat_points(points, self._layout, self._x.d, self._x.backend)
            return self._layout.deliver(
                self._in_units_of_y(self._outputs(columns)[0]).reshape(shape)
            )

    def grid(
        self, size: Any = None, extent: Any = None, *, confidence: float | None = None
    ) -> Surface:
        """The fit on a grid, by default over the range of the samples less any far stragglers.

        With a `confidence`, such as 0.95, the result has a pointwise band for the true curve, from
        `lower` to `upper`. It allows for the bias of a cross-validated window, but not of a wider.
        """
        check_confidence(confidence)
        x, deliver, ordered = self._x, self._layout.deliver, self._layout.ordered
        with x.working():
            nodes = self._nodes(read_size(ordered(size, "size"), x.d, 1), ordered(extent, "extent"))
            axes: list[Host] = [nodes.axis(j)[0] for j in range(x.d)]
            mesh = x.xp.meshgrid(*map(x.backend.asarray, axes), indexing="ij")
            outputs = self._outputs([column.ravel() for column in mesh], confidence is not None)
            values, band = self._in_units_of_y(outputs[0]).reshape(nodes.sizes), []
            if confidence is not None:
                half = self._half_widths(outputs, confidence).reshape(nodes.sizes)
                band = [deliver(values - half), deliver(values + half)]
            about = self._layout.names, self._y_range, self._layout.y_name
            return Surface(tuple(map(deliver, axes)), deliver(values), *about, *band)

    def _nodes(self, sizes: tuple[int, ...] | None, extent: Any) -> Nodes:
        x, limits = self._x, (self._x.summary().low, self._x.summary().high)
        least = (LEAST_SIZE[x.d],) * x.d if sizes is None else sizes
        if extent is not None:
            return Nodes(*read_extent(extent, x.d, 1), least)
        if self.k is None:
            step = self._bandwidth[None]
            if self.min_rows is not None:  # sparse rows have wider windows
                step = np.maximum(step, WIDEST_GRID * self._scale() / MOST_SIZE[x.d])
        else:
            step, sizes = WIDEST_GRID * self._scale() / np.maximum(least, 16), least
        return default_nodes(x, step, sizes, limits, np.zeros(x.d, bool))

    def _nearest_y(self, points: Host) -> Any:
        """The mean y of the nearest rows, for the estimator that must answer everywhere."""
        x = self._x
        with x.working():
            nearest = NearestFit(self._pairs, x.backend_name, KERNELS["uniform"], 0)
            fits = nearest.fit(read_flat_points(points, self._layout, x.d, x.backend)[0], 1)[0]
            return self._layout.deliver(self._in_units_of_y(fits))

    def _outputs(self, points: list[Array], banded: bool = False) -> Array:
        """For y in standard units: the fits, or all that `lines` lists."""
        pairs = self._pairs.with_squares() if banded else self._pairs
        if self.k is not None:
            return self._nearest.fit(points, self.k, pairs if banded else None)
        if self.min_rows is None:
            return fit_locally(self._window, pairs, points, WITH_NOISE if banded else FIT_ONLY)
        return self._chosen.fit(pairs, points)

    def _in_units_of_y(self, fits: Array) -> Array:
        return fits * self._sd + self._mean

    def _half_widths(self, outputs: Array, confidence: float) -> Array:
        low, high = self._pairs.box
        columns = self._x.d if self.min_rows is None else len(self._chosen.columns)
        curved = columns if self.k is not None else int((self._bandwidth < (high - low) / 2).sum())
        parameters = 1 + self._degree * columns
        return self._sd * half_widths(self._x.xp, outputs, confidence, parameters, curved)
