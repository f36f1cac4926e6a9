"""Data that is never in one place."""

import time
import tracemalloc

import dask.array as da
import numpy as np

import gpukde

from ..harness import Contest, case, normal
from .grids import EXTENT, SETUPS

_, SIZE, BANDWIDTH = SETUPS[2]
CHUNK = 10**6


def density(x):
    return gpukde.density(x, SIZE, EXTENT, bandwidth=BANDWIDTH)


@case("stream-rate")
def rate():
    """1e8 rows, so that neither contender finds its data in the cache."""
    x = normal(1e8, 2)

    def stream():
        accumulator = gpukde.Accumulator(BANDWIDTH)
        for start in range(0, len(x), CHUNK):
            accumulator.update(x[start : start + CHUNK])
        return accumulator.grid(SIZE, EXTENT)

    return Contest(stream, {"density in memory": lambda: density(x)}, 0.7, data=x)


@case("stream-1e9")
def billion():
    def run():
        rng, accumulator, seconds = np.random.default_rng(0), gpukde.Accumulator(BANDWIDTH), 0.0
        tracemalloc.start()
        for _ in range(10**9 // CHUNK):
            chunk = rng.standard_normal((CHUNK, 2))
            start = time.perf_counter()
            accumulator.update(chunk)
            seconds += time.perf_counter() - start
        accumulator.grid(SIZE, EXTENT)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{seconds:.2f} s for 1e9 rows in {peak / 1e6:.0f} MB (target 500)"

    chunk = normal(CHUNK, 2)
    accumulator = gpukde.Accumulator(BANDWIDTH)
    return Contest(lambda: accumulator.update(chunk), note=run)


def blocks(n):
    """Persisted blocks that share one array's memory, so that 1e9 rows fit."""
    part = da.from_array(normal(1e7, 2), chunks=(2_500_000, 2)).persist()
    return da.concatenate([part] * int(n // 1e7))


@case("dask-histogram")
def against_histogramdd():
    x = blocks(1e8)
    peer = da.histogramdd(x, bins=(SIZE, SIZE), range=[EXTENT] * 2)[0]
    return Contest(lambda: density(x), {"dask.array.histogramdd": peer.compute}, 10)


@case("dask-1e7", 1e7)
@case("dask-1e8", 1e8)
@case("dask-1e9", 1e9)
def overhead(n):
    x, in_memory = blocks(n), normal(1e7, 2)

    def floor():
        # Dask would add up a repeated block only once.
        x.map_blocks(lambda block, block_id: block, meta=x._meta).sum().compute()
        for _ in range(int(n // 1e7)):
            density(in_memory)

    return Contest(lambda: density(x), {"sum + density in memory": floor}, 1 / 1.5)
