"""One column's distinct values, and what its ties mean: rounding, point masses, or copies."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpukde_kernels.rows import Host

EVEN = 0.1  # two gaps that differ by less than this share of their sum; 1 in 10 do by chance
FEW_VALUES = 8  # below this many, gaps say nothing, and ties are taken for rounding
FEWEST_COUNTS = 100  # of distinct values, to tell their noise from the density's shape
# In bins. Of the gaps between random values, at most 0.11 are within a bin of any longer length.
COARSE_STEP, RECURRING = 6, 0.15
# Heaps with no steady spacing are a timetable's own shape, which is shown down to this share of the
# spread. They hold 0.18 to 0.74 of an airline's departure times, and under 0.1 of heaped ages.
TIMETABLE_SHARE, TIMETABLE_STEP = 0.2, 1 / 12
# A timetable's clumps are not all noise. At 4, heaped lognormal rows got a false hump; at 16, the
# 95% band of 111,279 departure times was 15% each way, against 10%.
MOST_CLUMPING = 8.0
LEAST_ATOM_SHARE, LEAST_ATOM_ROWS = 0.01, 8
HEAP_ROWS, FEWEST_HEAPS = 4 * 1.5 ** np.arange(100), 3  # heaps are compared in these classes
FLAG_VALUES, FLAG_ROWS, FLAG_WIDTH = 3, 30, 0.2  # the last is a share of the gap


class Column(NamedTuple):
    """Each value stands for the stretch from `start` to `end`, over which its weight is spread."""

    values: Host  # ascending
    weights: Host  # which add up to 1
    start: Host
    end: Host
    atom: Host  # which values are point masses
    rounded: bool  # whether tied rows are separate draws, and not copies of one
    clumping: float  # how many tied rows count as one draw even so, as where prices are heaped
    heaps: Host  # the coarser step to which each value seems to have been rounded, or 0

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, values: Host, weights: Host, rows: Host, low: float, high: float) -> "Column":
        """`rows` is how many rows hold each value, and `low` and `high` are the bounds."""
        weights = weights / weights.sum()
        atom, (before, after) = _atoms(weights, rows), _to_peers(values, rows)
        heaps = _heaps(values, np.minimum(before, after), spread(values, weights))
        was_atom, atom = atom, atom & (heaps == 0)
        rest, shares = values[~atom], weights[~atom] / weights[~atom].sum()
        gaps = np.diff(rest)
        even = abs(np.diff(gaps)) < EVEN * (gaps[1:] + gaps[:-1])
        regular = (heaps > 0) & (abs(before - after) < 2 * EVEN * heaps)
        even |= regular[~atom][1:-1]
        rounded = len(rest) < FEW_VALUES or shares[1:-1] @ even > 0.4 * shares[1:-1].sum()
        coarse = _on_coarse_steps(gaps)
        rounded |= coarse
        heaps = heaps if rounded else heaps * was_atom
        # The nearer neighbour gives the rounding step, or else a width too small to matter.
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        half = np.zeros(len(values))
        half[~atom] = np.minimum(nearest, spread(rest, shares)) / 2
        if is_flag(values, rows.sum()):
            half *= FLAG_WIDTH
        start, end = (np.clip(side, low, high) for side in (values - half, values + half))
        clumping = _clumping(rows[~atom]) if rounded and weights @ regular < 0.5 else 1.0
        if coarse and weights @ ((heaps > 0) & ~regular) > TIMETABLE_SHARE:
            heaps = heaps * (regular | ~_by_a_hole(values, heaps))
            heaps = np.maximum(heaps, TIMETABLE_STEP * spread(rest, shares)) * ~atom
            clumping = min(clumping, MOST_CLUMPING)
        return cls(values, weights, start, end, atom, bool(rounded), clumping, heaps)

    def nodes(self) -> Host:
        """`(values, k)` points spread evenly over each stretch; more, the coarser they are."""
        count = (
            int(np.clip(50 * self.weights[~self.atom].max() ** 0.5, 1, 16)) if self.rounded else 1
        )
        return self.start[:, None] + np.outer(self.end - self.start, np.arange(0.5, count) / count)


def quantiles(values: Host, weights: Host, levels: Host) -> Host:
    """Of ascending values whose weights add up to 1."""
    return np.interp(levels, weights.cumsum() - weights / 2, values)


def spread(values: Host, weights: Host) -> float:
    """The standard deviation of a normal with the same quartiles."""
    low, high = quantiles(values, weights, np.array([0.25, 0.75]))
    return float(high - low) / 1.349


def is_flag(values: Host, rows: float) -> bool:
    """Whether these are a few codes, and not rounded measurements."""
    return len(values) <= FLAG_VALUES and rows >= FLAG_ROWS


def _on_coarse_steps(gaps: Host) -> bool:
    """As the minutes of a timetable are, and copied draws are not.

    One gap recurs; or, if there are too few for that, all are multiples of one step.
    """
    slack = gaps.sum() / 16_000  # a large sample's values are known to a bin
    wide = np.sort(gaps[gaps > COARSE_STEP * slack])
    if 0 < len(wide) == len(gaps):
        multiples = np.outer(np.arange(1, 6), gaps / wide[0])
        if (abs(multiples - multiples.round()) < 1e-3).all(axis=1).any():
            return True
    alike = wide.searchsorted(wide + slack) - np.arange(len(wide))
    return bool(alike.max(initial=0) >= max(3, RECURRING * len(gaps)))


def _to_peers(values: Host, rows: Host) -> Host:
    """`(2, values)`: back and on to the next value with about half the rows or more; or 0.

    It is 0 for the values that have few rows, or whose nearest neighbour is such a peer.
    """
    distances, gaps = np.zeros((2, len(values))), np.diff(values, prepend=-np.inf, append=np.inf)
    least = np.append(0, HEAP_ROWS)[HEAP_ROWS.searchsorted(rows, "right")]
    beside = np.where(gaps[:-1] < gaps[1:], np.roll(rows, 1), np.roll(rows, -1))
    towering = np.flatnonzero(beside < 0.55 * least)
    for level in set(least[towering].tolist()):
        peers, own = values[rows >= 0.55 * level], towering[least[towering] == level]
        at, gaps = peers.searchsorted(values[own]), np.diff(peers, prepend=-np.inf, append=np.inf)
        distances[:, own] = gaps[at], gaps[at + 1]
    return distances


def _heaps(values: Host, steps: Host, most: float) -> Host:
    """The steps that pass over slighter values, if there are enough for a habit."""
    gaps = np.diff(values)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    heaped = (steps > 1.5 * nearest) & (steps < 1.5 * most)
    return np.where(heaped, steps, 0) * (heaped.sum() >= FEWEST_HEAPS)


def _by_a_hole(values: Host, steps: Host) -> Host:
    """Whether most of a step to one side is empty, which rounding by that step would not leave."""
    gaps, found = np.diff(values), np.zeros(len(values), bool)
    for i in np.flatnonzero(steps):
        first, last = values.searchsorted(values[i] + steps[i] * np.array([-0.5, 0.5]))
        found[i] = gaps[max(first - 1, 0) : last].max() > 0.55 * steps[i]
    return found


def _clumping(rows: Host) -> float:
    """The counts' variance about a smooth curve, over Poisson's; or 1 if that is not clear."""
    if len(rows) < FEWEST_COUNTS:
        return 1.0
    level = np.convolve(rows, np.ones(5) / 5, "valid")
    ratios = np.diff(rows, 4) ** 2 / (70 * level)  # 70 is the variance of a fourth difference
    # The largest are left out, for sharp peaks and edges; 0.76 of a chi-square's mean remains.
    ratio = ratios[ratios <= np.quantile(ratios, 0.95)].mean() / 0.76
    return float(ratio) if ratio > 1.5 + 8 / len(rows) ** 0.5 else 1.0


def _atoms(weights: Host, rows: Host) -> Host:
    """Values that tower over those around them, as no rounding or run of copies would."""
    atom = (weights >= LEAST_ATOM_SHARE) & (rows >= LEAST_ATOM_ROWS) & (len(rows) >= FEW_VALUES)
    if atom.any():
        around = sliding_window_view(np.pad(weights, 8), 17)[atom]
        adjacent, others = around[:, [7, 9]].max(axis=1), np.sort(around, axis=1)[:, -4]
        atom[atom] = weights[atom] > np.maximum(5 * adjacent, 10 * others)
    return atom
