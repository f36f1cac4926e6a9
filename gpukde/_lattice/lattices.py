"""Choosing the working lattice: the cheapest that keeps the promise and fits in memory.

A plan depends on the options and on the job's shape alone: its rows, its span in bandwidths and its
output. These are rounded up to classes and the plans are kept, so a loop of like calls plans once.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gpukde_kernels.costs import Costs

from .._model.kernels import Kernel
from .splines import Binning, binnings, compact_binnings

MOST_CELLS = 1 << 25  # 268 MB; with a thread's private copy and a filter's result, under 1 GB
SMALL_CELLS = 1 << 20  # of a member, for every thread to work on one of its own
# Classes per doubling. Only rows are coarse: a span that is rounded far up could miss a GPU's tile.
ROW_CLASSES, SPAN_CLASSES = 2, 8


class GridPlan(NamedTuple):
    nanoseconds: float
    binning: Binning | None  # None if every axis is direct
    direct: tuple[bool, ...]  # axes along which kernels are added straight to the output nodes
    shape: tuple[int, ...]


def _rounded_up(value: float, classes: int) -> float:
    if not 0 < value < 1e300:
        return value
    return 2 ** (math.ceil(math.log2(value) * classes) / classes)


def _span_classes(spans: Sequence[float]) -> tuple[float, ...]:
    return tuple(_rounded_up(max(span, 4), SPAN_CLASSES) for span in spans)


def nodes_for(span: float, binning: Binning) -> int:
    """To bin samples over this many bandwidths, with half a cell to spare at each end."""
    return int(min(span, 1e15) * binning.density) + binning.order + 1


def spread_nanoseconds(costs: Costs, reached: Sequence[float], cells: float = 0) -> float:
    runs = math.prod(reached[:-1]) * (1 + costs.miss * math.log(max(cells / costs.cached, 1), 4))
    return len(reached) * costs.row + runs * (costs.run + reached[-1] * costs.add)


def _binning_nanoseconds(
    costs: Costs, rows: float, shape: Sequence[int], binning: Binning, precise: bool = False
) -> float:
    reached = [binning.order] * len(shape)
    if costs.spread:
        return costs.spread(rows, shape, reached, 0.0 if precise else binning.noise)
    return rows * spread_nanoseconds(costs, reached, math.prod(shape))


def _reluctance(binning: Binning) -> float:
    """Each order is compiled at its first use, so small jobs keep to the most common one."""
    return 0.0 if binning.order == 4 else 40_000.0


def _cell_nanoseconds(costs: Costs, cells: float, binning: Binning) -> float:
    return cells * costs.cell * (0.6 + 0.15 * binning.density)  # the filter grows with density


def plan_grid(
    costs: Costs,
    rows: float,
    spans: list[float],
    steps: list[float],
    sizes: tuple[int, ...],
    kernel: Kernel,
    tol: float,
    members: int = 1,
) -> GridPlan:
    """`spans` is what must be binned and `steps` the output's spacing, both in kernel widths."""
    steps_class = tuple(_rounded_up(step, SPAN_CLASSES) for step in steps)
    shape = _rounded_up(rows, ROW_CLASSES), _span_classes(spans), steps_class, sizes
    plan = _plan_grid(costs, *shape, kernel, tol, _rounded_up(members, 1))
    needed = (
        size if direct or plan.binning is None else nodes_for(span, plan.binning)
        for direct, size, span in zip(plan.direct, sizes, spans, strict=True)
    )
    return GridPlan(plan.nanoseconds, plan.binning, plan.direct, tuple(needed))


@lru_cache(maxsize=1024)
def _plan_grid(
    costs: Costs,
    rows: float,
    spans: tuple[float, ...],
    steps: tuple[float, ...],
    sizes: tuple[int, ...],
    kernel: Kernel,
    tol: float,
    members: float,
) -> GridPlan:
    d, nodes = len(sizes), math.prod(sizes)
    reach = kernel.reach(tol / d / 2)
    touched = [min(2 * reach / step, size) for step, size in zip(steps, sizes, strict=True)]

    def stretched(shape: Sequence[int], reached: Sequence[float]) -> float:
        if costs.spread:
            tried = [min(int(count) + 2, size) for count, size in zip(reached, shape, strict=True)]
            return costs.spread(rows, shape, tried, 0.0)
        reached = [count + 1 for count in reached]
        return rows * (
            spread_nanoseconds(costs, reached)
            + costs.share * sum(reached) / (8 if kernel.compact else 1)
        )

    best = GridPlan(stretched(sizes, touched) + nodes, None, (True,) * d, sizes)
    options = compact_binnings(kernel, tol / d) if kernel.compact else binnings(tol / d, 1)
    widest_first = sorted(range(d), key=lambda axis: -steps[axis])
    for count in range(1 + min(d - 1, sum(step > 1 for step in steps))):
        direct = tuple(axis in widest_first[:count] for axis in range(d))
        for binning in sorted(options, key=_reluctance) if not (count and kernel.compact) else ():
            if _reluctance(binning) / members >= best.nanoseconds:
                break
            shape = tuple(sizes[j] if direct[j] else nodes_for(spans[j], binning) for j in range(d))
            cells = math.prod(shape)
            reached = [touched[j] if direct[j] else binning.order for j in range(d)]
            if count:
                cost = stretched(shape, reached)
            else:
                cost = _binning_nanoseconds(costs, rows, shape, binning)
            # Each pass shortens or lengthens one axis, and evaluates its own shares.
            taps, size = binning.density * (2 if kernel.compact else 9), float(cells)
            cost += cells * costs.cell
            for j in range(d):
                if not direct[j]:
                    size = size * sizes[j] / shape[j]
                    cost += size * costs.cell * (0.4 + 0.03 * taps)
                    cost += sizes[j] * taps * costs.share / 20
            cost += _reluctance(binning) / members
            if cost < best.nanoseconds and cells <= MOST_CELLS:
                best = GridPlan(cost, binning, direct, shape)
    return best


def plan_field(
    costs: Costs,
    rows: float,
    spans: list[float],
    error: float,
    least_density: float = 0.0,
    members: int = 1,
    precise: bool = False,
) -> tuple[float, Binning]:
    """Nanoseconds and binning for a field that `rows` are spread to or gathered from."""
    shape = _rounded_up(rows, ROW_CLASSES), _span_classes(spans)
    return _plan_field(costs, *shape, error, least_density, _rounded_up(members, 1), precise)


@lru_cache(maxsize=1024)
def _plan_field(
    costs: Costs,
    rows: float,
    spans: tuple[float, ...],
    error: float,
    least_density: float,
    members: float,
    precise: bool,
) -> tuple[float, Binning]:
    d, best = len(spans), None
    for binning in binnings(error / d, 2):
        if binning.order < 4:  # ascents need second derivatives
            continue
        if best is not None and best[0] <= (MOST_CELLS // 2, _reluctance(binning) / members):
            break
        if binning.density < least_density:
            binning = binning._replace(density=least_density)
        shape = [nodes_for(span, binning) for span in spans]
        cells, cost = math.prod(shape), _binning_nanoseconds(costs, rows, shape, binning, precise)
        cost += _cell_nanoseconds(costs, 2 * d * cells, binning)
        cost += _reluctance(binning) / members
        rank = max(cells, MOST_CELLS // 2), cost
        if best is None or rank < best[0]:
            best = rank, binning
    assert best is not None
    return best[0][1], best[1]
