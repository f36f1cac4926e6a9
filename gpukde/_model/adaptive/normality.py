"""A quick test that one normal explains a line of values, which spares the search for more.

It looks for what the search could use: a smooth departure, by a data-driven form of Neyman's test
(Ledwina, 1994), or a stretch with too many or too few rows, by the likelihood ratio of its count.
"""

import math

import numpy as np
from scipy.special import ndtr

from gpukde_kernels.rows import Host

LEAST_ROWS = 500  # with fewer, the search finds edges and humps that this test cannot
BINS, REACH = 256, 5.12
# In log-likelihood per log of the rows: near the prices of a warp's parameters and of a component.
# Together they pass 96% of normal samples of 2,000 rows, and leave the scoreboard as it was.
FIRST_TERM, FURTHER_TERM, STRETCH = 0.46, 0.18, 1.1

_EDGES = np.linspace(-REACH, REACH, BINS + 1)
_BELOW = np.r_[0, ndtr(_EDGES[1:-1]), 1]


def _smooth_terms() -> Host:
    """`(terms, bins)`, orthonormal: skew, kurtosis, and then ever shorter waves."""
    z, root = (_EDGES[1:] + _EDGES[:-1]) / 2, np.sqrt(np.diff(_BELOW))
    terms = [z**k for k in range(5)] + [np.cos(k * np.pi * ndtr(z)) for k in range(5, 11)]
    return np.linalg.qr((terms * root).T)[0].T[3:] / root


def _stretches() -> Host:
    """`(2, stretches)` of edges: every length that is a power of 2, overlapping by half."""
    starts = [(np.arange(0, BINS - 2**k + 1, max(2**k // 2, 1)), 2**k) for k in range(7)]
    return np.hstack([[start, start + length] for start, length in starts])


_TERMS, (_STARTS, _STOPS) = _smooth_terms(), _stretches()
_PRICES = FIRST_TERM + FURTHER_TERM * np.arange(len(_TERMS))
_CHANCES = _BELOW[_STOPS] - _BELOW[_STARTS]


def fitting_normal(values: Host, weights: Host, size: float) -> tuple[float, float] | None:
    """The mean and standard deviation of ascending values, if that normal explains them.

    The weights add up to 1, and `size` is the effective number of rows.
    """
    if size < LEAST_ROWS:
        return None
    middle, span = values[len(values) // 2], values[-1] - values[0]
    t = (values - middle) / span
    mean = weights @ t
    t -= mean
    sd, log_size = math.sqrt(weights @ (t * t)), math.log(size)
    if not max(-t[0], t[-1]) < sd * math.sqrt(2 * log_size + 9):  # one sample in 1,000 reaches that
        return None
    below = np.interp(sd * _EDGES, t, weights.cumsum() - weights / 2, 0, 1)
    below[0], below[-1] = 0, 1
    gains = size / 2 * ((_TERMS @ (below[1:] - below[:-1])) ** 2).cumsum()
    if (gains > log_size * _PRICES).any():
        return None
    shares = below[_STOPS] - below[_STARTS]
    gains = shares * np.log(shares / _CHANCES + 1e-300) - (shares - _CHANCES)
    if size * (gains / (1 - _CHANCES)).max() > STRETCH * log_size:
        return None
    return float(middle + span * mean), float(span * sd)
