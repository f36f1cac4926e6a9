"""The number of threads obeys the host."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

from gpukde._backends import working
from gpukde_kernels import settings
from gpukde_kernels.cpu import threads


@pytest.fixture(autouse=True)
def no_limits(monkeypatch):
    for name in ("GPUKDE_THREADS", *settings.HOST_LIMITS):
        monkeypatch.delenv(name, raising=False)
    settings._cores.cache_clear()
    yield
    settings._cores.cache_clear()


@pytest.fixture
def six_cores(monkeypatch):
    """What joblib makes of the affinity and of a container's quota."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 6),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "64"}, 6),
        ({"OMP_NUM_THREADS": "0", "NUMBA_NUM_THREADS": ""}, 6),
        ({"NUMBA_NUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "4", "NUMBA_NUM_THREADS": "5"}, 4),
        ({"OMP_NUM_THREADS": "1", "GPUKDE_THREADS": "7"}, 7),
    ],
)
def test_the_environment_limits_the_threads(six_cores, monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert threads.threads_for(1e12) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this system")
def test_the_affinity_limits_the_threads():
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # of this thread alone
        return settings.most_threads()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(pinned).result() == 1


def test_joblibs_worker_processes_keep_to_their_share():
    with joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=1):
        found = joblib.Parallel(2)(joblib.delayed(settings.most_threads)() for _ in range(2))
    assert found == [1, 1]


def test_calls_from_several_threads_share_the_cores(six_cores):
    together = threading.Barrier(3, timeout=60)

    def call():
        with working("cpu"), working("cpu"):  # calls nest
            together.wait()
            share = threads.threads_for(1e12)
            together.wait()
        return share

    with ThreadPoolExecutor(3) as pool:
        assert [job.result() for job in [pool.submit(call) for _ in range(3)]] == [2, 2, 2]
    assert threads.threads_for(1e12) == 6
