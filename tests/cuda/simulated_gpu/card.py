"""The state of the simulated machine, which tests read and set."""

import threading
from dataclasses import dataclass, field

# Device 0 is small, to keep the tests quick. Device 1 has the limits of an H100.
SMALL, HOPPER = 0, 1
ATTRIBUTES = {
    SMALL: {
        "MultiProcessorCount": 2,
        "MaxThreadsPerMultiProcessor": 64,
        "MaxThreadsPerBlock": 32,
        "MaxSharedMemoryPerBlockOptin": 227 * 1024,
    },
    HOPPER: {
        "MultiProcessorCount": 132,
        "MaxThreadsPerMultiProcessor": 2048,
        "MaxThreadsPerBlock": 1024,
        "MaxSharedMemoryPerBlockOptin": 227 * 1024,
    },
}


class Current(threading.local):
    device = SMALL


@dataclass
class Card:
    current: Current = field(default_factory=Current)
    launches: list = field(default_factory=list)  # not CuPy's own: (name, signature, threads)
    waits: int = 0  # times that the host had to wait for the device
    global_adds: int = 0  # float64 atomic additions
    shared_adds: int = 0
    largest_allocation: float = float("inf")  # bytes
    dry: bool = False  # record launches without running them

    def reset_counts(self):
        self.launches, self.waits, self.global_adds, self.shared_adds = [], 0, 0, 0


card = Card()
