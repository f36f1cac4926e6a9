"""The cross-validation scores of one member, to be minimised, from leave-one-out densities."""

import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from .._inputs.options import Options
from .._inputs.sample import Sample
from .._model.support import Support
from .at_samples import log_density_at_samples
from .estimate import Estimate

MOST_DENSE_CELLS = 1 << 22


class Folds(NamedTuple):
    """A sample whose first rows are left out in turn. Each stands for `shares` of the weight."""

    sample: Sample
    shares: Array
    own: Array  # the share that is left out with each
    support: Support | None

    @classmethod
    def of_rows(cls, sample: Sample, support: Support | None) -> "Folds":
        # Without the absent rows.
        sample = sample.alike(lambda one: one.gathered().transform(lambda chunk: chunk))
        weights = sample.rows.weights
        weights = sample.xp.ones(int(sample.counts[0])) if weights is None else weights
        shares = weights / float(sample.summary().weight[0])
        one = 1.0 if sample.squares is None else sample.squares.rows.weights / weights**2
        return cls(sample, shares, shares * one, support)

    @classmethod
    def of_cells(cls, sample: Sample, support: Support | None, step: Host) -> "Folds | None":
        """Rows rounded to a lattice, if that leaves fewer.

        A cell becomes two rows: a typical one, which is left out, and all its others.
        """
        xp, summary = sample.xp, sample.summary()
        low, high = summary.low[0], summary.high[0]
        nodes = np.floor((high - low) / step) + 2
        if nodes.prod() > 2.0**62:
            return None
        lattice = low, step, nodes.astype(np.int64).tolist()
        cells, weight, squares = _occupied(sample, *lattice)
        if sample.squares is not None:
            squares = _occupied(sample.squares, *lattice)[1]
        if 2 * len(cells) > sample.effective_size()[0]:
            return None
        own = squares / weight
        columns: list[Array] = []
        shared = xp.flatnonzero(weight > own * (1 + 1e-9))
        for axis in reversed(range(sample.d)):
            x = float(low[axis]) + cells % int(nodes[axis]) * float(step[axis])
            x, cells = xp.minimum(x, float(high[axis])), cells // int(nodes[axis])
            columns.insert(0, xp.concatenate([x, x[shared]]))
        weights = xp.concatenate([own, (weight - own)[shared]])
        rounded = Sample(Rows.of_counts(columns, [len(weights)], weights), sample.backend_name)
        total = float(summary.weight[0])
        return cls(rounded, weight / total, own / total, support)

    def log_densities(self, bandwidth: Host, tol: float) -> Array:
        estimate = Estimate(self.sample, Options(tol=tol), bandwidth[None], None, self.support)
        return log_density_at_samples(estimate, True)[: len(self.shares)]


def _occupied(
    sample: Sample, low: Host, step: Host, nodes: list[int]
) -> tuple[Array, Array, Array]:
    """The numbers of the cells that hold rows, and `Σw` and `Σw²` in each."""
    xp, numbers, amounts = sample.xp, [], []
    for chunk in sample.chunks():
        number: Array = 0
        for x, start, width, count in zip(
            chunk.columns, low.tolist(), step.tolist(), nodes, strict=True
        ):
            number = number * count + ((x - start) / width + 0.5).astype(np.int64)
        numbers.append(number)
        amounts.append(chunk.weights)
    index, cells = xp.concatenate(numbers), None
    if math.prod(nodes) > MOST_DENSE_CELLS:
        cells, index = xp.unique(index, return_inverse=True)
    if amounts[0] is None:
        weight = squares = xp.bincount(index).astype(np.float64)
    else:
        weights = xp.concatenate(amounts)
        weight, squares = xp.bincount(index, weights), xp.bincount(index, weights**2)
    held = xp.flatnonzero(squares)
    return held if cells is None else cells[held], weight[held], squares[held]


def likelihood(folds: Folds, bandwidth: Host) -> float:
    """`−Σ w log f₋ᵢ(xᵢ)`, for weights that sum to 1."""
    return -float((folds.shares * folds.log_densities(bandwidth, 1e-5)).sum())


def least_squares(folds: Folds, bandwidth: Host, log_volume: float = 0.0) -> float:
    """`∫f² − 2 Σ_{i≠j} wᵢ wⱼ K(xᵢ − xⱼ)`, as in R's `bw.ucv`, times a volume to stay in range."""

    def pairs(width: Host) -> float:
        densities = folds.sample.xp.exp(folds.log_densities(width, 1e-7) + log_volume)
        return float((folds.shares * (1 - folds.own) * densities).sum())

    peak = np.exp(log_volume - np.log(2 * math.sqrt(math.pi) * bandwidth).sum())
    diagonal = float((folds.shares * folds.own).sum()) * float(peak)
    return diagonal + pairs(math.sqrt(2) * bandwidth) - 2 * pairs(bandwidth)
