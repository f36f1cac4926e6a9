"""What is done about the bad rows and the extreme weights that a pass has met."""

import numpy as np

from gpukde_kernels.interface import Summary, Tally
from gpukde_kernels.rows import Host, Rows

from .._backends import load
from .arrays import beside

ORDINARY_WEIGHT = 1e-60, 1e60  # totals whose squares and products are far from the float limits


class NothingLeft(ValueError):
    """The input is sound, but no row of it counts."""


def is_ordinary(tally: Tally | Summary) -> bool:
    low, high = ORDINARY_WEIGHT
    return all(low < one < high for one in tally.weight.tolist())


def check_rows(tally: Tally | Summary, nan_policy: str | None, rescaled: bool) -> None:
    """`rescaled` weights have spoilt the tally's sums."""
    bad = int(sum(tally.bad.tolist()))
    if bad and nan_policy == "raise":
        raise ValueError(
            f"x has {bad:,} row{'s' * (bad > 1)} with a NaN, missing or infinite value; "
            "pass nan_policy='omit' to drop them"
        )
    if not rescaled and not any(tally.weight.tolist()):
        raise NothingLeft("x has no row left: all are NaN, masked or of weight zero")


def weight_unit(weights: Summary) -> Host | None:
    """By which each member's weights must be divided, from their summary as a column."""
    if weights.bad.any():
        raise ValueError(f"weights has {int(weights.bad.sum()):,} NaN or infinite values")
    if (weights.low < 0).any():
        raise ValueError(f"weights must not be negative, but the least is {weights.low.min():g}")
    largest = weights.high[:, 0]
    if not (largest > 0).any():
        raise NothingLeft("weights are all zero, or every row is masked")
    largest = np.where(largest > 0, largest, 1.0)
    return None if largest.min() > 1e-40 and largest.max() < 1e40 else largest


def divide_weights(unit: Host, rows: Rows) -> Rows:
    each = unit[0] if len(unit) == 1 else beside(unit.repeat(rows.counts), rows.weights)
    return rows._replace(weights=rows.weights / each)


def silence_bad_rows(rows: Rows) -> Rows:
    """Give omitted rows weight zero, so that a pass over one column leaves them out too."""
    xp = np if isinstance(rows.columns[0], np.ndarray) else load("cuda").xp
    finite = xp.isfinite(rows.columns[0])
    for column in rows.columns[1:]:
        finite &= xp.isfinite(column)
    return rows._replace(weights=finite if rows.weights is None else rows.weights * finite)
