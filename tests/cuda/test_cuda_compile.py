"""The compiler, the assembler and their cache, which need no GPU.

Every variant that any test launches is checked as it is compiled: see `simulated_gpu/toolchain.py`.
"""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

if find_spec("cupy") is None or find_spec("numba_cuda") is None:
    pytest.skip("needs gpukde[dev]", allow_module_level=True)

from numba import cuda
from simulated_gpu.toolchain import HOPPER, OLDEST, check_machine_code, check_ptx

from gpukde_kernels.cuda import cache, compiler
from gpukde_kernels.cuda.compiler import atomic_add, registers, thread

SIGNATURE = ("*float64",)


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    """Compiling a call to a device function asks the driver for the architecture."""
    card = SimpleNamespace(compute_capability=OLDEST)
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: card)


def add_one(out):
    atomic_add(out, thread(), 1.0)


@pytest.mark.parametrize("arch", [OLDEST, (8, 9), HOPPER, (12, 0)])
def test_global_adds_do_not_wait_on_any_card(arch):
    ptx = compiler.to_ptx(add_one, SIGNATURE, 256, arch)
    assert "red.global.add.f64" in ptx
    assert "atom." not in ptx
    check_machine_code(ptx, *compiler.assemble(ptx, arch))


def test_local_memory_is_caught():
    def look_up(out):
        table = registers(np.float64)
        for k in range(16):
            table[k] = out[k]
        out[0] = table[thread()]

    with pytest.raises(AssertionError, match="run-time index"):
        check_ptx(compiler.to_ptx(look_up, SIGNATURE, 256, OLDEST))


def test_the_assembler_s_log_is_in_its_error():
    ptx = compiler.to_ptx(add_one, SIGNATURE, 256, OLDEST).replace("red.global", "blue.global")
    with pytest.raises(RuntimeError, match=r"(?s)could not assemble.*line \d+.*blue"):
        compiler.assemble(ptx, OLDEST)


def test_another_toolkit_s_assembler_is_passed_over(monkeypatch, tmp_path):
    (tmp_path / "ptxas").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "nvidia" in compiler._assembler.__wrapped__()


@pytest.fixture
def cached(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUKDE_CACHE_DIR", str(tmp_path / "cache"))
    return lambda arch: cache.cubin_path(add_one, SIGNATURE, 256, arch)


def test_machine_code_is_cached_per_architecture(cached, monkeypatch, tmp_path):
    first, other = cached(HOPPER), cached(OLDEST)
    assert len(list((tmp_path / "cache").iterdir())) == 2
    assert first.read_bytes() != other.read_bytes()
    assert first.read_bytes().startswith(b"\x7fELF")
    monkeypatch.delattr(compiler, "to_ptx")
    assert cached(HOPPER) == first


def test_an_unwritable_cache_is_no_obstacle(cached, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert cached(HOPPER).read_bytes().startswith(b"\x7fELF")


def test_a_damaged_file_never_reaches_the_driver(cached, tmp_path):
    cubin = cached(HOPPER).read_bytes()
    (path,) = (tmp_path / "cache").iterdir()
    stored = path.read_bytes()
    path.write_bytes(stored[: len(stored) // 2])
    assert len(cached(HOPPER).read_bytes()) >= len(cubin)  # compilers number their names afresh
    assert len(path.read_bytes()) >= len(stored)


def test_an_upgrade_compiles_again(cached, monkeypatch, tmp_path):
    cached(HOPPER)
    monkeypatch.setattr(cache, "_SOURCES", "other sources")
    cached(HOPPER)
    assert len(list((tmp_path / "cache").iterdir())) == 2
