"""A GPU for machines that have none.

`Simulation` loads a private copy of the CUDA back end, in which CuPy is replaced by `arrays` and
`runtime`. All else is the code that ships, and NVIDIA's tools compile its kernels (`toolchain`).
A launch then runs their PTX on the CPU: `ptx` reads it, `translate` and `arithmetic` turn it into
host code, and `machine` runs the threads and checks their memory.
"""

import importlib
import importlib.util
import itertools
import sys
from functools import cache
from pathlib import Path

import gpukde_kernels.cuda

from . import arrays, runtime, toolchain
from .card import card

SOURCE = Path(gpukde_kernels.cuda.__file__).parent
_numbers = itertools.count(1)


class Simulation:
    def __init__(self, source=SOURCE):
        self.package = f"gpukde_kernels.simulated_cuda_{0 if source == SOURCE else next(_numbers)}"
        spec = importlib.util.spec_from_file_location(self.package, source / "__init__.py")
        sys.modules[self.package] = package = importlib.util.module_from_spec(spec)
        # Other libraries look for CuPy in `sys.modules`, so the stand-in leaves at once.
        real, sys.modules["cupy"] = sys.modules.get("cupy"), cupy
        try:
            spec.loader.exec_module(package)
            self.backend = package.CudaBackend()
            self.plain_backend = package.CudaBackend(large_tiles=False)
        finally:
            del sys.modules["cupy"]
            if real is not None:
                sys.modules["cupy"] = real
        if source != SOURCE:  # or the disk cache would give it the kernels of another copy
            texts = (path.read_text() for path in sorted(source.glob("*.py")))
            self.module("cache")._SOURCES += "".join(texts)
        toolchain.attach(self.module("compiler"), self.module("launch"))

    def module(self, name):
        return importlib.import_module(f"{self.package}.{name}")


@cache
def simulation():
    """The copy that tests share, so that each variant is compiled once."""
    return Simulation()


cupy = arrays.Namespace(arrays.real_cupy, arrays.np, cuda=runtime.cuda, RawModule=runtime.RawModule)

__all__ = ["SOURCE", "Simulation", "card", "cupy", "simulation"]
