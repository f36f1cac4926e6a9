"""scikit-learn's checks of the input, as all the estimators apply them.

By themselves they would drop masks, and pair series by position.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from gpukde_kernels.rows import Host

from .._backends import on_gpu
from .._inputs.arrays import numbers, on_host, read_table
from .._inputs.groups import host_labels, is_missing
from .._inputs.holders import frame_columns, is_dask, is_dataset, is_xarray, off_gpu, plain
from .._inputs.labels import aligned, by_key, column_names, columns_last, per_column, places_of


class Paired(NamedTuple):
    """The rows that no mask hides, on the host."""

    X: Any
    y: Any
    weights: Any
    kept: Host | None  # per row of the caller's, if any is masked


def paired(X: Any, y: Any = None, weights: Any = None) -> Paired:
    X, y, weights = map(_loaded, (X, y, weights))
    y, weights = aligned(y, X, "y"), aligned(weights, X, "sample_weight")
    parts = _readable(X, "X"), _readable(y, "y"), _readable(weights, "sample_weight")
    masks = [np.ma.getmaskarray(part) for part in parts if np.ma.is_masked(part)]
    if not masks:
        return Paired(*parts, None)
    check_consistent_length(*parts)
    kept = ~np.any([mask.reshape(len(mask), -1).any(axis=1) for mask in masks], axis=0)
    if not kept.any():
        raise ValueError("every row is masked")
    X, y, weights = (None if part is None else _safe_indexing(part, kept) for part in parts)
    return Paired(X, y, weights, kept)


def _loaded(values: Any) -> Any:
    """The estimators hold all their rows, so a Dask collection is loaded, as by scikit-learn's."""
    return values.compute() if is_dask(values) else values


def _readable(values: Any, what: str) -> Any:
    """Frames stay frames, so that scikit-learn sees their names."""
    values = off_gpu(values)
    if is_dataset(values):
        return np.column_stack([on_host(column) for column in read_table(values, what).columns])
    if (frame := frame_columns(values, what)) is not None:
        if hasattr(values, "from_arrays"):  # Arrow
            return values.from_arrays([plain(one, what) for one in frame[1]], names=frame[0])
        return values
    values = plain(values, what)
    if on_gpu(values):
        return on_host(numbers(values, what))
    return values


def checked_samples(estimator: Any, X: Any, y: Any, weights: Any, **checks: Any) -> Paired:
    """For `fit`. The weights' length and signs are checked with the samples."""
    X = _loaded(X)
    names = column_names(off_gpu(X), "X")
    X, y, weights, kept = paired(X, y, weights)
    _refuse_missing_labels(y)
    checked = validate_data(estimator, X, y, dtype=np.float64, **checks)
    X, y = checked if isinstance(checked, tuple) else (checked, None)
    if weights is not None:
        weights = check_array(
            weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    estimator._columns = names
    return Paired(X, y, weights, kept)


def _refuse_missing_labels(y: Any) -> None:
    """scikit-learn makes a class "nan" of a NaN in a list of words, and fails to sort a None."""
    labels = host_labels(y)
    if labels.dtype == object and labels.ndim and (count := int(is_missing(labels.ravel()).sum())):
        raise ValueError(f"y is missing or NaN in {count:,} of its rows; drop them")


def checked_unlabelled(estimator: Any, X: Any, weights: Any) -> Paired:
    """One row is enough only where no rule has to choose the bandwidth."""
    least = 2 if isinstance(estimator.bandwidth, str) else 1
    return checked_samples(estimator, X, None, weights, ensure_min_samples=least)


def checked_points(estimator: Any, X: Any) -> Host:
    check_is_fitted(estimator)
    if np.ma.is_masked(X):
        raise ValueError("X has masked values, for which there is no prediction; drop those rows")
    wanted = estimator._columns
    X = columns_last(_loaded(X), wanted)
    names = column_names(off_gpu(X), "X")
    X = validate_data(estimator, _readable(X, "X"), dtype=np.float64, reset=False)
    # scikit-learn compares only the names of frames, and only if they are text.
    if names is None or wanted is None or names == wanted:
        return X
    return X[:, places_of(wanted, names, "X")]


def outcomes(estimator: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Host, Any]:
    """For `score`: the true `y`, the predicted, and the weights, paired as in `fit`."""
    check_is_fitted(estimator)
    X = columns_last(_loaded(X), estimator._columns)
    rows = paired(X, y, weights)
    _refuse_missing_labels(rows.y)
    if np.ma.is_masked(X):
        return rows.y, estimator.predict(rows.X), rows.weights
    predicted = estimator.predict(X)
    return rows.y, predicted if rows.kept is None else predicted[rows.kept], rows.weights


def checked_options(estimator: Any) -> dict[str, Any]:
    """The parameters, with labelled ones in the order of the fitted columns."""
    options = estimator.get_params()
    for name in options.keys() & {"bandwidth", "bounds", "period"}:
        if isinstance(option := options[name], Mapping) and not is_xarray(option):
            d = estimator.n_features_in_
            option = by_key(option, estimator._columns, d, name, optional=name != "bandwidth")
        options[name] = per_column(option, estimator._columns, name)
    return options
