"""The kernels. Each is 1 at its centre; sums of them are *heights*, not yet densities."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .tables import tabulate


class Kernel(NamedTuple):
    name: str
    scale: float  # of `t`, in standard deviations: a compact kernel ends at |t| = 1
    area: float  # under it, over `t`
    coefficients: tuple[float, ...] | None  # of a compact kernel, in |t|, lowest first

    @property
    def compact(self) -> bool:
        return self.coefficients is not None

    @property
    def profile(self) -> Host | None:
        return np.array(self.coefficients) if self.compact else None

    def width(self, bandwidth: Host) -> Host:
        """The length of one unit of `t`."""
        if self.name != "uniform":
            return bandwidth * self.scale
        # Rounding makes a window of a round half-width exact, which matters for tied data.
        distinct, place = np.unique(bandwidth * self.scale, return_inverse=True)
        return np.array([float(f"{a:.11e}") for a in distinct])[place].reshape(bandwidth.shape)

    def reach(self, error: float) -> float:
        """The `t` beyond which all samples together add under `error` times the highest height."""
        return 1.0 if self.compact else math.sqrt(2 * math.log(2.5 / error))

    def heights(self, xp: Any, x: Array, u: Array, width: Array) -> Array:
        """At `u`, of kernels on `x`."""
        t = xp.minimum(abs(x - u), 40 * width) / width
        if self.coefficients is None:
            return xp.exp(-0.5 * t * t)
        heights = sum(c * t**power for power, c in enumerate(self.coefficients) if c)
        return xp.where((u - width < x) & (x <= u + width), xp.maximum(heights, 0), 0.0)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Host:
        """Random `t`."""
        if self.coefficients is None:
            return rng.standard_normal(shape)
        if self.name == "triangular":
            return rng.triangular(-1, 0, 1, shape)
        power = len(self.coefficients) // 2  # of 1 − t²
        return 2 * rng.beta(power + 1, power + 1, shape) - 1

    def table(self, error: float) -> tuple[Host, float]:
        """The kernel as a table, and the length in `t` of one of its pieces."""
        return _table(self, error)


GAUSSIAN = Kernel("gaussian", 1.0, math.sqrt(2 * math.pi), None)
KERNELS = {
    kernel.name: kernel
    for kernel in (
        GAUSSIAN,
        Kernel("uniform", math.sqrt(3), 2.0, (1.0,)),
        Kernel("triangular", math.sqrt(6), 1.0, (1.0, -1.0)),
        Kernel("epanechnikov", math.sqrt(5), 4 / 3, (1.0, 0.0, -1.0)),
        Kernel("biweight", math.sqrt(7), 16 / 15, (1.0, 0.0, -2.0, 0.0, 1.0)),
    )
}


def gaussian_degree(piece: float, error: float) -> int:
    """Of polynomials that follow a Gaussian this closely over pieces this many sd long."""
    terms = 2
    while 3 * (piece / 4) ** terms / math.sqrt(math.factorial(terms)) > max(error, 1e-15):
        terms += 1
    return terms - 1


@lru_cache(maxsize=64)
def _table(kernel: Kernel, error: float) -> tuple[Host, float]:
    if kernel.coefficients is None:
        width = math.ceil(2 * kernel.reach(error / 2))
        return tabulate(lambda t: np.exp(-t * t / 2), width, gaussian_degree(1, error / 8)), 1.0
    pieces, highest_first = 1 + any(kernel.coefficients[1::2]), kernel.coefficients[::-1]
    degree, piece = len(highest_first) - 1, 2 / pieces
    return tabulate(lambda v: np.polyval(highest_first, abs(v) * piece), pieces, degree), piece
