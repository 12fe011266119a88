"""A distributed lag's answers: against predictions of made-up histories, a known truth and dlnm."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.loo.folds import forecast_folds
from benchmarks import lags as study
from tests.cases import ROOT, bayes, public

pytestmark = pytest.mark.filterwarnings("ignore:.*lack a whole history", "ignore:.*beyond the")

DATA = study.simulate("heat and cold", seed=0, days=700).eval("positive = x + 4")
DATA["event"] = (DATA["y"] > 42).astype(int)
MODELS = {
    "counts": ("y ~ lag(x, 14, time=day, k=8) + cyclic(day, period=365, k=5)", "poisson"),
    "binary": ("event ~ lag(x, 14, time=day, linear=True)", "binomial"),
    "measured": ("y ~ lag(x, 14, time=day, k=5)", "gaussian"),
    "logs": ("log(y) ~ lag(log(positive), 14, time=day, k=5)", "gaussian"),
}
each_model = pytest.mark.parametrize("name", MODELS)


@cache
def fitted(name):
    formula, family = MODELS[name]
    return bayes(formula, DATA, family=family, errors="independent", draws=500)


def exposure(name, x):
    """A value of x in the units of a model's own exposure."""
    return x + 4 if name == "logs" else x


def on_link(name, x):
    """Draws (days, draws) of the predictor on each day after the first 14 of these exposures."""
    history = pd.DataFrame({"day": range(len(x)), "x": x}).eval("positive = x + 4")
    means = fitted(name).expected(history).to_numpy().reshape(-1, len(x)).T[14:]
    if name == "measured":
        return means
    return np.log(means / (1 - means) if name == "binary" else means)


def as_shown(name, differences):
    return differences if name == "measured" else np.exp(differences)


@each_model
def test_a_profile_is_what_one_day_does_to_the_days_that_follow(name):
    pulse = on_link(name, np.where(np.arange(29) == 14, 1.5, -0.5))
    expected = pulse - on_link(name, np.full(29, -0.5))
    lags = fitted(name).lags()
    value, reference = exposure(name, 1.5), exposure(name, -0.5)
    assert_allclose(lags.profile(value, reference).values, as_shown(name, expected), atol=1e-9)
    cumulative = lags.cumulative(reference, grid=[value])
    assert_allclose(cumulative.values[0], as_shown(name, expected.sum(axis=0)))


@each_model
def test_the_surface_holds_the_profiles(name):
    lags = fitted(name).lags()
    surface = lags.surface(grid=5)
    by_exposure = surface.values.reshape(5, 15, -1)
    assert_allclose(by_exposure[3], lags.profile(surface.grids[0][3]).values)


@each_model
def test_attributable_events_are_those_that_another_history_would_not_have(name):
    fit = fitted(name)
    observed = fit.data.iloc[:, -1].to_numpy()[:, None]
    actual = fit.expected().to_numpy().reshape(-1, len(observed)).T
    table = fit.lags().attributable(exposure(name, 0.5))
    for row, limits in enumerate([(0.5, 0.5), (0.5, None), (None, 0.5)]):
        other = DATA.assign(x=DATA["x"].clip(*limits)).eval("positive = x + 4")
        without = fit.expected(other).to_numpy().reshape(-1, len(DATA)).T[14:]
        lost = observed * (1 - without / actual) if name == "logs" else actual - without
        number = np.median(lost.sum(axis=0))
        assert_allclose(table.iloc[row][["number", "share"]], [number, number / observed.sum()])


def test_a_known_truth_is_found():
    lags = fitted("counts").lags("x")
    x = np.linspace(-1.8, 1.8, 181)
    truth = study.effect("heat and cold", x).sum(axis=1)
    least = lags.least_risk(0.99)
    assert least.lower < x[truth.argmin()] < least.upper
    band = lags.cumulative(0.01, grid=x).band(0.99, simultaneous=True)
    ratios = np.exp(truth - study.effect("heat and cold", np.array([0.01])).sum())
    assert ((band["lower"] < ratios) & (ratios < band["upper"])).all()
    # By default, the curve is against the least risk.
    assert lags.cumulative().band()["mean"][-1.8:1.8].min() == pytest.approx(1, abs=0.003)


def test_the_derivatives_of_a_profile_are_its_differences():
    profile = fitted("counts").lags().profile(1.5)
    lags = np.array([[0.5], [3.3], [9.0]])
    for order in (1, 2):
        above, below = (profile.evaluate(lags + step, order - 1) for step in (1e-6, -1e-6))
        assert_allclose(profile.evaluate(lags, order), (above - below) / 2e-6, atol=1e-6)
    assert 0 <= profile.peak().median < 2


def test_the_prior_fades_towards_the_longest_lags():
    (term,) = fitted("counts")._core.design.lags
    at_lags = term.delay.columns(np.arange(15.0))
    prior_sds = np.linalg.norm(at_lags, axis=1)
    assert prior_sds[-1] < prior_sds[0] / 5
    assert np.linalg.norm(at_lags.sum(axis=0)) == pytest.approx(1)


def test_a_fit_is_saved_reported_and_drawn(tmp_path):
    fit = fitted("counts")
    fit.save(tmp_path / "fit.nc", rows=False)
    again = bs.load(tmp_path / "fit.nc")
    assert again.lags().cumulative().band().equals(fit.lags().cumulative().band())
    assert again.predict(DATA)[14:].equals(fit.predict(DATA)[14:])
    assert "other than" in repr(fit.lags())
    assert "other than" not in repr(again.lags())
    assert len(pickle.loads(pickle.dumps(fit.lags())).plot()) == 2
    assert "14 rows without a whole history" in repr(fit.summary())
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "a distributed lag of x over 0 to 14 steps" in page
    assert "Not shown" not in page


def test_a_question_without_a_lag_is_refused():
    with pytest.raises(bs.InputError, match="has no lag"):
        bayes("y ~ x", DATA).lags()
    with pytest.raises(bs.InputError, match="exposure in lag"):
        fitted("counts").lags("day")
    with pytest.raises(bs.InputError, match="from 0 to 14"):
        fitted("counts").lags().profile(1).table([15])


@pytest.mark.slow
def test_chicago_agrees_with_dlnm_up_to_the_heat():
    """The reference is the table that benchmarks/peers/dlnm.R prints.

    Its nine basis functions cannot follow the heat wave of 1995, and ripple from 24 °C on.
    """
    temperatures, _, lower, upper = np.loadtxt(ROOT / "tests/references/dlnm.txt").T
    data = public("chicago").eval("temperature = (tmpd - 32) / 1.8")
    fit = bayes(study.CHICAGO, data.assign(weekday=data.index % 7), family="poisson")
    band = fit.lags().cumulative(20, grid=temperatures).band()
    apart = (band["lower"] > upper + 1e-9) | (band["upper"] < lower - 1e-9)
    assert not apart[temperatures < 24].any()
    assert min(band["lower"].iloc[-1], lower[-1]) > 1.2  # Both find the risk at 32 °C.


def test_many_rows_with_a_rounded_exposure_keep_their_own_histories():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25_000).round(1)
    data = {"t": np.arange(len(x)), "x": x, "y": rng.normal(2 * np.roll(x, 1))}
    fit = bs.fit("y ~ lag(x, 2, time=t, linear=True)", data, errors="independent", seed=1)
    assert_allclose(fit.lags().profile(1, 0).band()["mean"], [0, 2, 0], atol=0.03)


def test_averages_over_the_rows_keep_each_rows_history():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"t": np.arange(300), "x": rng.normal(size=300)})
    data["z"] = rng.uniform(size=300)
    summed = np.convolve(data["x"], np.full(6, 0.3))[:300]
    data["y"] = rng.poisson(np.exp(1 + data["z"] + summed))
    formula = "y ~ z + lag(x, 5, time=t, linear=True)"
    fit = bs.fit(formula, data, family="poisson", errors="independent", seed=1)
    with pytest.warns(bs.FitWarning, match="lack a whole history"):
        by_brute_force = fit.predict(data.assign(z=0.3))["mean"].mean()
    assert_allclose(fit.means("z", values=[0.3]).iloc[0, 0], by_brute_force, rtol=0.01)
    averaged = fit.curve("z", grid=[0.3], average=True)
    assert_allclose(averaged.band()["mean"], by_brute_force, rtol=0.01)


@pytest.mark.parametrize("keywords", [{}, {"forecast": True, "folds": 2}], ids=["loo", "forecast"])
def test_lags_of_two_lengths_are_compared_on_the_rows_that_they_share(keywords):
    rng = np.random.default_rng(2)
    x = rng.normal(size=204)
    data = pd.DataFrame({"t": np.arange(204), "x": x, "y": rng.normal(np.roll(x, 3))})
    fits = {
        str(n): bs.fit(f"y ~ lag(x, {n}, time=t, linear=True)", data, errors="independent", seed=1)
        for n in (1, 4)
    }
    ranking = bs.compare(fits, **keywords)
    assert list(ranking.index) == ["4", "1"]
    if not keywords:
        assert_allclose(ranking.loc["1", "elpd"], fits["1"].loo().elpd_i[3:].sum())
    else:
        last_days = forecast_folds(fits["4"]._core.training, 2, True)[-1]
        assert_allclose(last_days, np.arange(150, 200))


def test_a_far_exposure_makes_the_days_after_it_extrapolated():
    data = study.simulate("straight", 0, days=100)
    fit = bs.fit("y ~ lag(x, 2, time=day, linear=True)", data, errors="independent", seed=1)
    assert not fit.predict()["extrapolated"].any()
    with pytest.warns(bs.FitWarning):
        predicted = fit.predict(data.assign(x=data["x"].mask(data["day"] == 50, 30)))
    assert list(predicted.index[predicted["extrapolated"]]) == [50, 51, 52]


def test_a_straight_effect_is_against_zero_unless_a_reference_is_given():
    fit = fitted("binary")
    assert "least" not in repr(fit.lags())
    assert_allclose(fit.lags().cumulative().table([0]), 1)
    assert_allclose(fit.lags("x", reference=1).attributable(), fit.lags().attributable(1))


def test_residuals_are_correlated_along_the_time_and_not_the_exposure():
    drifting = DATA.assign(y=np.sin(DATA["day"] / 5))
    fit = bayes("y ~ lag(x, 2, time=day, linear=True)", drifting, errors="independent")
    assert fit.check().autocorrelation()[1] > 0.9
