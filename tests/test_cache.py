"""Machine code on disk is reused, is never stale, and never stops a call."""

import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpukde_kernels import disk
from gpukde_kernels.cpu.compiler import entry


def double(x):
    return 2 * x


def was_compiled(value=21):
    """Use the loop as a new process would."""
    loop = entry(double)
    assert loop(value) == 2 * value
    return not loop.stats.cache_hits


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUKDE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_each_variant_is_compiled_once(folder):
    assert [was_compiled(value) for value in (1, 0.25, 1, 0.25)] == [True, True, False, False]


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: b"",
        lambda stored: stored[: len(stored) // 2],
        lambda stored: stored[:500] + bytes(64) + stored[564:-100] + bytes(50) + stored[-50:],
    ],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    was_compiled()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [was_compiled(), was_compiled()] == [True, False]


def test_no_folder_can_be_made(folder):
    folder.touch()  # permissions would not stop root
    assert [was_compiled(), was_compiled()] == [True, True]


def test_a_user_without_a_home(tmp_path, monkeypatch):
    for name in ("GPUKDE_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)  # as it does for one
    monkeypatch.chdir(tmp_path)
    disk.write("loop", b"code")
    assert disk.read("loop") is None
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def write_part(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_part)
    assert was_compiled()
    assert not list(folder.iterdir())


def test_code_is_shared_by_equal_sources_and_not_kept_by_an_upgrade(folder, tmp_path):
    def install(place, inner, shared):
        package = tmp_path / place / "gpukde_kernels"
        shutil.copytree(Path(disk.__file__).parent, package, dirs_exist_ok=True)
        (package / "shared.py").write_text(f"SHARED = {shared}")
        (package / "cpu/inner.py").write_text(
            f"from .compiler import step\n@step\ndef inner(): return {inner}"
        )
        (package / "cpu/outer.py").write_text(
            "from ..shared import SHARED\nfrom .compiler import entry\nfrom .inner import inner\n"
            "@entry\ndef outer(): return inner() + SHARED"
        )
        code = "from gpukde_kernels.cpu.outer import *; print(outer(), len(outer.stats.cache_hits))"
        output = subprocess.check_output([sys.executable, "-Bc", code], cwd=package.parent)
        return [int(word) for word in output.split()]

    assert install("one", 1, 10) == [11, 0]
    assert install("other", 1, 10) == [11, 1]
    assert install("one", 2, 10) == [12, 0]
    assert install("one", 2, 20) == [22, 0]


LARGE_CALL = """
import sys, threading, numpy as np, gpukde
from gpukde import _backends
from gpukde_kernels.rows import Rows
x = np.arange(1000.0)
assert gpukde.density(x, bandwidth="fixed").plan.backend == "numpy"
assert not {"numba", "scipy"} & set(sys.modules)
_backends.LOAD_SECONDS, _backends.PATIENCE_SECONDS = 0, float(sys.argv[1])
rows, backend = Rows.of_counts([x], [1000]), _backends.load("auto")
arranged = backend.arrange(rows, np.arange(1000) % 2, 2)
assert (arranged.columns[0] == np.r_[x[::2], x[1::2]]).all()
print(backend.name, sum(one.name == "gpukde-compiling" for one in threading.enumerate()))
"""


def large_call(patience=8):
    """The back end that did a new process's work, and how many loops that process sent for."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GPUKDE_BACKEND": "auto"}
    command = [sys.executable, "-c", LARGE_CALL, str(patience)]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_the_first_large_call_leaves_compiling_to_the_background(folder):
    for _ in ("counting", "scattering"):
        assert large_call() == "numpy 1"
        deadline = time.monotonic() + 300
        while list(folder.glob("*.claim")) and time.monotonic() < deadline:
            time.sleep(0.1)
    assert large_call() == "cpu 0"


def test_with_no_cache_only_long_work_waits_for_the_compiler(folder):
    folder.touch()
    assert [large_call(), large_call(patience=0)] == ["numpy 0", "cpu 0"]


def test_one_process_at_a_time_claims_a_file(folder):
    mark = disk.claim("loop")
    assert disk.claim("loop") is None
    os.utime(mark, (0, 0))  # its process was killed long ago
    assert disk.claim("loop") == mark
