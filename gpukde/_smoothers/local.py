"""Local fits with a bandwidth, each by the cheapest method that keeps the promise.

The points are halved, again and again, and each part keeps only the samples within its reach. A
part is offered to fields, then to finer fields, where those would be faster than exact sums.
Exact sums take what they leave.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._neighbors.sites import merge_equal
from .._readers.answers import Answers
from . import running
from .fields import SETUP_NANOSECONDS, Fields, plan_fields
from .lines import outputs_of
from .pairs import Box, Pairs, box_of
from .window import FARTHEST, PROMISED, FixedWindow

# Of the first fields, per axis, in `tol` over the largest |y|. It decides only how many points
# are left to the finer fields, since each fit is checked against its own bound.
SUM_ERROR = {1: 1e-3, 2: 3e-3, 3: 5e-3}
FINEST_ERROR = 1e-12
SPLIT_NANOSECONDS = 30  # per row or point
MOST_ROWS_AFAR = 1 << 13  # summed one by one for a point where nothing is promised
WIDE = 8  # reaches; a wider part may hold mostly empty space


class _Part(NamedTuple):
    pairs: Pairs
    points: list[Array]
    place: Array | None  # in the result; None for all of it
    errors: tuple[float, ...]  # of the fast methods not yet tried

    def keep(self, index: Array) -> "_Part":
        place = index if self.place is None else self.place[index]
        return self._replace(points=[u[index] for u in self.points], place=place)


def fit_locally(window: FixedWindow, pairs: Pairs, points: Sequence[Array], outputs: int) -> Array:
    """The first `outputs` that `lines` lists. NaN where there is no fit."""
    xp, size = window.backend.xp, len(points[0])
    result = xp.full((outputs, size), np.nan)

    def store(place: Array | None, found: Array) -> None:
        for target, values in zip(result, found, strict=False):
            target[slice(None) if place is None else place] = values

    parts = [_Part(pairs, list(points), None, _errors(window))]
    while parts:
        part = parts.pop()
        if not len(part.points[0]):
            continue
        box, bad = box_of(window.backend, part.points)
        if bad:
            parts.append(part.keep(xp.flatnonzero(xp.isfinite(xp.stack(part.points)).all(axis=0))))
            continue
        reach = window.reach * window.bandwidth
        part = part._replace(pairs=part.pairs.within(xp, box[0] - reach, box[1] + reach))
        if not part.pairs.size:
            store(part.place, np.full(outputs, np.nan))
            continue
        spans = (box[1] - box[0]) / reach
        if (found := _fit_fast(window, part, box, spans, outputs)) is not None:
            store(part.place, found.values)
            parts.append(part.keep(found.left(xp))._replace(errors=part.errors[1:]))
        elif _worth_halving(window, part, spans):
            axis = int(spans.argmax())
            low, high = box[0][axis], box[1][axis]
            lower = part.points[axis] <= min(low / 2 + high / 2, np.nextafter(high, low))
            parts += [part.keep(xp.flatnonzero(half)) for half in (lower, ~lower)]
        else:
            store(part.place, _fit_exactly(window, part.pairs, part.points, box))
    return result


def has_fast_method(window: FixedWindow) -> bool:
    return len(window.bandwidth) <= (1 if window.kernel.compact else max(SUM_ERROR))


def _errors(window: FixedWindow) -> tuple[float, ...]:
    if not has_fast_method(window):
        return ()
    if window.kernel.compact:
        return (0.0,)
    # A power of two, so that the filters of earlier calls serve again.
    error = 2.0 ** np.floor(np.log2(SUM_ERROR[len(window.bandwidth)] * window.tol / window.largest))
    return (float(error), FINEST_ERROR) if error > FINEST_ERROR else (FINEST_ERROR,)


def _fit_fast(
    window: FixedWindow, part: _Part, box: Box, spans: Host, outputs: int
) -> Answers | None:
    """None where exact sums or halving would be cheaper."""
    pairs, size = part.pairs, len(part.points[0])
    each = window.backend.costs.array_term * len(spans)
    exact = each * pairs.size * size / np.maximum(spans / 2.5, 1).prod()
    if not part.errors or exact < SETUP_NANOSECONDS:
        return None
    if window.kernel.compact:
        worth = running.ROW_NANOSECONDS * (pairs.size + size) < exact
        return running.fit_running(window, pairs, part.points[0]) if worth else None
    if (np.spacing(np.maximum(-box[0], box[1])) > window.bandwidth / 64).any():
        return None  # float64 cannot place a lattice there
    plan = plan_fields(window, pairs, box, size, part.errors[0])
    halving = 2 * SETUP_NANOSECONDS + SPLIT_NANOSECONDS * (pairs.size + size)
    hollow = spans.max() > WIDE and plan.cell_nanoseconds > halving
    if hollow or not plan.fits or plan.nanoseconds > exact:
        return None
    # Interpolating fails where the fit bends sharply, so the last attempt does without it.
    interpolate = len(part.errors) > 1
    return Fields(window, pairs, box, plan.binning).fit(part.points, outputs, interpolate)


def _worth_halving(window: FixedWindow, part: _Part, spans: Host) -> bool:
    terms = part.pairs.size * len(part.points[0])
    if spans.max() > 1e6:  # offsets that large could overflow
        return True
    return terms > window.pairs_at_once and spans.max() > (0.5 if len(spans) <= 3 else 2)


def _fit_exactly(window: FixedWindow, pairs: Pairs, points: list[Array], box: Box) -> Array:
    """Tied rows and tied points are each taken once; so are close rows, beyond the promise."""
    xp = window.backend.xp
    if len(points[0]) < 16 or pairs.size * len(points[0]) < 4 * window.pairs_at_once:
        return window.exact(pairs, points)
    low, high = box_of(window.backend, pairs.columns)[0]
    gap = float((np.maximum(box[0] - high, low - box[1]) / window.bandwidth).max())
    if gap > FARTHEST:
        return xp.full((outputs_of(pairs), len(points[0])), np.nan)
    if gap > PROMISED and pairs.size > MOST_ROWS_AFAR:
        pairs = pairs.coarsened(xp, window.bandwidth * min(window.tol**0.5 / 4, 1 / 128))
    else:
        pairs = pairs.merged(xp)
    if (found := merge_equal(xp, points)) is None:
        return window.exact(pairs, points)
    return window.exact(pairs, [u[found[0]] for u in points])[:, found[1]]
