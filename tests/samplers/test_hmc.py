"""The engine that compiles nothing samples the posterior of `fit.model`, by each of its routes."""

import subprocess
import sys
from dataclasses import replace
from functools import cache, partial

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms

import bayes_splines as bs
from bayes_splines import samplers
from bayes_splines.families import FAMILIES
from bayes_splines.latent.laplace import run_pilot
from bayes_splines.posterior.inference_data import model_variables
from bayes_splines.samplers import collapsed, hmc
from bayes_splines.samplers.diagnostics import Health, mixing
from bayes_splines.samplers.draws import Draws
from bayes_splines.samplers.hmc import chains, sampling, surrogate
from bayes_splines.samplers.hmc.density import Density
from bayes_splines.samplers.hmc.likelihood import Likelihood
from bayes_splines.samplers.hmc.serial import SerialLikelihood
from tests.cases import ADDITIVE, SIMULATED, assert_same_draws, bayes, sine

DATA = SIMULATED.assign(subject=np.arange(len(SIMULATED)) % 110, rounded=SIMULATED["x"].round(1))
DATA["rising"] = DATA["gaussian"] + 7 * DATA["x"]
DATA["t"] = DATA["z"].rank(method="first") ** 1.1
DATA["class"] = np.arange(len(DATA)) % 21
DATA["day"] = np.arange(len(DATA))
DATA["beta"], DATA["shash"] = DATA["gamma"] / (1 + DATA["gamma"]), np.log1p(DATA["gamma"])
DATA["ordinal"] = np.clip(DATA["poisson"] // 4, 0, 3) ** 2
for name in ("zero_inflated_poisson", "zero_inflated_negative_binomial", "hurdle_gamma"):
    DATA[name] = DATA[name.split("_", 1 + ("zero" in name))[-1]] * (DATA["z"] > 0.3)
DATA["side"] = np.resize(["none", "left", "none", "right", "none"], len(DATA))
MILD = bs.priors.HalfNormal(1)
MODELS = {
    **{
        name: (
            f"{name} ~ s(x, k=6)",
            {"family": name} | ({each.column: "size"} if each.column else {}),
        )
        for name, each in FAMILIES.items()
        if name in DATA
    },
    **{
        f"censored {name}": (
            f"{name} ~ s(x, k=6)",
            {"family": name, "censored": "side", "sigma": "z"},
        )
        for name, each in FAMILIES.items()
        if each.censorable
    },
    "zero curve": ("hurdle_gamma ~ x + offset(z)", {"family": "hurdle_gamma", "zero": "s(x, k=5)"}),
    "shape curves": ("shash ~ x", {"family": "shash", "skew": "s(z, k=5)", "tails": "x"}),
    "transforms": ("log(gamma) ~ s(sqrt(x), k=6) + offset(log(size))", {"sigma": "log1p(z)"}),
    "additive": (ADDITIVE, {}),
    "equal rows": ("poisson ~ s(rounded)", {"family": "poisson"}),
    "departures": ("grouped ~ s(x, k=5) + s(x, by=g, k=5) + s(x, by=z, k=5)", {}),
    "noise": ("varying ~ s(x, k=6)", {"sigma": "s(x, k=5) + re(site)", "priors": {"sigma": MILD}}),
    "dispersion": ("negative_binomial ~ x", {"family": "negative_binomial", "sigma": "s(z, k=5)"}),
    "shape": ("rising ~ s(x, k=6, shape='increasing')", {}),
    "breaks": ("varying ~ breaks(x, n=2) + s(z, k=5)", {"sigma": "x"}),
    "counts with a break": ("poisson ~ breaks(x)", {"family": "poisson"}),
    "priors": (
        "gaussian ~ s(x, k=6) + z",
        {"priors": {"tau": MILD, "coefficients": {"z": bs.priors.Normal(1, 0.1)}}},
    ),
    "rough spot": ("gaussian ~ s(x, k=6, axis='log', adaptive=[[0.2, 0.6]])", {}),
    "series": ("gaussian ~ s(x, k=6) + ar(day, by=g)", {"weights": "size"}),
    "series with noise": ("varying ~ breaks(x) + ar(t)", {"sigma": "s(x, k=5)"}),
    "latent series": (
        "negative_binomial ~ s(x, k=6) + ar(subject)",
        {"family": "negative_binomial"},
    ),
    "latent series with a scale": ("student_t ~ x + ar(rounded, by=g)", {"family": "student_t"}),
    "many groups": ("additive ~ re(subject) + s(x, k=6)", {}),
    "slopes": ("additive ~ re(site, slope=x) + re(g, slope=z)", {"sigma": "re(site, slope=z)"}),
    "many slopes": ("poisson ~ re(subject, slope=x) + re(g, slope=z)", {"family": "poisson"}),
    "many curves": ("gamma ~ s(x, k=5) + s(x, group=class, k=5)", {"family": "gamma"}),
    "many Gaussian curves": ("additive ~ x + s(x, group=class, k=5)", {}),
    "tensor product": ("poisson ~ te(x, z, k=4)", {"family": "poisson", "exposure": "size"}),
    "map": ("additive ~ s(x, z, k=12)", {"sigma": "ti(x, z, k=4)"}),
    "many groups of counts": ("poisson ~ x + re(subject)", {"family": "poisson"}),
}


@pytest.mark.filterwarnings("ignore:The sampler left")
@pytest.mark.parametrize("name", MODELS)
def test_density_and_gradient_are_those_of_the_pymc_model(name):
    formula, options = MODELS[name]
    fit, rng = (
        bayes(formula, DATA, draws=10, chains=1, sampler="hmc", **options),
        np.random.default_rng(0),
    )
    problem = fit.regression.problem(fit.training.table)
    density = Density(problem, run_pilot(problem))
    serial = problem.series and not problem.series.latent
    ours = partial(density, SerialLikelihood(problem) if serial else Likelihood.of(problem, 64))
    model = remove_value_transforms(fit.model)
    theirs = model.compile_fn(model.logp(), mode="FAST_COMPILE")

    gaps, size = [], len(density.centre)
    for draw in range(3):
        state = density.centre + 0.5 * density.scale * rng.standard_normal(size)
        states = state + 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        positions = None
        if stick := problem.mean.stick:
            positions = np.tile(
                (fit.draws["changepoint"][draw] - stick.lower) / stick.width, (len(states), 1)
            )
        value, gradient = ours(states, positions, True, True)
        assert_allclose(
            gradient[0], (value[1 : size + 1] - value[size + 1 :]) / 2e-5, atol=2e-4, rtol=1e-5
        )

        # The same states as the model's own variables, and the Jacobian of that change.
        draws = Draws(
            {key: each[None] for key, each in density.variables(states, positions).items()}
        )
        named = draws.variables | model_variables(replace(fit.posterior, draws=draws))
        point = {each.name: named[each.name][0] for each in model.free_RVs}
        flat = np.column_stack([each for key, each in point.items() if key != "gaps"])
        jacobian = np.linalg.slogdet(flat[1 : size + 1] - flat[size + 1 :])[1]
        gaps.append(value[0] - jacobian - theirs({key: each[0] for key, each in point.items()}))
    assert np.ptp(gaps) < 1e-4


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
                "many slopes",
                "many Gaussian curves",
                "tensor product",
            )
        ),
    ],
)
def test_draws_agree_with_nuts(name):
    formula, options = MODELS[name]
    assert_same_draws(*(bayes(formula, DATA, sampler=each, **options) for each in ("hmc", "nuts")))


@pytest.mark.parametrize("name", ["additive", "many groups"])
def test_integrating_the_coefficients_out_changes_nothing(name, monkeypatch):
    fast = bayes(MODELS[name][0], DATA)
    monkeypatch.setattr(collapsed, "suits", lambda problem: False)
    slow = bayes(MODELS[name][0], DATA)
    assert ("n_steps" in fast.draws.stats, "n_steps" in slow.draws.stats) == (False, True)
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
def test_reading_the_rows_once_changes_nothing(family, monkeypatch):
    def fit():
        return bayes(f"{family} ~ s(x, k=8) + g", many_rows(), family=family)

    with monkeypatch.context() as patch:
        patch.setattr(samplers.hmc, "Run", None)
        fast = fit()
    monkeypatch.setattr(surrogate, "suits", lambda problem: False)
    assert_same_draws(fast, fit())


def test_the_correction_mends_a_poor_surrogate(monkeypatch):
    def fit():
        return bayes("poisson ~ x", many_rows(), family="poisson", draws=2000)

    def too_flat(part, centre):
        quadratic = expansion(part, centre)
        return replace(quadratic, curvature=quadratic.curvature / 2)

    right, expansion = fit(), surrogate._expansion
    monkeypatch.setattr(surrogate, "_expansion", too_flat)
    monkeypatch.setattr(samplers.hmc, "Run", None)
    assert_same_draws(right, fit())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts_in_a_dask_frame_give_the_same_posterior(family, tmp_path):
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
    assert (one.draws["coef"] == again.draws["coef"]).all()
    assert not np.isin(one.draws["sigma"], other.draws["sigma"]).any()


def test_a_model_that_it_cannot_sample_goes_to_nuts(monkeypatch, capsys):
    def stuck(draws):
        return replace(draws, health=Health(5, 1.2, 10))

    targets, warm_up, extend = [], sampling.Run._warm_up, sampling.Run._extend
    monkeypatch.setattr(sampling.Run, "_extend", lambda *each: stuck(extend(*each)))
    monkeypatch.setattr(
        sampling.Run, "_warm_up", lambda run, target: warm_up(run, target) or targets.append(target)
    )
    formula, options = MODELS["binomial"]
    assert bs.fit(formula, DATA, seed=1, **options).sampler == "nuts"
    assert "HMC left 5 divergences and R-hat up to 1.200" in capsys.readouterr().err
    assert targets == sorted(set(targets))
    assert len(targets) == 4
    with pytest.warns(bs.FitWarning, match="5 divergences"):
        assert bayes(formula, DATA, sampler="hmc", **options).sampler == "hmc"


def test_paths_that_break_down_are_retried_without_bias():
    """A step of 1 is unstable on the narrow half of this density, and only there."""

    def target(state, positions, value, gradient):
        precision = np.where(state < 0, 25.0, 1.0)
        return -(precision * state**2).sum(axis=1) / 2, -precision * state

    rng = np.random.default_rng(0)
    sides = np.where(rng.uniform(size=(100_000, 1)) < 1 / 6, -0.2, 1)
    run = chains.Chains(
        target, sides * np.abs(rng.normal(size=sides.shape)), None, np.ones(1), rng, 1.0
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chains, "_DIVERGENT", 3.0)
        for _ in range(10):
            run.advance(careful=True)
    assert (run.state < 0).mean() == pytest.approx(1 / 6, abs=4 * np.sqrt(5 / 36 / 100_000))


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


def test_nested_r_hat_sees_families_that_have_not_met():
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


def test_a_second_engine_that_does_worse_is_not_kept(monkeypatch):
    def engine(ess):
        def sample(problem, settings):
            return replace(hmc.sample(problem, settings), health=Health(0, 1.2, ess))

        return samplers.ENGINES["hmc"]._replace(sample=sample)

    monkeypatch.setattr(samplers, "ENGINES", {"hmc": engine(90), "nuts": engine(9)})
    formula, options = MODELS["binomial"]
    with pytest.warns(bs.FitWarning, match="R-hat"):
        assert bayes(formula, DATA, **options).sampler == "hmc"


@pytest.mark.parametrize("route", ["kernels", "walk"])
def test_each_way_to_move_lambda_gives_the_same_draws(route, monkeypatch):
    formula = "gaussian ~ s(x, k=8, adaptive=[[0, 1]])"
    expected, shares = bayes(formula, DATA, sampler="hmc"), iter([0, 0.45, 0.45, 0.45])
    monkeypatch.setattr(collapsed, "efficiency", lambda _: next(shares) * (route == "kernels"))
    monkeypatch.setattr(hmc, "Density", None)
    fit = bayes(formula, DATA, sampler="hmc")
    assert ("accepted" in fit.draws.stats) == (route == "kernels")
    assert_same_draws(fit, expected)


def test_overlapping_spots_without_rows_stay_on_the_fast_route(monkeypatch):
    monkeypatch.setattr(hmc, "Density", None)
    data = sine(300, 0.1).eval("y = y + 2 * (x > 0.6)")
    fit = bayes("y ~ s(x, k=40, adaptive=[[0.57, 0.63], [0.59, 0.602], [0.598, 0.61]])", data)
    assert not fit.draws.health.faults()
