"""Sums of a piecewise polynomial over 1-D samples, in logarithmic time per point.

The sum over a range of sorted samples follows from running sums of their powers. Each power is
taken about the first sample of a short cell: about a far origin, cancellation would eat the result.
"""

import math

import numpy as np

from gpukde_kernels.rows import Array, Host

from ..._inputs.sample import Sample


class Line:
    def __init__(self, sample: Sample, table: Host, unit: Host, precise: bool = False) -> None:
        """`unit` is the length of a piece of the table, per member.

        If `precise`, each running sum is kept as an exact part and a small rest, so that a range's
        rounding is in proportion to its own weight.
        """
        xp, move = sample.xp, sample.backend.asarray
        self._xp, self._table, self._unit = xp, table, move(unit)
        chunk = sample.whole()
        if chunk.weights is not None:
            chunk = chunk.keep(chunk.weights > 0)
        (x,), member, weights = chunk.columns, chunk.member, chunk.weights
        if sample.members == 1 and weights is None:
            x = xp.sort(x)
        else:
            order = xp.argsort(x)
            order = order[xp.argsort(member[order], kind="stable")]
            x, weights = x[order], None if weights is None else weights[order]
        counts = sample.backend.to_host(xp.bincount(member, minlength=sample.members))
        self._x, self._ends, self._longest = x, move(np.r_[0, counts.cumsum()]), int(counts.max())

        cell = xp.floor(x / (2 * self._unit[member]))  # a piece then meets two cells at most
        opens = xp.ones(len(x) + 1, bool)
        opens[1:-1] = (cell[1:] != cell[:-1]) | (member[1:] != member[:-1])
        self._cell, self._starts = xp.cumsum(opens[:-1]) - 1, xp.flatnonzero(opens)
        offset = (x - x[self._starts[self._cell]]) / self._unit[member]
        # Members of very unequal weight share these sums.
        term = (1.0 if weights is None else weights) / move(sample.summary().weight)[member]
        self._sums = xp.zeros((len(table), len(x) + 1))
        self._rests = xp.zeros_like(self._sums) if precise else None
        grain = 2.0 ** (sample.members.bit_length() + len(table) - 53)  # its multiples add exactly
        for power in range(len(table)):
            whole = term
            if self._rests is not None:
                whole = xp.rint(term / grain) * grain
                self._rests[power, 1:] = xp.cumsum(term - whole)
            self._sums[power, 1:] = xp.cumsum(whole)
            term = term * -offset
        self.rounding = 1e-15 * sample.members * 2.0 ** len(table) * math.sqrt(len(x))

    def errors(self, u: Array, member: Array) -> Array:
        """How far each `mean` may be off."""
        if self._rests is None:
            return self.rounding
        reach = self._unit[member] * (self._table.shape[1] / 2)
        weight = self._between(0, self._rank(u - reach, member), self._rank(u + reach, member))
        # A cell's first sample lies up to 3 pieces from an edge, and its others up to 2 from it.
        growth = float(np.polyval(abs(self._table).max(axis=1)[::-1], 5))
        return 1e-15 * growth * (weight + self.rounding * len(self._x))

    def _between(self, power: int, start: Array, stop: Array) -> Array:
        total = self._sums[power][stop] - self._sums[power][start]
        if self._rests is not None:
            total += self._rests[power][stop] - self._rests[power][start]
        return total

    def mean(self, u: Array, member: Array, beyond: float = 0.0) -> Array:
        """The weighted mean of the table at `u − x`, taken as `beyond` past its right end."""
        xp, unit, width = self._xp, self._unit[member], self._table.shape[1]
        start = self._rank(u - unit * (width / 2), member)
        result = beyond * self._between(0, self._ends[member], start)
        for piece in range(width):
            edge = u + unit * (piece + 1 - width / 2)
            stop = self._rank(edge, member)
            for _ in range(2):
                cell = self._cell[xp.minimum(start, len(self._x) - 1)]
                split = xp.clip(self._starts[cell + 1], start, stop)
                t = xp.where(split > start, (edge - self._x[self._starts[cell]]) / unit, 0.0)
                result = result + self._piece(piece, t, start, split)
                start = split
        return result

    def _piece(self, piece: int, t: Array, start: Array, stop: Array) -> Array:
        """Expand the polynomial about each cell's first sample, which lies at `t` in it."""
        coefficients, result = self._table[:, piece].tolist(), 0.0
        for power in range(len(coefficients)):
            taylor = 0.0
            for degree in range(len(coefficients) - 1, power - 1, -1):
                taylor = taylor * t + coefficients[degree] * math.comb(degree, power)
            result = result + taylor * self._between(power, start, stop)
        return result

    def _rank(self, u: Array, member: Array) -> Array:
        """The first of the member's rows that lies above `u`."""
        xp = self._xp
        if len(self._ends) == 2:
            return xp.searchsorted(self._x, u, side="right")
        rank, end = self._ends[member], self._ends[member + 1]
        for bit in reversed(range(self._longest.bit_length())):
            trial = xp.minimum(rank + (1 << bit), end)
            rank = xp.where(self._x[trial - 1] <= u, trial, rank)
        return rank
