"""Many rows with a label each, as members: every pass sorts a piece of them at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host, Rows

from . import pieces
from .groups import DENSE_RANGE, Census, encode, places_among, sort_by_code
from .sample import Sample

# Smaller groups are copied, once. Their lattices, and the bins for their quantiles, are about as
# large as their rows, so that the passes over all the rows would be as many as the pieces.
GROUPS_PER_PIECE = 64


def grouped_in_pieces(
    rows: Rows, groups: Any, backend: str, nan_policy: str
) -> tuple[Sample, Host]:
    """The sample, and the labels of its members. All the arrays are on the host."""
    total, size = len(rows.columns[0]), pieces.PIECE_VALUES // 16
    if len(groups) != total:
        raise ValueError(f"groups has {len(groups)} labels for {total} rows")
    parts = [slice(start, start + size) for start in range(0, total, size)]
    if (span := _span_of_integers(groups)) is not None:
        keys, low = np.asarray(groups), span.start
    else:
        keys, named = _encoded(getattr(groups, "iloc", groups), rows.weights, parts, nan_policy)
        low = -1
    counts = np.zeros(len(named) + 1 if span is None else len(span), np.int64)
    for some in in_steps(parts):
        counts += np.bincount(_offsets(keys[some], low), minlength=len(counts))
    counts[0] *= span is not None  # rows without a label
    present = np.flatnonzero(counts)
    labels = named if span is None else (present + low).astype(keys.dtype)

    table = np.where(counts > 0, (counts > 0).cumsum() - 1, -1)
    source = Sample(rows._replace(columns=(*rows.columns, keys)), backend)
    step = partial(_sorted, low, None if counts.all() else table, len(labels))
    if total * GROUPS_PER_PIECE < len(labels) * pieces.PIECE_VALUES:
        return Sample(next(step(source)).rows, backend, nan_policy), labels
    steps, like = (partial(pieces.cut, 1), step), rows.each_array(lambda array: array[:0])
    in_place = pieces.InMemory(source, None)
    return pieces.PiecedSample(in_place, steps, like, backend, counts[present], nan_policy), labels


def _span_of_integers(groups: Any) -> range | None:
    """Their range, if the labels are integers that can be read in place as codes."""
    kind = getattr(groups, "dtype", None)
    if not (isinstance(kind, np.dtype) and kind.kind in "iu") or np.ma.isMaskedArray(groups):
        return None
    low, high = int(np.asarray(groups).min()), int(np.asarray(groups).max())
    dense = groups.ndim == 1 and high - low < DENSE_RANGE and high < 1 << 63
    return range(low, high + 1) if dense else None


def _encoded(
    groups: Any, weights: Array | None, parts: list[slice], nan_policy: str
) -> tuple[Host, Host]:
    """As `encode`, but in the narrowest type, and with the labels last."""
    codes, seen, census = np.empty(len(groups), np.int8), [], None
    for some in in_steps(parts):
        distinct, own = encode(groups[some])
        found = Census.of(groups[some], distinct, own, None if weights is None else weights[some])
        census = found if census is None else census.merge(found)
        codes = codes.astype(np.min_scalar_type(-len(census.labels) - 1), copy=False)
        codes[some] = own
        seen.append(distinct)
    assert census is not None
    labels = census.checked(nan_policy)
    for some, distinct in zip(parts, seen, strict=True):
        if not np.array_equal(distinct, labels):
            codes[some] = np.r_[places_among(labels, distinct), -1][codes[some]]
    return codes, labels


def _offsets(keys: Array, low: int) -> Array:
    return np.subtract(keys, low, dtype=np.int64) if low else keys.astype(np.int64, copy=False)


def _sorted(low: int, table: Host | None, members: int, piece: Sample) -> Iterator[Sample]:
    """The piece's last column holds its keys."""
    *columns, keys = piece.rows.columns
    codes = _offsets(keys, low) if table is None else table[_offsets(keys, low)]
    rows = piece.rows._replace(columns=tuple(columns))
    yield Sample(sort_by_code(rows, codes, members, piece.backend_name), piece.backend_name)
