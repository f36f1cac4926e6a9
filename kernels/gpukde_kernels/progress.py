"""Long loops say here how far they are. Whoever wants to know sets `listener`."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")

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
