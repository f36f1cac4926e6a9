"""The one interface between the statistics and the three back ends.

Arrays typed `Array` live where the back end computes. Those typed `Host` are NumPy arrays with an
entry per member, used for planning. All are float64 or int64; only `Rows` holds other types.

A *table* is a piecewise polynomial, shape `(degree + 1, width)`. At position `p`, counted in nodes,
let `first + t = p + 1 - width / 2` with `first` whole and `0 <= t < 1`. The table then gives node
`first + k` the share `sum(table[j, k] * t**j for j in range(degree + 1))`, for `k < width`.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from .costs import Costs
from .maps import Moves, Remap
from .rows import Array, Host, Rows

Coded = tuple[Rows, Host]  # one member's packed rows on the host, and an int32 code for each


class Tally(NamedTuple):
    """What a pass over the rows met, per member.

    A row of weight zero is absent, whatever it holds. Any other row with a NaN or infinite
    coordinate is `bad`, and otherwise absent. `weight` sums the rest, and is not finite if any
    row's weight is negative, NaN or infinite; the pass's other results are then meaningless.
    """

    weight: Host
    bad: Host


class Summary(NamedTuple):
    """A `Tally` with moments. A member with no rows has `low = inf`, `high = -inf` and zeros."""

    weight: Host
    bad: Host
    squared_weight: Host  # Σ w²
    low: Host  # (members, d), like the rest
    high: Host
    mean: Host
    scatter: Host  # Σ w (x − mean)²


class Lattice(NamedTuple):
    """Node `k` of an axis sits at `origin + k * step`, rounded as by `linspace`."""

    origin: Host  # (members, d)
    step: Host


class Sums(NamedTuple):
    """Exact sums to take: number `i` is at `points[i]`, over rows `first[i]` to `last[i]`.

    `member`, `first` and `last` may be on the host, all three. That spares a GPU a wait.
    """

    points: Array  # (m, d)
    member: Array  # (m,), the row of `width` to use
    first: Array
    last: Array
    skip: Array | None = None  # a row to leave out of each sum
    slack: Array | None = None  # Gaussian only: taken off every |t|, down to 0, for upper bounds

    def take(self, some: Any) -> "Sums":
        return Sums(*(None if part is None else part[some] for part in self))


class Search(Protocol):
    """Samples made ready for finding neighbours. It can be pickled, and shared by threads."""

    def nearest(self, points: Array, k: int) -> tuple[Array, Array]:
        """Ascending Euclidean distances from finite `(m, d)` points, and their rows; `(m, k)` each.

        `k` is at most the number of samples. Rows at equal distances come in any order.
        """


class Backend(Protocol):
    name: str
    xp: Any  # numpy or cupy

    @property
    def costs(self) -> Costs: ...

    def asarray(self, array: Any) -> Array:
        """The array where this back end computes, with no copy if it is there already."""

    def to_host(self, array: Array) -> Host: ...

    def scope(self, like: Any) -> AbstractContextManager[Any]:
        """The context for all work on the array `like`: its device, and clear memory errors."""

    def each(self, function: Callable[[Any], object], items: Sequence[Any]) -> None:
        """Call `function` on each of these small, independent jobs, side by side if that helps."""

    def in_shares(self, function: Callable[[Rows], Any], rows: Rows, most: int) -> list[Any]:
        """`function` of each of at most this many `Rows.stretches`, side by side if that helps."""

    def remap(self, rows: Rows, change: Remap) -> Rows:
        """The rows in the new coordinates, row for row and packed."""

    def images(self, rows: Rows, moves: Moves, growth: float) -> Rows:
        """The images alone, in any order within a member. `growth` guesses their number per row."""

    def arrange(self, rows: Rows, codes: Array, members: int) -> Rows:
        """A copy of one member's rows with a member per code, in their order, less code -1.

        The codes lie where the rows do, and so does the result.
        """

    def summarize(self, rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
        """Range and moments; of the finite rows with `low <= x <= high` on all axes, if given."""

    def spread(
        self,
        rows: Rows,
        lattice: Lattice,
        shape: tuple[int, ...],
        tables: Sequence[Host],
        noise: float,
        unit: Host | None = None,
    ) -> tuple[Array, Tally]:
        """Add each row's weight, times its shares by each axis's table, to `(members, *shape)`.

        Without `unit`, the tables are all the same, and a row that would touch a node outside
        `shape` adds nothing. It still counts in the tally.

        With `unit`, shape `(members, d)`, a piece of a table is that long instead of one step.
        Each node inside `shape` with `node - r < x <= node + r`, where `r = unit * width / 2`,
        gets the share that the table gives to node 0 at position `(x - node) / unit`.

        `noise` allows narrow arithmetic: errors in the shares, and the shift of a row in steps,
        may come to that much. At 0, only float64 rounding is allowed.
        """

    def spread_pieces(self, pieces: Callable[[], Iterable[Rows]], *how: Any) -> tuple[Array, Tally]:
        """The sum of `spread` over one or more pieces, each with every member.

        `pieces` makes them afresh, so that another back end can take over a call that has begun.
        """

    def summarize_coded(self, piece: Coded, kinds: int) -> Summary:
        """As if the rows had been arranged."""

    def spread_coded(
        self, pieces: Callable[[], Iterable[Coded]], kept: Host, kinds: int, *how: Any
    ) -> Array:
        """The same for `spread_pieces` without `unit`, with a member for each `kept` code."""

    def filter(
        self, values: Array, axis: int, tables: Host, positions: Host, gain: Host | None = None
    ) -> Array:
        """Sum nodes by their shares at each of the ascending `positions` along one axis.

        `values` is contiguous with members first, and zero beyond its ends. `tables` is
        `(members, degree + 1, width)` and `positions` is `(members, size)`; either may have one
        entry that all members share. Positions may lie any distance outside. With `gain`,
        `(members,)`, the result is multiplied by it and negative values become zero.
        """

    def box(self, values: Array, axis: int, radius: Host, edge: Host) -> Array:
        """One box pass, at a cost that does not depend on `radius`.

        Per member, `2 * radius + 1` taps of 1 lie between two taps of `edge`, all divided by
        their sum. Values are zero beyond the ends.
        """

    def gather(self, values: Array, lattice: Lattice, table: Host, points: Rows) -> Array:
        """The transpose of `spread` without `unit`: a value per row, member after member.

        It is 0 where a node would lie outside, and NaN for a row with a NaN.
        """

    def direct(
        self,
        rows: Rows,
        sums: Sums,
        width: Host,
        profile: Host | None = None,
        pull: bool = False,
        noise: float = 0.0,
    ) -> tuple[Array, Array | None]:
        """`log Σ w Π k(t)` with `t = (x - u) / width`, for each of the sums; -inf for no terms.

        Without `profile`, `k(t) = exp(-t² / 2)`, and the sum never underflows. Otherwise `k` is
        the polynomial in `|t|` with these coefficients, lowest first, for
        `u - width < x <= u + width`; it is zero elsewhere and never negative. `rows.first` and
        `rows.last` are not used, and any `d` is allowed.

        With `pull` (Gaussian only), also the mean of `t` weighted by the terms, `(m, d)`.

        `noise` allows narrow arithmetic: each log may be off by that much. At 0, only float64
        rounding is allowed.
        """

    def count(self, rows: Rows, edges: Sequence[Host]) -> tuple[Array, Tally]:
        """The weight of one member's rows in each bin, `(channels, *bins)`.

        A bin holds `edges[k] <= x < edges[k + 1]`, and an axis's last holds its right edge too.
        If `rows` has one more column than there are axes, a second channel sums weight times that.
        """

    def neighbors(self, samples: Array) -> Search:
        """For finite samples `(n, d)`, whose squared distances do not overflow."""
