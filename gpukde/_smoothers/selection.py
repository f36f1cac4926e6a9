"""Choosing the window by leave-one-out error.

Leaving a row out of a least-squares fit divides its residual by one minus its leverage, so nothing
is fitted twice.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._neighbors.sites import some_rows
from .._neighbors.windows import candidates_for_k
from .local import fit_locally, has_fast_method
from .nearest import NearestFit
from .pairs import Pairs
from .window import FixedWindow

EXACTLY_SCORED, SCORED = 2000, 100_000  # rows, where scoring them all would be slow
MOST_K = 1024
LEAST_FREEDOM = 1e-5  # one minus the leverage, under which the others say nothing about a row
MOST_STEPS = 24


class _Score:
    """The weighted sum of squared leave-one-out errors over some rows."""

    def __init__(self, xp: Any, pairs: Pairs, most: int) -> None:
        if pairs.size > most:
            pairs = pairs.take(some_rows(xp, [*pairs.columns, pairs.y], most))
        self.points, self._xp, self._weights, self._y = pairs.columns, xp, pairs.weights, pairs.y
        self._limits = float(self._y.min()), float(self._y.max())
        self._whole = pairs.size if pairs.weights is None else float(pairs.weights.sum())

    def __call__(self, fits: Sequence[Array]) -> float:
        """Overwrites the fits and their influences."""
        xp, y, (errors, freedom) = self._xp, self._y, fits
        if self._weights is not None:
            freedom *= self._weights
        xp.subtract(1, freedom, out=freedom)
        errors -= y
        errors /= freedom
        # A few lonely rows must not decide: theirs is the mean, or a value within the range of y.
        lonely = xp.flatnonzero(~(freedom > 0.9))
        guesses = xp.clip(errors[lonely] + y[lonely], *self._limits)
        errors[lonely] = xp.where(freedom[lonely] > LEAST_FREEDOM, guesses, 0.0) - y[lonely]
        errors *= errors
        if self._weights is not None:
            errors *= self._weights
        return float(errors.sum()) / self._whole


def choose_bandwidth(window: FixedWindow, pairs: Pairs) -> Host:
    """The best multiple of the window's bandwidth, which is the scale of each column."""
    d = len(window.bandwidth)
    most = (pairs.size if d == 1 else SCORED) if has_fast_method(window) else EXACTLY_SCORED
    score = _Score(window.backend.xp, pairs, most)

    def error(log_factor: float) -> float:
        trial = window._replace(bandwidth=window.bandwidth * math.exp(log_factor))
        return score(fit_locally(trial, pairs, score.points, influence=True))

    # Fine detail shows only once the window is narrow enough, so the search goes at least so far.
    deep = -math.log(min(300, pairs.size / 3**d)) / d if d <= 3 else 0.0
    step = math.log(3 if d == 1 and pairs.size > EXACTLY_SCORED else 2)
    refinements = 1 if pairs.size > SCORED else 3
    return window.bandwidth * math.exp(_descend(error, math.log(4), step, deep, refinements))


def _descend(
    error: Callable[[float], float], start: float, step: float, deep: float, refinements: int
) -> float:
    """Step down past `deep` and on while the error falls, then close in on the least."""
    best, errors = start, {start: error(start)}

    def attempt(place: float) -> None:
        nonlocal best
        errors[place] = error(place)
        if errors[place] < errors[best] * (1 - 1e-8) - 1e-14:
            best = place

    for number in range(1, MOST_STEPS):
        attempt(place := start - number * step)
        if place < deep and best != place:
            break
    for _ in range(refinements):
        step, centre = step / 2, best
        attempt(centre - step)
        if best == centre and centre < start:
            attempt(centre + step)
    places = sorted(errors)
    if 0 < (index := places.index(best)) < len(places) - 1:
        around = np.array(places[index - 1 : index + 2])
        bend, slope, _ = np.polyfit(around - best, [errors[place] for place in around], 2)
        if bend > 0:
            return float(np.clip(best - slope / (2 * bend), around[0], around[2]))
    return best


def choose_k(xp: Any, fit: NearestFit, pairs: Pairs) -> int:
    """Larger windows are tried a few at a time, until some in a row bring nothing."""
    if pairs.size == 1:
        return 1
    score = _Score(xp, pairs, EXACTLY_SCORED)
    candidates = candidates_for_k(min(pairs.size - 1, MOST_K))
    errors: list[float] = []
    while len(errors) < len(candidates) and (not errors or _last_least(errors) >= len(errors) - 12):
        with_own_row = [k + 1 for k in candidates[len(errors) :][:6]]
        errors += [score(list(fits)) for fits in fit.fit_each(score.points, with_own_row)]
    return candidates[_last_least(errors)]


def _last_least(errors: list[float]) -> int:
    """Among windows that are as good but for rounding, the widest bridges gaps best."""
    return int(np.flatnonzero(np.array(errors) <= min(errors) * (1 + 1e-8) + 1e-14)[-1])
