"""Leave-one-out errors, with nothing fitted twice.

Leaving a row out of a least-squares fit divides its residual by one minus its leverage (Allen's
PRESS; Technometrics 16, 1974).
"""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Array

from .pairs import Pairs
from .widening import Blend

LEAST_FREEDOM = 1e-5  # one minus the leverage, under which the others say nothing about a row


class LeftOut:
    """Up to `most` of the rows, each to be guessed from all the others."""

    def __init__(self, xp: Any, pairs: Pairs, most: int) -> None:
        self.pairs = pairs = pairs.some(xp, most)
        self._xp, self._y = xp, pairs.y()
        self._limits = float(self._y.min()), float(self._y.max())
        self._own = pairs.weights if pairs.counts is None else pairs.weights / pairs.counts
        self._whole = pairs.size if pairs.weights is None else float(pairs.weights.sum())

    def without_own(self, found: Array, place: Array | None = None) -> Array:
        """Overwrites the fit, influence and mass at these rows with those of the other rows."""
        xp, some = self._xp, slice(None) if place is None else place
        y, own = self._y[some], 1.0 if self._own is None else self._own[some]
        freedom = 1 - own * found[1]
        found[0] -= y
        found[:2] /= freedom
        found[0] += y
        found[2] -= own
        lonely = xp.flatnonzero(~(freedom > LEAST_FREEDOM))
        found[0, lonely], found[1, lonely] = 0.0, np.nan  # the mean of y, for want of better
        return found

    def losses(self, guesses: Array, some: Any = slice(None)) -> Array:
        """Each row's part of the mean squared error. A few wild guesses must not decide, so all are
        kept within the range of y."""
        losses = self._xp.clip(guesses, *self._limits)
        losses -= self._y[some]
        losses *= losses
        weights = self.pairs.weights
        losses *= (1.0 if weights is None else weights[some]) / self._whole
        return losses

    def errors_on_trial(self, blend: Blend) -> Array:
        """The mean squared error for each `min_rows`, or one for them all."""
        plain = self.losses(blend.plain[0])
        plain[blend.short] = 0
        return plain.sum() + self.losses(blend.blended[:, 0], blend.short).sum(axis=1)
