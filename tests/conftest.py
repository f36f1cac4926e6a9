import os
import random
import sys
import tempfile
from collections import defaultdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpukde import _backends

os.environ.setdefault("GPUKDE_CACHE_DIR", str(Path(tempfile.gettempdir(), "gpukde-tests")))

# tests/cuda is not a package, because NVIDIA has one of that name.
sys.path.append(str(Path(__file__).parent / "cuda"))


@cache
def has_gpu():
    try:
        _backends.load("cuda")
    except RuntimeError:
        return False
    del _backends._loaded["cuda"]  # or `backend="auto"` would choose it in later tests
    return True


def pytest_addoption(parser):
    parser.addoption("--all-simulated", action="store_true", help="spare the simulated GPU no case")


def pytest_collection_modifyitems(config, items):
    """The simulated GPU is slow, so of a test of every back end it takes only some of the cases."""
    if config.getoption("--all-simulated") or has_gpu():
        return
    cases, spared = defaultdict(list), set()
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("backend") == "cuda":
            slow = item.get_closest_marker("slow_if_simulated")
            if slow and all(item.callspec.params[name] == v for name, v in slow.kwargs.items()):
                spared.add(item)
            else:
                cases[item.function].append(item)
    for own in cases.values():
        kept = max(len(own) // 3, 2)
        spared.update(random.Random(0).sample(own, max(len(own) - kept, 0)))
    config.hook.pytest_deselected(items=list(spared))
    items[:] = [item for item in items if item not in spared]


@pytest.fixture
def simulated(monkeypatch):
    """The simulated GPU, which `backend="cuda"` means during the test."""
    for needed in ("cupy", "numba_cuda"):
        if find_spec(needed) is None:
            pytest.skip(f"the simulated GPU needs {needed}: install gpukde[dev]")
    from simulated_gpu import card, simulation

    monkeypatch.setitem(_backends._loaded, "cuda", simulation().backend)
    card.reset_counts()
    return simulation()


@pytest.fixture
def gpu(request):
    """The CUDA back end: on a real GPU if there is one, and otherwise on the simulated one."""
    if not has_gpu():
        request.getfixturevalue("simulated")
    return _backends.load("cuda")


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def backend(request):
    """The name of each back end in turn."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def device(gpu):
    """`put` copies a NumPy array to the GPU. `get` copies back, and accepts only device arrays."""
    return SimpleNamespace(put=gpu.xp.asarray, get=lambda array: array.get())
