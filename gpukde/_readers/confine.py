"""A plain mixture confined to a support: finding its images, and its weight within the bounds."""

import math
from functools import partial

import numpy as np

from gpukde_kernels.maps import MIRRORED
from gpukde_kernels.rows import Array, Chunk, Host

from .._backends import load
from .._inputs.pieces import fits_a_piece, in_pieces, with_moves
from .._inputs.sample import Window
from .._model.images import Images, Move
from .._model.mass import Shares, plainly_inside, weight_of_shares
from .._model.mixture import Mixture
from .._model.support import Support
from .points.exact import all_rows

# A term of the product form costs about as much as this many of a listed image on the CPU: some
# 25 ns per axis in array operations, against 0.4 in the compiled sum.
MOST_LISTED = 64
MOST_BINNED_AXES = 3
PROBED_ROWS = 256  # rows that show how many images there are
LEAST_ACCEPTED = 1e-3  # of draws along one axis


def near_bounds(plain: Mixture, support: Support, axis: int) -> list[float]:
    """Those that mirror some row."""
    summary, near = plain.sample.summary(), MIRRORED * plain.width[:, axis] / plain.kernel.scale
    return [
        float(bound[axis])
        for bound, nearest in ((support.low, summary.low), (support.high, summary.high))
        if support.bounded[axis] and (abs(nearest[:, axis] - bound[axis]) < near).any()
    ]


def find_mirrors(plain: Mixture, support: Support) -> list[list[Move]]:
    """Per axis, a move for each of those bounds."""
    sample, bandwidth = in_pieces(plain.sample), plain.width / plain.kernel.scale
    mirrors: list[list[Move]] = [[] for _ in range(sample.d)]
    move = sample.backend.asarray
    for axis in range(sample.d):
        if bounds := near_bounds(plain, support, axis):
            line = Mixture(sample.column(axis), bandwidth[:, axis, None], plain.tol)
            points = move(np.array(bounds * sample.members)[:, None])
            member = move(np.arange(sample.members).repeat(len(bounds)))
            pulls = sample.backend.to_host(all_rows(line, points, member, pull=True)[1])
            mirrors[axis] = [*map(Move.mirror, bounds, abs(pulls).reshape(sample.members, -1).T)]
    return mirrors


def find_images(
    plain: Mixture,
    support: Support,
    mirrors: list[list[Move]],
    tails: bool = False,
    region: Window | None = None,
) -> Images:
    """Those that reach the region: by default one period, and all that lies within the bounds.

    With `tails`, enough for the logarithm of the density to be right everywhere.
    """
    sample, bandwidth = plain.sample, plain.width / plain.kernel.scale
    period = np.where(support.periodic, support.high - support.low, np.inf)
    if (bandwidth > period).any():
        raise ValueError("the bandwidth is wider than the period; are they in the same units?")
    # A mirror image can weigh ten times its row by the time that it is out of reach.
    error = 0.02 * plain.tol / sample.d / np.where(support.bounded, 10, 1)
    reach = plain.width * [plain.kernel.reach(1e-17 if plain.exact else e) for e in error]
    reach = reach * (1 + 1e-9) + (period / 2 if tails else 0)
    low, high = region or support.box(sample.members)
    moves = list(mirrors)
    for axis in np.flatnonzero(support.periodic).tolist():
        ends = (low - reach)[:, axis].min(), (high + reach)[:, axis].max()
        first, last = (math.floor((end - support.low[axis]) / period[axis]) for end in ends)
        moves[axis] = [Move(turn * period[axis]) for turn in range(first, last + 1) if turn]
    return Images(support, bandwidth, moves, reach, (low, high))


def with_images(plain: Mixture, images: Images, listed: bool = False) -> Mixture:
    """The mixture wrapped, and with its images. Its `total` is the rows' weight, inside or not.

    The images are rows of the result, unless they are many and the caller does not need that.
    """
    sample, backend, support = plain.sample, plain.sample.backend, images.support
    # The error follows the highest point of all, and the promise the highest within the bounds.
    plain = plain._replace(tol=0.95 * plain.tol / images.overshoot, total=sample.summary().weight)
    plain = plain._replace(sample=support.wrap_rows(sample))
    if not any(images.moves):
        return plain
    moves = images.that_matter()
    growth = float(math.prod(len(along) + 1 for along in images.moves) - 1)
    if growth > MOST_LISTED or not fits_a_piece(sample, 1 + growth):
        rows = backend.asarray(sample.probe(PROBED_ROWS)[0].reshape(-1, sample.d))
        member = backend.asarray(np.arange(sample.members).repeat(PROBED_ROWS))
        probes = Chunk(support.wrap(rows.T, backend.xp), None, member)
        growth = float(moves.per_row(backend, probes).mean())
    if growth > MOST_LISTED and sample.d > MOST_BINNED_AXES and not listed:
        return plain._replace(method="exact", images=images)
    return plain._replace(sample=with_moves(plain.sample, moves, growth))


def weight_within_bounds(plain: Mixture, images: Images) -> Host:
    """Of the rows and their mirror images; a period neither adds nor loses any."""
    fine, limits = _for_shares(plain, images.support), images.support.limits(plain.sample.members)
    if limits is None or plainly_inside(fine, limits):
        return plain.sample.summary().weight
    return weight_of_shares(fine, limits, partial(_share_within, Shares(fine, limits), images))


def _for_shares(plain: Mixture, support: Support) -> Mixture:
    """The mass left inside is small when the kernel is wider than the support."""
    narrow = np.minimum((support.high - support.low) / (3 * plain.width), 1)[:, support.bounded]
    tol = 0 if plain.exact else 0.002 * plain.tol * narrow.prod(axis=1).min()
    return plain._replace(tol=max(tol, 1e-15))


def _share_within(shares: Shares, images: Images, chunk: Chunk) -> Array:
    return math.prod(
        sum(f * shares.along(j, x, chunk.member) for x, f in images.along(shares.backend, chunk, j))
        for j in np.flatnonzero(images.support.bounded).tolist()
    )


def draw_confined(plain: Mixture, images: Images, count: int, rng: np.random.Generator) -> Host:
    """`(count, d)` from one member, not yet wrapped.

    A row is drawn by what it and its images leave within the bounds. Then each axis on its own
    draws one of them and a step, again until that falls within its bounds.
    """
    support, host, width = images.support, load("numpy"), plain.width[0]
    sample, limits = plain.sample, support.limits(1)
    if (support.high - support.low < LEAST_ACCEPTED * plain.kernel.area * width)[
        support.bounded
    ].any():
        raise ValueError(
            "the kernel is so much wider than the bounds that too few draws fall inside"
        )
    if limits is not None:
        shares = Shares(_for_shares(plain, support), limits)

        def weighted(chunk: Chunk) -> Chunk:
            share = _share_within(shares, images, chunk)
            return chunk._replace(weights=share if chunk.weights is None else share * chunk.weights)

        sample = sample.transform(weighted)
    rows = sample.gathered().draw(rng.random(count))[0]
    points = rows + width * plain.kernel.draw(rng, rows.shape)
    for axis in np.flatnonzero(support.bounded).tolist():
        places, factors = zip(*images.along(host, Chunk(list(rows.T), None, 0), axis), strict=True)
        centres, running = np.stack(places), np.cumsum(np.broadcast_arrays(*factors, places[0]), 0)
        left = np.arange(count)
        while len(left):
            marks = running[:-1, left]
            centre = centres[(marks < rng.random(len(left)) * marks[-1]).sum(axis=0), left]
            points[left, axis] = x = centre + width[axis] * plain.kernel.draw(rng, left.shape)
            left = left[(x < support.low[axis]) | (x > support.high[axis])]
    return points
