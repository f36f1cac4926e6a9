"""How often a 95% band covers a smooth, known density, in the bulk that holds 90% of its mass.

The width is given over that of the narrowest band of the same shape that would cover 95%.
"""

import argparse

import numpy as np

import gpukde

from . import truths

KNOWN = truths.LINE | truths.MORE_LINE | truths.SPACE | truths.MORE_SPACE
SMOOTH = """normal, gamma 3, lognormal 1, student 3, two humps, latency, beta 2 5, gumbel, logistic,
flat top, skewed pair, three humps, two gammas, normal 2-D, banana, funnel, student 2-D"""


def misses(truth: truths.Truth, rows: int, seed: int, weighted: bool, bandwidth: str) -> np.ndarray:
    """At nodes drawn from the bulk: the error over the band's half width, on the root scale."""
    rng = np.random.default_rng(seed)
    x, weights = truth.draw(rows, rng), None
    if weighted:  # as in importance sampling: rows on one side are rare, and heavy
        chance = np.where(x[:, 0] > np.median(x[:, 0]), 0.2, 1.0)
        kept = rng.random(rows) < chance
        x, weights = x[kept], rng.gamma(4, size=kept.sum()) / chance[kept]
    draws = truth.draw(2000, rng)
    extent = np.quantile(draws, [0.005, 0.995], axis=0).T
    size = 1024 if x.shape[1] == 1 else 96
    grid = gpukde.density(x, size, extent, weights=weights, bandwidth=bandwidth, confidence=0.95)
    draws = draws[truth.pdf(draws) > np.quantile(truth.pdf(draws), 0.1)]
    index = tuple(
        abs(axis - along[:, None]).argmin(1) for axis, along in zip(grid.axes, draws.T, strict=True)
    )
    nodes = np.transpose([axis[i] for axis, i in zip(grid.axes, index, strict=True)])
    root = grid.values[index] ** 0.5
    return abs(truth.pdf(nodes) ** 0.5 - root) / (grid.upper[index] ** 0.5 - root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", default=[name.strip() for name in SMOOTH.split(",")])
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 5000, 50_000])
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 20], help="the range")
    parser.add_argument("--bandwidth", default="auto")
    options = parser.parse_args()
    cases = [(rows, weighted) for weighted in (False, True) for rows in options.rows]
    heads = " | ".join(f"{rows:,}{' weighted' * weighted}" for rows, weighted in cases)
    print(f"| Covered (width) | {heads} |\n|{'---|' * (1 + len(cases))}")
    table = []
    for name in options.names:
        table.append([])
        for rows, weighted in cases:
            seeds = range(*options.seeds)
            found = np.concatenate(
                [misses(KNOWN[name], rows, seed, weighted, options.bandwidth) for seed in seeds]
            )
            table[-1].append(((found < 1).mean(), 1 / np.quantile(found, 0.95)))
        show(name, table[-1])
    show("mean", np.mean(table, axis=0))


def show(name: str, cells: list) -> None:
    print(f"| {name} | {' | '.join(f'{a:.0%} ({b:.2f})' for a, b in cells)} |", flush=True)


if __name__ == "__main__":
    main()
