"""`python -m gpukde`: which back ends work here, and why the others do not."""

import platform
import sys
from importlib import metadata

import numpy as np

import gpukde

from . import _backends

PACKAGES = ("gpukde", "numpy", "numba", "scipy", "numba-cuda", "cupy-cuda12x", "cupy-cuda13x")
TOL = 1e-3
BANDWIDTH = 0.2
ROWS = 20_000  # enough to reach each back end's tuned loops


def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        found += [f"{package} {d.version}" for d in metadata.distributions(name=package)][:1]
    return ", ".join(found)


def error_of(backend: str, d: int) -> float:
    """The largest error of a binned grid, as a share of the peak of the exact sum."""
    x = np.random.default_rng(0).normal(size=(ROWS, d))
    grid = gpukde.density(
        x, 33, (-4, 4), bandwidth=BANDWIDTH, tol=TOL, method="binned", backend=backend
    )
    gaps = [
        (axis[:, None] - column) / BANDWIDTH for axis, column in zip(grid.axes, x.T, strict=True)
    ]
    terms = [np.exp(-(gap**2) / 2) / (BANDWIDTH * np.sqrt(2 * np.pi)) for gap in gaps]
    exact = terms[0].mean(axis=1) if d == 1 else terms[0] @ terms[1].T / ROWS
    return float(abs(grid.values - exact).max() / exact.max())


def check(backend: str) -> tuple[str, str]:
    """A verdict and its reason."""
    try:
        _backends.load(backend)
    except (ImportError, RuntimeError) as error:
        return "unavailable", str(error)
    try:
        worst = np.max([error_of(backend, d) for d in (1, 2)])
    except Exception as error:  # whatever it is, the other back ends still get their turn
        return "FAILED", f"{type(error).__name__}: {error}"
    reason = f"off the exact sum by {worst:.1e} of the peak; {TOL:.0e} is allowed"
    return "ok" if worst <= TOL else "FAILED", reason


def main() -> int:
    """Print the report. The status is 1 if a back end loads and then fails its check."""
    print(versions())
    verdicts = []
    for backend in _backends.NAMES:
        verdict, reason = check(backend)
        print(f"{backend:<6} {verdict:<12} {reason}", flush=True)
        verdicts.append(verdict)
    return int("FAILED" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
