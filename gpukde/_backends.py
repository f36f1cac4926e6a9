"""Loading the back ends, and choosing one for a job."""

import importlib
import os
from typing import Any

from gpukde_kernels.interface import Backend

NAMES = ("numpy", "cpu", "cuda")
LOAD_SECONDS = 1.0  # importing Numba and reading compiled loops from its cache
WORTH_A_COPY_SECONDS = 0.05  # NumPy time above which host data is sent to a loaded GPU

_loaded: dict[str, Backend] = {}
_numpy_seconds = 0.0


def load(name: str) -> Backend:
    """The back end of this name. It raises, with the remedy, if it cannot run here."""
    if name not in _loaded:
        module = importlib.import_module(f"gpukde_kernels.{name}")
        _loaded[name] = getattr(module, f"{name.capitalize()}Backend")()
    return _loaded[name]


def on_gpu(array: Any) -> bool:
    kind = array.__dlpack_device__()[0] if hasattr(array, "__dlpack_device__") else None
    return kind in (2, 13)  # DLPack's CUDA and CUDA-managed memory


def resolve(name: str) -> str:
    """Check a back end's name, and let the environment stand in for "auto"."""
    source = "backend"
    if name == "auto":
        source, name = "GPUKDE_BACKEND", os.environ.get("GPUKDE_BACKEND") or "auto"
    if name != "auto" and name not in NAMES:
        raise ValueError(f"{source} must be one of {('auto', *NAMES)}, not {name!r}")
    return name


def choose(name: str, device: bool, numpy_seconds: float) -> Backend:
    """The back end for a job that would take NumPy about `numpy_seconds`."""
    global _numpy_seconds
    if name != "auto":
        return load(name)
    if device:
        return load("cuda")
    if "cpu" in _loaded:
        return _loaded["cpu"]
    if "cuda" in _loaded and numpy_seconds > WORTH_A_COPY_SECONDS:
        return _loaded["cuda"]
    _numpy_seconds += numpy_seconds
    return load("cpu" if _numpy_seconds > LOAD_SECONDS else "numpy")
