"""The samples' covariance, and the kernel that follows it."""

import itertools

import numpy as np

from gpukde_kernels.rows import Chunk, Host

from ..._inputs.pieces import in_pieces
from ..._inputs.sample import Sample
from .thumb import shrinkage, standard_deviation

COLLINEAR = 1e-11  # a smaller eigenvalue of the correlations could be float32 rounding


def sample_covariance(sample: Sample) -> Host:
    """As `np.cov` with `aweights`: `(members, d, d)`."""
    sd, d = standard_deviation(sample), sample.d
    mean, unit = sample.backend.asarray(sample.summary().mean), sample.backend.asarray(sd)

    def products_in(chunk: Chunk) -> Host:
        m, products = chunk.member, np.zeros((sample.members, d, d))
        z = sample.xp.stack([(x - mean[m, j]) / unit[m, j] for j, x in enumerate(chunk.columns)])
        weighted = z if chunk.weights is None else z * chunk.weights
        if isinstance(m, int):
            products[m] = sample.backend.to_host(weighted @ z.T)
            return products
        for j, k in itertools.combinations_with_replacement(range(d), 2):
            products[:, j, k] = sample.sum_by_member(chunk, weighted[j] * z[k])
            products[:, k, j] = products[:, j, k]
        return products

    products = in_pieces(sample).add_up(products_in)
    freedom = sample.summary().weight * (1 - 1 / sample.effective_size())
    return (products + products.mT) / (2 * freedom[:, None, None]) * sd[:, None] * sd[:, :, None]


def scott_covariance(sample: Sample) -> Host:
    return sample_covariance(sample) * shrinkage(sample)[:, :, None] ** 2
