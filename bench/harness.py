"""Cases, and how they are timed."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

TURNS, TURN_SECONDS = 3, 0.2
ENOUGH_SECONDS = 1.0  # a call that has had this long gets no further turn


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


def measure(calls: list[Callable[[], Any]]) -> tuple[list[float], list[Any]]:
    """Each call's median seconds when warm, and its result.

    The calls take turns, so that a slow spell of the machine falls on all of them.
    """
    results, times = [call() for call in calls], [[] for _ in calls]
    for _ in range(TURNS):
        for call, own in zip(calls, times, strict=True):
            if sum(own) > ENOUGH_SECONDS:
                continue
            time.sleep(0.1)  # for the spinning threads of the call before to stop
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                call()
                own.append(time.perf_counter() - start)
    return [float(np.median(own)) for own in times], results


def peak_memory(call: Callable[[], Any], target: float) -> Callable[[], str]:
    """A note of the most megabytes that the call holds at once."""

    def note() -> str:
        tracemalloc.start()
        call()
        size = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return f"{size:.0f} MB (target {target}{', missed' * (size > target)})"

    return note


def normal(n: float, d: int | None = None, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(int(n) if d is None else (int(n), d))


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
