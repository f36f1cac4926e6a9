"""Long loops say here how far they are. Whoever wants to know sets `listener`.

Python acts on Ctrl-C only between calls of compiled code. So long work comes in pieces, with a
report after each, or else runs `aside`. A listener may raise to stop the work.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from threading import Event, Thread
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")

PIECE_NANOSECONDS = 50_000_000  # between looks at Ctrl-C
LONG_ARRAY = 1 << 19  # values, which take about a piece's time to sort

listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def report(done: float, total: float) -> None:
    if (tell := listener.get()) is not None:
        tell(min(done / total, 1.0))


def in_steps(items: Sequence[Item]) -> Iterator[Item]:
    """The items, with the progress of the work on each scaled to its share of the whole."""
    tell = listener.get()
    if tell is None or len(items) == 1:
        yield from items
        return
    for number, item in enumerate(items):
        tell(number / len(items))
        listener.set(partial(_tell_part, tell, number, len(items)))
        yield item
    listener.set(tell)  # after an error, leaving the bar's context does this


def _tell_part(tell: Callable[[float], None], number: int, parts: int, share: float) -> None:
    tell((number + share) / parts)


def aside(function: Callable[..., Item], *arguments: Any, **options: Any) -> Item:
    """Call a function that cannot be cut into pieces, or must not be stopped halfway.

    It runs on a thread of its own. Ctrl-C ends the wait at once, and leaves the thread to finish.
    """
    results: list[Item] = []
    errors: list[BaseException] = []
    finished = Event()

    def call() -> None:
        listener.set(None)
        try:
            results.append(function(*arguments, **options))
        except BaseException as error:
            errors.append(error)
        finished.set()

    # Not a daemon, under which an exiting process would unload the code that it is running.
    Thread(target=copy_context().run, args=(call,), name="gpukde-aside", daemon=False).start()
    while not finished.wait(PIECE_NANOSECONDS / 1e9):
        report(0, 1)
    if errors:
        raise errors.pop()
    return results.pop()


def aside_if_long(function: Callable[..., Item], array: Any, **options: Any) -> Item:
    """For a sort, or the like. Work on a GPU must stay on the thread that chose its stream."""
    if isinstance(array, np.ndarray) and array.size > LONG_ARRAY:
        return aside(function, array, **options)
    return function(array, **options)
