"""From the `bandwidth` and `covariance` options to numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpukde_kernels.rows import Host

from .._estimators.support import Support
from .._inputs.arrays import in_column_order
from .._inputs.options import check_choice, small_array
from .._inputs.read import Layout
from .._inputs.sample import Sample
from . import cross_validation, matrix, rules, thumb
from .covariance import COLLINEAR, scott_covariance, smallest_correlation

# A rule gets only members with weight and with spread on every axis, and returns `(members, d)`.
RULES: dict[str, Callable[[Sample, Support | None], Host]] = {
    "auto": rules.auto,
    "scott": lambda sample, _: thumb.scott(sample),
    "silverman": lambda sample, _: thumb.silverman(sample),
    "sj": rules.sj,
    "isj": rules.isj,
    "lscv": cross_validation.lscv,
    "mlcv": cross_validation.mlcv,
}
# These return `(members, d, d)`, and get no collinear member either.
COVARIANCE_RULES: dict[str, Callable[[Sample], Host]] = {
    "scott": scott_covariance,
    "plugin": matrix.plugin,
}
MOST_DIMENSIONS = {"sj": 1, "isj": 1, "plugin": max(matrix.NODES)}


def _check_dimensions(option: str, rule: str, d: int, instead: str) -> None:
    if d > (most := MOST_DIMENSIONS.get(rule, d)):
        raise ValueError(
            f"{option}={rule!r} takes at most {most} column{'s' * (most > 1)}, but x has {d}; "
            f"use {option}={instead!r}"
        )


def given_bandwidth(value: Any, layout: Layout, members: int, d: int) -> Host:
    array = small_array(in_column_order(value, layout.names or layout.columns), "bandwidth")
    if array.shape not in ((), (d,), (*layout.batch, d), layout.batch if layout.scalar else ()):
        raise ValueError(
            f"bandwidth must be a rule, a number, or {d} of them, one per axis, not of shape "
            f"{array.shape}; a matrix belongs in covariance="
        )
    if not 0 < array.min() <= array.max() < np.inf:
        raise ValueError(f"bandwidth must be positive and finite, not {value!r}")
    return (array.reshape(-1, d) if array.ndim else array) + np.zeros((members, d))


def bandwidth_by_rule(rule: str, sample: Sample, support: Support | None) -> Host:
    """NaN on the axes that have no spread. A member's other axes then get a rule of thumb."""
    check_choice("bandwidth", rule, tuple(RULES))
    _check_dimensions("bandwidth", rule, sample.d, "auto")
    flat = thumb.degenerate(sample)
    if not flat.any():
        return RULES[rule](sample, support)
    result = np.full(flat.shape, np.nan)
    sound, partly = ~flat.any(axis=1), flat.any(axis=1) & ~flat.all(axis=1)
    for members, function in ((sound, RULES[rule]), (partly, RULES["silverman"])):
        if members.any():
            result[members] = function(sample.take(np.flatnonzero(members)), support)
    return np.where(flat, np.nan, result)


def given_covariance(value: Any, layout: Layout, members: int, d: int) -> Host:
    array = small_array(value, "covariance")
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


def covariance_by_rule(rule: str, sample: Sample, support: Support | None) -> Host:
    """NaN for members that are degenerate or collinear."""
    check_choice("covariance", rule, tuple(COVARIANCE_RULES))
    _check_dimensions("covariance", rule, sample.d, "scott")
    result = np.full((sample.members, sample.d, sample.d), np.nan)
    members = np.flatnonzero(~thumb.degenerate(sample).any(axis=1))
    if len(members):
        scott = scott_covariance(sample.take(members))
        full = smallest_correlation(scott) > COLLINEAR
        if rule == "scott":
            result[members[full]] = scott[full]
        elif full.any():
            result[members[full]] = COVARIANCE_RULES[rule](sample.take(members[full]))
    return result
