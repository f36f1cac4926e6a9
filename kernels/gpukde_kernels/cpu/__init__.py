"""The compiled back end: Numba loops that release the GIL, on a pool of threads."""

from ..costs import Costs
from ..host import OnHost
from .arrange import arrange
from .count import count
from .direct import direct
from .filter import box, filter
from .gather import gather
from .maps import images, remap
from .neighbors import ThreadedKdTree
from .source import in_shares
from .spread import spread, spread_pieces
from .summarize import summarize
from .threads import each


class CpuBackend(OnHost):
    name = "cpu"
    costs = Costs(row=0.3, add=0.05, run=0.2, cell=0.9, share=2, pair=0.5, cached=5e5, miss=1)

    each = staticmethod(each)
    in_shares = staticmethod(in_shares)
    remap = staticmethod(remap)
    images = staticmethod(images)
    arrange = staticmethod(arrange)
    summarize = staticmethod(summarize)
    spread = staticmethod(spread)
    spread_pieces = staticmethod(spread_pieces)
    filter = staticmethod(filter)
    box = staticmethod(box)
    gather = staticmethod(gather)
    direct = staticmethod(direct)
    count = staticmethod(count)
    neighbors = staticmethod(ThreadedKdTree)
