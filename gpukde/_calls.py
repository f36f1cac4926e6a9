"""The one-call functions."""

from typing import Any

from ._fit import Fit
from ._inputs.options import Options, refuse
from ._inputs.read import Marginals
from ._results.grid import Grid


def density(x: Any, size: Any = None, extent: Any = None, **options: Any) -> Grid:
    """The density of samples on a grid, within `tol` times its highest value at every node.

    Parameters
    ----------
    x : array or data frame of shape (n,), (n, d) or (..., n, d)
        The samples, one per row. They are read in place.
    size : int or one per axis, optional
        The number of nodes. By default, about two per bandwidth.
    extent : (lo, hi) or one such pair per axis, optional
        Where to report. It only crops: samples outside it still count. By default it covers the
        samples, less any stragglers too far away for the size.
    **options
        As for `KDE`.

    Examples
    --------
    >>> import gpukde
    >>> grid = gpukde.density([0.0, 1.0], size=3, extent=(0, 1), bandwidth=0.5)
    >>> grid.axes[0], grid.values.round(2)
    (array([0. , 0.5, 1. ]), array([0.45, 0.48, 0.45]))
    """
    fit = Fit(x, Options(**options), blocks=True)
    with fit.working():
        fit.check()
        return fit.grid(size, extent)


def mode(x: Any, **options: Any) -> Any:
    """The highest point of the density: a float, or shape ``(..., d)``.

    With the Gaussian kernel in one to three dimensions, the density there is within ``2 * tol`` of
    the highest. Otherwise the point is the best of many ascents. The options are those of `KDE`.

    Examples
    --------
    >>> import gpukde
    >>> print(f"{gpukde.mode([1.0, 2.0, 2.0, 3.0, 40.0], bandwidth=1):.2f}")
    2.00
    """
    fit = Fit(x, Options(**options), blocks=True)
    with fit.working():
        return fit.mode()


def marginals(draws: Any, size: Any = None, extent: Any = None, **options: Any) -> Grid:
    """A 1-D density for each column of `draws`, of shape ``(n, p)``, as a batch of `p`.

    `size`, `extent`, `bounds` and `period` are those of one axis, and hold for every column.
    `bandwidth` may give a number per column. The other options are those of `KDE`.

    Examples
    --------
    >>> import gpukde, numpy as np
    >>> draws = np.random.default_rng(0).normal(size=(1000, 20))
    >>> gpukde.marginals(draws, size=128).values.shape
    (20, 128)
    """
    if options.get("groups") is not None:
        refuse("groups", "marginals, which are a batch")
    return density(Marginals(draws), size, extent, **options)


def bandwidth(x: Any, rule: str = "auto", **options: Any) -> Any:
    """The bandwidth that a rule chooses: a float, or shape ``(..., d)``.

    Parameters
    ----------
    x : array or data frame of shape (n,), (n, d) or (..., n, d)
    rule : str
        "auto" follows the data, and survives outliers, rounding and tiny samples. "scott" and
        "silverman" are rules of thumb. "sj" (Sheather-Jones) and "isj" (Botev) are for one
        dimension. "lscv" and "mlcv" cross-validate the squared error and the likelihood.
    **options
        As for `KDE`; `weights`, `groups` and `period` above all.

    Examples
    --------
    >>> import gpukde
    >>> print(f"{gpukde.bandwidth([1.0, 2.0, 4.0, 8.0], 'scott'):.3f}")
    2.346
    """
    if not isinstance(rule, str):
        raise TypeError(f"rule must be the name of a rule, not {rule!r}")
    fit = Fit(x, Options(bandwidth=rule, **options), blocks=True)
    with fit.working():
        fit.check()
        return fit.layout.per_axis(fit.bandwidth)
