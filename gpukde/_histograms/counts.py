"""The pass over the rows."""

from collections.abc import Sequence

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.sample import ORDINARY_WEIGHT, Sample


def count(
    sample: Sample, edges: Sequence[Host], columns: Sequence[int] | None = None
) -> tuple[Array, bool]:
    """The back end's `count` of these columns, and whether the rows were beyond suspicion."""

    def of_block(block: Sample) -> tuple[Array, Host]:
        rows = block.rows
        if columns is not None:
            rows = rows._replace(columns=tuple(rows.columns[j] for j in columns))
        values, tally = block.backend.count(rows, edges)
        return values, np.concatenate(tally)

    values, (weight, bad) = sample.reduce(of_block, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return values, not bad and ORDINARY_WEIGHT[0] < weight < ORDINARY_WEIGHT[1]
