"""Integrals of a plain estimate over a box, and over whole axes."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gpukde_kernels.rows import Array, Chunk, Host

from .._inputs.sample import Sample, Window
from .._model.boxes import normals_inside
from .._model.images import Images
from .._model.mass import Shares, mass_inside
from .estimate import Estimate


def probability(estimate: Estimate, box: Window) -> Host:
    sample, plain = estimate.sample, estimate.plain
    plain = plain._replace(tol=1e-14 if plain.exact else plain.tol / 4)
    if estimate.shear is not None:
        return mass_inside(plain, box, partial(_tilted_shares, estimate, box, plain.tol))
    if estimate.support is None:
        return mass_inside(plain, box)
    box = estimate.support.within_one_period(box)
    share = _confined_shares(estimate, box, list(range(sample.d)))

    def weight_inside(chunk: Chunk) -> Host:
        shares = share(chunk) * (1.0 if chunk.weights is None else chunk.weights)
        return sample.sum_by_member(chunk, shares)

    inside = estimate.wrapped().sample.add_up(weight_inside)
    return inside / estimate.mixture().whole_weight()


def _tilted_shares(estimate: Estimate, box: Window, tol: float, chunk: Chunk) -> Array:
    backend, covariance = estimate.sample.backend, estimate.covariance
    assert covariance is not None
    x = backend.to_host(backend.xp.stack(chunk.columns, axis=1))
    shares = np.empty(len(x))
    member = np.broadcast_to(backend.to_host(backend.asarray(chunk.member)), len(x))
    for m in np.unique(member).tolist():
        own = member == m
        shares[own] = normals_inside(x[own], covariance[m], box[0][m], box[1][m], tol)
    return backend.asarray(shares)


def _confined_shares(estimate: Estimate, box: Window, axes: list[int]) -> Callable[[Chunk], Array]:
    """What each wrapped row has in the box along these axes, with its images."""
    backend, plain, (low, high) = estimate.sample.backend, estimate.plain, estimate.domain()[0]
    # Little of a kernel lies within bounds that are narrower than it is.
    narrow = np.minimum((high - low) / (3 * plain.width), 1).min()
    fine = plain._replace(tol=max(0 if plain.exact else 0.01 * plain.tol * narrow, 1e-15))
    shares = Shares(fine, box)
    images: Images = estimate.images(True, box)
    return lambda chunk: math.prod(
        sum(f * shares.along(j, x, chunk.member) for x, f in images.along(backend, chunk, j))
        for j in axes
    )


def integrated_out(estimate: Estimate, kept: list[int]) -> Sample:
    """The kept columns. A row weighs what it and its images leave within the others' bounds."""
    sample, support = estimate.sample, estimate.support
    bounded = [] if support is None else np.flatnonzero(support.bounded).tolist()
    if not (dropped := [axis for axis in bounded if axis not in kept]):
        return sample.with_columns(kept)
    share = _confined_shares(estimate, estimate.domain()[0], dropped)

    def reweighted(power: int, chunk: Chunk) -> Chunk:
        # An absent row may hold anything.
        weights = share(chunk._replace(columns=list(map(sample.xp.nan_to_num, chunk.columns))))
        weights = weights**power
        if chunk.weights is not None:
            weights = sample.xp.where(chunk.weights > 0, weights * chunk.weights, 0.0)
        return Chunk([chunk.columns[axis] for axis in kept], weights, chunk.member)

    result = sample.transform(partial(reweighted, 1), absent=True)
    result.squares = sample.squares and sample.squares.transform(partial(reweighted, 2), True)
    return result
