"""Summaries of pieces add up to the summary of the whole."""

from typing import Any

import numpy as np

from .interface import Summary


def empty_summary(members: int, d: int) -> Summary:
    each, both = (members,), (members, d)
    tally = np.zeros(each), np.zeros(each), np.zeros(each)
    low = np.zeros(both) + np.inf
    return Summary(*tally, low, -low, np.zeros(both), np.zeros(both))


def absorb(total: Summary, members: Any, part: Summary) -> None:
    """Add `part` to these distinct `members` of `total`, by Chan's update."""
    with np.errstate(all="ignore"):  # bad weights and overflow show in the result
        before = total.weight[members].copy()
        share = np.where(part.weight == 0, 0, part.weight / (before + part.weight))[:, None]
        gap = part.mean - total.mean[members]
        total.scatter[members] += part.scatter + before[:, None] * share * gap * gap
        total.mean[members] += share * gap
        total.weight[members] += part.weight
        total.bad[members] += part.bad
        total.squared_weight[members] += part.squared_weight
    total.low[members] = np.minimum(total.low[members], part.low)
    total.high[members] = np.maximum(total.high[members], part.high)
