"""The estimate of data that arrives in chunks."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ._backends import choose, resolve, working
from ._fit import MOST_PERIODS, grid_of
from ._inputs.checks import NothingLeft
from ._inputs.counts import read_counted
from ._inputs.holders import is_arrow_column, is_dataset
from ._inputs.layout import Layout
from ._inputs.options import Options, check_choice, refuse, small_array
from ._inputs.points import by_name, read_points
from ._inputs.read import read_sample, scope_of
from ._inputs.sample import Sample
from ._inputs.widths import given_bandwidth, given_covariance
from ._readers.density import Density
from ._readers.estimate import Estimate
from ._readers.points.queries import Queries
from ._results.grid import Grid
from ._streams.fixed import FixedState
from ._streams.state import State

MOST_DIMENSIONS = 3


class _Held(NamedTuple):
    """A state, and what it stands for in the caller's terms."""

    state: State
    layout: Layout
    d: int
    unit: float  # of the state's weights, in the caller's
    rows: int


class Accumulator:
    """A Gaussian density estimate in one to three dimensions, of samples that come in chunks.

    No range is needed in advance, and memory does not grow with the number of samples. `grid`,
    `mode` and `pdf` keep the same bounds as those of `KDE`. Threads may share it. A pickle of it is
    for another process running the same version of gpukde, not for storage.

    Parameters
    ----------
    bandwidth : "auto", float, array of shape (d,) or dict by column
        "auto" is the adaptive estimate, which is fitted to a summary of the rows when it is read.
        A number is the kernel's standard deviation. A rule would need all the data first.
    covariance : array of shape (d, d), optional
        The kernel's covariance, instead of a bandwidth.
    adjust, kernel, bounds, period, tol, backend, nan_policy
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
        bandwidth: Any = "auto",
        *,
        covariance: Any = None,
        adjust: float = 1.0,
        kernel: str = "gaussian",
        bounds: Any = None,
        period: Any = None,
        tol: float = 1e-3,
        backend: str = "auto",
        nan_policy: str = "raise",
    ) -> None:
        self._options = deepcopy(Options.among(locals()))
        if kernel != "gaussian":
            refuse("Accumulator", f"kernel={kernel!r}")
        name, width = ("bandwidth", bandwidth) if covariance is None else ("covariance", covariance)
        check_choice("nan_policy", nan_policy, ("raise", "omit"))
        resolve(backend)
        if not self._options.adaptive:
            if isinstance(width, str):
                raise TypeError(
                    "an Accumulator needs a number or 'auto' as its bandwidth, or a matrix as its "
                    f"covariance, not {width!r}; gpukde.bandwidth can choose one from a part of "
                    "the data"
                )
            width = np.atleast_1d(_numbers(width, name))
            given = given_bandwidth if covariance is None else given_covariance
            given(width, Layout(), 1, len(width))
        self.__setstate__({"_held": None})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_read": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._held: _Held | None
        vars(self).update(state)
        self._lock = threading.Lock()
        self._read: tuple[_Held, Density | Estimate] | None = None

    def __repr__(self) -> str:
        options, rows = self._options, 0 if self._held is None else self._held.rows
        name = "bandwidth" if options.covariance is None else "covariance"
        factor = options.adjust ** (1 if options.covariance is None else 2)
        given = getattr(options, name)
        width = given if options.adaptive else (factor * _numbers(given, name)).tolist()
        width = dict(zip(given, width, strict=True)) if isinstance(given, Mapping) else width
        return f"Accumulator({name}={width!r}, tol={options.tol:g}, rows={rows})"

    def update(self, chunk: Any, weights: Any = None, *, counts: Any = None) -> "Accumulator":
        """Add samples of shape ``(n,)`` or ``(n, d)``, and return this accumulator.

        Weights are relative across all the chunks; a row without one weighs 1. `counts` are the
        same as repeating each row. A chunk with no row that counts changes nothing, and neither
        does one that raises an error.
        """
        if _has_no_rows(chunk):
            return self
        with scope_of(chunk), np.errstate(all="ignore"), suppress(NothingLeft):
            read = partial(self._read_chunk, chunk)
            sample, layout, unit = read_counted(chunk, weights, counts, read)
            if sample.rows.weights is not None:
                sample.summary()  # which finds the unit of the weights
            unit, empty = unit * float(np.max(sample.weight_unit)), self._empty(sample, layout)
            with self._lock:
                held = self._joined(_Held(empty, layout, sample.d, unit, int(sample.counts[0])))
                state = held.state.add(sample, unit / held.unit)
                omitted = int(sample.known_summary.bad[0]) if sample.known_summary else 0
                self._held = held._replace(state=state, rows=held.rows - omitted)
        return self

    def _read_chunk(self, chunk: Any, weights: Any, name: str) -> tuple[Sample, Layout]:
        """With its columns in the order of the first chunk that named them."""
        policy, names = self._options.nan_policy, self._held and self._held.layout.names
        sample, layout = read_sample(chunk, weights, None, self._options.backend, policy, name=name)
        if layout.names is not None and not layout.scalar:
            columns = by_name(sample.rows.columns, layout.names, names, "chunk")
            sample = Sample(sample.rows._replace(columns=columns), sample.backend_name, policy)
        if layout.batch or sample.d > MOST_DIMENSIONS:
            raise ValueError("an Accumulator takes chunks of shape (n,) or (n, d), for d up to 3")
        return sample, layout._replace(names=names or layout.names, masked=None)

    def _empty(self, sample: Sample, layout: Layout) -> State:
        """A state with no rows, for chunks like this one. It checks them against the options."""
        if not self._options.adaptive:
            return FixedState.empty(self._options, sample, layout)
        from ._streams.adaptive import AdaptiveState  # which imports SciPy's special functions

        state = AdaptiveState.empty(self._options, sample, layout)
        if state.support is not None and state.support.periodic.sum() > MOST_PERIODS:
            raise ValueError("an Accumulator with three periodic axes needs a number as bandwidth=")
        return state

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add all that `other` has taken, and return this accumulator. `other` is unchanged."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"can merge only another Accumulator, not {type(other).__name__}")
        if (theirs := other._held) is not None:
            with self._lock, np.errstate(all="ignore"):
                names = theirs.layout.names or (self._held and self._held.layout.names)
                own = self._empty(theirs.state.one_row(), theirs.layout._replace(names=names))
                _check_alike(own, theirs.state)
                held = self._joined(theirs._replace(state=own))
                added = theirs.state.times(theirs.unit / held.unit)
                self._held = held._replace(state=held.state.merge(added))
        return self

    def _joined(self, new: _Held) -> _Held:
        """What is held, made ready for more rows. `new` describes them, with an empty state."""
        old = self._held
        if old is None:
            return new
        if old.d != new.d:
            raise ValueError(f"cannot add samples in {new.d} dimensions to ones in {old.d}")
        if old.d > 1 and len({old.layout.names, new.layout.names} - {None}) > 1:
            raise ValueError(f"cannot add the columns {new.layout.names} to {old.layout.names}")
        _check_alike(old.state, new.state)
        unit, device = max(old.unit, new.unit), old.layout.device or new.layout.device
        layout = old.layout._replace(device=device, names=old.layout.names or new.layout.names)
        return _Held(old.state.times(old.unit / unit), layout, old.d, unit, old.rows + new.rows)

    @contextmanager
    def _reading(self) -> Iterator[tuple[Layout, Density | Estimate]]:
        held, read = self._held, self._read
        if held is None:
            raise ValueError("the accumulator has no samples yet; call update first")
        with working(choose(self._options.backend, held.layout.device, 0, held.d)):
            if read is None or read[0] is not held:
                self._read = read = held, held.state.estimate(held.rows)
            yield held.layout, read[1]

    def grid(self, size: Any = None, extent: Any = None) -> Grid:
        """The density on a grid. See `gpukde.density`."""
        with self._reading() as (layout, estimate):
            return grid_of(estimate, layout, estimate.bandwidth, size, extent)

    def pdf(self, points: Any) -> Any:
        """The density at points. See `KDE.pdf`."""
        with self._reading() as (layout, estimate):
            columns, shape = read_points(points, layout, estimate.sample.d, estimate.sample.backend)
            queries = Queries(tuple(column[0] for column in columns), np.array([columns[0].size]))
            values = estimate.density(queries) if columns[0].size else columns[0]
            return layout.deliver(values.reshape(shape))

    def mode(self) -> Any:
        """The highest point. See `gpukde.mode`."""
        with self._reading() as (layout, estimate):
            return layout.per_axis(estimate.mode())


def _numbers(width: Any, name: str) -> Host:
    """A dict's are matched to the columns only once a chunk has named those."""
    by_column = name == "bandwidth" and isinstance(width, Mapping)
    return small_array(list(width.values()) if by_column else width, name)


def _check_alike(one: State, other: State) -> None:
    ours, theirs = one.settings(), other.settings()
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise ValueError(
                f"cannot add samples with other {name}: {theirs.get(name)}, not {ours.get(name)}"
            )


def _has_no_rows(chunk: Any) -> bool:
    if is_dataset(chunk):
        return 0 in chunk.sizes.values()
    if isinstance(chunk, list | tuple) or is_arrow_column(chunk):
        return not len(chunk)
    return getattr(chunk, "shape", ())[:1] == (0,)
