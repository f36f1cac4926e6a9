"""Dates and durations give what their days give."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde

from . import naive

RNG = np.random.default_rng(0)
START, DAY, HOUR = np.datetime64("2024-03-01", "us"), np.timedelta64(1, "D"), np.timedelta64(1, "h")
SPANS = (RNG.gamma(3, 1, 200) * 86_400).astype("m8[s]").astype("m8[us]")
DATES, DAYS, WEIGHTS = START + SPANS, SPANS / DAY, RNG.random(200)
PARIS = ZoneInfo("Europe/Paris")
ZONED = pd.Series(DATES).dt.tz_localize("UTC").dt.tz_convert(PARIS)
HOLDERS = {
    "numpy": np.asarray,
    "pandas": lambda s: s,
    "nanoseconds": lambda s: s.dt.as_unit("ns"),
    "index": pd.Index,
    "pandas on Arrow": lambda s: s.astype(pd.ArrowDtype(pa.array(s).type)),
    "polars": pl.from_pandas,
    "arrow": pa.array,
    "xarray": lambda s: s.to_xarray(),
    "pandas' objects": list,
    "python": lambda s: pa.array(s).to_pylist(),
}


def test_every_answer_is_that_of_the_days(backend):
    options = {"weights": WEIGHTS, "backend": backend}
    dated = gpukde.KDE(DATES, bandwidth=6 * HOUR, **options)
    plain = gpukde.KDE(DAYS, bandwidth=0.25, **options)
    assert dated.bandwidth == 6 * HOUR
    grid = dated.grid(9, (START, date(2024, 3, 5)))
    assert_array_equal(grid.axes[0], START + np.arange(9) * 12 * HOUR)
    exact = naive.Exact(DAYS, 0.25, WEIGHTS).pdf(np.arange(9) / 2)
    assert_allclose(grid.values, exact, atol=1e-3 * exact.max())
    assert_allclose(dated.cdf(DATES[:3]), plain.cdf(DAYS[:3]))
    assert_allclose(dated.probability(START + DAY), plain.probability(1))
    for ask in (
        lambda kde: kde.mode(),
        lambda kde: kde.modes().locations,
        lambda kde: kde.ppf([0.1, 0.5]),
        lambda kde: kde.hdi(0.5),
        lambda kde: kde.sample(3, rng=0),
        lambda kde: kde.grid().axes[0],
    ):
        assert_allclose((ask(dated) - START) / DAY, ask(plain), atol=1e-9)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "series", [pd.Series(DATES), ZONED, pd.Series(SPANS)], ids=lambda s: s.dtype
)
def test_holders_with_a_missing_value(holder, series):
    held = HOLDERS[holder](series.where(np.arange(200) != 0))
    with pytest.raises(ValueError, match="1 row with a NaN"):
        gpukde.density(held)
    kde = gpukde.KDE(held, bandwidth="scott", nan_policy="omit")
    plain = gpukde.KDE(DAYS[1:], bandwidth="scott")
    assert_allclose(kde.pdf(held), [np.nan, *plain.pdf(DAYS[1:])], atol=1e-3)
    assert_allclose((kde.mode() - series[1]) / DAY, plain.mode() - DAYS[1], atol=0.02)
    assert_allclose(kde.pdf(kde.mode()), plain.pdf(plain.mode()), rtol=2e-3)
    assert_allclose(kde.bandwidth / DAY, plain.bandwidth, rtol=1e-3)


@pytest.mark.parametrize("zone", [None, PARIS])
def test_nanoseconds_survive_the_epoch(zone):
    ticks, start = RNG.normal(0, 30, 500).round(), pd.Timestamp("2024-03-01 23:59:01", tz=zone)
    kde = gpukde.KDE(start + pd.to_timedelta(ticks, "ns"), bandwidth=pd.Timedelta(5, "ns"))
    plain = gpukde.KDE(ticks, bandwidth=5)
    assert (kde.mode() - start).value == round(plain.mode())
    assert_allclose(kde.pdf(start) / 86_400e9, plain.pdf(0), rtol=3e-3)


def test_zoned_results_are_in_their_zone_and_a_period_starts_at_midnight():
    first, *_, last = gpukde.density(ZONED, period=timedelta(days=1)).axes[0]
    assert (first, last) == tuple(datetime(2024, 3, day, tzinfo=PARIS) for day in (1, 2))
    assert first.tzinfo == PARIS


def test_bounds_groups_and_masks():
    plain = gpukde.density(DAYS, bounds=(0, None), groups=np.arange(200) % 2)
    for x, low in ((DATES, datetime(2024, 3, 1)), (SPANS, 0)):
        grid = gpukde.density(x, bounds=(low, None), groups=np.arange(200) % 2)
        assert_allclose(grid.values, plain.values, atol=1e-6)
        assert grid.to_xarray()["x"].dtype == x.dtype
    masked = np.ma.masked_array(np.r_[np.datetime64("0001-01-01"), DATES], np.arange(201) == 0)
    assert abs(gpukde.mode(masked) - gpukde.mode(DATES)) < np.timedelta64(1, "m")


def test_dates_beside_numbers_and_durations():
    frame = pd.DataFrame({"when": DATES.astype("M8[ns]"), "size": WEIGHTS, "wait": SPANS[::-1]})
    kde = gpukde.KDE(frame, bandwidth=(DAY, 1, 12 * HOUR))
    plain = gpukde.KDE(np.c_[DAYS, WEIGHTS, DAYS[::-1]], bandwidth=(1, 1, 0.5))
    when, size, wait = mode = kde.mode()
    assert_allclose([(when - START) / DAY, size, wait / DAY], plain.mode(), atol=1e-6)
    assert_allclose([kde.pdf(mode), kde.pdf(tuple(mode))], plain.pdf(plain.mode()))
    assert_allclose(kde.logpdf(frame.iloc[:4, ::-1]), plain.logpdf_samples()[:4], atol=0.02)
    assert_allclose(kde.marginal("wait").ppf(0.5) / DAY, plain.marginal(2).ppf(0.5))
    grid = kde.grid(3, frame.agg(["min", "max"]))
    assert [axis[0] for axis in grid.axes] == frame.min().tolist()
    assert "bandwidth=[1 days, 1, 0.5 days]" in repr(grid)


def test_dates_beyond_the_reach_of_nanoseconds():
    days = np.array(["1066-10-14", "1066-10-16"], "M8[D]")
    kde = gpukde.KDE(days, bandwidth=2 * DAY)
    assert abs(kde.mode() - np.datetime64("1066-10-15")) < HOUR
    assert kde.cdf(np.datetime64("2200-01-01", "ns")) == 1
    assert np.isnat(kde.ppf(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpukde.density(DATES, bandwidth=3), "bandwidth has numbers where it needs durat"),
        (lambda: gpukde.density(DATES, period=np.timedelta64(1, "M")), "months"),
        (lambda: gpukde.density(DATES, extent=("2024", "2025")), "extent needs dates"),
        (lambda: gpukde.density(DATES, bounds=(START + DAY, None)), r"bounds \(2024-03-02T"),
        (lambda: gpukde.density(DAYS, bandwidth=HOUR), "bandwidth holds durations"),
        (lambda: gpukde.density([START, 1.5]), "mixes dates with no zone and numbers"),
        (lambda: gpukde.KDE(DATES).pdf(1.0), "numbers where it needs dates"),
        (lambda: gpukde.KDE(ZONED).pdf(START), "no zone where it needs zoned dates"),
        (lambda: gpukde.KDE(DAYS).pdf(START), "points holds dates"),
        (lambda: gpukde.density(np.c_[SPANS, SPANS], sphere=1), "sphere cannot be combined"),
        (lambda: gpukde.histogram(ZONED), "dates; pass numbers"),
        (lambda: gpukde.marginals(pd.DataFrame({"wait": SPANS})), "durations; pass numbers"),
        (lambda: gpukde.Smoother(DATES, DAYS), "dates; pass numbers"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
