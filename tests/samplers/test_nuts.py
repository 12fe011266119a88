"""NUTS samples the same posterior as the exact sampler, and looks after itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.samplers.nuts import compiled
from bayes_splines.samplers.nuts import sampling as nuts
from tests.cases import MOTORCYCLE, SIMULATED, bayes, lidar, monte_carlo_gap, motorcycle_fit, sine


def assert_healthy(fit, ess):
    health = fit._core.draws.health
    assert health.divergences == 0
    assert health.rhat <= 1.01
    assert health.ess >= ess


def assert_same_posterior(posterior, exact):
    for name in ("lam", "tau", "edf", "sigma"):
        ours, theirs = (np.log(np.squeeze(each[name].to_numpy())) for each in (posterior, exact))
        assert monte_carlo_gap(ours, theirs) < 4, name
        assert ours.std() == pytest.approx(theirs.std(), rel=0.12), name


def test_agrees_with_the_exact_sampler():
    fit, exact = motorcycle_fit(sampler="nuts"), motorcycle_fit()
    assert_healthy(fit, 1000)
    assert_same_posterior(fit.idata["posterior"], exact.idata["posterior"])
    assert_allclose(fit.predict().iloc[:, :5], exact.predict().iloc[:, :5], atol=2.5)
    assert fit.loo().elpd == pytest.approx(exact.loo().elpd, abs=0.4)
    assert not fit.idata["sample_stats"]["diverging"].any()


def test_pm_sample_runs_the_model_in_the_users_units():
    fit = motorcycle_fit()
    draws = pm.sample(chains=2, model=fit.model, random_seed=1, quiet=True)
    assert_same_posterior(draws["posterior"], fit.idata["posterior"])
    assert_allclose(draws["observed_data"]["y"], MOTORCYCLE["accel"])


def test_an_outlier_is_repaired_by_a_refit():
    data = sine(60)
    data.loc[5, "y"] += 3
    fit, exact = bayes("y ~ s(x, k=12)", data, sampler="nuts"), bayes("y ~ s(x, k=12)", data)
    assert "1 row refitted" in bs.compare({"nuts": fit, "exact": exact})["method"]["nuts"]
    assert fit.loo().pareto_k.max() <= 0.7
    assert fit.loo().elpd_i[5] < fit.log_density(data)[5] - 15


def test_other_seeds_rows_and_sizes_reuse_the_compiled_sampler(monkeypatch):
    first = motorcycle_fit(sampler="nuts")
    monkeypatch.setattr(compiled, "_compile", None)
    again = bayes("accel ~ s(times)", MOTORCYCLE, sampler="nuts")
    assert (again._core.draws["lam"] == first._core.draws["lam"]).all()
    assert_healthy(bs.fit("y ~ s(x, k=9)", sine(), sampler="nuts", seed=2), 1000)


def test_tightens_its_steps_and_then_says_what_is_left(monkeypatch, capsys):
    targets, collect, run = [], nuts._collect, nuts._run

    def recording(*arguments):
        targets.append(arguments[-1])
        return run(*arguments)

    def diverging(*arguments):
        draws = collect(*arguments)
        return replace(draws, health=replace(draws.health, divergences=3))

    monkeypatch.setattr(nuts, "_run", recording)
    monkeypatch.setattr(nuts, "_collect", diverging)
    with pytest.warns(bs.FitWarning, match="3 divergences.*ESS down to"):
        fit = bs.fit("y ~ s(x, k=8)", sine(), sampler="nuts", draws=50, chains=2, seed=1)
    assert targets == sorted(set(targets))
    assert len(targets) == 4
    assert "Sampling again" in capsys.readouterr().err
    assert fit.check().findings[0].topic == "sampler"


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_a_line_with_little_or_no_noise(noise):
    data = sine(noise=1).eval(f"y = 1 + 2 * x + {noise} * (y - sin(6.283185307 * x))")
    fit = bayes("y ~ s(x)", data, sampler="nuts")
    assert_healthy(fit, 400)
    assert np.median(fit._core.draws["sigma"]) == pytest.approx(noise, rel=0.15, abs=1e-9)


def test_a_line_with_a_noise_curve():
    data = sine(noise=0.3).eval("y = y - sin(6.283185307 * x) + 2 * x")
    assert_healthy(bayes("y ~ s(x)", data, sigma="s(x)"), 400)


def test_priors_on_tau_sigma_and_coefficients():
    priors = bs.Priors(
        tau=bs.priors.LogNormal(np.log(3), 0.01),
        sigma=bs.priors.LogNormal(np.log(2), 0.001),
        coefficients={"z": bs.priors.Normal(5, 0.001)},
    )
    medians = bayes("gaussian ~ s(x) + z", SIMULATED, priors=priors).summary()["median"]
    assert_allclose(medians[["tau[s(x)]", "sigma", "z"]], [3, 2, 5], rtol=0.01)


@pytest.mark.filterwarnings("ignore:The sampler left")
@pytest.mark.parametrize(("family", "high"), [("poisson", 10**6), ("binomial", 1)])
def test_separated_counts_give_a_finite_fit(family, high):
    data = pd.DataFrame({"x": np.arange(55), "y": [0] * 50 + [high] * 5, "size": 2})
    size = {"poisson": "exposure", "binomial": "trials"}[family]
    data["y"] *= 2
    table = bayes("y ~ s(x)", data, family=family, draws=100, chains=1, **{size: "size"}).predict()
    assert np.isfinite(table.astype(float)).all(axis=None)
    # No event was seen in these rows. That has a chance of 1% when 4.5 are expected in all.
    assert table["mean"][:45].sum() < 4.5
    assert table["mean"][53] == pytest.approx(2 * high, rel=0.1)


def test_lidar():
    assert_healthy(bayes("logratio ~ s(range)", lidar(), sampler="nuts"), 1000)


def test_lidar_with_a_noise_curve():
    data = lidar()
    fit = bayes("logratio ~ s(range)", data, sigma="s(range)")
    assert_healthy(fit, 400)
    assert fit.loo().elpd >= 320
    band = fit.predict(prob=0.9)
    inside = data["logratio"].between(band["pred_lower"], band["pred_upper"])
    # A third has 73 or 74 rows, so its coverage has a standard error of 3.5 points. These are the
    # binomial's 99% limits.
    thirds = inside.groupby(pd.qcut(data["range"], 3))
    assert thirds.sum().between(*scipy.stats.binom.interval(0.99, thirds.size(), 0.9)).all()
    assert fit.check().passed


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial"])
@pytest.mark.parametrize("level", [3e9, 5e9])
@pytest.mark.parametrize("sampler", ["hmc", pytest.param("nuts", marks=pytest.mark.slow)])
def test_counts_beyond_32_bits(family, level, sampler):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 60)
    mean = level * np.exp(0.1 * x)
    spread = rng.gamma(1e4, 1e-4, 60) if family == "negative_binomial" else 1
    data = {"x": x, "y": rng.poisson(mean * spread), "size": np.full(60, 2e10)}
    size = {"trials" if family == "binomial" else "exposure": "size"}
    fit = bayes("y ~ s(x)", data, family=family, draws=500, sampler=sampler, **size)
    table = fit.predict()
    assert_allclose(table["mean"], mean, rtol=0.01)
    assert (table["pred_lower"] < data["y"]).mean() > 0.9 < (data["y"] < table["pred_upper"]).mean()


@pytest.mark.slow
def test_other_standard_errors_do_not_reuse_the_compiled_constants():
    data = sine(60)
    for se in (0.02, 0.3):
        by_nuts, by_hmc = (
            bayes("y ~ x", data.assign(se=se), se="se", sampler=sampler)._core.draws["sigma"]
            for sampler in ("nuts", "hmc")
        )
        assert abs(by_nuts.mean() - by_hmc.mean()) < 0.3 * by_hmc.std()
