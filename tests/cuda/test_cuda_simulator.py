"""The simulated GPU catches what it claims to: planted faults, and what CuPy would refuse."""

import shutil

import numpy as np
import pytest
from comparisons import check_passes, check_spread, check_summarize, normal

pytestmark = pytest.mark.usefixtures("simulated")


def bin_normal(gpu):
    check_spread(gpu, normal(100_000, 1), (300,), 2)


def bin_tied(gpu):
    check_spread(gpu, np.full((1_000_000, 1), 0.03), (301,), 2)


def bin_wide(gpu):
    check_spread(gpu, np.linspace(-7, 7, 100_000)[:, None], (20_000,), 2)


def bin_sorted(gpu):
    check_spread(gpu, normal(100_000, 1), (100_000,), 2)


def summarize(gpu):
    check_summarize(gpu, normal(200_000, 1), resident=False)


def passes(gpu):
    check_passes(gpu, (1, 30))


def bin_untiled(gpu):
    check_spread(gpu, normal(2000, 1), (30,), 2, noise=0)


WRONG, OUTSIDE = "Not equal|not equal", "out of bounds"
RACE, UNWRITTEN = "race in (shared|global) memory", "read before it is written"
FAULTS = {
    "the carry dropped in assembly": ("compiler", " addc.u32 $0", " add.u32 $0", bin_tied, WRONG),
    "a wrong start of shared memory": (
        "compiler",
        "builder.ptrtoint(_block_memory(builder), ir.IntType(32))",
        "ir.IntType(32)(0)",
        bin_normal,
        f"{OUTSIDE}|{WRONG}",
    ),
    "an add that is not atomic": (
        "compiler",
        "red.global.add.f64 [$0], $1;",
        "{ .reg .f64 t; ld.global.f64 t, [$0]; add.f64 t, t, $1; st.global.f64 [$0], t; }",
        bin_untiled,
        RACE,
    ),
    "a plain add": (
        "nodes",
        "atomic_add(job.values, cell, amount)",
        "job.values[cell] += amount",
        bin_untiled,
        RACE,
    ),
    "no barrier before sorting": (
        "partition",
        "barrier()\n    row",
        "row",
        bin_sorted,
        f"{RACE}|{UNWRITTEN}",
    ),
    "no barrier before flushing": (
        "tiles",
        "bad)\n            barrier()",
        "bad)",
        bin_normal,
        RACE,
    ),
    "no barrier in a reduction": (
        "summarize",
        "        barrier()\n",
        "",
        summarize,
        f"{RACE}|{UNWRITTEN}",
    ),
    "a barrier that some skip": (
        "summarize",
        "        barrier()\n",
        "        if thread() != 31:\n            barrier()\n",
        summarize,
        "divergent",
    ),
    "a tile not cleared": ("tiles", "words[word] = 0", "pass", bin_normal, UNWRITTEN),
    "index -1": ("filter", "max(0, -first)", "max(0, -first - 1)", passes, OUTSIDE),
    "no opting in": ("launch", "> PLAIN_SHARED_BYTES", "< 0", bin_wide, "illegal shared memory"),
    "an empty block": ("launch", "(self.threads,)", "(0,)", passes, "illegal block size"),
    "a NumPy argument": (
        "filter",
        "        places,",
        "        positions,",
        passes,
        "device arrays",
    ),
    "no wait for a copy": (
        "pieces",
        "computing.wait_event(copying.record())",
        "",
        summarize,
        WRONG,
    ),
}


@pytest.mark.parametrize(("module", "old", "new", "check", "symptom"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught(tmp_path, module, old, new, check, symptom):
    from simulated_gpu import SOURCE, Simulation

    source = shutil.copytree(SOURCE, tmp_path / "cuda", ignore=shutil.ignore_patterns("*.pyc"))
    text = (source / f"{module}.py").read_text()
    assert text.count(old) == 1
    (source / f"{module}.py").write_text(text.replace(old, new))
    faulty = Simulation(source)
    faulty.module("pieces").PIECE_BYTES = 1 << 20
    with pytest.raises((AssertionError, RuntimeError, TypeError), match=symptom):
        check(faulty.backend)


@pytest.mark.parametrize(
    "mistake",
    [
        "np.asarray(a)",
        "a + host",
        "host * a",
        "a + [1, 2, 3]",
        "host[a.astype(int)]",
        "host[a[0].astype(int)]",
        "a.__setitem__(slice(None), host)",
        "xp.sum(host)",
        "xp.concatenate([a, host])",
        "xp.where(a > 1, a, host)",
        "xp.lexsort((a, a))",
        "xp.nanquantile(a, 0.5)",
        "np.nanquantile(a, 0.5)",
        "xp.errstate",
        "a.max(initial=0)",
        "xp.divide(a, a, where=a > 0)",
        "xp.minimum.reduceat(a, [0])",
        "xp.asarray(host.astype('U3'))",
    ],
)
def test_the_stand_in_refuses(simulated, mistake):
    xp, host = simulated.backend.xp, np.arange(3.0)
    with pytest.raises((TypeError, AttributeError, NotImplementedError, ValueError, IndexError)):
        eval(mistake, {"np": np, "xp": xp, "host": host, "a": xp.asarray(host)})


def test_the_stand_in_allows(simulated):
    xp = simulated.backend.xp
    a = xp.arange(3.0)
    a[np.array([0])] += np.float64(2)
    for result in (a.sum(), a[0], np.exp(a), np.sum(a), np.float64(2) * a, a @ a, xp.sort(a)):
        assert isinstance(result, xp.ndarray)
    assert a.tolist() == [2, 1, 2]


def test_the_installed_cupy_has_what_is_simulated():
    import cupy
    from simulated_gpu import runtime
    from simulated_gpu.card import ATTRIBUTES, HOPPER

    pairs = [(runtime.cuda, cupy.cuda), (runtime.cuda.runtime, cupy.cuda.runtime)]
    pairs += [(runtime.RawModule, cupy.RawModule), (runtime.Device, cupy.cuda.Device)]
    for stand_in, real in pairs:
        assert {name for name in vars(stand_in) if name[0] != "_"} <= set(dir(real))
    assert {"record", "wait_event", "synchronize"} <= set(dir(cupy.cuda.Stream))
    assert hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")
    assert all(hasattr(cupy.cuda.runtime, f"cudaDevAttr{name}") for name in ATTRIBUTES[HOPPER])
