"""The compiled back end: Numba loops that release the GIL, on a pool of threads."""

from ..costs import Costs
from ..host import OnHost
from .arrange import arrange
from .count import count
from .direct import direct
from .filter import box, filter
from .gather import gather
from .neighbors import ThreadedKdTree
from .spread import spread
from .summarize import summarize
from .threads import each


class CpuBackend(OnHost):
    name = "cpu"
    costs = Costs(row=0.3, add=0.05, run=0.2, cell=0.9, share=2, pair=0.5, cached=5e5, miss=1)

    each = staticmethod(each)
    arrange = staticmethod(arrange)
    summarize = staticmethod(summarize)
    spread = staticmethod(spread)
    filter = staticmethod(filter)
    box = staticmethod(box)
    gather = staticmethod(gather)
    direct = staticmethod(direct)
    count = staticmethod(count)
    neighbors = staticmethod(ThreadedKdTree)
