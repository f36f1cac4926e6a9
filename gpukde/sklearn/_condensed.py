"""Hart's condensed nearest neighbour rule.

Rows are visited in turn, and one joins the subset if the subset so far would mislabel it. Each row
remembers its distance to the nearest member of its own class and of another, so a visit searches
only the members that have joined since the last.
"""

import math
from typing import Any, Self

import numpy as np

from gpukde_kernels.rows import Host

from .._neighbors.sites import fingerprints
from .._neighbors.windows import TIE
from ._neighbors_classifier import Voters
from ._votes import Labelled, VotingClassifier

# A block's rows share one search. Each search builds a tree of the members, so more blocks cost
# more building, and fewer more cutting up. These were the quickest tried on 3e5 rows in 2-D.
LEAST_BLOCK, MOST_BLOCKS = 1024, 12
# A row that joins is compared with all the later ones of its block, so a busy block is cut up.
MOST_COMPARED, MOST_PARTS = LEAST_BLOCK, MOST_BLOCKS


class CondensedNearestNeighbors(VotingClassifier):
    """1-NN on a subset that labels every training row correctly, but equal rows that disagree.

    The subset is Hart's, for an order of visits that depends on the rows' values alone.

    Parameters
    ----------
    backend : str
        As for `gpukde.KDE`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    sample_indices_ : array of int
        The training rows that were kept, ascending.

    Examples
    --------
    >>> from gpukde.sklearn import CondensedNearestNeighbors
    >>> model = CondensedNearestNeighbors().fit([[0], [1], [2], [8], [9]], list("aaabb"))
    >>> print(len(model.sample_indices_), model.predict([[1.5], [7.0]]))
    2 ['a' 'b']
    """

    def __init__(self, *, backend: str = "auto") -> None:
        self.backend = backend

    def fit(self, X: Any, y: Any) -> Self:
        """Visit the rows again and again, until none joins the subset."""
        rows, classes = self._read(X, y, None), len(self.classes_)
        backend = rows.backend
        order = backend.xp.argsort(fingerprints([*rows.columns, rows.codes]))
        with self._working():
            kept = _condense(rows.take(order), classes)
        self.sample_indices_ = np.sort(backend.to_host(order)[kept])
        self._voters = Voters(rows.take(backend.asarray(self.sample_indices_)), classes)
        if self._unmasked is not None:
            self.sample_indices_ = np.flatnonzero(self._unmasked)[self.sample_indices_]
        return self

    def _votes(self, X: Host) -> Host:
        return self._voters.votes(X, 1)


def _condense(rows: Labelled, classes: int) -> Host:
    size = len(rows.codes)
    blocks = _blocks(size, MOST_BLOCKS)
    gaps = np.full((2, size), np.inf)  # to the nearest member of the row's class, and of another
    kept, count, seen = np.empty(size, np.int64), 0, [-1] * len(blocks)
    while min(seen) < count:
        for number, block in enumerate(blocks):
            joined = _meet_and_visit(rows, classes, gaps, block, kept[max(seen[number], 0) : count])
            # The block's earlier rows have not yet met those that joined after them.
            seen[number] = count
            kept[count : count + len(joined)] = joined
            count += len(joined)
    return kept[:count]


def _blocks(size: int, most: int, start: int = 0) -> list[slice]:
    step, stop = max(LEAST_BLOCK, size // most), start + size
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def _meet_and_visit(rows: Labelled, classes: int, gaps: Host, block: slice, news: Host) -> Host:
    """The rows of a block that join, once it has met the members that are new to it."""
    backend, own = rows.backend, rows.take(block)
    if len(news):
        members = Voters(rows.take(backend.asarray(news)), classes)
        np.minimum(gaps[:, block], _gaps(members, own), out=gaps[:, block])
    if _wrong(*gaps[:, block]).sum() <= MOST_COMPARED:
        x, codes = backend.to_host(backend.xp.stack(own.columns)), backend.to_host(own.codes)
        return block.start + np.array(_visit(x, codes, gaps[:, block]), np.int64)
    joined = np.empty(0, np.int64)
    for part in _blocks(len(own.codes), MOST_PARTS, block.start):
        joined = np.r_[joined, _meet_and_visit(rows, classes, gaps, part, joined)]
    return joined


def _gaps(members: Voters, rows: Labelled) -> Host:
    """Infinite for the kind of member that is not among the nearest."""
    xp = rows.backend.xp
    gaps = xp.empty((2, len(rows.codes)))
    for window in members.neighbors.windows(rows.columns, 1):
        # NumPy reduces a short last axis slowly, so the neighbours come first.
        distance, site = window.distance.T.copy(), window.site.T.copy()
        own = members.codes[site] == rows.codes[window.place]
        for kind, chosen in enumerate((own, ~own)):
            gaps[kind][window.place] = xp.where(chosen, distance, np.inf).min(axis=0)
    return rows.backend.to_host(gaps)


def _visit(x: Host, codes: Host, gaps: Host) -> list[int]:
    """The rows of one block that join. A tie with another class counts as a wrong label."""
    joined: list[int] = []
    unit = math.ldexp(0.5, math.frexp(abs(x).max())[1])  # squares neither overflow nor vanish
    x, wrong = x / unit, _wrong(*gaps)
    limits = np.square(gaps.min(axis=0) / unit * (1 + 4 * TIE))  # farther members change nothing
    while wrong[row := int(wrong.argmax())]:
        joined.append(row)
        offsets = x[:, row:] - x[:, row, None]
        squares = np.einsum("ij,ij->j", offsets, offsets)
        for later in (squares <= limits[row:]).nonzero()[0].tolist():  # seldom more than a few
            other, square = row + later, squares[later]
            kind = int(codes[other] != codes[row])
            gaps[kind, other] = min(gaps[kind, other], unit * math.sqrt(square))
            limits[other] = min(limits[other], square * (1 + 8 * TIE))
            wrong[other] = _wrong(gaps[0, other], gaps[1, other])
    return joined


def _wrong(own: Host, other: Host) -> Host:
    return (own > 0) & (other <= own * (1 + 2 * TIE))
