"""Reading a stream, by turning its tiles back into weighted samples.

A Gaussian is two narrower ones in a row. The first is applied to the tiles here. Its values on a
coarse lattice then serve as samples for the second, so everything that works on samples works on
a stream. The loose rows are a second estimate, which is added.
"""

import math

import numpy as np

from gpukde_kernels.rows import Host, Rows

from .._backends import load
from .._inputs.options import Options
from .._inputs.sample import Sample
from .._lattice.splines import Binning, binnings, least_density
from .._lattice.stream import TILE_SIDES, Stream
from .._lattice.tiles import filter_axes
from .estimate import Estimate

BINNING, READING, RESAMPLING = 0.6, 0.3, 0.02  # shares of `tol`
DENSEST = {1: 32.0, 2: 3.6, 3: 2.4}  # cells per bandwidth, above which a higher order is used
CELLS_AT_ONCE = 1 << 22


def stream_binning(tol: float, d: int) -> Binning:
    """It depends on nothing else, so that streams from anywhere can be merged."""
    options = binnings(BINNING * tol / d, 1)
    binning = next((one for one in options if one.density <= DENSEST[d]), options[-1])
    least = math.sqrt(2) * least_density(binning.order, RESAMPLING * tol / d)
    return binning._replace(density=max(binning.density, least))


def _estimate(rows: Host, bandwidth: Host, tol: float, backend: str) -> Estimate:
    *columns, weights = np.ascontiguousarray(rows.T)
    sample = Sample(Rows.of_counts(columns, [len(weights)], weights), backend)
    sample.summary()  # now, or the first reading would be planned unlike the later ones
    return Estimate(sample, Options(tol=tol), bandwidth, None, None).with_tol(READING * tol)


def tile_rows(stream: Stream, tol: float) -> Host:
    """`(rows, d + 1)`: places and weights whose Gaussians of `bandwidth / √2` make the tiles'."""
    tiles, d, binning = stream.tiles, stream.d, stream.binning
    assert tiles is not None
    half = binning._replace(density=binning.density / math.sqrt(2), error=2 * RESAMPLING * tol / d)
    # The sum over a lattice of this spacing is the integral, to within the allowance.
    spacing = binning.density * np.pi / math.sqrt(2 * math.log(2 * d / (RESAMPLING * tol)))
    margin = half.filter.shape[1] / 2
    positions = np.arange(-margin, tiles.values.shape[2] + margin, spacing)
    gain = (spacing / (half.density * math.sqrt(2 * np.pi))) ** d
    floor, found = tiles.values.max() * gain * RESAMPLING * tol * 0.1**d, []
    together = max(1, CELLS_AT_ONCE // tiles.values[0].size)
    for start in range(0, len(tiles.values), together):
        values = tiles.values[start : start + together]
        corner = tiles.corner[start : start + together]
        gains = np.full(len(values), gain)
        weights = filter_axes(
            load(stream.backend), values, [half.filter] * d, [positions[None]] * d, gains
        )
        tile, _, *index = np.nonzero(weights > floor)
        x = (corner[tile] + positions[np.transpose(index)]) * tiles.lattice.step
        found.append(np.column_stack([x, weights[weights > floor]]))
    return np.concatenate(found)


def parts_of(stream: Stream, tol: float, backend: str) -> list[Estimate]:
    """Estimates whose sum, by their weights, is the stream's."""
    stream, parts = stream.cooled(), []
    if stream.tiles is not None:
        parts.append(
            _estimate(tile_rows(stream, tol), stream.bandwidth / math.sqrt(2), tol, backend)
        )
    if (loose := stream.loose_rows())[:, -1].any():
        parts.append(_estimate(loose, stream.bandwidth, tol, backend))
    return parts


def mode_candidates(stream: Stream, parts: list[Estimate], tol: float, backend: str) -> Host:
    """The highest point is the loose rows', or that of the tiles with the loose rows nearby."""
    if len(parts) == 2:
        stream, loose = stream.cooled(), stream.loose_rows()
        reach = 2 * parts[1].plain.kernel.reach(RESAMPLING * tol) * stream.binning.density
        tiles_away = math.ceil((reach + stream.binning.order) / TILE_SIDES[stream.d])
        near = stream.near_tiles(stream.tile_of(loose[:, :-1]), tiles_away)
        joined = stream.with_rows_binned(loose[near])._replace(loose=())
        parts = [*parts_of(joined, tol, backend), parts[1]]
    return np.concatenate([part.mode() for part in parts])
