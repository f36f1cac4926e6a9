"""Exact sums over all of a member's rows."""

from collections.abc import Callable

from gpukde_kernels.interface import Sums
from gpukde_kernels.rows import Array, Host

from ..mixture import Mixture


def all_rows(
    mixture: Mixture,
    points: Array,
    member: Array,
    skip: Array | None = None,
    slack: Array | None = None,
    pull: bool = False,
) -> tuple[Array, Array | None]:
    """Log heights at `(m, d)` points, and with `pull` the mean-shift steps in bandwidths."""
    sample, backend = mixture.sample, mixture.sample.backend
    first, last = (backend.asarray(ends)[member] for ends in (sample.rows.first, sample.rows.last))
    sums = Sums(points, member, first, last, skip, slack)
    return backend.direct(sample.rows, sums, mixture.width, mixture.kernel.profile, pull)


def exact_logs(mixture: Mixture, origin: Host | None = None) -> Callable[..., Host]:
    """Log heights at `(k, s, d)` host points; in widths from `origin`, if that is given."""
    move = mixture.sample.backend.asarray

    def log_heights(points: Host, member: Host, slack: Host | None = None) -> Host:
        if origin is not None:
            points = origin[member, None] + points * mixture.width[member, None]
        count, each, d = points.shape
        slack = None if slack is None else move(slack.repeat(each))
        logs, _ = all_rows(
            mixture, move(points.reshape(-1, d)), move(member.repeat(each)), None, slack
        )
        return mixture.sample.backend.to_host(logs).reshape(count, each)

    return log_heights
