"""How fine a lattice B-spline binning needs, and the filter that turns it into a Gaussian sum.

Binning with a spline of order `w` multiplies the samples' spectrum by `sinc(ω / 2c)^w`, at `c`
cells per bandwidth. The filter divides that out again. What is left is aliasing: frequency
`ω + 2πck` comes back `(ω / (ω + 2πck))^w` times as strong as `ω`. Gathering with the same spline
is a second such pass.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .._model.kernels import GAUSSIAN, Kernel, gaussian_degree
from .._model.tables import evaluate, spline_table, tabulate

ORDERS = (2, 3, 4, 6, 8, 12, 16)
# The worst sample is this much worse than one point; tests/test_worst_case.py finds it by
# linear programming.
WORST_SAMPLE = 1.35
ALIASING, TRUNCATION, ARITHMETIC = 0.88, 0.06, 0.04  # shares of the allowed error
MOST_COMPACT_DENSITY = 4096
_DENSITIES = np.geomspace(1.2, 32, 128)
_FREQUENCIES = np.arange(0.05, 12, 0.1)


class Binning(NamedTuple):
    order: int  # nodes that a sample reaches along an axis
    density: float  # cells per bandwidth
    passes: int  # 1 for spreading alone, 2 with gathering
    error: float  # allowed on one axis, relative to the highest height
    kernel: Kernel = GAUSSIAN

    @property
    def table(self) -> Host:
        return spline_table(self.order)

    @property
    def filter(self) -> Host:
        return _filter_table(self)

    @property
    def noise(self) -> float:
        return ARITHMETIC * self.error

    def shares(self, positions: Host) -> Host:
        """What a node at 0 gets of samples at these positions, in cells."""
        return evaluate(self.table, positions) * (abs(positions) < self.order / 2)


@lru_cache(maxsize=256)
def binnings(error: float, passes: int) -> tuple[Binning, ...]:
    """For each order that can keep to this error, the coarsest lattice that does."""
    found = []
    for order in ORDERS:
        enough = _errors(order, passes) <= ALIASING * error
        if enough.any():
            found.append(Binning(order, float(_DENSITIES[enough.argmax()]), passes, error))
    return tuple(found)


def compact_binnings(kernel: Kernel, error: float) -> tuple[Binning, ...]:
    """Linear binning, so fine that samples on the kernel's kinks keep to the error. No jump can."""
    per_half_width = {"uniform": np.inf, "biweight": math.sqrt(5 / error)}.get(
        kernel.name, 1.2 / error
    )
    if per_half_width > MOST_COMPACT_DENSITY:
        return ()
    return (Binning(2, float(math.ceil(per_half_width)), 1, error, kernel),)


def _spectrum(frequencies: Host, density: Host | float, power: int) -> Host:
    """The filter's, cut where it is least, before it rises to the spline's first zero."""
    cycles = np.minimum(frequencies / (2 * np.pi * density), 0.999)
    logs = -(frequencies**2) / 2 - power * np.log(np.sinc(cycles))
    falling = np.logical_and.accumulate(np.diff(logs, prepend=np.inf) < 0, axis=-1)
    return np.exp(np.where(falling, logs, -np.inf))


@lru_cache(maxsize=32)
def _errors(order: int, passes: int) -> Host:
    omega, period = _FREQUENCIES, 2 * np.pi * _DENSITIES[:, None]
    spectrum = _spectrum(omega, _DENSITIES[:, None], order * passes)
    ratio = np.minimum(omega / period, 0.99)
    aliases = sum((ratio / abs(k + ratio)) ** order for k in (-2, -1, 1, 2))
    aliases = aliases + 2 * ratio**order / ((order - 1) * 2.5 ** (order - 1))  # all further ones
    lost = np.where(spectrum > 0, (1 + aliases) ** passes - 1, 1)
    one_point = lost @ np.exp(-(omega**2) / 2) * 0.2 / math.sqrt(2 * np.pi)
    return WORST_SAMPLE * one_point + _ringing(spectrum)


def _ringing(spectrum: Host) -> Host:
    """What the cut in the spectrum leaves in the filter's tails."""
    return 30 * np.where(spectrum > 0, spectrum, np.inf).min(axis=1)


@lru_cache(maxsize=32)
def least_density(order: int, error: float) -> float:
    """Cells per bandwidth at which a filter for this order is positive, to within the error."""
    ringing = _ringing(_spectrum(_FREQUENCIES, _DENSITIES[:, None], order))
    return float(_DENSITIES[np.argmax(ringing <= 10 * error)])


def sharpened_gaussian(binning: Binning, cells: Host) -> Host:
    """The filter at these distances in cells."""
    omega = _FREQUENCIES  # spaced so that the first false image lies 63 bandwidths away
    spectrum = _spectrum(omega, binning.density, binning.order * binning.passes)
    return (
        np.cos(cells[..., None] / binning.density * omega) @ spectrum * 0.2 / math.sqrt(2 * np.pi)
    )


@lru_cache(maxsize=64)
def _filter_table(binning: Binning) -> Host:
    if (terms := binning.kernel.coefficients) is not None:
        return tabulate(
            lambda v: np.polyval(terms[::-1], abs(v) / binning.density),
            2 * int(binning.density),
            len(terms) - 1,
        )
    cells = np.arange(0, 12 * binning.density, 0.5)
    sizes = abs(sharpened_gaussian(binning, cells))[::-1]
    # Samples beyond the two ends may be heaped on them, or spread evenly.
    heaped, even = np.maximum.accumulate(sizes), sizes.cumsum() / binning.density / 5
    width = int(np.sum(2.2 * np.maximum(heaped, even) > TRUNCATION * binning.error))
    degree = gaussian_degree(1.3 / binning.density, 0.005 * binning.error)
    return tabulate(lambda v: sharpened_gaussian(binning, v), width + width % 2, degree)
