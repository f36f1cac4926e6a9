"""The nearest-neighbour density."""

import math
from typing import Any

import numpy as np

from .._inputs.single import present_rows, read_flat_points, read_single
from .windows import Neighbors, check_k


def knn_density(
    x: Any, points: Any, k: int, *, backend: str = "auto", nan_policy: str = "raise"
) -> Any:
    """``k / (n V)``, where `V` is the volume of the ball that reaches the `k`-th nearest sample.

    That is ``k / (2 n d_k)`` in one dimension. It is infinite where `k` or more samples lie on the
    point itself, and does not integrate to 1. The columns should be on comparable scales.

    Parameters
    ----------
    x : array or data frame of shape (n,) or (n, d)
    points : array of shape (m,) or (m, d)
        A NaN point gives NaN.
    k : int
        From 1 to `n`.
    backend, nan_policy
        As for `KDE`.

    Returns
    -------
    array of shape (m,)

    Examples
    --------
    >>> import gpukde
    >>> print(gpukde.knn_density([1.0, 2.0, 2.5, 7.0], [2.0, 4.5], k=2))
    [0.5 0.1]
    """
    sample, layout = read_single(x, None, backend, nan_policy)
    with sample.working():
        xp, d, columns = sample.xp, sample.d, present_rows(sample, copy=False)[0]
        k = check_k(k, len(columns[0]))
        queries, shape = read_flat_points(points, layout, d, sample.backend)
        radius = xp.where(xp.isnan(xp.stack(queries)).any(axis=0), np.nan, np.inf)
        for window in Neighbors(columns, sample.backend_name).windows(queries, k):
            radius[window.place] = window.radius(xp, k)[:, 0]
        log_ball = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
        logs = math.log(k / len(columns[0])) - log_ball - d * xp.log(radius)
        return layout.deliver(xp.exp(logs).reshape(shape))
