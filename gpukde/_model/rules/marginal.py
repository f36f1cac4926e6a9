"""Solving a plug-in equation along every axis of every member, at whatever scale the detail lies.

Each line (an axis of a member) is binned over its range. That is the only pass, unless the
equation points below the cells, as it does beside a far outlier, a heavy tail or a tight cluster.
Then the stretch about the heaviest cell is binned afresh, as a sample of its own, and so on. Each
such round is a `Zoom`, and a `Chooser` takes the bandwidths from them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpukde_kernels.numpy import NumpyBackend
from gpukde_kernels.rows import Host

from ..._inputs.members import portions
from ..._inputs.sample import Sample
from ..support import Support
from ..zoom import Closer, Stretches, zoom
from .equations import Solution, Solver
from .spectra import Spectra
from .thumb import normal_reference

CELLS_PER_ROOT_ROW = 24  # resolves the densities of Marron and Wand (1992) at the first pass
CELL_POWERS = 9, 14  # the least and most, as powers of 2
SHARE_NOISE = 1e-5  # in a row's shares: far below the noise of sampling
MOST_ZOOMS = 16  # each gains 8 times or more, so these span float64's 15 digits
LEAST_CLUSTER = 8  # effective samples; fewer may lie close by chance
CUT_GAP, FADED_SHARE = (
    1e-3,
    0.25,
)  # of a stretch: rows this near its limit are cut; this much is faded
BULK = 0.9  # a stretch with this share of the weight stands for the whole sample


class Zoom(NamedTuple):
    """The histograms of some stretches, and what the equation makes of them."""

    line: Host
    ends: Host  # (lines, 2): the outermost rows, in cells
    step: Host  # (lines,), like the rest
    share: Host  # of the member's weight
    spectra: Spectra
    solution: Solution
    trusted: Host  # whether it knows better than the wider stretches before it


# Per line, a bandwidth and whether it is a root. The normal reference is given, to fall back on.
Chooser = Callable[[list[Zoom], Callable[[], Host]], tuple[Host, Host]]


def sharpest(zooms: list[Zoom], normal: Callable[[], Host]) -> tuple[Host, Host]:
    """The solution of each line's last trusted zoom."""
    bandwidth, found = np.empty(len(zooms[0].step)), np.empty(len(zooms[0].step), bool)
    for line, _, step, _, _, solution, trusted in zooms:
        bandwidth[line[trusted]] = (solution.bandwidth * step)[trusted]
        found[line[trusted]] = solution.found[trusted]
    heaped = np.isnan(bandwidth)
    return np.where(heaped, normal(), bandwidth) if heaped.any() else bandwidth, found


def marginal_bandwidths(
    solve: Solver, choose: Chooser, sample: Sample, support: Support | None, iqr: Host | None = None
) -> tuple[Host, Host]:
    """Each axis's own 1-D bandwidth, and whether it is a root; `(members, d)` each, like `iqr`."""
    size, d = sample.effective_size(), sample.d
    powers = np.rint(np.log2(CELLS_PER_ROOT_ROW / d * np.sqrt(size)))
    powers = np.minimum(np.maximum(powers, CELL_POWERS[0]), CELL_POWERS[1]).astype(np.int64)
    bandwidth, found = np.empty((len(size), d)), np.empty((len(size), d), bool)

    def solve_portion(members: Host | slice) -> None:
        part, ranges = sample.take(members), None if iqr is None else iqr[members].T.reshape(-1, 1)
        zooms = _zoom_in(solve, part, support, 1 << int(powers[members][0]), ranges)
        chosen = choose(zooms, lambda: normal_reference(part).T.ravel())
        bandwidth[members], found[members] = (values.reshape(d, -1).T for values in chosen)

    if sample.members == 1:
        solve_portion(slice(None))
        return bandwidth, found
    jobs = [
        members
        for power in np.unique(powers).tolist()
        for members in portions(np.flatnonzero(powers == power), 4 * d << power, NumpyBackend.costs)
    ]
    sample.each(solve_portion, jobs)
    return bandwidth, found


def _zoom_in(
    solve: Solver, sample: Sample, support: Support | None, cells: int, iqr: Host | None
) -> list[Zoom]:
    zooms: list[Zoom] = []

    def look(lines: Stretches) -> Closer | None:
        if zooms:
            finest = (cells + 1) * np.spacing(abs(lines.ends).max(axis=1))
            lines = lines.take((np.diff(lines.ends)[:, 0] > finest) & (lines.size > 1.5))
            if not len(lines.line):
                return None
        ends, origin, step, weight, spectra = _bin(sample, lines, support, cells, iqr)
        share = weight / sample.summary().weight[lines.line % sample.members]
        solution, trusted = solve(spectra), np.ones(len(step), bool)
        if zooms:
            coarse = zooms[-1].step[zooms[-1].line.searchsorted(lines.line)]
            cluster = solution.resolved & (lines.size > LEAST_CLUSTER - 0.5)
            cluster &= solution.bandwidth * step < 4 * coarse
            trusted = ~solution.heaped & (cluster | (share > BULK))
        zooms.append(Zoom(lines.line, ends, step, share, spectra, solution, trusted))
        if solution.resolved.all():
            return None
        sharp, window = _about_the_peak(spectra.masses * lines.size[:, None])
        going = sharp & ~solution.resolved
        return Closer(lines.line[going], (origin[:, None] + window * step[:, None])[going])

    zoom(sample, look, MOST_ZOOMS)
    return zooms


def _bin(
    sample: Sample, lines: Stretches, support: Support | None, cells: int, iqr: Host | None
) -> tuple[Host, Host, Host, Host, Spectra]:
    """The parts of a `Zoom` that the pass over the rows gives."""
    low, high = lines.ends.T
    mirrored = wrapped = np.zeros(len(low), bool)
    if support is not None:
        axis = lines.line // sample.members
        low, high, mirrored, wrapped = _reach_edges(low, high, *(part[axis] for part in support))
    step = (high / 2 - low / 2) / (cells / 2)
    # A spare node at each end catches the rows that rounding puts just outside.
    first = (low - step)[:, None]
    masses = lines.histograms(sample, first, step[:, None], cells + 3, 2, SHARE_NOISE)[:, 1:-1]
    weight, size = masses.sum(axis=1), lines.size
    masses = masses / np.maximum(weight, 1e-300)[:, None]
    ends = (lines.ends - low[:, None]) / step[:, None]
    # Where rows come right up to the window's limit, the jump there would pass for detail.
    if (cut := abs(lines.ends - lines.window) < np.diff(CUT_GAP * lines.ends)).any():
        inward = (np.arange(cells + 1) - ends[..., None]) * np.array([[1], [-1]])
        inward = np.where(cut[..., None], inward, np.inf).min(axis=1)
        masses, size = fade(masses, size, inward / (FADED_SHARE * np.diff(ends)))
    iqr = None if iqr is None else iqr[lines.line] / step[:, None]
    return ends, low, step, weight, Spectra(masses, size, mirrored, wrapped, iqr)


def fade(masses: Host, size: Host, ramp: Host) -> tuple[Host, Host]:
    """The masses and Kish's sizes, once the rows are faded in as `ramp` goes from 0 to 1."""
    factors = np.sin(np.pi / 2 * np.clip(ramp, 0, 1)) ** 2 + 1e-9
    kept, squares = np.vecdot(masses, factors), np.vecdot(masses, factors**2)
    return masses * factors / kept[:, None], np.maximum(size * kept**2 / squares, 1.5)


def _reach_edges(
    least: Host, most: Host, floor: Host, ceiling: Host, periodic: Host
) -> tuple[Host, Host, Host, Host]:
    """Stretches that end at a near bound or span a period, and which do the one or the other."""
    margin = (most - least) / 2
    low, high = np.maximum(least - margin, floor), np.minimum(most + margin, ceiling)
    mirrored = ~periodic & ((low == floor) | (high == ceiling))
    wrapped = periodic & (ceiling - floor < 4 * margin)
    high = np.where(wrapped, least + (ceiling - floor), np.where(mirrored, high, most))
    return np.where(mirrored, low, least), high, mirrored, wrapped


def heaviest(masses: Host) -> Host:
    """`(lines, 1)`: the heaviest node. A tilt settles draws, which rounding would otherwise do."""
    return (masses * np.linspace(1, 1 + 1e-4, masses.shape[1])).argmax(axis=1, keepdims=True)


def stands_out(rows: Host, usual: Host) -> Host:
    """Whether a cell has over twice the usual rows, and five Poisson deviations more."""
    return rows > np.maximum(2 * usual, usual + 1.9 + 5 * np.sqrt(usual))


def _about_the_peak(rows: Host) -> tuple[Host, Host]:
    """Of each histogram: whether it has a sharp peak, and a window about that, in cells."""
    reach, peak = max(32, rows.shape[1] // 64), heaviest(rows)
    usual = (rows * (abs(np.arange(rows.shape[1]) - peak) <= reach)).sum(axis=1) / (2 * reach)
    window = peak + (reach + 0.4137) * np.array([-1, 1])  # off the round values
    return stands_out(rows.max(axis=1), usual), window
