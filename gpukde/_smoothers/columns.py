"""A bandwidth for each column, by leave-one-out error on some of the rows.

The search takes several fits per column, so it runs on the host with a Gaussian window, whose
moments are two matrix products. One column at a time is halved, doubled, made narrow or dropped.
"""

import numpy as np

from gpukde_kernels.progress import report
from gpukde_kernels.rows import Array, Host

from .left_out import LeftOut
from .lines import lines_from_sums
from .pairs import Pairs
from .widening import Ladder
from .window import FixedWindow

SEARCHED_ROWS = 1000
MOST_TRIAL_COLUMNS = 12  # in one trial; the cost of a fit grows with the cube of their number
MOST_SWEEPS = 3
MIN_ROWS = 4.0
NARROW = 1 / 4  # of a column's scale: tried outright, as a wave is flat to any wider window
FARTHEST_SCALES = 1e4  # to which stragglers are moved in, so that raw moments keep their digits
# Standard errors by which a narrower window must win; a column must earn half as many to stay.
# Against none, that cost 1% on the scoreboard's real surfaces and gained 11% on four known ones.
EVIDENCE = 1.0


class _Trials:
    """Leave-one-out losses for bandwidths in scales, which are infinite for dropped columns."""

    def __init__(self, window: FixedWindow, pairs: Pairs, widest: Host) -> None:
        backend = window.backend
        pairs = pairs.some(backend.xp, SEARCHED_ROWS).each_array(backend.to_host)
        x = np.array(pairs.columns)
        x = (x - np.median(x, axis=1, keepdims=True)) / window.bandwidth[:, None]
        self.x = np.clip(x, -FARTHEST_SCALES, FARTHEST_SCALES)
        self.weights = np.ones(pairs.size) if pairs.weights is None else pairs.weights
        self.products, self._degree = pairs.products, window.degree
        self.widest = np.minimum(widest / window.bandwidth, 8 * FARTHEST_SCALES)
        self._left_out = LeftOut(np, pairs, pairs.size)
        self._row_weight = self.weights.sum() / pairs.rows()
        self._known: dict[bytes, Host] = {}

    def __call__(self, bandwidth: Host) -> Host:
        if (key := bandwidth.tobytes()) not in self._known:
            self._known[key] = self._losses(bandwidth)
        return self._known[key]

    def _losses(self, bandwidth: Host) -> Host:
        used = np.isfinite(bandwidth)
        x, d = self.x[used], int(used.sum()) * self._degree
        larger, smaller = np.tril_indices(d)
        linear = np.vstack([np.ones(x.shape[1]), x[:d]])
        terms = np.vstack([linear, x[larger] * x[smaller]]) * self.weights
        terms = np.vstack([terms, linear * self.products])

        def fit_at(h: Host, place: Array | None) -> Array:
            t = x / h[:, None]
            half, ones = -0.5 * (t * t).sum(axis=0), np.ones(x.shape[1])
            some = slice(None) if place is None else place
            heights = np.vstack([t, half, ones]).T @ np.vstack([t, ones, half])[:, some]
            np.exp(np.maximum(heights, -200, out=heights), out=heights)  # subnormals are slow
            lines = lines_from_sums(np, terms @ heights, d, x[:d, some])
            return self._left_out.without_own(np.array(lines.outputs()), place)

        ladder = Ladder(self.widest[used], self._row_weight, np.array([MIN_ROWS]))
        return np.asarray(
            self._left_out.losses(ladder.climb(np, fit_at, bandwidth[used]).whole()[0])
        )


def bandwidth_per_column(window: FixedWindow, pairs: Pairs, widest: Host) -> Host:
    """Infinite for idle columns. The window's own bandwidth is the scale of each column."""
    trials = _Trials(window, pairs, widest)
    varied = np.ptp(trials.x, axis=1) > 0
    if not varied.any():
        return widest
    widest = np.where(varied, trials.widest, np.inf)
    if len(widest) <= MOST_TRIAL_COLUMNS:
        best = widest
        for h in (4, 2, 1, 1 / 2, 1 / 4):
            trial = np.where(varied, np.minimum(h, widest), np.inf)
            best = trial if _beats(trials(trial), trials(best), EVIDENCE / 2) else best
    else:  # from one column upwards
        best = np.where(np.arange(len(widest)) == varied.argmax(), widest, np.inf)
    for sweep in range(MOST_SWEEPS):
        before = best
        for j in np.flatnonzero(varied):
            report(sweep * len(best) + int(j), MOST_SWEEPS * len(best))
            best = _improved(trials, best, int(j))
        if (best == before).all():
            break
    return best * window.bandwidth


def _improved(trials: _Trials, best: Host, j: int) -> Host:
    """With the bandwidth of column `j` changed, if that helps."""

    def accept(h: float) -> bool:
        nonlocal best
        trial = best.copy()
        trial[j] = h if h == np.inf else min(h, trials.widest[j])
        if trial[j] == best[j] or not 0 < np.isfinite(trial).sum() <= MOST_TRIAL_COLUMNS:
            return False
        evidence = EVIDENCE if trial[j] < best[j] else -EVIDENCE / 2 if h == np.inf else 0.0
        if won := _beats(trials(trial), trials(best), evidence):
            best = trial
        return won

    if not accept(np.inf):
        accept(trials.widest[j])
    if best[j] > 2 and not accept(1.0):
        accept(NARROW)
    for factor in (1 / 2, 2):
        while 1 / FARTHEST_SCALES < best[j] <= 4 and accept(best[j] * factor):
            pass
    return best


def _beats(losses: Host, others: Host, evidence: float) -> bool:
    """By this many standard errors of the difference. A draw wins only if none are asked for."""
    gains = others - losses
    rounding = (1e-8 * others.sum() + 1e-12) * (1 if evidence > 0 else -1)
    return bool(gains.sum() > evidence * gains.std() * np.sqrt(len(gains)) + rounding)
