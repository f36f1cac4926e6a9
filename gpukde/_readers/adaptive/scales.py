"""The lengths of one member's adaptive estimate, in the caller's units."""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..._model.adaptive.form import Adaptive

SAMPLED_KERNELS = 63  # that stand for all in the median
PROBED_DEVIATIONS = np.array(
    [-2.0, -1.0, 0.0, 1.0, 2.0]
)  # standard deviations from a component's mean
FAINT = 1e-4  # the mass of a kernel's tail that a default grid may leave out


class Scales(NamedTuple):
    """Each is `(d,)`."""

    bandwidth: Host  # the kernels' median standard deviation
    finest: Host  # the width of the sharpest feature, which a grid should resolve
    low: Host  # where the kernels' mass begins and ends
    high: Host

    @classmethod
    def of(cls, form: Adaptive) -> "Scales":
        groups = form.groups
        sd = np.sqrt([group.covariance.diagonal() for group in groups])
        number, typical = form.kernels_at((np.arange(SAMPLED_KERNELS) + 0.5) / SAMPLED_KERNELS)
        places, cuts, lows, highs = [], [], [], []
        for (centres, weights, covariance), own in zip(groups[:-1], sd, strict=False):
            mean = weights @ centres / weights.sum()
            spread = np.sqrt(weights @ (centres - mean) ** 2 / weights.sum() + own**2)
            places.append(mean + np.outer(PROBED_DEVIATIONS, spread))
            cuts.append(np.linalg.inv(covariance).diagonal() ** -0.5)
            reach = np.outer(np.sqrt(2 * np.log(np.maximum(weights / FAINT, 1))), own)
            lows.append((centres - reach).min(axis=0))
            highs.append((centres + reach).max(axis=0))
        x = form.back(np.vstack([np.min(lows, axis=0), np.max(highs, axis=0), typical, *places]).T)
        lengths = np.exp([-w.forward(along[2:])[1] for w, along in zip(form.warps, x, strict=True)])
        bandwidth = np.sort(sd[number] * lengths.T[:SAMPLED_KERNELS], axis=0)[SAMPLED_KERNELS // 2]
        finest = (
            np.repeat(cuts, len(PROBED_DEVIATIONS), axis=0) * lengths.T[SAMPLED_KERNELS:]
        ).min(axis=0)
        return cls(bandwidth, np.minimum(finest, bandwidth), x[:, 0], x[:, 1])
