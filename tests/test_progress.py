"""Long work shows a bar where someone watches, and can be interrupted."""

import io
import sys

import numpy as np
import pytest

import gpukde
from gpukde import _feedback
from gpukde_kernels.cpu import threads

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
