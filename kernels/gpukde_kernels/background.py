"""Compiling a loop in another process, while this one goes on without it.

A thread would not do: the compiler holds the GIL, and a short script would end before it.
"""

import pickle
import subprocess
import sys
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Thread
from typing import Any

from . import disk

# While it is set, a loop that is not on disk raises `NotCompiled`.
without_waiting: ContextVar[bool] = ContextVar("without_waiting", default=False)

# At the lowest priority, so that it takes no core from the caller.
_PROGRAM = """
import os, sys
sys.path[:] = sys.argv[5:]
getattr(os, "nice", int)(19)
import importlib, pickle
module, loop, signature, claim = sys.argv[1:5]
getattr(importlib.import_module(module), loop).compile(pickle.loads(bytes.fromhex(signature)))
os.remove(claim)
"""


class NotCompiled(Exception):
    """The loop was not on disk. It has been sent for, if that is possible."""


def send_for(function: Any, signature: Any, name: str) -> None:
    """Have the file of this name made. The process that makes it may outlive this one."""
    in_python = Path(sys.executable or "").name.lower().startswith("python")  # not in a host's
    if not in_python or (claim := disk.claim(name)) is None:
        return
    job = function.__module__, function.__name__, pickle.dumps(signature).hex(), str(claim)
    with suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *job, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # or whoever reads our output would wait for it too
            stderr=subprocess.DEVNULL,
            process_group=0,  # out of the way of Ctrl-C
        )
        Thread(target=process.wait, name="gpukde-compiling", daemon=True).start()
