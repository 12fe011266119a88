"""The categorical family: against R, against the binomial, and in any order of its levels."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.latent.laplace import approximate
from bayes_splines.sklearn import SplineClassifier
from benchmarks.simulation import LEVELS, response
from benchmarks.special_models import MODELS
from tests.cases import ROOT, bayes

R = json.loads((ROOT / "tests/references/special.json").read_text())


def simulated(rows=400, cycles=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    g = rng.integers(12, size=rows)
    eta = 1.5 * np.sin(2 * np.pi * cycles * x) + rng.normal(0, 0.5, 12)[g]
    f = rng.choice(["p", "q"], rows)
    return pd.DataFrame({"x": x, "g": g, "f": f, "y": response("categorical", eta, rng)})


DATA = simulated()


@cache
def fitted(order=LEVELS):
    data = DATA.assign(y=pd.Categorical(DATA["y"], order))
    return bayes("y ~ s(x) + f + re(g)", data, family="categorical")


def log_evidence(fit):
    core = fit._core
    return approximate(core.regression.problem(core.training.table)).log_evidence


def test_a_linear_model_of_votes_agrees_with_nnet():
    names = ["Intercept", "age", "Europe", "Blair", "Hague", "Kennedy", "gender[male]"]
    formula = "vote ~ age + Europe + Blair + Hague + Kennedy + gender"
    beta = bayes(formula, MODELS["votes"].data(), family="categorical").idata.posterior["beta"]
    first, *others = (
        beta.sel(term=[f"{level}: {name}" for name in names]).to_numpy()
        for level in ("Conservative", "Labour", "Liberal Democrat")
    )
    against_first = np.concatenate([each - first for each in others], axis=2)
    theirs = R["linear votes"]
    assert np.abs((against_first.mean(axis=(0, 1)) - theirs["coef"]) / theirs["se"]).max() < 0.25
    assert_allclose(against_first.std(axis=(0, 1)), theirs["se"], rtol=0.07)


def test_a_smooth_model_of_votes_agrees_with_mgcv():
    model = MODELS["votes"]
    data = model.data()
    theirs = R["smooth votes"]
    fit = bayes(model.formula, data, **model.keywords)
    chances = fit.probabilities(data.iloc[theirs["rows"]]).to_numpy().ravel()
    gaps = (chances - theirs["chances"]) / theirs["se"]
    assert np.sqrt(np.mean(gaps**2)) < 0.6


def test_no_answer_depends_on_which_level_is_first():
    first = fitted()
    second = fitted(("south", "north", "east"))
    assert log_evidence(first) == pytest.approx(log_evidence(second), abs=1e-3)
    new = DATA[:30].assign(g=[0, 99] * 15)  # Every other row is of a new group.
    one, other = (fit.probabilities(new, prob=0.8) for fit in (first, second))
    assert_allclose(one, other[one.columns], atol=0.02)
    one, other = (fit.summary() for fit in (first, second))
    coefficients = one.filter(like=": ", axis=0).index
    assert ((one["mean"] - other["mean"]) / one["sd"])[coefficients].abs().max() < 0.15
    assert_allclose(one.terms["edf"], other.terms["edf"], rtol=0.05)
    width = one.terms["size_upper"] - one.terms["size_lower"]
    assert ((one.terms["size"] - other.terms["size"]).abs() < width / 15).all()


def test_two_levels_are_a_binomial_model():
    data = DATA.assign(y=(DATA["y"] == "north").astype(int))
    levels, binomial = (
        bayes("y ~ s(x) + re(g)", data, family=family) for family in ("categorical", "binomial")
    )
    new = data[:30].assign(g=[0, 99] * 15)
    expected = binomial.predict(new, prob=0.8)[["mean", "lower", "upper"]]
    assert_allclose(levels.probabilities(new, prob=0.8)["1"], expected, atol=0.02)
    assert levels.edf == pytest.approx(binomial.edf, rel=0.03)
    assert levels.loo().elpd == pytest.approx(binomial.loo().elpd, abs=0.6)


def test_the_pymc_model_has_the_likelihood_of_the_draws():
    fit = fitted()
    few = fit.idata.isel(chain=[0], draw=slice(3))
    theirs = pm.compute_log_likelihood(
        few, model=fit.model, extend_inferencedata=False, progressbar=False
    )
    chances = fit.expected()[:1, :3].to_numpy()
    own = chances[..., np.arange(len(DATA)), fit.data["y"].cat.codes]
    assert_allclose(theirs["y"], np.log(own))
    assert_allclose(few.log_likelihood["y"], np.log(own))


def test_simulated_levels_have_the_fitted_chances():
    fit = fitted()
    simulated = fit.posterior_predictive(DATA[:5]).to_numpy()
    shares = [(simulated == number).mean(axis=(0, 1)) for number in (1, 2, 3)]
    assert_allclose(np.transpose(shares), fit.probabilities(DATA[:5]), atol=0.03)


def test_curves_and_means_are_those_of_the_draws():
    fit = fitted()
    at = {"f": "q", "g": 3}
    draws = fit.expected({"x": [0.2, 0.7]} | at).sel(level="east").to_numpy().reshape(-1, 2)
    assert_allclose(fit.curve("x", at, of="east", grid=[0.2, 0.7]).values, draws.T)
    ratio = fit.ratio("x", 0.2, at, of="east", grid=[0.7])
    assert_allclose(ratio.values[0], draws[:, 1] / draws[:, 0])
    averages = fit.expected(DATA.assign(f="q")).mean("obs").median(["chain", "draw"])
    assert_allclose(fit.means("f").xs("q", level="f")["estimate"], averages)
    assert fit.contrast("f").index.names == ["y", "f"]


def test_a_prediction_names_the_likeliest_level_and_leaves_a_gap_empty():
    predicted = fitted().predict({"x": [0.25, np.nan], "f": "p", "g": 99})
    assert predicted["likeliest"].iloc[0] == "north"
    assert predicted.filter(like="chance of").iloc[0].sum() == pytest.approx(1)
    assert predicted.drop(columns="extrapolated").iloc[1].isna().all()


def test_a_fast_curve_gets_a_larger_basis_and_a_small_one_is_reported():
    data = simulated(2500, cycles=9)
    assert "needs a larger basis" in bayes("y ~ s(x)", data, family="categorical").methods()
    held = bayes("y ~ s(x, k=20)", data, family="categorical")
    assert "basis" in [finding.topic for finding in held.check().findings]


def test_it_is_ranked_beside_an_ordinal_fit_and_survives_saving(tmp_path):
    data = DATA.assign(y=pd.Categorical(DATA["y"], ["east", "north", "south"], ordered=True))
    fits = {family: bayes("y ~ s(x)", data, family=family) for family in ("ordinal", "categorical")}
    table = bs.compare(fits)
    assert table.index[0] == "categorical"
    assert np.isnan(table.loc["categorical", "rmse"])

    fitted().save(tmp_path / "fit.nc")
    again = bs.load(tmp_path / "fit.nc")
    assert again.predict().equals(fitted().predict())
    assert len(again.plot_terms()) == 9
    assert again.check().passed


def test_the_classifier_takes_more_than_two_classes():
    model = SplineClassifier(random_state=0).fit(DATA[["x"]], DATA["y"])
    chances = pd.DataFrame(model.predict_proba(DATA[["x"]]), columns=model.classes_)
    direct = bayes("y ~ s(x)", DATA, family="categorical").probabilities()
    assert_allclose(chances, direct[model.classes_], atol=0.02)
    assert (model.predict(DATA[["x"]]) == chances.idxmax(axis=1)).all()


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.curve("x"), "has no mean. Choose a level"),
        (lambda fit: fit.curve("x", of="nort"), "north"),
        (lambda fit: fit.quantiles(), "no centiles"),
        (lambda fit: fit.residuals(), "no residuals"),
        (lambda fit: fit.zscores(), "no z-scores"),
        (lambda fit: fit.log_density(DATA.assign(y="west")), "west"),
    ],
)
def test_a_question_that_needs_an_order_is_refused(ask, words):
    with pytest.raises(bs.InputError, match=words):
        ask(fitted())


@pytest.mark.parametrize("term", ["ar(x)", "breaks(x)", "offset(x)", "s(x, shape='convex')"])
def test_a_term_that_the_levels_cannot_share_is_refused(term):
    with pytest.raises(bs.InputError, match="a predictor for each level"):
        bayes(f"y ~ f + {term}", DATA, family="categorical")
