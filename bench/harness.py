"""Cases, and how they are timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SECONDS = 0.6  # spent on the repeats of one contender
LEAST_REPEATS, MOST_REPEATS = 3, 200


@dataclass
class Contest:
    """Calls that do one job on the same data. The ratio is against the fastest peer."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    target: float | None = None  # the least ratio wanted; under 1, we may be that much slower
    error: Callable[[Any], float] | None = None  # of any contender's result; NaN if unknown
    data: np.ndarray | None = None  # to time reading it once
    note: Callable[[], str] | None = None  # a further figure, such as memory


CASES: dict[str, Callable[[], Contest]] = {}


def case(name: str, *args: Any) -> Callable[[Callable[..., Contest]], Callable[..., Contest]]:
    """Register a function that makes a contest from `args`. Decorators may be stacked."""

    def register(make: Callable[..., Contest]) -> Callable[..., Contest]:
        CASES[name] = lambda: make(*args)
        return make

    return register


def measure(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median seconds of warm calls, and a result. A call of over 3 s runs only twice."""
    time.sleep(0.2)  # for the spinning threads of the contender before to stop
    result, times = call(), []
    while len(times) < MOST_REPEATS and (
        sum(times) < SECONDS or (len(times) < LEAST_REPEATS and sum(times) < 3)
    ):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def normal(n: float, d: int | None = None, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(int(n) if d is None else (int(n), d))


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
