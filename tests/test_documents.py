"""The code in the README, the manual, the docstrings and the examples runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import gpukde

matplotlib.use("agg")
ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page):
    text, namespace = page.read_text(), {"__name__": "page"}
    for block in CODE.findall(text):
        if "cupy" not in block:  # those need a GPU
            exec(compile(block, page.name, "exec"), namespace)
    targets = re.findall(r"\]\((?!http)([^)#]+)", CODE.sub("", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(gpukde.__path__, "gpukde.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_saves_its_picture(script):
    runpy.run_path(str(script))
    assert Path(script.stem + ".png").stat().st_size > 10_000


def test_the_manual_names_everything_public():
    manual = (ROOT / "docs/api.md").read_text()
    methods = [name for name in dir(gpukde.KDE) if not name.startswith("_")]
    assert [name for name in (*gpukde.__all__, *methods) if name not in manual] == []
