"""How a trend of time goes on past its data, in every kind of fit."""

import numpy as np
import pandas as pd
import pytest
import scipy

import bayes_splines as bs
from bayes_splines.bases.trend import SHARPER, Trend

pytestmark = pytest.mark.filterwarnings("ignore:.*beyond the training data")

DAYS = pd.date_range("2020-01-01", periods=1000)
QUICK = {"seed": 1, "draws": 500, "errors": "independent"}


def wave(rows=200):
    """A drift of 0.01 a day, and a wave that is falling at its fastest when the data end."""
    t = np.arange(rows)
    mean = 0.01 * t - np.sin(2 * np.pi * (t - 199) / 49.75)
    rng = np.random.default_rng(0)
    y = mean + rng.normal(0, 0.1, rows)
    columns = {"date": DAYS[:rows], "t": t, "x": t / 7, "g": np.where(t % 2, "a", "b")}
    return pd.DataFrame(columns | {"y": y, "count": rng.poisson(np.exp(4 + mean / 5))})


FITS = {
    "exact": lambda data: bs.fit("y ~ s(date, k=30)", data, **QUICK),
    "by": lambda data: bs.fit("y ~ s(date, k=30, by=g)", data, **QUICK),
    "ar": lambda data: bs.fit("y ~ s(x, k=30) + ar(x)", data, **QUICK),
    "counts": lambda data: bs.fit("count ~ s(t, k=30)", data, family="poisson", **QUICK),
    "least squares": lambda data: bs.least_squares("y ~ s(date, k=30)", data),
}


@pytest.fixture(scope="module", params=FITS)
def fit(request):
    return FITS[request.param](wave())


@pytest.fixture(scope="module")
def exact():
    return FITS["exact"](wave())


def test_a_forecast_returns_to_the_drift_and_its_band_holds_the_next_waves(fit):
    later = wave(400)[200:]
    y = later[fit.formula.partition(" ~")[0]]
    forecast = fit.predict(later)
    # The last slope, −0.12 a day, would be 25 off by the end, and take the counts to 0.
    assert np.abs(forecast["mean"] - y).max() < (60 if y.name == "count" else 2.5)
    assert y.between(forecast["pred_lower"], forecast["pred_upper"]).mean() > 0.95


def test_a_rows_forecast_does_not_depend_on_the_others(fit):
    later = wave(260)[190:]
    pd.testing.assert_frame_equal(fit.predict(later)[-1:], fit.predict(later[-1:]), rtol=1e-6)


def test_a_saved_fit_forecasts_alike(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    later = wave(260)[200:]
    pd.testing.assert_frame_equal(bs.load(tmp_path / "fit.nc").predict(later), fit.predict(later))


def test_a_waves_size_and_duration_are_those_of_calculus():
    times = np.linspace(0, 8 * np.pi, 2000)

    def columns(at, deriv):
        return (6 * np.cos(2 * at) + 1 if deriv else 3 * np.sin(2 * at) + at)[:, None]

    trend = Trend.of(times, columns, lambda rows: rows.T**2)
    assert trend.sizes == pytest.approx([6 / np.sqrt(2)], rel=1e-3)
    assert trend.duration == pytest.approx(0.5, rel=1e-3)


def test_a_last_plunge_carries_the_curve_no_further_than_two_usual_bends():
    times = np.linspace(0, 100, 4000)

    def columns(at, deriv):
        return (np.sin(at + deriv * np.pi / 2) - 2.0**deriv * 3 * np.exp(2 * (at - 100)))[:, None]

    trend = Trend.of(times, columns, lambda rows: rows.T**2)
    first, last, far = trend.continued(columns, np.array([0.0, 100, 200]), 0).ravel()
    carried = far - last - (last - first)
    assert carried == pytest.approx(-2 * trend.sizes[0] * trend.duration, rel=0.05)


def test_new_bends_have_the_variance_of_an_integrated_ornstein_uhlenbeck_process():
    trend = Trend(np.array([0.0, 10.0]), 2.0, np.ones(2), 30.0, np.ones(1))
    ahead = np.array([1.0, 5.0, 100.0])
    u = ahead * SHARPER / 2.0
    variance = 2.0**2 * (2 * u - 3 + 4 * np.exp(-u) - np.exp(-2 * u)) / (1 + ahead / 30)
    for times in (10 + ahead, -ahead):
        assert (trend.bends(times, 0) ** 2).sum(axis=1) == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("axis", ["linear", "log"])
def test_each_draws_derivatives_are_those_of_its_curve(axis):
    data = wave().assign(t=lambda frame: frame["t"] + 100)
    fit = bs.fit(f"y ~ s(t, k=30, axis='{axis}')", data, **QUICK)
    grid = np.add.outer([80.3, 97.1, 301.3, 340.7], [-1e-4, 0, 1e-4]).ravel()
    curve = fit.curve("t", grid=grid)
    for lower, higher in [(curve, curve.derivative()), (curve.derivative(), curve.derivative(2))]:
        differences = (lower.values[2::3] - lower.values[::3]) / 2e-4
        np.testing.assert_allclose(higher.values[1::3], differences, atol=1e-5)


def test_the_slope_sets_out_from_the_last_one_and_ends_at_the_mean_slope(exact):
    grid = [DAYS[199], DAYS[199] + pd.Timedelta(seconds=1), DAYS[999]]
    slope = exact.curve("date", grid=grid).derivative().band()["mean"]
    assert slope.iloc[1] == pytest.approx(slope.iloc[0], rel=1e-4)
    assert slope.iloc[0] < -0.08
    assert slope.iloc[2] == pytest.approx(0.01, abs=0.001)


def test_curves_simulations_and_scores_agree_with_predict(exact):
    later = wave(300)[209::30]
    forecast = exact.predict(later)
    width = (forecast["upper"] - forecast["lower"]).to_numpy()[:, None]
    band = exact.curve("date", grid=later["date"]).band().to_numpy()
    assert (np.abs(band - forecast[["mean", "lower", "upper"]].to_numpy()) < 0.06 * width).all()
    ends = forecast[["pred_lower", "pred_upper"]].to_numpy()
    simulated = exact.posterior_predictive(later).quantile([0.025, 0.975], ["chain", "draw"])
    assert (np.abs(simulated.to_numpy().T - ends) < 0.06 * width).all()
    normal = scipy.stats.norm(forecast["mean"], np.ptp(ends, axis=1) / 3.92)
    np.testing.assert_allclose(exact.log_density(later), normal.logpdf(later["y"]), atol=0.05)


@pytest.mark.parametrize("kind", ["exact", "least squares"])
def test_compare_scores_the_forecasts_that_a_fit_to_the_earlier_rows_makes(kind):
    data = wave(400)
    whole = FITS[kind](data)
    found = bs.compare({"fit": whole}, forecast="date", folds=1)
    errors = FITS[kind](data[:200]).predict(data[200:])["mean"] - data["y"][200:]
    assert found["rmse"].iloc[0] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.3)
    assert found["coverage"].iloc[0] > 0.95


@pytest.mark.parametrize(
    ("term", "straight"),
    [
        ("s(x)", True),
        ("s(date, trend=False)", True),
        ("s(date, penalty=None)", True),
        ("s(x, trend=True)", False),
        ("s(t)", False),
    ],
)
def test_only_a_trend_of_time_leaves_the_straight_line(term, straight):
    fit = bs.least_squares(f"y ~ {term}", wave().drop(index=50))
    bend = np.diff(fit.predict(wave(300)[200::40])["mean"], 2).item()
    assert (abs(bend) < 1e-8) == straight


def test_a_shape_cannot_be_a_trend():
    with pytest.raises(bs.InputError, match="trend=True needs a penalty, and no shape"):
        bs.fit("y ~ s(t, shape='increasing', trend=True)", wave())
