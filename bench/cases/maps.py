"""Bounds, periods, covariances and groups, which copy no samples, beside the plain call."""

import itertools
from functools import partial

import numpy as np

import gpukde

from ..harness import Contest, case, normal, peak_memory
from .grids import SETUPS

_, SIZE, BANDWIDTH = SETUPS[2]
GROUPS = 10


def bounded(x):
    """The rows crowd at both bounds, so that nearly half of them have images."""
    np.abs(x, out=x)
    return {"bandwidth": BANDWIDTH, "bounds": (0, None)}


def kinked(x):
    """The density rises from 0 at both bounds, so the images are listed, not folded."""
    x[:] = np.random.default_rng(1).gamma(2, 0.4, x.shape)
    return {"bandwidth": BANDWIDTH, "bounds": (0, None)}


def periodic(x):
    """Half of the rows lie outside the period that is reported, and they crowd at its seam."""
    return {"bandwidth": BANDWIDTH, "period": 2 * np.pi}


def sheared(x):
    return {"covariance": BANDWIDTH**2 * np.array([[1, 0.6], [0.6, 1]])}


def grouped(x):
    labels = np.random.default_rng(1).integers(GROUPS, size=len(x), dtype=np.int8)
    return {"bandwidth": BANDWIDTH, "groups": labels}


MAPS = {
    "bounds": bounded,
    "rising": kinked,
    "period": periodic,
    "covariance": sheared,
    "groups": grouped,
}
CALLS = {"density": partial(gpukde.density, size=SIZE), "mode": gpukde.mode}


def against_the_plain_call(rows, call, option):
    x = normal(float(rows), 2)
    ours = partial(CALLS[call], x, **MAPS[option](x))
    peers = {"the plain call": partial(CALLS[call], x, bandwidth=BANDWIDTH)}
    return Contest(ours, peers, 0.5, note=peak_memory(ours, 200))


for job in itertools.product(("1e7", "1e8"), CALLS, MAPS):
    case("maps-{}-{}-{}".format(*job), *job)(against_the_plain_call)
