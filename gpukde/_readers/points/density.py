"""The density and its logarithm at scattered points.

Each point is offered to the cheap methods first: a field over the busy region, then fields
wherever the remaining points crowd. Exact sums take what is left.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gpukde_kernels.interface import Sums
from gpukde_kernels.rows import Array, Host

from ..._inputs.members import Members
from ..._inputs.sample import Sample
from ..._lattice.field import Field, binned_windows, smooth
from ..._lattice.lattices import MOST_CELLS, nodes_for, plan_field
from ..._lattice.splines import TRUNCATION
from ..._lattice.tiles import Tiles
from ..._lattice.windows import Region, busy_region, too_far_out
from ..._model.mixture import Mixture
from ..answers import Answers, not_blank
from . import trust
from .exact import NOISE_SHARE, all_rows
from .kinked import kinked_fields
from .line import Line
from .queries import Queries
from .tree import MOST_TREE_COLUMNS, Tree
from .trim import trimmed
from .wide import wide_logs

EXPECTED_POINTS = 32  # a call with fewer is planned as if more calls will follow
TREE_ROW_NANOSECONDS, TREE_POINT_NANOSECONDS = 60, 5000
TREE_PAIR = 10  # a term in a tree, over one in a sum over all rows; measured on a line
PROBED_PAIRS = 256
LINE_ROW_NANOSECONDS = 12
FIXED_NANOSECONDS = 300_000  # of building anything at all
PLAIN_FIELD_SHARE = 0.9  # of `tol`
# Of a field too large for the cache, that take as long as a point takes in a tree. Measured on a
# million heavy-tailed rows in two and three dimensions, for plain fields and for logarithms.
CELLS_PER_POINT = {False: (300, 300, 600), True: (100, 100, 400)}  # by `relative`, then by `d`


def _needed(margin: int, tiles: Tiles, low: Host, high: Host) -> int:
    """As much of a margin round the tiles as the boxes need: negative if they lie inside."""
    (origin, step), shape = tiles.lattice, np.array(tiles.shape)
    beyond = np.maximum((origin - low) / step, (high - origin) / step - (shape - 1))
    return math.ceil(min(margin, max(beyond.max(), (1 - shape.min()) / 2)))


class PointDensity:
    """Keeps what it builds, so that later calls only read it."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self._fields: dict[bool, tuple[Host, list[tuple[Members, Field]]]] = {}
        self._tree: Tree | None = None
        self._line: Line | None = None
        self._centred: tuple[PointDensity, Array] | None = None
        self._tried_centring = False

    def __reduce__(self) -> tuple[type, tuple[Mixture]]:
        return PointDensity, (self.mixture,)

    def density(self, queries: Queries, log: bool) -> Array:
        backend, xp = self.mixture.sample.backend, self.mixture.sample.xp
        gain: Array = self.mixture.log_gain()
        gain = float(gain[0]) if len(gain) == 1 else backend.asarray(gain.repeat(queries.counts))

        def exactly(queries: Queries, places: Array) -> Array:
            logs = self.exact_logs(queries, log)
            logs += gain if isinstance(gain, float) else gain[places]
            return logs if log else xp.exp(logs)

        if (found := self.heights(queries, log)) is None:
            return exactly(queries, slice(None))
        result = found.values
        if log:
            xp.log(result, out=result)
            result += gain
        else:
            result *= xp.exp(gain) if len(queries.counts) > 1 else float(np.exp(gain))
        found.offer(xp, lambda left: Answers(exactly(queries.at(backend, left), left)))
        return result

    def heights(self, queries: Queries, relative: bool) -> Answers | None:
        """Those that need no exact sum. None where exact sums are the cheapest for all the points.

        With `relative`, each is within `trust.RELATIVE_ERROR * tol` of itself.
        """
        mixture, sample = self.mixture, self.mixture.sample
        if mixture.method != "exact" and sample.d <= 3:
            all_pairs = self._pair_nanoseconds(np.maximum(queries.counts, EXPECTED_POINTS))
            all_pairs = np.inf if mixture.method == "binned" else all_pairs
            if mixture.kernel.compact:
                if sample.d == 1 and all_pairs > self._line_nanoseconds():
                    return self._from_line(queries)
                if sample.d == 2 and mixture.kernel.name != "uniform":
                    return self._from_kinked_fields(queries, relative)
            elif all_pairs > FIXED_NANOSECONDS and all_pairs > self._field_nanoseconds():
                return self._from_fields(queries, relative)
        return None

    def logs_without(self, queries: Queries, own: Array, tol: float) -> tuple[Array, Array]:
        """Log heights less `own`, within `10 * tol`; and the places where too little is left."""
        xp = self.mixture.sample.xp
        heights, settled = self.heights(queries, True) or Answers.none(xp, queries.size)
        others = heights - own
        least = trust.RELATIVE_ERROR * self.mixture.tol / -math.expm1(-9.5 * tol)
        lonely = xp.flatnonzero(~(settled & (others > least * heights)))
        return xp.log(others, out=others), lonely

    def exact_logs(self, queries: Queries, relative: bool, skip: Array | None = None) -> Array:
        """Log heights; NaN at a NaN point. `skip` names a row to leave out of each."""
        backend, xp = self.mixture.sample.backend, self.mixture.sample.xp
        job = Sums(queries.points(backend), queries.member(backend), None, None, skip)
        finite = xp.isfinite(job.points).all(axis=1).nonzero()[0]
        if 0 < len(finite) == len(job.points):
            return self._sum(job, queries.counts, relative, True)
        result = xp.where(xp.isnan(job.points).any(axis=1), np.nan, -np.inf)
        if len(finite):
            result[finite] = self._sum(job.take(finite), queries.counts, relative, True)
        return result

    def _sum(self, job: Sums, counts: Host, relative: bool, hollow: bool) -> Array:
        """By a tree where that pays, and by a `hollow` one if that is allowed."""
        mixture, sample, tree = self.mixture, self.mixture.sample, self._tree
        tree = tree if tree is None or hollow or tree.hollow is None else None
        sorting = 0 if tree else sample.size * TREE_ROW_NANOSECONDS
        hollow &= sorting > FIXED_NANOSECONDS
        cost = FIXED_NANOSECONDS + sorting + len(job.points) * TREE_POINT_NANOSECONDS
        prunable = mixture.method != "exact" and sample.d <= MOST_TREE_COLUMNS
        if not (
            prunable and self._pair_nanoseconds(counts) > cost and sample.summary().weight.all()
        ):
            return self._over_all_rows(job, mixture.tol * (10 if relative else 1))
        self._tree = tree = tree or Tree(
            mixture._replace(sample=sample.gathered()), job if hollow else None
        )

        def without_a_hollow(left: Array) -> Answers:
            rest = job.take(left)
            each = sample.backend.to_host(sample.xp.bincount(rest.member, minlength=len(counts)))
            return Answers(self._sum(rest, each, relative, False))

        found = tree.logs(job.points, job.member, job.skip, relative)
        return found.offer(sample.xp, without_a_hollow).values

    def _over_all_rows(self, job: Sums, error: float) -> Array:
        def directly(job: Sums) -> Array:
            return all_rows(self.mixture, job.points, job.member, job.skip, error=error)[0]

        if (found := wide_logs(self.mixture, job, NOISE_SHARE * error)) is None:
            return directly(job)
        xp = self.mixture.sample.xp
        return found.offer(xp, lambda left: Answers(directly(job.take(left)))).values

    def _pair_nanoseconds(self, points: Host) -> float:
        sample = self.mixture.sample
        return float(points @ sample.counts.astype(float)) * sample.backend.costs.pair

    def _line_nanoseconds(self) -> float:
        return FIXED_NANOSECONDS + float(self.mixture.sample.counts.sum()) * LINE_ROW_NANOSECONDS

    def _field_nanoseconds(self) -> float:
        sample = self.mixture.sample
        low, high = sample.box()
        spans = np.minimum((high - low) / self.mixture.width, 60)  # a busy region, at a guess
        rows, spans = sample.size / sample.members, spans.sum(axis=0) / sample.members + 10
        each = plan_field(sample.backend.costs, rows, spans.tolist(), self.mixture.tol)[0]
        return FIXED_NANOSECONDS + each * sample.members

    def _from_line(self, queries: Queries) -> Answers:
        sample, (u,) = self.mixture.sample, queries.columns
        member = queries.member(sample.backend)
        if self._line is None:
            table, piece = self.mixture.kernel.table(self.mixture.tol)
            precise = self.mixture.tol < 1e-6  # where plain sums begin to leave many points over
            self._line = Line(sample.gathered(), table, piece * self.mixture.width[:, 0], precise)
        means = self._line.mean(u, member)
        trusted = means > self._line.errors(u, member) / self.mixture.tol
        weight = sample.backend.asarray(sample.summary().weight)[member]
        return Answers(means * weight, trusted & sample.xp.isfinite(u))

    def _about_the_centre(self) -> tuple["PointDensity", Array] | None:
        """A copy about each member's centre, if float64 is too coarse there to place a lattice."""
        sample, width, tol = self.mixture.sample, self.mixture.width, self.mixture.tol
        if not (too_far_out(sample.box(), width, tol).any() and sample.summary().weight.all()):
            return None
        centre = sample.centre()
        if not too_far_out((centre, centre), width, tol / 2).any():
            return None
        moved = PointDensity(self.mixture._replace(sample=sample.standardized(centre, width**0)))
        moved._tried_centring = True
        return moved, sample.backend.asarray(centre)

    def _from_kinked_fields(self, queries: Queries, relative: bool) -> Answers:
        if relative in self._fields:
            return self._read(self._fields[relative][1], queries, True)
        fields = kinked_fields(self.mixture, queries.counts, relative)
        whole = np.zeros(len(queries.counts), bool)
        return self._read(self._remember(relative, whole, fields), queries, True)

    def _from_fields(self, queries: Queries, relative: bool) -> Answers:
        sample, xp = self.mixture.sample, self.mixture.sample.xp
        if not self._tried_centring:
            self._centred, self._tried_centring = self._about_the_centre(), True
        if self._centred is not None:
            centred, centre = self._centred
            offsets = queries.points(sample.backend) - centre[queries.member(sample.backend)]
            return centred._from_fields(queries._replace(columns=tuple(offsets.T)), relative)
        fields: Iterable[tuple[Members, Field]]
        if relative in self._fields:
            whole, fields = self._fields[relative]
        else:
            region = self._region(self.mixture, relative, None, queries.counts)
            whole = region.whole
            fields = self._remember(relative, whole, self._build(self.mixture, region, relative))
        result = self._read(fields, queries, relative or not whole.all())
        while not whole.all():
            missing = result.left(xp)
            left = queries.at(sample.backend, missing)
            members = np.flatnonzero(~whole & (left.counts > 0))
            cost = FIXED_NANOSECONDS + 10.0 * sample.counts[members].sum()
            each = float(TREE_POINT_NANOSECONDS)
            if len(missing) * each < 4 * cost < TREE_PAIR * self._pair_nanoseconds(left.counts):
                each += self._near_pair_nanoseconds(left, members, relative) / len(missing)
            if len(missing) * each < 4 * cost:
                break
            if (found := self._read_where_crowded(left, members, relative)) is None:
                break
            result.put(missing, found)
            if int(found.settled.sum()) * each < 4 * cost:
                break
        return result

    def _near_pair_nanoseconds(self, queries: Queries, members: Host, relative: bool) -> float:
        """Of the pairs that no tree can skip, from the share of random pairs within reach."""
        part, move = self.mixture.take(members), self.mixture.sample.backend.asarray
        counts, rows = queries.counts[members, None], part.sample.probe(PROBED_PAIRS)[0]
        picks = queries.counts.cumsum()[members, None] - 1
        picks = picks - np.random.default_rng(0).integers(counts, size=rows.shape[:2])
        points = part.sample.backend.to_host(queries.points(part.sample.backend)[move(picks)])
        near = (abs(points - rows) < self._reach(relative) * part.width[:, None]).all(axis=2)
        served = np.zeros(len(queries.counts))
        served[members] = counts[:, 0] * near.mean(axis=1)
        return TREE_PAIR * self._pair_nanoseconds(served)

    def _read_where_crowded(
        self, queries: Queries, members: Host, relative: bool
    ) -> Answers | None:
        """None if they crowd nowhere."""
        sample = self.mixture.sample
        guide = Sample(queries.rows, sample.backend_name, "omit")
        finite = guide.summarize().weight[members] > 0
        if not finite.any():
            return None
        members = members[finite]
        part, guide = self.mixture.take(members), guide.take(members)
        region = self._region(part, relative, guide, queries.counts[members])
        spans = ((region.window[1] - region.window[0]) / part.width).mean(axis=0).tolist()
        binning = plan_field(sample.backend.costs, 0, spans, self._error(relative))[1]
        cells = math.prod(nodes_for(span, binning) for span in spans) * len(members)
        points = guide.summarize(region.window).weight.sum()
        if cells > points * CELLS_PER_POINT[relative][sample.d - 1]:
            return None
        fields = ((members[some], field) for some, field in self._build(part, region, relative))
        return self._read(fields, queries, True)

    def _reach(self, relative: bool) -> float:
        tol, sample = self.mixture.tol, self.mixture.sample
        # For logarithms, all the samples out of reach must add little beside a lone one.
        error = (
            0.002 * tol / float(sample.counts.max()) if relative else TRUNCATION * tol / sample.d
        )
        return self.mixture.kernel.reach(error)

    def _error(self, relative: bool) -> float:
        return (trust.BINNING_SHARE if relative else PLAIN_FIELD_SHARE) * self.mixture.tol

    def _region(
        self, mixture: Mixture, relative: bool, guide: Sample | None, served: Host
    ) -> Region:
        reach, error = self._reach(relative), self._error(relative)
        sample, width = mixture.sample, mixture.width
        region = busy_region(sample, width, reach, error, guide, served)
        density = plan_field(sample.backend.costs, 1, [1e4] * sample.d, error)[1].density
        worth = served * CELLS_PER_POINT[relative][sample.d - 1]
        return trimmed(region, guide or sample, width / density, reach * width, worth)

    def _build(
        self, mixture: Mixture, region: Region, relative: bool
    ) -> Iterator[tuple[Members, Field]]:
        placed = np.flatnonzero(~too_far_out(region.window, mixture.width, mixture.tol))
        if len(placed) < mixture.sample.members:
            if len(placed):
                rest = self._build(mixture.take(placed), region.take(placed), relative)
                yield from ((placed[some], field) for some, field in rest)
            return
        sample, reach = mixture.sample, self._reach(relative)
        binned = binned_windows(mixture, region.window, self._error(relative), precise=relative)
        # Sums are complete within a reach of the core, and wherever no sample was left out.
        low, high = region.core[0] - reach * mixture.width, region.core[1] + reach * mixture.width
        low = np.where(region.window[0] <= sample.box()[0], -np.inf, low)
        high = np.where(region.window[1] >= sample.box()[1], np.inf, high)
        for members, tiles, binning in binned:
            margin = math.ceil((trust.TRUSTED_MARGIN if relative else reach) * binning.density)
            margin = _needed(margin + binning.order // 2, tiles, low[members], high[members])
            if relative:
                weight = sample.summary().weight[members]
                field = trust.trusted_field(
                    sample.backend, tiles, binning, mixture.tol, reach, weight, margin
                )
            else:
                field = smooth(sample.backend, tiles, binning, binning.filter, margin)
            if not region.whole[members].all():
                trust.blank_outside(sample.backend, field, low[members], high[members])
            yield members, field

    def _remember(
        self, relative: bool, whole: Host, fields: Iterator[tuple[Members, Field]]
    ) -> Iterator[tuple[Members, Field]]:
        """`whole` says which members' fields hold all their samples."""
        kept: list[tuple[Members, Field]] = []
        cells = 0
        for members, field in fields:
            cells += field.coefficients.size
            kept = [*kept, (members, field)] if cells <= MOST_CELLS else []
            yield members, field
        if kept:
            self._fields[relative] = whole, kept

    def _read(
        self, fields: Iterable[tuple[Members, Field]], queries: Queries, strict: bool
    ) -> Answers:
        """With `strict`, a field may have blanks, and the zero beyond its lattice is no answer."""
        backend, xp, result = self.mixture.sample.backend, self.mixture.sample.xp, None
        for members, field in fields:
            heights = field.at(backend, queries.rows.take(members))
            found = Answers(heights, not strict or not_blank(heights) & (heights != 0))
            xp.maximum(heights, 0, out=heights)
            if len(heights) == queries.size:
                result = found
            elif len(heights):
                result = result or Answers.none(xp, queries.size)
                result.put(queries.places(backend, members), found)
        return result or Answers.none(xp, queries.size)
