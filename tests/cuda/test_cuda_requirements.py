"""A CUDA back end that cannot run names the cause and the remedy."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gpukde_kernels.cuda import CudaBackend, requirements


def cupy_that_says(message):
    def count():
        if message:
            raise RuntimeError(message)
        return 0

    return SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))


@pytest.mark.parametrize(
    ("cupy", "compiler", "numpy", "message"),
    [
        (None, True, "2.4.0", r"CuPy is not installed.*gpukde\[cuda13\]"),
        (cupy_that_says(""), None, "2.4.0", r"numba-cuda is not installed.*gpukde\[cuda13\]"),
        (cupy_that_says(""), True, "2.5.1", "NumPy 2.5.1.*numpy<2.5"),
        (cupy_that_says("cudaErrorInsufficientDriver"), True, "2.4.0", "driver is missing"),
        (cupy_that_says("cudaErrorNoDevice"), True, "2.4.0", "no GPU.*CUDA_VISIBLE_DEVICES"),
        (cupy_that_says(""), True, "2.4.0", "no GPU"),
    ],
)
def test_cause_and_remedy(monkeypatch, cupy, compiler, numpy, message):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(requirements, "find_spec", lambda name: compiler)
    monkeypatch.setattr(np, "__version__", numpy)
    with pytest.raises(RuntimeError, match=message):
        CudaBackend()
