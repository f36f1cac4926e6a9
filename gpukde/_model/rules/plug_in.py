"""The plug-in rules that give a bandwidth per axis, and what to say when a search fails."""

from functools import partial

import numpy as np

from gpukde_kernels.rows import Host

from ..._feedback import warn
from ..._inputs.sample import Sample
from ..support import Support
from .equations import Equation, improved_sheather_jones, sheather_jones, solve, solve_warily
from .marginal import Chooser, marginal_bandwidths, sharpest
from .singular import tempered
from .thumb import interquartile_range


def fixed(sample: Sample, support: Support | None, choose: Chooser = tempered) -> Host:
    """Botev's rule on each axis, widened for the dimension as a normal sample's optimum is.

    That optimum is `(4 / (d + 2) / n)^(1 / (d + 4))` deviations (Silverman, 1986, eq. 4.14).
    """
    bandwidth = marginal_bandwidths(solve_warily, choose, sample, support)[0]
    if sample.d == 1:
        return bandwidth
    size, d = sample.effective_size()[:, None], sample.d
    return bandwidth * ((0.75 * size) ** 0.2 * ((d + 2) / 4 * size) ** (-1 / (d + 4)))


def sj(sample: Sample, support: Support | None) -> Host:
    # A histogram's quartiles differ from R's where rows are sparse, by 3% on `MASS::galaxies`.
    return _on_a_line("sj", sheather_jones, sample, support, interquartile_range(sample))


def isj(sample: Sample, support: Support | None) -> Host:
    return _on_a_line("isj", improved_sheather_jones, sample, support)


def _on_a_line(
    rule: str, equation: Equation, sample: Sample, support: Support | None, iqr: Host | None = None
) -> Host:
    bandwidth, found = marginal_bandwidths(partial(solve, equation), sharpest, sample, support, iqr)
    fallback = "the two-stage direct plug-in rule (the normal reference, for a few distinct values)"
    report_failures(rule, found[:, 0], fallback)
    return bandwidth


def report_failures(rule: str, found: Host, fallback: str) -> None:
    if not found.all():
        which = f" for {np.sum(~found)} of {len(found)} members" if len(found) > 1 else ""
        warn(
            f"the search of bandwidth={rule!r} ended without an optimum{which}, as it can on "
            f"small or tied samples; falling back on {fallback}"
        )
