"""The share of a density that lies in a box, from the samples near its faces."""

from gpukde_kernels.rows import Chunk, Host

from .._inputs.sample import Window
from .._plan.tables import evaluate, integral
from .mixture import Mixture


def _reach(mixture: Mixture) -> Host:
    # A kernel's mass beyond t is under a tenth of its height there, from t = 4 on.
    return mixture.width * mixture.kernel.reach(10 * mixture.tol / mixture.sample.d)


def plainly_inside(mixture: Mixture, box: Window) -> bool:
    summary, reach = mixture.sample.known_summary, _reach(mixture)
    return summary is not None and bool(
        ((summary.low - reach >= box[0]) & (summary.high + reach <= box[1])).all()
    )


def mass_inside(mixture: Mixture, box: Window) -> Host:
    sample, whole = mixture.sample, mixture.whole_weight()
    weight = sample.summary.weight
    if plainly_inside(mixture, box):
        return weight / whole
    reach, move = _reach(mixture), sample.backend.asarray
    core = box[0] + reach, box[1] - reach
    table, piece = mixture.kernel.table(mixture.tol / sample.d / 10)
    area = integral(table)
    area, unit = move(area), move(piece * mixture.width)
    low, high, core_low, core_high = map(move, (*box, *core))
    near_low, near_high = move(box[0] - reach), move(box[1] + reach)

    def near_the_faces(chunk: Chunk) -> Host:
        chunk = chunk.keep(chunk.within(near_low, near_high) & ~chunk.within(core_low, core_high))
        xp, m = sample.xp, chunk.member
        share = xp.ones(len(chunk.columns[0])) if chunk.weights is None else chunk.weights
        for j, x in enumerate(chunk.columns):
            start, stop = (
                evaluate(area, (side[m, j] - x) / unit[m, j], xp) for side in (low, high)
            )
            share = share * (stop - start)
        return sample.sum_by_member(chunk, share)

    inside = sample.summarize(core).weight
    return (inside + (sample.add_up(near_the_faces) if (inside < weight).any() else 0)) / whole
