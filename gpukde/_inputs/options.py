"""The options that every call shares, checked once."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from gpukde_kernels.rows import Host

from .arrays import numbers, on_host

_CHOICES = {
    "kernel": ("gaussian", "uniform", "triangular", "epanechnikov", "biweight"),
    "method": ("auto", "binned", "exact", "box"),
    "binning": ("auto", "nearest", "linear"),
}
_NOT_WITH_A_SUPPORT = ("isj", "lscv")
_REAL = float, Real  # the usual type first, as asking the abstract one is slow


@dataclass(slots=True, kw_only=True)
class Options:
    """See `KDE` for what each one means."""

    weights: Any = None
    counts: Any = None
    bandwidth: Any = "auto"
    covariance: Any = None
    adjust: float = 1.0
    kernel: str = "gaussian"
    bounds: Any = None
    period: Any = None
    sphere: float | None = None
    groups: Any = None
    tol: float = 1e-3
    method: str = "auto"
    binning: str = "auto"
    backend: str = "auto"
    nan_policy: str = "raise"
    progress: bool = True

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "Options":
        """From a public call's `locals()`. Each call spells its options out, for editors to see."""
        return cls(**{name: arguments[name] for name in cls.__annotations__ if name in arguments})

    def without_rows(self) -> "Options":
        """With no hold on the caller's arrays that have an entry per row."""
        if self.weights is None and self.counts is None and self.groups is None:
            return self
        return replace(self, weights=None, counts=None, groups=None)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        if not (isinstance(self.tol, _REAL) and 1e-10 <= self.tol <= 1e-1):
            raise ValueError(f"tol must be a number from 1e-10 to 0.1, not {self.tol!r}")
        if not (isinstance(self.adjust, _REAL) and 0 < self.adjust < np.inf):
            raise ValueError(f"adjust must be a positive number, not {self.adjust!r}")
        self.tol = float(self.tol)
        support = "bounds" if self.bounds is not None else self.period is not None and "period"
        if self.covariance is not None:
            if support:
                refuse("covariance", support)
            if self.kernel != "gaussian":
                refuse("covariance", f"kernel={self.kernel!r}")
            if not (isinstance(self.bandwidth, str) and self.bandwidth == "auto"):
                refuse("covariance", "bandwidth")
        if support and isinstance(self.bandwidth, str) and self.bandwidth in _NOT_WITH_A_SUPPORT:
            refuse(f"bandwidth={self.bandwidth!r}", support)
        if self.sphere is not None:
            self._check_sphere(support)
        if self.classic:
            if self.kernel != "gaussian":
                refuse(self.classic, f"kernel={self.kernel!r}")
            if self.covariance is not None:
                refuse(self.classic, "covariance")
            if self.method == "exact":
                refuse(self.classic, "method='exact'")

    def _check_sphere(self, support: str | bool) -> None:
        if isinstance(self.sphere, bool) or not (
            isinstance(self.sphere, Real) and 0 < self.sphere < np.inf
        ):
            raise ValueError(f"sphere must be a radius, such as 6371 for km, not {self.sphere!r}")
        kernel = self.kernel != "gaussian" and f"kernel={self.kernel!r}"
        if (
            other := support
            or kernel
            or self.classic
            or (self.covariance is not None and "covariance")
        ):
            refuse("sphere", str(other))

    @property
    def adaptive(self) -> bool:
        """Whether "auto" means the adaptive estimate, and not the fixed rule."""
        auto = isinstance(self.bandwidth, str) and self.bandwidth == "auto"
        plain = self.covariance is not None or self.sphere is not None or self.classic
        return auto and self.kernel == "gaussian" and not plain

    @property
    def classic(self) -> str:
        """The option that asks for a classic estimator, if any does."""
        if self.method == "box":
            return "method='box'"
        return "" if self.binning == "auto" else f"binning={self.binning!r}"


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def refuse(one: str, other: str) -> NoReturn:
    raise ValueError(f"{one} cannot be combined with {other}")


def small_array(value: Any, name: str) -> Host:
    """An option's numbers on the host, as float64. None becomes NaN."""
    return on_host(numbers(value, name)).astype(np.float64)


def per_axis(value: Any, name: str, d: int) -> Host:
    """One number or one per axis, as `(d,)`."""
    array = small_array(value, name)
    if array.shape not in ((), (d,)):
        raise ValueError(f"{name} must be a number or {d} of them, one per axis, not {value!r}")
    return array + np.zeros(d)


def intervals(value: Any, name: str, d: int) -> tuple[Host, Host]:
    """`(lo, hi)` or one such pair per axis, as two `(d,)`. None becomes NaN."""
    if isinstance(value, list | tuple) and (
        any(not isinstance(pair, float | int) and np.ndim(pair) for pair in value)
        or (len(value) == d and all(v is None for v in value))
    ):
        value = [(None, None) if pair is None else pair for pair in value]
    array = small_array(value, name)
    if array.shape not in ((2,), (d, 2)):
        raise ValueError(f"{name} must be (lo, hi) or {d} such pairs, one per axis, not {value!r}")
    low, high = (array + np.zeros((d, 2))).T
    if (low >= high).any():
        raise ValueError(f"{name} must have lo < hi on every axis, not {value!r}")
    return low, high
