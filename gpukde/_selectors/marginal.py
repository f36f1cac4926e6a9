"""Solving a plug-in equation along every axis of every member, at whatever scale the detail lies.

Each line (an axis of a member) is binned over its range. That is the only pass, unless the
equation points below the cells, as it does beside a far outlier, a heavy tail or a tight cluster.
Then the stretch about the heaviest cell is binned afresh, as a sample of its own, and so on.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.numpy import NumpyBackend
from gpukde_kernels.rows import Host, Rows

from .._inputs.sample import Sample
from .._inputs.support import Support
from .._plan.lattices import portions
from .._plan.splines import spline_table
from .equations import Solution, Solver
from .spectra import Spectra
from .thumb import standard_deviation

CELLS_PER_ROOT_ROW = 24  # resolves all the Marron-Wand densities at the first pass
CELLS = 9, 14  # the least and most, as powers of 2
NOISE = 1e-5  # in a row's shares: far below the noise of sampling
MOST_STACKED = 1 << 24  # values: 134 MB
MOST_ZOOMS = 16
LEAST_CLUSTER = 8  # effective samples; fewer may lie close by chance
CUT_GAP, FADED = 1e-3, 0.25  # shares of a stretch
BULK = 0.9  # a stretch with this share of the weight stands for the whole sample


class Lines(NamedTuple):
    """A stretch of each line, in order of axis and then member."""

    axis: Host
    member: Host
    low: Host
    high: Host
    size: Host  # Kish's, of the rows in it
    cut: Host = None  # (lines, 2): the ends at which the stretch cuts through the rows

    def take(self, which: Host) -> "Lines":
        return Lines(*(None if part is None else part[which] for part in self))

    def columns(self, sample: Sample) -> Iterator[tuple[slice, Sample]]:
        """For each axis, its lines and their rows; or all the lines at once."""
        if sample.d > 3 and sample.xp is not np and sample.counts.sum() * sample.d <= MOST_STACKED:
            yield slice(None), self._stacked(sample.nearby())
            return
        ends = self.axis.searchsorted(np.arange(sample.d + 1)).tolist()
        for axis in range(sample.d):
            lines = slice(ends[axis], ends[axis + 1])
            if ends[axis + 1] - ends[axis] == sample.members:
                yield lines, sample.column(axis)
            elif ends[axis] < ends[axis + 1]:
                yield lines, sample.column(axis).take(self.member[lines])

    def _stacked(self, sample: Sample) -> Sample:
        """A copy with a member for each line, so that a GPU is awaited once and not per axis."""
        xp, chunk, ends = sample.xp, sample.whole(), sample.counts.cumsum()
        weights = None if chunk.weights is None else xp.tile(chunk.weights, sample.d)
        last = self.axis * ends[-1] + ends[self.member]
        first = last - sample.counts[self.member]
        return Sample(
            Rows((xp.concatenate(chunk.columns),), weights, first, last), sample.backend_name
        )


class Histograms(NamedTuple):
    spectra: Spectra
    origin: Host  # (lines,), like the rest
    step: Host
    weight: Host


def marginal_bandwidths(
    solve: Solver, sample: Sample, support: Support | None
) -> tuple[Host, Host]:
    """Each axis's own 1-D bandwidth, and whether it is a root; `(members, d)` each."""
    size, d = sample.effective_size, sample.d
    powers = np.rint(np.log2(CELLS_PER_ROOT_ROW / d * np.sqrt(size)))
    powers = np.minimum(np.maximum(powers, CELLS[0]), CELLS[1])
    if sample.members == 1:
        bandwidth, found = _zoom_in(solve, sample, support, 1 << int(powers[0]))
    else:
        bandwidth, found = np.empty((len(size), d)), np.empty((len(size), d), bool)

        def solve_portion(members: Host) -> None:
            cells = 1 << int(powers[members[0]])
            bandwidth[members], found[members] = _zoom_in(
                solve, sample.take(members), support, cells
            )

        jobs = [
            members
            for power in map(int, np.unique(powers))
            for members in portions(
                np.flatnonzero(powers == power), 4 * d << power, NumpyBackend.costs
            )
        ]
        sample.each(solve_portion, jobs)
    if (heaped := np.isnan(bandwidth)).any():
        normal = standard_deviation(sample) * (0.75 * size[:, None]) ** -0.2
        bandwidth = np.where(heaped, normal, bandwidth)
    return bandwidth, found


def _zoom_in(
    solve: Solver, sample: Sample, support: Support | None, cells: int
) -> tuple[Host, Host]:
    summary = sample.summary
    axis, member = np.divmod(np.arange(sample.d * sample.members), sample.members)
    ends = summary.low.T.ravel(), summary.high.T.ravel()
    lines = Lines(axis, member, *ends, sample.effective_size[member])
    binned = _bin(sample, lines, support, cells)
    solution = solve(binned.spectra)
    bandwidth = (solution.bandwidth * binned.step).reshape(sample.d, -1)
    found = solution.found.reshape(sample.d, -1).copy()
    for _ in range(MOST_ZOOMS):
        if solution.resolved.all():
            break
        lines, coarse_step = _heaviest_stretches(sample, lines, binned, solution)
        if not len(coarse_step):
            break
        binned = _bin(sample, lines, support, cells)
        solution = solve(binned.spectra)
        finer = solution.bandwidth * binned.step
        bulk = binned.weight > BULK * summary.weight[lines.member]
        cluster = solution.resolved & (lines.size > LEAST_CLUSTER - 0.5) & (finer < 4 * coarse_step)
        better = ~solution.heaped & (bulk | cluster)
        where = lines.axis[better], lines.member[better]
        bandwidth[where], found[where] = finer[better], solution.found[better]
    return bandwidth.T, found.T


def _bin(sample: Sample, lines: Lines, support: Support | None, cells: int) -> Histograms:
    low, high, mirrored, wrapped = lines.low, lines.high, None, None
    if support is not None:
        low, high, mirrored, wrapped = _reach_edges(lines, support)
    step = (high / 2 - low / 2) / (cells / 2)
    masses = np.empty((len(step), cells + 1))
    for some, column in lines.columns(sample):
        # A spare node at each end catches the rows that rounding puts just outside.
        lattice = Lattice(low[some, None] - step[some, None], step[some, None])
        values = column.spread(lattice, (cells + 3,), [spline_table(2)], NOISE)[0]
        masses[some] = sample.backend.to_host(values)[:, 1:-1]
    weight, size = masses.sum(axis=1), lines.size
    masses /= np.maximum(weight, 1e-300)[:, None]
    if lines.cut is not None:
        masses, size = _taper(masses, lines, low, step)
    return Histograms(Spectra(masses, size, mirrored, wrapped), low, step, weight)


def _taper(masses: Host, lines: Lines, origin: Host, step: Host) -> tuple[Host, Host]:
    """Fade out the cut ends, whose jumps would pass for detail. Returns the masses and sizes."""
    nodes = origin[:, None] + step[:, None] * np.arange(masses.shape[1])
    along = (nodes - lines.low[:, None]) / (lines.high - lines.low)[:, None]
    inward = np.where(lines.cut.T[..., None], [along, 1 - along], 1).min(axis=0)
    factors = np.sin(np.pi / 2 * np.clip(inward / FADED, 0, 1)) ** 2 + 1e-9
    kept, squares = np.vecdot(masses, factors), np.vecdot(masses, factors**2)
    return masses * factors / kept[:, None], np.maximum(lines.size * kept**2 / squares, 1.5)


def _reach_edges(lines: Lines, support: Support) -> tuple[Host, Host, Host, Host]:
    """Stretches that end at a near bound or span a period, and which do the one or the other."""
    floor, ceiling, periodic = (part[lines.axis] for part in support)
    margin = (lines.high - lines.low) / 2
    low, high = np.maximum(lines.low - margin, floor), np.minimum(lines.high + margin, ceiling)
    mirrored = ~periodic & ((low == floor) | (high == ceiling))
    wrapped = periodic & (ceiling - floor < 4 * margin)
    high = np.where(wrapped, lines.low + (ceiling - floor), np.where(mirrored, high, lines.high))
    return np.where(mirrored, low, lines.low), high, mirrored, wrapped


def _heaviest_stretches(
    sample: Sample, lines: Lines, binned: Histograms, solution: Solution
) -> tuple[Lines, Host]:
    """Of the unresolved lines that have a sharp peak, and the cells that each had."""
    masses = binned.spectra.masses
    reach = max(32, masses.shape[1] // 64)
    # The tilt settles a draw between equal peaks, which rounding would otherwise do.
    peak = (masses * np.linspace(1, 1 + 1e-4, masses.shape[1])).argmax(axis=1)
    near = abs(np.arange(masses.shape[1]) - peak[:, None]) <= reach
    most, usual = masses.max(axis=1) * lines.size, (masses * near).sum(axis=1) * lines.size
    usual /= 2 * reach
    sharp = most > np.maximum(2 * usual, usual + 1.9 + 5 * np.sqrt(usual))  # and not by chance
    going = np.flatnonzero(sharp & ~solution.resolved)
    step = binned.step[going]
    centre, half = binned.origin[going] + peak[going] * step, (reach + 0.4137) * step
    lines = lines.take(going)._replace(low=centre - half, high=centre + half)
    for some, column in lines.columns(sample):
        inside = column.summarize((lines.low[some, None], lines.high[some, None]))
        lines.low[some], lines.high[some] = inside.low[:, 0], inside.high[:, 0]
        lines.size[some] = inside.weight**2 / inside.squared_weight
    # Only where rows come right up to the limit is there a jump.
    gaps = np.column_stack([lines.low - (centre - half), centre + half - lines.high])
    lines = lines._replace(cut=gaps < CUT_GAP * (lines.high - lines.low)[:, None])
    finest = masses.shape[1] * np.spacing(np.maximum(abs(lines.low), abs(lines.high)))
    varied = (lines.high - lines.low > finest) & (lines.size > 1.5)
    return lines.take(varied), step[varied]
