"""Loading the back ends, and choosing one for a job."""

import importlib
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np

from gpukde_kernels.background import NotCompiled, without_waiting
from gpukde_kernels.interface import Backend
from gpukde_kernels.numpy import NumpyBackend
from gpukde_kernels.progress import aside
from gpukde_kernels.settings import SharingThreads

from ._feedback import ProgressBar

NAMES = ("numpy", "cpu", "cuda")
# Importing Numba and reading loops from disk takes about this long. Finding none takes half of it.
LOAD_SECONDS = 1.0
PATIENCE_SECONDS = 8.0  # twice what the slowest loop takes to compile
WORTH_A_COPY = 1 << 22  # values; with fewer, NumPy is done before a GPU has them

_loaded: dict[str, Backend] = {}


def load(name: str) -> Backend:
    """The back end of this name. It raises, with the remedy, if it cannot run here."""
    if name == "auto":
        return _loaded.get("cpu") or cast(Backend, _undecided)
    if name not in _loaded:
        _loaded[name] = _make(name)
    return _loaded[name]


def _make(name: str) -> Backend:
    # An import that Ctrl-C stops halfway cannot be tried again.
    module = aside(importlib.import_module, f"gpukde_kernels.{name}")
    return cast(Backend, getattr(module, f"{name.capitalize()}Backend")())


@contextmanager
def working(name: str, like: Any = None, progress: bool = True) -> Iterator[None]:
    """On the device of `like`, with infinities and underflow as a part of the arithmetic."""
    with (
        load(name).scope(like),
        np.errstate(all="ignore"),
        ProgressBar(progress),
        SharingThreads(),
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
    if device or ("cuda" in _loaded and _undecided.name != "cpu" and rows * d > WORTH_A_COPY):
        return "cuda"
    _undecided.begin(rows * _COSTS.add * 4 ** min(d, 4))
    return name


def expect(name: str, nanoseconds: float) -> None:
    """Announce work that is not a primitive, but would be shared by the CPU back end's threads."""
    if name == "auto":
        _undecided.seconds += nanoseconds / 1e9
        _undecided.expect(0)


class _Undecided:
    """NumPy, until the work so far and the call at hand would have repaid loading the CPU loops.

    Then it takes the loops that are on disk. Others are compiled in the background while NumPy
    stands in, unless that has lasted, or would last, far longer than compiling them here.
    """

    _NOT_LOOPS = ("asarray", "to_host", "scope", "each", "neighbors")

    def __init__(self) -> None:
        self.seconds = 0.0
        self._stood_in: defaultdict[str, float] = defaultdict(float)  # seconds, by primitive
        self._numpy = self._current = cast(Backend, NumpyBackend())
        self._cpu: Backend | None = None

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._current, name)
        return (
            partial(self._run, name) if callable(found) and name not in self._NOT_LOOPS else found
        )

    def expect(self, nanoseconds: float) -> None:
        if self._cpu is None and self.seconds + nanoseconds / 1e9 > LOAD_SECONDS:
            self._cpu = self._current = _make("cpu")

    def begin(self, nanoseconds: float) -> None:
        """A new sample is planned for the CPU loops, whatever the last one lacked."""
        self.expect(nanoseconds)
        self._current = self._cpu or self._numpy

    def _run(self, name: str, *arguments: Any) -> Any:
        forecast = _FORECASTS[name](*arguments) if name in _FORECASTS else 0.0
        self.expect(forecast)
        if self._cpu is not None:
            token = without_waiting.set(self._stood_in[name] + forecast / 1e9 < PATIENCE_SECONDS)
            try:
                return getattr(self._cpu, name)(*arguments)
            except NotCompiled:
                self._current = self._numpy
            finally:
                without_waiting.reset(token)
        start = time.perf_counter()
        result = getattr(self._numpy, name)(*arguments)
        self.seconds += (seconds := time.perf_counter() - start)
        self._stood_in[name] += seconds
        return result


# NumPy's nanoseconds, from a primitive's arguments.
_COSTS = NumpyBackend.costs
_FORECASTS: dict[str, Callable[..., float]] = {
    "spread": lambda rows, lattice, shape, tables, *_: (
        rows.counts.sum() * _COSTS.add * math.prod(table.shape[1] for table in tables)
    ),
    "gather": lambda values, lattice, table, points: (
        points.counts.sum() * _COSTS.add * table.shape[1] ** (values.ndim - 1)
    ),
    "direct": lambda rows, sums, *_: (
        (sums.last - sums.first).sum() * (_COSTS.pair + len(rows.columns))
    ),
    "count": lambda rows, edges: rows.counts.sum() * _COSTS.row * 2 * len(edges),
}
_undecided = _Undecided()
