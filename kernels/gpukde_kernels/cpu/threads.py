"""The thread pool. Numba's own threading layers are unsafe under either threads or fork."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import Context, copy_context
from typing import Any

from ..progress import PIECE_NANOSECONDS, in_steps, listener, report
from ..settings import blas_threads, most_threads, single_threaded

Task = Iterable[object]  # does one piece of work each time it is advanced

THREAD_NANOSECONDS = 150_000  # work that repays waking a thread, which takes about 50 µs
JOB_NANOSECONDS = 200_000  # the least that a job of `each` takes


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), "gpukde")  # its threads start on first use


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def threads_for(nanoseconds: float) -> int:
    if nanoseconds < 2 * THREAD_NANOSECONDS:
        return 1
    return min(most_threads(), int(nanoseconds / THREAD_NANOSECONDS))


def run(tasks: Sequence[Task], pieces: float) -> None:
    """Run tasks of about `pieces` pieces each side by side, the first on this thread."""
    stopped = False

    def stop_if_asked(share: float) -> None:
        if stopped:
            raise CancelledError

    def finish(task: Task) -> None:
        for done, _ in enumerate(task, 1):
            report(done, pieces)

    def finish_in_pool(task: Task) -> None:
        listener.set(stop_if_asked)  # which the reports from inside a piece reach too
        stop_if_asked(0)
        finish(task)

    others = []
    try:
        for task in tasks[1:]:
            others.append(_pool.submit(copy_context().run, finish_in_pool, task))
        finish(tasks[0])
        for other in others:
            other.result()
    except BaseException:
        stopped = True
        wait([other for other in others if not other.cancel()])  # they read the caller's memory
        raise


def over_range(size: int, nanoseconds: float, work: Callable[[int, int], object]) -> None:
    """Call `work(start, stop)` on pieces of `range(size)`, which takes about this long in all."""
    if nanoseconds < 2 * THREAD_NANOSECONDS:
        work(0, size)
        return
    threads = max(1, min(size, threads_for(nanoseconds)))
    pieces = max(1, min(size // threads, int(nanoseconds / threads / PIECE_NANOSECONDS)))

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
    waiting = enumerate(items)

    def alone(item: Any, tell: Callable[[float], None] | None, share: float) -> None:
        single_threaded.set(True)
        listener.set(tell and (lambda _: tell(share)))
        function(item)

    def task(context: Context) -> Iterator[object]:
        for number, item in waiting:
            yield context.run(alone, item, listener.get(), number / len(items))

    with blas_threads(1):
        run([task(copy_context()) for _ in range(threads)], len(items) / threads)
