"""What every family in the table must do, and some at the edges of their parameters."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.families import FAMILIES
from bayes_splines.families.family import Parameters
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.pymc.likelihoods import resolved
from tests.cases import bayes

# A hazard's density depends on its course in time, and a categorical one on a predictor for each
# level. They have their own tests.
ROW_BY_ROW = {
    name: each for name, each in FAMILIES.items() if not (each.time_to_event or each.nominal)
}
every_family = pytest.mark.parametrize("family", ROW_BY_ROW.values(), ids=list(ROW_BY_ROW))


def typical(family, eta, shift=0.2):
    """Parameters near where the family starts, with a size or weight if it takes one."""
    linear = {each.name: each.link.forward(each.start) + shift for each in family.parameters}
    key = "weight" if family.column == "weights" else "size"
    return Parameters(family, linear | {"mu": eta}, **({key: 30.0} if family.column else {}))


def simulated(family, eta, shift=0.2):
    at = typical(family, np.asarray(eta, dtype=float), shift)
    return at, family.draw(at, np.random.default_rng(0)).astype(float)


@every_family
def test_density_and_distribution_function_are_those_of_pymc(family):
    at, y = simulated(family, np.linspace(-2, 2, 30))
    values = {each.name: at[each.name] for each in family.parameters} | {
        "eta": at.linear["mu"],
        "size": at.size,
        "weight": at.weight,
    }
    name, keywords = family.in_pymc(
        {key: pt.as_tensor(np.float64(each)) for key, each in values.items()}
    )
    kind, keywords = resolved(name, keywords)
    variable = kind.dist(**keywords)
    assert_allclose(family.log_density(y, at), pm.logp(variable, y).eval(mode="FAST_COMPILE"))
    assert_allclose(
        np.log(family.cdf(y, at)), pm.logcdf(variable, y).eval(mode="FAST_COMPILE"), atol=1e-9
    )


@every_family
@given(eta=st.floats(-3, 3), shift=st.floats(-1, 1))
def test_scores_are_the_slopes_of_the_log_density(family, eta, shift):
    at, y = simulated(family, np.full(5, eta), shift)
    for name, value in at.linear.items():
        below, above = (family.log_density(y, at.moved(name, value + h)) for h in (-1e-5, 1e-5))
        assert_allclose(family.scores(y, at)[name], (above - below) / 2e-5, rtol=1e-5, atol=1e-5)


@every_family
def test_draws_have_the_stated_mean_and_information(family):
    at, y = simulated(family, np.full(100_000, 0.3))
    assert family.valid(y, np.full(len(y), at.size)).all()
    assert abs(y.mean() - family.mean(at)[0]) < 4 * y.std() / np.sqrt(len(y))
    for name in at.linear:
        # It only steers Laplace's method, so it need be no more than near.
        assert family.scores(y, at)[name].var() == pytest.approx(
            np.mean(family.information(name, at)), rel=0.15
        )


@every_family
def test_mixture_quantiles_match_simulation(family):
    eta = np.random.default_rng(1).normal(0, 1, (1, 50))
    found = Mixture(typical(family, eta), np.full(50, -np.log(50))).interval(0.8)
    expected = np.quantile(simulated(family, np.repeat(eta, 4000, axis=0))[1], [0.1, 0.9])
    assert_allclose(np.ravel(found), expected, rtol=0.02, atol=family.discrete)


@every_family
def test_a_fit_finds_the_truth_and_survives_saving(family, tmp_path):
    x = np.linspace(0, 1, 200)
    at, y = simulated(family, np.sin(5 * x))
    column = {family.column: "n"} if family.column else {}
    fit = bayes("y ~ s(x)", {"x": x, "y": y, "n": 30.0}, family=family.name, **column)
    band = fit.curve(scale="link", grid=x).band(0.999, simultaneous=True)
    assert ((band["lower"] < np.sin(5 * x)) & (np.sin(5 * x) < band["upper"])).all()
    truths = {name: at[name] for name in list(at.linear)[1:]}
    draws = {name: fit._core.draws[name] for name in truths}
    if fit._core.training.schema.units:
        # A Tweedie's σ is measured against the data's mean, so φ is compared in its place.
        truths = family.reported(truths)
        draws = fit._core.family.reported(draws)
        del truths["sigma"]
    for name, truth in truths.items():
        assert np.prod(np.quantile(draws[name], [0.001, 0.999]) - truth) < 0
    fit.plot(), fit.check().plot(), fit.save(tmp_path / "fit.nc")
    again = bs.load(tmp_path / "fit.nc")
    assert again.predict().equals(fit.predict())
    assert again.loo().elpd == fit.loo().elpd


@pytest.mark.parametrize("sigma", [1e-4, 1e-8, 1e-100])
def test_the_negative_binomial_tends_to_the_poisson(sigma):
    y, family = np.arange(10), FAMILIES["negative_binomial"]
    at = Parameters(family, {"mu": np.log(3), "sigma": np.log(sigma)})
    assert_allclose(family.log_density(y, at), scipy.stats.poisson.logpmf(y, 3), atol=1e-4)


def test_a_gamma_response_with_almost_no_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2400)
    fit = bayes("y ~ x", {"x": x, "y": rng.gamma(1e12, np.exp(x) * 1e-12)}, family="gamma")
    assert fit.sampler == "hmc"
    assert fit._core.draws["sigma"].mean() == pytest.approx(1e-6, rel=0.05)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
def test_a_row_without_exposure_is_predicted_as_zero(family):
    rng = np.random.default_rng(0)
    x, n = rng.uniform(size=200), rng.integers(1, 5, 200)
    data = {"x": x, "n": n, "y": rng.poisson(n * np.exp(x))}
    fit = bayes("y ~ x", data, family=family, exposure="n")
    both = fit.predict({"x": [0.5, 0.5], "n": [0, 2]}).drop(columns="extrapolated")
    alone = fit.predict({"x": [0.5], "n": [2]}).drop(columns="extrapolated")
    assert_allclose(both, np.vstack([np.zeros(6), alone]))
