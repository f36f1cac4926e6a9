"""Exact sums over all of a member's rows."""

from collections.abc import Callable

from gpukde_kernels.interface import Sums
from gpukde_kernels.rows import Array, Host

from ..._inputs.arrays import beside
from ..._inputs.sample import Sample
from ..._model.mixture import Mixture
from .product import with_every_image

NOISE_SHARE = 0.25  # of the error, for float32 rounding


def all_rows(
    mixture: Mixture,
    points: Array,
    member: Array,
    skip: Array | None = None,
    pull: bool = False,
    error: float = 0.0,
) -> tuple[Array, Array | None]:
    """Log heights at `(m, d)` points, and with `pull` the mean-shift steps in bandwidths.

    `error` is what the promise allows each log. Leave it at 0 to take differences of them.
    """
    xp, width, profile = mixture.sample.xp, mixture.width, mixture.kernel.profile
    noise = NOISE_SHARE * error

    def of_block(block: Sample) -> tuple[Array, Array | None]:
        backend, rows = block.backend, block.rows
        first, last = (beside(ends, member)[member] for ends in (rows.first, rows.last))
        sums = Sums(points, member, first, last, skip)
        if mixture.images is not None:
            return with_every_image(mixture, block, sums)
        return backend.direct(rows, sums, width, profile, pull, noise)

    def merge(*parts: tuple[Array, Array | None]) -> tuple[Array, Array | None]:
        logs = xp.logaddexp(parts[0][0], parts[1][0])
        if not pull:
            return logs, None
        return logs, sum(xp.nan_to_num(xp.exp(own - logs))[:, None] * pulls for own, pulls in parts)

    return mixture.sample.reduce(of_block, merge)


def exact_logs(mixture: Mixture, origin: Host | None = None) -> Callable[[Host, Host], Host]:
    """Log heights at `(k, s, d)` host points; in widths from `origin`, if that is given."""
    move = mixture.sample.backend.asarray

    def log_heights(points: Host, member: Host) -> Host:
        if origin is not None:
            points = origin[member, None] + points * mixture.width[member, None]
        count, each, d = points.shape
        logs, _ = all_rows(mixture, move(points.reshape(-1, d)), member.repeat(each))
        return mixture.sample.backend.to_host(logs).reshape(count, each)

    return log_heights
