"""The histogram and the regressogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.layout import Layout
from .._inputs.single import naming_y, read_pairs, read_single
from .._results.histogram import Histogram
from .counts import checked_count
from .edges import choose_edges


def histogram(
    x: Any,
    bins: Any = "auto",
    extent: Any = None,
    weights: Any = None,
    density: bool = False,
    *,
    backend: str = "auto",
    nan_policy: str = "raise",
) -> Histogram:
    """Count the samples in bins, as `numpy.histogram` and `numpy.histogramdd` do in float64.

    Parameters
    ----------
    x : array or data frame of shape (n,) or (n, d)
        It may be a Dask collection.
    bins : int, str, array of edges, or one of these per axis
        The rules are NumPy's "auto", "fd", "rice", "scott", "sqrt" and "sturges".
    extent : (lo, hi) or one such pair per axis, optional
        The range of the samples by default. Samples outside it are not counted.
    weights : array of shape (n,), optional
        Not negative. A row of weight zero is as good as deleted.
    density : bool
        Whether to divide by each bin's volume and by the weight in all the bins.
    backend, nan_policy
        As for `KDE`.

    Returns
    -------
    Histogram

    Examples
    --------
    >>> import gpukde
    >>> counts = gpukde.histogram([1.0, 2.0, 2.5, 7.0], bins=3)
    >>> print(counts.edges[0], counts.values)
    [1. 3. 5. 7.] [3. 0. 1.]
    """
    sample, layout = read_single(x, weights, backend, nan_policy, blocks=True)
    with sample.working():
        edges = choose_edges(sample, layout, bins, extent)
        (values,) = checked_count(sample, edges)
        if density:
            values /= values.sum()
            for widths in np.ix_(*map(np.diff, edges)):
                values /= sample.backend.asarray(widths)
        else:
            values *= float(np.max(sample.weight_unit))
        return _result(layout, edges, values, "density" if density else "count")


def regressogram(
    x: Any,
    y: Any,
    bins: Any = "auto",
    extent: Any = None,
    weights: Any = None,
    *,
    backend: str = "auto",
    nan_policy: str = "raise",
) -> Histogram:
    """The weighted mean of `y` in each bin of `x`; NaN in an empty bin.

    Parameters
    ----------
    x : array or data frame of shape (n,) or (n, d)
    y : array of shape (n,)
    bins, extent, weights, backend, nan_policy
        As for `histogram`.

    Returns
    -------
    Histogram

    Examples
    --------
    >>> import gpukde
    >>> print(gpukde.regressogram([1.0, 2.0, 2.5, 7.0], [1, 2, 6, 5], bins=3).values)
    [ 3. nan  5.]
    """
    sample, layout = read_pairs(x, y, weights, backend, nan_policy)
    with sample.working(), naming_y():
        edges = choose_edges(sample, layout, bins, extent)
        sums = checked_count(sample, edges)
        return _result(layout, edges, sums[1] / sums[0], "mean")


def _result(layout: Layout, edges: Sequence[Host], values: Array, statistic: str) -> Histogram:
    delivered = tuple(map(layout.deliver, edges))
    return Histogram(delivered, layout.deliver(values), statistic, layout.names, layout.y_name)
