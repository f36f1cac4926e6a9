"""What a grid says about how it was computed."""

from typing import NamedTuple


class Plan(NamedTuple):
    """What ran. In a batch, what ran for the most samples.

    Attributes
    ----------
    backend : "numpy", "cpu" or "cuda"
    method : str
        "binned": spread to a working grid, then filtered. "direct": each kernel added to the nodes
        that it reaches. "moments", "counts": exact, from sums per cell. "exact": every kernel at
        every node. "box": box passes. "points": the nodes evaluated as by `KDE.pdf`.
        "adaptive": the adaptive estimate, whose groups of kernels are each summed in their own way.
    shape : tuple of int
        Of the working grid.
    order : int or None
        Nodes per axis that binning spreads a sample over: 1 is nearest, 2 linear, 4 cubic.
    """

    backend: str
    method: str
    shape: tuple[int, ...]
    order: int | None = None
