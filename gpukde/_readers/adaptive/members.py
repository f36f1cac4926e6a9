"""The adaptive estimates of a batch: each call is handed to one member after another."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host, Rows

from ..._inputs.options import Options
from ..._inputs.sample import Sample, Window
from ..._lattice.record import Plan
from ..._model.adaptive.form import Adaptive
from ..._model.quantiles import MOST_SORTED
from ..._model.support import Support
from ..density import Reader
from ..grids.binned import Gridded
from ..grids.extent import PADDING, Nodes, astride, default_nodes, default_size
from ..points.queries import Queries
from . import masses
from .families import families
from .left_out import logs_left_out
from .scales import Scales
from .sums import WarpedSum

MOST_PADDING = 0.25  # of the samples' range, if that is more than the usual number of bandwidths
# Nodes per width of the sharpest feature, by columns. One already adds a normal up to eight digits.
CLOSENESS = {1: 2.0, 2: 1.5, 3: 1.0}
STAND_INS = 1 << 13
POLE_SHARE = 0.01  # of the mass, within a step of the outermost row


class AdaptiveMembers(Reader):
    def __init__(
        self, sample: Sample, options: Options, support: Support | None, forms: list[Adaptive]
    ) -> None:
        self.sample, self.options, self.support, self.forms = sample, options, support, forms
        self._families, scales = families(forms), np.empty((4, len(forms), sample.d))
        for members, form, origin, unit in self._families:
            scales[:, members] = np.array(Scales.of(form))[:, None] * unit
            scales[2:, members] += origin
        self._scales = Scales(*scales)
        self.bandwidth, self._built = self._scales.bandwidth, {}

    def sums(self, member: int) -> WarpedSum:
        """A batch's are not kept, or its fields would fill the memory."""
        build = partial(self._sums_of, self.forms[member])
        return self.once("sums", build) if len(self.forms) == 1 else build()

    def _sums_of(self, form: Adaptive) -> WarpedSum:
        host = self.sample.backend_name.replace("cuda", "auto")
        return WarpedSum(form, self.options.tol, self.options.method, host)

    def _line(self, member: int) -> masses.Line:
        def build() -> masses.Line:
            return masses.Line(self.sums(member), *(side[0, 0] for side in self.domain()[0]))

        return self.once("line", build) if len(self.forms) == 1 else build()

    def _at(self, queries: Queries, function: Callable[[int, Host], Host]) -> Array:
        """`function` takes a member, and its `(d, m)` points on the host."""
        backend = self.sample.backend
        points = backend.to_host(backend.xp.stack(queries.columns))
        parts = np.split(points, queries.counts.cumsum()[:-1], axis=1)
        found = [function(m, parts[m]) for m in in_steps(np.flatnonzero(queries.counts).tolist())]
        return backend.asarray(np.concatenate(found))

    def density(self, queries: Queries, log: bool = False) -> Array:
        logs = self._at(queries, lambda member, x: self.sums(member).logpdf(x, log))
        return logs if log else self.sample.xp.exp(logs)

    def logs_at_samples(self, leave_one_out: bool) -> Array:
        rows, xp = self.sample.whole(), self.sample.xp
        finite = xp.isfinite(xp.stack(rows.columns)).all(axis=0)
        queries = Queries(tuple(rows.columns), self.sample.counts)
        if not leave_one_out:
            return xp.where(finite, self.density(queries, True), np.nan)
        logs = self._at(queries, lambda member, x: logs_left_out(self.sums(member), x))
        if rows.weights is not None and len(absent := xp.flatnonzero(rows.weights == 0)):
            logs[absent] = self.density(queries.at(self.sample.backend, absent), True)
        return xp.where(finite, logs, np.nan)

    def cdf(self, queries: Queries) -> Array:
        return self._at(queries, lambda member, x: self._line(member).cdf(x[0]))

    def ppf(self, levels: Queries) -> Array:
        return self._at(levels, lambda member, q: self._line(member).ppf(q[0]))

    def nodes(self, sizes: tuple[int, ...] | None, extent: Window | None) -> Nodes:
        bandwidth, finest, low, high = self._scales
        closeness = CLOSENESS[min(self.sample.d, 3)]
        if extent is not None:
            return Nodes(*extent, sizes or default_size(extent, finest, closeness))
        least, most = self.sample.summary().low, self.sample.summary().high
        room = np.maximum(MOST_PADDING * (most - least), PADDING * bandwidth)
        outer = np.maximum(low, least - room), np.minimum(high, most + room)
        sample, rows = self.sample, None
        if sample.members == 1 and sample.counts[0] > MOST_SORTED:
            sample, rows = self._stand_in(), int(sample.effective_size()[0])
        nodes = default_nodes(sample, finest, sizes, *self.domain(), rows, outer, closeness)
        return nodes if sizes else self._off_the_poles(nodes)

    def _off_the_poles(self, nodes: Nodes) -> Nodes:
        """Along the axes whose usual kernels the nodes resolve."""
        low, high, step = nodes.low.copy(), nodes.high.copy(), nodes.step
        summary, inwards = self.sample.summary(), np.array([1, -1])
        for m, j in np.argwhere((step < 2 * self.bandwidth) & ~self.domain()[1]).tolist():
            if (warp := self.forms[m].warps[j]).scale < step[m, j]:
                ends = np.array([summary.low[m, j], summary.high[m, j]])
                shares = ndtr(inwards * warp.place(ends + inwards * step[m, j]))
                pole = (shares > POLE_SHARE) & (low[m, j] <= ends) & (ends <= high[m, j])
                poles = np.where(pole, ends, np.nan)
                low[m, j], high[m, j] = astride(low[m, j], high[m, j], nodes.sizes[j], poles)
        return Nodes(low, high, nodes.sizes)

    def _stand_in(self) -> Sample:
        """Draws that place a default grid as the rows would, and spare passes over those."""
        summary, d = self.sample.summary(), self.sample.d
        x = masses.evenly_drawn(self.forms[0], STAND_INS).T.clip(summary.low, summary.high)
        outermost = np.where(np.eye(d), [summary.low, summary.high], np.median(x, axis=0))
        weights = np.append(np.ones(len(x)), np.full(2 * d, 1e-6))
        return Sample(
            Rows.of_counts(np.vstack([x, *outermost]).T, [len(weights)], weights), "numpy"
        )

    def grid(self, nodes: Nodes) -> Gridded:
        backend, axes = self.sample.backend, [nodes.axis(j) for j in range(self.sample.d)]
        values = np.empty((len(self.forms), *nodes.sizes))
        for members, form, origin, unit in in_steps(self._families):
            if len(members) == 1:
                values[members] = self.sums(members[0]).on_axes([a[members[0]] for a in axes])
            else:
                line = ((axes[0][members] - origin) / unit).ravel()
                values[members] = self._sums_of(form).on_axes([line]).reshape(len(unit), -1) / unit
        mass = self.probability((nodes.low, nodes.high))
        return Gridded(backend.asarray(values), mass, Plan(backend.name, "adaptive", nodes.sizes))

    def probability(self, box: Window) -> Host:
        low, high = box if self.support is None else self.support.within_one_period(box)
        tol = 1e-13 if self.options.method == "exact" else self.options.tol
        found = np.empty(len(self.forms))
        for members, form, origin, unit in self._families:
            first, last = (low[members] - origin) / unit, (high[members] - origin) / unit
            if len(members) == 1:
                found[members] = masses.probability(form, first[0], last[0], tol)
            else:
                line = masses.Line(self._sums_of(form), -np.inf, np.inf)
                found[members] = line.cdf(last[:, 0]) - line.cdf(first[:, 0])
        return found

    def draw(self, count: int, rng: np.random.Generator) -> Host:
        points = masses.draw(self.forms[0], count, rng)
        return points if self.support is None else np.stack(self.support.wrap(points.T, np), 1)

    def levels(self, wanted: Host) -> Host:
        members = in_steps(range(len(self.forms)))
        return np.array([masses.levels(self.sums(member), wanted) for member in members])
