"""The state for the adaptive estimate: the latest rows as they came, and a pool of the rest."""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host, Rows

from .._inputs.layout import Layout
from .._inputs.options import Options
from .._inputs.sample import Sample
from .._model.adaptive.condense import MOST_ROWS, condense, from_rows, sides_of
from .._model.adaptive.finish import fit
from .._model.adaptive.pool import CELLS, Pool
from .._model.rules.thumb import degenerate
from .._model.support import Support
from .._readers.adaptive.density import AdaptiveDensity
from .support import described, from_zero, row_within

MOST_CHUNKS = 64  # that wait apart


class AdaptiveState(NamedTuple):
    options: Options
    layout: Layout
    backend: str  # on the host
    support: Support | None  # with every period starting at 0
    waiting: tuple[Pool, ...]  # rows that are kept exactly, among which copies can still be told
    pooled: Pool | None  # wrapped into the period
    low: Host  # (1, d): the caller's range
    high: Host

    @classmethod
    def empty(cls, options: Options, sample: Sample, layout: Layout) -> "AdaptiveState":
        support, endless = from_zero(options, sample, layout), np.full((1, sample.d), np.inf)
        host = sample.backend_name.replace("cuda", "auto")
        return cls(options, layout, host, support, (), None, endless, -endless)

    @property
    def d(self) -> int:
        return self.low.shape[1]

    def settings(self) -> dict[str, Any]:
        return {
            "bandwidths": "auto",
            "adjust": self.options.adjust,
            "bounds or periods": described(self.support),
            "tol": self.options.tol,
        }

    def one_row(self) -> Sample:
        return row_within(self.support, self.d, self.backend)

    def add(self, sample: Sample, scale: float) -> "AdaptiveState":
        summary, most = sample.summary(), MOST_ROWS[self.d]
        new = self._replace(waiting=(), pooled=None, low=summary.low, high=summary.high)
        large = sample.counts[0] > most and not degenerate(sample).any()
        if large and not _few(_stretch(sample, 0).distinct()):  # condensed where the rows lie
            pool = Pool.of(condense(sample, self.support), summary.weight[0] * scale)
            return self.merge(new._replace(pooled=self._wrapped(pool)))
        state = self
        for start in range(0, sample.counts[0], most):
            state = state.merge(new._replace(waiting=(_stretch(sample, start).times(scale),)))
        return state

    def merge(self, other: "AdaptiveState") -> "AdaptiveState":
        waiting = self.waiting + other.waiting
        pools = [pool for pool in (self.pooled, other.pooled) if pool is not None]
        if sum(len(rows.weights) for rows in waiting) > MOST_ROWS[self.d]:
            waiting = (Pool.joined(waiting).distinct(),)
            if not _few(*waiting):
                pools, waiting = [*pools, self._without_copies(*waiting)], ()
        elif len(waiting) > MOST_CHUNKS:
            waiting = (Pool.joined(waiting),)
        pooled = Pool.joined(pools) if len(pools) > 1 else next(iter(pools), None)
        if pooled is not None and len(pooled.weights) > 2 * CELLS[self.d] ** self.d:
            pooled = pooled.shrunk()
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return self._replace(waiting=waiting, pooled=pooled, low=low, high=high)

    def _without_copies(self, rows: Pool) -> Pool:
        if not rows.weights.any():
            return rows.take(slice(0))
        table = from_rows(*rows[:3], *sides_of(self.support, self.d))
        return self._wrapped(Pool.of(table, rows.weights.sum()))

    def _wrapped(self, pool: Pool) -> Pool:
        if self.support is None:
            return pool
        return pool._replace(x=np.transpose(self.support.wrap(pool.x.T, np)))

    def times(self, scale: float) -> "AdaptiveState":
        if scale == 1:
            return self
        waiting = tuple(rows.times(scale) for rows in self.waiting)
        return self._replace(waiting=waiting, pooled=self.pooled and self.pooled.times(scale))

    def estimate(self, rows: int) -> AdaptiveDensity:
        support = self.support and self.support.reported((self.low, self.high))
        if self.pooled is None:
            pool = Pool.joined(self.waiting)
        else:
            latest = [self._without_copies(Pool.joined(self.waiting))] if self.waiting else []
            pool = Pool.joined([self.pooled, *latest]).shrunk()
        sample, squares = (
            Sample(Rows.of_counts(pool.x.T, [len(weights)], weights), self.backend)
            for weights in pool[1:3]
        )
        sample.squares = squares
        sample.known_summary = sample.summary()._replace(low=self.low, high=self.high)
        if (constant := degenerate(sample)[0]).any():
            raise ValueError(
                f"{self.layout.column(int(constant.argmax()))} is constant so far, or has one "
                "effective sample, so it has no density; add rows, or pass a number as bandwidth="
            )
        variances = self.pooled and pool.variances
        table = from_rows(pool.x, pool.weights, pool.squares, *sides_of(support, self.d), variances)
        return AdaptiveDensity(sample, self.options, support, [fit(table, self.options.adjust)])


def _stretch(sample: Sample, start: int) -> Pool:
    """As many rows as may wait, from this one on."""
    most = MOST_ROWS[sample.d]
    x, weights = sample.stretch(start, most).on_host()
    twin = sample.squares and sample.squares.stretch(start, most)
    return Pool(x, weights, twin.on_host()[1] if twin else weights**2, np.zeros(x.shape))


def _few(distinct: Pool) -> bool:
    """Whether these can go on waiting for their copies, and leave as much room for new rows."""
    return len(distinct.weights) <= MOST_ROWS[distinct.x.shape[1]] // 2
