"""What work costs on the current card."""

from ..costs import Costs


def costs(large_tiles: bool) -> Costs:
    # Estimates from the instruction and memory rates of an H100, not measurements. Rows that miss
    # the shared-memory tile go at the rate of global atomics.
    return Costs(
        row=0.0015,
        add=0.0005,
        run=0.0003,
        cell=0.2,
        share=0.2,
        pair=0.005,
        cached=5e5,
        miss=10,
        array_term=0.05,
        chunk=1 << 22,
        portion=1 << 24,
    )
