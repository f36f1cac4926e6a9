"""Exact sums over rows with too many images to list, as a product over the axes."""

import numpy as np

from gpukde_kernels.interface import Sums
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array

from ..._inputs.sample import Sample
from ..._model.mixture import Mixture


def with_every_image(mixture: Mixture, piece: Sample, sums: Sums) -> tuple[Array, Array]:
    """As the primitive `direct` with `pull`, over the rows of one piece of the mixture's sample."""
    backend, xp, images = piece.backend, piece.xp, mixture.images
    assert images is not None
    logs, pulls = xp.full(len(sums.points), -np.inf), xp.zeros(sums.points.shape)
    for member in in_steps(np.unique(backend.to_host(sums.member)).tolist()):
        own, places = images.take([member]), xp.flatnonzero(backend.asarray(sums.member == member))
        width, first = backend.asarray(mixture.width[member]), int(piece.rows.first[member])
        for chunk in piece.rows.take([member]).chunks(backend, backend.costs.chunk):
            index = xp.arange(first, first := first + len(chunk.columns[0]))
            if chunk.weights is not None:
                index, chunk = index[chunk.weights > 0], chunk.keep(chunk.weights > 0)
            together = max(1, backend.costs.chunk // max(len(index), 1))
            for start in in_steps(range(0, len(places) if len(index) else 0, together)):
                some = places[start : start + together]
                terms, steps = own.log_terms(
                    backend, mixture.kernel, width, chunk, sums.points[some]
                )
                if sums.skip is not None:
                    terms[sums.skip[some, None] == index] = -np.inf
                top = xp.maximum(xp.maximum(terms.max(axis=1), logs[some]), -1e300)
                before, terms = xp.exp(logs[some] - top), xp.exp(terms - top[:, None])
                total = before + terms.sum(axis=1)
                for axis, step in enumerate(steps):
                    pulled = before * pulls[some, axis] + (terms * step).sum(axis=1)
                    pulls[some, axis] = pulled / xp.maximum(total, 1e-300)
                logs[some] = top + xp.log(total)
    return logs, pulls
