"""Every variant of every kernel: those launched by one call of each kind.

The compile tests take their signatures from here, and the `backend` fixture fails any test that
launches one that is missing, so the two cannot drift apart.
"""

import dataclasses
import itertools
from functools import cache

import numpy as np

from gpukde_kernels.interface import Lattice, Sums
from gpukde_kernels.rows import Rows

from . import card, simulation


@cache
def variants():
    """`(name, signature, most threads)` of each, in a fixed order."""
    saved = dataclasses.replace(card)
    card.dry, card.launches = True, []
    try:
        _call_everything(simulation().backend, simulation().module("tiles"))
        return list(dict.fromkeys(card.launches))
    finally:
        vars(card).update(vars(saved))


def _call_everything(backend, tiles):
    one = np.ones((1, 1))
    for d in range(1, 5):
        rows = Rows.of_counts(np.zeros((d, tiles.LEAST_ROWS)), [tiles.LEAST_ROWS])
        lattice = Lattice(np.zeros((1, d)), np.ones((1, d)))
        weighted = rows._replace(weights=rows.columns[0])
        for width, some in itertools.product(range(1, 17), (rows, weighted)):
            table = np.full((1, width), 1 / width)
            values, _ = backend.spread(some, lattice, (16,) * d, [table] * d, 0.1)
        backend.spread(rows, lattice, (16,) * d, [table] * d, 0, lattice.step)
        backend.gather(values, lattice, table, rows)
    backend.summarize(rows)
    backend.summarize(weighted)
    backend.count(rows, [np.arange(2.0)] * 4)
    backend.count(weighted, [np.arange(2.0)] * 4)
    backend.neighbors(backend.asarray(one)).nearest(backend.asarray(one), 1)
    backend.filter(values, 1, one[None], one)
    backend.box(values, 1, np.ones(1, int), one[0])
    sums = Sums(*map(backend.asarray, (np.zeros((1, 4)), [0], [0], [1])))
    backend.direct(rows, sums, np.ones((1, 4)))
