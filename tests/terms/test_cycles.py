"""Cycles: several on one column, and across a change of clocks."""

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from tests.cases import bayes

TIMES = pd.Series(pd.date_range("2024-03-10", periods=1500, freq="43min", tz="Europe/Oslo"))
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIMES))
FORMS = {
    "zone": TIMES,
    "dateutil": TIMES.dt.tz_convert(dateutil.tz.gettz("Europe/Oslo")),
    "offsets as text": TIMES.astype(str),
}


@pytest.mark.parametrize("t", FORMS.values(), ids=list(FORMS))
def test_a_daily_cycle_follows_the_wall_clock(t, tmp_path):
    truth = np.cos(2 * np.pi * (TIMES.dt.hour + TIMES.dt.minute / 60 - 9) / 24)
    bayes("y ~ cyclic(t, period='24h')", {"t": t, "y": truth + NOISE}).save(tmp_path / "fit.nc")
    fit = bs.load(tmp_path / "fit.nc")
    band = fit.predict({"t": TIMES.dt.tz_convert("Asia/Tokyo")})
    assert truth.between(band["lower"], band["upper"]).mean() > 0.9
    assert fit.curve().peak().median.round("h").hour == 9


def test_a_tide_ignores_the_clocks():
    truth = np.cos(2 * np.pi * (TIMES - TIMES[0]) / pd.Timedelta("745min"))
    fit = bs.least_squares("y ~ cyclic(t, period='745min')", {"t": TIMES, "y": truth + NOISE})
    assert_allclose(fit.predict()["mean"], truth, atol=0.04)


def test_a_week_and_a_year_on_one_column():
    t = np.arange(len(NOISE))
    week, year = np.sin(2 * np.pi * t / 7), np.cos(2 * np.pi * t / 365.25)
    formula = "y ~ cyclic(t, period=7) + cyclic(t, period=365.25)"
    fit = bs.least_squares(formula, {"t": t, "y": week + year + NOISE})
    assert list(fit.effects()) == ["cyclic(t, period=7)", "cyclic(t, period=365.25)"]
    assert_allclose(fit.predict()["mean"], week + year, atol=0.05)
