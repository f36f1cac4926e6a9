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
        for warp, first, last in zip(self.form.warps, low, high, strict=True):
            start, stop = warp.place(np.array([first, last]))
            warped = warp.back(np.linspace(start, stop, size // 2)).clip(first, last)
            axes.append(np.union1d(np.linspace(first, last, size // 2), warped))
        return axes, WarpedSum(self.form, TOL, "auto", "auto").on_axes(axes)
