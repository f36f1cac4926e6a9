"""The warps worth trying for a column: those under which one normal explains it best.

A column with several humps can mislead this search, so it only proposes. The guide decides.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_ndtr

from gpukde_kernels.rows import Host

from .column import Column, is_flag, quantiles, spread
from .normality import fitting_normal
from .warp import LOGARITHM, Warp, angles, bend, log_normal_mass

POINTS = 80  # that stand for the column in the search
FEWEST_ROWS = 40  # that can show a shape
STRAIGHT = 1e3  # spreads within which the plain warp is linear; it only reins in wild outliers
END_POWERS = np.array([LOGARITHM, 0.17, 0.33, 0.5])
INNER_POWERS = np.array([LOGARITHM, 0.5])
INNER_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
INNER_SCALES = 2.0 ** np.arange(-3, 2.1, 0.75)  # in spreads
CUTS = np.r_[np.arange(-2, 2, 0.25), 2, 2.5, 3, 4, 6, 10, 40]  # of a normal; 40 is an exponential
POLE_ERRORS = 3.0  # standard errors by which rows must crowd; at 1.2, 4% of flat ends got a horn
REFINED_ROWS = 20_000  # beyond which those tables are too coarse
MOVES = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1)  # of a centre, a scale and a power
FAR = 100.0  # spreads of the widest cluster, from which a gap between clusters is closed
CLUSTER_VALUES, MOST_GAPS = 5, 31  # fewer values are outliers
# What a choice costs, in parameters. A search over a range is dearer than one estimate.
END_STRETCH, INNER_STRETCH, FOUND_EDGE, DECLARED_EDGE = 1.3, 2.0, 1.0, -0.5
# Without this doubt, a third of 108 smooth samples of 60 and 120 rows got an edge, and with it two.
# The distance from six densities that do have edges grew by 21% and 10%.
EDGE_ROWS, MOST_EDGE_DOUBT = 240, 2.0
# Kolmogorov's statistic, below which rows fill a box evenly and are not doubted. At 1, one of
# twelve years of life expectancies was drawn as a box.
FLAT = 0.8


class Proposal(NamedTuple):
    warp: Warp
    parameters: float


def straight(column: Column) -> Proposal:
    """A linear warp, as a periodic axis needs."""
    x, weights = _without_atoms(column, column.values)
    middle = float(quantiles(x, weights, np.array(0.5)))
    return Proposal(Warp((middle,), spread(x, weights), 1.0), 0)


def gaps_closed(column: Column) -> Proposal | None:
    """For far clusters: all but linear within each, in units of the narrowest's spread.

    Against the spread of the whole column they would be thinner than a normal is allowed to be.
    """
    x, weights = _without_atoms(column, column.values)
    gaps, least = np.diff(x), CLUSTER_VALUES
    # Most columns stop here. A cluster of m values has a spread of over m / 4 of its usual gaps.
    cuts = np.flatnonzero(gaps > FAR * np.median(gaps) * len(x) / (4 * MOST_GAPS))
    cuts = cuts[np.argsort(-gaps[cuts])[:MOST_GAPS]]
    for count in range(len(cuts), 0, -1):
        parts = zip(*(np.split(a, np.sort(cuts[:count]) + 1) for a in (x, weights)), strict=True)
        clusters = [(own, w / w.sum()) for own, w in parts if len(own) >= least]
        spreads = [spread(*cluster) for cluster in clusters]
        if len(clusters) > 1 and gaps[cuts[count - 1]] > FAR * max(spreads):
            middles = tuple(float(quantiles(*cluster, np.array(0.5))) for cluster in clusters)
            warp = Warp(middles, FAR * max(spreads), LOGARITHM)
            shift = float(warp.stretched(np.array(middles[len(middles) // 2]))[0])
            return Proposal(warp._replace(shift=shift, unit=min(spreads) / warp.scale), 0)
    return None


def propose(column: Column, size: float, price: float, bounds: Host) -> list[Proposal]:
    """The best warp of all, the best without edges, and the plain one; they may be the same.

    `size` is the effective number of rows, and `price` the log-likelihood that a parameter costs.
    """
    size *= column.weights[~column.atom].sum()
    closed = gaps_closed(column)
    if size < FEWEST_ROWS or is_flag(column.values, size):
        return [closed or straight(column)] * 3
    ends, cumulative = _distribution(column)
    if step := column.heaps[~column.atom].min():  # or a timetable's last entry would be a pole
        ends[[0, -1]] = (ends[[0, -1]] + np.array([-step, step])).clip(*bounds)
    (middle,), unit = straight(column).warp[:2]
    ends = ends.clip(middle - 1e30 * unit, middle + 1e30 * unit)  # or squares would overflow
    x, weights = _slices(ends, cumulative, size, POINTS)
    free = np.isinf(bounds).all() and not (closed or column.atom.any())
    if free and fitting_normal(column.values, column.weights, size):
        return [Proposal(_standard(Warp((middle,), STRAIGHT * unit, LOGARITHM), x, weights), 0)] * 3
    edges, edge_costs, sure, sharpest = _edges(ends, cumulative, size, bounds)
    table = _stretches(x, weights, ends[[0, -1]], sharpest, middle, unit)
    if size > REFINED_ROWS:
        cuts = dict.fromkeys([(), tuple(edges[np.isfinite(edges)])])
        table = np.vstack([table, *(_refined(table, ends, cumulative, size, c) for c in cuts)])
    first, second, scale, _, cost = table.T

    limits = np.where(np.isfinite(edges), edges, middle)
    u, slope = _stretched(table, np.concatenate([x, limits]))
    two = first != second
    mean = u[:, :-2] @ weights
    variance = (u[:, :-2] - mean[:, None]) ** 2 @ weights
    doubt = _doubt(ends, cumulative, size)
    # A stretch that bends sharply at an end makes an edge of its own, so it pays for one.
    cost = cost + (FOUND_EDGE * (1 + two) + doubt) * (scale < unit / 20)
    base = np.log(slope[:, :-2]) @ weights - price / size * cost
    lost = np.ptp(u[:, POINTS // 4 : -POINTS // 4], axis=1) <= 1e-8 * abs(u[:, POINTS // 2])
    base[lost], variance[lost] = -np.inf, 1  # to rounding, about a centre that is too far away

    def warp(i: int) -> Warp:
        return Warp((first[i], second[i])[: 1 + two[i]], scale[i], table[i, 3])

    def without_edges(i: int) -> Proposal:
        return Proposal(_standard(warp(i), x, weights), cost[i])

    def with_edges(sides: list[int], scores: Host, i: int) -> tuple[float, Proposal]:
        chosen, extra = np.array([-np.inf, np.inf]), edge_costs[sides].sum()
        extra += doubt * (edge_costs[sides] > 0).any()
        chosen[sides] = edges[sides]
        cut = warp(i)._replace(edges=tuple(chosen), beyond=1 / (size + 2))
        return scores[i] - price / size * extra, Proposal(cut, cost[i] + extra)

    scores = base - (np.log(variance) + 1) / 2
    smooth, plain = without_edges(int(scores.argmax())), without_edges(0)
    found, straights = [] if sure.any() else [(scores.max(), smooth)], []
    for sides in ([0], [1], [0, 1]):
        if np.isfinite(edges[sides]).all() and sure[sides].sum() == sure.sum():
            fit = _cut_once if len(sides) == 1 else _cut_twice
            scores = base + fit(mean, variance, u[:, -2:][:, sides])[0]
            if sure.any():  # a sharp bend at the bound would undo what the edge is for
                scores[1:][scale[1:] < unit / 20] = -np.inf
            found.append(with_edges(sides, scores, int(scores.argmax())))
            straights.append(with_edges(sides, scores, 0))

    def best_of(options: list[tuple[float, Proposal]]) -> Proposal:
        warp, cost = max(options, key=lambda option: option[0])[1]
        return Proposal(_settled(warp, column, price / size) if warp.has_edge else warp, cost)

    best = best_of(found)
    if sure.any():
        smooth = plain = best_of(straights)
    return [best, closed or smooth, closed or plain]


def _standard(warp: Warp, x: Host, weights: Host) -> Warp:
    """Shifted and scaled, so that these values have a median of 0 and a spread of 1."""
    u = warp.stretched(x)[0]
    return warp._replace(shift=float(quantiles(u, weights, np.array(0.5))), unit=spread(u, weights))


def _slices(ends: Host, cumulative: Host, size: float, count: int) -> tuple[Host, Host]:
    """The middles and weights of slices that thin out towards the ends, down to single rows."""
    reach = math.log(size + 1)
    levels = np.concatenate([[0], expit(np.linspace(-reach, reach, count - 1)), [1]])
    return np.interp((levels[1:] + levels[:-1]) / 2, cumulative, ends), np.diff(levels)


def _stretched(table: Host, x: Host) -> tuple[Host, Host]:
    """By each row of a table of `_stretches`, and the slopes. Rows in a run share the angles."""
    fresh = np.append(True, (table[1:, :3] != table[:-1, :3]).any(axis=1))
    (first, second, scale), power = table[fresh].T[:3, :, None], table[:, 3:4]
    run = fresh.cumsum() - 1
    angle, rate = angles(x, first, scale)
    u, slope = bend(angle[run], rate[run], power)
    if (two := (first != second)[:, 0]).any():
        (angle, rate), rows = angles(x, second[two], scale[two]), two[run]
        run = (two.cumsum() - 1)[run[rows]]
        more = bend(angle[run], rate[run], power[rows])
        u[rows] += more[0]
        slope[rows] += more[1]
    return u, slope


def _refined(
    table: Host, ends: Host, cumulative: Host, size: float, cuts: tuple[float, ...]
) -> Host:
    """The best stretch for a normal cut off at these places, by a pattern search from the table."""

    def best_of(table: Host, x: Host, weights: Host) -> Host:
        u, slope = _stretched(table, np.append(x, cuts))
        u, at_cuts, mean = u[:, : len(x)], u[:, len(x) :], u[:, : len(x)] @ weights
        variance = (u - mean[:, None]) ** 2 @ weights
        fit = _cut_once if len(cuts) == 1 else _cut_twice
        scores = fit(mean, variance, at_cuts)[0] if cuts else -np.log(variance) / 2
        scores += np.log(slope[:, : len(x)]) @ weights
        return table[np.where(variance > 1e-16 * mean**2, scores, -np.inf).argmax()]

    best = best_of(table[1:], *_slices(ends, cumulative, size, POINTS))
    slices, least = _slices(ends, cumulative, size, 5 * POINTS), best[2] / 100
    for step in 1.2 * 0.75 ** np.arange(12):
        (a, b, c), trials = step * MOVES, np.tile(best, (MOVES.shape[1], 1))
        centres, nearest = best[:2], best[:2].clip(ends[0], ends[-1])
        if (centres == nearest).all():
            trials[:, :2] += (0.3 * best[2] * a)[:, None]
        else:  # a centre beyond an end stays there
            trials[:, :2] = nearest + np.outer(np.exp(a), centres - nearest)
        trials[:, 2] = np.maximum(best[2] * np.exp(b), least)
        trials[:, 3] = np.clip(best[3] + 0.05 * c, LOGARITHM, 1)
        best = best_of(trials, *slices)
    return best + np.array([0, 0, 0, 0, 1])  # it costs a parameter more


def _without_atoms(column: Column, values: Host) -> tuple[Host, Host]:
    weights = column.weights[~column.atom]
    return values[~column.atom], weights / weights.sum()


def _distribution(column: Column) -> tuple[Host, Host]:
    """The corners of the distribution function."""
    ends, weights = _without_atoms(column, np.stack([column.start, column.end], axis=1))
    after = weights.cumsum()
    cumulative = np.concatenate([[0], after.repeat(2)[:-1]])
    # Rows that weigh next to nothing must not place an edge.
    heavy = np.flatnonzero(weights > 1e-6 / len(weights))
    kept = slice(2 * heavy[0], 2 * heavy[-1] + 2)
    return ends.ravel()[kept], cumulative[kept]


def _doubt(ends: Host, cumulative: Host, size: float) -> float:
    """The further cost of finding any edge. In few rows, a flank often ends abruptly by chance."""
    uneven = size**0.5 * abs(cumulative - (ends - ends[0]) / np.ptp(ends)).max()
    return min(max(EDGE_ROWS / size, 1) ** 2 - 1, MOST_EDGE_DOUBT) if uneven > FLAT else 0.0


def _edges(ends: Host, cumulative: Host, size: float, bounds: Host) -> tuple[Host, ...]:
    """Where each side may have an edge, what that costs, and whether it surely has one.

    It may if its outermost rows are not sparse. It surely does if they reach a declared bound at
    an even pace, neither thinning out nor crowding as they would at a pole.

    Last comes each side's sharpest stretch. It is gentler unless the rows crowd as at a pole, or
    two close ones would make a false one.
    """
    levels = np.minimum(np.array([1.2, 6, size**0.5, 4 * size**0.5]) / size, [0.1, 0.1, 0.1, 0.4])
    sharpest = np.empty(2)
    edges, costs, sure = np.array([-np.inf, np.inf]), np.zeros(2), np.zeros(2, bool)
    for side, end in enumerate(ends[[0, -1]]):
        first, few, near, far = abs(np.interp(abs(side - levels), cumulative, ends) - end)
        pace = far / max(near, 1e-300 * far, 1e-300)  # 4 where the density is level
        if pace > max(5.5, 4 * math.exp(POLE_ERRORS * (0.75 / (size * levels[2])) ** 0.5)):
            sharpest[side] = max(first, few * pace**-1.3) / 4  # as if that pace went on
        else:  # nor may the few outermost rows make one by lying close
            sharpest[side] = max(few, near * levels[1] / levels[2]) / 4
        if abs(bounds[side] - end) <= few:
            edges[side], costs[side] = bounds[side], DECLARED_EDGE
            sure[side] = (far - near) / 1.7 < 3 * near < 1.5 * (far - near)
        elif 3 * near < 2.3 * (far - near):
            edges[side], costs[side] = end, FOUND_EDGE
    return edges, costs, sure, sharpest


def _stretches(
    x: Host, weights: Host, ends: Host, sharpest: Host, middle: float, unit: float
) -> Host:
    """Rows of two centres, a scale, a power and a cost. The first is the plain one."""

    def rows(first: Host, second: Host, scale: Host, power: Host, cost: float) -> Host:
        block = np.empty((len(power), len(scale), 5))
        for k, entry in enumerate((first, second, scale, power[:, None], np.array(cost))):
            block[..., k] = entry
        return block.swapaxes(0, 1).reshape(-1, 5)

    def scales(nearest: float) -> Host:
        """From the spread of the outermost rows up to where the stretch is all but straight."""
        least = math.log(min(max(nearest, 1e-30 * unit), unit / 4))
        return np.exp(least + (math.log(6 * unit) - least) * np.linspace(0, 1, 12))

    low, high = map(scales, sharpest)
    both = low if low[0] > high[0] else high
    inner = quantiles(x, weights, INNER_LEVELS).repeat(len(INNER_SCALES))
    return np.concatenate(
        [
            [[middle, middle, STRAIGHT * unit, LOGARITHM, 0]],
            rows(ends[0] - low, ends[0] - low, low, END_POWERS, END_STRETCH),
            rows(ends[1] + high, ends[1] + high, high, END_POWERS, END_STRETCH),
            rows(ends[0] - both, ends[1] + both, both, END_POWERS[[0, 2, 3]], END_STRETCH + 0.5),
            rows(inner, inner, unit * np.tile(INNER_SCALES, 5), INNER_POWERS, INNER_STRETCH),
        ]
    )


def _cut_once(mean: Host, variance: Host, cut: Host, where: Host = CUTS) -> tuple[Host, Host, Host]:
    """The best normal that is cut off on one side: its mean log-likelihood, centre and width.

    `where` are the places to try for the cut, in widths from the centre towards the rows.
    """
    offset = mean[:, None] - cut
    distance, square = abs(offset), offset**2 + variance[:, None]
    rate = 2 / (np.sqrt((where * distance) ** 2 + 4 * square) + where * distance)
    scores = np.log(rate) - (where**2 + where * distance * rate + 1) / 2 - log_ndtr(-where)
    row, best = np.arange(len(mean)), scores.argmax(axis=1)
    width = 1 / rate[row, best]
    return scores[row, best], cut[:, 0] - np.sign(offset[:, 0]) * where[best] * width, width


def _shapes(lengths: Host, slopes: Host) -> Host:
    """Cut normals, by the stretch's length in widths and the fall of the log density over it."""
    length, slope = (part.ravel() for part in np.meshgrid(lengths, slopes))
    middle = slope / length
    mass = log_normal_mass(abs(middle) - length / 2, abs(middle) + length / 2)
    return np.stack([length, slope, np.log(length) - middle**2 / 2 - mass])


SHAPES = _shapes(np.array([0.05, 1, 1.5, 2, 2.5, 3, 4, 5]), np.sinh(np.arange(-3, 3.1, 0.25)))


def _cut_twice(
    mean: Host, variance: Host, cut: Host, shapes: Host = SHAPES
) -> tuple[Host, Host, Host]:
    """As `_cut_once`, with both sides cut off."""
    span, (length, slope, constant) = cut[:, 1] - cut[:, 0], shapes
    offset = (mean - cut.mean(axis=1)) / span
    square = offset**2 + variance / span**2
    scores = constant - offset[:, None] * slope - square[:, None] * (length**2 / 2)
    best = scores.argmax(axis=1)
    width = span / length[best]
    centre = cut.mean(axis=1) - slope[best] / length[best] * width
    return scores.max(axis=1) - np.log(span), centre, width


def _settled(warp: Warp, column: Column, price: float) -> Warp:
    """With the cut normal fitted to every value; or a flat or exponential one that does as well."""
    nodes, weights = _without_atoms(column, column.nodes())
    sides = np.flatnonzero(np.isfinite(warp.edges))
    u, cut = warp.stretched(nodes)[0], warp.stretched(np.array(warp.edges)[sides])[0][None]
    mean = weights @ u.mean(axis=1, keepdims=True)
    moments = mean, weights @ ((u - mean) ** 2).mean(axis=1, keepdims=True), cut
    if len(sides) == 1:
        simple = _cut_once(*moments, np.array([0, CUTS[-1]]))
        free = _cut_once(*moments, np.sinh(np.linspace(-1.6, 4, 300)))
    else:
        simple = _cut_twice(*moments, _shapes(SHAPES[0, :1], np.zeros(1)))
        _, centre, width = _cut_twice(*moments)
        length, near = np.ptp(cut) / width, np.linspace(-1, 1, 21)
        slope = (cut.mean() - centre) / width * length
        around = np.maximum(length + 0.7 * near, 0.05), slope + 0.2 * np.hypot(1, slope) * near
        free = _cut_twice(*moments, _shapes(*around))
    _, centre, width = free if free[0] - simple[0] > price else simple
    return warp._replace(shift=float(centre[0]), unit=float(width[0]))
