"""What an `Accumulator` asks of the summary that it keeps."""

from typing import Any, Protocol, Self

from .._inputs.sample import Sample
from .._readers.density import Density
from .._readers.estimate import Estimate


class State(Protocol):
    """A summary of weighted rows. It is never changed: adding gives a new one."""

    def settings(self) -> dict[str, Any]:
        """What must be equal for two to merge, by the plural names that an error should use."""

    def one_row(self) -> Sample:
        """A row that could have been added, against which other options can be read."""

    def add(self, sample: Sample, scale: float) -> Self:
        """With the sample's weights times `scale`. Its rows may not have been checked yet."""

    def merge(self, other: Self) -> Self: ...

    def times(self, scale: float) -> Self: ...

    def estimate(self, rows: int) -> Density | Estimate:
        """For `grid`, `density` and `mode`, of so many rows in all."""
