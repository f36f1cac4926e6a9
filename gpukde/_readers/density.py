"""What the public calls can ask of an estimate, whatever its kind."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from .._inputs.sample import Result, Sample, Window
from .._lattice.record import Plan
from .._model.support import Support
from .grids.binned import Gridded
from .grids.extent import Nodes
from .points.queries import Queries

USUAL_PROMINENCE = 0.01  # of a plain estimate's peaks
NODES_AT_ONCE = 1 << 21  # of a grid that is evaluated as points


class FoundModes(Protocol):
    """The peaks of one member, highest first, in the caller's coordinates."""

    locations: Host  # (k, d)
    densities: Host
    masses: Host
    significances: Host

    def assign(self, queries: Queries) -> Array:
        """The peak that each point climbs to, or -1 for a NaN point."""


class Reader:
    """Reads the density of each member of `sample`, and keeps what it builds for later calls."""

    sample: Sample
    bandwidth: Host  # (members, d)
    support: Support | None = None
    _built: dict[Any, Any]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    def once(self, name: Any, build: Callable[[], Result]) -> Result:
        """Two threads may both build it, which is harmless; a lock would not survive a fork."""
        if name not in self._built:
            self._built[name] = build()
        return self._built[name]

    def outlines(self) -> Sequence[Any] | None:
        """Per member, what a plot can evaluate, if evenly spaced nodes may miss its shape."""
        return None

    def domain(self) -> tuple[Window, Host]:
        """The support's box, and which of its axes are periodic."""
        if self.support is None:
            endless = np.full(self.bandwidth.shape, np.inf)
            return (-endless, endless), np.zeros(self.sample.d, bool)
        return self.support.box(self.sample.members), self.support.periodic

    def density(self, queries: Queries, log: bool = False) -> Array:
        raise NotImplementedError

    def grid_of_points(self, nodes: Nodes, mass: Host) -> Gridded:
        """For an estimate that does not lie along the grid's axes."""
        sample, xp, count = self.sample, self.sample.xp, math.prod(nodes.sizes)
        axes = [sample.backend.asarray(nodes.axis(axis)) for axis in range(sample.d)]
        values, together = xp.empty((sample.members, count)), -(-NODES_AT_ONCE // sample.members)
        for start in in_steps(range(0, count, together)):
            index = xp.unravel_index(xp.arange(start, min(start + together, count)), nodes.sizes)
            columns = tuple(axis[:, i].ravel() for axis, i in zip(axes, index, strict=True))
            found = self.density(Queries(columns, np.full(sample.members, len(index[0]))))
            values[:, start : start + together] = found.reshape(sample.members, -1)
        plan = Plan(sample.backend.name, "points", nodes.sizes)
        return Gridded(values.reshape(-1, *nodes.sizes), mass, plan)


class Density(Protocol):
    """Every member has a density. Points and results are in the caller's coordinates."""

    sample: Sample
    bandwidth: Host

    def nodes(self, sizes: tuple[int, ...] | None, extent: Window | None) -> Nodes: ...

    def grid(self, nodes: Nodes) -> Gridded: ...

    def outlines(self) -> Sequence[Any] | None: ...

    def noise(self, nodes: Nodes, values: Array) -> Array:
        """The expected squared error of the grid's `values`, over those values."""

    def density(self, queries: Queries, log: bool = False) -> Array: ...

    def logs_at_samples(self, leave_one_out: bool) -> Array:
        """A log density for each row of `sample`."""

    def mode(self) -> Host:
        """`(members, d)`."""

    def modes(self, min_prominence: float | None) -> FoundModes:
        """Of a single member. None asks for the estimate's own test of a peak."""

    def cdf(self, queries: Queries) -> Array: ...

    def ppf(self, levels: Queries) -> Array: ...

    def draw(self, count: int, rng: np.random.Generator) -> Host:
        """`(count, d)`, from a single member."""

    def levels(self, masses: Host, /) -> Host:
        """`(members, masses)`: the heights above which the density has these masses."""

    def probability(self, box: Window) -> Host:
        """Each member's mass in its box, whose sides may be infinite."""

    def marginal(self, axes: Sequence[int]) -> "Density":
        """With the other axes integrated out."""
