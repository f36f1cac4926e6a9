"""The default, adaptive estimate: beside the fixed rule, and beside other libraries' defaults."""

import contextlib

import numpy as np
from scipy.stats import gaussian_kde

import gpukde

from ..harness import Contest, case, normal, peak_memory


def drawn(shape, n, d=None):
    """A search ends soonest on one normal, so each case has other shapes too."""
    x = normal(n, d)
    if shape == "skewed":
        x /= 2
        return np.exp(x, out=x)
    if shape == "humps":
        x[::3] += 4
    return x


def for_each_shape(name, *args):
    def register(make):
        for shape in ("normal", "skewed", "humps"):
            case(f"default-{name}-{shape}", shape, *args)(make)
        return make

    return register


@for_each_shape("1e7-1d", 1e7, 1, 1 / 2.5)
@for_each_shape("1e7-2d", 1e7, 2, 1 / 2.5)
@for_each_shape("1e7-3d", 1e7, 3, 1 / 2.5)
@for_each_shape("1e8-1d", 1e8, 1, 1 / 1.5)
@for_each_shape("1e8-2d", 1e8, 2, 1 / 1.5)
def large(shape, n, d, target):
    x = drawn(shape, n, d)

    def ours():
        return gpukde.density(x)

    fixed = {"fixed": lambda: gpukde.density(x, bandwidth="fixed")}
    return Contest(ours, fixed, target, data=x, note=peak_memory(ours, 1000))


@for_each_shape("small-1d")
def small_line(shape):
    x = drawn(shape, 2000)
    axis = np.linspace(x.min(), x.max(), 512)
    return Contest(lambda: gpukde.density(x), {"SciPy": lambda: gaussian_kde(x)(axis)}, 1)


def getdist(x):
    from getdist import MCSamples

    return MCSamples(samples=x, names=["a", "b"]).get2DDensity("a", "b")


def akde(x):
    from akde import akde

    return akde(x, ng=128)


@for_each_shape("small-2d-getdist", "GetDist", getdist, 1)
@for_each_shape("small-2d-akde", "akde", akde, 10)
def small_plane(shape, name, peer, target):
    x = drawn(shape, 2000, 2)

    def quietly():
        with contextlib.redirect_stdout(None):
            return peer(x)

    return Contest(lambda: gpukde.density(x), {name: quietly}, target)


@case("default-marginals-normal", "normal", 2000)
@case("default-marginals-skewed", "skewed", 200)
def marginals(shape, columns):
    from arviz_stats.base import array_stats

    x = drawn(shape, 4000, columns)
    peers = {"ArviZ": lambda: [array_stats.kde(column) for column in x.T]}
    return Contest(lambda: gpukde.marginals(x), peers, 3)
