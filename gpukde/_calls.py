"""The one-call functions."""

from dataclasses import replace
from typing import Any

from ._fit import Fit
from ._inputs.options import Options
from ._marginals import Marginals
from ._results.grid import Grid


def density(
    x: Any,
    size: Any = None,
    extent: Any = None,
    *,
    confidence: float | None = None,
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
) -> Grid:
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
    confidence : float, optional
        Such as 0.95: adds `lower` and `upper`, a pointwise band for the true density.

    The other options are those of `KDE`.

    Examples
    --------
    >>> import gpukde
    >>> grid = gpukde.density([0.0, 1.0], size=3, extent=(0, 1), bandwidth=0.5)
    >>> grid.axes[0], grid.values.round(2)
    (array([0. , 0.5, 1. ]), array([0.45, 0.48, 0.45]))
    """
    fit = Fit(x, Options.among(locals()), blocks=True)
    with fit.working():
        fit.check()
        return fit.grid(size, extent, confidence)


def mode(
    x: Any,
    *,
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
) -> Any:
    """The highest point of the density: a float, or shape ``(..., d)``.

    With the Gaussian kernel in one to three dimensions, the density there is within ``2 * tol`` of
    the highest. Otherwise the point is the best of many ascents. The options are those of `KDE`.

    Examples
    --------
    >>> import gpukde
    >>> print(f"{gpukde.mode([1.0, 2.0, 2.0, 3.0, 40.0], bandwidth=1):.2f}")
    2.00
    """
    fit = Fit(x, Options.among(locals()), blocks=True)
    with fit.working():
        return fit.mode()


def marginals(
    draws: Any,
    size: Any = None,
    extent: Any = None,
    *,
    weights: Any = None,
    counts: Any = None,
    bandwidth: Any = "auto",
    covariance: Any = None,
    adjust: float = 1.0,
    kernel: str = "gaussian",
    bounds: Any = None,
    period: Any = None,
    tol: float = 1e-3,
    method: str = "auto",
    binning: str = "auto",
    backend: str = "auto",
    nan_policy: str = "raise",
    progress: bool = True,
) -> Grid:
    """A 1-D density for each column of `draws`, of shape ``(n, p)``, as a batch of `p`.

    `size`, `extent`, `bounds` and `period` are those of one axis, and hold for every column. The
    last three may instead be dicts by column name, for some of the columns. `bandwidth` may give a
    number per column. The other options are those of `KDE`.

    Examples
    --------
    >>> import gpukde, numpy as np
    >>> draws = np.random.default_rng(0).normal(size=(1000, 20))
    >>> gpukde.marginals(draws, size=128).values.shape
    (20, 128)
    """
    return Marginals(draws, extent, Options.among(locals())).of_columns(size)


def bandwidth(
    x: Any,
    rule: str = "auto",
    *,
    weights: Any = None,
    counts: Any = None,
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
) -> Any:
    """The bandwidth that a rule chooses: a float, or shape ``(..., d)``.

    Parameters
    ----------
    x : array or data frame of shape (n,), (n, d) or (..., n, d)
    rule : str
        "fixed", which is also what "auto" means here, follows the data, and survives outliers,
        rounding and tiny samples. "scott" and "silverman" are rules of thumb. "sj" (Sheather-Jones)
        and "isj" (Botev) are for one dimension. "lscv" and "mlcv" cross-validate the squared error
        and the likelihood.

    The other options are those of `KDE`; `weights`, `groups` and `period` matter most.

    Examples
    --------
    >>> import gpukde
    >>> print(f"{gpukde.bandwidth([1.0, 2.0, 4.0, 8.0], 'scott'):.3f}")
    2.346
    """
    if not isinstance(rule, str):
        raise TypeError(f"rule must be the name of a rule, not {rule!r}")
    options = Options.among({**locals(), "bandwidth": rule})
    fit = Fit(x, replace(options, bandwidth="fixed") if options.adaptive else options, blocks=True)
    with fit.working():
        fit.check()
        return fit.layout.widths(fit.bandwidth)
