"""The methods paragraph states the model that was fitted, and no other."""

from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

import bayes_splines as bs
from tests.cases import MOTORCYCLE, ROOT, bayes, fitted, motorcycle_fit, series, sine


def test_the_plain_case():
    text = motorcycle_fit().methods()
    stated = [
        f"version {version('bayes-splines')}",
        "133 observations",
        "Gaussian likelihood",
        "cubic B-spline with 20 basis functions",
        "τ/σ a half-Cauchy (scale 1) prior",
        "flat priors",
        "It made no change.",
        "4,000 independent samples",
    ]
    assert [phrase for phrase in stated if phrase not in text] == []


@pytest.mark.parametrize(
    ("kind", "present", "absent"),
    [
        ("poisson", ["log link", "size as the exposure", "prior sd 5", "R-hat"], ["σ", "flat"]),
        ("unpenalized", ["knots at [0.25, 0.75]", "no penalty"], ["τ", "search"]),
        ("varying", ["predictor for the scale σ", "sd 1.5"], ["independent samples"]),
        ("random intercepts", ["interaction of x and g", "intercept for each site"], ["penalty"]),
        ("breaks", ["2 change points", "Jeffreys"], ["τ"]),
        ("monotone", ["an increasing smooth", "softplus"], ["decreasing"]),
    ],
)
def test_each_kind_of_model_is_stated(kind, present, absent):
    text = fitted(kind).methods()
    assert [phrase for phrase in present if phrase not in text] == []
    assert [phrase for phrase in absent if phrase in text] == []


def test_the_users_priors_replace_the_defaults():
    priors = {"tau": bs.priors.HalfNormal(30), "sigma": bs.priors.Exponential(0.05)}
    text = bayes("accel ~ s(times)", MOTORCYCLE, priors=priors).methods()
    assert "each τ a half-normal (scale 30) prior" in text
    assert "σ an exponential (rate 0.05) prior" in text
    assert "Cauchy" not in text


def test_automatic_choices_are_stated_without_the_advice():
    text = bayes("y ~ s(t)", series(0.8)).methods()
    assert "autoregression in t" in text
    assert "ar(t) is added (log Bayes factor" in text
    assert "override" not in text
    assert "correlated errors" not in bayes("y ~ s(x)", sine(), errors="independent").methods()


def test_a_loaded_fit_has_the_same_paragraph(tmp_path):
    fitted("poisson").save(tmp_path / "fit.nc")
    assert bs.load(tmp_path / "fit.nc").methods() == fitted("poisson").methods()


def test_a_fit_by_an_earlier_release_is_not_credited_to_this_one():
    text = bs.load(ROOT / "tests/references/format_2/kind_gaussian.nc").methods()
    assert "0.3.0 or earlier" in text


def test_every_row_that_was_left_out_is_counted():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "y"])
    data.loc[[10, 20], "x"] = np.nan
    with pytest.warns(bs.FitWarning, match="Left out"):
        fit = bs.fit("y ~ lag(x, 1, time=index, linear=True)", data.reset_index(), seed=1)
    assert "to 35 observations" in fit.methods()
    assert "2 rows with missing values and 3 rows without a whole history" in fit.methods()
