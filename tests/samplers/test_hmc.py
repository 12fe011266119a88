"""The routes that compile nothing sample the posterior of `fit.model`, and hand over if not."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayes_splines as bs
from bayes_splines import samplers
from bayes_splines.samplers import collapsed, surrogate
from bayes_splines.samplers.diagnostics import Health, mixing
from bayes_splines.samplers.draws import Draws
from bayes_splines.samplers.hmc import chains, sampling
from bayes_splines.search import partitions
from tests.cases import assert_same_draws, bayes, sine
from tests.samplers.models import DATA, MODELS


@pytest.mark.parametrize(
    "name",
    [
        "binomial",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (
                "student_t",
                "noise",
                "shape",
                "breaks",
                "departures",
                "series",
                "latent series",
                "many groups",
                "many groups of counts",
                "slopes",
                "many slopes alone",
                "many Gaussian curves",
                "tensor product",
                "series within groups",
                "latent series within groups",
                "groups in the noise",
                "crossed groups of counts",
            )
        ),
    ],
)
def test_draws_agree_with_nuts(name):
    formula, options = MODELS[name]
    ours = bayes(formula, DATA, sampler="split hmc", **options)
    assert_same_draws(ours, bayes(formula, DATA, sampler="nuts", **options))


@pytest.mark.parametrize("name", ["additive", "many groups"])
def test_integrating_the_coefficients_out_changes_nothing(name):
    fast = bayes(MODELS[name][0], DATA, sampler="collapsed")
    slow = bayes(MODELS[name][0], DATA, sampler="split hmc")
    assert ("n_steps" in fast._core.draws.stats, "n_steps" in slow._core.draws.stats) == (
        False,
        True,
    )
    assert_same_draws(fast, slow)


@cache
def many_rows():
    """With a level so rare that its rows' likelihood is far from quadratic."""
    rng, data = np.random.default_rng(0), sine(2500).assign(g=["rare"] * 6 + ["usual"] * 2494)
    mean = np.exp(np.sin(2 * np.pi * data["x"]) - 3 * (data["g"] == "rare"))
    return data.assign(
        poisson=rng.poisson(mean),
        binomial=rng.binomial(1, mean / (1 + mean)),
        gamma=rng.gamma(2, mean),
    )


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_reading_the_rows_once_changes_nothing(family):
    formula = f"{family} ~ s(x, k=8) + g"
    fast = bayes(formula, many_rows(), family=family)
    assert fast.route == "surrogate"
    assert_same_draws(fast, bayes(formula, many_rows(), family=family, sampler="split hmc"))


def test_the_correction_mends_a_poor_surrogate(monkeypatch):
    def fit():
        return bayes("poisson ~ x", many_rows(), family="poisson", draws=2000, sampler="surrogate")

    def too_flat(part, centre):
        quadratic = expansion(part, centre)
        return replace(quadratic, curvature=quadratic.curvature / 2)

    right, expansion = fit(), surrogate.expansion
    monkeypatch.setattr(surrogate, "expansion", too_flat)
    once = fit()
    assert_same_draws(right, once)

    # A target that one set of proposals just misses is met by drawing more.
    wanted = 1.2 * once._core.draws.health.ess
    monkeypatch.setattr(Draws, "wanted_ess", wanted)
    longer = fit()
    assert longer._core.draws.health.ess >= wanted
    assert longer._core.draws.count == once._core.draws.count
    assert_same_draws(right, longer)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts_in_a_dask_frame_give_the_same_posterior(family, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "COLLECTED_ROWS", 0)
    formula, data = f"{family} ~ s(x) + g", many_rows()
    bayes(formula, dd.from_pandas(data, npartitions=3), family=family).save(tmp_path / "fit.nc")
    fit = bs.load(tmp_path / "fit.nc")
    assert_same_draws(fit, bayes(formula, data, family=family))
    assert fit.curve().peak().median == pytest.approx(0.25, abs=0.05)
    assert "rows were not kept" in repr(fit.summary())
    with pytest.warns(bs.FitWarning, match="kept no rows"):
        assert "coef" in fit.idata["posterior"]


@pytest.mark.filterwarnings("ignore:The sampler left")
def test_chains_draws_and_seed():
    one, again, other = (
        bayes("gamma ~ s(x)", DATA, family="gamma", chains=3, draws=77, seed=seed)
        for seed in (1, 1, 2)
    )
    assert (
        one.idata["posterior"]["sigma"].shape
        == one.idata["sample_stats"]["diverging"].shape
        == (3, 77)
    )
    assert (one._core.draws["coef"] == again._core.draws["coef"]).all()
    assert not np.isin(one._core.draws["sigma"], other._core.draws["sigma"]).any()


def leave_health(monkeypatch, health):
    """Have every run of split HMC end with these diagnostics."""
    checked = sampling.Run.checked
    monkeypatch.setattr(sampling.Run, "checked", lambda run: replace(checked(run), health=health))


def test_a_model_that_it_cannot_sample_goes_to_nuts(monkeypatch, capsys):
    leave_health(monkeypatch, Health(5, 1.2, 10))
    formula, options = MODELS["binomial"]
    assert bs.fit(formula, DATA, seed=1, **options).route == "nuts"
    assert "R-hat up to 1.200 and ESS down to 10, so NUTS takes over" in capsys.readouterr().err
    for named in ("hmc", "split hmc"):
        with pytest.warns(bs.FitWarning, match="5 divergences"):
            assert bayes(formula, DATA, sampler=named, **options).route == "split hmc"


@pytest.mark.parametrize(("divergences", "handed_over"), [(1, False), (40, True)])
def test_only_many_divergences_call_for_nuts(divergences, handed_over, monkeypatch):
    calls = []
    nuts = samplers.ROUTES["nuts"]._replace(sample=lambda problem, settings: calls.append(problem))
    monkeypatch.setitem(samplers.ROUTES, "nuts", nuts)
    leave_health(monkeypatch, Health(divergences, 1.0, 3000))
    formula, options = MODELS["binomial"]
    with pytest.warns(bs.FitWarning, match=f"{divergences} divergence"):
        bayes(formula, DATA, **options)
    assert bool(calls) == handed_over


@pytest.mark.parametrize("reach", [1, 3])
def test_paths_that_break_down_are_retried_without_bias(monkeypatch, reach):
    """A step of 1 is unstable on the narrow half of this density, and only there."""

    def target(q, positions, whole):
        precision = np.where(q < 0, 25.0, 1.0)
        return chains.Place(q, -(precision * q**2).sum(axis=1) / 2, -precision * q, {})

    def refined(run, start, *others):
        retried.append(len(start.q))
        return original(run, start, *others)

    retried = []
    original = chains.Chains._refined
    monkeypatch.setattr(chains.Chains, "_refined", refined)
    monkeypatch.setattr(chains, "_BREAKDOWN", 3.0)
    # The chains start from the density itself, so any drift is a bias.
    rng = np.random.default_rng(0)
    sides = np.where(rng.uniform(size=(100_000, 1)) < 1 / 6, -0.2, 1)
    start = target(sides * np.abs(rng.normal(size=sides.shape)), None, True)
    run = chains.Chains(target, start, None, rng)
    for _ in range(10):
        run.advance(1.0, careful=True, reach=reach)
    assert sum(retried) > 100_000
    assert (run.place.q < 0).mean() == pytest.approx(1 / 6, abs=4 * np.sqrt(5 / 36 / 100_000))
    assert -run.place.log_density.mean() == pytest.approx(0.5, abs=4 * np.sqrt(0.5 / 100_000))


@pytest.mark.parametrize("correlation", [0, 0.6, 0.95])
def test_diagnostics_are_those_of_arviz(correlation):
    series = (
        pd.DataFrame(np.random.default_rng(0).standard_t(3, (2000, 4)))
        .ewm(alpha=1 - correlation)
        .mean()
    )
    series = np.exp(series.to_numpy().T + np.array([[0.2], [0], [0], [0]]) * (correlation > 0.9))
    rhat, ess = mixing(series[..., None])
    assert rhat[0] == pytest.approx(az.rhat(series), abs=1e-3)
    assert ess[0] == pytest.approx(
        min(az.ess(series), az.ess(series, method="tail", prob=(0.05, 0.95))), rel=0.03
    )


def test_nested_r_hat_sees_superchains_that_have_not_met():
    series = np.random.default_rng(0).normal(size=(64, 64, 1))
    assert mixing(series, 8)[0] < 1.005
    series[:8] += 0.6
    assert mixing(series, 8)[0] > 1.01


def test_the_default_fit_imports_no_compiler():
    code = """
import sys, bayes_splines as bs
fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), sigma="s(times)", seed=1)
print(fit.sampler, *{"pymc", "numba", "arviz_stats", "scipy.stats"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "hmc\n"


def test_a_second_route_that_does_worse_is_not_kept(monkeypatch):
    def poor(problem, settings):
        return replace(sampling.sample(problem, settings), health=Health(0, 1.2, 9))

    leave_health(monkeypatch, Health(0, 1.2, 90))
    monkeypatch.setitem(samplers.ROUTES, "nuts", samplers.ROUTES["nuts"]._replace(sample=poor))
    formula, options = MODELS["binomial"]
    with pytest.warns(bs.FitWarning, match="ESS down to 90"):
        assert bayes(formula, DATA, **options).route == "split hmc"


def test_a_route_that_declines_is_passed_over_unless_it_was_named(monkeypatch):
    formula = "gaussian ~ s(x, k=8) + s(z, k=5)"
    expected = bayes(formula, DATA)
    monkeypatch.setattr(collapsed, "_LEAST_EFFICIENCY", 1.1)
    fit = bayes(formula, DATA)
    assert (expected.route, fit.route) == ("collapsed", "split hmc")
    assert_same_draws(fit, expected)
    with pytest.raises(bs.InputError, match="collapsed sampler cannot follow"):
        bayes(formula, DATA, sampler="collapsed")


def test_overlapping_spots_without_rows_are_sampled_without_faults():
    data = sine(300, 0.1).eval("y = y + 2 * (x > 0.6)")
    formula = "y ~ s(x, k=40, adaptive=[[0.57, 0.63], [0.59, 0.602], [0.598, 0.61]])"
    assert not bayes(formula, data, sampler="hmc")._core.draws.health.faults()
