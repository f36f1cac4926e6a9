"""The worst sample that there is, found by linear programming, stays within the allowed error."""

import numpy as np
import pytest
from scipy.optimize import linprog

from gpukde._lattice.splines import binnings
from gpukde._model.tables import evaluate


def share(table, positions):
    return evaluate(table, positions) * (abs(positions) < table.shape[1] / 2)


def worst_error(binning, target):
    """Over all weights on a fine comb of places whose density nowhere exceeds 1."""
    c = binning.density
    steps = 4 * int(np.ceil(6 / c))
    places = np.arange(-int(9 * c * steps), int(9 * c * steps)) / steps
    nodes = np.arange(-int(9 * c) - 10, int(9 * c) + 10)
    if binning.passes == 1:
        read = share(binning.filter, target - nodes)
    else:
        read = share(binning.filter, nodes[:, None] - nodes + 0.0).T @ share(
            binning.table, target - nodes
        )
    error = share(binning.table, places[:, None] - nodes) @ read
    error = (error - np.exp(-0.5 * ((places - target) / c) ** 2)) / binning.error
    heights = np.exp(-0.5 * (np.arange(-9, 9, 0.25)[:, None] - places / c) ** 2)
    heights[heights < 1e-6] = 0
    return max(
        -linprog(
            sign * error, heights, np.ones(len(heights)), bounds=(0, 1), method="highs-ipm"
        ).fun
        for sign in (1, -1)
    )


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize("error", [1e-1, 1e-2, 1e-3, 2.5e-4, 1e-6, 2e-11])
def test_no_sample_breaks_the_bound(error, passes):
    options = binnings(error, passes)
    assert options
    for binning in options:
        assert max(worst_error(binning, target) for target in (0, 0.25, 0.5)) <= 0.96, binning
