"""Members of a batch whose estimates differ only by a shift and a scale are read as one."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..._model.adaptive.form import Adaptive

MOST_MEMBERS = 64  # so that their nodes stay in the cache


class Family(NamedTuple):
    """Member `members[k]` is `form` at `(x - origin[k]) / unit[k]`. Several are always lines."""

    members: Host
    form: Adaptive
    origin: Host  # (members, 1)
    unit: Host


def families(forms: list[Adaptive]) -> list[Family]:
    """The fit gives such members the very same components."""
    alike, found = defaultdict(list), []
    for member, form in enumerate(forms):
        alike[id(form.components)].append(member)
    for members in alike.values():
        for some in np.array_split(members, -(-len(members) // MOST_MEMBERS)):
            form, warps = forms[some[0]], [forms[member].warps[0] for member in some]
            origin, unit = np.zeros((1, 1)), np.ones((1, 1))
            if len(some) > 1:
                origin, unit = np.array([[[w.centres[0]], [w.scale]] for w in warps]).swapaxes(0, 1)
                form = form._replace(warps=(warps[0]._replace(centres=(0.0,), scale=1.0),))
            found.append(Family(some, form, origin, unit))
    return found
