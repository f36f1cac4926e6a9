"""The densities of a corner plot, without the drawing, which is matplotlib's in both libraries."""

import contextlib
import itertools

import numpy as np

from gpukde._inputs.options import Options
from gpukde._marginals import Marginals

from ..harness import Contest, case, normal

MASSES = 0.68, 0.95


def ours(draws):
    sheets = Marginals(draws, None, Options()).sheets([False] * draws.shape[1])
    return [sheet.levels(MASSES) for columns, sheet in sheets.items() if len(columns) == 2]


def getdist(draws):
    from getdist import MCSamples

    names = [f"p{j}" for j in range(draws.shape[1])]
    with contextlib.redirect_stdout(None):
        samples = MCSamples(samples=draws, names=names)
    for name in names:
        samples.get1DDensity(name)
    pairs = itertools.combinations(names, 2)
    return [samples.get2DDensity(*pair).getContourLevels(MASSES) for pair in pairs]


@case("corner-normal", False)
@case("corner-curved", True)
def corner(curved):
    """Ten correlated parameters. If `curved`, two are skewed and one bends round another."""
    draws = normal(1e6, 10) @ (np.eye(10) + 0.25 * normal(10, 10, seed=1))
    if curved:
        draws[:, :2] = np.exp(draws[:, :2] / 2)
        draws[:, 2] += 0.3 * draws[:, 3] ** 2
    return Contest(lambda: ours(draws), {"GetDist": lambda: getdist(draws)}, 5, data=draws)
