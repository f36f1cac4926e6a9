"""SciPy's `gaussian_kde`, with its sums over pairs done by the engine."""

from typing import Any

import numpy as np
from scipy import linalg, stats

from gpukde_kernels.rows import Array, Host

from ._backends import on_gpu
from ._inputs.arrays import beside, device_scope, numbers, on_host
from ._inputs.holders import held_by
from ._kde import KDE

TOL = 1e-8  # logarithms are then within 1e-7
# SciPy takes about 10 ns a pair, and a call of the engine 0.3 ms.
FEW_PAIRS = 30_000


class gaussian_kde(stats.gaussian_kde):
    """A faster `scipy.stats.gaussian_kde`, with its arguments, methods, shapes and errors.

    As there, `dataset` has shape ``(d, n)``, with a sample in each column. Densities agree with
    SciPy's to about 1e-7 of their own size, in the tails too.

    If `dataset` is on a GPU, `evaluate`, `pdf` and `logpdf` run there and return CuPy arrays. The
    attributes and the other methods are NumPy's, and use a copy of the samples on the host.

    Examples
    --------
    >>> from gpukde import gaussian_kde
    >>> kde = gaussian_kde([1.0, 2.0, 2.5, 7.0], bw_method="silverman")
    >>> print(kde([2.0, 5.0]).round(4), f"{kde.integrate_box_1d(0, 5):.4f}")
    [0.1371 0.0791] 0.5821
    """

    _on_device: Array | None = None
    _kept: tuple[tuple[Any, ...], "_Sum"] | None = None

    def __init__(self, dataset: Any, bw_method: Any = None, weights: Any = None) -> None:
        if on_gpu(held_by(dataset)):
            with device_scope(dataset):
                array = numbers(dataset, "dataset")
                self._on_device = array.reshape(-1, array.shape[-1])
        super().__init__(_off_device(dataset), bw_method, _off_device(weights))

    def _sum(self) -> "_Sum":
        """Made again if `set_bandwidth`, a subclass or the caller has replaced one of its parts."""
        parts, kept = (self.dataset, self.weights, self.cho_cov), self._kept
        if kept is None or any(old is not new for old, new in zip(kept[0], parts, strict=True)):
            self._kept = kept = parts, _Sum(self, self.cho_cov)
        return kept[1]

    def _logs(self, points: Any) -> Array | None:
        """None where SciPy's own code is the faster, or has an error to raise."""
        if self._on_device is None:
            points = np.asarray(_off_device(points))
            if points.size * self.n < FEW_PAIRS or not np.can_cast(points.dtype, np.float64):
                return None
        with device_scope(self._on_device):
            points = numbers(points, "points")
            points = points.reshape(1, -1) if points.ndim < 2 else points
            points = points.T if points.shape == (1, self.d) else points
            if points.shape[:-1] != (self.d,) or not np.isfinite(points).all():
                return None
            return self._sum().logs(points)

    def evaluate(self, points: Any) -> Any:
        """The density at points of shape ``(d, m)``."""
        if (logs := self._logs(points)) is None:
            return super().evaluate(_off_device(points))
        with device_scope(logs), np.errstate(under="ignore"):
            return np.exp(logs)

    __call__ = evaluate

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the density at points of shape ``(d, m)``."""
        logs = self._logs(x)
        return super().logpdf(_off_device(x)) if logs is None else logs

    def integrate_kde(self, other: Any) -> Any:
        """The integral of the product of two estimates.

        It is one's density at the other's samples, under the sum of their kernels' covariances.
        """
        if other.d != self.d:
            return super().integrate_kde(other)
        both = _Sum(self, linalg.cholesky(self.covariance + other.covariance, lower=True))
        with device_scope(self._on_device), np.errstate(under="ignore"):
            return np.exp(on_host(both.logs(other.dataset))) @ other.weights

    def marginal(self, dimensions: Any) -> "gaussian_kde":
        """The estimate of these rows of the data set, with the same factor."""
        plain = super().marginal(dimensions)
        result = gaussian_kde(plain.dataset, plain.factor, plain.weights)
        if self._on_device is not None:
            with device_scope(self._on_device):
                result._on_device = beside(plain.dataset, self._on_device)
        return result


class _Sum:
    """The estimate in coordinates in which the kernel, `root @ root.T`, is the standard normal."""

    def __init__(self, kde: gaussian_kde, root: Host) -> None:
        self._like = kde.dataset if kde._on_device is None else kde._on_device
        self._centre = kde.dataset[:, kde.weights.argmax(), None].astype(np.float64)
        self._inverse = linalg.solve_triangular(root, np.eye(len(root)), lower=True)
        self._log_volume = float(np.log(np.diag(root)).sum())
        weights = None if np.ptp(kde.weights) == 0 else kde.weights
        with device_scope(self._like):
            rows = self._whitened(self._like)
            self._kde = KDE(rows, copy=False, weights=weights, bandwidth=1, tol=TOL)

    def _whitened(self, columns: Array) -> Array:
        """As a row each, or `(n,)` in one dimension."""
        centre, inverse, columns = (
            beside(part, self._like) for part in (self._centre, self._inverse, columns)
        )
        rows = (inverse @ (columns - centre)).T
        return rows[:, 0] if len(centre) == 1 else rows

    def logs(self, points: Array) -> Array:
        return self._kde.logpdf(self._whitened(points)) - self._log_volume


def _off_device(values: Any) -> Any:
    if not on_gpu(held_by(values)):
        return values
    with device_scope(values):
        return on_host(numbers(values, "a device array"))
