"""Local fits with a compact kernel in one dimension, from running sums."""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.sample import Sample
from .._model.tables import tabulate
from .._readers.answers import Answers
from .._readers.points.line import Line
from .lines import lines_from_sums, powers, sure_outputs
from .pairs import Pairs, as_rows
from .window import FixedWindow

ROW_NANOSECONDS = 300  # per row or point


def fit_running(window: FixedWindow, pairs: Pairs, u: Array) -> Answers:
    """It leaves the points where the running sums' rounding could break the promise."""
    xp, kernel = window.backend.xp, window.kernel
    plain, piece = kernel.table(window.tol)
    unit, degree = piece * kernel.width(window.bandwidth), len(plain) - 1
    order = xp.argsort(u)  # which keeps the look-ups in cache
    u, member = u[order], xp.zeros(len(u), np.int64)

    def summed(weights: Array | None, power: int, times: int = 1) -> tuple[Array, float]:
        """Under the kernel, multiplied by itself to this many `times`; and the error."""

        def term(v: Host) -> Any:
            heights = kernel.heights(np, 0.0, v * piece, 1.0)
            return heights**times * (-v * piece * kernel.scale) ** power

        table = tabulate(term, plain.shape[1], times * degree + power)
        sample = Sample(as_rows(pairs.columns, weights), window.backend_name)
        line, whole = Line(sample, table, unit), float(sample.summary().weight[0])
        return line.mean(u, member) * whole, line.rounding * whole * float(abs(table).max())

    def moments(weights: Array | None, products: Array, times: int) -> tuple[list[Array], float]:
        lift = 2 * window.largest  # weights must be positive
        raised = products + lift * (1.0 if weights is None else weights)
        by_weight, by_y = powers(1, window.degree)
        sums, errors = zip(*(summed(weights, power, times) for (power,) in by_weight), strict=True)
        by_product = [summed(raised, power, times)[0] - lift * sums[power] for (power,) in by_y]
        return [*sums, *by_product], 5 * max(errors)

    (sums, error), noise = moments(pairs.weights, pairs.products, 1), None
    if pairs.squares:
        weights, products, squares = pairs.all_squares
        squared = moments(weights, products, 2)[0]
        near = squared if weights is pairs.weights else moments(pairs.weights, pairs.products, 2)[0]
        near = [*near[: 1 + window.degree], near[-1 - window.degree]]
        noise = xp.stack([*near, *squared, summed(squares, 0, 2)[0]])
    lines = lines_from_sums(xp, xp.stack(sums), 1)
    found = sure_outputs(xp, lines, noise, error, window.largest, window.allowed)
    result = Answers(*map(xp.empty_like, found))
    result.values[:, order], result.settled[order] = found
    return result
