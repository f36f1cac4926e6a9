"""The plain estimate, with one kernel for all the rows, joined to each of its readers."""

from collections.abc import Sequence

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.sample import Sample, Window
from . import distribution, integrals
from .at_samples import log_density_at_samples
from .bands import plain_noise
from .basins.find import Basins
from .density import USUAL_PROMINENCE
from .estimate import Estimate
from .grids.extent import Nodes
from .points.queries import Queries


class PlainDensity(Estimate):
    def of(self, sample: Sample) -> "PlainDensity":
        """The same kernel on other rows."""
        return PlainDensity(sample, self.options, self.bandwidth, self.covariance, self.support)

    def noise(self, nodes: Nodes, values: Array) -> Array:
        widths = self.bandwidth if self.shear is None else self.shear.width
        return plain_noise(self, nodes, values, widths.prod(axis=1))

    def logs_at_samples(self, leave_one_out: bool) -> Array:
        return log_density_at_samples(self, leave_one_out)

    def modes(self, min_prominence: float | None) -> Basins:
        min_prominence = USUAL_PROMINENCE if min_prominence is None else min_prominence
        return Basins(self, min_prominence)

    def cdf(self, queries: Queries) -> Array:
        return distribution.cdf(self, queries)

    def ppf(self, levels: Queries) -> Array:
        return distribution.ppf(self, levels)

    def draw(self, count: int, rng: np.random.Generator) -> Host:
        return distribution.draw(self, count, rng)

    def levels(self, masses: Host) -> Host:
        return distribution.levels(self, masses)

    def probability(self, box: Window) -> Host:
        return integrals.probability(self, box)

    def marginal(self, axes: Sequence[int]) -> "PlainDensity":
        axes, support, covariance = list(axes), self.support, self.covariance
        return PlainDensity(
            integrals.integrated_out(self, axes),
            self.options,
            self.bandwidth[:, axes],
            None if covariance is None else covariance[:, axes][:, :, axes],
            support and support.along(axes),
            None if support is None else [self.mirrors()[axis] for axis in axes],
        )
