"""scikit-learn's checks of the input, as all the estimators apply them."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gpukde_kernels.rows import Host

from .._inputs.arrays import in_column_order


def checked_points(estimator: Any, X: Any) -> Host:
    check_is_fitted(estimator)
    return validate_data(estimator, X, dtype=np.float64, reset=False)


def checked_samples(estimator: Any, X: Any) -> Host:
    """One row is enough only where no rule has to choose the bandwidth."""
    least = 2 if isinstance(estimator.bandwidth, str) else 1
    return validate_data(estimator, X, dtype=np.float64, ensure_min_samples=least)


def checked_weights(weights: Any) -> Host | None:
    """Their length and signs are checked with the samples."""
    if weights is None:
        return None
    return check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")


def checked_options(estimator: Any) -> dict[str, Any]:
    """The parameters, with labelled ones in the order of the fitted columns."""
    names = getattr(estimator, "feature_names_in_", None)
    return {key: in_column_order(value, names) for key, value in estimator.get_params().items()}
