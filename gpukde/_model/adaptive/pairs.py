"""Tables for the pairs of a large sample's columns, fine enough for pictures.

Each column is read once, to give its rows the numbers of their groups. A pair then costs a count of
those numbers, and a fit to some thousands of cells.
"""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from ..._inputs.sample import Sample
from ..support import Support
from .condense import MOST_ROWS, Condensed, borders_of, condense, groups_of, in_draws

GROUPS = 256
MERGES = 4, 2, 1  # groups to a cell's side, of which the first that is fine enough is taken
# The effective number of filled cells, per cell along a side, which falls as a ridge gets thinner.
# On five known densities, contours' areas were up to 1.9% larger at 11 than from the usual table.
LEAST_CELLS = 22
GUESSES = 1 << 15  # even bins, in most of which all rows have the same group


class Coded(NamedTuple):
    """One column, with the group of each of its values and of each of its rows."""

    alone: Condensed
    group: Host
    codes: Array
    sample: Sample

    @classmethod
    def of(cls, sample: Sample, support: Support | None) -> "Coded | None":
        """Of a member in one dimension. None unless it is large, whole and not periodic."""
        summary, xp, move = sample.summary(), sample.xp, sample.backend.asarray
        if sample.sortable(MOST_ROWS[2]).all() or summary.bad.any():
            return None
        alone = condense(sample, support)
        if alone.period.any() or not (column := alone.columns[0]).rounded:
            return None
        low, high = summary.low.item(), summary.high.item()
        group = groups_of(column, GROUPS)
        borders, step = borders_of(column, group, (low, high))[1:-1], (high - low) / GUESSES
        first = borders.searchsorted(low + step * np.arange(GUESSES + 2), "right")
        guesses = move(np.where(np.diff(first), -1, first[:-1]).astype(np.int16))

        def code(x: Array) -> Array:
            codes = guesses[((x - low) / step).astype(np.int32).clip(0, GUESSES)]
            unsure = xp.flatnonzero(codes < 0)
            codes[unsure] = xp.searchsorted(move(borders), x[unsure], "right")
            return codes

        codes = [code(chunk.columns[0]) for chunk in sample.chunks(absent=True)]
        return cls(alone, group, xp.concatenate(codes), sample)

    def merged(self, count: int) -> Host:
        """The cell of each group, with `count` to a cell. A point mass stands alone."""
        atom = np.bincount(self.group, self.alone.columns[0].atom) > 0
        count = count if len(atom) > GROUPS // count else 1
        cut = (np.arange(1, len(atom)) % count == 0) | atom[1:] | atom[:-1]
        return np.append(0, cut.cumsum())


def paired(one: Coded, other: Coded) -> Condensed | None:
    """Of two columns of the same rows and weights. None for a ridge too thin for the cells."""
    both, sample = (one, other), one.sample
    rows = Rows.of_counts([one.codes, other.codes], sample.counts, sample.rows.packed().weights)
    edges = [np.arange(own.group[-1] + 2) - 0.5 for own in both]
    fine = sample.backend.to_host(sample.backend.count(rows, edges)[0][0])
    fine = fine / fine.sum()
    for count in MERGES:
        cells, shares = [own.merged(count) for own in both], fine
        for axis, cell in enumerate(cells):
            shares = np.add.reduceat(shares, np.flatnonzero(np.diff(cell, prepend=-1)), axis)
        if LEAST_CELLS * min(shares.shape) * np.vdot(shares, shares) <= 1:
            break
    else:
        return None
    columns, index = [own.alone.columns[0] for own in both], np.array(shares.nonzero())
    weights, draw = shares[tuple(index)], min(c.clumping for c in columns) / sample.effective_size()
    groups = [cell[own.group] for cell, own in zip(cells, both, strict=True)]
    sides = np.hstack([(own.alone.low, own.alone.high, own.alone.period) for own in both])
    return Condensed(columns, groups, index, *in_draws(weights, weights * draw), *sides)
