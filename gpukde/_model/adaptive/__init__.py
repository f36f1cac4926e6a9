"""The adaptive estimate: kernels whose width and shape follow the data.

    condense     the only passes over the rows: a table of bounded size, on the host
    column       what each column's ties mean: rounding, point masses or copies
    mirror       images of the rows next to a declared bound
    warp         a map of each axis that takes out skew, heavy tails, poles and edges
    guide        a mixture of normals in the warped space, grown by EM on `cells`
    normality    a quick test that spares the search where one normal will do
    search       the warps (proposed by `warp_search`) and the guide, chosen together
    smoothing    the width of the kernels that each normal puts on its rows
    finish       the components, from the search's result or from plain kernels if those do better
    pool         what a stream keeps, in place of `condense`
    form         the result and its formula, which is all that a reader needs

Everything after `condense` is NumPy on the host, so every back end makes the same choices.
"""

from collections.abc import Iterator

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Rows

from ..._inputs.pieces import MOST_GATHERED
from ..._inputs.sample import Sample
from ..support import Support
from .condense import condense, most_rows
from .finish import fit, one_normal
from .form import Adaptive

__all__ = ["Adaptive", "adapt"]


def adapt(sample: Sample, support: Support | None, adjust: float = 1.0) -> list[Adaptive]:
    """The estimate of each member. None may have a constant column."""
    forms = []
    for some in in_steps(list(_portions(sample))):
        part = sample.take(some)
        if part.members == 1 and part.counts[0] > most_rows(part.d):
            forms.append(fit(condense(part, support), adjust))
            continue
        rows, squares = _on_host(part), part.squares and _on_host(part.squares)
        for m in in_steps(range(part.members)):
            member = Sample(rows.take(slice(m, m + 1)), "numpy")
            member.squares = squares and Sample(squares.take(slice(m, m + 1)), "numpy")
            form = _shortcut(member) if support is None and adjust == 1 else None
            forms.append(form or fit(condense(member, support), adjust))
    return forms


def _portions(sample: Sample) -> Iterator[slice]:
    """Each large member, and runs of small ones that can come to the host together."""
    first, held, most = 0, 0, most_rows(sample.d)
    for m, count in enumerate(sample.counts.tolist()):
        count = MOST_GATHERED + 1 if count > most else count
        if held and held + count > MOST_GATHERED:
            yield slice(first, m)
            first, held = m, 0
        held += count
    yield slice(first, sample.members)


def _on_host(sample: Sample) -> Rows:
    sample.check()
    rows = sample.nearby().rows.packed()
    if not isinstance(rows.columns[0], np.ndarray):  # all the columns in one transfer
        rows = rows._replace(columns=tuple(sample.backend.to_host(sample.xp.stack(rows.columns))))
    return rows.each_array(sample.backend.to_host)


def _shortcut(member: Sample) -> Adaptive | None:
    """What `fit` tries first. A line with no weights and no ties needs no table for it."""
    rows = member.rows
    if member.d > 1 or rows.weights is not None:
        return None
    values = np.sort(rows.columns[0][rows.first[0] : rows.last[0]]).astype(float, copy=False)
    if (values[1:] == values[:-1]).any():
        return None
    return one_normal(values, np.full(len(values), 1 / len(values)), len(values))
