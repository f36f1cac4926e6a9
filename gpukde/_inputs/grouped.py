"""Many rows with a label each, as members: every pass sorts a stretch of them at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host, Rows

from . import pieces
from .groups import Census, encode, places_among, sort_by_label
from .sample import Sample


class _Stretch(NamedTuple):
    rows: slice
    distinct: Host  # its labels
    codes: Host | None  # None for integer labels, which are soon encoded again


def grouped_in_pieces(
    rows: Rows, groups: Any, backend: str, nan_policy: str
) -> tuple[Sample, Host]:
    """The sample, and the labels of its members. All the arrays are on the host."""
    size, total = pieces.PIECE_VALUES // (len(rows.columns) + 1), len(rows.columns[0])
    if len(groups) != total:
        raise ValueError(f"groups has {len(groups)} labels for {total} rows")
    groups = getattr(groups, "iloc", groups)
    stretches, tallies, census = [], [], None
    for start in in_steps(range(0, total, size)):
        some = slice(start, start + size)
        distinct, codes = encode(groups[some])
        own = Census.of(groups[some], distinct, codes, _stretch(rows, some).weights)
        census = own if census is None else census.merge(own)
        tallies.append(np.bincount(codes + 1, minlength=len(distinct) + 1)[1:])
        narrow = np.min_scalar_type(-len(distinct) - 1)
        whole_numbers = distinct.dtype.kind in "iu"
        stretches.append(_Stretch(some, distinct, None if whole_numbers else codes.astype(narrow)))
    assert census is not None
    labels = census.checked(nan_policy)
    counts = np.zeros(len(labels), np.int64)
    for stretch, tally in zip(stretches, tallies, strict=True):
        counts[places_among(labels, stretch.distinct)] += tally
    step, like = partial(_sorted, stretches, groups, labels), _stretch(rows, slice(0))
    source = Sample(rows, backend)
    return pieces.PiecedSample(source, (step,), like, backend, counts, nan_policy), labels


def _stretch(rows: Rows, some: slice) -> Rows:
    rows = rows.each_array(lambda array: array[some])
    return Rows.of_counts(rows.columns, [len(rows.columns[0])], rows.weights)


def _sorted(
    stretches: list[_Stretch], groups: Any, labels: Host, block: Sample
) -> Iterator[Sample]:
    for some, distinct, codes in in_steps(stretches):
        codes = encode(groups[some])[1] if codes is None else codes
        rows = sort_by_label(
            _stretch(block.rows, some), distinct, codes, labels, block.backend_name
        )
        yield Sample(rows, block.backend_name)
