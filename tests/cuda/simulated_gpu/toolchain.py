"""The real compiler and assembler, with what every variant of every kernel must satisfy.

Kernels are compiled for the oldest supported card, whose PTX newer ones accept. The simulator runs
PTX, so a cached file holds that after its machine code.
"""

import hashlib
import re
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

from numba import cuda

from gpukde_kernels.cuda.gpu import RESERVED_BYTES

from .translate import translate

OLDEST, HOPPER = (7, 5), (9, 0)
MARK = b"\0the PTX follows\0"
_builds = []


def attach(compiler, launch):
    """Put the checks between one copy of the back end and its tools."""
    # Compiling a call to a device function asks the driver for the architecture.
    cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=OLDEST)
    assemble, cubin_path = compiler.assemble, launch.cubin_path
    tools = f"{compiler.toolchain()} {hashlib.sha256(Path(__file__).read_bytes()).hexdigest()}"

    def assemble_and_check(ptx, arch):
        check_ptx(ptx)
        for target in (HOPPER, arch):
            cubin, report = assemble(ptx, target)
            check_machine_code(ptx, cubin, report)
        return cubin + MARK + ptx.encode(), report

    def later(function, signature, most_threads, arch):
        """A place in `_builds` for a path, so that a dry launch compiles nothing."""
        _builds.append(partial(cubin_path, function, signature, most_threads, OLDEST))
        return str(len(_builds) - 1)

    compiler.toolchain, compiler.assemble = lambda: tools, assemble_and_check
    launch.cubin_path = later


@cache
def load(path):
    return _translated(Path(_builds[int(path)]()).read_bytes().split(MARK)[1].decode())


_translated = cache(translate)


def check_ptx(ptx):
    assert ".local" not in ptx, "a register array has a run-time index"
    assert ".cas." not in ptx, "an atomic operation became a compare-and-swap loop"
    assert not re.search(r"\bcall\b", ptx), "a function was not inlined"
    if ".entry add_nodes" not in ptx:  # which needs float64, and keeps its threads apart
        wide = re.search(r"\b(atom|red)\.shared\.\w+\.(f\d\d|.64)", ptx)
        assert not wide, "only 32-bit integers are native"


def check_machine_code(ptx, cubin, report):
    name, threads = re.search(r"\.entry (\w+)", ptx)[1], re.search(r"maxntid (\d+)", ptx)[1]
    assert name.encode() + b"\0" in cubin
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report, report
    assert int(re.search(r"Used (\d+) registers", report)[1]) * int(threads) <= 65536, report
    assert all(int(size) <= RESERVED_BYTES for size in re.findall(r"(\d+) bytes smem", report))
