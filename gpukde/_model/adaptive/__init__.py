"""The adaptive estimate: kernels whose width and shape follow the data.

    condense     the only passes over the rows: a table of bounded size, on the host
    column       what each column's ties mean: rounding, point masses or copies
    warp         a map of each axis that takes out skew, heavy tails, poles and edges
    guide        a mixture of normals in the warped space, grown by EM on `cells`
    search       the warps (proposed by `warp_search`) and the guide, chosen together
    smoothing    the width of the kernels that each normal puts on its rows
    form         the result and its formula, which is all that a reader needs

Everything after `condense` is NumPy on the host, so every back end makes the same choices.
"""

from gpukde_kernels.progress import in_steps

from ..._inputs.sample import Sample
from ..support import Support
from .condense import condense
from .finish import fit
from .form import Adaptive

__all__ = ["Adaptive", "adapt"]


def adapt(sample: Sample, support: Support | None, adjust: float = 1.0) -> list[Adaptive]:
    """The estimate of each member. None may have a constant column."""
    members = [slice(m, m + 1) for m in range(sample.members)]
    return [fit(condense(sample.take(member), support), adjust) for member in in_steps(members)]
