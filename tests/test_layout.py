"""Data flows one way through the package, and imports never point back up."""

import ast
import inspect
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import gpukde

ROOT = Path(gpukde.__file__).parent
LAYERS = ["_backends", "_feedback", "_inputs", "_model", "_lattice", "_readers", "_results"]


def imports_of(path):
    package = ".".join(path.relative_to(ROOT.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in node.names:
                inner = ROOT.parent / module.replace(".", "/") / f"{name.name}.py"
                yield f"{module}.{name.name}" if inner.exists() else module


IMPORTS = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): set(imports_of(path))
    for path in ROOT.rglob("*.py")
}


def layer(module):
    part = (module + ".").split(".")[1]
    return max(LAYERS.index(part), 1) if part in LAYERS else len(LAYERS)


def test_no_import_points_back_up():
    pairs = [(module, used) for module, all_used in IMPORTS.items() for used in all_used]
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) >= len(IMPORTS)


@pytest.mark.parametrize("name", ["density", "mode", "marginals", "bandwidth", "KDE"])
def test_options_are_spelt_out_with_the_same_defaults(name):
    call, defaults = getattr(gpukde, name), inspect.signature(gpukde.KDE).parameters
    for option in inspect.signature(call).parameters.values():
        assert option.kind != option.VAR_KEYWORD
        assert option.default == defaults.get(option.name, option).default
    with pytest.raises(TypeError, match=rf"^{name}.*unexpected keyword argument 'bandwith'"):
        call([[1.0], [2.0]], bandwith=1)
