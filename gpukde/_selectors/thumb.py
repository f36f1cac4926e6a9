"""Rules of thumb for the bandwidth."""

import numpy as np

from gpukde_kernels.rows import Host

from .._inputs.sample import ORDINARY_RANGE, Sample
from .._plan.quantiles import quantiles


def degenerate(sample: Sample) -> Host:
    """`(members, d)`: axes that are constant, or belong to a member with one effective sample."""
    summary = sample.summary
    return ~(summary.low < summary.high) | (sample.effective_size < 1 + 1e-12)[:, None]


def standard_deviation(sample: Sample) -> Host:
    """With `n − 1` in the denominator, for Kish's `n`; 0 where degenerate."""
    summary, size, flat = sample.summary, sample.effective_size[:, None], degenerate(sample)
    scale, scatter = np.where(flat, 1.0, summary.high / 2 - summary.low / 2), summary.scatter
    if scale.min() < ORDINARY_RANGE[0] or scale.max() > ORDINARY_RANGE[1]:
        scatter = sample.standardized(np.zeros(scale.shape), scale).summary.scatter
    else:
        scale = np.ones(1)
    freedom = np.where(flat, np.inf, summary.weight[:, None] * (1 - 1 / size))
    return scale * np.sqrt(scatter / freedom)


def robust_scale(sample: Sample) -> Host:
    """`min(sd, IQR / 1.34)`, or the standard deviation where the quartiles meet."""
    sd, quartiles = standard_deviation(sample), quantiles(sample, (0.25, 0.75))
    spread = (quartiles[..., 1] - quartiles[..., 0]) / 1.34
    return np.where(spread > 0, np.minimum(sd, spread), sd)


def shrinkage(sample: Sample) -> Host:
    return sample.effective_size[:, None] ** (-1 / (sample.d + 4))


def scott(sample: Sample) -> Host:
    return standard_deviation(sample) * shrinkage(sample)


def silverman(sample: Sample) -> Host:
    return 0.9 * robust_scale(sample) * shrinkage(sample)
