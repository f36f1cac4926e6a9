"""`python -m gpukde`."""

import re

import pytest

from gpukde import __main__, _backends


def verdicts(capsys):
    output = capsys.readouterr().out
    assert output.startswith("Python 3")
    return dict(re.findall(r"^(numpy|cpu|cuda) +(.*)", output, re.MULTILINE))


@pytest.mark.usefixtures("gpu")
def test_every_back_end_passes(capsys):
    assert __main__.main() == 0
    assert [line.split()[0] for line in verdicts(capsys).values()] == ["ok"] * 3


def test_a_missing_back_end_is_explained_and_no_failure(monkeypatch, capsys):
    def refuse():
        raise RuntimeError("no driver")

    monkeypatch.setattr("gpukde_kernels.cuda.check_requirements", refuse)
    monkeypatch.delitem(_backends._loaded, "cuda", raising=False)
    assert __main__.main() == 0
    assert verdicts(capsys)["cuda"] == "unavailable  no driver"


@pytest.mark.parametrize("fault", ["off the exact sum", "ZeroDivisionError"])
def test_a_broken_back_end_fails(gpu, monkeypatch, capsys, fault):
    spread = gpu.spread

    def broken(*args, **kwargs):
        values, tally = spread(*args, **kwargs)
        return values * (1.01 / (fault != "ZeroDivisionError")), tally

    monkeypatch.setattr(gpu, "spread", broken)
    assert __main__.main() == 1
    found = verdicts(capsys)
    assert re.match(f"FAILED +{fault}", found["cuda"])
    assert found["cpu"].startswith("ok")
