"""Every variant goes through the real compiler and assembler, which need no GPU."""

import importlib
import re
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

if find_spec("cupy") is None or find_spec("numba_cuda") is None:
    pytest.skip("needs gpukde[dev]", allow_module_level=True)

from numba import cuda
from simulated_gpu import SOURCE
from simulated_gpu.variants import variants

from gpukde_kernels.cuda import cache, compiler
from gpukde_kernels.cuda.gpu import RESERVED_BYTES
from gpukde_kernels.cuda.launch import Kernel

TURING, HOPPER = (7, 5), (9, 0)
MODULES = [
    importlib.import_module(f"gpukde_kernels.cuda.{p.stem}") for p in SOURCE.glob("[a-z]*.py")
]
KERNELS = {
    kernel.function.__name__: kernel.function
    for module in MODULES
    for kernel in vars(module).values()
    if isinstance(kernel, Kernel)
}
PARAMETERS = {"int64": "u64", "float32": "f32"}  # and pointers are u64


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    """Compiling a call to a device function asks the driver for the architecture."""
    card = SimpleNamespace(compute_capability=TURING)
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: card)


def for_real(signature):
    """The signature with the shipped back end's classes in place of the simulated copy's."""

    def real(cls):
        module = re.sub(r"simulated_cuda_\d+", "cuda", cls.__module__)
        return getattr(importlib.import_module(module), cls.__name__)

    return tuple(e if isinstance(e, str) else (real(e[0]), for_real(e[1])) for e in signature)


def leaves(signature):
    return [leaf for e in signature for leaf in ([e] if isinstance(e, str) else leaves(e[1]))]


def test_every_kernel_has_a_variant():
    assert {name for name, *_ in variants()} == set(KERNELS)


@pytest.mark.parametrize("arch", [TURING, HOPPER], ids=["sm_75", "sm_90"])
@pytest.mark.parametrize(
    ("name", "signature", "threads"), variants(), ids=[name for name, *_ in variants()]
)
def test_variant_compiles_cleanly(name, signature, threads, arch):
    ptx = compiler.to_ptx(KERNELS[name], for_real(signature), threads, arch)

    # The driver copies arguments by position and checks nothing.
    parameters = re.search(rf"\.entry {name}\((.*?)\)", ptx, re.DOTALL)[1]
    expected = [PARAMETERS.get(leaf, "u64") for leaf in leaves(signature)]
    assert re.findall(r"\.param \.(\w+)", parameters) == expected
    assert 8 * len(expected) <= 4096

    assert ".local" not in ptx
    assert ".cas." not in ptx
    assert not re.search(r"\bcall\b", ptx)
    atomics = set(re.findall(r"\b(?:atom|red)\.([\w.]+)", ptx))
    assert atomics <= {"global.add.f64", "shared.add.u32"}
    if name == "add_tiles":
        assert "shared.add.u32" in atomics
        assert ".ftz" not in ptx  # units are subnormal floats
        assert_shares_stay_float32(ptx)

    cubin, report = compiler.assemble(ptx, arch)
    assert name.encode() + b"\0" in cubin
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert not re.search(r"[1-9]\d* bytes (stack frame|spill)", report)
    assert int(re.search(r"[Uu]sed (\d+) registers", report)[1]) * threads <= 65536
    assert all(int(size) <= RESERVED_BYTES for size in re.findall(r"(\d+) bytes smem", report))


def assert_shares_stay_float32(ptx):
    """One stray Python float would widen the arithmetic that leads to the fixed-point units."""
    assert not re.search(r"cvt\.rzi\.u32\.f64", ptx)
    coefficients = re.findall(r"ld\.param\.f32\s+(%\w+)", ptx)
    widened = re.findall(r"cvt\.f64\.f32\s+%\w+, (%\w+)", ptx)
    assert coefficients
    assert not set(coefficients) & set(widened), "a share was widened"


def test_a_planted_float64_is_caught():
    source = (SOURCE / "tiles.py").read_text().replace("total * t +", "total * (1.0 * t) +")
    faulty = {"__name__": "faulty_tiles", "__package__": "gpukde_kernels.cuda"}
    exec(compile(source, SOURCE / "tiles.py", "exec"), faulty)
    _, signature, threads = [variant for variant in variants() if variant[0] == "add_tiles"][2]
    ptx = compiler.to_ptx(faulty["add_tiles"], for_real(signature), threads, HOPPER)
    with pytest.raises(AssertionError, match="widened"):
        assert_shares_stay_float32(ptx)


@pytest.fixture
def cached(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUKDE_CACHE_DIR", str(tmp_path / "cache"))
    signature = for_real(next(s for name, s, _ in variants() if name == "box_lines"))
    return lambda arch: cache.cubin_path(KERNELS["box_lines"], signature, 256, arch)


def test_machine_code_is_cached_per_architecture(cached, monkeypatch, tmp_path):
    first, other = cached(HOPPER), cached(TURING)
    assert sorted((tmp_path / "cache").iterdir()) == sorted([first, other])
    assert first.read_bytes().startswith(b"\x7fELF")
    monkeypatch.delattr(compiler, "to_ptx")
    assert cached(HOPPER) == first


def test_an_unwritable_cache_is_no_obstacle(cached, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert cached(HOPPER).read_bytes().startswith(b"\x7fELF")
