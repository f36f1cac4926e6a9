"""Keeping edges, poles and point masses from setting the bandwidth of the whole sample.

No kernel is narrow enough for these, so an equation that aims at the least squared error follows
them down until the rest of the sample falls apart. Here they are taken out of each zoom's
histogram, and the equation is solved for the *rest*. That needs no further pass over the rows.

The constants were set by hand, and are checked by the last table of `bench.selector_accuracy`.
"""

from collections.abc import Callable

import numpy as np

from gpukde_kernels.rows import Host

from .equations import solve_warily, two_stage
from .marginal import Zoom, fade, heaviest, sharpest, stands_out
from .spectra import Spectra, robust_deviation

# The rows within a bandwidth of the outermost, at an edge and at a pole. A normal tail has 1 to 3.
# With 10, the last tooth of Marron and Wand's smooth comb passes for an edge 9 times in 10.
EDGE_ROWS, POLE_ROWS = 20.5, 3.5
# The mass near an end grows as a power of the distance: 2 on a linear rise, 1 at a jump, and 1/2
# at the pole of a χ² with one degree. It is measured over 2 bandwidths for an edge, 16 for a pole.
EDGE_POWER, POLE_POWER = 1.4, 0.64
CORE, SKIRT, RING = 2, 8, 32  # cells from a spike: itself, the flanks of a pole, its surroundings
MOST_SPIKES = 4  # more are the teeth of rounded data, which the equation smooths over itself
LEAST_REST = 7.5  # effective samples
FADED = 4.0  # the length of a fade, in normal reference bandwidths of the rest
WIDENED = 4.0  # at most, at a jump; the squared error there grows in proportion
NARROWEST = 1 / 32  # times the rest's bandwidth, which then has 5.7 times its least noise
ROUNDING_WIDTH = (
    1e-9  # times the rest's bandwidth: a cluster so tight is a point mass with rounding noise
)


def tempered(zooms: list[Zoom], normal: Callable[[], Host]) -> tuple[Host, Host]:
    """The sharpest solution where it belongs to a real peak, and otherwise that of the rest."""
    sharp, found = sharpest(zooms, normal)
    edges = [_edges(zoom) for zoom in zooms]
    if zooms[0].solution.resolved.all() and not edges[0][0].any():
        return sharp, found

    rest, shown, spiked, floor, peak = np.zeros((5, len(found)))
    real, sheer, steep = np.zeros((3, len(found)), bool)
    for zoom, (edge, pole) in zip(zooms, edges, strict=True):
        line, root = zoom.line, zoom.solution.bandwidth * zoom.step
        own, share, resolved = _solve_rest(zoom, edge)
        noise = (zoom.step < ROUNDING_WIDTH * rest[line]) & (shown[line] > 0.1)

        # The rest is judged at the zoom that shows clearly the most weight outside its spikes.
        better = (share > 1.27 * shown[line]) & ~noise
        rest[line[better]], shown[line[better]] = own[better], share[better]
        spiked[line[better]] = (zoom.share - share)[better]
        floor[line[better]] = (NARROWEST * own * resolved)[better]

        # A pole also ends in a cluster, but in a minor one with an edge, or little of its spike.
        tip = pole | (steep[line] & edge.any(axis=1) & (zoom.share < 0.47))
        settled = zoom.trusted & zoom.solution.resolved & ~noise
        real[line[settled]] = (~tip & (zoom.share > 0.34 * spiked[line]))[settled]
        peak[line[settled]] = np.clip(own * resolved, root, WIDENED * root)[settled]
        sheer[line[settled]] = (steep[line] | edge.any(axis=1))[settled]
        steep[line] = pole
    peak = np.maximum(peak, floor * np.where(sheer, WIDENED, 1))
    apart = np.where(rest > 0, np.minimum(rest, np.maximum(normal(), sharp)), sharp)
    return np.where(real, peak, apart), found & (real | (rest == 0))


def _edges(zoom: Zoom) -> tuple[Host, Host]:
    """`(lines, 2)`: the ends with a pole or an undeclared jump; and the lines with a pole."""
    spectra, (lines, nodes) = zoom.spectra, zoom.spectra.masses.shape
    width = np.fmax(zoom.solution.bandwidth, CORE)[:, None]
    narrow = 16 * width < spectra.sd  # otherwise any decay would pass for a pole
    reach = int(width.max()) + 2  # ordinary tails are told from their outer cells alone
    outer = spectra.masses[:, :reach].sum(axis=1) + spectra.masses[:, -reach:].sum(axis=1)
    if not ((outer * spectra.size[:, 0] > EDGE_ROWS) | narrow[:, 0] | spectra.mirrored).any():
        return np.zeros((lines, 2), bool), np.zeros(lines, bool)
    places = zoom.ends[..., None] + width[..., None] * np.array([[1, 2, 16], [-1, -2, -16]])
    places = np.minimum(np.maximum(places, 0), nodes - 1).astype(np.int64)  # to the next edge
    below = spectra.masses.cumsum(axis=1)[np.arange(lines)[:, None, None], places]
    first, two, sixteen = abs(below - np.array([[0], [1]])).transpose(2, 0, 1)
    rows, steep = first * spectra.size, first > 16**-POLE_POWER * sixteen
    edge = (rows > EDGE_ROWS) & (first > 2**-EDGE_POWER * two)
    edge = (edge | (steep & narrow & (rows > POLE_ROWS))) & ~spectra.wrapped[:, None]
    declared = spectra.mirrored[:, None] & (abs(zoom.ends - np.array([0, nodes - 1])) < width)
    pole = edge & steep & (~declared | narrow | ~zoom.solution.resolved[:, None])
    return np.where(declared, pole, edge), pole.any(axis=1)


def _solve_rest(zoom: Zoom, edge: Host) -> tuple[Host, Host, Host]:
    """Per line: the rest's bandwidth, its share of the member's weight, and whether it is resolved.

    The bandwidth is 0 where there is nothing to take out. The share is 0 where no rest is left.
    """
    spectra, solution, resolved = zoom.spectra, zoom.solution, zoom.solution.resolved.copy()
    bandwidth, share = np.zeros(len(edge)), zoom.share * ~solution.heaped
    some = np.flatnonzero(edge.any(axis=1) | ~resolved)
    period = np.where(spectra.wrapped[some], spectra.masses.shape[1] - 1, np.inf)[:, None]
    rows = spectra.masses[some] * spectra.size[some]
    rows, poles, spikes = _level_spikes(rows, period, ~resolved[some])
    left = rows.sum(axis=1)
    enough = (left > LEAST_REST) & (spikes <= MOST_SPIKES)
    share[some[(spikes > 0) & ~enough]] = 0
    going = enough & ((spikes > 0) | edge[some].any(axis=1))
    if not going.any():
        return bandwidth, share, resolved
    some, rows, poles, spikes, left, period = (
        part[going] for part in (some, rows, poles, spikes, left, period)
    )

    closed = spectra.mirrored[some], spectra.wrapped[some]
    levelled = Spectra(rows / left[:, None], left, *closed)
    spots = np.hstack([poles, np.where(edge[some], zoom.ends[some], np.inf)])
    distance = np.min([_apart(rows.shape[1], spot[:, None], period) for spot in spots.T], axis=0)
    reference = robust_deviation(levelled) * (0.75 * levelled.size) ** -0.2
    faded = fade(levelled.masses, left, (distance - CORE) / (FADED * reference))
    rest = solve_warily(Spectra(*faded, *closed))
    # The faded rest may be flat, but the edge is still there: the direct plug-in weighs both.
    log_size = np.log(levelled.size) - rest.log_repeats[:, None]
    most = np.exp(two_stage(levelled, log_size, levelled.log_finest()))[:, 0]
    least = np.where(spikes > 0, 0, solution.bandwidth[some])  # sound without a spike, if narrow
    cells = np.fmax(np.minimum(rest.bandwidth, most), least)
    bandwidth[some], resolved[some] = cells * zoom.step[some] * ~rest.heaped, rest.resolved
    share[some] = zoom.share[some] * left / spectra.size[some, 0] * ~rest.heaped
    return bandwidth, share, resolved


def _level_spikes(rows: Host, period: Host, suspect: Host) -> tuple[Host, Host, Host]:
    """Histograms with the spikes cut down to their flanks, the poles, and the number of spikes.

    Poles are the spikes with raised flanks: `(lines, k)` cells, or inf.
    """
    unseen, spikes = rows.copy(), np.zeros(len(rows), np.int64)
    poles = np.full((len(rows), MOST_SPIKES + 1), np.inf)
    for pole in poles.T:
        if not suspect.any():
            break
        peak = heaviest(unseen)
        distance = _apart(rows.shape[1], peak, period)
        skirt, ring = ((a < distance) & (distance <= b) for a, b in ((CORE, SKIRT), (SKIRT, RING)))
        flanks, usual = (np.mean(rows, axis=1, where=part) for part in (skirt, ring))
        top, rival = unseen.max(axis=1), (rows * ring).max(axis=1)
        spike = suspect = suspect & stands_out(top, usual) & (top > 2 * rival)
        cut = spike[:, None] & (distance <= CORE)
        rows = np.where(cut, np.minimum(rows, flanks[:, None]), rows)
        pole[:] = np.where(spike & (flanks > 1.5 * usual), peak[:, 0], np.inf)
        spikes += spike
        unseen[distance <= RING] = 0
    return rows, poles, spikes


def _apart(nodes: int, spot: Host, period: Host) -> Host:
    """From each node, the shorter way round. It is infinite from an infinite spot."""
    distance = abs(np.arange(nodes) - spot)
    with np.errstate(invalid="ignore"):
        return np.fmin(distance, abs(period - distance))
