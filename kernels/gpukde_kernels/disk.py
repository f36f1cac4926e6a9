"""Machine code on disk. A file that is missing, damaged or unwritable only means compiling again.

Each variant of a loop or kernel has a file of its own, named by everything that went into it. So
an upgrade never reads the old code, and processes that write at the same time cannot mix theirs.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

CHECKSUM_BYTES = 32
CLAIM_SECONDS = 600  # after which whoever claimed a file is taken to have been killed
_NO_PLACE = (OSError, RuntimeError)  # the latter is for a user without a home


def sources_digest(back_end: str) -> str | None:
    """Of a back end's folder and the shared modules, whose constants it compiles in.

    Call it on import, while the files are those that run. A bundle without sources gives None.
    """
    package = Path(__file__).parent
    paths = sorted([*package.glob("*.py"), *package.glob(f"{back_end}/*.py")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest() if paths else None


def file_name(function: str, *ingredients: object) -> str:
    return f"{function}-{hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32]}"


def read(name: str) -> bytes | None:
    try:
        stored = (_folder() / name).read_bytes()
    except _NO_PLACE:
        return None
    content, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write(name: str, content: bytes) -> None:
    with suppress(*_NO_PLACE):
        folder = _folder()
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{name}.{os.urandom(8).hex()}"  # no other process may see half a file
        try:
            draft.write_bytes(content + hashlib.sha256(content).digest())
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)


def claim(name: str) -> Path | None:
    """A mark to delete once the file is written; None if another has it, or nothing can be kept."""
    try:
        mark = _folder() / f"{name}.claim"
        mark.parent.mkdir(parents=True, exist_ok=True)
        if mark.exists() and time.time() - mark.stat().st_mtime > CLAIM_SECONDS:
            mark.unlink()
        mark.touch(exist_ok=False)
    except _NO_PLACE:
        return None
    return mark


def _folder() -> Path:
    if chosen := os.environ.get("GPUKDE_CACHE_DIR"):
        return Path(chosen)
    parent = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(parent, "gpukde").expanduser()
