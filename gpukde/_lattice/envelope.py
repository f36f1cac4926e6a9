"""How far a field can be off at each distance from a sample.

Errors add up over samples, as heights do. So filtering the binned samples with an envelope of one
sample's error gives a second field, which bounds the error of the first at every point.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .splines import Binning

PLACES = 8  # in a cell, at which the sample and the point are each tried
# The error has a period of one cell in both places, so between those tried it is up to
# 1 / cos²(π / PLACES) = 1.17 times higher.
BETWEEN_PLACES = 1.2
ROUNDING = 1e-14  # of a filter's sum of some hundred taps


class Envelope(NamedTuple):
    """After spreading and gathering, `taps` lie above each kernel, and its error over `error`.

    A product of `d` kernels is then off by at most `d * error` times the product of the envelopes.
    """

    taps: Host
    error: float
    sizes: Host  # taps above the kernels alone, and taps above the errors alone, which give a
    errors: Host  # closer bound for kernels that err only in places


def envelope(binning: Binning, taps: Host, kernels: Callable[[Host], Host]) -> Envelope:
    """For `(filters, width)` centred taps, which stand for `kernels(distances in bandwidths)`."""
    order = binning.order
    taps = np.pad(taps, [(0, 0), (order, order)])  # the two splines carry a tap this much further
    cells = np.arange(taps.shape[1]) - taps.shape[1] // 2
    places = np.arange(PLACES) / PLACES
    shares = binning.shares(places[:, None] - np.arange(-order, order + 1))
    blurs = [np.convolve(one[::-1], other) for one, other in itertools.product(shares, repeat=2)]

    def seen(one: Host) -> Host:
        """`(pairs of places, cells)`: the filter as it acts between a sample and a point."""
        return np.array([np.convolve(one, blur)[2 * order : -2 * order] for blur in blurs])

    def above(needed: Host) -> Host:
        """Taps are themselves blurred by the splines, which lowers their peaks."""
        highest = needed.max(axis=0)
        return highest * (needed / np.maximum(seen(highest), np.finfo(float).tiny)).max()

    got = np.array([seen(one) for one in taps])
    exact = kernels((cells + np.subtract.outer(places, places).reshape(-1, 1)) / binning.density)
    errors = abs(got - exact).max(axis=0)
    error = max(float(errors.max()), ROUNDING)
    sizes = np.maximum(abs(got), abs(exact)).max(axis=0)
    both = above(np.maximum(sizes, errors / error))
    return Envelope(both, BETWEEN_PLACES * error, above(sizes), BETWEEN_PLACES * above(errors))
