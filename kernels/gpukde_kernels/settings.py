"""What a caller may set for the work in its own context."""

from contextvars import ContextVar

single_threaded: ContextVar[bool] = ContextVar("single_threaded", default=False)
