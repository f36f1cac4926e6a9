"""Pointwise confidence bands for local fits.

A fit is `Σ l y`, so its variance is `Σ l² σ²`. The noise is measured in the window itself, from the
residuals weighted as their variances are, as in White's sandwich (Econometrica 48, 1980). So it may
vary along x and with the weights, whether these mean precision or importance.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

FREEDOMS = np.geomspace(0.5, 1e4, 200)  # at which Student's quantile is tabulated
# In a Gaussian window the bias is twice the misfit. On 24 cases like the scoreboard's, with other
# seeds, 0 covered 92% on average and 84% at worst, and 3 covered 95% and 92%.
MISFIT_MARGIN = 3.0


def half_widths(xp: Any, outputs: Array, confidence: float, parameters: int, curved: int) -> Array:
    """For lines of this many `parameters`, in windows that are narrow on `curved` axes.

    The squared bias grows as `h⁴` and the variance as `h^−curved`. Where their sum is least, the
    first is `curved / 4` times the second, on average over x. The band allows for that much, as
    Bayesian bands for splines do (Nychka, JASA 83, 1988). Where the curve bends more
    than that, as beside little noise, the misfit shows it.
    """
    gain, scatter, size, misfit = outputs[3:]
    freedom = size - parameters
    quantile = xp.interp(freedom, xp.asarray(FREEDOMS), xp.asarray(_quantiles(confidence)))
    half = quantile * gain * xp.sqrt(xp.maximum(scatter, 0) * size / freedom)
    return xp.where(
        freedom >= FREEDOMS[0],
        xp.hypot(half * math.sqrt(1 + curved / 4), MISFIT_MARGIN * misfit),
        np.inf,
    )


@lru_cache(maxsize=8)
def _quantiles(confidence: float) -> Host:
    from scipy.special import stdtrit

    return stdtrit(FREEDOMS, (1 + confidence) / 2)
