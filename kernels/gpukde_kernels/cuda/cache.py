"""Compiled kernels on disk."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .. import disk
from . import compiler
from .signatures import Signature

_SOURCES = disk.sources_digest("cuda")


def cubin_path(
    function: Callable[..., None], signature: Signature, most_threads: int, arch: tuple[int, int]
) -> Path:
    """A file with this variant's machine code, compiled now if the cache has no sound copy.

    CuPy loads code only from a file. It gets one of this process's own, which no other can delete.
    """
    name = disk.file_name(function.__name__, _SOURCES, _toolchain(), signature, most_threads, arch)
    if (cubin := disk.read(name)) is None:
        cubin, _ = compiler.assemble(compiler.to_ptx(function, signature, most_threads, arch), arch)
        if _SOURCES:
            disk.write(name, cubin)
    if not _private_folder().is_dir():  # systems clear old temporary files
        _private_folder.cache_clear()
    path = _private_folder() / f"{name}.cubin"
    path.write_bytes(cubin)
    return path


@cache
def _toolchain() -> str:
    return compiler.toolchain()


@cache
def _private_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="gpukde-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
