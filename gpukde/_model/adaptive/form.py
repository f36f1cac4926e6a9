"""The adaptive estimate of one member: a finite sum of normal kernels on warped axes.

With `z = (T₁(x₁), ..., T_d(x_d))` from the warps,

    f(x) = Π T_j'(x_j) · Σ_groups Σ_i weights[i] N(z; centres[i], covariance)

inside the bounds, and 0 outside. On a periodic axis, whose warp is linear, the sum also runs over
all shifts of `x_j` by whole periods. The weights add up to a little over 1 where bounds cut off
some of the kernels' mass.
"""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..boxes import normals_inside
from .warp import Warp

CUT_ERROR = 1e-4  # in the share of a tilted kernel that lies within three or more bounds


class Kernels(NamedTuple):
    """A group of kernels with one shape: a plain estimate in the warped space."""

    centres: Host  # (kernels, d)
    weights: Host
    covariance: Host  # (d, d)

    def inside(self, box: Host) -> Host:
        """Each kernel's share within `(2, d)` limits."""
        return normals_inside(self.centres, self.covariance, box[0], box[1], CUT_ERROR)


class Component(NamedTuple):
    """One region's part of the estimate: its normal, and the kernels on its rows if it has any."""

    normal: Kernels | None  # a single one; a small sample's plain estimate has none
    detail: Kernels | None = None  # centred at `mean + pull * (row - mean)`
    pull: float = 0.0
    size: float = 0.0  # the effective number of rows that it was fitted to
    one_draw: Any = None  # with a detail: the share of each of its kernels that one draw makes up


class Adaptive(NamedTuple):
    warps: tuple[Warp, ...]
    components: tuple[Component, ...]  # the last is one faint, wide normal for stray rows
    low: Host  # (d,): the bounds, or infinite
    high: Host
    period: Host  # (d,): 0 on an axis with none
    size: float  # the effective number of rows
    atoms: tuple[Host, ...]  # per axis, the values that are point masses

    @property
    def groups(self) -> list[Kernels]:
        return [group for part in self.components for group in part[:2] if group is not None]

    @property
    def turn(self) -> Host:
        """The periods in the warped space."""
        return self.period / [warp.scale for warp in self.warps]

    def warped(self, axis: int, x: Host) -> tuple[Host, Host]:
        """`T(x)`, within half a turn of 0, and `log T'(x)`, which is -inf beyond a bound."""
        warp, period = self.warps[axis], self.period[axis]
        if period:
            x = x - period * np.rint((x - warp.centres[0]) / period)
        z, log_slope = warp.forward(x)
        return z, np.where((x < self.low[axis]) | (x > self.high[axis]), -np.inf, log_slope)

    def back(self, z: Host) -> Host:
        """Of `(d, m)` points."""
        return np.array([warp.back(along) for warp, along in zip(self.warps, z, strict=True)])

    def kernels_at(self, fractions: Host) -> tuple[Host, Host]:
        """The group and the centre of the kernels that lie these fractions through the weight."""
        centres, weights, _ = zip(*self.groups, strict=True)
        after = np.concatenate(weights).cumsum()
        index = after[:-1].searchsorted(fractions * after[-1], side="right")
        ends = np.cumsum([len(own) for own in weights])
        return ends.searchsorted(index, side="right"), np.concatenate(centres)[index]

    def along(self, axes: list[int]) -> "Adaptive":
        """Without the other axes. A kernel weighs what it leaves within their bounds."""
        box = warped_box(self.warps, self.low, self.high)
        box[:, axes] = [[-np.inf], [np.inf]]

        def cut(group: Kernels | None) -> Kernels | None:
            return group and Kernels(
                group.centres[:, axes],
                group.weights * np.maximum(group.inside(box), 1e-30),
                group.covariance[np.ix_(axes, axes)],
            )

        parts = [c._replace(normal=cut(c.normal), detail=cut(c.detail)) for c in self.components]
        warps, atoms = tuple(self.warps[j] for j in axes), tuple(self.atoms[j] for j in axes)
        ends = self.low[axes], self.high[axes], self.period[axes]
        return Adaptive(warps, tuple(parts), *ends, self.size, atoms)


def warped_box(warps: tuple[Warp, ...], low: Host, high: Host) -> Host:
    """`(2, d)`."""
    return np.array([w.place(np.array(ends)) for w, *ends in zip(warps, low, high, strict=True)]).T
