"""The distribution function of a 1-D mixture."""

import math

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Array

from ..._inputs.members import Members
from ..._inputs.sample import Sample
from ..._lattice.field import Field, binned_windows, smooth
from ..._lattice.splines import TRUNCATION
from ..._lattice.windows import busy_region, too_far_out
from ..._model.mixture import Mixture
from ..._model.tables import evaluate, integral
from .line import Line
from .queries import Queries


class WeightBelow:
    """Gaussians in the busy region are binned; stragglers and other kernels are summed exactly."""

    def __init__(self, mixture: Mixture) -> None:
        self._sample, self._line = mixture.sample, None
        self._fields: list[tuple[Members, Field]] = []
        rest: Sample | None = mixture.sample
        if not mixture.kernel.compact and mixture.method != "exact":
            rest = self._bin_busy_region(mixture)
        if rest is not None:
            table, piece = mixture.kernel.table(
                1e-13 if mixture.method == "exact" else mixture.tol / 4
            )
            area = integral(table)
            self._line = Line(rest.gathered(), area, piece * mixture.width[:, 0])
            self._line_weight = rest.summary().weight

    def _bin_busy_region(self, mixture: Mixture) -> Sample | None:
        """Returns the other samples, if there are any."""
        sample, rest, error = mixture.sample, None, mixture.tol / 2
        reach = mixture.kernel.reach(TRUNCATION * error)
        region = busy_region(sample, mixture.width, reach, error)
        if too_far_out(region.core, mixture.width, error).any():
            return sample
        if not region.whole.all():
            rest = sample.outside(region.core)
            mixture = mixture._replace(sample=sample.inside(region.core))
        for members, tiles, binning in binned_windows(mixture, region.core, error):
            area, half = integral(binning.filter), binning.filter.shape[1] // 2
            taps = np.diff(evaluate(area, np.arange(-half - 0.5, half + 1)))
            field = smooth(sample.backend, tiles, binning, taps[None], half + binning.order + 1)
            origin, step = field.lattice
            below = sample.xp.cumsum(field.coefficients, axis=1)
            self._fields.append((members, Field(Lattice(origin + step / 2, step), binning, below)))
        return rest

    def __call__(self, queries: Queries) -> Array:
        backend, (u,) = self._sample.backend, queries.columns
        xp, member = backend.xp, queries.member(backend)
        result = xp.where(xp.isnan(u), np.nan, 0.0)
        for members, field in self._fields:
            # Beyond its lattice a field has the value of its end.
            origin, step = (part[:, 0] for part in field.lattice)
            inset = math.ceil(field.binning.order / 2)
            counts, places = queries.counts[members], queries.places(backend, members)
            ends = origin + step * [[inset], [field.coefficients.shape[1] - 1 - inset]]
            low, high = backend.asarray(ends if len(counts) == 1 else ends.repeat(counts, axis=1))
            result[places] += field.at(
                backend, Queries((xp.clip(u[places], low, high),), counts).rows
            )
        if self._line is not None:
            weight = backend.asarray(self._line_weight)[member]
            result += weight * self._line.mean(xp.nan_to_num(u), member, beyond=1.0)
        return result
