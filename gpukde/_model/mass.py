"""The share of a density that lies in a box, from the samples near its faces."""

import math
from collections.abc import Callable

from gpukde_kernels.rows import Array, Chunk, Host

from .._inputs.pieces import in_pieces
from .._inputs.sample import Window
from .mixture import Mixture
from .tables import evaluate, integral


class Shares:
    """How much of a kernel lies between the faces of a box."""

    def __init__(self, mixture: Mixture, box: Window) -> None:
        table, piece = mixture.kernel.table(mixture.tol / mixture.sample.d / 10)
        self.backend = backend = mixture.sample.backend
        parts = integral(table), piece * mixture.width, *box
        self._area, self._unit, self._low, self._high = map(backend.asarray, parts)

    def along(self, axis: int, x: Array, member: Array) -> Array:
        start, stop = (
            evaluate(
                self._area, (side[member, axis] - x) / self._unit[member, axis], self.backend.xp
            )
            for side in (self._low, self._high)
        )
        return stop - start

    def __call__(self, chunk: Chunk) -> Array:
        return math.prod(self.along(j, x, chunk.member) for j, x in enumerate(chunk.columns))


def _reach(mixture: Mixture) -> Host:
    # A kernel's mass beyond t is under a tenth of its height there, from t = 4 on.
    return mixture.width * mixture.kernel.reach(10 * mixture.tol / mixture.sample.d)


def reached(mixture: Mixture) -> Window:
    """A box that holds all but a negligible share of the mass."""
    summary = mixture.sample.summary()
    reach = mixture.width * mixture.kernel.reach(1e-3 * mixture.tol)
    return summary.low - reach, summary.high + reach


def plainly_inside(mixture: Mixture, box: Window) -> bool:
    summary, reach = mixture.sample.known_summary, _reach(mixture)
    return summary is not None and bool(
        ((summary.low - reach >= box[0]) & (summary.high + reach <= box[1])).all()
    )


def mass_inside(
    mixture: Mixture, box: Window, share: Callable[[Chunk], Array] | None = None
) -> Host:
    """`share` gives each row's part in the box, for kernels that do not lie along the axes."""
    weight, whole = mixture.sample.summary().weight, mixture.whole_weight()
    if plainly_inside(mixture, box):
        return weight / whole
    return weight_of_shares(mixture, box, share or Shares(mixture, box)) / whole


def weight_of_shares(mixture: Mixture, box: Window, share: Callable[[Chunk], Array]) -> Host:
    """Rows well inside the box count whole, those far outside not at all, the rest by `share`."""
    sample, reach, move = mixture.sample, _reach(mixture), mixture.sample.backend.asarray
    core = box[0] + reach, box[1] - reach
    core_low, core_high, near_low, near_high = map(move, (*core, box[0] - reach, box[1] + reach))

    def near_the_faces(chunk: Chunk) -> Host:
        chunk = chunk.keep(~chunk.within(core_low, core_high))
        chunk = chunk.keep(chunk.within(near_low, near_high))
        shares = share(chunk)
        return sample.sum_by_member(
            chunk, shares if chunk.weights is None else shares * chunk.weights
        )

    inside = sample.summarize(core).weight
    whole = not (inside < sample.summary().weight).any()
    return inside if whole else inside + in_pieces(sample).add_up(near_the_faces)
