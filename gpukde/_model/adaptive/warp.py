"""A smooth, increasing map of one axis onto the whole line, after which a column is near normal."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from gpukde_kernels.rows import Host

LOGARITHM = 1e-6  # the power at which a stretch is an asinh, to eleven digits
OFFSETS = np.append(0, np.outer([-1, 1], 2.0 ** np.arange(-50, 200)))  # of a table, in `scale`
MOST_ANGLE = np.arcsinh(OFFSETS.max())
NEWTON_STEPS = 4  # a table's guess is off by up to 6% of a cell, and each step squares that


def angles(x: Host, centre: Host | float, scale: Host | float) -> tuple[Host, Host]:
    """`asinh((x - centre) / scale)`, and its slope in `x`."""
    angle = np.arcsinh((x - centre) / scale)
    return angle, 1 / (scale * np.cosh(angle))


def bend(angle: Host, slope: Host, power: Host | float) -> tuple[Host, Host]:
    """A stretch: `sinh(power angle) / power`, and its slope.

    It is linear within `scale` of the centre, and a power law beyond (Jones and Pewsey, 2009).
    """
    angle = power * angle
    cosh = np.cosh(angle)
    return np.tanh(angle) * cosh / power, cosh * slope  # NumPy's sinh takes twice as long


def log_normal_mass(low: Host, high: Host) -> Host:
    """`log(Φ(high) - Φ(low))`, which keeps its digits far out on the positive side."""
    above = log_ndtr(-low)
    return above + np.log1p(-np.exp(np.minimum(log_ndtr(-high) - above, 0)))


class Warp(NamedTuple):
    """`z = T(x)`, in two steps.

    First `v = (Σ stretch(x, centre, scale, power) - shift) / unit`, summed over the centres, tames
    skew, tails and poles. With no edges, `z = v`.

    Edges are then sent far out. Between them `Φ(z)` rises in proportion to `Φ(v)`, from `beyond`
    at a lower edge to `1 - beyond` at an upper one, so a truncated normal `v` gives a whole normal
    `z`. Past an edge `e`, `|z - T(e)| = log(1 + T'(e) |x - e|)`: a soft and heavy tail.
    """

    centres: tuple[float, ...]
    scale: float
    power: float
    shift: float = 0.0
    unit: float = 1.0
    edges: tuple[float, float] = (-math.inf, math.inf)
    beyond: float = 0.0

    @property
    def has_edge(self) -> bool:
        return self.beyond > 0

    @property
    def abrupt_ends(self) -> int:
        """On how many sides it suits a density that ends abruptly: at an edge, or on both."""
        return 2 if len(self.centres) > 1 else sum(map(math.isfinite, self.edges))

    @property
    def boxy(self) -> bool:
        return self.abrupt_ends > 0

    @np.errstate(divide="ignore")
    def forward(self, x: Host) -> tuple[Host, Host]:
        """`T(x)` and `log T'(x)`."""
        if not self.has_edge:
            return self.stretched(x)
        inside = np.clip(x, *self.edges)
        v, log_slope = self.stretched(inside)
        ends, tails = self.stretched(np.array(self.edges).clip(-1e300, 1e300))[0], np.zeros(2)
        finite = np.isfinite(self.edges)
        ends[~finite], tails[finite] = np.array(self.edges)[~finite], self.beyond
        sign = 1 if ends.sum() >= 0 else -1  # upper tails keep their digits, so mirror if need be
        (first, last), far_tail = sign * ends[::sign], tails[::sign][1]
        gain = np.log1p(-tails.sum()) - log_normal_mass(first, last)
        z = -sign * ndtri_exp(
            np.logaddexp(np.log(far_tail), gain + log_normal_mass(sign * v, last))
        )
        log_slope += gain + (z - v) * (z + v) / 2
        past = np.logaddexp(0, log_slope + np.log(abs(x - inside)))
        return z + np.sign(x - inside) * past, log_slope - past

    @np.errstate(over="ignore", invalid="ignore")
    def stretched(self, x: Host) -> tuple[Host, Host]:
        """`v` and the logarithm of its slope."""
        u, slope = bend(*angles(x, self.centres[0], self.scale), self.power)
        for centre in self.centres[1:]:
            more = bend(*angles(x, centre, self.scale), self.power)
            u, slope = u + more[0], slope + more[1]
        return (u - self.shift) / self.unit, np.log(slope / self.unit)

    def place(self, x: Host) -> Host:
        """`T(x)`, for infinite `x` too."""
        return np.where(np.isinf(x), x, self.forward(np.where(np.isinf(x), self.centres[0], x))[0])

    @np.errstate(all="ignore")
    def back(self, z: Host) -> Host:
        """The `x` with `T(x) = z`, by Newton's method within the cells of a table."""
        if len(self.centres) == 1 and not self.has_edge:  # a stretch alone has a closed inverse
            angle = np.arcsinh(self.power * (z * self.unit + self.shift)) / self.power
            return self.centres[0] + self.scale * np.sinh(angle.clip(-MOST_ANGLE, MOST_ANGLE))
        knots, table = _table(self)
        cell = table.searchsorted(z).clip(1, len(table) - 1)
        x, low, high = np.interp(z, table, knots), knots[cell - 1], knots[cell]
        for _ in range(NEWTON_STEPS):
            found, log_slope = self.forward(x)
            x = np.clip(x + (z - found) * np.exp(-log_slope), low, high)
        return x


@lru_cache(maxsize=64)
def _table(warp: Warp) -> tuple[Host, Host]:
    """Places and their warps. A warp bends on the scale of the way to a centre or an edge."""
    anchors = [place for place in (*warp.centres, *warp.edges) if math.isfinite(place)]
    knots = np.unique(np.add.outer(anchors, warp.scale * OFFSETS))
    table = warp.forward(knots)[0]
    known = np.isfinite(table)
    return knots[known], np.maximum.accumulate(table[known])
