"""The state of the simulated machine, which tests read and set."""

import threading
from collections import Counter
from dataclasses import dataclass, field

# Device 0 is small, to keep the tests quick. The next have the limits of an H100, an RTX 4090 and
# a T4. The last is one processor of the 4090, on which few rows reach a steady state.
SMALL, HOPPER, ADA, TURING, SLICE = range(5)
_NAMES = (
    "MultiProcessorCount",
    "MaxThreadsPerMultiProcessor",
    "MaxThreadsPerBlock",
    "MaxSharedMemoryPerBlockOptin",
    "SingleToDoublePrecisionPerfRatio",
    "L2CacheSize",
)
_CARDS = {
    SMALL: ("90", 2, 64, 32, 227 << 10, 2, 50 << 20),
    HOPPER: ("90", 132, 2048, 1024, 227 << 10, 2, 50 << 20),
    ADA: ("89", 128, 1536, 1024, 99 << 10, 64, 72 << 20),
    TURING: ("75", 40, 1024, 1024, 64 << 10, 32, 4 << 20),
    SLICE: ("89", 1, 1536, 1024, 99 << 10, 64, 72 << 20),
}
CAPABILITIES = {device: row[0] for device, row in _CARDS.items()}
ATTRIBUTES = {device: dict(zip(_NAMES, row[1:], strict=True)) for device, row in _CARDS.items()}


class Current(threading.local):
    device = SMALL


@dataclass
class Card:
    current: Current = field(default_factory=Current)
    launches: list = field(default_factory=list)  # the names of kernels, but not CuPy's own
    waits: int = 0  # times that the host had to wait for the device
    global_adds: int = 0  # atomic operations
    shared_adds: int = 0
    runs: dict = field(default_factory=dict)  # by id: a program, and its statements' hits
    largest_allocation: float = float("inf")  # bytes
    dry: bool = False  # record launches without running them

    def reset_counts(self):
        self.launches, self.waits, self.global_adds, self.shared_adds = [], 0, 0, 0
        self.runs = {}

    def count(self, program, hits, global_adds, shared_adds):
        self.runs[id(program)] = program, hits + self.runs.get(id(program), (None, 0))[1]
        self.global_adds += int(global_adds)
        self.shared_adds += int(shared_adds)

    def executed(self):
        """Instructions over all threads, by kernel, opcode and whether that is float64 arithmetic.

        One that its predicate switches off counts too: the card still issues it.
        """
        found = Counter()
        for program, hits in self.runs.values():
            for s, count in zip(program.statements, hits.tolist(), strict=True):
                if s.name != "label":
                    found[program.name, ".".join(s.words), s.is_float64] += count
        return found


card = Card()
