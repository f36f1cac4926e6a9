"""The back end that needs no compiler: array operations on chunks that stay in cache."""

from ..costs import Costs
from ..host import OnHost
from .count import count
from .direct import direct
from .filter import box, filter
from .gather import gather
from .neighbors import KdTree
from .spread import spread
from .summarize import summarize


class NumpyBackend(OnHost):
    name = "numpy"
    costs = Costs(row=4, add=2.5, run=1, cell=6, share=15, pair=12, cached=5e5, miss=0.5)

    summarize = staticmethod(summarize)
    spread = staticmethod(spread)
    filter = staticmethod(filter)
    box = staticmethod(box)
    gather = staticmethod(gather)
    direct = staticmethod(direct)
    count = staticmethod(count)
    neighbors = staticmethod(KdTree)
