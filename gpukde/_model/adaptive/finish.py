"""From condensed rows to the adaptive estimate: warp, guide, smooth."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from gpukde_kernels.rows import Host

from .cells import Cells, numbered
from .condense import Condensed
from .form import Adaptive, Component, Kernels, warped_box
from .guide import Normals
from .mirror import mirrored
from .normality import fitting_normal
from .search import MOST_COMPONENTS, WARP_PRICE, Attempt, Search
from .smoothing import BLENDS, Choice, Points, best_width
from .warp import LOGARITHM, Warp
from .warp_search import STRAIGHT

# On fifteen small real data sets, the plain share raised the held-out log density by 0.03 a row.
FEW_ROWS, ENOUGH_ROWS, PLAIN_WIDTH = 60, 180, 0.7
LEAST_ROW_SHARE = 1e-3  # of a row, for a component to put a kernel there
# What kernels must gain in log-likelihood over a component's normal. Where a few columns needed
# several normals, none is likely to be exact; on real data, kernels then win the near draws.
LEAST_GAIN, LEAST_GAIN_IN_MIXTURE = 2.0, -0.5
LEAST_GAIN_AT_CORNER = 4.0  # of edges, where the kernels' noise shows as a hook
LEAST_GAIN_IN_BOX = 8.0  # over a single normal there; at 4, one flat square in 50 got a hook
COLLINEAR_THICKNESS = 1e-6  # a thickness, over the length; float32 gives a tenth of that
COLLINEAR_NEARBY = 1e-3  # the same, for the steps between nearby rows
MOST_LOOKED_AT = 4096  # rows, for those two
MOST_DITHER = 0.2  # a lattice's step, in the warped space; a coarser one is rounding
MOST_KERNELS, MERGED_WITHIN = 4096, 0.3  # in a kernel's widths; a cell holds 0.75% of its variance
SURE_ROWS = 20_000  # with which a guide that stopped growing early has missed no humps
STEPS_ON_ALL_ROWS = 2  # the first is exact where the normals do not overlap
NEW_ROW_SPREAD = 3  # over the rows: how much more variance new rows have than those fitted
STRAY_ROWS, STRAY_WIDTH = 0.1, 4.0  # one wide kernel, so that no new row is a total surprise


def fit(rows: Condensed, adjust: float = 1.0) -> Adaptive:
    if len(rows.columns) == 1 and adjust == 1 and _endless(rows):
        (column,) = rows.columns
        if form := one_normal(column.values, column.weights, rows.size):
            return form
    given, rows = rows, mirrored(rows)
    search = Search(rows)
    stray = STRAY_ROWS / (rows.size + 1)
    mass = 1 - stray
    if _collinear(rows):  # there is no density, so round kernels show where the rows lie
        warps = tuple(proposals[1].warp for proposals in search.proposals)
        shape = adjust**2 * np.eye(len(warps))
        components = [_plain(rows, search.warped(warps)[0], shape, mass)]
    else:
        finish = _best_finish(search)
        warps = finish.warps
        # Few rows cannot tell one guide from another, so a plain estimate takes a share.
        plain = 0.8 / (1 + (rows.size / FEW_ROWS) ** 3) * (rows.size < ENOUGH_ROWS)
        plain /= 2.0 ** sum(warp.abrupt_ends for warp in warps)  # it makes horns there
        numbers = range(len(finish.choices))
        components = [finish.component(k, adjust, mass * (1 - plain)) for k in numbers]
        components += [finish.plain(adjust, mass * plain)] if plain else []
    # Beyond an edge the warp has a tail of its own, and a wide kernel would show as a hook.
    low, high = np.isfinite([warp.edges for warp in warps]).T
    widths = np.array([STRAY_WIDTH, STRAY_WIDTH / 2, 1])[low.astype(int) + high]
    turn = rows.period / [warp.scale for warp in warps]
    widths = np.where(turn > 0, np.minimum(widths, turn / 2), widths)  # which is flat enough
    centre = (STRAY_WIDTH - 1) * (low.astype(float) - high)
    wide = Kernels(centre[None], np.array([stray]), np.diag(widths**2))
    box = warped_box(warps, rows.low, rows.high)
    bounded = _within_bounds([*components, Component(wide)], box)
    if rows is not given:  # the images' mass goes to all alike
        bounded = _within_bounds(bounded, warped_box(warps, given.low, given.high), True)
    atoms = tuple(column.values[column.atom] for column in rows.columns)
    return Adaptive(warps, bounded, given.low, given.high, rows.period, given.size, atoms)


def _best_finish(search: Search) -> "_Finish":
    """The search can take many humps for one flat stretch, which plain kernels then beat."""
    found = _Finish(search, search.best())
    count, boxy = len(found.choices), any(warp.boxy for warp in found.warps)
    one_hump = count == 1 and not found.choices[0].blend and not boxy
    many = search.rows.size > SURE_ROWS and not (boxy and search.d == 1)  # which may hide a cycle
    sure = one_hump or (many and count < MOST_COMPONENTS / 2)
    if sure or (plainest := search.plainest()) is None:
        return found
    rival = _Finish(search, plainest, thorough=True)
    # At a corner of declared bounds, noise that wins a near draw would show as a hook.
    margin = LEAST_GAIN_IN_BOX * (sum(warp.has_edge for warp in rival.warps) > 1)
    return rival if rival.choices[0].blend and rival.score > found.score + margin else found


def _collinear(rows: Condensed) -> bool:
    """Whether a column follows from the others but for rounding, among few enough for a grid."""
    if not 1 < len(rows.columns) <= 4:
        return False
    x = np.ascontiguousarray(rows.places()[0].T)
    x = x[:, :: 1 + x.shape[1] // MOST_LOOKED_AT]
    if _thickness(x - np.median(x, axis=1, keepdims=True), 0.9) > COLLINEAR_THICKNESS:
        return False
    lag = 1 + x.shape[1] // 128  # far clusters lie on a line too, but each is thick
    return _thickness(x[:, lag:] - x[:, :-lag], 0.5) < COLLINEAR_NEARBY


def _thickness(x: Host, level: float) -> float:
    """Of `(d, m)` offsets, in their thinnest direction, over this quantile of their length."""
    x = x / (np.quantile(abs(x), level, axis=1) + 1e-12 * abs(x).max(axis=1) + 1e-300)[:, None]
    x = np.vstack([x, np.ones(x.shape[1])])
    x /= abs(x).max(axis=0)  # so that no outlier makes a line of the rest
    lengths = np.linalg.eigvalsh(x @ x.T)
    return float(abs(lengths[0] / lengths[-1]) ** 0.5)


def _endless(rows: Condensed) -> bool:
    return not (rows.period.any() or np.isfinite([rows.low, rows.high]).any())


def one_normal(values: Host, weights: Host, size: float) -> Adaptive | None:
    """Of ascending values on the whole line, if a normal explains them as they are."""
    if (found := fitting_normal(values, weights, size)) is None:
        return None
    (mean, sd), standard = found, _standard_normal(float(size))
    return standard._replace(warps=(Warp((mean,), STRAIGHT * sd, LOGARITHM, 0.0, 1 / STRAIGHT),))


@lru_cache(maxsize=16)
def _standard_normal(size: float) -> Adaptive:
    """Members of one size share these components, and so can be read together."""
    stray, centre, endless = STRAY_ROWS / (size + 1), np.zeros((1, 1)), np.full(1, np.inf)
    normal = Kernels(centre, np.array([1 - stray]), np.array([[1 + NEW_ROW_SPREAD / size]]))
    wide = Kernels(centre, np.array([stray]), np.array([[STRAY_WIDTH**2]]))
    components = Component(normal, size=size), Component(wide)
    return Adaptive((), components, -endless, endless, np.zeros(1), size, (np.empty(0),))


class _Finish:
    """Turns each normal of the guide into a component of the estimate."""

    def __init__(self, search: Search, best: Attempt, thorough: bool = False) -> None:
        self.warps = best.warps
        self.rows, self.fitted = search.rows, best.grower.normals(best.guide.sums)
        z, self.blur, _ = search.warped(best.warps)
        self.z = np.hstack(list(z + search.shifts(best.warps)[:, :, None]))  # with their images
        self.least_gain = LEAST_GAIN
        if len(best.guide.sums) == 1 and sum(warp.abrupt_ends for warp in best.warps) > 2:
            self.least_gain = LEAST_GAIN_IN_BOX
        elif any(warp.has_edge for warp in best.warps):
            self.least_gain = LEAST_GAIN_AT_CORNER if len(z) > 1 else LEAST_GAIN
        elif len(best.guide.sums) > 1 and len(z) <= 3:
            self.least_gain = LEAST_GAIN_IN_MIXTURE
        self._share_out()
        if (search.used.step or 1) > 1 and not self.rows.period.any():
            for _ in range(STEPS_ON_ALL_ROWS):  # of EM, as the search skipped some
                self.fitted = best.grower.normals(np.array(list(map(self._sums, self.shares))))
                self._share_out()
        self._price = WARP_PRICE * search.log_size
        numbers = range(len(self.shares))
        self.choices = [self._choice(k, search.settled, thorough) for k in numbers]
        self.score = search.foreseen(best, self.log_likelihood) + sum(c.gain for c in self.choices)

    @cached_property
    def normals(self) -> Normals:
        return _simplified(self.fitted, self.warps, self._price)

    def _sums(self, shares: Host) -> Host:
        """As the guide keeps them, for a component with these shares of the rows."""
        weights, squares = shares * self.rows.weights, shares * self.rows.squares
        whole = Cells.of(self.z, self.blur, weights, squares, np.zeros(len(shares), np.intp))
        return np.append(whole.moments * whole.weights, whole.squares)

    def _share_out(self) -> None:
        self.whiten = np.linalg.inv(np.linalg.cholesky(self.fitted.covariances))
        heights = np.log(self.fitted.weights) + np.linalg.slogdet(self.whiten)[1]
        logs = np.array(
            [h - (self._whitened(k, self.z) ** 2).sum(0) / 2 for k, h in enumerate(heights)]
        )
        logs = logs.reshape(-1, len(self.rows.weights))
        top = logs.max(axis=0)
        shares = np.exp(np.maximum(logs - top, -60))
        total = shares.sum(axis=0)
        self.shares = (shares / total).reshape(len(heights), -1)
        self.log_likelihood = self.rows.weights @ (top + np.log(total / self.fitted.weights.sum()))

    @cached_property
    def _dither(self) -> Host:
        """Without it, rows on a fine lattice would beat against the bins that score the widths."""
        steps = np.sqrt(12 * self.blur)
        steps *= (steps < MOST_DITHER) & (_one_draw(self.rows) < 0.5)
        steps *= np.random.default_rng(0).random(steps.shape) - 0.5
        return steps

    def _whitened(self, k: int, z: Host) -> Host:
        return self.whiten[k] @ (z - self.fitted.means[k, :, None])

    def plain(self, adjust: float, mass: float) -> Component:
        """With the guide's mean shape."""
        shape = np.average(self.fitted.covariances, axis=0, weights=self.fitted.weights)
        # The warped axes have a spread of about 1, which keeps a guide of narrow normals in check.
        shape = adjust**2 * (shape + 0.3 * np.eye(len(shape)))
        return _plain(self.rows, self.z[:, : len(self.rows.weights)], shape, mass)

    def _rows_of(self, k: int) -> tuple[Host, Host, Host]:
        """A component's rows, their places, and its shares of them."""
        near = np.flatnonzero(self.shares[k] >= LEAST_ROW_SHARE * self.shares[k].max())
        row = near % len(self.rows.weights) if self.rows.period.any() else near
        return row, self.z.take(near, axis=1), self.shares[k][near]

    def _choice(self, k: int, smooth: bool, thorough: bool) -> Choice:
        row, z, shares = self._rows_of(k)
        weights = self.rows.weights[row]
        own, draw = shares * weights, shares * self.rows.squares[row] / weights
        blur, moves = self.blur.take(row, axis=1), self._dither.take(row, axis=1)
        blur *= (self.whiten[k] ** 2).sum(axis=0)[:, None]
        dither = np.einsum("ij,ij->j", blur, moves != 0)
        z += moves
        points = Points(self._whitened(k, z), weights, own, draw, dither)
        return best_width(points, blur.max(axis=0), self.least_gain, smooth, thorough)

    def component(self, k: int, adjust: float, mass: float) -> Component:
        weight, mean, covariance, size = (part[k] for part in self.normals)
        d, weight = len(mean), mass * weight / self.normals.weights.sum()
        _, width, blend = self.choices[k]
        # What `adjust` acts on: a wide kernel stands for a smooth shape, and is not itself a blur.
        usual = min(width, size ** (-1 / (d + 4)))
        if adjust < 1:
            width, blend = adjust * usual, BLENDS[-1]
        extra = max(adjust**2 - 1, 0) * usual**2
        normal = Kernels(mean[None], np.array([weight * (1 - blend)]), (1 + extra) * covariance)
        if not blend:
            return Component(normal, size=size)
        row, z, shares = self._rows_of(k)
        pull, own = (1 - width**2) ** 0.5, shares * self.rows.weights[row]
        centres, own = mean + pull * (z.T - mean), own * (weight * blend / own.sum())
        detail = Kernels(centres, own, (width**2 + extra) * covariance)
        detail, one_draw = _merged(detail, _one_draw(self.rows)[row])
        return Component(normal, detail, pull, size, one_draw)


def _plain(rows: Condensed, z: Host, shape: Host, mass: float) -> Component:
    """Kernels on the rows themselves, of this covariance times Scott's factor."""
    covariance = PLAIN_WIDTH**2 * rows.size ** (-2 / (len(z) + 4)) * shape
    kernels = Kernels(z.T, mass / rows.size * rows.weights, covariance)
    kernels, one_draw = _merged(kernels, _one_draw(rows))
    return Component(None, kernels, 1.0, rows.size, one_draw)


def _merged(group: Kernels, one_draw: Host) -> tuple[Kernels, Host]:
    """Kernels that all but coincide become one, and all widen by the variance that this removes.

    A heavy draw keeps a kernel of its own, so that it can still be left out.
    """
    centres, weights, covariance = group
    if len(weights) <= MOST_KERNELS or len(covariance) > 3:
        return group, one_draw
    t = np.linalg.inv(np.linalg.cholesky(covariance)) @ (centres - centres[weights.argmax()]).T
    index = np.rint(t / MERGED_WITHIN + 0.123)  # off the lattice of rounded rows
    index -= index.min(axis=1, keepdims=True)
    if (shape := index.max(axis=1) + 1).prod() > 2.0**60:
        return group, one_draw
    draws = weights * one_draw
    keys = np.ravel_multi_index(index.astype(np.intp), shape.astype(np.intp))
    heavy = draws > 4 * (weights @ draws) / weights.sum()
    keys[heavy] = keys.max() + 1 + np.arange(heavy.sum())
    cell = numbered(keys)
    total = np.bincount(cell, weights)
    middle = centres[weights.argmax()]
    offsets = (centres - middle).T
    means = np.array([np.bincount(cell, weights * axis) for axis in offsets]) / total
    offsets = offsets - means[:, cell]
    covariance = covariance + (offsets * weights) @ offsets.T / weights.sum()
    return Kernels(middle + means.T, total, covariance), np.bincount(
        cell, weights * draws
    ) / total**2


def _one_draw(rows: Condensed) -> Host:
    return np.minimum(rows.squares / rows.weights**2, 1)


def _simplified(normals: Normals, warps: tuple[Warp, ...], price: float) -> Normals:
    """Without the departures from a standard normal that may well be noise.

    An edge lies far out in the warped space, where a slight error in a mean, a width or a
    correlation would bend the density up or down.
    """
    weights, means, covariances, sizes = normals
    widths = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    correlations = covariances / widths[:, :, None] / widths[:, None]
    edged = np.array([warp.has_edge for warp in warps])
    if len(warps) > 1:  # at a corner, the bend is multiplied
        correlations = _sure_of(correlations, sizes, price * (1 + np.outer(edged, edged)))
    loss = sizes[:, None] * ((means**2 + widths**2 - 1) / 2 - np.log(widths))
    standard = (loss < 2 * price) & edged
    widths = widths * np.sqrt(1 + NEW_ROW_SPREAD / sizes[:, None])
    means, widths = np.where(standard, 0, means), np.where(standard, 1, widths)
    return Normals(weights, means, correlations * widths[:, :, None] * widths[:, None], sizes)


def _sure_of(correlations: Host, sizes: Host, prices: Host) -> Host:
    """Without those that do not earn their prices, one by one and all together."""
    d = len(prices)
    doubted = correlations * (sizes[:, None, None] * correlations**2 > 2 * prices)
    doubted[:, range(d), range(d)] = 1
    loss = np.linalg.slogdet(doubted)[1] - np.linalg.slogdet(correlations)[1]
    loss += np.trace(np.linalg.pinv(doubted) @ correlations, axis1=1, axis2=2) - d
    saved = (prices * (doubted == 0)).sum(axis=(1, 2)) / 2
    sound = (np.linalg.eigvalsh(doubted)[:, 0] > 0) & (sizes * loss / 2 <= saved)
    return np.where(sound[:, None, None], doubted, correlations)


def _within_bounds(
    components: Sequence[Component], box: Host, alike: bool = False
) -> tuple[Component, ...]:
    """Scale each group of kernels so that its weight lies in the box; or all `alike`, to 1."""
    if not np.isfinite(box).any():
        return tuple(components)
    groups = [group for part in components for group in part[:2] if group is not None]
    whole = sum(group.weights @ group.inside(box) for group in groups) if alike else None

    def scaled(group: Kernels | None) -> Kernels | None:
        if group is None:
            return None
        inside = whole or group.weights @ group.inside(box) / group.weights.sum()
        return group._replace(weights=group.weights / max(inside, 1e-3))

    return tuple(
        part._replace(normal=scaled(part.normal), detail=scaled(part.detail)) for part in components
    )
