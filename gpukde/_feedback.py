"""Telling the user things: warnings, and a progress bar for long work."""

import os
import sys
import time
import warnings
from pathlib import Path

from gpukde_kernels.progress import listener

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.2
_PACKAGE = str(Path(__file__).parent) + os.sep


def warn(message: str) -> None:
    """Warn at the first line outside the package."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)


class ProgressBar:
    """A context that draws on standard error once its work has lasted a few seconds."""

    def __init__(self, wanted: bool = True) -> None:
        self._wanted, self._drawn = wanted, False
        self._next = time.monotonic() + QUIET_SECONDS

    def __enter__(self) -> None:
        self._token = listener.set(listener.get() or self._draw)

    def __exit__(self, *_: object) -> None:
        listener.reset(self._token)
        if self._drawn:
            print("\r" + " " * 45 + "\r", end="", file=sys.stderr, flush=True)

    def _draw(self, share: float) -> None:
        if time.monotonic() < self._next:
            return
        self._next = time.monotonic() + REDRAW_SECONDS
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if watched and self._wanted and os.environ.get("GPUKDE_PROGRESS") != "0":
            self._drawn = True
            bar = "#" * int(30 * share)
            print(f"\rgpukde [{bar:<30}] {share:4.0%}", end="", file=sys.stderr, flush=True)
