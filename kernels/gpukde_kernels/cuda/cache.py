"""Compiled kernels on disk, named by everything that went into them."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from . import compiler
from .signatures import Signature


def cubin_path(
    function: Callable[..., None], signature: Signature, most_threads: int, arch: tuple[int, int]
) -> Path:
    """The file with this variant's machine code, compiled now if it is in no cache."""
    key = hashlib.sha256(f"{_sources()} {signature} {most_threads} {arch}".encode())
    name = f"{function.__name__}-{key.hexdigest()[:32]}.cubin"
    path = _folder() / name
    if os.access(path, os.R_OK):
        return path
    cubin, _ = compiler.assemble(compiler.to_ptx(function, signature, most_threads, arch), arch)
    try:
        return _write(path, cubin)
    except OSError:  # a read-only or full home must not stop the work
        return _write(_scratch_folder() / name, cubin)


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GPUKDE_CACHE_DIR") or Path(home, "gpukde"))


@cache
def _scratch_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="gpukde-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def _sources() -> str:
    text = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return f"{hashlib.sha256(text).hexdigest()} {compiler.toolchain()}"


def _write(path: Path, cubin: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")  # no other process may see half a file
    draft.write_bytes(cubin)
    return draft.replace(path)
