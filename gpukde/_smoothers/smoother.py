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
from .._neighbors.windows import check_k
from .._readers.grids.extent import LEAST_SIZE, Nodes, default_nodes, read_extent, read_size
from .._results.surface import Surface
from .local import fit_locally
from .nearest import NearestFit
from .pairs import Pairs, as_rows
from .selection import choose_bandwidth, choose_k
from .window import FixedWindow

WIDEST_GRID = 100  # robust standard deviations, with `k`


class Smoother:
    """A local mean or a local line through `y`, to be read at points or on a grid.

    With a bandwidth `h`, fits within ``3 h`` of a sample are off by at most ``10 * tol * std(y)``
    from exact weighted least squares. They are NaN more than ``8 h`` from every sample, and where a
    compact kernel holds none. With `k` they are exact, and finite at every finite point.

    The slope carries a ridge: 1e-8 is added to the window's variance of ``x / h``, or of `x` over
    the distance to the `k`-th neighbour. Where the slope is undefined, the fit is the local mean.

    Parameters
    ----------
    x : array or data frame of shape (n,) or (n, d)
    y : array of shape (n,)
    degree : {0, 1}
        0 is the running mean or the Nadaraya-Watson smoother, and 1 the local line.
    bandwidth : float, array of shape (d,) or "cv", optional
        The kernel's standard deviation. "cv" takes the least leave-one-out error, and is the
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

    Examples
    --------
    >>> import gpukde
    >>> line = gpukde.Smoother([0, 1, 2, 3], [1, 3, 5, 7], bandwidth=1.0)
    >>> print(line([0.5, 4.0, 100.0]).round(3))
    [ 2.  9. nan]
    """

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
        self.k: int | None = None
        with sample.working(), naming_y():
            self._standardize(sample)
            if k is None:
                self._settle_bandwidth("cv" if bandwidth is None else bandwidth, options.tol)
                return
            pairs = self._pairs
            self._nearest = NearestFit(pairs, sample.backend_name, self._kernel, self._degree)
            chosen = isinstance(k, str) and k == "cv"
            self.k = choose_k(sample.xp, self._nearest, pairs) if chosen else check_k(k, pairs.size)

    def _standardize(self, sample: Sample) -> None:
        summary = sample.summary()
        (*columns, y), weights = present_rows(sample)
        low, high, size = summary.low[0], summary.high[0], float(sample.effective_size()[0])
        self._y_range = float(low[-1]), float(high[-1])
        self._mean = float(np.clip(summary.mean[0, -1], low[-1], high[-1]))
        farthest = max(high[-1] - self._mean, self._mean - low[-1])
        sd = standard_deviation(sample)[0, -1] * np.sqrt(max(1 - 1 / size, 0))
        self._sd = float(max(sd, 1e-12 * farthest)) or 1.0
        self._largest = max(float(farthest) / self._sd, 1.0) * (1 + 1e-12)
        y -= self._mean
        y /= self._sd
        self._pairs = Pairs(
            columns, weights, y if weights is None else y * weights, (low[:-1], high[:-1])
        )
        of_x = type(summary)(*(part[:, :-1] if part.ndim > 1 else part for part in summary))
        self._x = Sample(as_rows(columns, weights), sample.backend_name, None, of_x)

    def _scale(self) -> Host:
        scale = robust_scale(self._x)
        return np.where(scale > 0, scale, np.maximum(abs(self._x.summary().low), 1.0))

    def _settle_bandwidth(self, bandwidth: Any, tol: float) -> None:
        x, weights = self._x, self._pairs.weights
        if isinstance(bandwidth, str) and bandwidth == "cv":
            h = self._scale()[0]
        elif isinstance(bandwidth, str):
            raise ValueError(f"bandwidth must be 'cv' or positive numbers, not {bandwidth!r}")
        else:
            h = given_bandwidth(bandwidth, self._layout, 1, x.d)[0]
        masses = float(x.summary().weight[0]), 1.0 if weights is None else float(weights.min())
        window = FixedWindow(
            x.backend_name, self._kernel, h, self._degree, tol, self._largest, *masses
        )
        if isinstance(bandwidth, str):
            window = window._replace(bandwidth=choose_bandwidth(window, self._pairs))
        self._window = window

    def __repr__(self) -> str:
        window = f"k={self.k}"
        if self.k is None:
            window = "bandwidth=" + " × ".join(f"{h:.3g}" for h in self._window.bandwidth)
        return (
            f"Smoother(n={self._pairs.size}, d={self._x.d}, degree={self._degree}, "
            f"kernel={self._kernel.name!r}, {window})"
        )

    @property
    def bandwidth(self) -> Any:
        """As given or chosen: a float or shape ``(d,)``. None with `k`."""
        if self.k is not None:
            return None
        with self._x.working():
            return self._layout.per_axis(self._window.bandwidth[None].copy())

    def __call__(self, points: Any) -> Any:
        """The fit at points of shape ``(m, d)``, or ``(m,)`` for samples of shape ``(n,)``."""
        with self._x.working():
            columns, shape = read_flat_points(points, self._layout, self._x.d, self._x.backend)
            return self._layout.deliver(self._at(columns).reshape(shape))

    def grid(self, size: Any = None, extent: Any = None) -> Surface:
        """The fit on a grid, by default over the range of the samples less any far stragglers."""
        x, deliver, ordered = self._x, self._layout.deliver, self._layout.ordered
        with x.working():
            nodes = self._nodes(read_size(ordered(size, "size"), x.d, 1), ordered(extent, "extent"))
            axes: list[Host] = [nodes.axis(j)[0] for j in range(x.d)]
            mesh = x.xp.meshgrid(*map(x.backend.asarray, axes), indexing="ij")
            values = self._at([column.ravel() for column in mesh]).reshape(nodes.sizes)
            about = self._layout.names, self._y_range, self._layout.y_name
            return Surface(tuple(map(deliver, axes)), deliver(values), *about)

    def _nodes(self, sizes: tuple[int, ...] | None, extent: Any) -> Nodes:
        x, limits = self._x, (self._x.summary().low, self._x.summary().high)
        least = (LEAST_SIZE[x.d],) * x.d if sizes is None else sizes
        if extent is not None:
            return Nodes(*read_extent(extent, x.d, 1), least)
        if self.k is None:
            step = self._window.bandwidth[None]
        else:
            step, sizes = WIDEST_GRID * self._scale() / np.maximum(least, 16), least
        return default_nodes(x, step, sizes, limits, np.zeros(x.d, bool))

    def _nearest_y(self, points: Host) -> Host:
        """The mean y of the nearest rows, for the estimator that must answer everywhere."""
        x = self._x
        with x.working():
            nearest = NearestFit(self._pairs, x.backend_name, KERNELS["uniform"], 0)
            fits = nearest.fit(read_flat_points(points, self._layout, x.d, x.backend)[0], 1)[0]
            return self._layout.deliver(fits * self._sd + self._mean)

    def _at(self, points: list[Array]) -> Array:
        if self.k is None:
            fits = fit_locally(self._window, self._pairs, points)[0]
        else:
            fits = self._nearest.fit(points, self.k)[0]
        fits *= self._sd
        fits += self._mean
        return fits
