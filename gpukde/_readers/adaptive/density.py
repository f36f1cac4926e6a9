"""The adaptive estimate, joined to the readers that build on its sums."""

from collections.abc import Sequence

import numpy as np

from gpukde_kernels.rows import Array, Host

from ..density import FoundModes
from ..grids.extent import Nodes
from . import peaks
from .members import AdaptiveMembers
from .noise import noise_on_axes
from .outline import Outline


class AdaptiveDensity(AdaptiveMembers):
    def mode(self) -> Host:
        return peaks.mode(self)

    def modes(self, min_prominence: float | None) -> FoundModes:
        return peaks.modes(self, min_prominence)

    def noise(self, nodes: Nodes, values: Array) -> Array:
        backend, axes = self.sample.backend, [nodes.axis(j) for j in range(self.sample.d)]
        found = [
            noise_on_axes(self.sums(member), [axis[member] for axis in axes], own)
            for member, own in enumerate(backend.to_host(values))
        ]
        return backend.asarray(np.array(found))

    def outlines(self) -> list[Outline]:
        return [Outline(form) for form in self.forms]

    def marginal(self, axes: Sequence[int]) -> "AdaptiveDensity":
        axes, support = list(axes), self.support
        forms = [form.along(axes) for form in self.forms]
        return AdaptiveDensity(
            self.sample.with_columns(axes), self.options, support and support.along(axes), forms
        )
