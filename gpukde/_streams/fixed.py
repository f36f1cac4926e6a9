"""The state for one given kernel: rows are wrapped, sheared and binned as they come.

Their images go to a second stream. Those in a bound are weighted only when it is read.
"""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .._inputs.layout import Layout
from .._inputs.options import Options
from .._inputs.sample import Sample
from .._inputs.widths import given_bandwidth, given_covariance
from .._lattice.mirrors import Mirrors
from .._lattice.stream import Stream
from .._lattice.tiling import tiling_for
from .._model.images import Move, slope_at
from .._model.mixture import Mixture
from .._model.shear import Shear
from .._model.support import Support
from .._readers.confine import find_images
from .._readers.points.exact import all_rows
from .estimate import StreamEstimate
from .support import described, from_zero, row_within

KINK_SHARE = 0.4  # of `tol`, for all the bounded axes together


class FixedState(NamedTuple):
    tol: float
    bandwidth: Host  # (1, d)
    shear: Shear | None
    support: Support | None  # with every period starting at 0
    rows: Stream
    images: Stream
    low: Host  # (1, d): the caller's range, or infinite once a chunk was added without finding it
    high: Host
    pulls: Host  # (2, bounds): `log Σ w exp(−δ²/2)`, and the mean of `δ` under those weights

    @classmethod
    def empty(cls, options: Options, sample: Sample, layout: Layout) -> "FixedState":
        d, shear = sample.d, None
        if options.covariance is None:
            width = bandwidth = options.adjust * given_bandwidth(options.bandwidth, layout, 1, d)
        else:
            covariance = options.adjust**2 * given_covariance(options.covariance, layout, 1, d)
            width = bandwidth = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
            if d > 1:  # about 0, where the lattice is anchored
                sample.check()
                shear = Shear.of(covariance, sample)._replace(centre=np.zeros((1, d)))
                width = shear.width
        support = from_zero(options, sample, layout)
        bounds = tuple((j, bound / width[0, j], way) for j, bound, way in _bounds(support))
        # Beyond a bound, images may sum to more than the highest height within it.
        axes = len({axis for axis, *_ in bounds})
        tiling = tiling_for(d, options.tol / 2**axes)
        rows = Stream.empty(width, tiling, sample.backend_name.replace("cuda", "auto"))
        mirrors = Mirrors(tiling, bounds, KINK_SHARE * options.tol / axes) if axes else None
        streams, endless = (rows, rows._replace(mirrors=mirrors)), np.full((1, d), np.inf)
        pulls = np.tile([[-np.inf], [0]], len(bounds))
        return cls(options.tol, bandwidth, shear, support, *streams, endless, -endless, pulls)

    def settings(self) -> dict[str, Any]:
        return {
            "bandwidths": self.bandwidth[0].tolist(),
            "correlations": self.shear and self.shear.lower[0].tolist(),
            "bounds or periods": described(self.support),
            "tol": self.tol,
        }

    def one_row(self) -> Sample:
        return row_within(self.support, self.bandwidth.size, self.rows.backend)

    def add(self, sample: Sample, scale: float) -> "FixedState":
        # Most chunks fall where the last ones did, and need no pass to find their range.
        plain_chunk = self.shear is self.support is sample.rows.weights is None and scale == 1
        if plain_chunk and (rows := self.rows.with_sample_inside_hot(sample)) is not None:
            endless = np.full(self.low.shape, np.inf)
            return self._replace(rows=rows, low=-endless, high=endless)
        summary, plain = sample.summary(), Mixture(sample, self.bandwidth, self.rows.tiling.tol)
        low, high = np.minimum(self.low, summary.low), np.maximum(self.high, summary.high)
        state = self._replace(low=low, high=high)
        if self.shear is not None:
            sample = self.shear.mixture(plain).sample
        if self.support is not None:
            sample = self.support.wrap_rows(sample)
            state = state._with_images(plain._replace(sample=sample), self.support, scale)
        return state._replace(rows=self.rows.with_sample(sample, scale))

    def _with_images(self, plain: Mixture, support: Support, scale: float) -> "FixedState":
        sample, stream, pulls = plain.sample, self.images, np.empty(self.pulls.shape)
        backend, level = sample.backend, [list[Move]() for _ in range(sample.d)]
        for number, (axis, bound, _) in enumerate(_bounds(support)):
            line = Mixture(sample.column(axis), plain.width[:, axis, None], plain.tol)
            at = sample.xp.full((1, 1), bound), sample.xp.zeros(1, np.int64)
            log, pull = (backend.to_host(part).item() for part in all_rows(line, *at, pull=True))
            pulls[:, number] = log + np.log(scale), abs(pull)
            level[axis].append(Move(0.0, bound, np.zeros(1)))
        images = find_images(plain, support, level)
        for chunk in sample.chunks() if any(images.moves) else []:
            listed = images.that_matter().images(backend, chunk)
            stream = stream.with_rows(listed.each_array(backend.to_host), scale)
        return self._replace(images=stream, pulls=_add_pulls(self.pulls, pulls))

    def merge(self, other: "FixedState") -> "FixedState":
        return self._replace(
            rows=self.rows.plus(other.rows),
            images=self.images.plus(other.images),
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            pulls=_add_pulls(self.pulls, other.pulls),
        )

    def times(self, scale: float) -> "FixedState":
        rows, images = self.rows.times(scale), self.images.times(scale)
        return self._replace(rows=rows, images=images, pulls=self.pulls + np.log([[scale], [1.0]]))

    def estimate(self, rows: int) -> StreamEstimate:
        stream = self.rows.plus(self._weighted_images())
        ends = self.low, self.high
        return StreamEstimate(
            stream, self.tol, self.bandwidth, self.shear, self.support, ends, rows
        )

    def _weighted_images(self) -> Stream:
        stream, support = self.images, self.support
        if stream.mirrors is None or support is None:
            return stream
        loose, slopes = stream.loose_rows(), []
        for (axis, bound, outwards), mean in zip(_bounds(support), self.pulls[1], strict=True):
            slopes.append(float(slope_at(mean)))
            distance = np.maximum((loose[axis] - bound) * outwards, 0) / stream.width[0, axis]
            loose[-1] *= np.maximum(1 - 2 * slopes[-1] * distance, 0)
        tiles = stream.mirrors.unfolded(stream.tiles, np.array(slopes))
        return stream._replace(mirrors=None, tiles=tiles, loose=(loose,))


def _bounds(support: Support | None) -> list[tuple[int, float, int]]:
    """Each with its axis, and -1 or 1 for outwards."""
    if support is None:
        return []
    ends = [
        (j, float(side[j]), way)
        for j in np.flatnonzero(support.bounded).tolist()
        for side, way in ((support.low, -1), (support.high, 1))
    ]
    return [end for end in ends if np.isfinite(end[1])]


def _add_pulls(one: Host, other: Host) -> Host:
    log = np.logaddexp(one[0], other[0])
    return np.array(
        [log, sum(np.nan_to_num(np.exp(own - log) * mean) for own, mean in (one, other))]
    )
