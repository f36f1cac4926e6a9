"""The back end for NVIDIA GPUs. numba-cuda compiles the kernels; CuPy owns memory and launches.

Importing this package needs neither of them, so that `CudaBackend()` can say what is missing.
"""

import os
from functools import partial

from ..costs import Costs
from ..plain import Plain
from .requirements import check_requirements


class CudaBackend(Plain):
    name = "cuda"

    def __init__(self, large_tiles: bool = True) -> None:
        """With `large_tiles=False`, binning keeps to the 48 KB that every block may have."""
        check_requirements()
        large_tiles &= os.environ.get("GPUKDE_LARGE_TILES") != "0"
        from . import costs, count, direct, filter, gather, gpu, neighbors, spread, summarize

        self._costs = partial(costs.costs, large_tiles)
        self.xp = gpu.cupy
        self.asarray = gpu.asarray
        self.to_host = gpu.to_host
        self.scope = gpu.scope
        self.summarize = summarize.summarize
        self.spread = partial(spread.spread, large_tiles=large_tiles)
        self.filter = filter.filter
        self.box = filter.box
        self.gather = gather.gather
        self.direct = direct.direct
        self.count = count.count
        self.neighbors = neighbors.StripSearch

    @property
    def costs(self) -> Costs:
        return self._costs()
