"""se=: against metafor, against a posterior on a grid, and in predictions."""

import json
from functools import cache

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import bayes_splines as bs
from benchmarks.special_models import MODELS
from tests.cases import ROOT, bayes, sine

R = json.loads((ROOT / "tests/references/special.json").read_text())
BCG = MODELS["bcg"].data()


@cache
def fitted(terms):
    return bayes(f"effect ~ {terms}", BCG, se="error", draws=4000)


def on_a_grid(data):
    """The posterior of σ on a grid, and the normal posterior of the mean effect at each σ."""
    sigma = np.linspace(0, 8, 4001)[:, None]
    precisions = 1 / (data["error"].to_numpy() ** 2 + sigma**2)
    total = precisions.sum(axis=1)
    mean = precisions @ data["effect"] / total
    squares = (precisions * (data["effect"].to_numpy() - mean[:, None]) ** 2).sum(axis=1)
    log_likelihood = (np.log(precisions).sum(axis=1) - np.log(total) - squares) / 2
    log_prior = scipy.stats.halfcauchy.logpdf(sigma[:, 0], scale=BCG["effect"].std(ddof=0))
    return sigma[:, 0], scipy.special.softmax(log_likelihood + log_prior), mean, 1 / total


@pytest.mark.parametrize(("name", "terms"), [("pooled", "1"), ("latitude", "Latitude")])
def test_the_bcg_trials_agree_with_metafor(name, terms):
    summary = fitted(terms).summary()
    theirs = R[name]
    ours = summary.loc[["Intercept", "Latitude"][: len(theirs["coef"])]]
    assert (np.abs(ours["median"] - theirs["coef"]) < 0.15 * np.array(theirs["se"])).all()
    # metafor plugs σ in, so its errors are a little smaller.
    assert ((ours["sd"] / theirs["se"]).between(1, 1.35)).all()
    assert summary.loc["sigma", "median"] == pytest.approx(theirs["tau"][0], abs=0.04)


def test_the_posterior_is_that_of_a_grid():
    sigma, weights, mean, _ = on_a_grid(BCG)
    summary = fitted("1").summary()
    assert summary.loc["sigma", "mean"] == pytest.approx(weights @ sigma, abs=0.01)
    assert summary.loc["Intercept", "mean"] == pytest.approx(weights @ mean, abs=0.01)


def test_left_out_trials_are_scored_as_on_a_grid():
    expected = []
    for row, (effect, error) in BCG[["effect", "error"]].iterrows():
        sigma, weights, mean, variance = on_a_grid(BCG.drop(row))
        sd = np.sqrt(variance + sigma**2 + error**2)
        expected.append(np.log(weights @ scipy.stats.norm.pdf(effect, mean, sd)))
    assert_allclose(fitted("1").loo().elpd_i, expected, atol=0.05)


@pytest.mark.parametrize("new", [{"Latitude": [0]}, {"error": [0.0]}, {"error": [0.8]}])
def test_a_new_row_has_its_own_error_or_else_none(new):
    sigma, weights, mean, variance = on_a_grid(BCG)
    sd = np.sqrt(variance + sigma**2 + new.get("error", [0])[0] ** 2)
    upper = fitted("1").predict(new)["pred_upper"].item()
    assert weights @ scipy.stats.norm.cdf(upper, mean, sd) == pytest.approx(0.975, abs=0.004)


def test_a_curve_is_found_where_the_errors_explain_all_the_noise():
    data = sine(noise=0.05).assign(se=0.05)
    fit = bayes("y ~ s(x)", data, se="se")
    assert fit.summary().loc["sigma", "median"] < 0.025
    assert fit.edf == pytest.approx(bayes("y ~ s(x)", data).edf, rel=0.1)
    assert fit.check().passed


def test_a_fit_gives_its_errors_back_and_survives_saving(tmp_path):
    fit = fitted("Latitude")
    assert_allclose(fit.data["error"], BCG["error"])
    fit.save(tmp_path / "fit.nc")
    again = bs.load(tmp_path / "fit.nc")
    assert again.predict().equals(fit.predict())
    assert "the square of the standard error error" in again.methods()
    sizes = again.plot().collections[0].get_sizes()
    assert sizes.argmax() == BCG["error"].argmin()


@pytest.mark.parametrize(
    ("first", "options", "words"),
    [
        (0.0, {}, "is 0 in row 0"),
        (-0.2, {}, "is negative in row 0"),
        (0.2, {"weights": "Latitude"}, "weights or se, not both"),
        (0.2, {"family": "gamma"}, "takes no se"),
        (0.2, {"priors": {"ratio": bs.priors.HalfNormal(1)}}, "the prior is on tau itself"),
    ],
)
def test_errors_that_cannot_be_used_are_refused(first, options, words):
    data = BCG.assign(error=[first, *BCG["error"][1:]])
    with pytest.raises(bs.InputError, match=words):
        bayes("effect ~ s(Latitude)", data, se="error", **options)
