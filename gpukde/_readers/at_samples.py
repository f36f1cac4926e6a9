"""The log density at the samples themselves, each left out of its own sum if wanted."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from gpukde_kernels.rows import Array, Chunk

from .._inputs.sample import Sample
from .._model.images import Images, Move
from .estimate import Estimate
from .points.density import PointDensity
from .points.queries import Queries


def log_density_at_samples(estimate: Estimate, leave_one_out: bool) -> Array:
    sample, xp = estimate.sample, estimate.sample.xp
    rows = sample.whole()
    queries = Queries(tuple(rows.columns), sample.counts)
    finite = xp.isfinite(xp.stack(rows.columns)).all(axis=0) if sample.summary().bad.any() else None
    logs = _left_out(estimate, rows) if leave_one_out else estimate.density(queries, True)
    return logs if finite is None else xp.where(finite, logs, np.nan)


def _left_out(estimate: Estimate, rows: Chunk) -> Array:
    sample, backend, xp = estimate.sample, estimate.sample.backend, estimate.sample.xp
    points, support = estimate.points(tails=True), estimate.support
    images = None if support is None else estimate.images(tails=True)
    queries = estimate.local(Queries(tuple(rows.columns), sample.counts))

    own = _own_heights(estimate, images, rows._replace(columns=list(queries.columns)))
    one = _share_of_one_copy(sample, rows)
    logs, lonely = points.logs_without(queries, own * one, estimate.options.tol)
    if len(lonely):
        logs[lonely] = -np.inf if sample.squares is None else xp.log(own * (1 - one))[lonely]
        listed = images is not None and points.mixture.images is None
        for source in _each_image(estimate) if listed else [_gathered(points)]:
            ends = source.mixture.sample.rows.last - sample.counts.cumsum()
            skip = lonely + backend.asarray(ends)[rows.member[lonely]]
            found = source.exact_logs(queries.at(backend, lonely), True, skip)
            logs[lonely] = xp.logaddexp(logs[lonely], found)

    member = rows.member if sample.members > 1 else 0
    logs += backend.asarray(points.mixture.log_gain())[member]
    logs -= xp.log(_share_of_the_others(estimate, rows, member, one))
    if support is not None and (excluded := support.excludes(rows.columns)) is not None:
        logs[excluded & (False if rows.weights is None else rows.weights == 0)] = -np.inf
    return logs


def _share_of_one_copy(sample: Sample, rows: Chunk) -> Array:
    if sample.squares is None or rows.weights is None:
        return 1.0
    shares = sample.squares.whole().weights / rows.weights / rows.weights
    return sample.xp.where(shares < 0.75, shares, 1.0)  # or rounding would leave a part behind


def _share_of_the_others(estimate: Estimate, rows: Chunk, member: Array, one: Array) -> Array:
    sample = estimate.sample
    whole = sample.backend.asarray(sample.summary().weight)[member]
    if rows.weights is None:
        return 1 - 1 / whole
    # Beside one row that holds nearly all the weight, a subtraction would leave nothing.
    light = rows.weights * one <= 0.75 * whole
    rest = sample.backend.asarray(sample.sum_by_member(rows, rows.weights * light))[member]
    return sample.xp.where(light, whole - rows.weights * one, rest) / whole


def _own_heights(estimate: Estimate, images: Images | None, rows: Chunk) -> Array:
    heights = 1.0 if rows.weights is None else rows.weights
    if images is None:
        return heights
    backend, plain = estimate.sample.backend, estimate.plain
    for axis, u in enumerate(rows.columns):
        width = backend.asarray(plain.width[:, axis])[rows.member]
        along = images.along(backend, rows, axis)
        heights = heights * sum(f * plain.kernel.heights(backend.xp, x, u, width) for x, f in along)
    return heights


def _gathered(points: PointDensity) -> PointDensity:
    """An index names a row only where they are all in one place."""
    sample = points.mixture.sample.gathered()
    same = sample is points.mixture.sample
    return points if same else PointDensity(points.mixture._replace(sample=sample))


def _each_image(estimate: Estimate) -> Iterator[PointDensity]:
    """Whole images of the sample, row for row, so that one index leaves a row out of each."""
    images, plain = estimate.images(tails=True), estimate.wrapped()

    def change(moves: tuple[Move, ...], chunk: Chunk) -> Chunk:
        for axis, move in enumerate(moves):
            chunk = images.moved(plain.sample.backend, chunk, axis, move)
        return chunk

    for moves in itertools.product(*([Move(), *along] for along in images.moves)):
        image = plain.sample.transform(partial(change, moves), absent=True).gathered()
        yield PointDensity(plain._replace(sample=image))
