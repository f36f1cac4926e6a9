"""The thread pool. Numba's own threading layers are unsafe under either threads or fork."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import Context, copy_context
from typing import Any

from ..progress import in_steps, listener, report
from ..settings import single_threaded

Task = Iterable[object]  # does one piece of work each time it is advanced

THREAD_NANOSECONDS = 150_000  # work that repays waking a thread, which takes about 50 µs
JOB_NANOSECONDS = 200_000  # the least that a job of `each` takes
PIECE_NANOSECONDS = 50_000_000  # between looks at Ctrl-C


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), "gpukde")  # its threads start on first use


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def threads_for(nanoseconds: float) -> int:
    if nanoseconds < 2 * THREAD_NANOSECONDS or single_threaded.get():
        return 1
    if setting := os.environ.get("GPUKDE_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"GPUKDE_THREADS must be a positive integer, not {setting!r}")
        cores = int(setting)
    elif hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, int(nanoseconds / THREAD_NANOSECONDS))


def run(tasks: Sequence[Task], pieces: float) -> None:
    """Run tasks of about `pieces` pieces each side by side, the first on this thread."""
    stopped = False

    def finish(task: Task) -> None:
        for _ in task:
            if stopped:
                return

    others = [_pool.submit(finish, task) for task in tasks[1:]]
    try:
        for done, _ in enumerate(tasks[0], 1):
            report(done, pieces)
        for other in others:
            other.result()
    except BaseException:
        stopped = True
        wait(others)
        raise


def over_range(size: int, nanoseconds: float, work: Callable[[int, int], object]) -> None:
    """Call `work(start, stop)` on pieces of `range(size)`, which takes about this long in all."""
    threads = max(1, min(size, threads_for(nanoseconds)))
    pieces = max(1, min(size // threads, int(nanoseconds / threads / PIECE_NANOSECONDS)))
    if threads * pieces == 1:
        work(0, size)
        return

    def task(thread: int) -> Iterator[object]:
        for piece in range(thread, threads * pieces, threads):
            yield work(size * piece // (threads * pieces), size * (piece + 1) // (threads * pieces))

    run([task(thread) for thread in range(threads)], pieces)


def each(function: Callable[[Any], object], items: Sequence[Any]) -> None:
    """With enough jobs, each thread takes whole ones, and so shares their array operations too."""
    threads = threads_for(len(items) * JOB_NANOSECONDS)
    if threads == 1 or len(items) < 2 * threads:
        for item in in_steps(items):
            function(item)
        return
    waiting = iter(items)

    def alone(item: Any) -> None:
        single_threaded.set(True)
        listener.set(None)
        function(item)

    def task(context: Context) -> Iterator[object]:
        for item in waiting:
            yield context.run(alone, item)

    run([task(copy_context()) for _ in range(threads)], len(items) / threads)
