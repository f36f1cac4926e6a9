"""The adaptive estimate at its own rows, with each row's part taken out.

The warps, and the shapes of the kernels, stay as they were fitted. Each normal loses its share of
one row, which also moves and reshapes it. Each group of kernels loses one draw from the kernel
that lies where the row's own would.
"""

import math

import numpy as np

from gpukde_kernels.rows import Host

from .group import Group, as_queries
from .sums import SUMMED_SHARE, WarpedSum, log_sum

ROWS_AT_ONCE = 1 << 14
MOST_OWN = 0.99  # of a normal, so that something is left of one that was fitted to a single row


def logs_left_out(sums: WarpedSum, x: Host) -> Host:
    """At `(d, m)` rows of the sample."""
    from scipy.spatial import KDTree

    z, log_slope, known = sums.warped(x)
    pieces = np.array_split(z, 1 + z.shape[1] // ROWS_AT_ONCE, axis=1)
    total = np.concatenate([_normals_without(sums, piece) for piece in pieces])
    trees = {}
    for number, shift, near, t in sums.where_details_matter(z, total, 10 * sums.tol):
        part, detail = sums.form.components[number], sums.details[number]
        if number not in trees:
            trees[number] = KDTree(detail.centres.T)
        mean = 0.0 if part.normal is None else part.normal.centres.T
        pulled = detail.whitened(mean + part.pull * (z[:, near] + shift - mean))
        own = trees[number].query(pulled.T)[1]
        logs = _kernels_without(detail, t, own, part.one_draw[own], SUMMED_SHARE * sums.tol)
        total[near] = np.logaddexp(total[near], logs)
    result = np.where(np.isnan(x).any(axis=0), np.nan, -np.inf)
    result[known] = total + log_slope - math.log1p(-min(1 / sums.form.size, 0.5))
    return result


def _normals_without(sums: WarpedSum, z: Host) -> Host:
    """Taking a point out of a mean and a covariance is a rank-one change (Sherman and Morrison)."""
    terms = [(k, one, shift) for k, one in sums.normals.items() for shift in sums.shifts(one)]
    distances = np.array([(one.whitened(z + shift) ** 2).sum(axis=0) for _, one, shift in terms])
    tops = np.array([[one.log_top] for _, one, _ in terms])
    sizes = np.array([[sums.form.components[k].size] for k, *_ in terms])
    more = {k: detail.weight for k, detail in sums.details.items()}
    claims = tops + np.log1p([[more.get(k, 0) / one.weight] for k, one, _ in terms]) - distances / 2
    shares = np.exp(claims - log_sum(claims.copy()))
    own = np.minimum(shares / np.where(sizes, sizes, np.inf), MOST_OWN)
    kept = np.maximum(1 - own / (1 - own) * distances, 1 - MOST_OWN)
    logs = tops + (1 + len(z) / 2) * np.log1p(-own) - np.log(kept) / 2
    return log_sum(logs - distances / (2 * (1 - own) * kept))


def _kernels_without(group: Group, t: Host, own: Host, share: Host, tol: float) -> Host:
    """At whitened points, each without this share of the kernel numbered `own`."""
    points, queries = group.points(tol), as_queries(t)
    heights = np.exp(-0.5 * ((t - group.centres[:, own]) ** 2).sum(axis=0))
    heights *= group.kernels.weights[own] / group.weight
    logs, lonely = points.logs_without(queries, share * heights, tol)
    if len(lonely):
        others = points.exact_logs(as_queries(t[:, lonely]), True, own[lonely])
        logs[lonely] = np.logaddexp(others, np.log(((1 - share) * heights)[lonely]))
    return logs + group.log_top
