"""The surfaces of one estimate: the exact one, and sketches with fewer kernels to search on."""

from functools import cached_property

import numpy as np

from gpukde_kernels.rows import Host

from ...._model.adaptive.cells import halve
from ...._model.adaptive.form import Adaptive, Component, Kernels
from .surface import Part, Slope, Surface, cell_numbers

SIDES = {1: 0.25, 2: 1.0, 3: 1.0}  # of the cells within which kernels merge, in their deviations
MOST_KERNELS = 512  # in a group, where there are too many columns for cells
SKIPPED = 1e-6  # the share of a sketch's density that a group must reach to be summed
REACH = 8.0  # deviations past the kernels, that the tables of slopes cover
LEAST_OVERLAP = 8.0  # rows under a kernel in a group's middle; with fewer, it shows single rows


class Surfaces:
    def __init__(self, form: Adaptive, tol: float) -> None:
        self.form, self.tol = form, tol
        self._merged = [part.detail and _merged(_detail(part)) for part in form.components]
        reaches = [(g.centres, REACH * np.sqrt(g.covariance.diagonal())) for g in form.groups]
        low = np.min([centres.min(axis=0) - reach for centres, reach in reaches], axis=0)
        high = np.max([centres.max(axis=0) + reach for centres, reach in reaches], axis=0)
        self._slopes = list(map(Slope, form.warps, np.column_stack([low, high])))

    @cached_property
    def exact(self) -> Surface:
        components, slopes = self.form.components, list(map(Slope, self.form.warps))
        parts = _normals(components) + [_detail(part) for part in components if part.detail]
        return Surface(self.form, parts, slopes, 1e-6 * self.tol)

    def sketch(self, stray: bool) -> Surface:
        """The `stray` kernel would lead every far point to the middle of the warped space."""
        parts = _normals(self.form.components[: None if stray else -1])
        return Surface(self.form, parts + list(filter(None, self._merged)), self._slopes, SKIPPED)

    def calm(self) -> Surface:
        """A sketch without the kernels whose peaks are single rows. Their normals stand in."""
        parts: list[Part] = []
        for part, merged in zip(self.form.components[:-1], self._merged, strict=False):
            if part.normal is None:
                continue
            overlap = part.size * (1 - part.pull**4) ** (len(self.form.warps) / 2)
            if merged is None or overlap >= LEAST_OVERLAP:
                parts += filter(None, [Part(part.normal, part.size), merged])
            else:
                weights = part.normal.weights + merged.kernels.weights.sum()
                parts.append(Part(part.normal._replace(weights=weights), part.size))
        return Surface(self.form, parts, self._slopes, SKIPPED)


def _normals(components: tuple[Component, ...]) -> list[Part]:
    return [Part(part.normal, max(part.size, 1)) for part in components if part.normal]


def _detail(part: Component) -> Part:
    assert part.detail is not None
    return Part(part.detail, part.size, part.detail.weights**2 * part.one_draw)


def cells_of(kernels: Kernels, side: float, most: int) -> Host:
    """A number per kernel, from 0: by cells of that side, or in many columns by halving."""
    centres, weights, covariance = kernels
    offsets = centres - weights @ centres / weights.sum()
    t = np.linalg.inv(np.linalg.cholesky(covariance)) @ offsets.T
    if len(t) in SIDES:
        return np.unique(cell_numbers(t / side), return_inverse=True)[1]
    return np.arange(len(weights)) if len(weights) <= most else halve(t, weights, most)[-1]


def centroids(kernels: Kernels, cell: Host) -> tuple[Host, Host]:
    """The cells' `(cells, d)` means, and their weights."""
    weights = np.bincount(cell, kernels.weights)
    shares = kernels.weights / weights[cell]
    return np.transpose([np.bincount(cell, shares * axis) for axis in kernels.centres.T]), weights


def _merged(part: Part) -> Part:
    """A kernel per cell. The spread within the cells is added to the kernels' own."""
    centres, weights, covariance = part.kernels
    cell = cells_of(part.kernels, SIDES.get(len(covariance), 0), MOST_KERNELS)
    if cell.max() > 0.7 * len(cell):
        return part
    means, totals = centroids(part.kernels, cell)
    offsets = centres - means[cell]
    within = (offsets.T * weights) @ offsets / weights.sum()
    return Part(
        Kernels(means, totals, covariance + within), part.size, np.bincount(cell, part.squares)
    )
