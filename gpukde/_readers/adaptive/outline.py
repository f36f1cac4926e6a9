"""The adaptive estimate on nodes that follow it, for plots that even nodes would not serve."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..._backends import choose, working
from ..._model.adaptive.form import Adaptive
from ..._model.adaptive.search import ATOM_WIDTH
from .group import as_queries
from .masses import evenly_drawn
from .scales import Scales
from .sums import WarpedSum

TOL = 3e-4  # a logarithm is within ten times this, which is finer than a plot can show
PLANE_TOL = 1e-4  # of a group's peak in the warped space, which an edge's slope may magnify
SIZE = {1: 1024, 2: 128}
# Nodes times a ridge's width in the warped space. At 16, the 95% contour of a correlation of 0.99
# was 1.8% too large, as contours are straight between nodes.
ACROSS_A_RIDGE, MOST_FOR_A_RIDGE = 36, 512
STEPS = {1: 4.0, 2: 1.9}  # across the sharpest feature, for even nodes to look smooth
DRAWS = 4096
REACH = 3.5  # standard deviations of a component, within which it draws nodes to itself
ATOM_REACH = 8 * ATOM_WIDTH


class Outline(NamedTuple):
    form: Adaptive

    def resolved_by(self, steps: Host) -> bool:
        """Whether even nodes so far apart show its shape."""
        form = self.form
        if any(map(len, form.atoms)) or any(warp.has_edge for warp in form.warps):
            return False
        with np.errstate(all="ignore"):
            return bool((STEPS[len(steps)] * steps <= Scales.of(form).finest).all())

    @np.errstate(all="ignore")
    def whole(self, logs: Sequence[bool]) -> tuple[list[Host], float]:
        """Axes that span nearly all of the mass, and the share that they hold.

        A logarithmic axis leaves out what is not above 0, with any point mass there.
        """
        form, x = self.form, evenly_drawn(self.form, DRAWS)
        kept = np.ones(x.shape[1], bool)
        for j in np.flatnonzero(logs).tolist():
            zero = self._around(j, form.atoms[j][form.atoms[j] == 0])
            kept &= x[j] > zero.max(initial=0)
        if kept.sum() < 2:
            return [], 0.0
        axes = []
        for j, (along, log) in enumerate(zip(x[:, kept], logs, strict=True)):
            ends = np.array([along.min(), along.max()])
            if not log:
                ends += np.ptp(np.quantile(along, [0.05, 0.95])) * np.array([-0.25, 0.25])
            low, high = ends.clip(form.low[j], form.high[j])
            axes.append(self.nodes(j, low, high, log))
        return axes, float(kept.mean())

    @np.errstate(all="ignore")
    def nodes(self, axis: int, low: float, high: float, log: bool) -> Host:
        """Over half follow the components. The others are even, as warped or as shown."""
        form, warp = self.form, self.form.warps[axis]
        size, spaced = self._size(axis), np.geomspace if log else np.linspace
        if form.period[axis]:
            return spaced(low, high, 2 * size)
        means, widths, weights = np.array(list(self._components(axis))).T
        starts, spans = means - REACH * widths, 2 * REACH * widths
        marks = np.r_[warp.place(spaced(low, high, size // 2)), starts, starts + spans]
        z: Host = np.unique(marks.clip(marks[0], marks[size // 2 - 1]))
        x = warp.back(z).clip(low, high)
        passed = ((z[:, None] - starts) / spans).clip(0, 1) @ np.sqrt(weights)
        measures = (0.55, passed), (0.15, z), (0.3, np.log(x) if log else x)
        share = np.sum([part * (m - m[0]) / (np.ptp(m) or 1) for part, m in measures], axis=0)
        inner = warp.back(np.interp(np.linspace(0, share[-1], size)[1:-1], share, z))
        return np.unique(np.r_[low, inner, warp.edges, high].clip(low, high))

    def _components(self, axis: int) -> Iterator[tuple[float, float, float]]:
        """The mean, standard deviation and weight of each, in the warped space."""
        for normal, detail, *_ in self.form.components[:-1]:
            if normal is not None:
                weight = normal.weights[0] + (detail.weights.sum() if detail else 0)
                yield normal.centres[0, axis], normal.covariance[axis, axis] ** 0.5, weight

    def _size(self, axis: int) -> int:
        """Nodes cannot follow a tilted ridge, which shows as beads unless there are enough."""
        size = SIZE[len(self.form.warps)]
        for normal in (part.normal for part in self.form.components if part.normal):
            cut = np.linalg.inv(normal.covariance)[axis, axis] ** -0.5
            if 4 * cut**2 < normal.covariance[axis, axis]:
                size = max(size, min(int(ACROSS_A_RIDGE / cut), MOST_FOR_A_RIDGE))
        return size

    def on_atoms(self, axis: int, nodes: Host) -> Host:
        """Which nodes lie on the narrow peak of a point mass."""
        starts, stops = self._around(axis, self.form.atoms[axis])[..., None]
        return ((starts < nodes) & (nodes < stops)).any(axis=0)

    def _around(self, axis: int, atoms: Host) -> Host:
        warp = self.form.warps[axis]
        if not len(atoms):
            return np.empty((2, 0))
        return np.array([warp.back(warp.place(atoms) + side * ATOM_REACH) for side in (-1, 1)])

    def on_axes(self, axes: Sequence[Host]) -> Host:
        """No error counts against the highest density, which a pole or a point mass makes huge.

        On a plane, a group's error counts against that group's peak, as relative ones are slow.
        """
        rows = sum(len(group.weights) for group in self.form.groups)
        backend = choose("auto", False, rows, len(axes)).replace("cuda", "numpy")
        with working(backend, progress=False):
            sums = WarpedSum(self.form, TOL, "auto", backend)
            if len(axes) == 1:
                return np.exp(sums.logpdf(axes[0][None]))
            z, log_slopes = zip(*map(self.form.warped, range(len(axes)), axes), strict=True)
            points = np.array(np.meshgrid(*z, indexing="ij", copy=False)).reshape(len(z), -1)
            normals = sums.log_normals(points)
            values = np.exp(normals)
            for number, _, near, t in sums.where_details_matter(points, normals, TOL):
                group = sums.details[number]
                found = group.points(PLANE_TOL).density(as_queries(t), False)
                values[near] += found * (group.weight * np.exp(-group.log_volume))
            slopes = reduce(np.multiply.outer, map(np.exp, log_slopes))
            return values.reshape(slopes.shape) * slopes
