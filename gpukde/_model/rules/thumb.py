"""Rules of thumb for the bandwidth: Scott (1992, eq. 6.42) and Silverman (1986, eq. 3.31)."""

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.sample import ORDINARY_RANGE, Sample
from ..quantiles import quantiles

# A range this small beside the values is rounding noise, by the width of the float in bytes. In
# float64 it is 64 epsilons. Real float32 data can be as coarse as that, so there it is 4.
ROUNDING_NOISE = {8: 2.0**-46, 4: 2.0**-21}


def degenerate(sample: Sample) -> Host:
    """`(members, d)`: axes constant but for rounding, or of a member with one effective sample."""
    low, high = sample.summary().low, sample.summary().high
    types = [column.dtype for column in sample.like.columns]
    noise = [ROUNDING_NOISE.get(kind.itemsize, 0) * (kind.kind == "f") for kind in types]
    return ~(low < high - abs(high) * noise) | (sample.effective_size() < 1 + 1e-12)[:, None]


def normal_reference(sample: Sample) -> Host:
    """The best bandwidth of each axis on its own, if it were normal."""
    return standard_deviation(sample) * (0.75 * sample.effective_size()[:, None]) ** -0.2


def standard_deviation(sample: Sample) -> Host:
    """With `n − 1` in the denominator, for Kish's `n`; 0 where degenerate."""
    summary, size, flat = sample.summary(), sample.effective_size()[:, None], degenerate(sample)
    freedom = np.where(flat, np.inf, summary.weight[:, None] * (1 - 1 / size))
    scale = np.where(flat, 1.0, summary.high / 2 - summary.low / 2)
    if scale.min() < ORDINARY_RANGE[0] or scale.max() > ORDINARY_RANGE[1]:
        scatter = sample.standardized(np.zeros(scale.shape), scale).summary().scatter
        return scale * np.sqrt(scatter / freedom)
    return np.sqrt(summary.scatter / freedom)


def interquartile_range(sample: Sample) -> Host:
    quartiles = quantiles(sample, (0.25, 0.75))
    return quartiles[..., 1] - quartiles[..., 0]


def robust_scale(sample: Sample) -> Host:
    """`min(sd, IQR / 1.34)`, or the standard deviation where the quartiles meet."""
    sd, spread = standard_deviation(sample), interquartile_range(sample) / 1.34
    return np.where(spread > 0, np.minimum(sd, spread), sd)


def shrinkage(sample: Sample) -> Host:
    return sample.effective_size()[:, None] ** (-1 / (sample.d + 4))


def scott(sample: Sample) -> Host:
    return standard_deviation(sample) * shrinkage(sample)


def silverman(sample: Sample) -> Host:
    return 0.9 * robust_scale(sample) * shrinkage(sample)
