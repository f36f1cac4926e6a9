"""The tally of a binning pass, kept on the device until the pass ends."""

from typing import NamedTuple

import cupy

from ..interface import Tally
from .compiler import atomic_add, device
from .launch import Pointer

SLOTS = 1024  # over all members


class Counters(NamedTuple):
    """Several slots per member, so that threads which finish together do not queue."""

    totals: Pointer  # (members, slots, 2)
    slots: int

    @classmethod
    def zeros(cls, members: int) -> "Counters":
        slots = max(1, SLOTS // max(1, members))
        return cls(cupy.zeros((members, slots, 2)), slots)

    def take(self, members: slice) -> "Counters":
        return Counters(self.totals[members], self.slots)

    def to_host(self) -> Tally:
        return Tally(*self.totals.get().sum(axis=1).T)


@device
def count(counters: Counters, member: int, walker: int, weight: float, bad: float) -> None:
    slot = 2 * (member * counters.slots + walker % counters.slots)
    if weight != 0:
        atomic_add(counters.totals, slot, weight)
    if bad != 0:
        atomic_add(counters.totals, slot + 1, bad)
