"""The density of the columns that vary. No rule can choose a bandwidth for a constant one."""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Host

from .._inputs.options import intervals, per_axis
from .._inputs.read import read_sample
from .._kde import KDE
from .._model.rules.thumb import degenerate


def kde_of_varying(X: Host, weights: Host | None, options: dict[str, Any]) -> tuple[KDE, Host]:
    """Also returns which columns it has. Weights that are all whole numbers count rows."""
    options, d, varying = dict(options), X.shape[1], np.ones(X.shape[1], bool)
    if weights is not None:
        whole = ((weights % 1 == 0) & (weights >= 0)).all() and weights.any()
        options["counts" if whole and weights.shape == X.shape[:1] else "weights"] = weights
    width = options["bandwidth"] if options.get("covariance") is None else options["covariance"]
    if isinstance(width, str):
        with np.errstate(all="ignore"):
            varying = ~degenerate(read_sample(X, weights)[0])[0]
    if varying.all() or not varying.any():
        return KDE(X, **options), np.ones(d, bool)
    if options.get("bounds") is not None:
        options["bounds"] = np.transpose(intervals(options["bounds"], "bounds", d))[varying]
    if options.get("period") is not None:
        options["period"] = per_axis(options["period"], "period", d)[varying]
    return KDE(X[:, varying], **options), varying
