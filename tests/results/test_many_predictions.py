"""Among many rows, each is predicted as it is alone: by every draw, in double precision."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_splines as bs
from bayes_splines.families import FAMILIES
from bayes_splines.families.family import Parameters
from bayes_splines.posterior import condensation
from bayes_splines.posterior.bands import pointwise
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.results.core.base import MANY_ROWS
from tests.cases import KINDS, SIMULATED, bayes, fitted, series, sine

FEW = 25
CURVE = ["mean", "lower", "upper"]
NEW = ["pred_lower", "pred_upper", "pred_mean"]


def assert_as_if_alone(fit, rows):
    """The Monte Carlo error of a new observation's quantile is at least 0.03 of the curve's sd."""
    many = rows.iloc[np.arange(MANY_ROWS + 1) % len(rows)]
    alone = fit.predict(rows[:FEW])
    among = fit.predict(many)[:FEW]
    sd = (alone["upper"] - alone["lower"]).to_numpy()[:, None] / 4
    assert (np.abs(among[CURVE] - alone[CURVE]) <= 1e-3 * sd).all(axis=None)
    gaps = np.abs(among[NEW] - alone[NEW]).to_numpy()
    if fit._core.family.discrete:
        assert gaps.max() <= 1
        assert gaps.mean() < 0.05
    else:
        assert np.sqrt(np.mean((gaps / sd) ** 2)) < 0.015
    tables = (fit._core.read(each, response=False)[0] for each in (rows[:FEW], many))
    first, second = (fit._core.fitted(each)[:FEW] for each in tables)
    assert (np.abs(first - second) <= 1e-3 * sd[:, 0]).all()
    assert_allclose(fit.log_density(many)[:FEW], fit.log_density(rows[:FEW]), atol=1e-6)
    assert_allclose(fit.zscores(many)[:FEW], fit.zscores(rows[:FEW]), atol=0.005)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit(kind):
    fit = fitted(kind)
    assert_as_if_alone(fit, SIMULATED)
    both = fit.predict(SIMULATED[:FEW])
    assert_frame_equal(fit.predict(SIMULATED[:FEW], predictive=False), both.drop(columns=NEW))


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (1e-60, 0), (1e25, 0)])
def test_a_response_that_single_precision_cannot_hold(factor, shift):
    data = sine()
    data["y"] = factor * data["y"] + shift
    assert_as_if_alone(bayes("y ~ s(x, k=8)", data, sigma="x"), data)


def test_an_exact_fit_with_several_predictors():
    fit = bayes("additive ~ s(x) + z + g", SIMULATED)
    assert fit.sampler == "exact"
    assert_as_if_alone(fit, SIMULATED)


def test_a_new_observations_sd_does_not_depend_on_the_number_of_rows():
    fit = fitted("varying")._core.posterior
    table = fit.training.table
    among = fitted("varying")._core.moments(table.take(np.arange(3000) % FEW))[1, :FEW]
    at = fit.parameters(table.take(slice(FEW)))
    assert_allclose(among**2, at["mu"].var(axis=1) + (at["sigma"] ** 2).mean(axis=1))


def test_many_groups_with_slopes_and_an_offset():
    data = sine(600).assign(g=np.arange(600) % 120)
    data["y"] += np.sin(data["g"]) + np.cos(data["g"]) * data["x"]
    data["t"] = np.arange(600) / 100
    fit = bayes("y ~ x + re(g, slope=x) + offset(t)", data.eval("y = y + t"))
    assert fit._core.design.groups
    assert_as_if_alone(fit, fit.data)


@pytest.mark.filterwarnings("ignore:.*beyond the training data")
def test_forecasts_among_other_rows():
    data = series(0.8, 120)
    assert_as_if_alone(bayes("y ~ t + ar(t)", data[:110]), data[::-1])


@pytest.mark.parametrize("spread", [0.05, 1.5])
@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"ordinal", "categorical", "hazard"}))
def test_condensed_quantiles_hold_their_share_of_the_whole_mixture(name, spread):
    family = FAMILIES[name]
    rng = np.random.default_rng(0)
    linear = {
        each.name: each.link.forward(each.start) + 0.1 * rng.normal(size=(1, 1000))
        for each in family.parameters
    }
    linear["mu"] = np.linspace(-2, 1, 12)[:, None] + spread * rng.normal(size=(12, 1000))
    at = Parameters(family, linear, size=40.0 if family.discrete else 1.0)
    mixture = Mixture(at, np.full(1000, -np.log(1000)))
    levels = np.array([0.025, 0.5, 0.975])
    for level, y in zip(levels, condensation.quantiles(mixture, levels).T, strict=True):
        each = family.cdf(y[:, None], at)
        error = 0.5 * each.std(axis=1) / np.sqrt(1000) + 1e-5
        mass = np.where(family.has_mass(y), np.exp(mixture.log_density(y)), 0)
        assert (each.mean(axis=1) > level - error).all()
        assert (each.mean(axis=1) - mass < level + error).all()


@pytest.mark.parametrize("level", [1e-6, 0.025, 0.5, 0.999])
def test_quantiles_of_counts_are_scipys(level):
    means = np.geomspace(1e-4, 1e9, 60)
    eta = np.log(means)[:, None]
    trials = np.ceil(means)
    cases = [
        ("poisson", {"mu": eta}, 1.0, scipy.stats.poisson(means)),
        (
            "negative_binomial",
            {"mu": eta, "sigma": np.log(2.0)},
            1.0,
            scipy.stats.nbinom(0.25, 0.25 / (0.25 + means)),
        ),
        ("binomial", {"mu": 0 * eta + np.log(9)}, trials[:, None], scipy.stats.binom(trials, 0.9)),
    ]
    for name, linear, size, expected in cases:
        found = Mixture(Parameters(FAMILIES[name], linear, size)).quantile(level)
        assert_allclose(found, expected.ppf(level), rtol=1e-7)


@pytest.mark.parametrize("count", [1, 2, 11, 4000])
@pytest.mark.parametrize("prob", [0.01, 0.8, 0.95, 0.9999])
def test_intervals_are_numpys_quantiles(count, prob):
    draws = np.random.default_rng(0).normal(size=(4, count))
    draws[2, 0] = np.nan
    expected = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    assert_allclose(pointwise(draws, prob), expected, atol=1e-13)


def test_a_rate_too_large_to_compute_is_infinite():
    x = np.linspace(0, 1, 50)
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).poisson(np.exp(1 + 3 * x))})
    with pytest.warns(bs.FitWarning, match="beyond"):
        found = bayes("y ~ x", data, family="poisson").predict({"x": [1000]})
    assert np.isposinf(found[CURVE + NEW]).all(axis=None)
