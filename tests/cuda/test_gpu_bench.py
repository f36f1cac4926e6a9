"""A dry run of bench/gpu.py, so that time on a real card is not spent debugging it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "bench" / "gpu.py"
pytestmark = pytest.mark.usefixtures("simulated")


def run(tmp_path, *options):
    command = [sys.executable, SCRIPT, "--output", tmp_path / "report.json", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    return done, json.loads((tmp_path / "report.json").read_text())


def test_dry_run(tmp_path):
    done, report = run(tmp_path, "--simulate")
    assert done.returncode == 0, done.stdout + done.stderr
    assert report["simulated"]
    assert report["steps"]["time 2-D"]["normal / x.sum()"] > 0
    assert report["steps"]["time 2-D"]["in filter_lines, ms"] > 0
    assert report["steps"]["check tiles, 48 KB"]["passed"]


def test_it_carries_on_after_a_failure(tmp_path):
    done, report = run(tmp_path, "--simulate", "--rows", "0", "--only", "time 1-D", "machine")
    assert done.returncode == 1
    assert "failure" in report["steps"]["time 1-D"]
    assert "versions" in report["steps"]["machine"]


def test_counts_keep_under_their_ceilings(tmp_path):
    done, report = run(tmp_path, "--count", "--only", "grid-1d", "grid-2d-scott")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "add_tiles" in report["grid-1d"]["kernels"]
    for case in report.values():
        assert case["instructions"] > 5
        assert all(case[name] <= ceiling for name, ceiling in case["ceilings"].items()), case
