"""The plug-in rule for a full kernel covariance, of Duong and Hazelton (2003).

The bulk of the sample is sphered and binned. Its power spectrum gives the fourth-order
functionals, with a round pilot chosen in two stages, and those give the matrix of least
asymptotic error: `(4π)^(−d/2) / (n √|H|) + ¼ ∫ (ωᵀHω)² |φ(ω)|² dω / (2π)^d`.
"""

import itertools
import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Chunk, Host

from ..._inputs.sample import Sample
from ..._inputs.widths import smallest_correlation
from ..quantiles import quantiles
from ..tables import spline_table
from .covariance import COLLINEAR, sample_covariance
from .equations import solve_warily
from .marginal import marginal_bandwidths
from .singular import tempered

NODES = {1: (1024, 8192), 2: (128, 512), 3: (48, 96)}  # per axis, for small and large samples
MOST_SMALL = 2000.5
FENCE = 2.0  # times the span of the central 90%; rows further beyond it are left out
IMAGE_GAP = 3.0  # standard deviations between the bulk and its periodic image
ORDER = 4
MOST_ROUNDS = 100

Axes = tuple[int, ...]  # those of a derivative, ascending, each as often as it is taken


def plugin(sample: Sample) -> Host:
    members = in_steps(range(sample.members))
    matrices = np.stack([_of_one(_bulk(sample.take(np.array([member])))) for member in members])
    # Along an axis whose ties defeat the 1-D rule, the kernel must be as wide as its fallback.
    fallback, found = marginal_bandwidths(solve_warily, tempered, sample, None)
    sections = 1 / np.diagonal(np.linalg.inv(matrices), axis1=1, axis2=2)
    lack = np.where(found, 0, np.maximum(fallback**2 - sections, 0))
    return matrices + lack[..., None] * np.eye(sample.d)


def _bulk(sample: Sample) -> Sample:
    """Without far outliers, which would set the sphering and coarsen the cells."""
    summary, ends = sample.summary(), quantiles(sample, (0.05, 0.95))
    span = ends[..., 1] - ends[..., 0]
    span = np.where(span > 0, FENCE * span, np.inf)
    low, high = ends[..., 0] - span, ends[..., 1] + span
    if (low <= summary.low).all() and (summary.high <= high).all():
        return sample
    bulk = sample.inside((low, high))
    return bulk if smallest_correlation(sample_covariance(bulk))[0] > COLLINEAR else sample


def _of_one(sample: Sample) -> Host:
    d, size, covariance = sample.d, float(sample.effective_size()[0]), sample_covariance(sample)[0]
    sd = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / sd / sd[:, None])
    root = sd[:, None] * (vectors * np.sqrt(values)) @ vectors.T  # treats all axes alike
    frequencies, power = _spectrum(_sphered(sample, root))
    squares = sum(omega**2 for omega in frequencies)

    def functional(pilot: float, axes: Axes) -> float:
        damped = power * np.exp(-(pilot**2) / 2 * squares)
        return float((damped * math.prod(frequencies[axis] for axis in axes)).sum())

    def of_a_normal(axes: Axes) -> float:
        return _peak(d, axes) / math.sqrt(2) ** (d + len(axes))

    known: Callable[[Axes], float] = of_a_normal
    for order in (6, 4):
        known = cache(partial(functional, _pilot(d, order, size, known)))
    every = itertools.product(range(d), repeat=4)
    functionals = np.reshape([known(tuple(sorted(axes))) for axes in every], (d,) * 4)
    matrix = root @ _least_error(functionals, size) @ root.T
    return (matrix + matrix.T) / 2


def _peak(d: int, axes: Axes) -> float:
    """The size at 0 of a standard normal density's derivative, even along each axis."""
    moments = (math.prod(range(1, axes.count(axis), 2)) for axis in range(d))
    return math.prod(moments) / (2 * math.pi) ** (d / 2)


def _pilot(d: int, order: int, size: float, next_functional: Callable[[Axes], float]) -> float:
    """The one with the least sum of squared biases over the even functionals: their SAMSE."""
    halves = itertools.combinations_with_replacement(range(d), order // 2)
    even = [tuple(sorted(2 * half)) for half in halves]
    peaks = np.array([_peak(d, axes) for axes in even])
    bends = np.array(
        [sum(next_functional(tuple(sorted((*axes, j, j)))) for j in range(d)) for axes in even]
    )
    k, mixed = order + d, peaks @ bends
    root = math.sqrt(((k - 2) * mixed) ** 2 + 8 * k * (peaks @ peaks) * (bends @ bends))
    return float(4 * k * (peaks @ peaks) / (size * ((k - 2) * mixed + root))) ** (1 / (k + 2))


def _sphered(sample: Sample, root: Host) -> Sample:
    inverse, mean = np.linalg.inv(root).tolist(), sample.summary().mean[0].tolist()

    def change(chunk: Chunk) -> Chunk:
        centred = [x - centre for x, centre in zip(chunk.columns, mean, strict=True)]
        mixed = [sum(a * x for a, x in zip(row, centred, strict=True)) for row in inverse]
        return chunk._replace(columns=mixed)

    return sample.transform(change)


def _spectrum(sample: Sample) -> tuple[list[Host], Host]:
    """Frequencies along each axis, and `|φ|² dω / (2π)^d` for half of them, counted twice."""
    d, summary = sample.d, sample.summary()
    nodes = NODES[d][int(sample.effective_size()[0] > MOST_SMALL)]
    step = (summary.high - summary.low + IMAGE_GAP) / (nodes - ORDER)
    lattice = Lattice(summary.low - ORDER / 2 * step, step)
    values, weight = sample.spread(lattice, (nodes,) * d, [spline_table(ORDER)] * d, 0.0)
    power = abs(np.fft.rfftn(sample.backend.to_host(values)[0] / weight[0])) ** 2
    power[..., 1:] *= 2
    cycles = np.ix_(*[np.fft.fftfreq(nodes)] * (d - 1), np.fft.rfftfreq(nodes))
    for along in cycles:
        power /= np.sinc(along) ** (2 * ORDER)
    frequencies = [2 * np.pi * along / width for along, width in zip(cycles, step[0], strict=True)]
    return frequencies, power / (nodes * step).prod()


def _least_error(functionals: Host, size: float) -> Host:
    """At the optimum the bias's gradient is a multiple of `H⁻¹`; each round goes half way there."""
    d = len(functionals)
    root = np.eye(d)
    for _ in range(MOST_ROUNDS):
        values, vectors = np.linalg.eigh(root.T @ np.tensordot(functionals, root @ root.T) @ root)
        root = root @ vectors * (values / np.exp(np.log(values).mean())) ** -0.25
        if values[-1] < values[0] * (1 + 1e-10):
            break
    shape = root @ root.T  # of determinant 1
    bias = (np.tensordot(functionals, shape) * shape).sum()
    return shape * (d / (4 * math.pi) ** (d / 2) / (size * bias)) ** (2 / (d + 4))
