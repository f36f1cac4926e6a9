"""Loading the back ends, and choosing one for a job."""

import importlib
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.numpy import NumpyBackend
from gpukde_kernels.progress import aside
from gpukde_kernels.settings import sharing_threads

from ._feedback import ProgressBar

NAMES = ("numpy", "cpu", "cuda")
LOAD_SECONDS = 0.5  # importing Numba and reading compiled loops from its cache
WORTH_A_COPY = 1 << 22  # values; with fewer, NumPy is done before a GPU has them

_loaded: dict[str, Backend] = {}


def load(name: str) -> Backend:
    """The back end of this name. It raises, with the remedy, if it cannot run here."""
    if name == "auto":
        return _loaded.get("cpu") or cast(Backend, _undecided)
    if name not in _loaded:
        # An import that Ctrl-C stops halfway cannot be tried again.
        module = aside(importlib.import_module, f"gpukde_kernels.{name}")
        _loaded[name] = getattr(module, f"{name.capitalize()}Backend")()
    return _loaded[name]


@contextmanager
def working(name: str, like: Any = None, progress: bool = True) -> Iterator[None]:
    """On the device of `like`, with infinities and underflow as a part of the arithmetic."""
    with (
        load(name).scope(like),
        np.errstate(all="ignore"),
        ProgressBar(progress),
        sharing_threads(),
    ):
        yield


def on_gpu(array: Any) -> bool:
    if not hasattr(array, "__dlpack_device__"):
        return hasattr(type(array), "to_cupy") or hasattr(array, "__cuda_array_interface__")
    try:
        return array.__dlpack_device__()[0] in (2, 13)  # DLPack's CUDA and CUDA-managed memory
    except BufferError:  # a JAX array in several shards, which NumPy gathers
        return False


def resolve(name: str) -> str:
    """Check a back end's name, and let the environment stand in for "auto"."""
    source = "backend"
    if name == "auto":
        source, name = "GPUKDE_BACKEND", os.environ.get("GPUKDE_BACKEND") or "auto"
    if name != "auto" and name not in NAMES:
        raise ValueError(f"{source} must be one of {('auto', *NAMES)}, not {name!r}")
    return name


def choose(name: str, device: bool, rows: int, d: int) -> str:
    """Settle where a sample's work is done. "auto" stays, for NumPy now and the CPU loops later."""
    name = resolve(name)
    if name != "auto" or ("cpu" in _loaded and not device):
        return name
    if device or ("cuda" in _loaded and rows * d > WORTH_A_COPY):
        return "cuda"
    _undecided.expect(rows * _undecided.costs.add * 4 ** min(d, 4))
    return name


class _Undecided:
    """NumPy, until the work so far and the call at hand would have repaid loading the CPU loops."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._numpy = NumpyBackend()
        self.costs = costs = self._numpy.costs

        def spread(rows: Any, lattice: Any, shape: Any, tables: Any, *_: Any) -> float:
            return rows.counts.sum() * costs.add * math.prod(table.shape[1] for table in tables)

        def gather(values: Any, lattice: Any, table: Any, points: Any) -> float:
            return points.counts.sum() * costs.add * table.shape[1] ** (values.ndim - 1)

        def direct(rows: Any, sums: Any, *_: Any) -> float:
            return (sums.last - sums.first).sum() * (costs.pair + len(rows.columns))

        def count(rows: Any, edges: Any) -> float:
            return rows.counts.sum() * costs.row * 2 * len(edges)

        for forecast in (spread, gather, direct, count):
            setattr(self, forecast.__name__, self._metered(forecast.__name__, forecast))
        for name in ("summarize", "filter", "box"):
            setattr(self, name, self._metered(name, lambda *_: 0.0))

    def __getattr__(self, name: str) -> Any:
        return getattr(_loaded.get("cpu", self._numpy), name)

    def expect(self, nanoseconds: float) -> None:
        if self.seconds + nanoseconds / 1e9 > LOAD_SECONDS:
            load("cpu")

    def _metered(self, name: str, forecast: Callable[..., float]) -> Callable[..., Any]:
        def primitive(*args: Any) -> Any:
            self.expect(forecast(*args))
            start = time.perf_counter()
            result = self.__getattr__(name)(*args)
            self.seconds += time.perf_counter() - start
            return result

        return primitive


_undecided = _Undecided()
