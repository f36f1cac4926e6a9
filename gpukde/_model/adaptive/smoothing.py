"""How much of its rows' own detail each component of the guide keeps.

A component with mean `μ` and covariance `Σ` puts a kernel of covariance `w² Σ` at `μ + a (z - μ)`
for each of its rows `z`, where `a² + w² = 1`, so that smoothing adds no variance (West, 1993). At
`w = 1` that is the component's normal, and at small `w` a plain estimate with narrow kernels.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

WIDTHS = 0.85 * 0.7 ** np.arange(26)
BLENDS = np.array([0.5, 0.8, 0.98])  # the kernels' share; the normal keeps the rest, and the tails
# Or it keeps only this many rows' weight, as 2% would fill the valleys between many humps. At a
# fifth of a row, 200 half-normal rows were a fifth farther from the truth.
KEPT_ROWS = 4
REACH = 5.5  # standard deviations that a component's lattice spans each way
MOST_AXIS_NODES = {1: 256, 2: 96, 3: 40}  # along each axis
SMOOTH_NODES = 80
FINER = 3  # times as many on a plane, where a thorough search ends at the finest width
FINEST_NODES, NODES_PER_ROW = 1 << 14, 2  # on a line, where a cycle may show only at its own scale
# Standard errors by which bins differ. Kernels gain only where detail is as strong as the noise,
# and then they are over a third of those bins' length wide. On 72 cycles of 8 to 400 turns, these
# scored as trying every width did; at 4 errors, one was missed.
DETAIL_ERRORS, WIDTHS_PER_DETAIL, NODES_PER_WIDTH = 3.0, 3.0, 4.0
NODES_AT_ONCE = 2048  # on a line, over several widths; fewer cost little but NumPy's calls
MOST_COMB = 0.01  # in log-likelihood per row, that a thorough search may have to pay back
NEAR_DRAW = 0.7  # a gain for which a thorough search does not give up a wider kernel
MOST_COMPARED = 1024  # rows, where there are too many columns for a lattice


class Points(NamedTuple):
    """A component's rows or bins, on the scale where its normal is standard."""

    t: Host  # (d, points)
    weights: Host  # the whole of each point's
    own: Host  # the component's part of that
    draw: Host  # its part of one draw's weight, which must not vouch for itself
    dither: Host  # the variance by which each was moved at random, summed over the axes


class Scorer(NamedTuple):
    points: Points  # that stand for the rows
    # From (k, 1) widths: the kernels' sums over the normal, less a draw's own, as (k, points).
    sums: Callable[[Host], Host]
    finest: float  # the least width that it can score
    together: int = 1  # widths that are best scored at once


class Choice(NamedTuple):
    gain: float  # in leave-one-out log-likelihood, over the normal alone
    width: float
    blend: float


def best_width(
    points: Points, blur: Host, least_gain: float, smooth: bool = False, thorough: bool = False
) -> Choice:
    """A width and a blend, by the leave-one-out likelihood of the whole estimate.

    `blur` is each row's variance from rounding, along the axis where it is most. The blend is 0 if
    the kernels gain no more than `least_gain` over the normal alone. `smooth` rows are known to
    have no fine detail. A `thorough` search looks for detail that wider kernels give no hint of.
    """
    d = len(points.t)
    if d not in MOST_AXIS_NODES:
        return _best_of(points, blur, least_gain, _in_pairs(points), False, np.inf)
    blur = blur * 4 if thorough else blur  # or favoured digits would pass for detail
    most = SMOOTH_NODES if smooth else MOST_AXIS_NODES[d]
    size = int(np.clip(16 * points.own.sum() ** (1 / (d + 2)), 24, most))
    reach, hidden = (min(abs(points.t).max(), REACH), 0.0) if thorough else (REACH, np.inf)
    if thorough and d == 1:
        most = int(np.clip(NODES_PER_ROW * points.own.sum(), size, FINEST_NODES))
        hidden = _finest_detail(points, most, reach) / WIDTHS_PER_DETAIL
        size = int(np.clip(NODES_PER_WIDTH * 2 * reach / hidden, size, most))
    lattice = _on_lattice(points, size, reach)
    best = _best_of(points, blur, least_gain, lattice, thorough, hidden)
    if thorough and best.width < 1.5 * lattice.finest and d == 2:
        finer = _on_lattice(points, FINER * size, reach)
        best = _best_of(points, blur, least_gain, finer, thorough, hidden)
    return best


def _finest_detail(points: Points, size: int, reach: float) -> float:
    """On a line, the shortest length at which neighbouring bins differ by more than chance.

    That is a chi-square test of each level of Haar's wavelets, from this many bins upwards.
    """
    step, padded = 2 * reach / size, 1 << size.bit_length()
    index = ((points.t[0].clip(-reach, reach) + reach) / step).astype(np.intp)
    sums, noise = (np.bincount(index, points.own * factor, padded) for factor in (1, points.draw))
    while len(sums) > 32:
        left, right, noise = sums[::2], sums[1::2], noise[::2] + noise[1::2]
        pairs = np.count_nonzero(noise)
        if ((left - right) ** 2 / (noise + 1e-300)).sum() > pairs + DETAIL_ERRORS * (
            2 * pairs
        ) ** 0.5:
            break
        sums, step = left + right, 2 * step
    return step


def _best_of(
    rows: Points, blur: Host, least_gain: float, scorer: Scorer, thorough: bool, hidden: float
) -> Choice:
    """It stops once the gains fall, but only below the width at which detail may be `hidden`."""
    best, last = Choice(least_gain, 1.0, 0.0), -np.inf
    for choice in _choices(rows, blur, scorer, thorough):
        if choice.gain > best.gain + NEAR_DRAW * thorough:
            best = choice
        if choice.gain < min(last, best.gain - 2) and choice.width < hidden:
            break
        last = choice.gain
    return best if best.blend else Choice(0.0, 1.0, 0.0)


def _choices(rows: Points, blur: Host, scorer: Scorer, thorough: bool) -> Iterator[Choice]:
    """The best blend at each width, from the widest down."""
    d, ((_, weights, own, draw, _), sums, finest, together) = len(rows.t), scorer
    total, shares = own.sum(), own / weights
    blends = np.append(BLENDS, [1 - KEPT_ROWS / total] * int(total * (1 - BLENDS[-1]) > KEPT_ROWS))
    others = np.maximum(total - draw, 1e-9 * total)
    leverage = (rows.own @ rows.draw) / rows.own.sum() ** 2  # of one row on the normal
    coarse = np.flatnonzero((blur > finest**2 / 24) & (rows.own > rows.draw * (1 + 1e-9)))
    tied, blur, usable = rows.own[coarse] - rows.draw[coarse], blur[coarse], WIDTHS[finest < WIDTHS]
    for start in range(0, len(usable), together):
        widths = usable[start : start + together, None]
        # Kernels too narrow for the rounding make a comb, whose teeth would score by the ties.
        # A thorough search pays that back, or a few heaps would hide a cycle among all the rows.
        sharpness = blur / widths**2
        teeth = 2 * np.exp(-(math.pi**2) / 6 / sharpness) + np.log(np.maximum(sharpness, 1)) / 2
        comb = teeth @ tied
        if not (count := np.count_nonzero(comb <= 1 + MOST_COMB * total * thorough)):
            return
        # The normal was fitted to every row, so leaving one out costs the kernels alone this much.
        a = np.sqrt(1 - widths**2)
        handicap = np.exp(np.minimum((a * d + a * a * (d * (d + 1) / 2)) * leverage, 30))
        excess = shares * (np.maximum(sums(widths), 0) * handicap / others - 1)
        gains = np.log(1 + blends[:, None] * excess[:, None]) @ weights - comb[:, None] * thorough
        gains -= blends * (widths ** (-min(d, 3) / 2) - 1)  # about the noise in a gain
        found = np.array([gains.max(axis=1), widths[:, 0], blends[gains.argmax(axis=1)]])
        yield from map(Choice._make, found.T[:count].tolist())


def _log_ratio(products: Host, squares: Host, width: Host, d: int) -> Host:
    """Of the kernel of `s` to the normal, at `t`, from `s·t` and `s² + t²`: Mehler's kernel."""
    a = np.sqrt(1 - width**2)
    return (a / width**2) * (products - a / 2 * squares) - d * np.log(width)


def _on_lattice(points: Points, size: int, reach: float) -> Scorer:
    """The kernel is a product over the axes."""
    t, weights, own, draw, dither = points
    d = len(t)
    step = 2 * reach / (size - 1)
    # Bins add a twelfth of their square to the variance, which is scaled away here.
    nodes = (np.arange(size) * step - reach) / math.sqrt(1 + step**2 / 12)
    index = np.rint((t.clip(-reach, reach) + reach) / step).astype(np.intp)
    place = np.ravel_multi_index(tuple(index), (size,) * d)
    binned = np.bincount(place, own, size**d)
    filled = np.flatnonzero(binned)
    at, own_part = nodes[np.array(np.unravel_index(filled, (size,) * d))], binned[filled]
    # Bins and dither move all the draws of a heavy row together: noise that must not score.
    moved = own * (own - draw) * (d * step**2 / 6 + 2 * dither)
    moved = np.bincount(place, moved)[filled] / own_part
    draw = np.bincount(place, own * draw)[filled] / own_part
    radius, summed = (at**2).sum(0), _by_matrix if d > 1 else _by_transform

    def sums(width: Host) -> Host:
        itself = (draw + moved / width**2) * np.exp(_log_ratio(radius, 2 * radius, width, d))
        found = summed(binned.reshape((size,) * d), nodes, width).reshape(len(width), -1)
        return found.take(filled, axis=1) - itself

    bins = Points(at, np.bincount(place, weights)[filled], own_part, draw, 0 * draw)
    return Scorer(bins, sums, 0.9 * step, 1 + min(NODES_AT_ONCE // size, 5) * (d == 1))


def _by_matrix(values: Host, nodes: Host, width: Host) -> Host:
    """The kernels' sum over the normal, at every node of a lattice."""
    logs = _log_ratio(np.outer(nodes, nodes), np.add.outer(nodes**2, nodes**2), width, 1)
    kernel = np.exp(np.maximum(logs, -60))
    for _ in range(values.ndim):
        values = values.reshape(len(nodes), -1).T @ kernel
    return values


def _by_transform(values: Host, nodes: Host, width: Host) -> Host:
    """The same on a line. Mehler's kernel is a convolution between two scalings."""
    a, size = np.sqrt(1 - width**2), 1 << (2 * len(nodes) - 1).bit_length()
    # The kernel's spectrum is a Gaussian too, with its first alias (Poisson's summation formula).
    sd, cycles = width / np.sqrt(a) / (nodes[1] - nodes[0]), np.fft.rfftfreq(size)
    rate = -2 * (math.pi * sd) ** 2
    kernel = np.exp(np.maximum(rate * np.array([cycles, 1 - cycles])[:, None] ** 2, -60)).sum(
        axis=0
    )
    scaling = np.exp(a / (2 + 2 * a) * nodes**2)
    sums = np.fft.irfft(np.fft.rfft(values * scaling, size) * kernel)[:, : len(nodes)]
    return sums * scaling * (math.sqrt(math.tau) * sd / width)


def _in_pairs(points: Points) -> Scorer:
    stride = 1 + len(points.own) // MOST_COMPARED
    t, _, own, draw, _ = points = Points(*(part[..., ::stride] for part in points))
    radius = (t**2).sum(axis=0)
    products, squares = t.T @ t, np.add.outer(radius, radius)

    def sums(width: Host) -> Host:
        terms = np.exp(_log_ratio(products, squares, width, len(t)).clip(-60, 60))
        terms[np.diag_indices(len(own))] *= 1 - draw / own
        return (terms @ own)[None]

    return Scorer(points, sums, 0.1)
