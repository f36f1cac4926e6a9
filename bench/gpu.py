"""Check and time the CUDA back end on this machine's GPU, from a checkout, within eight minutes.

    python bench/gpu.py --output report.json
    python bench/gpu.py --count --output counts.json    # needs no GPU: see gpu_counts.py

It needs CuPy and numba-cuda, but no install of gpukde and no network. Steps run in a worker
process, which is replaced after a failure: a kernel's fault spoils its process for good.
"""

import argparse
import json
import multiprocessing
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

ROOT = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(ROOT / folder) for folder in ("", "kernels", "tests/cuda")]

# ruff: noqa: E402
import comparisons as compare
import numpy as np

import gpukde
from gpukde import _backends
from gpukde.__main__ import check, versions
from gpukde_kernels.cuda import CudaBackend
from gpukde_kernels.interface import Sums

TOTAL_SECONDS, STEP_SECONDS = 460, 90
BYTES_PER_ROW = 72  # that the peer and the test data need together
CASES = {1: (1024, 0.05), 2: (512, 0.07), 3: (128, 0.15)}  # nodes per axis, and bandwidth

Findings = dict[str, Any]


class Machine:
    """The back ends of one worker, and how to time them."""

    def __init__(self, simulate: bool, rows: int | None) -> None:
        self.simulate = simulate
        if simulate:
            simulation = import_module("simulated_gpu").simulation()
            self.large, self.plain = simulation.backend, simulation.plain_backend
            fitting, CASES[3] = 40_000, (16, 1.0)  # filtering 128³ nodes would take a minute
        else:
            self.large, self.plain = CudaBackend(), CudaBackend(large_tiles=False)
            self.large.xp.get_default_memory_pool().free_all_blocks()
            fitting = min(10**9, self.large.xp.cuda.Device().mem_info[0] // BYTES_PER_ROW)
        self.xp, self.rows = self.large.xp, fitting if rows is None else rows
        _backends._loaded["cuda"] = self.large

    def milliseconds(self, call: Callable[[], Any]) -> float:
        """The best of five runs, or of as many as fit in two seconds, after one that compiles."""
        times: list[float] = []
        while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 2 and not self.simulate):
            self.xp.cuda.get_current_stream().synchronize()
            start = time.perf_counter()
            call()
            self.xp.cuda.get_current_stream().synchronize()
            times.append(time.perf_counter() - start)
        return 1e3 * min(times[1:])

    def kernel_milliseconds(self, call: Callable[[], Any]) -> dict[str, float]:
        """Each kernel's launches, timed alone. What the call takes beyond them is the host's."""
        kernel = import_module(f"{type(self.large).__module__}.launch").Kernel
        launch, wait = kernel.launch, self.xp.cuda.get_current_stream().synchronize
        found: dict[str, float] = defaultdict(float)

        def timed(own: Any, *arguments: Any) -> None:
            wait()
            start = time.perf_counter()
            launch(own, *arguments)
            wait()
            found[f"in {own.function.__name__}, ms"] += 1e3 * (time.perf_counter() - start)

        with patch.object(kernel, "launch", timed):
            call()
        return found

    def sample(self, rows: int, d: int) -> Any:
        """Normal float32 rows on the device, which repeat after several million."""
        block = self.large.asarray(compare.normal(min(rows, 5_000_011), d, "f4"))
        return self.xp.tile(block, (-(-rows // len(block)), 1))[:rows]


def density(x: Any, **options: Any) -> Any:
    size, bandwidth = CASES[x.shape[1]]
    return gpukde.density(x, size, (-6, 6), bandwidth=bandwidth, backend="cuda", **options)


def describe(machine: Machine) -> Findings:
    found: Findings = {"versions": versions(), "rows": machine.rows}
    if not machine.simulate:
        runtime = machine.xp.cuda.runtime
        found["card"] = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        found["driver"], found["runtime"] = runtime.driverGetVersion(), runtime.runtimeGetVersion()
    return found


def check_tiles(machine: Machine, large: bool) -> None:
    gpu, n = machine.large if large else machine.plain, min(machine.rows, 500_000)
    weights = np.random.default_rng(0).lognormal(0, 3, n)
    for shape, width in (((3000,), 2), ((100_000,), 2), ((600, 600), 3), ((400, 400), 4)):
        compare.check_spread(gpu, compare.normal(n, len(shape), "f4"), shape, width)
        compare.check_spread(gpu, compare.normal(n, len(shape)), shape, width, weights)
        compare.check_spread(gpu, np.full((10 * n, len(shape)), 0.1), shape, width)
    compare.check_spread(gpu, compare.normal(n, 3, "f4"), (70, 60, 80), 4)


def check_primitive(machine: Machine, name: str) -> None:
    gpu, n = machine.large, min(machine.rows, 500_000)
    for d in (1, 2, 3):
        x, counts = compare.normal(n, d), [n - 1003, 0, 3, 1000]
        x[5] = np.nan
        if name == "summarize":
            compare.check_summarize(gpu, x, np.arange(n) % 7.0, counts)
        elif name == "spread":
            compare.check_spread(gpu, x, (30,) * d, 4, None, counts, noise=0)
            compare.check_stretched(gpu, x[:2000], (9,) * d)
        elif name == "filter and box":
            compare.check_passes(gpu, (2, *(40,) * d))
        elif name == "gather":
            compare.check_gather(gpu, x, (30,) * d, 4, counts)
        elif name == "count":
            compare.check_count(gpu, x, [np.linspace(-2, 2, 31) ** (1 + 2 * j) for j in range(d)])
        elif name == "neighbors":
            compare.check_neighbors(gpu, x[6:5000], 2 * x[6:100], 7)
        else:
            last = np.r_[np.arange(1000) % 50, n, n // 2]
            for profile in (None, np.array([1.0, 0, -1])):
                compare.check_direct(gpu, x, 0 * last, last, profile)


def check_streaming(machine: Machine) -> None:
    x = compare.normal(min(machine.rows, 48_000_000), 1)  # more than the ring of buffers holds
    compare.check_spread(machine.large, x, (3000,), 2, resident=False)
    compare.check_spread(machine.large, x.reshape(-1, 2), (600, 600), 2, resident=False)


def check_public(machine: Machine) -> None:
    verdict, reason = check("cuda")
    assert verdict == "ok", reason


def check_huge(machine: Machine) -> None:
    rows = machine.rows if machine.simulate else 2**31 + 1000
    x = machine.xp.broadcast_to(machine.xp.ones((1, 1), "f4"), (rows, 1))
    np.testing.assert_allclose(density(x).values.get().sum() * 12 / 1023, 1, rtol=1e-3)


def check_library(machine: Machine, name: str) -> Findings | None:
    if machine.simulate or find_spec(name) is None:
        return {"skipped": f"no {name} on a GPU"}
    x = machine.sample(min(machine.rows, 10**7), 2)
    library = import_module("jax.numpy" if name == "jax" else name)
    doubled = library.from_dlpack(x) * 2  # still being written when gpukde is called
    got, expected = density(doubled).values.get(), density(x * 2).values.get()
    np.testing.assert_allclose(got, expected, atol=1e-4 * expected.max())
    return None


def time_density(machine: Machine, d: int) -> Findings:
    xp, clock = machine.xp, machine.milliseconds
    fewer = 20 if machine.simulate else 2  # in three dimensions
    x = machine.sample(machine.rows // (fewer if d == 3 else 1), d)
    ms = {"x.sum()": clock(x.sum), "normal": clock(lambda: density(x))}
    kernels = machine.kernel_milliseconds(lambda: density(x))
    ms["mode"] = clock(lambda: gpukde.mode(x, bandwidth=CASES[d][1]))
    for name, make in {
        "all equal": lambda: xp.full_like(x, 0.1),
        "sorted": lambda: x[xp.argsort(x[:, 0])],
        "heavy tails": lambda: x * abs(x),
        "float64": lambda: x.astype(float),
    }.items():
        ms[name] = clock(partial(density, make()))
    ms["weighted"] = clock(partial(density, x, weights=abs(x[::-1, 0])))
    plan, _backends._loaded["cuda"] = density(x).plan, machine.plain
    ms["normal, 48 KB"] = clock(lambda: density(x))
    return {
        "rows": len(x),
        "plan": str(plan),
        **{f"{name}, ms": value for name, value in ms.items()},
        **kernels,
        "x.sum(), GB/s": x.nbytes / ms["x.sum()"] / 1e6,
        "normal / x.sum()": ms["normal"] / ms["x.sum()"],
        "all equal / normal": ms["all equal"] / ms["normal"],
        "targets": {1: "2 and 2", 2: "5 and 2", 3: "20 and 2"}[d],
    }


def time_rules(machine: Machine, d: int) -> Findings:
    """Calls that choose their own bandwidth and extent, and so read the rows more than once."""
    x = machine.sample(machine.rows, d)
    found: Findings = {"x.sum(), ms": machine.milliseconds(x.sum)}
    for name, call in {
        "default": partial(gpukde.density, x),
        "fixed": partial(gpukde.density, x, bandwidth="fixed"),
        "Scott": partial(gpukde.density, x, bandwidth="scott"),
    }.items():
        found[f"{name}, plan"] = str(call().plan)
        found[f"{name} / x.sum()"] = machine.milliseconds(call) / found["x.sum(), ms"]
    return found | {"targets": {1: "6, none and 4", 2: "12, none and 10"}[d]}


def time_peer(machine: Machine, d: int) -> Findings:
    x, (size, bandwidth) = machine.sample(machine.rows, d), CASES[d]
    ndimage = import_module("scipy.ndimage" if machine.simulate else "cupyx.scipy.ndimage")

    def histogram_and_blur() -> None:
        counts, _ = machine.xp.histogramdd(x, bins=size, range=[(-6, 6)] * d)
        ndimage.gaussian_filter(counts.get() if machine.simulate else counts, bandwidth * size / 12)

    ours, peer = machine.milliseconds(lambda: density(x)), machine.milliseconds(histogram_and_blur)
    return {"ours, ms": ours, "histogramdd + blur, ms": peer, "speed-up": peer / ours, "target": 10}


def time_host(machine: Machine) -> Findings:
    found: Findings = {}
    for d in (1, 2):
        on_device = machine.sample(machine.rows // d, d)
        x = on_device.get()
        memory = machine.xp.cuda.alloc_pinned_memory(x.nbytes)
        pinned = np.frombuffer(memory, x.dtype, x.size).reshape(x.shape)
        transfer = machine.milliseconds(partial(on_device.set, pinned))
        found[f"{d}-D pinned transfer, GB/s"] = x.nbytes / transfer / 1e6
        found[f"{d}-D share of that rate"] = transfer / machine.milliseconds(partial(density, x))
    return found | {"target": 0.8}


def time_exact(machine: Machine) -> Findings:
    xp, found = machine.xp, {}
    n = min(machine.rows, 10**6)
    for d, count in ((2, 4), (2, n // 100), (16, n // 100)):
        x = machine.sample(n, d).astype(float)
        zeros, rows = xp.zeros(count, int), compare.rows_of(x, move=machine.large.asarray)
        sums = Sums(x[:count], zeros, zeros, zeros + n)
        ms = machine.milliseconds(partial(machine.large.direct, rows, sums, np.ones((1, d))))
        found[f"{count} sums in {d}-D, pairs per ns"] = count * n / ms / 1e6
    return found


def time_points(machine: Machine, d: int) -> Findings:
    n = min(machine.rows, 10**6) // (20 if machine.simulate else 1)
    x, count = machine.sample(n, d), n // (100 if d > 3 else 10)
    kde = partial(gpukde.KDE, x, bandwidth=0.1 if d < 4 else 0.5, copy=False)
    found = {
        f"{method}, ms": machine.milliseconds(lambda m=method: kde(method=m).logpdf(x[:count]))
        for method in ("auto", "exact")
    }
    if machine.simulate or find_spec("torch") is None:
        return found | {"peer": "no torch on a GPU"}
    torch = import_module("torch")
    scaled = torch.from_dlpack(x) / (0.1 if d < 4 else 0.5)

    def chunked() -> None:
        for points in scaled[:count].split(1024):
            torch.logsumexp(-0.5 * torch.cdist(points, scaled) ** 2, dim=1)
        torch.cuda.synchronize()

    peer = machine.milliseconds(chunked)
    ratios = {f"speed-up, {name[:-4]}": peer / ms for name, ms in found.items()}
    return found | {"cdist + logsumexp, ms": peer, **ratios, "target": 5}


def time_batches(machine: Machine) -> Findings:
    xp, clock, members = machine.xp, machine.milliseconds, 4 if machine.simulate else 1000
    draws = machine.sample(4000 * 2 * members, 1).reshape(4000, -1)
    sets = machine.sample(5000 * members, 2).reshape(members, -1, 2)
    x = machine.sample(10_000 * members, 1)[:, 0]
    labels = (xp.linspace(0.1, 0.99, len(x)) ** 4 * 10 * members).astype(int)
    return {
        "marginals, ms": clock(lambda: gpukde.marginals(draws, 512, bandwidth="silverman")),
        "groups, ms": clock(lambda: gpukde.density(x, 512, groups=labels, bandwidth="silverman")),
        "modes, ms": clock(lambda: gpukde.mode(sets, weights=abs(sets[..., 0]), bandwidth=0.2)),
    }


PRIMITIVES = ("summarize", "spread", "filter and box", "gather", "direct", "count", "neighbors")
STEPS: dict[str, Callable[[Machine], Findings | None]] = {
    "machine": describe,
    **{f"check {name}": partial(check_primitive, name=name) for name in PRIMITIVES},
    "check tiles, 48 KB": partial(check_tiles, large=False),
    "check tiles, large": partial(check_tiles, large=True),
    "check density": check_public,
    **{f"time {d}-D": partial(time_density, d=d) for d in CASES},
    **{f"time {d}-D, default and Scott": partial(time_rules, d=d) for d in (1, 2)},
    "check streaming": check_streaming,
    "check 2^31 rows": check_huge,
    "time host data": time_host,
    "time exact sums": time_exact,
    **{f"time logpdf, {d}-D": partial(time_points, d=d) for d in (2, 8)},
    "time batches": time_batches,
    **{f"time {d}-D peer": partial(time_peer, d=d) for d in (1, 2)},
    **{f"check {name}": partial(check_library, name=name) for name in ("torch", "jax")},
}


def run_step(name: str, simulate: bool, rows: int | None) -> Findings:
    try:
        return STEPS[name](Machine(simulate, rows)) or {"passed": True}
    except Exception:
        return {"failure": traceback.format_exc()}


def show(name: str, found: Findings) -> None:
    print(name)
    for key, value in found.items():
        print(f"  {key}: {value:{'.4g' if isinstance(value, float) else ''}}", flush=True)


def count_instructions(output: Path, only: list[str] | None) -> int:
    from bench.gpu_counts import CASES, count

    report: dict[str, Findings] = {}
    for name in only or CASES:
        report[name] = count(CASES[name])
        show(name, report[name])
        output.write_text(json.dumps(report, indent=1))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True, help="JSON, rewritten at each step")
    parser.add_argument("--only", nargs="+", metavar="STEP", help="steps to run, or cases to count")
    parser.add_argument("--rows", type=int, help="rows to time (default: 1e9, or what fits)")
    parser.add_argument("--simulate", action="store_true", help="a dry run with no GPU")
    parser.add_argument("--count", action="store_true", help="count instructions, with no GPU")
    options = parser.parse_args()
    if options.count:
        return count_instructions(options.output, options.only)
    if unknown := set(options.only or ()) - set(STEPS):
        parser.error(f"there is no step {unknown.pop()!r}; choose from {list(STEPS)}")
    if options.simulate:
        print("This is a dry run on a simulated GPU. Its times mean nothing.")
    deadline, worker = time.monotonic() + TOTAL_SECONDS, None
    steps: dict[str, Findings] = {}
    for name in options.only or STEPS:
        seconds = max(0, min(STEP_SECONDS, deadline - time.monotonic()))
        worker = worker or multiprocessing.get_context("spawn").Pool(1)
        pending = worker.apply_async(run_step, (name, options.simulate, options.rows))
        try:
            steps[name] = pending.get(None if options.simulate else seconds)
        except multiprocessing.TimeoutError:
            steps[name] = {"failure": f"no answer in the {seconds:.0f} s that it had"}
        if "failure" in steps[name]:
            worker.terminate()
            worker = None
        show(name, steps[name])
        report = {"simulated": options.simulate, "steps": steps}
        options.output.write_text(json.dumps(report, indent=1))
    if worker:
        worker.terminate()
    return int(any("failure" in found for found in steps.values()))


if __name__ == "__main__":
    sys.exit(main())
