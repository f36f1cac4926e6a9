"""Exact sums."""

import numpy as np

from ..interface import Sums
from ..progress import report
from ..rows import Host, Rows
from .shares import horner

PAIRS = 1 << 15  # terms held at once


@np.errstate(all="ignore")
def direct(
    rows: Rows,
    sums: Sums,
    width: Host,
    profile: Host | None = None,
    pull: bool = False,
    noise: float = 0.0,
) -> tuple[Host, Host | None]:
    logs = np.full(len(sums.points), -np.inf)
    pulls = np.zeros(sums.points.shape) if pull else None
    lengths = sums.last - sums.first
    order = np.argsort(-lengths, kind="stable")  # so that a block's sums are about equally long
    order = order[: np.count_nonzero(lengths > 0)]
    start, done, total = 0, 0, lengths.sum()
    while start < len(order):
        longest = int(lengths[order[start]])
        span = min(longest, PAIRS // min(8, len(order) - start))
        some = order[start : start + PAIRS // span]
        first = sums.first[some, None]
        if (first == first[0]).all():
            first = first[:1]
        for offset in range(0, longest, span):
            index = first + np.arange(offset, min(offset + span, longest))
            terms, distances = _log_terms(rows, sums, some, index, width, profile, pull)
            top = np.maximum(terms.max(axis=1), np.finfo(float).min)
            terms = np.exp(np.maximum(terms - top[:, None], -700)) * (terms > -np.inf)
            before = logs[some]
            logs[some] = after = np.logaddexp(before, top + np.log(terms.sum(axis=1)))
            if pulls is not None:
                old, new = (np.where(after > -np.inf, np.exp(a - after), 0) for a in (before, top))
                added = [(terms * t).sum(axis=1, where=terms > 0) for t in distances]
                pulls[some] = pulls[some] * old[:, None] + np.transpose(added) * new[:, None]
            done += terms.size
            report(done, total)
        start += len(some)
    return logs, pulls


def _log_terms(
    rows: Rows, sums: Sums, some: Host, index: Host, width: Host, profile: Host | None, pull: bool
) -> tuple[Host, list[Host]]:
    counted = index < sums.last[some, None]
    if sums.skip is not None:
        counted &= index != sums.skip[some, None]
    index = np.minimum(index, len(rows.columns[0]) - 1)
    terms = np.zeros(counted.shape)
    distances = []
    for axis, column in enumerate(rows.columns):
        x = column[index].astype(np.float64, copy=False)
        u, scale = sums.points[some, axis, None], width[sums.member[some], axis, None]
        t = x - u
        t *= 1 / scale
        if pull:
            distances.append(t)
        if profile is not None:
            counted &= (u - scale < x) & (x <= u + scale)
            terms += np.log(horner(profile, np.abs(t)))
        elif sums.slack is not None:
            terms += np.square(np.maximum(np.abs(t) - sums.slack[some, None], 0))
        else:
            terms += t * t
    if profile is None:
        terms *= -0.5
    if rows.weights is not None:
        terms += np.log(rows.weights[index], dtype=np.float64)
    # Bad rows and negative polynomials have left NaN.
    return np.where(counted & (terms > -np.inf), terms, -np.inf), distances
