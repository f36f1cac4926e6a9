"""What the CUDA kernels execute per extra row or pair, counted on the simulated GPU.

Each public call runs at two sizes, and the difference leaves out what does not grow with the data.
The card has an RTX 4090's 99 KB of shared memory, and grids get the plan of 1e9 rows. Counts are of
PTX instructions, over all threads. They are not speeds: they do not show memory traffic, bank
conflicts, or lanes that wait for each other.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from simulated_gpu import simulation
from simulated_gpu.card import SLICE, card

import gpukde
from gpukde import _backends
from gpukde._inputs.sample import Sample
from gpukde._readers.grids import binned
from gpukde_kernels.rows import Rows

PLANNED_ROWS = 10**9
POINTS = 1536  # a thread each fills the card
MEASURES = ("instructions", "float64", "global_adds")


class Case(NamedTuple):
    call: Callable[[Any], object]
    d: int
    ceilings: tuple[float, float, float]  # of the `MEASURES`
    rows: int = 1 << 19  # in the smaller run
    pairs_per_row: int = 1


def normal(rows: int, d: int) -> Any:
    x = np.random.default_rng(rows).standard_normal((rows, d), np.float32)
    return _backends.load("cuda").asarray(x)


def summarize(x: Any) -> None:
    _backends.load("cuda").summarize(Rows.of_counts(x.T, [len(x)]))


def grid(size: int, bandwidth: float, x: Any) -> None:
    plan = binned._plan
    with (
        patch.object(binned, "_plan", lambda m, _, *rest: plan(m, np.r_[PLANNED_ROWS], *rest)),
        # That many rows would not be read first to find their range.
        patch.object(Sample, "summary", lambda sample: sample.known_summary),
    ):
        gpukde.density(x, size, (-6, 6), bandwidth=bandwidth)


def exact(x: Any) -> None:
    gpukde.KDE(x, bandwidth=0.1, method="exact").logpdf(normal(POINTS, x.shape[1]))


def neighbors(x: Any) -> None:
    gpukde.knn_density(x, normal(POINTS, x.shape[1]), 10)


CASES = {
    "summarize": Case(summarize, 1, (33, 2, 0.01)),
    "grid-1d": Case(partial(grid, 1024, 0.05), 1, (40, 1, 0.01)),
    "grid-2d-wide": Case(partial(grid, 512, 0.07), 2, (300, 2, 0.5)),
    "grid-2d-scott": Case(partial(grid, 512, 0.03), 2, (400, 2, 0.5)),
    "grid-2d-narrow": Case(partial(grid, 512, 0.015), 2, (500, 2, 1)),
    "grid-3d": Case(partial(grid, 128, 0.15), 3, (1500, 6, 4)),
    "exact-2d": Case(exact, 2, (20, 1, 0.01), 4096, POINTS),
    "neighbors-8d": Case(neighbors, 8, (50, 17, 0.01), 4096, POINTS),
}


def count(case: Case) -> dict[str, Any]:
    """The `MEASURES`, their ceilings, and the opcodes that are executed most."""
    backend, executed, adds, kernels = simulation().backend, Counter(), 0, []
    with patch.dict(_backends._loaded, cuda=backend), backend.xp.cuda.Device(SLICE):
        for sign, rows in ((-1, case.rows), (1, 2 * case.rows)):
            x = normal(rows, case.d)
            card.reset_counts()
            case.call(x)
            executed.update({key: sign * hits for key, hits in card.executed().items()})
            adds += sign * card.global_adds
            kernels.append(sorted(set(card.launches)))
    assert kernels[0] == kernels[1], f"the two sizes take different paths: {kernels}"
    extra = case.rows * case.pairs_per_row
    wide = sum(hits for (*_, is_float64), hits in executed.items() if is_float64)
    totals = executed.total(), wide, adds
    return {
        **{name: total / extra for name, total in zip(MEASURES, totals, strict=True)},
        "ceilings": dict(zip(MEASURES, case.ceilings, strict=True)),
        "kernels": kernels[0],
        "commonest": {
            f"{kernel} {opcode}": round(hits / extra, 2)
            for (kernel, opcode, _), hits in executed.most_common(16)
        },
    }
