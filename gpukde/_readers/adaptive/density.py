"""The adaptive estimate, joined to the readers that build on its sums."""

from collections.abc import Sequence

from gpukde_kernels.rows import Host

from ..density import FoundModes
from . import peaks
from .members import AdaptiveMembers
from .outline import Outline


class AdaptiveDensity(AdaptiveMembers):
    def mode(self) -> Host:
        return peaks.mode(self)

    def modes(self, min_prominence: float | None) -> FoundModes:
        return peaks.modes(self, min_prominence)

    def outlines(self) -> list[Outline]:
        return [Outline(form) for form in self.forms]

    def marginal(self, axes: Sequence[int]) -> "AdaptiveDensity":
        axes, support = list(axes), self.support
        forms = [form.along(axes) for form in self.forms]
        return AdaptiveDensity(
            self.sample.with_columns(axes), self.options, support and support.along(axes), forms
        )
