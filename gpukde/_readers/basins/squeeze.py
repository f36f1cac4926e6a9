"""Closing the empty stretches of each axis, so that far-apart clusters fit on one lattice."""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Chunk, Host

from ..._inputs.sample import Window
from ..._model.mixture import Mixture


class Squeeze(NamedTuple):
    """Per axis, the stretches that are kept, and where each one starts afterwards."""

    starts: list[Host]
    stops: list[Host]
    moved: list[Host]

    @classmethod
    def of(cls, mixture: Mixture, least_weight: float, box: Window, whole: Host) -> "Squeeze":
        """Keep what could carry a peak of this height, and all of the `whole` axes."""
        sample, parts = mixture.sample, []
        for axis in range(sample.d):
            side = float(mixture.width[0, axis]) * mixture.kernel.reach(mixture.tol)
            if whole[axis]:
                start = np.minimum(sample.summary().low, box[0])[:, axis]
                stop = np.maximum(sample.summary().high, box[1])[:, axis]
                parts.append((start, stop, start))
                continue
            cells, weights = _weights_by_cell(mixture, axis, side)
            below = np.r_[0, weights.cumsum()]
            around = (
                below[cells.searchsorted(cells + 1, "right")] - below[cells.searchsorted(cells - 1)]
            )
            cells = cells[around >= least_weight]
            opens = np.diff(cells, prepend=-np.inf) > 3
            start, stop = (cells[opens] - 1) * side, (cells[np.r_[opens[1:], True]] + 2) * side
            start, stop = start - 2 * np.spacing(abs(start)), stop + 2 * np.spacing(abs(stop))
            parts.append((start, stop, np.r_[0, (stop - start + side).cumsum()[:-1]]))
        return cls(*map(list, zip(*parts, strict=True)))

    def forward(self, xp: Any, columns: Any) -> tuple[list[Array], Array]:
        """The points afterwards, and which were in a kept stretch. The others go to the nearest."""
        result, kept = [], True
        for x, *stretches in zip(columns, *self, strict=True):
            start, stop, moved = map(xp.asarray, stretches)
            index = xp.searchsorted(start[1:] / 2 + stop[:-1] / 2, x)
            nearest = xp.clip(x, start[index], stop[index])
            result.append(nearest - start[index] + moved[index])
            kept = kept & (nearest == x)
        return result, kept

    def box(self, box: Window) -> Window:
        """The support afterwards. A bound outside what is kept no longer matters."""
        low, high = (np.transpose(self.forward(np, side.T)[0]) for side in box)
        low = np.where(box[0] >= [start[0] for start in self.starts], low, -np.inf)
        return low, np.where(box[1] <= [stop[-1] for stop in self.stops], high, np.inf)

    def back(self, points: Host) -> Host:
        columns = []
        for y, start, stop, moved in zip(points.T, *self, strict=True):
            index = np.searchsorted((moved[1:] + (moved + stop - start)[:-1]) / 2, y)
            columns.append(y - moved[index] + start[index])
        return np.transpose(columns)

    def mixture(self, mixture: Mixture) -> Mixture:
        def change(chunk: Chunk) -> Chunk:
            columns, kept = self.forward(mixture.sample.xp, chunk.columns)
            return chunk._replace(columns=columns).keep(kept)

        return mixture._replace(
            sample=mixture.sample.transform(change), total=mixture.whole_weight()
        )


def _weights_by_cell(mixture: Mixture, axis: int, side: float) -> tuple[Host, Host]:
    sample, xp, found = mixture.sample, mixture.sample.xp, []
    for chunk in sample.column(axis).chunks():
        if len(chunk.columns[0]):
            cells, place = xp.unique(xp.floor(chunk.columns[0] / side), return_inverse=True)
            found.append(
                [sample.backend.to_host(a) for a in (cells, xp.bincount(place, chunk.weights))]
            )
    cells, weights = map(np.concatenate, zip(*found, strict=True))
    cells, place = np.unique(cells, return_inverse=True)
    return cells, np.bincount(place, weights)
