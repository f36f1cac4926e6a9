"""What every public call starts with: read, settle the kernel, set unusable members aside."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy as shallow_copy
from functools import partial
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from ._backends import load
from ._feedback import warn
from ._inputs.arrays import beside
from ._inputs.counts import read_counted
from ._inputs.layout import Layout
from ._inputs.options import Options, refuse
from ._inputs.points import read_points
from ._inputs.read import read_sample, scope_of
from ._inputs.sample import Sample
from ._inputs.widths import given_bandwidth, given_covariance
from ._model.rules import choose
from ._model.rules.circular import cut_opposite_means
from ._model.rules.thumb import degenerate
from ._model.sphere import Sphere
from ._model.support import Support
from ._readers import cross_validation
from ._readers.bands import band, check_confidence
from ._readers.density import Density
from ._readers.globe import SphereDensity
from ._readers.globe_rule import widened
from ._readers.grids.extent import check_size, read_extent, read_size, warn_if_coarse
from ._readers.plain import PlainDensity
from ._readers.points.queries import Queries
from ._results.grid import Frame, Grid

MOST_PERIODS = 2  # of the adaptive estimate, as a tilted kernel's images multiply with each

# Cross-validation reads estimates, so its rules join the others only here.
_SEARCHES = {"lscv": cross_validation.lscv, "mlcv": cross_validation.mlcv}
_bandwidth_by_rule = partial(choose.bandwidth_by_rule, rules=choose.RULES | _SEARCHES)


class Fit:
    """The caller's samples with their kernel settled, and the way back to the caller's shapes.

    Members that have no density, being empty or constant, are set aside here. The `Density` and
    everything below it see only the others.
    """

    def __init__(self, x: Any, options: Options, copy: bool = False, blocks: bool = False) -> None:
        def read(weights: Any, name: str) -> tuple[Sample, Layout]:
            how = options.groups, options.backend, options.nan_policy, copy, blocks
            return read_sample(x, weights, *how, times=True, name=name)

        with scope_of(x):
            self.sample, self.layout, _ = read_counted(x, options.weights, options.counts, read)
        self.options = options.without_rows() if copy else options
        self.covariance: Host | None = None
        self._usable: Host
        self._estimate: Density | None
        self._values: Host | None = None  # of the axes that have only one
        self._omitted: Array | None = None  # of a marginal: rows with a bad value in any column
        with self.working():
            self._settle(options)

    def working(self) -> AbstractContextManager[None]:
        return self.sample.working(self.options.progress)

    def _settle(self, options: Options) -> None:
        sample, shape = self.sample, (self.layout, self.sample.members, self.sample.d)
        self.support = Support.read(options, sample, self.layout)
        if options.sphere is not None and self.layout.clocks:
            refuse("sphere", "dates or durations")
        self.sphere = None if options.sphere is None else Sphere.read(options.sphere, sample)
        empty = np.zeros(1, bool) if sample.members == 1 else sample.summary().weight == 0
        periods = 0 if self.support is None else self.support.periodic.sum()
        if options.adaptive and periods <= MOST_PERIODS:
            self._adapt(empty)
            return
        if isinstance(options.covariance, str):
            self.covariance = self._by_rule(choose.covariance_by_rule, options.covariance, empty)
        elif options.covariance is not None:
            self.covariance = given_covariance(options.covariance, *shape)
        elif isinstance(options.bandwidth, str):
            self.bandwidth = self._by_rule(_bandwidth_by_rule, options.bandwidth, empty)
        else:
            self.bandwidth = given_bandwidth(options.bandwidth, *shape)
        if self.covariance is not None:
            self.bandwidth = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
            self.covariance = self.covariance * options.adjust**2
        self.bandwidth = np.where(empty[:, None], np.nan, self.bandwidth * options.adjust)
        self.bandwidth = self.sphere.checked(self.bandwidth) if self.sphere else self.bandwidth
        self._usable = ~np.isnan(self.bandwidth.sum(axis=1))
        self._estimate = self._estimate_of(self._usable, self.bandwidth)

    def _adapt(self, empty: Host) -> None:
        # These import SciPy's special functions, which takes as long as all the rest of gpukde.
        from ._model.adaptive import adapt
        from ._readers.adaptive.density import AdaptiveDensity

        sample, adjust = self.sample, self.options.adjust
        self._usable = ~(empty | degenerate(sample).any(axis=1))
        self.bandwidth, self._estimate = np.empty((sample.members, sample.d)), None
        if not self._usable.all():  # a mode may still be found along the axes that vary
            self.bandwidth = adjust * self._by_rule(_bandwidth_by_rule, "silverman", empty)
            sample = sample.take(np.flatnonzero(self._usable))
        if self._usable.any():
            forms = adapt(sample, self.support, adjust)
            self._estimate = AdaptiveDensity(sample, self.options, self.support, forms)
            self.bandwidth[self._usable] = self._estimate.bandwidth

    def _by_rule(self, apply: Any, rule: str, empty: Host) -> Host:
        members = np.flatnonzero(~empty) if empty.any() else slice(None)
        sample = self.sample.take(members)
        sample = sample if self.support is None else cut_opposite_means(sample, self.support)
        ruled, summary = partial(apply, rule, support=self.support), sample.summary()
        found = self.sphere.bandwidth_by(ruled, sample) if self.sphere else ruled(sample)
        if self.sphere and rule == "auto":
            found = widened(self.sphere, sample, found)
        if isinstance(members, slice) and not (self.sphere or np.isnan(found).any()):
            return found
        self._values = np.full((len(empty), sample.d), np.nan)
        only = np.clip(summary.mean, summary.low, summary.high)
        self._values[members] = np.where(degenerate(sample), only, np.nan)
        return _scatter(np, found, ~empty)

    def _estimate_of(self, members: Host, bandwidth: Host) -> Density | None:
        if not members.any():
            return None
        some = slice(None) if members.all() else np.flatnonzero(members)
        covariance = None if self.covariance is None else self.covariance[some]
        sample: Sample = self.sample.take(some)
        if self.sphere is not None:
            return SphereDensity(sample, self.options, bandwidth[some], self.sphere)
        return PlainDensity(sample, self.options, bandwidth[some], covariance, self.support)

    def check(self, usable: Host | None = None) -> None:
        """Raise if no member has a bandwidth, and warn if some have none."""
        usable = self._usable if usable is None else usable
        if usable.all():
            return
        member = int(np.argmin(usable))
        constant: Any = (
            [] if self._values is None else np.flatnonzero(~np.isnan(self._values[member]))
        )
        if self.sample.summary().weight[member] == 0:
            cause = "there is no sample"
        elif len(constant):
            cause = (
                f"{self.layout.column(int(constant[0]))} is constant, or has one effective sample, "
                "so no rule can choose a bandwidth; pass a number as bandwidth="
            )
        else:
            cause = (
                "the columns of x are collinear, so no rule can choose a covariance; "
                "drop a column, or use bandwidth="
            )
        if not self.layout.batch:
            raise ValueError(cause)
        first = self.layout.member(member)
        message = f"{np.sum(~usable)} of {len(usable)} members have no density. In {first}, {cause}"
        if not usable.any():
            raise ValueError(message)
        warn(message)

    def estimate(self, call: str | None = None) -> Density:
        """Of the usable members. `call` names one that the classic estimators do not offer."""
        if call is not None and self.options.classic:
            refuse(self.options.classic, call)
        if self._estimate is None:
            self.check()
        assert self._estimate is not None
        return self._estimate

    def marginal(self, axes: list[int], scalar: bool) -> "Fit":
        """With the other axes integrated out."""
        part, layout = shallow_copy(self), self.layout
        part._estimate = self.estimate("marginal").marginal(axes)
        part.sample, part.bandwidth = self.sample.with_columns(axes), self.bandwidth[:, axes]
        part.support = self.support and self.support.along(axes)
        part._values = None if self._values is None else self._values[:, axes]
        if self.covariance is not None:
            part.covariance = self.covariance[:, axes][:, :, axes]
        if self._omitted is None and self.sample.summary().bad.any():
            xp = self.sample.xp
            part._omitted = ~xp.isfinite(xp.stack(self.sample.whole().columns)).all(axis=0)
        part.layout = layout.along(axes)._replace(scalar=scalar)
        return part

    def spread_out(self, array: Array) -> Array:
        """From the usable members to all, with NaN for the others."""
        if len(array) == len(self._usable):
            return array
        if isinstance(array, np.ndarray):
            return _scatter(np, array, self._usable)
        return _scatter(self.sample.xp, array, self.sample.backend.asarray(self._usable))

    def grid(self, size: Any, extent: Any, confidence: float | None = None) -> Grid:
        check_confidence(confidence)
        estimate, layout = self.estimate(), self.layout
        return grid_of(estimate, layout, self.bandwidth, size, extent, self.spread_out, confidence)

    def mode(self, quietly: bool = False) -> Any:
        if self._usable.all():
            return self.layout.per_axis(self.estimate().mode())
        # An axis with one value has it as its mode, whatever bandwidth stands in there.
        values = np.full(self.bandwidth.shape, np.nan) if self._values is None else self._values
        known, result = ~np.isnan(values), values.copy()
        standing = np.where(known, self._stand_in(values), self.bandwidth)
        partly: Any = ~np.isnan(standing).any(axis=1) & ~known.all(axis=1) & ~self._usable
        if not (quietly and self.layout.batch):
            self.check(self._usable | partly | known.all(axis=1))
        if self._estimate is not None:
            result[self._usable] = self._estimate.mode()
        if (estimate := self._estimate_of(partly, standing)) is not None:
            result[partly] = np.where(known[partly], values[partly], estimate.mode())
        if self.support is not None:
            result = np.stack(self.support.wrap(result.T, np), axis=-1)
        return self.layout.per_axis(result)

    def _stand_in(self, values: Host) -> Host:
        bandwidth = np.maximum(abs(values), 1.0)
        if self.support is not None:
            bandwidth = np.minimum(bandwidth, (self.support.high - self.support.low) / 20)
        return bandwidth

    def queries(self, points: Any, what: str = "points") -> tuple[Queries, tuple[int, ...]]:
        """For the usable members, and the shape of one member's result."""
        backend, members = self.sample.backend, int(self._usable.sum())
        layout = self.layout if what == "points" else Layout(self.layout.batch, scalar=True)
        columns, shape = read_points(points, layout, self.sample.d, backend, what)
        if len(columns[0]) == 1:
            columns = [
                column.repeat(members, axis=0) if members > 1 else column for column in columns
            ]
        elif not self._usable.all():
            columns = [column[backend.asarray(self._usable)] for column in columns]
        counts = np.full(members, columns[0].shape[1])
        return Queries(tuple(column.reshape(-1) for column in columns), counts), shape

    def at_points(self, function: Any, points: Any, call: str, what: str = "points") -> Any:
        with self.working():
            estimate = self.estimate(call)
            queries, shape = self.queries(points, what)
            found = function(estimate, queries) if queries.counts.any() else queries.columns[0]
            found = self.spread_out(found.reshape(len(queries.counts), *shape))
            if what == "q":  # levels come in, and places go out
                return self.layout.on_axis(0, found)
            return self.layout.per_member(found)

    def per_row(self, values: Array, filler: Any = np.nan) -> Any:
        """From a value per row of the usable members to the caller's rows."""
        layout, xp, move = self.layout, self.sample.xp, self.sample.backend.asarray
        if not self._usable.all():
            values = _scatter(xp, values, move(self._usable.repeat(self.sample.counts)), filler)
        if self._omitted is not None:
            values = xp.where(self._omitted, filler, values)
        values = layout.deliver(values)
        if layout.codes is not None:
            codes = beside(layout.codes, values)
            xp = np if isinstance(codes, np.ndarray) else load("cuda").xp
            ordered = xp.full(len(codes), filler)
            ordered[xp.argsort(codes, kind="stable")[len(codes) - len(values) :]] = values
            values = ordered
        if layout.masked is not None:
            values[layout.masked] = filler
        return values if layout.codes is not None else values.reshape(*layout.batch, -1)


def grid_of(
    estimate: Any,
    layout: Layout,
    bandwidth: Host,
    size: Any,
    extent: Any,
    spread_out: Callable[[Array], Array] = lambda array: array,
    confidence: float | None = None,
) -> Grid:
    """`bandwidth` is that of all the caller's members, to which `spread_out` takes a result."""
    members, d = bandwidth.shape
    sizes, window = read_size(layout.ordered(size, "size"), d, members), None
    if extent is not None:
        window = read_extent(layout.ordered(extent, "extent"), d, estimate.sample.members)
    nodes = estimate.nodes(sizes, window)
    check_size(nodes.sizes, members)
    values, mass, plan = estimate.grid(nodes)
    mass = np.minimum(np.maximum(mass, 0), 1)
    outlines = estimate.outlines()
    if extent is None:
        if sizes is None and not isinstance(estimate, SphereDensity):
            warn_if_coarse(nodes, estimate.bandwidth, values, mass, d > 1 and bool(outlines))
        places, shaped = [spread_out(nodes.axis(j)) for j in range(d)], layout
    else:
        places = [nodes.take(slice(1)).axis(j) for j in range(d)]
        shaped = layout._replace(batch=())
    axes = tuple(shaped.on_axis(j, places[j]) for j in range(d))
    ends = [] if confidence is None else [*band(values, estimate.noise(nodes, values), confidence)]
    values, mass, *ends = (layout.per_member(spread_out(part)) for part in (values, mass, *ends))
    lower, upper = ends or (None, None)
    groups = None if layout.groups is None else layout.groups.copy()
    labels = groups if layout.columns is None else layout.columns
    widths = layout.widths(bandwidth.copy())
    if outlines:
        own = spread_out(np.arange(len(outlines), dtype=float))
        outlines = [None if np.isnan(member) else outlines[int(member)] for member in own]
    radius = estimate.sphere.radius if isinstance(estimate, SphereDensity) else None
    more = lower, upper, outlines, Frame(layout.clocks, radius, extent is not None)
    return Grid(axes, values, widths, mass, plan, groups, layout.names, labels, *more)


def _scatter(xp: Any, array: Array, where: Array, filler: Any = np.nan) -> Any:
    result = xp.full((len(where), *array.shape[1:]), filler)
    result[where] = array
    return result
