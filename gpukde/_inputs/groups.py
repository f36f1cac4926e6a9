"""From one label per row to members."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from .._backends import load, on_gpu
from .arrays import beside
from .holders import arrow_backed, frame_columns, is_arrow_column, is_cudf, off_gpu, plain

DENSE_RANGE = 1 << 20  # integer labels this close together are counted, not sorted


def encode(labels: Any, what: str = "groups") -> tuple[Host, Array]:
    """The distinct labels in order, and each row's place among them: -1 if it has none.

    Ordered categories keep their order, and other labels are sorted. Several columns give tuples.
    """
    if (columns := label_columns(labels, what)) is not None:
        return _encode_together(columns, what)
    order = declared_order(labels)
    # pandas would take the unused words of an Arrow dictionary for labels, and lose its order.
    distinct, codes = _factorize(plain(arrow_backed(labels), what), what)
    try:
        kept = in_label_order(distinct, order)
    except TypeError as error:
        raise TypeError(f"the labels in {what} must be of one type that sorts: {error}") from None
    if len(kept) < len(distinct) or (np.diff(kept) < 0).any():
        places = np.full(len(distinct) + 1, -1)
        places[kept] = np.arange(len(kept))
        codes = beside(places, codes)[codes]
    return distinct[kept], codes


def label_columns(labels: Any, what: str = "groups") -> Sequence[Any] | None:
    """The columns of a frame or of a list of columns; None for a single column."""
    if (frame := frame_columns(labels, what)) is not None:
        return frame[1]
    if not (isinstance(labels, list | tuple) and labels):
        return None
    several = all(
        hasattr(one, "__len__")
        and getattr(one, "ndim", 1)
        and not isinstance(one, str | bytes | tuple)
        for one in labels
    )
    return labels if several else None


def _encode_together(columns: Sequence[Any], what: str) -> tuple[Host, Array]:
    """The combinations that occur. A row that lacks one of its labels has none."""
    if len(lengths := {len(column) for column in columns}) != 1:
        raise ValueError(f"{what} needs columns of one length, not of {sorted(lengths)}")
    combinations: list[tuple[Any, ...]] = [()]
    codes = None
    for column in columns:
        distinct, own = encode(column, what)
        if codes is not None:
            own = beside(own, codes)
            own = np.where(
                (codes < 0) | (own < 0), -1, codes.astype(np.int64) * len(distinct) + own
            )
        pairs, codes = _factorize(own, what)
        if len(pairs) and pairs[0] < 0:
            pairs, codes = pairs[1:], codes - 1
        names = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
        places = (divmod(pair, len(names)) for pair in pairs.tolist())
        combinations = [(*combinations[before], names[last]) for before, last in places]
    return np.fromiter(combinations, object, len(combinations)), codes


def declared_order(labels: Any) -> list[Any] | None:
    """All the categories, if they are ordered."""
    labels = arrow_backed(labels)
    dtype = getattr(labels, "dtype", None)
    if is_arrow_column(labels) and getattr(labels.type, "ordered", False):
        whole = labels.combine_chunks() if hasattr(labels, "chunks") else labels
        return np.asarray(whole.dictionary).tolist()
    if type(dtype).__name__ == "Enum" or getattr(dtype, "ordered", False):  # Polars, or pandas
        return np.asarray(off_gpu(labels.dtype.categories)).tolist()
    return None


def is_missing(labels: Host) -> Host:
    if labels.dtype.kind != "O":
        return ~(labels == labels)
    return np.array([type(v).__name__ in ("NoneType", "NAType") or v != v for v in labels], bool)


def in_label_order(distinct: Host, declared: list[Any] | None) -> Host:
    """The places of the labels that are not missing, from the first label to the last."""
    places = np.flatnonzero(~is_missing(distinct))
    keys = distinct[places]
    if declared is not None:
        ranks = {label: rank for rank, label in enumerate(declared)}
        keys = np.array([ranks[label] for label in keys.tolist()])
    return places[np.argsort(keys, kind="stable")]


def _factorize(labels: Any, what: str) -> tuple[Host, Array]:
    """Distinct labels in any order, which may include missing ones, and each row's code or -1."""
    # The frame libraries hash text fast, and keep integers whole beside missing values.
    if is_arrow_column(labels):
        whole = labels.combine_chunks() if hasattr(labels, "chunks") else labels
        encoded = whole.dictionary_encode()
        return np.asarray(encoded.dictionary), np.asarray(encoded.indices.fill_null(-1))
    if is_cudf(labels):
        codes, distinct = labels.factorize()
        return np.asarray(distinct.to_pandas()), load("cuda").asarray(codes)
    if hasattr(labels, "factorize") and not (
        isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iu"
    ):
        codes, distinct = labels.factorize()
        return np.asarray(distinct), codes
    if hasattr(labels, "null_count") and (labels.null_count() or not labels.dtype.is_integer()):
        distinct = labels.drop_nulls().unique()
        codes = labels.replace_strict(distinct, range(len(distinct)), default=-1).to_numpy()
        return np.asarray(distinct), codes
    array = load("cuda").asarray(labels) if on_gpu(labels) else host_labels(labels)
    if array.ndim != 1:
        raise ValueError(f"{what} must hold one label per row, as a column or a 1-D array")
    if isinstance(array, np.ndarray):
        return _encode_array(array)
    distinct, codes = load("cuda").xp.unique(array, return_inverse=True)
    return load("cuda").to_host(distinct), codes


def host_labels(labels: Any) -> Host:
    """Mixed types stay objects: NumPy would make the text "nan" of a NaN among words."""
    labels = labels.tolist() if np.ma.isMaskedArray(labels) else labels  # None where masked
    mixed = isinstance(labels, list | tuple) and len(set(map(type, labels))) > 1
    return np.asarray(labels, object if mixed else None)


def _encode_array(labels: Host) -> tuple[Host, Host]:
    if labels.dtype.kind == "O":
        places: dict[Any, int] = {}
        codes = np.fromiter((places.setdefault(label, len(places)) for label in labels), np.intp)
        return np.fromiter(places, object), codes
    if labels.dtype.kind in "iu" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < DENSE_RANGE and high < 1 << 63:
            offsets = np.subtract(labels, low, dtype=np.int64) if low else labels
            present = np.zeros(high - low + 1, bool)
            present[offsets] = True
            distinct = (np.flatnonzero(present) + low).astype(labels.dtype)
            return distinct, offsets if present.all() else (present.cumsum() - 1)[offsets]
    distinct = np.unique(labels)
    return distinct, distinct.searchsorted(labels)


def check_labelled(labels: int, missing: int, nan_policy: str) -> None:
    if not labels:
        raise ValueError("groups has no label at all")
    if missing and nan_policy == "raise":
        raise ValueError(
            f"groups has no label for {missing:,} row{'s' * (missing > 1)}; "
            "pass nan_policy='omit' to drop them"
        )


def sort_by_code(rows: Rows, codes: Array, members: int, backend: str) -> Rows:
    """A copy with a member per code, and no row of code -1."""
    if len(codes) != len(rows.columns[0]):
        raise ValueError(f"groups has {len(codes)} labels for {len(rows.columns[0])} rows")
    engine = load(backend if isinstance(rows.columns[0], np.ndarray) else "cuda")
    return engine.arrange(rows, beside(codes, rows.columns[0]), members)


class Census(NamedTuple):
    """The labels of some of the rows, for rows that come in parts."""

    labels: Host
    order: list[Any] | None  # of the categories, if they have one
    unlabelled: int  # among the rows that count

    @classmethod
    def of(cls, groups: Any, distinct: Host, codes: Array, weights: Array | None) -> "Census":
        unlabelled = codes < 0 if weights is None else (beside(codes, weights) < 0) & (weights != 0)
        return cls(distinct, declared_order(groups), int(unlabelled.sum()))

    def merge(self, other: "Census") -> "Census":
        both = [labels for labels in (self.labels, other.labels) if len(labels)]
        labels = np.unique(np.concatenate(both)) if both else self.labels
        order = [*dict.fromkeys([*(self.order or ()), *(other.order or ())])]
        return Census(labels, order or None, self.unlabelled + other.unlabelled)

    def checked(self, nan_policy: str) -> Host:
        """The labels of all the rows, in order."""
        check_labelled(len(self.labels), self.unlabelled, nan_policy)
        return self.labels[in_label_order(self.labels, self.order)]


def places_among(labels: Host, some: Host) -> Host:
    ranks = np.argsort(labels)
    return ranks[labels[ranks].searchsorted(some)] if len(some) else ranks[:0]


def sort_by_label(rows: Rows, distinct: Host, codes: Array, labels: Host, backend: str) -> Rows:
    """A copy of a part of the rows, with a member for each of the `labels` of the whole."""
    if not np.array_equal(distinct, labels):
        codes = beside(np.r_[places_among(labels, distinct), -1], codes)[codes]
    return sort_by_code(rows, codes, len(labels), backend)
