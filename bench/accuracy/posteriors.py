"""The contours of corner plots of known posteriors: `python -m bench.accuracy.posteriors`.

It needs getdist. Both libraries have their defaults, and are told the same bounds.
"""

import argparse
import contextlib
import logging
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.path import Path
from scipy import stats

import gpukde

from .truths import MORE_SPACE, SPACE, Array, Truth, chained, cloud, mixed

MASSES = 0.68, 0.95
CHECKS = 200_000  # fresh draws, which know a mass to 0.001
POSITIVE = (0, None)
POSTERIORS = {  # with their bounds
    "normal": (SPACE["normal 2-D"], {}),
    "ridge 0.99": (SPACE["ridge 0.99"], {}),
    "banana": (SPACE["banana"], {}),
    "funnel": (SPACE["funnel"], {}),
    "student 3": (SPACE["student 2-D"], {}),
    "two modes": (mixed((0.7, cloud([0, 0], 1, 0.5)), (0.3, cloud([4, -1], 0.5, -0.6))), {}),
    "ring": (SPACE["ring"], {}),
    "against two bounds": (SPACE["corner"], {0: POSITIVE, 1: POSITIVE}),
    "variance and mean": (
        chained(stats.invgamma(4), lambda variance: stats.norm(0, abs(variance) ** 0.5)),
        {0: POSITIVE},
    ),
    "share and rate": (
        chained(stats.beta(1, 4), lambda share: stats.gamma(4, scale=1 + 3 * abs(share))),
        {0: (0, 1), 1: POSITIVE},
    ),
    "fan": (MORE_SPACE["fan"], {0: POSITIVE, 1: POSITIVE}),
}


def ours(x: Array, bounds: dict) -> list[Path]:
    """The filled bands as drawn, from the outside in."""
    return (
        gpukde.corner(x, MASSES, figure=Figure(), bounds=bounds).axes[1].collections[0].get_paths()
    )


def getdist(x: Array, bounds: dict) -> list[Path]:
    from getdist import MCSamples

    ranges = {"ab"[j]: ends for j, ends in bounds.items()}
    with contextlib.redirect_stdout(None):
        plane = MCSamples(samples=x, names=["a", "b"], ranges=ranges).get2DDensity("a", "b")
    levels = [*plane.getContourLevels(MASSES[::-1]), 2 * plane.P.max()]
    return Figure().subplots().contourf(plane.x, plane.y, plane.P, levels).get_paths()


def measure(band: Path, checks: Array) -> tuple[float, float]:
    """Its share of the checks, and its area. Holes run the other way round."""
    inside, area = np.zeros(len(checks), bool), 0.0
    for ring in np.split(band.vertices, np.flatnonzero(band.codes == Path.MOVETO)[1:]):
        near = ((checks >= ring.min(axis=0)) & (checks <= ring.max(axis=0))).all(axis=1)
        inside[near] ^= Path(ring).contains_points(checks[near])
        area += (ring[:-1, 0] @ ring[1:, 1] - ring[1:, 0] @ ring[:-1, 1]) / 2
    return inside.mean(), abs(area)


def errors(truth: Truth, bounds: dict, draw: Callable, rows: int, seeds: int) -> Array:
    """`(2, seeds, masses)`: in the mass held, and in the area as a share of the true one."""
    checks = truth.draw(CHECKS, np.random.default_rng(1000))
    spaces = np.sort(1 / truth.pdf(checks)).cumsum() / CHECKS  # an area is the mean of 1 / f
    areas = spaces[(np.array(MASSES) * CHECKS).astype(int)]
    found = np.array(
        [
            [measure(band, checks) for band in draw(truth.draw(rows, rng), bounds)[::-1]]
            for rng in map(np.random.default_rng, range(seeds))
        ]
    ).cumsum(axis=1)
    return abs(np.array([found[..., 0] - MASSES, found[..., 1] / areas - 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 300_000])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.disable()
    for rows in options.rows:
        print(f"\n| {rows:,} draws | Mass, worst | GetDist's | Area, mean | GetDist's |")
        print("|---" * 5 + "|")
        for name, posterior in POSTERIORS.items():
            both = [errors(*posterior, draw, rows, options.seeds) for draw in (ours, getdist)]
            cells = [f"{e[0].max():.3f}" for e in both] + [f"{e[1].mean():.1%}" for e in both]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
