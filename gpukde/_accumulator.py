"""The estimate of data that arrives in chunks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from ._backends import choose, resolve, working
from ._inputs.holders import is_arrow_column, is_dataset
from ._inputs.labels import axis_labels
from ._inputs.layout import Layout
from ._inputs.options import Options, check_choice, refuse, small_array
from ._inputs.points import by_name, read_points
from ._inputs.read import read_sample, scope_of
from ._inputs.sample import NothingLeft, Sample
from ._inputs.widths import given_bandwidth
from ._lattice.stream import TILE_SIDES, Stream
from ._readers import replay
from ._readers.estimate import Estimate
from ._readers.grids.extent import (
    Nodes,
    default_nodes,
    default_size,
    read_extent,
    read_size,
    warn_if_coarse,
)
from ._readers.points.queries import Queries
from ._results.grid import Grid


class _State(NamedTuple):
    stream: Stream
    layout: Layout
    unit: float  # of the stream's weights, in the caller's
    low: Host  # no sample lies outside these
    high: Host
    rows: int


class Accumulator:
    """A Gaussian density estimate in one to three dimensions, of samples that come in chunks.

    No range is needed in advance. Memory follows the region that the samples occupy, not their
    number, and `grid`, `mode` and `pdf` keep the same bounds as those of `KDE`. Threads may share
    it. A pickle of it is for another process running the same version of gpukde, not for storage.

    Parameters
    ----------
    bandwidth : float or array of shape (d,)
        The kernel's standard deviation. A rule would need all the data first.
    adjust, kernel, tol, backend, nan_policy
        As for `KDE`. The kernel must be "gaussian".

    Examples
    --------
    >>> import gpukde
    >>> stream = gpukde.Accumulator(0.5)
    >>> for chunk in ([1.0, 2.0], [2.5, 1e9]):
    ...     _ = stream.update(chunk)
    >>> print(f"{stream.mode():.2f} {stream.pdf(2.0):.3f}")
    2.20 0.347
    """

    def __init__(
        self,
        bandwidth: Any,
        *,
        adjust: float = 1.0,
        kernel: str = "gaussian",
        tol: float = 1e-3,
        backend: str = "auto",
        nan_policy: str = "raise",
    ) -> None:
        self._tol = Options(adjust=adjust, kernel=kernel, tol=tol).tol
        if kernel != "gaussian":
            refuse("Accumulator", f"kernel={kernel!r}")
        if isinstance(bandwidth, str):
            raise TypeError(
                f"an Accumulator needs a number as its bandwidth, not {bandwidth!r}; "
                "gpukde.bandwidth can choose one from a part of the data"
            )
        check_choice("nan_policy", nan_policy, ("raise", "omit"))
        resolve(backend)
        self._bandwidth = adjust * small_array(bandwidth, "bandwidth")
        given_bandwidth(self._bandwidth, Layout(), 1, self._bandwidth.size)
        # A labelled bandwidth can be put in order only once the columns are known.
        self._labelled = (
            adjust * bandwidth if axis_labels(bandwidth, "bandwidth") else self._bandwidth
        )
        self._backend, self._nan_policy = backend, nan_policy
        self.__setstate__({"_state": None})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_read": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state: _State | None
        vars(self).update(state)
        self._lock = threading.Lock()
        self._read: tuple[_State, list[Estimate]] | None = None

    def __repr__(self) -> str:
        rows = 0 if self._state is None else self._state.rows
        return f"Accumulator(bandwidth={self._bandwidth.tolist()}, tol={self._tol:g}, rows={rows})"

    def update(self, chunk: Any, weights: Any = None) -> "Accumulator":
        """Add samples of shape ``(n,)`` or ``(n, d)``, and return this accumulator.

        Weights are relative across all the chunks; a row without one weighs 1. A chunk with no row
        that counts changes nothing, and neither does one that raises an error.
        """
        if _has_no_rows(chunk):
            return self
        with scope_of(chunk), np.errstate(all="ignore"):
            sample, layout = read_sample(chunk, weights, None, self._backend, self._nan_policy)
            names = None if self._state is None else self._state.layout.names
            if layout.names is not None and not layout.scalar:
                columns = by_name(sample.rows.columns, layout.names, names, "chunk")
                rows = sample.rows._replace(columns=columns)
                sample = Sample(rows, sample.backend_name, self._nan_policy)
            layout = layout._replace(names=names or layout.names)
            if layout.batch or sample.d not in TILE_SIDES:
                raise ValueError(
                    "an Accumulator takes chunks of shape (n,) or (n, d), for d up to 3"
                )
            try:
                if self._add_quickly(sample, layout):
                    return self
                summary = sample.summary()
            except NothingLeft:
                return self
            bandwidth = given_bandwidth(self._labelled, layout, 1, sample.d)
            on_host = "auto" if sample.backend_name == "cuda" else sample.backend_name
            empty = Stream(bandwidth, replay.stream_binning(self._tol, sample.d), on_host)
            unit, size = float(np.max(sample.weight_unit)), int(sample.counts[0] - summary.bad[0])
            new = _State(empty, layout._replace(masked=None), unit, summary.low, summary.high, size)
            with self._lock:
                state = self._joined(new)
                self._state = state._replace(
                    stream=state.stream.with_sample(sample, unit / state.unit)
                )
        return self

    def _add_quickly(self, sample: Sample, layout: Layout) -> bool:
        """Most chunks fall where the last ones did, and need no pass to find their range."""
        with self._lock:
            old = self._state
            if old is None or sample.rows.weights is not None or old.layout.names != layout.names:
                return False
            if (old.unit, old.stream.d, old.layout.device) != (1, sample.d, layout.device):
                return False
            stream = old.stream.with_sample_inside_hot(sample)
            if stream is None or stream.hot is None:
                return False
            corner, step = stream.hot.corner, stream.lattice.step
            low = np.minimum(old.low, corner * step)
            high = np.maximum(old.high, (corner + stream.hot.values.shape[2:]) * step)
            self._state = _State(
                stream, old.layout, 1.0, low, high, old.rows + int(sample.counts[0])
            )
            return True

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add all that `other` has taken, and return this accumulator. `other` is unchanged."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"can merge only another Accumulator, not {type(other).__name__}")
        if other._tol != self._tol:
            raise ValueError(f"cannot merge accumulators of tol {self._tol:g} and {other._tol:g}")
        sizes = {self._bandwidth.size, other._bandwidth.size} - {1}
        if len(sizes) > 1 or (self._bandwidth != other._bandwidth).any():
            raise ValueError(
                f"cannot merge accumulators of bandwidth {self._bandwidth} and {other._bandwidth}"
            )
        if (theirs := other._state) is not None:
            with self._lock, np.errstate(all="ignore"):
                state = self._joined(theirs)
                added = theirs.stream.times(theirs.unit / state.unit)
                self._state = state._replace(stream=state.stream.plus(added))
        return self

    def _joined(self, new: _State) -> _State:
        """This state, made ready for the other's stream, which is not yet added."""
        old = self._state
        if old is None:
            return new._replace(stream=Stream(*new.stream[:3]))
        if old.stream.d != new.stream.d:
            raise ValueError(
                f"cannot add samples in {new.stream.d} dimensions to ones in {old.stream.d}"
            )
        if old.stream.d > 1 and len({old.layout.names, new.layout.names} - {None}) > 1:
            raise ValueError(f"cannot add the columns {new.layout.names} to {old.layout.names}")
        if (old.stream.bandwidth != new.stream.bandwidth).any():
            raise ValueError("cannot add samples whose columns have other bandwidths")
        unit, device = max(old.unit, new.unit), old.layout.device or new.layout.device
        ends = np.minimum(old.low, new.low), np.maximum(old.high, new.high)
        layout = old.layout._replace(device=device, names=old.layout.names or new.layout.names)
        return _State(old.stream.times(old.unit / unit), layout, unit, *ends, old.rows + new.rows)

    @contextmanager
    def _reading(self) -> Iterator[tuple[_State, list[Estimate]]]:
        state, read = self._state, self._read
        if state is None:
            raise ValueError("the accumulator has no samples yet; call update first")
        backend = choose(self._backend, state.layout.device, 0, state.stream.d)
        with working(backend):
            if read is None or read[0] is not state:
                self._read = read = state, replay.parts_of(state.stream, self._tol, backend)
            yield read

    def grid(self, size: Any = None, extent: Any = None) -> Grid:
        """The density on a grid. See `gpukde.density`."""
        with self._reading() as (state, parts):
            bandwidth, layout = state.stream.bandwidth, state.layout
            sizes = read_size(layout.ordered(size, "size"), state.stream.d, 1)
            if extent is None:
                nodes = self._default_nodes(state, parts, sizes)
            else:
                window = read_extent(layout.ordered(extent, "extent"), state.stream.d, 1)
                nodes = Nodes(*window, sizes or default_size(window, bandwidth))
            grids = [part.grid(nodes) for part in parts]
            values, mass = (_average(parts, [grid[k] for grid in grids]) for k in (0, 1))
            if extent is None and sizes is None:
                warn_if_coarse(nodes, bandwidth, values, mass)
            axes = tuple(layout.per_member(nodes.axis(axis)) for axis in range(state.stream.d))
            values, mass = layout.per_member(values), layout.per_member(mass.clip(0, 1))
            return Grid(
                axes,
                values,
                layout.per_axis(bandwidth.copy()),
                mass,
                grids[0].plan,
                None,
                layout.names,
            )

    def _default_nodes(self, state: _State, parts: list[Estimate], sizes: Any) -> Nodes:
        first, move = parts[0].sample, parts[0].sample.backend.asarray
        chunks = [chunk for part in parts for chunk in part.sample.chunks()]
        ends = list(zip(move(state.low[0]), move(state.high[0]), strict=True))
        clipped = [
            chunk._replace(
                columns=[first.xp.clip(x, *e) for x, e in zip(chunk.columns, ends, strict=True)]
            )
            for chunk in chunks
        ]
        return default_nodes(
            first.collect(clipped), state.stream.bandwidth, sizes, *parts[0].domain(), state.rows
        )

    def pdf(self, points: Any) -> Any:
        """The density at points. See `KDE.pdf`."""
        with self._reading() as (state, parts):
            backend = parts[0].sample.backend
            columns, shape = read_points(points, state.layout, state.stream.d, backend)
            values = _density(parts, [column[0] for column in columns])
            return state.layout.deliver(values.reshape(shape))

    def mode(self) -> Any:
        """The highest point. See `gpukde.mode`."""
        with self._reading() as (state, parts):
            sample = parts[0].sample
            found = replay.mode_candidates(state.stream, parts, self._tol, sample.backend_name)
            best = int(_density(parts, list(sample.backend.asarray(found).T)).argmax())
            return state.layout.per_axis(np.clip(found[best], state.low, state.high))


def _has_no_rows(chunk: Any) -> bool:
    if is_dataset(chunk):
        return 0 in chunk.sizes.values()
    if isinstance(chunk, list | tuple) or is_arrow_column(chunk):
        return not len(chunk)
    return getattr(chunk, "shape", ())[:1] == (0,)


def _density(parts: list[Estimate], columns: list[Array]) -> Array:
    queries = Queries(tuple(columns), np.array([len(columns[0])]))
    return (
        _average(parts, [part.density(queries) for part in parts])
        if len(columns[0])
        else columns[0]
    )


def _average(parts: list[Estimate], values: list[Array]) -> Array:
    weights = [float(part.sample.summary().weight[0]) for part in parts]
    return sum(
        value * (weight / sum(weights)) for value, weight in zip(values, weights, strict=True)
    )
