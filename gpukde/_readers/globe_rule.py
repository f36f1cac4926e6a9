"""The default bandwidth on a sphere: the fixed rule's, widened while that predicts rows better.

Places on a map come in clusters of many sizes. The fixed rule follows the tightest of them, and
would break the others into single points.
"""

import math
import operator

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Chunk, Host, Rows

from .._inputs.options import Options
from .._inputs.sample import Sample
from .._lattice.sparse import cell_keys
from .._model.sphere import Sphere
from .globe import SphereDensity

SCORED = 2048  # rows; few enough for each score to take some milliseconds
WIDTH_RATIO = 2**0.25
STRAY = 0.01  # the share of an even density that is mixed in, so that no lone row decides


def widened(sphere: Sphere, sample: Sample, bandwidth: Host) -> Host:
    result = bandwidth.copy()
    for member in in_steps(np.flatnonzero(~np.isnan(bandwidth[:, 0])).tolist()):
        places, share = _distinct_places(sample.take(np.array([member])))
        if places.counts[0] > 2:
            growth = share ** (-1 / 6)  # of the best bandwidth, for so many fewer rows
            result[member] = _likeliest(sphere, places, growth * bandwidth[member, 0]) / growth
    return result


def _distinct_places(sample: Sample) -> tuple[Sample, float]:
    """A share of the places, chosen by a hash so that the rows' order cannot matter; each once."""
    share = min(1.0, SCORED / float(sample.effective_size()[0]))

    def chosen(chunk: Chunk) -> Chunk:
        keys = cell_keys(np.zeros(1), chunk.columns, sample.xp)
        return chunk.keep(keys.astype(np.float64) <= share * 2.0**64)

    parts = sample.reduce(lambda piece: [piece.transform(chosen).on_host()], operator.add)
    x, weights = map(np.concatenate, zip(*parts, strict=True))
    x, place = np.unique(x, axis=0, return_inverse=True)
    rows = Rows.of_counts(x.T, [len(x)], np.bincount(place.ravel(), weights, len(x)))
    return Sample(rows, "auto" if sample.backend_name == "cuda" else sample.backend_name), share


def _likeliest(sphere: Sphere, places: Sample, least: float) -> float:
    stray = math.log(STRAY / (4 * np.pi * sphere.radius**2))

    def score(width: float) -> float:
        estimate = SphereDensity(places, Options(), np.full((1, 2), width), sphere)
        return float(np.logaddexp(estimate.logs_at_samples(True), stray) @ places.rows.weights)

    width, best = least, score(least)
    while width * WIDTH_RATIO < sphere.radius / 2 and (wider := score(width * WIDTH_RATIO)) >= best:
        width, best = width * WIDTH_RATIO, wider
    return width
