"""The compiled back end: Numba loops that release the GIL, on a pool of threads."""

from ..costs import Costs
from ..host import OnHost
from .arrange import arrange
from .coded import summarize_coded
from .count import count
from .direct import direct
from .filter import box, filter
from .gather import gather
from .maps import images, remap
from .neighbors import ThreadedKdTree
from .source import in_shares
from .spread import spread, spread_coded, spread_pieces
from .summarize import summarize
from .threads import each


class CpuBackend(OnHost):
    name = "cpu"
    # `cached` is a second-level cache of 1 MB. Against a lattice far smaller, 2-D rows took 1.15
    # times as long on 1.3e5 cells and 1.5 times on 4.7e5, and 3-D rows 2.7 times on 2.5e6.
    costs = Costs(row=0.3, add=0.05, run=0.2, cell=0.9, share=2, pair=0.5, cached=1.3e5, miss=1)

    each = staticmethod(each)
    in_shares = staticmethod(in_shares)
    remap = staticmethod(remap)
    images = staticmethod(images)
    arrange = staticmethod(arrange)
    summarize = staticmethod(summarize)
    spread = staticmethod(spread)
    spread_pieces = staticmethod(spread_pieces)
    summarize_coded = staticmethod(summarize_coded)
    spread_coded = staticmethod(spread_coded)
    filter = staticmethod(filter)
    box = staticmethod(box)
    gather = staticmethod(gather)
    direct = staticmethod(direct)
    count = staticmethod(count)
    neighbors = staticmethod(ThreadedKdTree)
