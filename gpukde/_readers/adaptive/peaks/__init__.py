"""The peaks of the adaptive estimate."""

from gpukde_kernels.rows import Host

from ...density import FoundModes
from ...plain import PlainDensity
from ..members import AdaptiveMembers


def _plain(estimate: AdaptiveMembers) -> PlainDensity:
    bandwidth = estimate.bandwidth / 3
    return PlainDensity(estimate.sample, estimate.options, bandwidth, None, estimate.support)


def mode(estimate: AdaptiveMembers) -> Host:
    return _plain(estimate).mode()


def modes(estimate: AdaptiveMembers, min_prominence: float | None) -> FoundModes:
    return _plain(estimate).modes(min_prominence)
