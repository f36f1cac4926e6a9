"""A GPU for machines that have none.

`Simulation` loads a private copy of the CUDA back end, in which two things are replaced: CuPy, by
`arrays` and `runtime`, and the back end's `compiler` module, by the one here. All else, from the
kernels to the packing of their arguments, is the code that ships.
"""

import importlib
import importlib.util
import itertools
import sys
from functools import cache
from pathlib import Path

import gpukde_kernels.cuda

from . import arrays, compiler, runtime
from .card import card

SOURCE = Path(gpukde_kernels.cuda.__file__).parent
_numbers = itertools.count()


class Simulation:
    def __init__(self, source=SOURCE):
        self.package = f"gpukde_kernels.simulated_cuda_{next(_numbers)}"
        spec = importlib.util.spec_from_file_location(self.package, source / "__init__.py")
        sys.modules[self.package] = package = importlib.util.module_from_spec(spec)
        sys.modules[f"{self.package}.compiler"] = compiler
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
        self.module("launch").cubin_path = runtime.register

    def module(self, name):
        return importlib.import_module(f"{self.package}.{name}")


@cache
def simulation():
    """The copy that tests share, so that each variant is compiled once."""
    return Simulation()


cupy = arrays.Namespace(arrays.real_cupy, arrays.np, cuda=runtime.cuda, RawModule=runtime.RawModule)

__all__ = ["SOURCE", "Simulation", "card", "cupy", "simulation"]
