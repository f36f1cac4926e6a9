"""The search for the largest local optimum of a cross-validation score.

All axes first shrink together from the oversmoothed bandwidth. Then each moves alone, in shorter
strides, until none does. The search works in logarithms.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from .._inputs.sample import Sample
from .._model.rules.equations import LEEWAY
from .._model.rules.marginal import sharpest
from .._model.rules.plug_in import fixed, report_failures
from .._model.rules.thumb import robust_scale, standard_deviation
from .._model.support import Support
from .scores import Folds, least_squares, likelihood

FIRST_STRIDE = 0.22
STRIDES = 0.12, *[0.04] * 10  # of each round over the axes
MOST_LOG_STRIDES = 80  # along one direction
MOST_INFLATED = 4.0  # the standard deviation over the robust scale
MOST_MULTIPLE = 8.0  # times the starting bandwidth
LEAST_MULTIPLE = 1 / 16  # times the plug-in bandwidth of the sharpest feature
MOST_UNROUNDED = 5000.5  # effective samples
CELL = 1 / 3  # times the same; a search on rounded rows stops at one cell

Score = Callable[[Folds, Host], float]


def lscv(sample: Sample, support: Support | None) -> Host:
    return _cross_validate("lscv", sample, support)


def mlcv(sample: Sample, support: Support | None) -> Host:
    return _cross_validate("mlcv", sample, support)


def oversmoothed(sample: Sample) -> Host:
    """Terrell's (1990) bound on the best bandwidth of any density with this spread."""
    d, size = sample.d, sample.effective_size()[:, None]
    top = (d + 6) / 2 * math.log(d + 8) - d * math.log(2)
    bottom = math.log(16 * (d + 2)) + math.lgamma(d / 2 + 4) + np.log(size)
    return standard_deviation(sample) * np.exp((top - bottom) / (d + 4))


def _cross_validate(rule: str, sample: Sample, support: Support | None) -> Host:
    # The scores see edges and poles, so the search must reach the scale of the sharpest feature.
    result, starts = fixed(sample, support, sharpest).copy(), oversmoothed(sample)
    if rule == "lscv":  # outliers do not move its optimum, so they need not lengthen the way
        starts *= np.minimum(1, MOST_INFLATED * robust_scale(sample) / standard_deviation(sample))
    found = np.zeros(sample.members, bool)
    for member in in_steps(range(sample.members)):
        one, guess = sample.take(np.array([member])), result[member]
        folds, narrowest = None, CELL * guess
        if one.effective_size()[0] > MOST_UNROUNDED:
            folds = Folds.of_cells(one, support, narrowest)
        if folds is None:
            folds, narrowest = Folds.of_rows(one, support), LEAST_MULTIPLE * guess
        score: Score = likelihood
        leeway = (
            MOST_MULTIPLE  # heavy tails put the best likelihood far above the least squared error
        )
        if rule == "lscv":
            score, leeway = partial(least_squares, log_volume=float(np.log(guess).sum())), LEEWAY
        best = _search(partial(score, folds), np.maximum(starts[member], guess), narrowest, leeway)
        if best is not None:
            result[member], found[member] = best, True
    report_failures(rule, found, "bandwidth='fixed'")
    return result if found.all() else np.where(found[:, None], result, fixed(sample, support))


def _search(
    score: Callable[[Host], float], start: Host, narrowest: Host, leeway: float
) -> Host | None:
    """None if there is no minimum from `narrowest` to `leeway` times the start."""
    d, least = len(start), np.log(narrowest / start)

    def along(place: Host, direction: Host, stride: float) -> Host:
        """To the nearest minimum, downwards if possible, or the first place beyond a limit."""
        step = -stride * direction
        behind = None
        here = score(start * np.exp(place))
        ahead = score(start * np.exp(place + step))
        if not ahead < here:
            step, behind = -step, ahead
            ahead = score(start * np.exp(place + step))
        for _ in range(MOST_LOG_STRIDES):
            if not ahead < here:
                break
            place, behind, here = place + step, here, ahead
            if (place < least).any() or place.max() > math.log(MOST_MULTIPLE):
                return place
            ahead = score(start * np.exp(place + step))
        else:
            return place - np.inf
        assert behind is not None
        bend = behind - 2 * here + ahead
        return place + step * ((behind - ahead) / (2 * bend) if 0 < bend < np.inf else 0)

    place = along(np.zeros(d), np.ones(d), FIRST_STRIDE)
    if place.max() > math.log(leeway):
        return None
    if d > 1 and np.isfinite(place).all():
        place = np.maximum(place, least)  # one axis may have reached its limit before its turn
    for stride in STRIDES:
        before = place
        for direction in np.eye(d):
            if (place < least).any():
                return None
            # An axis that tells nothing may want any width; the others can still be settled.
            place = np.minimum(along(place, direction, stride), math.log(MOST_MULTIPLE))
        if stride == STRIDES[-1] and abs(place - before).max() < stride / 2:
            break
    return None if (place < least).any() else start * np.exp(place)
