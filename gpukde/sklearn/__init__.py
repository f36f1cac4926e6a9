"""Estimators for scikit-learn's pipelines and searches."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("gpukde.sklearn needs scikit-learn: pip install 'gpukde[sklearn]'")

from ._condensed import CondensedNearestNeighbors
from ._kernel_classifier import KernelClassifier
from ._kernel_density import KernelDensity
from ._kernel_regressor import KernelRegressor
from ._mode_clustering import ModeClustering
from ._neighbors_classifier import KNeighborsClassifier

__all__ = [
    "CondensedNearestNeighbors",
    "KNeighborsClassifier",
    "KernelClassifier",
    "KernelDensity",
    "KernelRegressor",
    "ModeClustering",
]
