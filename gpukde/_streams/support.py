"""A stream's bounds and periods. Where a period is reported is known only once it is read."""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Rows

from .._inputs.layout import Layout
from .._inputs.options import Options
from .._inputs.sample import Sample
from .._model.support import Support


def from_zero(options: Options, sample: Sample, layout: Layout) -> Support | None:
    """With every period starting at 0."""
    support = Support.read(options, sample, layout)
    return support and support.starting_at(0.0)


def described(support: Support | None) -> Any:
    return support and [(low, high, bool(p)) for low, high, p in np.array(support).T.tolist()]


def row_within(support: Support | None, d: int, backend: str) -> Sample:
    row = np.zeros((1, d))
    row = row if support is None else row.clip(support.low, support.high)
    return Sample(Rows.of_counts(row.T, [1]), backend)
