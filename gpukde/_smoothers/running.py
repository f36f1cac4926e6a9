"""Local fits with a compact kernel in one dimension, from running sums."""

import numpy as np

from gpukde_kernels.rows import Array

from .._inputs.sample import Sample
from .._model.tables import tabulate
from .._readers.points.line import Line
from .lines import fit_from_sums, powers
from .pairs import Pairs, as_rows
from .window import FixedWindow

NANOSECONDS = 300  # per row or point


def fit_running(window: FixedWindow, pairs: Pairs, u: Array) -> Array:
    """NaN where the running sums' rounding could break the promise."""
    xp, kernel = window.backend.xp, window.kernel
    plain, piece = kernel.table(window.tol)
    unit, degree = piece * kernel.width(window.bandwidth), len(plain) - 1
    order = xp.argsort(u)  # which keeps the look-ups in cache
    u, member = u[order], xp.zeros(len(u), np.int64)

    def summed(weights: Array | None, power: int) -> tuple[Array, float]:
        def term(v: Array) -> Array:
            return kernel.heights(np, 0.0, v * piece, 1.0) * (-v * piece * kernel.scale) ** power

        table = tabulate(term, plain.shape[1], degree + power)
        sample = Sample(as_rows(pairs.columns, weights), window.backend_name)
        line, whole = Line(sample, table, unit), float(sample.summary().weight[0])
        return line.mean(u, member) * whole, line.rounding * whole * float(abs(table).max())

    lift = 2 * window.largest  # weights must be positive
    raised = pairs.products + lift * (1.0 if pairs.weights is None else pairs.weights)
    by_weight, by_y = powers(1, window.degree)
    sums, errors = zip(*(summed(pairs.weights, power) for (power,) in by_weight), strict=True)
    products = [summed(raised, power)[0] - lift * sums[power] for (power,) in by_y]
    result = xp.empty((2, len(u)))
    result[:, order] = fit_from_sums(
        xp, xp.stack([*sums, *products]), 5 * max(errors), 1, window.largest, window.allowed
    )
    return result
