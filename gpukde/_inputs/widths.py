"""Checking a bandwidth or a covariance that the caller gives as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukde_kernels.rows import Host

from .labels import axis_labels, by_key, matched
from .layout import Layout
from .options import small_array
from .times import option_in_days


def given_bandwidth(value: Any, layout: Layout, members: int, d: int) -> Host:
    in_days = option_in_days(_by_label(value, layout), layout.clocks, "bandwidth")
    array = small_array(in_days, "bandwidth")
    if array.shape not in ((), (d,), (*layout.batch, d), layout.batch if layout.scalar else ()):
        raise ValueError(
            f"bandwidth must be a rule, a number, or {d} of them, one per axis, not of shape "
            f"{array.shape}; a matrix belongs in covariance="
        )
    if not 0 < array.min() <= array.max() < np.inf:
        raise ValueError(f"bandwidth must be positive and finite, not {value!r}")
    return (array.reshape(-1, d) if array.ndim else array) + np.zeros((members, d))


def _by_label(bandwidth: Any, layout: Layout) -> Any:
    """Its axes run over the members, the columns, or both."""
    ndim, groups = len(axis_labels(bandwidth, "bandwidth")), layout.groups
    if not (ndim or isinstance(bandwidth, Mapping)):
        return bandwidth
    if groups is not None and groups.dtype.kind == "M":
        groups = groups.astype("M8[us]").tolist()  # which print as a pandas index's do
    members = layout.columns if groups is None else tuple(map(str, groups))
    if (
        not ndim
        and layout.scalar
        and len(layout.batch) == 1
        and not (layout.names and layout.names[0] in bandwidth)
    ):
        return by_key(bandwidth, members, layout.batch[0], "bandwidth")
    if not ndim:
        return by_key(bandwidth, layout.names, len(layout.integers), "bandwidth")
    if ndim == 1 and layout.scalar and layout.batch:
        return matched(bandwidth, "bandwidth", members)
    return matched(bandwidth, "bandwidth", members, layout.names)


def given_covariance(value: Any, layout: Layout, members: int, d: int) -> Host:
    array = small_array(matched(value, "covariance", layout.names, layout.names), "covariance")
    if array.shape not in ((d, d), (*layout.batch, d, d)) and not (d == 1 and array.size == 1):
        raise ValueError(f"covariance must be a rule or of shape {(d, d)}, not {array.shape}")
    array = array.reshape(-1, d, d)
    scale = np.sqrt(np.diagonal(array, axis1=1, axis2=2))
    symmetric = abs(array - array.mT) <= 1e-6 * scale[:, None] * scale[:, :, None]
    if not (
        symmetric.all() and np.isfinite(array).all() and smallest_correlation(array).min() > 1e-14
    ):
        raise ValueError("covariance must be finite, symmetric and positive definite")
    return (array + array.mT) / 2 + np.zeros((members, d, d))


def smallest_correlation(covariance: Host) -> Host:
    """The least eigenvalue once the axes are scaled alike; 0 for a matrix that cannot be."""
    scale = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    correlation = covariance / scale[:, None] / scale[:, :, None]
    return np.linalg.eigvalsh(np.where(np.isfinite(correlation), correlation, 0))[:, 0]
