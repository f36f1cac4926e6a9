"""The pass over the rows."""

from collections.abc import Sequence

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.checks import ORDINARY_WEIGHT
from .._inputs.sample import Sample


def count(sample: Sample, edges: Sequence[Host], columns: Sequence[int] | None = None) -> Array:
    """The back end's `count` of these columns, for rows that have been checked."""
    return _with_tally(sample, edges, columns)[0]


def checked_count(sample: Sample, edges: Sequence[Host]) -> Array:
    """One pass for ordinary rows. Others get a summary, which refuses them or rescales weights."""
    values, (weight, bad) = _with_tally(sample, edges, None)
    ordinary = ORDINARY_WEIGHT[0] < weight < ORDINARY_WEIGHT[1]
    if bad or not ordinary:
        sample.summary()
    return values if ordinary else count(sample, edges)


def _with_tally(
    sample: Sample, edges: Sequence[Host], columns: Sequence[int] | None
) -> tuple[Array, Host]:
    def of_block(block: Sample) -> tuple[Array, Host]:
        rows = block.rows
        if columns is not None:
            rows = rows._replace(columns=tuple(rows.columns[j] for j in columns))
        values, tally = block.backend.count(rows, edges)
        return values, np.concatenate(tally)

    return sample.reduce(of_block, lambda a, b: (a[0] + b[0], a[1] + b[1]))
