"""Gaussian sums in many columns, from matrix products.

A weight `w` of at most 1 acts as `−2 log w` more squared distance. Each point takes the first of
these ways that keeps its error: every term from a float32 product; the few terms that matter, found
by that product and measured directly; and the same two in float64.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpukde_kernels.interface import Sums
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array

from ..._inputs.matrix import side_by_side
from ..._inputs.sample import Sample
from ..._model.mixture import Mixture
from ..answers import Answers
from .products import GROUP, NEAR_SQUARE, Products

# Columns above which products beat `direct`: measured on a CPU, and by instruction counts on a GPU.
MOST_DIRECT_COLUMNS, MOST_DIRECT_COLUMNS_ON_GPU = 4, 16
# To repay making the factors, which costs as much as `direct` takes for some twenty points.
LEAST_POINTS, LEAST_PAIRS = 48, 1 << 19
MOST_VALUES = 1 << 24  # of the samples at once, which keeps their copies under 0.5 GB
HEADROOM = 40.0  # by which an exponent may pass its shift, far from overflow in float32


def wide_logs(mixture: Mixture, job: Sums, noise: float) -> Answers | None:
    """Log heights within `noise` at finite points. None where products cannot serve at all."""
    sample, xp = mixture.sample, mixture.sample.xp
    on_gpu = sample.backend.name == "cuda"
    narrow = sample.d <= (MOST_DIRECT_COLUMNS_ON_GPU if on_gpu else MOST_DIRECT_COLUMNS)
    if narrow or mixture.kernel.compact or mixture.exact or mixture.images is not None:
        return None
    logs = Answers.none(xp, len(job.points))
    counts = sample.backend.to_host(xp.bincount(job.member, minlength=sample.members))
    repaid = (counts >= LEAST_POINTS) & (counts * sample.counts >= LEAST_PAIRS)
    for member in in_steps(np.flatnonzero(repaid).tolist()):
        places = xp.flatnonzero(job.member == member)
        of_block = partial(_of_member, member, 1 / mixture.width[member], job.take(places), noise)
        logs.put(places, sample.reduce(of_block, partial(_added, xp)))
    return logs


def _added(xp: Any, one: Answers, other: Answers) -> Answers:
    return Answers(xp.logaddexp(one.values, other.values), one.settled & other.settled)


def _of_member(member: int, scale: Array, job: Sums, noise: float, sample: Sample) -> Answers:
    backend, xp, rows = sample.backend, sample.xp, sample.rows
    logs, stop = Answers(xp.full(len(job.points), -np.inf)), int(rows.last[member])
    step = max(1, MOST_VALUES // sample.d)
    for start in in_steps(range(int(rows.first[member]), stop, step)):
        some = slice(start, min(start + step, stop))
        x = side_by_side(backend, [column[some] for column in rows.columns])
        index, extra, heaviest = xp.arange(some.start, some.stop), None, 1.0
        if rows.weights is not None:
            weights = side_by_side(backend, [rows.weights[some]])[:, 0]
            present = xp.flatnonzero(weights > 0)
            if not len(present):
                continue
            if len(present) < len(x):
                x, index, weights = x[present], index[present], weights[present]
            heaviest = float(weights.max())
            extra = 2 * (math.log(heaviest) - xp.log(weights))
        skip = None
        if job.skip is not None:
            skip = xp.minimum(xp.searchsorted(index, job.skip), len(index) - 1)
            skip = xp.where(index[skip] == job.skip, skip, -1)
        products = Products(sample.backend_name, x, backend.asarray(scale), extra)
        found, settled = _logs(products, job.points, skip, noise)
        logs = _added(xp, logs, Answers(found + math.log(heaviest), settled))
    return logs


def _logs(products: Products, points: Array, skip: Array | None, noise: float) -> Answers:
    xp = products.backend.xp
    logs = Answers.none(xp, len(points))

    def work(dtype: type, places: Array) -> None:
        def by(way: Callable[..., Answers], some: Array) -> Answers:
            return way(products, points[some], None if skip is None else skip[some], dtype, noise)

        found = by(_every_term, places)
        logs.put(places, found.offer(xp, lambda left: by(_terms_that_matter, places[left])))

    for dtype in products.precisions:
        products.in_parts(partial(work, dtype), logs.left(xp), dtype)
    return logs


def _every_term(
    products: Products, points: Array, skip: Array | None, dtype: type, noise: float
) -> Answers:
    """The middle of a lower and an upper bound on each sum, if they are close enough."""
    xp, gamma = products.backend.xp, products.gamma(dtype)
    factors, own = products.place_points(points, dtype)
    # A group is added up in `dtype`, and exponents that count are rounded at up to `HEADROOM`.
    summing = (GROUP + 2 * HEADROOM) * float(np.finfo(dtype).eps)
    if float((2 * gamma * own + summing < noise).mean()) < 0.5:  # most would fail
        return Answers.none(xp, len(points))
    low, high, largest_shift = (xp.zeros(len(points)) for _ in range(3))
    rises = 0
    for block, scores in products.scores(factors, skip):
        top = scores.reshape(GROUP, -1).max(axis=0).reshape(-1, len(points)).max(axis=0)
        if not rises or bool((top > HEADROOM).any()):
            rise = xp.maximum(top, 0) if rises else top
            rises += 1
            scores -= rise
            factors[:, -1] -= rise
            largest_shift = xp.maximum(largest_shift, abs(factors[:, -1]))
            fade = xp.exp(-xp.maximum(rise, 0).astype(float))
            low, high = low * fade, high * fade
        xp.exp(scores, out=scores)
        terms = scores.reshape(-1, GROUP, len(points))
        shares = xp.ones((len(terms), 2, GROUP), dtype)
        shares[:, 0] = xp.exp(-2 * gamma * block.squares).reshape(-1, GROUP)
        sums = (shares @ terms).sum(axis=0, dtype=float)
        low, high = low + sums[0], high + sums[1]
    # The shift is one more term of each product, and was rounded whenever it rose.
    shifting = largest_shift * (gamma + rises * float(np.finfo(dtype).eps))
    error = xp.log(high / low) / 2 + gamma * own / 2 + shifting + summing
    logs = xp.log(high * low) / 2 - factors[:, -1] - own / 2
    return Answers(logs, (error <= noise) & (own < NEAR_SQUARE))


def _terms_that_matter(
    products: Products, points: Array, skip: Array | None, dtype: type, noise: float
) -> Answers:
    """All the others together are under `noise` times the largest."""
    xp = products.backend.xp
    pairs = products.sieve(points, dtype, 1, 2 * math.log(len(products.samples) / noise), skip)
    if not len(pairs.point):
        return Answers.none(xp, len(points))
    least = xp.full(len(points), np.inf)
    xp.minimum.at(least, pairs.point, pairs.square)
    sums = xp.bincount(pairs.point, xp.exp((least[pairs.point] - pairs.square) / 2), len(points))
    return Answers(xp.log(sums) - least / 2, sums > 0)
