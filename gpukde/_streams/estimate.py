"""Reading a stream: its tiles and loose rows make a sparse field, as those of a sample do."""

import itertools

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Array, Host, Rows

from .._inputs.options import Options
from .._inputs.sample import Sample, Window
from .._lattice.record import Plan
from .._lattice.sparse import CROWD, SparseField, fields_that_fit
from .._lattice.stream import Stream
from .._lattice.tiles import tiles_on_axes
from .._model.mass import mass_inside
from .._model.mixture import Mixture
from .._model.shear import Shear
from .._model.support import Support
from .._readers.estimate import Estimate
from .._readers.grids.binned import Gridded, density_on_grid, weight_inside
from .._readers.grids.extent import Nodes
from .._readers.peaks.climb import Best
from .._readers.peaks.search import search_sparse
from .._readers.points.queries import Queries


class StreamEstimate(Estimate):
    """Its `sample` is the field's sites, which only place the default grid and crop a shear.

    The stream holds the images too, with every period starting at 0, as it does in `support`.
    """

    def __init__(
        self,
        stream: Stream,
        tol: float,
        bandwidth: Host,
        shear: Shear | None,
        support: Support | None,
        ends: Window,
        rows: int,
    ) -> None:
        tiling, width = stream.tiling, stream.width
        stream = stream.cooled().tidied(
            max(CROWD, stream.loose_rows().shape[1] / fields_that_fit(tiling))
        )
        loose, tiles = stream.loose_rows(), stream.tiles
        loose = loose[:, loose[-1] > 0]
        self._field = _field_of(stream._replace(loose=(loose,)))
        points, _, weights = self._field.sites()
        points = self._field.origin + points * width
        points = points if shear is None else shear.back(points[None])[0]
        sites = Sample(Rows.of_counts(points.clip(*ends).T, [len(points)], weights), stream.backend)
        low, high = np.where(np.isfinite(ends), ends, (sites.summary().low, sites.summary().high))
        squares = sites.summary().weight ** 2 / rows
        sites.known_summary = sites.summary()._replace(low=low, high=high, squared_weight=squares)
        super().__init__(
            sites, Options(tol=tol), bandwidth, None, support and support.reported(ends)
        )
        self.shear, self._stored, self._ends = shear, support, ends

        self._tiles = tiles._replace(lattice=Lattice(*(part * width for part in tiles.lattice)))
        self._binning = tiling.binning._replace(passes=1)
        self._loose = None
        if loose.size:
            sample = Sample(Rows.of_counts(loose[:-1], [loose.shape[1]], loose[-1]), stream.backend)
            sample.summary()  # now, or the first reading would be planned unlike the later ones
            self._loose = Mixture(sample, width, tiling.tol / 2, total=np.ones(1))
        self._total = tiles.values.sum() + loose[-1].sum()
        if support is not None:
            self._total = self._weight_inside(support.box(1))
        self._gain = Mixture(sites, width, tol, total=np.array([self._total])).gain()[0]

    def _weight_inside(self, box: Window) -> float:
        weight = 0.0
        if len(self._tiles.member):
            table = self._binning.filter
            weight += weight_inside(self.sample.backend, self._tiles, table, box).sum()
        if self._loose is not None:  # a box much narrower than the kernel holds little of it
            narrow = np.minimum((box[1] - box[0]) / (3 * self._loose.width), 1).prod()
            tol = max(0.01 * self._loose.tol * narrow, 1e-15)
            weight += mass_inside(self._loose._replace(tol=tol), box)[0]
        return weight

    def density(self, queries: Queries, log: bool = False) -> Array:
        assert not log
        support = self._stored
        columns = support.wrap(queries.columns, np) if support else self.local(queries).columns
        points = (np.transpose(columns) - self._field.origin) / self._field.width
        known = np.isfinite(points).all(axis=1)
        if support is not None and (beyond := support.excludes(columns)) is not None:
            known &= ~beyond
        missing = np.isnan(queries.columns if support is None else columns).any(axis=0)
        result = np.where(missing, np.nan, 0.0)
        result[known] = self._gain * self._field.heights(points[None, known], np.zeros(1, int))[0]
        return result

    def grid(self, nodes: Nodes) -> Gridded:
        if self.shear is not None:
            return super().grid(nodes)
        support, extent = self._stored, (nodes.low, nodes.high)
        mass = np.array([sum(map(self._weight_inside, self._boxes(extent))) / self._total])
        if support and (support.periodic & ((nodes.low < 0) | (nodes.high > support.high))).any():
            return self.grid_of_points(nodes, mass)
        backend, binning = self.sample.backend, self._binning
        axes = [nodes.axis(axis)[0] for axis in range(self.sample.d)]
        values = self._gain * tiles_on_axes(backend, self._tiles, binning.filter, axes)[None]
        plan = Plan(backend.name, "binned", self._tiles.shape, binning.order)
        if self._loose is not None:
            loose = density_on_grid(self._loose._replace(total=np.array([self._total])), nodes)
            values, plan = values + loose.values, plan if len(self._tiles.member) else loose.plan
        if support is not None and (beyond := support.excludes(np.ix_(*axes))) is not None:
            values *= ~beyond
        return Gridded(values, mass, plan)

    def _boxes(self, extent: Window) -> list[Window]:
        """The parts of the support in the extent, of which at most one period counts."""
        if self._stored is None or self.support is None:
            return [extent]
        along = []
        for start, stop, _, high, periodic in zip(
            *np.vstack(self.support.within_one_period(extent)), *self._stored, strict=True
        ):
            if periodic:
                start, stop = start % high, start % high + stop - start
            parts = [(start, min(stop, high)), (0, stop - high)] if periodic else [(start, stop)]
            along.append([part for part in parts if part[0] < part[1]])
        return [tuple(np.transpose(box)[:, None]) for box in itertools.product(*along)]

    def mode(self) -> Host:
        field, best, limits = self._field, Best(np.array([-np.inf]), self.sample.d), None
        if self.limits is not None:
            limits = tuple((side - field.origin) / field.width for side in self.limits)
        search_sparse(field, best, limits)
        found = self.original(field.original(best.points, best.found))
        if self.support is not None:
            return found if self.limits is None else np.clip(found, *self.limits)
        return found if self.shear is not None else np.clip(found, *self._ends)


def _field_of(stream: Stream) -> SparseField:
    """About an origin that is nearer to no row than 0 is, so that it loses no digit of any."""
    tiles, loose, width = stream.tiles, stream.loose_rows(), stream.width
    side = stream.tiling.side * width
    points = np.vstack([tiles.corner // stream.tiling.cells * side, loose[:-1].T])
    origin = np.clip(0.0, points.min(axis=0), points.max(axis=0))[None]
    if len(tiles.member):
        first = np.round(origin / side)
        origin = first * side
        tiles = tiles._replace(corner=tiles.corner - first.astype(np.int64) * stream.tiling.cells)
    loose = np.vstack([(loose[:-1] - origin.T) / width.T, loose[-1], np.zeros(loose.shape[1])])
    return SparseField(stream.tiling, tiles, loose, origin, width, stream.backend)
