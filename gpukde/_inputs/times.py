"""Dates and durations. They become days on the way in, so that everything else sees numbers."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from importlib import import_module
from importlib.util import find_spec
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from gpukde_kernels.rows import Host

from .holders import arrow_backed, is_arrow_column

TIMES = date, timedelta, np.datetime64, np.timedelta64
_SECONDS_A_DAY = 86_400
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FINE = "ns", "ps", "fs", "as"
# The options that are in the columns' units.
_LENGTHS, _PLACES, _PAIRS = ("bandwidth", "period"), ("low", "high"), ("bounds", "extent")
_AT_ONCE = 1 << 15  # rows whose temporaries stay in the cache


def zone_of(values: Any) -> tzinfo | None:
    """Of a pandas, Polars or Arrow column."""
    values = arrow_backed(values)
    kind = values.type if is_arrow_column(values) else getattr(values, "dtype", None)
    zone = getattr(kind, "tz", None) or getattr(kind, "time_zone", None)
    if not isinstance(zone, str):
        return zone
    return datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)


def without_zone(values: Any) -> Any:
    """In a holder that gives NumPy its dates in UTC, and not as an object each."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", None) in ("m", "M") and hasattr(dtype, "pyarrow_dtype"):
        return arrow_backed(values)
    return np.asarray(values, f"M8[{values.dtype.unit}]") if hasattr(dtype, "tz") else values


def holds_times(array: Any) -> bool:
    if array.dtype.kind == "O":
        return any(issubclass(kind, TIMES) for kind in set(map(type, array.flat)))
    return array.dtype.kind in "mM"


def _is_missing(value: Any) -> bool:
    return type(value).__name__ in ("NoneType", "NAType") or value != value


def times_from_objects(objects: Host, what: str) -> tuple[Host, tzinfo | None]:
    """`datetime64` or `timedelta64` of a 1-D array, with the zone of the first date."""
    present = np.array([not _is_missing(value) for value in objects], bool)
    values = objects[present]
    kinds = set(map(_kind_of, values))
    if len(kinds) > 1:
        raise TypeError(f"{what} mixes {' and '.join(sorted(kinds))} in one column")
    dtype = "m8" if kinds == {"durations"} else "M8"
    found = np.array([_as_numpy(value) for value in values], dtype)
    times = np.full(len(objects), "NaT", found.dtype)
    times[present] = found
    return times, values[0].tzinfo if kinds == {"zoned dates"} else None


def _kind_of(value: Any) -> str:
    if isinstance(value, timedelta | np.timedelta64):
        return "durations"
    if isinstance(value, TIMES):
        return "dates with no zone" if getattr(value, "tzinfo", None) is None else "zoned dates"
    return "numbers" if isinstance(value, Real) else "text" if isinstance(value, str) else "objects"


def _as_numpy(value: Any) -> Any:
    if hasattr(value, "to_numpy"):  # pandas', which have nanoseconds
        return value.to_numpy()
    if getattr(value, "tzinfo", None) is not None:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


def as_objects(values: Any) -> Host:
    """Nested values, each as it is. NumPy would give a number the unit of a duration beside it."""

    def nested(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            if not np.ndim(value):
                return value[()] if isinstance(value, np.ndarray) else value
            value = value if zone_of(value) else np.asarray(value)
        return [nested(one) for one in value]

    return np.array(nested(values), object)


class Clock(NamedTuple):
    """How one column's dates or durations stand to its numbers, which count days.

    Dates count from the midnight before the earliest. Counted from 1970, float64 would not tell
    apart two that are a tenth of a microsecond from each other.
    """

    dates: bool  # or else durations
    origin: int = 0  # in seconds from 1970
    zone: tzinfo | None = None
    fine: bool = False  # whether the samples had nanoseconds

    @classmethod
    def of(cls, times: Host, zone: tzinfo | None) -> "Clock":
        fine = np.datetime_data(times.dtype)[0] in _FINE
        if times.dtype.kind == "m":
            return cls(False, fine=fine)
        earliest = np.fmin.reduce(times) if len(times) else np.datetime64("NaT", "s")
        if np.isnat(earliest):
            return cls(True, 0, zone, fine)
        if zone is None:
            return cls(True, int(earliest.astype("M8[D]").astype(int)) * _SECONDS_A_DAY, None, fine)
        local = earliest.astype("M8[s]").item().replace(tzinfo=UTC).astimezone(zone)
        return cls(True, int(local.replace(hour=0, minute=0, second=0).timestamp()), zone, fine)

    @property
    def kind(self) -> str:
        if not self.dates:
            return "durations"
        return "dates with no zone" if self.zone is None else "zoned dates"

    @property
    def lengths(self) -> "Clock":
        """For the differences between its values."""
        return Clock(False, fine=self.fine)

    def days(self, times: Host, what: str) -> Host:
        """Of a 1-D array. The same instant gives the same float, whatever its unit."""
        unit = np.datetime_data(times.dtype)[0]
        if not self.dates and unit in ("Y", "M", "generic") and not np.isnat(times).all():
            raise ValueError(f"{what} is in months, years or no unit; pass days or a finer unit")
        unit = "ns" if unit in _FINE else unit if unit in _PER_SECOND else "s"
        per_day = _SECONDS_A_DAY * _PER_SECOND[unit]
        first_day, first_tick = divmod(self.origin * _PER_SECOND[unit], per_day)
        days = np.empty(len(times))
        for start in range(0, len(times), _AT_ONCE):
            some = times[start : start + _AT_ONCE].astype(f"{times.dtype.kind}8[{unit}]")
            whole = some.view(np.int64) // per_day
            part = (some.view(np.int64) - whole * per_day - first_tick) / per_day
            part += whole - first_day
            part[np.isnat(some)] = np.nan
            days[start : start + _AT_ONCE] = part
        return days

    def times(self, days: Host) -> Host:
        """`datetime64` or `timedelta64`, in UTC if there is a zone; NaT for what is not finite."""
        seconds = abs(days * _SECONDS_A_DAY + self.origin)
        known = seconds < 0.999 * 2.0**63 / _PER_SECOND["us"]
        fits = (seconds[known] < 0.999 * 2.0**63 / _PER_SECOND["ns"]).all()
        unit = "ns" if self.fine and fits else "us"
        per_day, (part, whole) = (
            _SECONDS_A_DAY * _PER_SECOND[unit],
            np.modf(np.where(known, days, 0)),
        )
        first_day, first_tick = divmod(self.origin * _PER_SECOND[unit], per_day)
        ticks = (whole.astype(np.int64) + first_day) * per_day + first_tick
        ticks = np.where(known, ticks + np.rint(part * per_day).astype(np.int64), -(2**63))
        return ticks.view(f"{'M' if self.dates else 'm'}8[{unit}]")

    def deliver(self, days: Host) -> Host:
        """`times`, but NumPy has no zones, so zoned dates are `datetime` objects."""
        times = self.times(days)
        if self.zone is None:
            return times
        if self.fine and find_spec("pandas"):  # whose kind of `datetime` has nanoseconds
            found = (
                import_module("pandas").DatetimeIndex(times.ravel(), tz=UTC).tz_convert(self.zone)
            )
        else:
            naive = times.astype("M8[us]").ravel().tolist()
            found = [t and t.replace(tzinfo=UTC).astimezone(self.zone) for t in naive]
        return np.fromiter(found, object, times.size).reshape(times.shape)


Clocks = Sequence[Clock | None]  # one per column, or none at all if every column holds numbers


def in_days(column: Any, zone: tzinfo | None, clock: Clock | None, what: str) -> Any:
    """A column of points or limits as numbers, if it is of the kind that the samples were."""
    timed = column.dtype.kind in "mM"
    if timed and np.isnat(column).all():
        return np.full(len(column), np.nan)
    kind = Clock(column.dtype.kind == "M", zone=zone).kind if timed else "numbers"
    wanted = "numbers" if clock is None else clock.kind
    if kind == wanted:
        return column if clock is None else clock.days(column, what)
    # These mean the same in every unit.
    if not timed and (~np.isfinite(column) | ((column == 0) & (wanted == "durations"))).all():
        return column
    raise TypeError(f"{what} has {kind} where it needs {wanted}{_EXAMPLES.get(wanted, '')}")


_EXAMPLES = {
    "durations": ", such as np.timedelta64(90, 'm')",
    "dates with no zone": ", such as np.datetime64('2024-03-01')",
    "zoned dates": ", such as datetime(2024, 3, 1, tzinfo=ZoneInfo('Europe/Paris'))",
}


def option_in_days(option: Any, clocks: Clocks, what: str) -> Any:
    """An option as numbers. Its columns run along its last axis, or for pairs along the first."""
    if not clocks or option is None or what not in _LENGTHS + _PLACES + _PAIRS:
        return option
    pairs = what in _PAIRS
    if pairs and isinstance(option, list | tuple) and all(p is None or np.ndim(p) for p in option):
        option = [(None, None) if pair is None else pair for pair in option]
    given, d = as_objects(option), len(clocks)
    given = np.atleast_2d(given).T if pairs else given
    if d > 1:
        if given.shape[-1:] not in ((), (1,) if pairs else (), (d,)):
            raise ValueError(f"{what} must have an entry for each of {d} axes, not {option!r}")
        given = np.broadcast_to(given, (*given.shape[:-1], d))
    result = np.empty(given.shape)
    for index, value in np.ndenumerate(given):
        clock = clocks[index[-1] if d > 1 else 0]
        clock = clock.lengths if clock and what in _LENGTHS else clock
        if isinstance(value, TIMES):
            column, zone = times_from_objects(np.array([value], object), what)
        else:
            number = value if isinstance(value, Real) else np.nan if value is None else None
            if number is None:
                wanted = "numbers" if clock is None else clock.kind
                raise TypeError(f"{what} needs {wanted}{_EXAMPLES.get(wanted, '')}, not {value!r}")
            column, zone = np.array([number], float), None
        result[index] = in_days(column, zone, clock, what)[0]
    return result.T if pairs else result


def from_days(array: Host, clocks: Clocks) -> Host:
    """With the columns along the last axis. Columns of different kinds make an array of objects."""
    columns = [
        array[..., j] if clock is None else clock.deliver(array[..., j])
        for j, clock in enumerate(clocks)
    ]
    if len({column.dtype.kind for column in columns}) > 1:  # `astype` makes integers of nanoseconds
        columns = [np.fromiter(c.flat, object, c.size).reshape(c.shape) for c in columns]
    return np.stack(columns, axis=-1)
