"""What defines a local fit with a bandwidth, and its exact sums."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpukde_kernels.interface import Backend
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from .._backends import load
from .._model.kernels import Kernel
from .lines import RIDGE, fit_exactly, outputs_of
from .pairs import Pairs

PROMISED, FARTHEST = 3.0, 8.0  # bandwidths from the nearest sample: of the bound, and of any fit


class FixedWindow(NamedTuple):
    backend_name: str
    kernel: Kernel
    bandwidth: Host  # (d,)
    degree: int
    tol: float
    largest: float  # |y|
    weight: float  # of all the rows
    lightest: float  # row

    @property
    def backend(self) -> Backend:
        return load(self.backend_name)

    @property
    def allowed(self) -> float:
        """Half the promise. Interpolation between fits may use the rest."""
        return 5 * self.tol

    @property
    def reach(self) -> float:
        """In bandwidths. All rows beyond it cannot tilt the fit to one light row 5 away."""
        if self.kernel.compact:
            return self.kernel.scale * (1 + 1e-6)
        leverage = math.log(100 * self.largest * self.weight / (RIDGE * self.tol))
        return math.sqrt(25 + 2 * (leverage - math.log(self.lightest)))

    @property
    def pairs_at_once(self) -> int:
        return self.backend.costs.chunk // 2

    def exact(self, pairs: Pairs, points: Sequence[Array]) -> Array:
        xp, size = self.backend.xp, len(points[0])
        x, widths = xp.stack(pairs.columns), self.kernel.width(self.bandwidth)
        unit = self.backend.asarray(self.bandwidth[:, None])
        result = xp.empty((outputs_of(pairs), size))
        together = max(1, self.pairs_at_once // pairs.size)
        for start in in_steps(range(0, size, together)):
            u = xp.stack([column[start : start + together] for column in points], axis=1)[..., None]
            t = (x - u) / unit
            if self.kernel.compact:
                heights: Array = 1.0
                for j, width in enumerate(widths.tolist()):
                    heights = heights * self.kernel.heights(xp, x[j], u[:, j], width)
            else:
                squares = (t * t).sum(axis=1)
                near = squares.min(axis=1, keepdims=True) <= FARTHEST**2
                heights = xp.exp(-0.5 * xp.minimum(squares, 1400))  # subnormal numbers are slow
                heights *= near & (squares < 1400)
            result[:, start : start + together] = fit_exactly(xp, t, heights, pairs, self.degree)
        return result
