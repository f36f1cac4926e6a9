"""The density on a grid, under the accuracy promise: plan, spread, filter."""

import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend, Lattice
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host, total

from ..._inputs.members import Members, alike, portions
from ..._inputs.sample import Window
from ..._lattice.lattices import SMALL_CELLS, GridPlan, plan_grid
from ..._lattice.record import Plan
from ..._lattice.splines import TRUNCATION
from ..._lattice.tiles import Tiles, bin_densely, contract, filter_axes, lattice_from
from ..._lattice.windows import rounding, too_far_out
from ..._model.mass import mass_inside, plainly_inside
from ..._model.mixture import Mixture
from ..._model.tables import evaluate, integral
from . import separable
from .extent import Nodes


class Gridded(NamedTuple):
    values: Array  # (members, *sizes)
    mass: Host  # inside the extent
    plan: Plan


def density_on_grid(mixture: Mixture, nodes: Nodes) -> Gridded:
    sample = mixture.sample
    low, high = _needed(mixture, nodes)
    spans, steps = (high - low) / mixture.width, nodes.step / mixture.width
    if too_far_out((nodes.low, nodes.high), mixture.width, 10).any():  # a reach would round away
        mixture = mixture._replace(method="exact")
    jobs = []
    for similar in alike(spans + 16, np.maximum(steps, 0.5), sample.size_classes()):
        way, plan = _plan(
            mixture, sample.counts[similar], spans[similar], steps[similar], nodes.sizes
        )
        # With the nodes' coordinates and positions, which in 1-D are as large as the values.
        cells = max(math.prod(nodes.sizes), math.prod(plan.shape)) + 2 * sum(nodes.sizes)
        jobs += [(members, way, plan) for members in portions(similar, cells, sample.costs)]

    mass, results = np.empty(sample.members), []
    if len(jobs) > 1:
        results.append(sample.xp.empty((sample.members, *nodes.sizes)))

    def run(job: tuple[Members, str, GridPlan]) -> None:
        members, way, plan = job
        part, where = mixture.take(members), nodes.take(members)
        if way == "binned":
            values, mass[members] = _binned(part, where, low[members], plan)
        else:
            values = _UNBINNED[way](part, where)
            mass[members] = mass_inside(part, (where.low, where.high))
        if len(jobs) == 1:
            results.append(values)
        else:
            results[0][sample.backend.asarray(members)] = values

    if max(math.prod(plan.shape) for *_, plan in jobs) <= SMALL_CELLS:
        sample.each(run, jobs)
    else:
        for job in in_steps(jobs):
            run(job)
    _, way, plan = max(jobs, key=lambda job: sample.counts[job[0]].sum())
    order = plan.binning.order if way == "binned" and plan.binning else None
    return Gridded(results[0], mass, Plan(sample.backend.name, way, plan.shape, order))


def _needed(mixture: Mixture, nodes: Nodes) -> Window:
    """Where the samples that reach the extent lie."""
    reach = mixture.width * mixture.kernel.reach(TRUNCATION * mixture.tol / mixture.sample.d)
    low, high = nodes.low - reach, nodes.high + reach
    sample = mixture.sample
    # Where cells would outnumber rows, a pass to find their range costs less than it saves.
    roomy = ((high - low)[0] / mixture.width[0] * 2).prod() > max(sample.counts[0], 1 << 16)
    if (summary := sample.summary() if roomy else sample.known_summary) is not None:
        low = np.minimum(np.maximum(low, summary.low), high)
        high = np.maximum(np.minimum(high, summary.high), low)
    return sample.shared((low, high + 2 * rounding((low, high))))


def _plan(
    mixture: Mixture, counts: Host, spans: Host, steps: Host, sizes: tuple[int, ...]
) -> tuple[str, GridPlan]:
    costs, rows = mixture.sample.backend.costs, total(counts) / len(counts)
    exact = GridPlan(separable.nanoseconds(rows, sizes, len(counts)), None, (), sizes)
    if mixture.method == "exact" or len(sizes) > 4:
        return "exact", exact
    spacing = spans.max(axis=0).tolist(), steps.min(axis=0).tolist()
    plan = plan_grid(costs, rows, *spacing, sizes, mixture.kernel, mixture.tol, len(counts))
    plans = [("binned" if plan.binning else "direct", plan)]
    if mixture.method == "auto":
        plans.append(("exact", exact))
    if mixture.kernel.compact:
        cost, shape = separable.condensed_cost(rows, sizes, mixture.kernel)
        plans.append(("moments", GridPlan(cost, None, (), shape)))
    if mixture.kernel.name == "uniform" and len(sizes) == 1 and rows > separable.LEAST_COUNTED:
        plans.append(("counts", GridPlan(10 * rows * costs.row, None, (), sizes)))
    return min(plans, key=lambda option: option[1].nanoseconds)


def _binned(mixture: Mixture, nodes: Nodes, low: Host, plan: GridPlan) -> tuple[Array, Host]:
    sample, binning = mixture.sample, plan.binning
    assert binning is not None
    lattice = lattice_from(low, mixture.width, binning)
    if any(plan.direct):
        tiles, weight = _partly_direct(mixture, nodes, lattice, plan)
    else:
        tiles, weight = bin_densely(sample, lattice, plan.shape, binning)
    positions = [
        None if direct else tiles.positions(axis, nodes.axis(axis))
        for axis, direct in enumerate(plan.direct)
    ]
    tables = [binning.filter] * sample.d
    values = filter_axes(sample.backend, tiles.values, tables, positions, mixture.gain(weight))
    extent = nodes.low, nodes.high
    if any(plan.direct) or plainly_inside(mixture, extent):
        return values, mass_inside(mixture, extent)
    inside = weight_inside(sample.backend, tiles, binning.filter, extent)
    return values, inside / mixture.whole_weight(weight)


def weight_inside(backend: Backend, tiles: Tiles, table: Host, extent: Window) -> Host:
    """Each tile's part of the integral over the extent, once it is filtered by the table."""
    area, factors = integral(table), []
    for axis, size in enumerate(tiles.shape):
        ends = tiles.positions(axis, np.column_stack([side[:, axis] for side in extent]))
        below = evaluate(area, ends[:, :, None] - np.arange(size))
        factors.append(below[:, 1] - below[:, 0])
    return contract(backend, tiles.values, factors)


def _partly_direct(
    mixture: Mixture, nodes: Nodes, lattice: Lattice, plan: GridPlan
) -> tuple[Tiles, Host]:
    """Along the direct axes, add each sample's kernel straight to the nodes that it reaches."""
    table, piece = mixture.kernel.table(mixture.tol / mixture.sample.d)
    tables = [table if direct or not plan.binning else plan.binning.table for direct in plan.direct]
    unit = np.where(plan.direct, piece * mixture.width, lattice.step)
    origin = np.where(plan.direct, nodes.low, lattice.origin)
    lattice = Lattice(origin, np.where(plan.direct, nodes.step, lattice.step))
    values, weight = mixture.sample.spread(lattice, plan.shape, tables, 0, unit)
    return Tiles.dense(lattice, values), weight


def _direct(mixture: Mixture, nodes: Nodes) -> Array:
    plan = GridPlan(0, None, (True,) * len(nodes.sizes), nodes.sizes)
    tiles, weight = _partly_direct(mixture, nodes, Lattice(nodes.low, nodes.step), plan)
    values, xp = tiles.values, mixture.sample.xp
    values *= mixture.sample.backend.asarray(
        mixture.gain(weight).reshape(-1, *[1] * len(plan.shape))
    )
    return xp.maximum(values, 0, out=values)


_UNBINNED = {
    "direct": _direct,
    "exact": separable.exact_grid,
    "moments": separable.condensed_grid,
    "counts": separable.counted_grid,
}
