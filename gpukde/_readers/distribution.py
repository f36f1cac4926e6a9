"""An estimate as a probability distribution: its integral, quantiles, draws and level sets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.members import portions
from .._lattice.sparse import sparse_field
from .._model.mixture import Mixture
from .answers import Answers
from .confine import draw_confined
from .estimate import Estimate
from .grids.binned import density_on_grid
from .grids.extent import Nodes, default_nodes
from .levels import heights_enclosing
from .points.cdf import WeightBelow
from .points.density import PointDensity
from .points.queries import Queries

LEVEL_SIZES = {1: 4096, 2: 400, 3: 100}  # the least nodes per axis from which levels are counted
HEAVIEST_NODE = 0.008  # a node's share of the mass, above which a grid is too coarse
TRIALS_AT_ONCE = 512  # points at which `cdf` takes little longer than at one
LEVEL_DRAWS = 1 << 17  # where no grid holds the mass; the mass is then off by about 0.001


def cdf(estimate: Estimate, queries: Queries) -> Array:
    backend, xp = estimate.sample.backend, estimate.sample.xp
    below, ends = estimate.once("cdf", lambda: _weight_below(estimate))
    low, high = (float(side[0, 0]) for side in estimate.domain()[0])
    (u,), member = queries.columns, queries.member(backend)
    start, stop = ends[member, 0], ends[member, 1]
    result = xp.clip(
        (below(Queries((xp.clip(u, low, high),), queries.counts)) - start) / (stop - start), 0, 1
    )
    return xp.where(u <= low, 0.0, xp.where(u >= high, 1.0, result))


def _weight_below(estimate: Estimate) -> tuple[WeightBelow, Array]:
    """The running weight, and its values at the two ends of the support."""
    (low, high), mixture = estimate.domain()[0], estimate.mixture()
    narrow = min(1.0, float(((high - low) / (3 * mixture.width)).min()))
    share = 1.0 if estimate.support is None else 0.3 * narrow
    below = WeightBelow(mixture._replace(tol=max(share * mixture.tol, 1e-12)))
    ends = estimate.sample.backend.asarray(np.hstack([low, high]).ravel())
    return below, below(Queries((ends,), np.full(len(low), 2))).reshape(-1, 2)


def ppf(estimate: Estimate, levels: Queries) -> Array:
    backend, xp, mixture = estimate.sample.backend, estimate.sample.xp, estimate.mixture()
    (q,), member, summary = levels.columns, levels.member(backend), mixture.sample.summary()
    reach, box = mixture.width * mixture.kernel.reach(1e-16), estimate.domain()[0]
    bracket = np.maximum(summary.low - reach, box[0]), np.minimum(summary.high + reach, box[1])
    ends = bracket if mixture.kernel.compact else box
    low, high, least, most = (backend.asarray(side[:, 0])[member] for side in (*bracket, *ends))
    close = backend.asarray(0.01 * mixture.tol * np.minimum(mixture.width, bracket[1] - bracket[0]))

    def below(points: Array, trials: int) -> Array:
        return cdf(estimate, Queries((points,), levels.counts * trials))

    middle = inverted(xp, below, q, low, high, close[member, 0])
    return xp.where(q == 0, least, xp.where(q == 1, most, xp.where(xp.isnan(q), np.nan, middle)))


def inverted(
    xp: Any, below: Callable[[Array, int], Array], q: Array, low: Array, high: Array, close: Array
) -> Array:
    """Where `below` is `q`, by cutting each bracket into parts until its ends are `close`.

    `below` takes the points to try, and how many there are for each level.
    """
    trials = min(63, TRIALS_AT_ONCE // len(q)) | 1  # odd, so that the middle is among them
    along, each = xp.arange(trials + 2) / (trials + 1), xp.arange(len(q))
    while True:
        middle = low / 2 + high / 2
        if not bool(((high - low > close) & (low < middle) & (middle < high)).any()):
            return middle
        marks = low[:, None] * (1 - along) + high[:, None] * along
        marks = xp.clip(marks, low[:, None], high[:, None])
        shares = below(marks[:, 1:-1].ravel(), trials).reshape(-1, trials)
        under = (shares < q[:, None]).sum(axis=1)
        low, high = marks[each, under], marks[each, under + 1]


def draw(estimate: Estimate, count: int, rng: np.random.Generator) -> Host:
    """`(count, d)`, from a single estimate."""
    return estimate.original(_draw_locally(estimate, 0, count, rng)[None])[0]


def _draw_locally(estimate: Estimate, member: int, count: int, rng: np.random.Generator) -> Host:
    """In the mixture's coordinates."""
    one = np.array([member])
    if estimate.support is not None:
        points = draw_confined(
            estimate.plain.take(one), estimate.images(True).take(one), count, rng
        )
        return estimate.original(points[None])[0]
    mixture = estimate.mixture().take(one)
    points = mixture.sample.gathered().draw(rng.random(count))[0]
    return points + mixture.width * mixture.kernel.draw(rng, points.shape)


def levels(estimate: Estimate, masses: Host) -> Host:
    """`(members, masses)`: the heights above which the density has these masses."""
    mixture, d = estimate.mixture(), estimate.sample.d
    count = mixture.sample.members
    result = Answers(np.empty((count, len(masses))), np.zeros(count, bool))
    if d in LEVEL_SIZES:
        bandwidth = mixture.width / mixture.kernel.scale
        nodes = default_nodes(mixture.sample, bandwidth, None, *estimate.domain())
        nodes = nodes._replace(sizes=tuple(max(size, LEVEL_SIZES[d]) for size in nodes.sizes))
        fine = np.flatnonzero((nodes.step <= 1.01 * bandwidth).all(axis=1))
        for members in portions(fine, int(np.prod(nodes.sizes)), mixture.sample.backend.costs):
            found = _levels_from_grid(mixture.take(members), nodes.take(members), masses)
            result.put(members, found)
    for member in result.left(np).tolist():
        points = _draw_locally(
            estimate, member, LEVEL_DRAWS // (1 if d <= 3 else 4), np.random.default_rng(0)
        )
        logs = _log_densities(mixture.take(np.array([member])), points)
        result.values[member] = np.exp(np.quantile(logs, 1 - masses))
    return np.asarray(result.values)


def _log_densities(mixture: Mixture, points: Host) -> Host:
    """At draws from a single mixture."""
    if mixture.sample.d > 3 or mixture.kernel.compact or mixture.method == "exact":
        backend = mixture.sample.backend
        return backend.to_host(
            PointDensity(mixture).density(Queries.of_points(backend, points), True)
        )
    field = sparse_field(mixture)
    local = (points - field.origin) / mixture.width
    return field.log_heights(local[None], np.zeros(1, np.int64))[0] + mixture.log_gain()[0]


def _levels_from_grid(mixture: Mixture, nodes: Nodes, masses: Host) -> Answers:
    """It leaves a member that has too much of its mass outside the grid, or at one node."""
    values, mass, _ = density_on_grid(mixture, nodes)
    found, heaviest = heights_enclosing(mixture.sample.backend, values, mass, masses)
    enough = (1 - mass <= 0.05 * (1 - masses.max()) + 1e-4) & (heaviest < HEAVIEST_NODE)
    return Answers(found, enough)
