"""Choosing the warps and the guide together, by penalised likelihood on one set of cells."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpukde_kernels.rows import Host

from .cells import Cells, halve, numbered
from .column import Column
from .condense import Condensed
from .guide import MOST_CYCLES, Grower, Guide
from .normality import fitting_normal
from .warp import Warp
from .warp_search import Proposal, propose, straight

# The price of a parameter, in log-likelihood per log of the rows; BIC's is 0.5. On the scoreboard
# the guide's did better at 0.4 than at 0.3 or 0.5, and a warp's mattered little from 0.2 to 0.5.
GUIDE_PRICE, WARP_PRICE = 0.4, 0.35
# The log-likelihood by which a parameter flatters a fit; Akaike's is 1. A sharp end is fitted to a
# row or two. The warps' were chosen at 200 rows, on the scoreboard and Marron and Wand's mixtures.
GUIDE_OPTIMISM, BEND_OPTIMISM, END_OPTIMISM = 1.0, 0.5, 1.5
ATOM_WIDTH = 0.003  # in the warped space
MOST_BLUR = 0.1  # next to an edge, the slope is too steep to say how far a stretch reaches
MOST_PATTERNS = 8  # of point masses across the columns, that start as components
MOST_PATCHES = 256
FINE_GRID = 1024  # groups along each axis, below which a large table is a grid
OUTER = 0.03  # the share of the weight that counts as an end of the line
RACED, MOST_COMPONENTS = 6, 32  # components: with which warps are compared, and in the end
FAR_BEHIND = 5  # in components' prices; at 0, a comb of 200 rows lost a fifth of its accuracy
RACED_ROWS = 4096  # on which warps are compared, above three columns
MOST_MOMENTS = 1 << 22  # of all the cells together
MOST_MIXED_COLUMNS = 40  # for a guide of more than one component
MOST_REVISED = 8  # columns, for their warps to be tried one at a time


class Attempt(NamedTuple):
    choice: tuple[Proposal, ...]
    grower: Grower
    guide: Guide
    offset: float  # what the warps' slopes and parameters add to the guide's score

    @property
    def score(self) -> float:
        return self.guide.score + self.offset

    @property
    def warps(self) -> tuple[Warp, ...]:
        return tuple(proposal.warp for proposal in self.choice)


class Search:
    def __init__(self, rows: Condensed) -> None:
        self.rows, self.d = rows, len(rows.columns)
        self.log_size = math.log(max(rows.size, 500))  # or small samples overfit
        axes = zip(rows.columns, rows.period, np.stack([rows.low, rows.high], 1), strict=True)
        self.proposals = [
            [straight(column)] * 3
            if period
            else propose(column, rows.size, WARP_PRICE * self.log_size, bounds)
            for column, period, bounds in axes
        ]
        self._known: dict[tuple[int, Warp], tuple[Host, Host, float]] = {}
        self.settled = self.d == 1 and self._normal_once_warped()
        self._divide(RACED_ROWS)

    def _normal_once_warped(self) -> bool:
        """On a line, under the best warp; then the guide need not grow."""
        rows, (column,) = self.rows, self.rows.columns
        if rows.period.any() or column.atom.any():
            return False
        z = self.warped((self.proposals[0][0].warp,))[0][0]
        return fitting_normal(z, column.weights, rows.size) is not None

    def _divide(self, most_rows: int) -> None:
        """Put the rows in cells. Above three columns a cell is a row, and some may be skipped."""
        rows, d, patterns = self.rows, self.d, _patterns(self.rows)
        most_rows = min(most_rows, MOST_MOMENTS // (d + 1) ** 2)
        stride = -(-len(patterns) // most_rows) if 3 < d <= MOST_MIXED_COLUMNS else 1
        self.used = slice(None, None, stride)
        patterns = numbered(patterns[::stride])
        if d > MOST_MIXED_COLUMNS or self.settled:
            self.cell, self.start, self.patches = 0 * patterns, np.ones((1, 1)), None
            return
        root = math.sqrt(rows.size)
        most = int(
            {1: min(3 * root, 1024), 2: min(10 * root, 2048), 3: min(25 * root, 4096)}.get(d, 0)
        )
        z = self.warped(tuple(axis[1].warp for axis in self.proposals))[0][:, self.used]
        weights, block = rows.weights[self.used], np.arange(len(patterns))
        if len(patterns) > 16 * most > 0 and rows.cells.max() < FINE_GRID:  # in blocks, for speed
            side = max(int((len(patterns) / (4 * most)) ** (1 / d)), 2)
            keys = (*rows.cells // side, patterns)
            block = numbered(np.ravel_multi_index(keys, [key.max() + 1 for key in keys]))
            total = np.bincount(block, weights)
            z, weights = np.array([np.bincount(block, weights * axis) for axis in z]) / total, total
            patterns = np.bincount(block, patterns).astype(np.intp) // np.bincount(block)
        levels = halve(z, weights, most or MOST_PATCHES, patterns)
        cell = levels[-1] if most else block
        self.cell, one_row = cell[block], np.empty(cell.max() + 1, np.intp)
        one_row[cell] = np.arange(len(cell))
        self.start = patterns[one_row] == np.arange(patterns.max() + 1)[:, None]
        coarse = [level[one_row] for level in levels if level.max() < MOST_PATCHES]
        firsts = np.cumsum([0] + [level.max() + 1 for level in coarse])
        patch = (np.stack(coarse) + firsts[:-1, None]).T.ravel()
        self.patches = csr_array(
            (np.ones(len(patch)), patch, np.arange(0, len(patch) + 1, len(coarse)))
        ).T

    def best(self) -> Attempt:
        """Of the columns' best warps, those without edges and the plain ones; then of mixes."""
        choices = list(dict.fromkeys(zip(*self.proposals, strict=True)))
        best = self._begun(choices[0], self.start)
        if self.patches is None:
            return best
        best = self._grown(best, RACED, once=True)
        simple = len(best.guide.sums) == 1  # and no other warp suits one normal better
        if not simple:
            others = (self._begun(choice, self.start) for choice in choices[1:])
            best = self._raced([best, *(self._grown(one, RACED, once=True) for one in others)])
        winner = best
        if self.d == 1 and not simple and not self.rows.period.any():
            best = self._around_humps(best)
        for j, proposals in enumerate(
            self.proposals if 1 < self.d <= MOST_REVISED and not simple else []
        ):
            for proposal in dict.fromkeys(proposals):
                if proposal != winner.choice[j]:
                    choice = (*best.choice[:j], proposal, *best.choice[j + 1 :])
                    other = self._begun(choice, best.guide.shares, 3, best.score)
                    best = other if other.score > best.score else best
        if self.used.step > 1:
            sums = best.guide.sums / best.grower.size
            self._divide(len(self.rows.weights))
            best = self._begun(best.choice, self.start, 0)
            best = best._replace(guide=best.grower.settle(sums * best.grower.size))
        if best is not winner or len(best.guide.sums) >= RACED:
            best = self._grown(best, MOST_COMPONENTS)
        return best._replace(guide=best.grower.pruned(best.guide))

    def _raced(self, attempts: list[Attempt]) -> Attempt:
        """The leader grows first. One that is far behind with as many components drops out."""
        best, *others = sorted(attempts, key=lambda attempt: -attempt.score)
        best = self._grown(best, RACED) if len(best.guide.sums) > 1 else best
        for other in others:
            count, behind = len(other.guide.sums), best.score - other.score
            if count > 1 and (
                count < len(best.guide.sums) or behind < FAR_BEHIND * best.grower.price
            ):
                other = self._grown(other, RACED)
            best = other if other.score > best.score else best
        return best

    def plainest(self) -> Attempt | None:
        """One normal on the plain warps, where kernels alone could do better than the search."""
        if self.patches is None or self.d > 3 or len(self.start) > 1:
            return None
        return self._begun(tuple(axis[2] for axis in self.proposals), self.start)

    def foreseen(self, attempt: Attempt, fitted: float) -> float:
        """From a log-likelihood of the warped rows, the one to expect of as many new rows."""
        fitted += self.rows.size * self.warped(attempt.warps)[2]
        parameters = len(attempt.guide.sums) * (self.d + 1) * (self.d + 2) / 2
        warps = (cost * (END_OPTIMISM if w.boxy else BEND_OPTIMISM) for w, cost in attempt.choice)
        return fitted - GUIDE_OPTIMISM * parameters - sum(warps)

    def _around_humps(self, best: Attempt) -> Attempt:
        """On a line, try the warp that suits what is left without the humps in the middle."""
        (column,), rows, shares = self.rows.columns, self.rows, best.guide.shares
        weights = best.grower.cells.weights
        order = np.argsort(best.grower.cells.centres[:, 0])
        level = (weights[order].cumsum() - weights[order] / 2) / rows.size
        low, high = (order[outer] for outer in (level < OUTER, level > 1 - OUTER))
        at_ends = [shares[:, end] @ weights[end] / (OUTER * rows.size) for end in (low, high)]
        hump = (np.maximum(*at_ends) < 0.4) | (shares[:, self.cell] @ column.atom > 0.5)
        rest = shares[~hump].sum(axis=0)
        left = column.weights * (rest[self.cell] + 1e-3)
        if not hump.any() or left.sum() < 0.2:
            return best
        price, bounds = WARP_PRICE * self.log_size, np.append(rows.low, rows.high)
        choice = propose(
            column._replace(weights=left / left.sum()), rows.size * left.sum(), price, bounds
        )
        other = self._begun((choice[0],), np.vstack([rest, shares[hump]]))
        return other if other.score > best.score else best

    def _begun(
        self,
        choice: tuple[Proposal, ...],
        shares: Host,
        cycles: int = MOST_CYCLES,
        aim: float = -math.inf,
    ) -> Attempt:
        rows, used, warps = self.rows, self.used, tuple(warp for warp, _ in choice)
        z, blur, log_slope = self.warped(warps)
        cells = Cells.of(
            z[:, used], blur[:, used], rows.weights[used], rows.squares[used], self.cell
        )
        if rows.period.any():
            cells = cells.repeated(self.shifts(warps))
        grower = Grower(cells, GUIDE_PRICE * self.log_size)
        offset = grower.size * log_slope - WARP_PRICE * self.log_size * sum(c for _, c in choice)
        return Attempt(choice, grower, grower.begin(shares, cycles, aim - offset), offset)

    def _grown(self, attempt: Attempt, most: int, once: bool = False) -> Attempt:
        assert self.patches is not None
        guide = attempt.grower.grow(attempt.guide, self.patches, most, once)
        return attempt._replace(guide=guide)

    def warped(self, warps: tuple[Warp, ...]) -> tuple[Host, Host, float]:
        """The rows' `(d, rows)` positions and variances, and their mean log slope."""
        rows = self.rows
        for j, warp in enumerate(warps):
            if (j, warp) not in self._known:
                z, blur, slope = _warped(rows.columns[j], warp, rows.low[j], rows.high[j])
                z, blur = rows.at_rows(j, z, blur)
                if rows.variances is not None:
                    steep = np.exp(2 * warp.forward(rows.columns[j].values)[1])[rows.cells[j]]
                    blur = np.maximum(blur, np.fmin(steep * rows.variances[j], MOST_BLUR))
                self._known[j, warp] = z, blur, slope
        places, blurs, slopes = zip(*(self._known[key] for key in enumerate(warps)), strict=True)
        return np.array(places), np.array(blurs), sum(slopes)

    def shifts(self, warps: tuple[Warp, ...]) -> Host:
        """To a row's nearest images. With many periodic axes, it crosses one seam at a time."""
        turn = self.rows.period / [warp.scale for warp in warps]
        if np.count_nonzero(turn) > 2:
            single = np.diag(turn)[turn > 0]
            return np.concatenate([0 * single[:1], single, -single])
        return np.array(list(itertools.product(*([0, -t, t] if t else [0.0] for t in turn))))


def _warped(column: Column, warp: Warp, low: float, high: float) -> tuple[Host, Host, float]:
    """Each value's mean and variance in the warped space, and the column's mean log slope."""
    nodes, atom = np.ascontiguousarray(column.nodes().T), column.atom
    z, log_slope = warp.forward(nodes)
    steps = np.exp(log_slope) * ((column.end - column.start) / len(nodes))
    blur = np.minimum(steps**2 / 12, MOST_BLUR)
    if len(nodes) > 1:
        z, log_slope, blur = z.mean(axis=0), log_slope.mean(axis=0), z.var(axis=0) + blur.mean(0)
    z, log_slope, blur = z.ravel(), log_slope.ravel(), blur.ravel()
    if column.heaps.any():
        steps = np.exp(log_slope) * column.heaps
        blur = np.maximum(blur, np.minimum(steps**2 / 12, MOST_BLUR))
    blur[atom] = ATOM_WIDTH**2
    z[atom] += 3 * ATOM_WIDTH * (1.0 * (column.values[atom] <= low) - (column.values[atom] >= high))
    return z, blur, float(column.weights[~atom] @ log_slope[~atom])


def _patterns(rows: Condensed) -> Host:
    """A number per row, shared by the rows that sit on the same point masses."""
    if not any(column.atom.any() for column in rows.columns):
        return np.zeros(len(rows.weights), np.intp)
    codes = [rows.atom_of_rows(j) for j in range(len(rows.columns))]
    pattern = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    rank = np.argsort(np.argsort(-np.bincount(pattern, rows.weights), kind="stable"))
    return np.minimum(rank, MOST_PATTERNS)[pattern]
