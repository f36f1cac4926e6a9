"""The density on a grid."""

import os
from functools import partial
from importlib.util import find_spec

import boost_histogram
import fast_histogram
import numpy as np
import pandas as pd
import polars as pl
from KDEpy import FFTKDE
from scipy.ndimage import gaussian_filter

import gpukde

from ..harness import Contest, case, normal, peak_memory

SETUPS = {1: (1e7, 1024, 0.05), 2: (1e7, 512, 0.07), 3: (1e6, 128, 0.15)}  # n, size, bandwidth
EXTENT = (-6, 6)
KDEPY_KERNELS = {"uniform": "box", "triangular": "tri", "epanechnikov": "epa"}


def histogram_and_blur(x, size, h):
    d, step = x.shape[1], 12 / (size - 1)
    edges = (-6 - step / 2, 6 + step / 2)

    def blur(counts):
        return gaussian_filter(counts, h / step, mode="constant") / (len(x) * step**d)

    def fast():
        if d == 1:
            return blur(fast_histogram.histogram1d(x[:, 0], size, edges))
        if d == 2:
            return blur(fast_histogram.histogram2d(*x.T, size, [edges] * 2))
        return blur(fast_histogram.histogramdd(x, size, [edges] * d))

    def boost():
        histogram = boost_histogram.Histogram(*[boost_histogram.axis.Regular(size, *edges)] * d)
        return blur(histogram.fill(*x.T, threads=os.cpu_count()).values())

    return {"fast-histogram + blur": fast, "boost-histogram + blur": boost}


def kdepy(x, size, h, kernel="gaussian"):
    d = x.shape[1]
    nodes = np.stack(np.meshgrid(*[np.linspace(*EXTENT, size)] * d, indexing="ij"), -1).reshape(
        -1, d
    )
    # Above one dimension its compact kernels are not products; only the time compares there.
    estimator = FFTKDE(kernel=KDEPY_KERNELS.get(kernel, kernel), bw=h)
    return lambda: estimator.fit(x).evaluate(nodes).reshape((size,) * d)


def kdexpress(x, size, h):
    """If it is installed. Its samples are float32 and in JAX before the timing."""
    if find_spec("KDExpress") is None:
        return {}
    import jax.numpy as jnp
    import KDExpress

    n, d = x.shape
    axes, rows = [jnp.linspace(*EXTENT, size)] * d, jnp.asarray(x.squeeze(), jnp.float32)
    options = {"weights": jnp.ones(n), "bw": h if d == 1 else jnp.full(d, h)}
    estimate = getattr(KDExpress, f"fft_kde{d}d")
    return {"KDExpress": lambda: np.asarray(estimate(*axes, rows, **options))}


def grid_error(x, size, **model):
    """Against exact sums at 300 nodes, half of them at samples, relative to the highest."""
    around = 6 * np.random.default_rng(1).normal(0, 0.3, (150, x.shape[1]))
    index = np.rint((np.r_[x[:150], around] + 6) / 12 * (size - 1)).clip(0, size - 1).astype(int)
    exact = gpukde.KDE(x, method="exact", copy=False, **model).pdf(
        np.linspace(*EXTENT, size)[index]
    )
    return lambda values: abs(values[tuple(index.T)] - exact).max() / exact.max()


def on_grid(x, d):
    _, size, h = SETUPS[d]
    return lambda: gpukde.density(x, size, EXTENT, bandwidth=h).values


@case("grid-1d", 1)
@case("grid-2d", 2)
@case("grid-3d", 3)
def main_job(d):
    n, size, h = SETUPS[d]
    x = normal(n, d)
    peers = {**histogram_and_blur(x, size, h), "KDEpy": kdepy(x, size, h)}
    return Contest(on_grid(x, d), peers, 2, grid_error(x, size, bandwidth=h), x)


@case("grid-1d-read-once")
def against_one_read():
    x = normal(SETUPS[1][0], 1)
    return Contest(on_grid(x, 1), {"x.max()": x.max}, 1 / 1.3)


@case("grid-2d-clusters", 2, 2.5)
@case("grid-3d-clusters", 3, 2)
def clusters(d, target):
    """A cluster at each corner of a square or a cube."""
    n, size, h = SETUPS[d]
    x = normal(n, d) / 2 + np.random.default_rng(1).choice([-2, 2], (int(n), d))
    error = grid_error(x, size, bandwidth=h)
    return Contest(on_grid(x, d), histogram_and_blur(x, size, h), target, error, x)


@case("grid-float32-1d-small", 1, 1e4)
@case("grid-float32-1d", 1)
@case("grid-float32-2d", 2)
@case("grid-float32-3d", 3)
def against_jax(d, rows=None):
    n, size, h = SETUPS[d]
    x = normal(rows or n, d).astype(np.float32)
    error = grid_error(x, size, bandwidth=h)
    return Contest(on_grid(x, d), kdexpress(x, size, h), error=error, data=x)


@case("grid-1d-silverman")
def rule_and_default_extent():
    x = normal(1e7)
    peers = {"KDEpy": lambda: FFTKDE(bw="silverman").fit(x).evaluate()}
    return Contest(lambda: gpukde.density(x, bandwidth="silverman"), peers, 12, data=x)


@case("numpy-2d", 2)
@case("numpy-3d", 3)
def numpy_back_end(d):
    n, size, h = SETUPS[d]
    x = normal(n, d)

    def ours():
        return gpukde.density(x, size, EXTENT, bandwidth=h, backend="numpy").values

    return Contest(ours, {"KDEpy": kdepy(x, size, h)}, 1, grid_error(x, size, bandwidth=h), x)


def other_kernel(kernel, d):
    n, size, h = SETUPS[d]
    x, model = normal(n, d), {"bandwidth": h, "kernel": kernel}
    error = grid_error(x, size, **model)
    peers = {"KDEpy": kdepy(x, size, h, kernel)}
    return Contest(lambda: gpukde.density(x, size, EXTENT, **model).values, peers, 3, error, x)


def classic(options, d):
    n, size, h = SETUPS[d]
    x = normal(n, d)
    error = grid_error(x, size, bandwidth=h)
    return Contest(
        lambda: gpukde.density(x, size, EXTENT, bandwidth=h, **options).values, error=error
    )


KINDS = {
    "weighted": lambda x, rng: x,
    "float32": lambda x, rng: x.astype(np.float32),
    "clustered": lambda x, rng: (
        0.02 * x + rng.uniform(-3, 3, (5, x.shape[1]))[rng.integers(5, size=len(x))]
    ),
    "sorted": lambda x, rng: x[np.argsort(x[:, 0])],
    "heavy-tailed": lambda x, rng: x / np.sqrt(rng.chisquare(2, (len(x), 1)) / 2),
    "pandas": lambda x, rng: pd.DataFrame({str(j): column for j, column in enumerate(x.T)}),
    "polars": lambda x, rng: pl.DataFrame(x),
}


def other_data(kind, d):
    n, size, h = SETUPS[d]
    x, rng = normal(n, d), np.random.default_rng(1)
    other, weights = KINDS[kind](x, rng), rng.random(len(x)) if kind == "weighted" else None
    peers = {"a normal sample": lambda: gpukde.density(x, size, EXTENT, bandwidth=h)}
    return Contest(
        lambda: gpukde.density(other, size, EXTENT, bandwidth=h, weights=weights), peers, 0.5
    )


def memory(dtype, order):
    x = np.random.default_rng(0).standard_normal((10**8, 2) if order == "C" else (2, 10**8), dtype)
    x = x if order == "C" else x.T

    call = partial(gpukde.density, x, bandwidth="fixed")
    return Contest(call, note=peak_memory(call, 200))


for d in (1, 2):
    for kernel in ("uniform", "triangular", "epanechnikov", "biweight"):
        case(f"kernel-{d}d-{kernel}", kernel, d)(other_kernel)
    for option, name in (("method", "box"), ("binning", "linear"), ("binning", "nearest")):
        case(f"classic-{d}d-{name}", {option: name}, d)(classic)
    for kind in KINDS:
        case(f"data-{d}d-{kind}", kind, d)(other_data)
for dtype in ("float32", "float64"):
    for order in "CF":
        case(f"memory-{dtype}-{order}", dtype, order)(memory)
