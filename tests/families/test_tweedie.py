"""The Tweedie family: its density against SciPy and mgcv, and a fit against mgcv's."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.families import FAMILIES, tweedie_series
from bayes_splines.families.family import Parameters
from bayes_splines.families.tweedie import Tweedie
from bayes_splines.support.links import SCALED_LOGIT
from benchmarks.simulation import response
from benchmarks.special_models import MODELS
from tests.cases import ROOT, bayes

R = json.loads((ROOT / "tests/references/special.json").read_text())
FAMILY = FAMILIES["tweedie"]


def at(mu, phi, power, family=FAMILY, size=1.0):
    linear = {"mu": np.log(mu), "sigma": np.log(phi) / 2, "power": SCALED_LOGIT.forward(power)}
    return Parameters(family, {name: np.asarray(each) for name, each in linear.items()}, size)


def catches(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    hours = rng.uniform(0.5, 4, rows)
    return pd.DataFrame(
        {"x": x, "hours": hours, "y": response("tweedie", 2 * x - 2, rng, size=hours)}
    )


def test_the_density_is_that_of_mgcv():
    y, mu, power, phi, expected = map(np.array, R["density"].values())
    assert_allclose(FAMILY.log_density(y, at(mu, phi, power)), expected, rtol=1e-7, atol=1e-6)


@given(log_count=st.floats(-8, 3), shape=st.floats(0.2, 5))
def test_the_series_is_wrights_bessel_function(log_count, shape):
    count = np.exp(log_count)
    argument = count ** (1 + shape) * shape**shape
    expected = scipy.special.log_wright_bessel(shape, 0, argument) - (1 + shape) * count
    found = tweedie_series.summed(np.array(log_count), np.array(shape))
    assert found == pytest.approx(expected, abs=1e-6)


@given(log_count=st.floats(-300, 300) | st.floats(-3, 5), power=st.floats(1.05, 1.99))
def test_the_table_holds_the_series_everywhere(log_count, power):
    log_counts = np.array([log_count])
    shapes = np.array([(2 - power) / (power - 1)])
    found = tweedie_series.interpolated(log_counts, shapes, np.zeros(1, int), False).value
    assert_allclose(found, tweedie_series.summed(log_counts, shapes), rtol=1e-6, atol=5e-4)


@pytest.mark.parametrize(("mu", "phi", "power"), [(0.2, 3, 1.3), (4, 1, 1.08), (50, 0.02, 1.7)])
def test_the_distribution_function_is_the_integral_of_the_density(mu, phi, power):
    parameters = at([mu], phi, power)
    y = np.linspace(mu / 2, 1.2 * mu, 4001)
    integral = scipy.integrate.simpson(np.exp(FAMILY.log_density(y, parameters)), x=y)
    assert np.diff(FAMILY.cdf(y[[0, -1]], parameters)).item() == pytest.approx(integral, abs=1e-6)


def test_an_exposure_of_three_is_the_sum_of_three_rows():
    family = Tweedie(typical_response=7.0, typical_exposure=2.0)
    single = at(np.full((50_000, 3), 1.5), 2.0, 1.3, family)
    sums = family.draw(single, np.random.default_rng(0)).sum(axis=1)
    y = np.array([0, 1, 4, 12.0])
    expected = (sums[:, None] <= y).mean(axis=0)
    assert_allclose(family.cdf(y, at([1.5], 2.0, 1.3, family, size=3.0)), expected, atol=0.007)


def test_the_units_of_the_response_and_the_exposure_do_not_matter():
    data = catches()
    other = data.assign(y=1e6 * data["y"], hours=data["hours"] / 24)
    first, second = (
        bayes("y ~ x", each, family="tweedie", exposure="hours").summary() for each in (data, other)
    )
    rows = ["sigma", "power", "x"]
    gaps = (first["mean"] - second["mean"]) / first["sd"]
    assert gaps[rows].abs().max() < 0.15


def test_rain_agrees_with_mgcv():
    model = MODELS["rain"]
    data = model.data()
    theirs = R["rain"]
    formula = "rain ~ s(forecast, axis='linear') + cyclic(day, period=365.25, k=10)"
    fit = bayes(formula, data, draws=250, **model.keywords)
    summary = fit.summary()
    for name in ("power", "phi"):
        assert abs(summary.loc[name, "median"] - theirs[name][0]) < 0.5 * summary.loc[name, "sd"]
    means = fit.predict(data.iloc[theirs["rows"]], predictive=False)["mean"]
    gaps = (np.log(means) - theirs["log mean"]) / theirs["se"]
    assert np.sqrt(np.mean(gaps**2)) < 0.6


def test_it_is_ranked_beside_a_hurdle_model():
    data = catches(600)
    fits = {
        "tweedie": bayes("y ~ x", data, family="tweedie", exposure="hours"),
        "hurdle": bayes("y ~ x + offset(log(hours))", data, family="hurdle_gamma"),
    }
    assert bs.compare(fits).index.tolist() == ["tweedie", "hurdle"]
    assert fits["tweedie"].check().passed
    assert "a Tweedie likelihood" in fits["tweedie"].methods()


@pytest.mark.parametrize(
    ("y", "words"), [([1, 0, -2, 3, 4], "is -2 in row 2"), ([0, 0, 0, 0, 0], "is constant")]
)
def test_a_response_that_it_cannot_fit_is_refused(y, words):
    with pytest.raises(bs.InputError, match=words):
        bayes("y ~ x", {"x": range(5), "y": y}, family="tweedie")


@pytest.mark.parametrize("family", ["tweedie", "gaussian"])
def test_a_predictor_named_power_keeps_its_name_and_its_own_row(family):
    rng = np.random.default_rng(0)
    data = {"power": rng.normal(size=80), "y": rng.gamma(rng.poisson(2, 80))}
    summary = bayes("y ~ power", data, family=family).summary()
    assert abs(summary.loc["power", "median"]) < 0.5
    if family == "tweedie":
        assert summary.loc["power (parameter)", "median"] > 1.05
