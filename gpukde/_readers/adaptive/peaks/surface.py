"""The log density as a surface over the warped space, with its gradient.

The height at `z` is `log f(x)`, the warps' slopes included. A warp keeps the order of its axis, so
the surface has the peaks and saddles of `f`, and yet its kernels are normal. Points are `(d, m)`.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from ...._model.adaptive.form import Adaptive, Kernels, warped_box
from ...._model.adaptive.warp import Warp
from ..group import Group

PAIRS_AT_ONCE = 1 << 15  # of points and kernels; more leave the cache
NUMBERS_AT_ONCE = 1 << 18  # in the arrays that hold something per point and group
KNOT_STEP = 0.01  # of a table of slopes, near the middle; it is then within about 2e-5
DIFFERENCE = 1e-4


class Part(NamedTuple):
    """A group of kernels, and what their sampling noise follows from."""

    kernels: Kernels
    size: float  # the effective number of rows
    squares: Host | None = None  # per kernel, the sum of its draws' squared weights


class Slope:
    """`log T'` along one warped axis. At an edge, its derivatives are those of the inner side."""

    def __init__(self, warp: Warp, span: Host | None = None) -> None:
        """With a `span`, the values come from a table that covers it, which is much sooner."""
        self._warp, self.edges = warp, warp.place(np.array(warp.edges))
        self._table: tuple[Host, ...] = ()
        if span is not None:
            low, high = np.arcsinh(span.clip(*self.edges) / 4)
            knots = 4 * np.sinh(np.linspace(low, high, 3 + int(4 * (high - low) / KNOT_STEP)))
            logs = warp.forward(warp.back(knots))[1]
            rises = np.gradient(logs, knots, edge_order=2)
            self._table = knots, logs, rises, -np.gradient(rises, knots)

    def __call__(self, z: Host) -> tuple[Host, Host, Host]:
        """The value, its derivative, and how sharply it bends down."""
        inside = z.clip(*self.edges)
        if self._table:
            logs, rise, bend = (np.interp(inside, self._table[0], one) for one in self._table[1:])
        else:
            near = np.add.outer([-DIFFERENCE, 0, DIFFERENCE], inside)
            kept = near.clip(*self.edges)
            below, logs, above = self._warp.forward(self._warp.back(kept))[1]
            rise = (above - below) / (kept[2] - kept[0])
            bend = (2 * logs - below - above) / DIFFERENCE**2 * (kept == near).all(axis=0)
        past = z - inside
        return logs - abs(past), np.where(past, -np.sign(past), rise), np.maximum(bend, 0)


class Surface:
    def __init__(
        self, form: Adaptive, parts: Sequence[Part], slopes: Sequence[Slope], error: float
    ) -> None:
        """Groups that add less than `error` of the density at a point are skipped there."""
        self.form, self.parts, self.slopes, self.error = form, parts, slopes, error
        self.turn, self.d = form.turn[:, None], len(slopes)
        self._periodic = bool(self.turn.any())
        self._bounds = warped_box(form.warps, form.low, form.high)[..., None]
        self._edges = np.array([slope.edges for slope in slopes]).T[..., None]
        self.walled = bool(np.isfinite([self._bounds, self._edges]).any())

        shapes = [_Shape(part) for part in parts]
        terms = [(shape, shift) for shape in shapes for shift in self._shifts(shape.part.kernels)]
        self._terms = [shape for shape, _ in terms]
        self._middles = np.array([shape.middle + shift[:, None] for shape, shift in terms])
        self._whiten = np.array([shape.whiten for shape in self._terms])
        self._precisions = (self._whiten.mT @ self._whiten).reshape(len(terms), -1)
        self._log_tops = np.array([[shape.log_top] for shape in self._terms])
        self._single = np.array([shape.part.squares is None for shape in self._terms])

    def _shifts(self, kernels: Kernels) -> Host:
        """By whole turns, to the images that reach within half a turn of 0."""
        turn = self.turn[:, 0]
        if not self._periodic:
            return turn[None]
        reach = np.sqrt(-2 * math.log(self.error) * kernels.covariance.diagonal())
        ends = np.array([kernels.centres.min(axis=0) - reach, kernels.centres.max(axis=0) + reach])
        first, last = np.rint(ends / np.where(turn, turn, np.inf)).astype(int)
        return -turn * list(itertools.product(*map(range, first, last + 1)))

    def wrap(self, z: Host) -> Host:
        """Within half a turn of 0. Of a difference, that is the shortest way."""
        if not self._periodic:
            return z
        return z - self.turn * np.rint(z / np.where(self.turn, self.turn, np.inf))

    def warped(self, x: Host) -> Host:
        """Points beyond a bound are put on it."""
        x = x.clip(-1e100, 1e100).clip(self.form.low[:, None], self.form.high[:, None])
        z = np.array([self.form.warped(axis, along)[0] for axis, along in enumerate(x)])
        return self.wrap(z.clip(-1e9, 1e9))

    def back(self, z: Host) -> Host:
        """A point on an edge or a bound comes back exactly there."""
        form, x = self.form, self.form.back(z)
        edges = np.array([warp.edges for warp in form.warps]).T
        places = [*edges, form.low, form.high]
        for wall, place in zip([*self._edges, *self._bounds], places, strict=True):
            x = np.where(z == wall, place[:, None], x)
        return x.clip(form.low[:, None], form.high[:, None])

    def walls(self, z: Host) -> tuple[Host, Host]:
        """The limits of a step. The density falls away past an edge, so no ascent leaves by one."""
        (low, high), (first, last) = self._bounds, self._edges
        return (
            np.where(z >= first, np.maximum(first, low), low),
            np.where(z <= last, np.minimum(last, high), high),
        )

    def _sums(self, z: Host, pulls: bool = False) -> tuple[Host, Host, Host]:
        """The warped log density, each term's share, and the whitened way from each to `z`."""
        t = self._whiten @ (self.wrap(z) - self._middles)
        logs = self._log_tops - 0.5 * np.einsum("gjm,gjm->gm", t, t)
        if not self._single.all():
            least = logs[self._single].max(axis=0) + math.log(self.error)
            for term in np.flatnonzero(~self._single):
                shape = self._terms[term]
                near = np.flatnonzero(shape.ceiling(t[term]) > least)
                logs[term] = -np.inf
                if len(near):
                    sums = shape.sums(t[term][:, near], shape.moments[: None if pulls else 1])
                    logs[term, near] = shape.log_top + np.log(sums[0])
                    if pulls:
                        t[term][:, near] -= sums[1:] / sums[0]
        top = logs.max(axis=0)
        shares = np.exp(np.maximum(logs - top, -100))
        total = shares.sum(axis=0)
        return top + np.log(total), shares / total, t

    def log_slopes(self, z: Host) -> tuple[Host, Host, Host]:
        logs, rises, bends = zip(*map(Slope.__call__, self.slopes, z), strict=True)
        return np.sum(logs, axis=0), np.array(rises), np.array(bends)

    def in_pieces(self, function: Callable[..., tuple[Host, ...]], *arrays: Host) -> list[Host]:
        """`function` of a few points at a time. Points run along every array's last axis."""
        size = max(NUMBERS_AT_ONCE // (self.d * (self.d + len(self._terms))), 1)
        if arrays[0].shape[-1] <= size:
            return list(function(*arrays))
        starts = in_steps(range(0, arrays[0].shape[-1], size))
        found = [function(*(one[..., at : at + size] for one in arrays)) for at in starts]
        return [np.concatenate(pieces, axis=-1) for pieces in zip(*found, strict=True)]

    def logs(self, z: Host) -> Host:
        return self.in_pieces(lambda z: (self._sums(z)[0] + self.log_slopes(z)[0],), z)[0]

    def local(self, z: Host) -> tuple[Host, Host, Host]:
        """The log density, its gradient, and the `(m, d, d)` mean precision of its kernels."""
        logs, shares, t = self._sums(z, True)
        log_slope, rise, bend = self.log_slopes(z)
        t *= shares[:, None]
        gradient = rise - self._whiten.reshape(-1, self.d).T @ t.reshape(-1, z.shape[1])
        precision = shares.T @ self._precisions
        precision[:, :: self.d + 1] += bend.T  # a warp's centre may be far narrower than a kernel
        return logs + log_slope, gradient, precision.reshape(-1, self.d, self.d)

    def cells(self, z: Host, side: float) -> list[Host]:
        """Numbers of cells, in deviations of the kernels that bend most; and log densities."""
        sharpness = np.exp(2 * np.log(self._whiten.diagonal(0, 1, 2)).mean(axis=1))

        def of_piece(z: Host) -> tuple[Host, Host]:
            logs, shares, t = self._sums(z)
            term = (shares * sharpness[:, None]).argmax(axis=0)
            cells = cell_numbers(t[term, :, np.arange(len(term))].T / side) + term
            return cells, logs + self.log_slopes(z)[0]

        return self.in_pieces(of_piece, z)

    def variances(self, z: Host) -> Host:
        """Of the density from sample to sample, over its square."""

        def of_piece(z: Host) -> tuple[Host]:
            _, shares, t = self._sums(z)
            # For a normal, by the delta method along the way to the point.
            radii = np.einsum("gjm,gjm->gm", t, t)
            sizes = np.array([[shape.part.size] for shape in self._terms])
            own = (1.5 + radii**2 / 2) / sizes
            for term in np.flatnonzero(~self._single):
                shape, near = self._terms[term], np.flatnonzero(shares[term] > self.error)
                own[term] = 0
                own[term, near] = shape.noise(t[term][:, near])
            # A group's weight is also moved by chance among the other groups' rows beneath it.
            return ((shares**2 * own + shares * (1 - shares) / sizes).sum(axis=0),)

        return self.in_pieces(of_piece, z)[0]


class _Shape(Group):
    """A group whose sums are taken term by term, with their moments."""

    def __init__(self, part: Part) -> None:
        super().__init__(part.kernels, "numpy", "exact")
        self.part, self.middle, self.whiten = part, self._middle, self._whiten
        t, shares = self.centres, part.kernels.weights / self.weight
        self._features = np.vstack([t, -0.5 * (t * t).sum(axis=0), np.ones(len(shares))])
        self.moments = np.vstack([shares, shares * t])

    def sums(self, t: Host, values: Host, power: float = 1.0) -> Host:
        """Of `(k, kernels)` values, each times that power of its kernel at the points."""
        rows = np.empty((t.shape[1], len(t) + 2))
        rows[:, :-2], rows[:, -2], rows[:, -1] = t.T, 1, -0.5 * np.einsum("jm,jm->m", t, t)
        rows *= power
        size, result = max(PAIRS_AT_ONCE // values.shape[1], 1), np.empty((len(rows), len(values)))
        for start in range(0, len(rows), size):
            terms = rows[start : start + size] @ self._features
            np.exp(np.maximum(terms, -300 * power, out=terms), out=terms)
            np.matmul(terms, values.T, out=result[start : start + size])
        return result.T

    def noise(self, t: Host) -> Host:
        """The sum of each draw's squared share of the density."""
        squares = self.part.squares[None] / self.weight**2  # type: ignore[index]
        return self.sums(t, squares, 2)[0] / self.sums(t, self.moments[:1])[0] ** 2


def cell_numbers(t: Host) -> Host:
    """A hash of the whole numbers that are nearest to each point."""
    factors = np.random.default_rng(0).integers(1 << 62, size=len(t))
    return factors @ np.rint(t.clip(-1e15, 1e15)).astype(np.int64)
