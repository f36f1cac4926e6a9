"""A stream's bounds and periods. Where a period is reported is known only once it is read."""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Rows

from .._inputs.layout import Layout
from .._inputs.options import Options
from .._inputs.sample import Sample, Window
from .._model.support import Support


def from_zero(options: Options, sample: Sample, layout: Layout) -> Support | None:
    """With every period starting at 0."""
    if (support := Support.read(options, sample, layout)) is None:
        return None
    start = np.where(support.periodic, support.low, 0)
    return support._replace(low=support.low - start, high=support.high - start)


def reported(support: Support, ends: Window) -> Support:
    """With a period centred on 0 if the rows were, as near as float32 allows."""
    half = np.where(support.periodic, support.high / 2, 0)
    within = np.maximum(-ends[0], ends[1])[0] <= half * (1 + float(np.finfo(np.float32).eps))
    shift = np.where((ends[0][0] < 0) & within, half, 0)
    return support._replace(low=support.low - shift, high=support.high - shift)


def described(support: Support | None) -> Any:
    return support and [(low, high, bool(p)) for low, high, p in np.array(support).T.tolist()]


def row_within(support: Support | None, d: int, backend: str) -> Sample:
    row = np.zeros((1, d))
    row = row if support is None else row.clip(support.low, support.high)
    return Sample(Rows.of_counts(row.T, [1]), backend)
