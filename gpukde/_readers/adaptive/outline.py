"""The adaptive estimate on nodes that follow it, for plots that even nodes would not serve."""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..._model.adaptive.form import Adaptive
from .sums import WarpedSum

TOL = 3e-3  # finer than a plot can show


class Outline(NamedTuple):
    form: Adaptive

    def within(self, low: Host, high: Host, size: int) -> tuple[list[Host], Host]:
        """Axes from `low` to `high`, and the density on them."""
        axes = []
        for warp, *ends in zip(self.form.warps, low, high, strict=True):
            warped = warp.back(np.linspace(*warp.place(np.array(ends)), size // 2))
            axes.append(np.union1d(np.linspace(*ends, size // 2), warped.clip(*ends)))
        return axes, WarpedSum(self.form, TOL, "auto", "auto").on_axes(axes)
