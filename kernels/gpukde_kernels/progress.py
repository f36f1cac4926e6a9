"""Long loops say here how far they are. Whoever wants to know sets `listener`."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def report(done: float, total: float) -> None:
    if (tell := listener.get()) is not None:
        tell(min(done / total, 1.0))
