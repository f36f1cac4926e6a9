"""A plain sum of kernels along the axes. Bounds, periods and covariances are reduced to one."""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .._inputs.members import Members
from .._inputs.sample import Sample
from .images import Images
from .kernels import GAUSSIAN, Kernel


class Mixture(NamedTuple):
    """A kernel of one shape on every row of each member, and how closely to sum them."""

    sample: Sample
    width: Host  # (members, d): the bandwidth, for a Gaussian
    tol: float
    kernel: Kernel = GAUSSIAN
    method: str = "auto"
    total: Host | None = None  # the weight that makes a mass of 1, if not the sample's own
    images: Images | None = None  # of every row, where they are too many to list as rows

    @property
    def exact(self) -> bool:
        return self.method == "exact"

    def take(self, members: Members) -> "Mixture":
        return self._replace(
            sample=self.sample.take(members),
            width=self.width[members],
            total=None if self.total is None else self.total[members],
            images=self.images and self.images.take(members),
        )

    def whole_weight(self, weight: Host | None = None) -> Host:
        """`weight` spares a pass over the samples, where another has already added them up."""
        if self.total is not None:
            return self.total
        return self.sample.summary().weight if weight is None else weight

    def gain(self, weight: Host | None = None) -> Host:
        """What turns a height into a density, per member."""
        gain = 1 / self.whole_weight(weight) / (self.width * self.kernel.area).prod(axis=1)
        if not 0 < gain.min() <= gain.max() < np.inf:
            raise ValueError("densities at this bandwidth are beyond float64; rescale the samples")
        return gain

    def log_gain(self) -> Host:
        return -np.log(self.whole_weight()) - np.log(self.width * self.kernel.area).sum(axis=1)
