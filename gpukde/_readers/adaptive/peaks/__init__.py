"""The peaks of the adaptive estimate, in any number of columns.

surface    the log density over the warped space, its gradient and its sampling noise
sketch     that surface with fewer kernels, on which all searching is done
ascents    climbing it, and finding its tops
highest    the highest top, made exact
passes     the saddles between the tops
standing   which tops count as peaks
labels     the peak that each point climbs to
"""

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from ..members import AdaptiveMembers
from .highest import highest_point
from .sketch import Surfaces
from .standing import AdaptiveModes


def mode(estimate: AdaptiveMembers) -> Host:
    tol = estimate.options.tol
    found = [highest_point(Surfaces(form, tol)) for form in in_steps(estimate.forms)]
    return _reported(estimate, np.array(found))


def modes(estimate: AdaptiveMembers, min_prominence: float | None) -> AdaptiveModes:
    surfaces = Surfaces(estimate.forms[0], estimate.options.tol)
    found = AdaptiveModes(surfaces, min_prominence, estimate.sample.backend.name)
    found.locations = _reported(estimate, found.locations)
    return found


def _reported(estimate: AdaptiveMembers, points: Host) -> Host:
    """In the period that the caller sees."""
    support = estimate.support
    return points if support is None else np.stack(support.wrap(points.T, np), axis=1)
