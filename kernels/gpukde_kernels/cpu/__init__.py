"""The compiled back end: Numba loops that release the GIL, on a pool of threads."""

from ..host import OnHost
from ..interface import Costs
from .count import count
from .direct import direct
from .filter import box, filter
from .gather import gather
from .neighbors import ThreadedKdTree
from .spread import spread
from .summarize import summarize


class CpuBackend(OnHost):
    name = "cpu"
    costs = Costs(row=0.3, add=0.02, run=0.3, cell=0.9, share=2, pair=0.5)

    summarize = staticmethod(summarize)
    spread = staticmethod(spread)
    filter = staticmethod(filter)
    box = staticmethod(box)
    gather = staticmethod(gather)
    direct = staticmethod(direct)
    count = staticmethod(count)
    neighbors = staticmethod(ThreadedKdTree)
