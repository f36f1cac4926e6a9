"""How many threads a call may use."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

# joblib's worker processes set both of these, and Dask's the first.
HOST_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")

single_threaded: ContextVar[bool] = ContextVar("single_threaded", default=False)

_callers: list[int] = []  # the thread of each call in progress
_blas_limits: list[int] = []  # of the calls in progress
_blas_own: list[int] = []  # each library's threads before them
_blas_lock = threading.Lock()


def most_threads() -> int:
    """This call's share of the threads that the process may use."""
    return 1 if single_threaded.get() else max(1, _process_threads() // (len(set(_callers)) or 1))


class SharingThreads:
    """Around a call, so that calls from a host's own threads do not each take every core."""

    def __enter__(self) -> None:
        self._callers, self._caller = _callers, threading.get_ident()
        self._callers.append(self._caller)

    def __exit__(self, *_: object) -> None:
        self._callers.remove(self._caller)


@contextmanager
def blas_threads(most: int) -> Iterator[None]:
    """Around matrix products. The limit is the whole process's, so the last call out lifts it."""
    with _blas_lock:
        if not _blas_limits:
            _blas_own[:] = [library.num_threads for library in _blas_libraries()]
        _blas_limits.append(most)
        _limit_blas()
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.remove(most)
            _limit_blas()


def _limit_blas() -> None:
    for library, own in zip(_blas_libraries(), _blas_own, strict=True):
        library.set_num_threads(min([own, *_blas_limits]))


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _process_threads() -> int:
    if setting := os.environ.get("GPUKDE_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"GPUKDE_THREADS must be a positive integer, not {setting!r}")
        return int(setting)
    # OpenMP takes a list, with the outermost level first, and ignores what it cannot read.
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in HOST_LIMITS)
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    return 1 if 1 in limits else min([*limits, _cores(int(time.monotonic()))])


@lru_cache(maxsize=1)
def _cores(second: int) -> int:
    """Under the affinity and the container's quota, which can change while the process runs."""
    from joblib import cpu_count  # type: ignore[import-untyped]

    return int(cpu_count())


def _forget_parent() -> None:
    global _callers, _blas_lock
    _callers, _blas_lock = [], threading.Lock()
    _cores.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
