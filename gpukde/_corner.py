"""A corner plot: every column of a posterior's draws, and every pair."""

from collections.abc import Sequence
from typing import Any

from ._inputs.options import Options, check_choice
from ._marginals import Marginals
from ._results.sheets import read_masses, which_logs

MOST_PLOTTED_COLUMNS = 30


def corner(
    draws: Any,
    masses: Sequence[float] = (0.68, 0.95),
    *,
    figure: Any = None,
    kind: str = "fill",
    log: Any = False,
    weights: Any = None,
    counts: Any = None,
    bandwidth: Any = "auto",
    adjust: float = 1.0,
    bounds: Any = None,
    period: Any = None,
    backend: str = "auto",
    nan_policy: str = "raise",
    progress: bool = True,
    **style: Any,
) -> Any:
    """Draw all 1-D and 2-D marginals of `draws` with matplotlib, and return the figure.

    Parameters
    ----------
    draws : array or data frame of shape (n, p), or xarray with chain and draw dimensions
    masses : sequence of floats
        A contour encloses each of these shares of a pair's density.
    figure : matplotlib figure or subfigure, optional
        An empty one, or that of an earlier call on the same columns, to draw over. Its `axes`
        run along the rows of the lower triangle.
    kind : {"fill", "line"}
    log : bool, or the names or places of some columns
        Gives these a logarithmic axis, along which densities are per decade.
    **style
        As for `Grid.plot`. A `label` goes into the figure's legend.

    The other options are those of `marginals`. Each panel is an estimate of its own.
    """
    marginals = Marginals(draws, None, Options.among(locals()))
    from ._results.triangle import Triangle  # which imports matplotlib

    check_choice("kind", kind, ("fill", "line"))
    read_masses(masses)
    if (p := marginals.p) > MOST_PLOTTED_COLUMNS:
        raise ValueError(
            f"{p} columns are too many for a corner plot; pick at most {MOST_PLOTTED_COLUMNS}"
        )
    logs = which_logs(log, marginals.names, p)
    logs = Triangle.logs_on(figure, marginals.names, logs)
    sheets = marginals.sheets(logs)
    return Triangle(figure, marginals.names, logs).draw(sheets, masses, kind, style)
