"""Why this machine cannot run the CUDA back end, and what to do about it."""

import importlib
from importlib.util import find_spec

import numpy as np

INSTALL = "install gpukde[cuda13], or gpukde[cuda12] if nvidia-smi shows CUDA 12"


def check_requirements() -> None:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else "fails to load"
        raise unusable(f"CuPy {cause}", INSTALL) from error
    if find_spec("numba_cuda") is None:
        raise unusable("numba-cuda is not installed", INSTALL)
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0":
        raise unusable(f"numba-cuda fails under NumPy {np.__version__}", "install 'numpy<2.5'")
    try:
        if not cupy.cuda.runtime.getDeviceCount():
            raise RuntimeError("no device")
    except RuntimeError as error:
        if "driver" in str(error).lower():
            cause = "the NVIDIA driver is missing, or too old for this CuPy"
            raise unusable(cause, f"install or update the driver, then {INSTALL}") from error
        remedy = "check nvidia-smi and CUDA_VISIBLE_DEVICES, and give a container --gpus all"
        raise unusable(f"no GPU is available ({error})", remedy) from error


def unusable(cause: str, remedy: str) -> RuntimeError:
    return RuntimeError(
        f"The CUDA back end cannot run: {cause}. To use it, {remedy}. Or pass backend='cpu'."
    )
