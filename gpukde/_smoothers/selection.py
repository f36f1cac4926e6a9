"""Choosing the window by leave-one-out error."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._neighbors.windows import candidates_for_k
from .columns import MOST_TRIAL_COLUMNS, SEARCHED_ROWS, bandwidth_per_column
from .left_out import LeftOut
from .lines import WITH_MASS
from .local import fit_locally, has_fast_method
from .nearest import NearestFit
from .pairs import Pairs
from .widening import WIDEST, Blend, Ladder
from .window import FixedWindow

# Rows scored, where scoring them all would be slow: with exact sums, and binned in 2-D and 3-D.
SCORED_EXACTLY, SCORED_BINNED = 2000, 100_000
MOST_K = 1024
MOST_HALVINGS = 30
MIN_ROWS_TRIED = 2.0 ** np.arange(1, 9)  # the candidates
# Squared errors of a mean row that halving the bandwidth or `min_rows` must save. From 0 to 1, the
# error on the scoreboard's real curves rose by 0.3%, and on five known ones fell by 2.6%.
CAUTION = 1.0


class Choice(NamedTuple):
    error: float
    columns: Host  # those in use
    window: FixedWindow  # over those
    ladder: Ladder


def choose_window(window: FixedWindow, pairs: Pairs, spans: Host) -> Choice:
    """The given window's bandwidth is the scale of each column, and `spans` are their ranges."""
    scales, rows = window.bandwidth, pairs.rows()
    min_rows = MIN_ROWS_TRIED[: max(2, int((rows / 4 >= MIN_ROWS_TRIED).sum()))]
    min_rows = min_rows[1::2] if pairs.size > SCORED_BINNED else min_rows
    ladder = Ladder(WIDEST * spans, window.weight / rows, min_rows)
    if len(scales) == 1:
        # Fine detail shows only in a window narrow enough, so the search goes at least so far.
        least_halvings = math.log2(4 * min(256, pairs.size / 3))
        return _Multiples(window, pairs, ladder, 4 * scales).choose(least_halvings)
    found = bandwidth_per_column(window, pairs, ladder.widest)
    starts = [found]
    if len(scales) > MOST_TRIAL_COLUMNS:  # the search could not try them all at once
        starts.append(8 * scales)
    elif pairs.size > SEARCHED_ROWS and (found > 2 * scales).any():
        starts.append(np.minimum(found, scales))  # what looks flat in some rows may bend in all
    choices = [_Multiples(window, pairs, ladder, 2 * start).choose(1) for start in starts]
    return min(choices, key=lambda choice: choice.error)


class _Multiples:
    """Of the bandwidths `start`, infinite for idle columns, each with every `min_rows`."""

    def __init__(self, window: FixedWindow, pairs: Pairs, ladder: Ladder, start: Host) -> None:
        self._used = used = np.flatnonzero(np.isfinite(start))
        self._window = window._replace(bandwidth=start[used])
        self._ladder = ladder._replace(widest=ladder.widest[used])
        fast = has_fast_method(self._window)
        self._cheap = pairs.size <= (SCORED_BINNED if fast else SCORED_EXACTLY)
        most = (pairs.size if len(used) == 1 else SCORED_BINNED) if fast else SCORED_EXACTLY
        self._left_out = LeftOut(window.backend.xp, pairs, most)
        self._pairs, self._points = pairs.of_columns(used), self._left_out.pairs.of_columns(used)
        self._caution = CAUTION / max(self._points.rows(), 16)
        self._errors: dict[float, Host] = {}  # by the number of halvings

    def choose(self, least_halvings: float) -> Choice:
        self._descend(0, least_halvings)
        if self._cheap:
            self._descend(max(self._best() - 0.5, 0.5), 0)
        errors, halvings, places = self._errors, self._best(), sorted(self._errors)
        trial = len(errors[halvings]) - 1 - _first_least(errors[halvings][::-1])
        error = float(errors[halvings][trial])
        if 0 < (index := places.index(halvings)) < len(places) - 1:
            around = np.array(places[index - 1 : index + 2])
            bend, slope, _ = np.polyfit(around - halvings, [errors[p][trial] for p in around], 2)
            if bend > 0:
                halvings = float(np.clip(halvings - slope / (2 * bend), around[0], around[2]))
        window = self._window._replace(bandwidth=self._bandwidth(halvings))
        ladder = self._ladder._replace(min_rows=self._ladder.min_rows[trial, None])
        error /= math.exp(self._caution * halvings)  # which means nothing across starts
        return Choice(error, self._used, window, ladder)

    def _descend(self, halvings: float, least_halvings: float) -> None:
        """While the error falls. Each rung blends with the last, so it takes one plain fit."""
        xp, ladder = self._window.backend.xp, self._ladder
        blend = ladder.climb(xp, self._fit_at, self._bandwidth(halvings))
        self._score(halvings, blend)
        while halvings < min(max(least_halvings, self._best() + 1), MOST_HALVINGS):
            halvings += 1
            found = self._fit_at(self._bandwidth(halvings), None)
            blend = ladder.blend(xp, found, partial(blend.at, xp))
            self._score(halvings, blend)

    def _bandwidth(self, halvings: float) -> Host:
        return np.minimum(self._window.bandwidth * 2.0**-halvings, self._ladder.widest)

    def _fit_at(self, bandwidth: Host, place: Array | None) -> Array:
        points = [x if place is None else x[place] for x in self._points.columns]
        found = fit_locally(
            self._window._replace(bandwidth=bandwidth), self._pairs, points, WITH_MASS
        )
        return self._left_out.without_own(found, place)

    def _score(self, halvings: float, blend: Blend) -> None:
        errors = self._window.backend.to_host(self._left_out.errors_on_trial(blend))
        boldness = halvings - np.log2(self._ladder.min_rows)
        self._errors[halvings] = errors * np.exp(self._caution * boldness)

    def _best(self) -> float:
        places = sorted(self._errors)
        return places[_first_least([self._errors[place].min() for place in places])]


def choose_k(xp: Any, fit: NearestFit, pairs: Pairs) -> int:
    """Larger windows are tried a few at a time, until some in a row bring nothing."""
    if pairs.rows() == 1:
        return 1
    left_out = LeftOut(xp, pairs, SCORED_EXACTLY)
    candidates = candidates_for_k(min(pairs.rows() - 1, MOST_K))
    errors: list[float] = []  # from the widest window so far, which bridges gaps best in a draw
    while len(errors) < len(candidates) and (not errors or _first_least(errors) < 12):
        with_own_row = [k + 1 for k in candidates[len(errors) :][:6]]
        for found in fit.fit_each(left_out.pairs.columns, with_own_row):
            errors.insert(0, float(left_out.losses(left_out.without_own(found)[0]).sum()))
    return candidates[len(errors) - 1 - _first_least(errors)]


def _first_least(errors: Any) -> int:
    """Among errors that are the same but for rounding."""
    return int(np.argmax(np.array(errors) <= min(errors) * (1 + 1e-8) + 1e-14))
