"""The adaptive estimate's expected squared error, over its density.

A normal's fitted weight, mean and covariance give its logarithm the variance
`(d + 2 + r⁴) / (2 n)` at `r` standard deviations, by the delta method. Kernels add `Σ w² K²`.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from ..._model.adaptive.form import Component, Kernels
from ..bands import ROUGHNESS
from .sums import WarpedSum

NODES_AT_ONCE = 1 << 18
# Per axis, for the warp and for bias. With it the worst smooth cases of the scoreboard are covered
# about 90% of the time, and those that a warped normal fits exactly nearly always.
WARP_PARAMETERS = 2.0
ERROR = 0.1  # of a variance


def noise_on_axes(sums: WarpedSum, axes: Sequence[Host], values: Host) -> Host:
    form = sums.form
    squared = WarpedSum(
        form._replace(components=tuple(map(_squared, form.components))), ERROR, "auto", "auto"
    )
    z, log_slopes = zip(*(form.warped(j, axis) for j, axis in enumerate(axes)), strict=True)
    slopes = np.exp(reduce(np.add.outer, log_slopes)).ravel()
    result, heights = np.empty(values.size), values.ravel() / slopes
    for start in in_steps(range(0, values.size, NODES_AT_ONCE)):
        some = np.arange(start, min(start + NODES_AT_ONCE, values.size))
        index = np.unravel_index(some, values.shape)
        points = np.array([along[i] for along, i in zip(z, index, strict=True)])
        found = _of_normals(sums, points)
        floor = np.log(found * heights[some])
        floor[~np.isfinite(floor)] = np.inf
        variance = squared.with_details(points, np.full(len(some), -np.inf), floor, ERROR)
        result[some] = found + np.exp(variance) / heights[some]
    return np.nan_to_num(result * slopes).reshape(values.shape)


def _squared(part: Component) -> Component:
    """The kernels' variance. A kernel's square is taken to be as wide as the kernel."""
    if part.detail is None:
        return part
    centres, weights, covariance = part.detail
    height = ROUGHNESS ** len(covariance) / np.linalg.cholesky(covariance).diagonal().prod()
    weights = np.maximum(height * weights**2 * part.one_draw, 1e-300)
    return part._replace(detail=Kernels(centres, weights, covariance))


def _of_normals(sums: WarpedSum, z: Host) -> Host:
    total, d = np.zeros(z.shape[1]), len(z)
    for number, normal in sums.normals.items():
        part = sums.form.components[number]
        more = 0 if part.detail is None else part.detail.weights.sum()
        gain = (1 + more / normal.weight) / max(part.size, 1)
        for shift in sums.shifts(normal):
            square = (normal.whitened(z + shift) ** 2).sum(axis=0)
            parameters = (d + 2 + square**2) / 2 + WARP_PARAMETERS * d
            total += gain * parameters * np.exp(normal.log_top - square / 2)
    return total
