"""The plug-in rules of one dimension, as equations `h = G(h)` in logarithms of cells."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .spectra import DERIVATIVES, Spectra, fall, robust_deviation

LOG_ROOT_2 = math.log(2) / 2
OVERSMOOTHED = 1.144  # times sd n^(-1/5): no density's best bandwidth is wider (Terrell, 1990)
LEEWAY = 1.25  # an optimum may exceed that by this factor, as a normal sample's often does
# The noise of distinct rows may be that high by chance; a heap on one value, that high or more.
CHANCE_REPEATS, MOST_REPEATS = 1.3, 64.0
FIRM = 0.1  # a root is passed over if log G(h) / h climbs back to 0 from less far below than this

Equation = Callable[[Spectra, Host], Host]  # from log n to log G(h), with h on every rung


class Solution(NamedTuple):
    """Per line."""

    bandwidth: Host  # in cells: the root, or else the fallback; NaN if `heaped`
    found: Host  # whether it is a root
    resolved: Host  # whether nothing suggests detail finer than the cells or ties
    heaped: Host  # whether the mass lies on too few places to have a shape
    log_repeats: Host  # how often each row seems to come; 0 unless solved warily


Solver = Callable[[Spectra], Solution]


def _peak(order: int) -> float:
    """The size at 0 of the standard normal density's derivative `2 * order`."""
    return math.prod(range(1, 2 * order, 2)) / math.sqrt(2 * math.pi)


def _log_optimum(log_size: Host, log_curvature: Host) -> Host:
    """The bandwidth of least asymptotic error, given `∫ f''²` (Wand and Jones, 1995, eq. 2.13)."""
    return (log_size + log_curvature + math.log(2 * math.sqrt(math.pi))) / -5


def _log_pilot(order: int, log_size: Host, log_next: Host, factor: float = 1.0) -> Host:
    """The best pilot for one order of roughness, given the next order's (their section 3.5)."""
    return (math.log(2 * factor * _peak(order)) - log_size - log_next) / (2 * order + 3)


def sheather_jones(spectra: Spectra, log_size: Host) -> Host:
    """Sheather and Jones (1991), with the constants of R's `bw.SJ`."""
    log_h, log_scale = spectra.log_pilots, np.log(robust_deviation(spectra))
    log_pairs = -np.log1p(-1 / np.maximum(spectra.size, 2))  # R divides by n (n − 1)
    second = spectra.at(2, math.log(1.24) + log_scale - log_size / 7)
    third = spectra.at(3, math.log(1.23) + log_scale - log_size / 9)
    log_pilot = math.log(1.357) + (second - third + 5 * log_h) / 7
    return _log_optimum(log_size, spectra.at(2, log_pilot) + log_pairs)


def improved_sheather_jones(spectra: Spectra, log_size: Host) -> Host:
    """Botev, Grotowski and Kroese (2010). Their pilot of time `t` is `√(2t)` here."""
    roughness = spectra.at(DERIVATIVES - 1, spectra.log_pilots + LOG_ROOT_2)
    for order in range(DERIVATIVES - 2, 1, -1):
        factor = (1 + 0.5 ** (order + 0.5)) / 3 * 2 ** (order + 1.5)
        roughness = spectra.at(order, _log_pilot(order, log_size, roughness, factor))
    return _log_optimum(log_size, roughness)


def two_stage(spectra: Spectra, log_size: Host, log_finest: Host) -> Host:
    """The direct plug-in, which always has an answer (Wand and Jones, 1995, section 3.6.1)."""
    roughness = math.log(_peak(4)) - 9 * (np.log(robust_deviation(spectra)) + LOG_ROOT_2)
    for order in (3, 2):
        pilot = np.maximum(_log_pilot(order, log_size, roughness), log_finest + LOG_ROOT_2)
        roughness = spectra.at(order, pilot)
    return _confine(_log_optimum(log_size, roughness), spectra, log_size, log_finest)


def _confine(log_h: Host, spectra: Spectra, log_size: Host, log_finest: Host) -> Host:
    return np.maximum(np.minimum(log_h, _log_oversmoothed(spectra, log_size)), log_finest)


def _log_oversmoothed(spectra: Spectra, log_size: Host) -> Host:
    return np.log(OVERSMOOTHED * spectra.extended_sd) - log_size / 5


def solve(equation: Equation, spectra: Spectra) -> Solution:
    """The least stable root that is too wide to show ties, unless it is far beyond oversmoothed."""
    log_finest, log_size = spectra.log_finest(), np.log(spectra.size)
    excess = equation(spectra, log_size) - spectra.log_pilots
    allowed = spectra.log_pilots >= log_finest
    resolved = excess[np.arange(len(excess)), allowed.argmax(axis=1)] > 0
    root = fall(excess, allowed)
    root[root > _log_oversmoothed(spectra, log_size) + math.log(LEEWAY)] = np.inf
    return _settle(spectra, root, resolved, log_size, log_finest)


def solve_warily(spectra: Spectra) -> Solution:
    """Botev's rule, guarded against repeated rows, chance roots and oversmoothing."""
    log_finest, log_size = spectra.log_finest(), np.log(spectra.size)
    # Above the density's own frequencies the power is 1/n, or k/n if each row comes k times.
    pilot, order = log_finest + math.log(2), DERIVATIVES - 1
    log_noise = spectra.at(order, pilot) + (2 * order + 1) * pilot - math.log(_peak(order))
    log_repeats = np.maximum(log_noise + log_size - math.log(CHANCE_REPEATS), 0)
    log_size = log_size - np.minimum(log_repeats, math.log(MOST_REPEATS))

    excess = improved_sheather_jones(spectra, log_size) - spectra.log_pilots
    allowed = spectra.log_pilots >= log_finest
    rising = allowed & (excess > 0)
    resolved = rising[np.arange(len(excess)), allowed.argmax(axis=1)]
    resolved &= log_repeats[:, 0] < 0.3  # what looks like repeats may be a tight cluster
    firm = np.logical_or.accumulate(rising, axis=1) & (excess < -FIRM)
    root = fall(excess, rising & ~np.logical_or.accumulate(firm, axis=1), last=True)
    root = np.where(root < np.inf, _confine(root, spectra, log_size, log_finest), np.inf)
    return _settle(spectra, root, resolved, log_size, log_finest)


def _settle(
    spectra: Spectra, root: Host, resolved: Host, log_size: Host, log_finest: Host
) -> Solution:
    found, heaped = root[:, 0] < np.inf, np.zeros(len(root), bool)
    repeats = (np.log(spectra.size) - log_size)[:, 0]
    if not (plain := found & resolved).all():
        heaped = ~plain & (log_finest > np.log(spectra.sd))[:, 0]
        root = np.where(root < np.inf, root, two_stage(spectra, log_size, log_finest))
        root[heaped] = np.nan
    return Solution(np.exp(root[:, 0]), found & ~heaped, resolved & ~heaped, heaped, repeats)
