"""From the name of a rule to a bandwidth or a covariance."""

from collections.abc import Callable

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.options import check_choice
from ..._inputs.sample import Sample
from ..._inputs.widths import smallest_correlation
from ..support import Support
from . import matrix, plug_in, thumb
from .covariance import COLLINEAR, scott_covariance

# A rule gets only members with weight and with spread on every axis, and returns `(members, d)`.
Rule = Callable[[Sample, Support | None], Host]
RULES: dict[str, Rule] = {
    "auto": plug_in.fixed,
    "fixed": plug_in.fixed,
    "scott": lambda sample, _: thumb.scott(sample),
    "silverman": lambda sample, _: thumb.silverman(sample),
    "sj": plug_in.sj,
    "isj": plug_in.isj,
}
MOST_COLUMNS_BY_RULE = {"sj": 1, "isj": 1, "plugin": max(matrix.NODES)}


def _check_dimensions(option: str, rule: str, d: int, instead: str) -> None:
    if d > (most := MOST_COLUMNS_BY_RULE.get(rule, d)):
        raise ValueError(
            f"{option}={rule!r} takes at most {most} column{'s' * (most > 1)}, but x has {d}; "
            f"use {option}={instead!r}"
        )


def bandwidth_by_rule(
    rule: str, sample: Sample, support: Support | None, rules: dict[str, Rule] = RULES
) -> Host:
    """NaN on the axes that have no spread. A member's other axes then get a rule of thumb."""
    check_choice("bandwidth", rule, tuple(rules))
    _check_dimensions("bandwidth", rule, sample.d, "auto")
    flat = thumb.degenerate(sample)
    if not flat.any():
        return rules[rule](sample, support)
    result = np.full(flat.shape, np.nan)
    sound, partly = ~flat.any(axis=1), flat.any(axis=1) & ~flat.all(axis=1)
    for members, function in ((sound, rules[rule]), (partly, RULES["silverman"])):
        if members.any():
            result[members] = function(sample.take(np.flatnonzero(members)), support)
    return np.where(flat, np.nan, result)


def covariance_by_rule(rule: str, sample: Sample, support: Support | None) -> Host:
    """NaN for members that are degenerate or collinear."""
    check_choice("covariance", rule, ("scott", "plugin"))
    _check_dimensions("covariance", rule, sample.d, "scott")
    result = np.full((sample.members, sample.d, sample.d), np.nan)
    members = np.flatnonzero(~thumb.degenerate(sample).any(axis=1))
    if len(members):
        scott = scott_covariance(sample if len(members) == sample.members else sample.take(members))
        full = smallest_correlation(scott) > COLLINEAR
        if rule == "scott":
            result[members[full]] = scott[full]
        elif full.any():
            result[members[full]] = matrix.plugin(sample.take(members[full]))
    return result
