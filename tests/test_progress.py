"""Long work shows a bar where someone watches, and can be interrupted."""

import io
import signal
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.spatial
from numba.core import event

import gpukde
from gpukde import _feedback
from gpukde_kernels import progress
from gpukde_kernels.cpu import compiler, threads
from gpukde_kernels.numpy import neighbors

X = np.random.default_rng(0).normal(size=(3000, 5))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def all_work_is_long(monkeypatch):
    monkeypatch.setattr(_feedback, "QUIET_SECONDS", 0)
    monkeypatch.setattr(_feedback, "REDRAW_SECONDS", 0)
    monkeypatch.setattr(threads, "PIECE_NANOSECONDS", 100_000)
    monkeypatch.delenv("GPUKDE_PROGRESS", raising=False)


def drawn(monkeypatch, stream, **options):
    monkeypatch.setattr(sys, "stderr", stream)
    gpukde.KDE(X, bandwidth=1, **options).pdf(X[:500])
    return stream.getvalue()


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_bar_is_drawn_and_cleared(monkeypatch, backend):
    text = drawn(monkeypatch, Terminal(), backend=backend)
    assert "gpukde [###############" in text
    assert text.endswith(" \r")


def test_it_can_be_silenced(monkeypatch):
    assert drawn(monkeypatch, io.StringIO()) == ""
    assert drawn(monkeypatch, Terminal(), progress=False) == ""
    monkeypatch.setenv("GPUKDE_PROGRESS", "0")
    assert drawn(monkeypatch, Terminal()) == ""


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_an_interrupt_stops_the_work_and_spoils_nothing(monkeypatch, backend):
    kde, seen = gpukde.KDE(X, bandwidth=1, backend=backend), []

    def interrupt(_, share):
        seen.append(share)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_feedback.ProgressBar, "_draw", interrupt)
        with pytest.raises(KeyboardInterrupt):
            kde.pdf(X)
    assert len(seen) == 1
    assert seen[0] < 0.1
    assert kde.pdf(X[:5]).min() > 0


@contextmanager
def ctrl_c():
    """Gives a function that presses it, from any thread. The block must end by it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            yield lambda: signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_ctrl_c_stops_a_search_for_neighbours(monkeypatch, backend):
    searched, running = [], []

    class Watched(scipy.spatial.cKDTree):
        def query(self, points, k):  # and no `workers`, which would crash
            running.append(None)
            found = super().query(points, k)
            searched.append(len(points))
            running.pop()
            if threading.current_thread() is threading.main_thread():
                press()
            return found

    monkeypatch.setenv("GPUKDE_THREADS", "2")
    monkeypatch.setattr(threads, "PIECE_NANOSECONDS", progress.PIECE_NANOSECONDS)
    monkeypatch.setattr(scipy.spatial, "cKDTree", Watched)
    z = np.random.default_rng(0).normal(size=(100_000, 10))
    with ctrl_c() as press:
        gpukde.knn_density(z, z, 10, backend=backend)
    assert not running
    assert 0 < sum(searched) < 2 * neighbors.MOST_POINTS


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_ctrl_c_stops_matrix_products(monkeypatch, backend):
    def matmul(*arguments, **options):
        if threading.current_thread() is threading.main_thread():
            press()
        made.append(None)
        return real(*arguments, **options)

    real, made, z = np.matmul, [], np.random.default_rng(0).normal(size=(50_000, 16))
    monkeypatch.setenv("GPUKDE_THREADS", "2")
    monkeypatch.setattr(np, "matmul", matmul)
    with ctrl_c() as press:
        gpukde.knn_density(z, z, 10, backend=backend)
    assert len(made) < 500  # of some 5,000


def test_ctrl_c_stops_the_jobs_on_other_threads(monkeypatch):
    monkeypatch.setenv("GPUKDE_THREADS", "2")
    begun, never, finished = threading.Event(), threading.Event(), []

    def job(item):
        if threading.current_thread() is threading.main_thread():
            begun.wait(60)
            press()
        begun.set()
        for step in range(1000):
            never.wait(0.01)
            progress.report(step, 1000)
        finished.append(item)

    with ctrl_c() as press:
        threads.each(job, range(4))
    assert not finished


def test_ctrl_c_does_not_wait_for_the_compiler_or_spoil_its_work(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUKDE_CACHE_DIR", str(tmp_path))
    loop, returned = compiler.entry(lambda x: x + 1), threading.Event()

    class Slow(event.Listener):
        def on_start(self, _):
            press()
            returned.wait(60)

        def on_end(self, _):
            pass

    with event.install_listener("numba:compile", Slow()), ctrl_c() as press:
        loop(1)
    assert not loop.signatures
    returned.set()
    assert loop(1) == 2
    assert sum(loop.stats.cache_misses.values()) == 1


def test_ctrl_c_does_not_wait_for_a_long_sort():
    long, returned, finished = np.zeros(progress.LONG_ARRAY + 1), threading.Event(), []

    def sort(array):
        press()
        finished.append(returned.wait(60))

    with ctrl_c() as press:
        progress.aside_if_long(sort, long)
    assert not finished
    returned.set()
    with pytest.raises(ValueError, match="sort kind"):
        progress.aside_if_long(np.sort, long, kind="unknown")
