"""The families beside SciPy's distributions, and beside R's fits to public data."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayes_splines.families import FAMILIES
from bayes_splines.families.censored import Censored
from bayes_splines.families.family import Parameters
from bayes_splines.support import special
from tests.cases import ROOT, bayes, public

R = json.loads((ROOT / "tests/references/families.json").read_text())
BASES = {
    "zero_inflated_poisson": scipy.stats.poisson(2.0),
    "zero_inflated_negative_binomial": scipy.stats.nbinom(4, 4 / 6),
    "hurdle_gamma": scipy.stats.gamma(4, scale=0.5),
}
CONTINUOUS = {
    "gaussian": (2.0, scipy.stats.norm(2, 0.5)),
    "student_t": (2.0, scipy.stats.t(3, 2, 0.5)),
    "gamma": (np.log(2), BASES["hurdle_gamma"]),
    "beta": (np.log(1 / 3), scipy.stats.beta(1, 3)),
}
OTHERS = {"sigma": np.log(0.5), "nu": np.log(3), "zero": np.log(1 / 3)}


@pytest.mark.parametrize("name", BASES)
def test_extra_zeros(name):
    family, base, y = FAMILIES[name], BASES[name], np.arange(8.0)
    at = Parameters(family, {"mu": np.log(2)} | OTHERS)
    density = 0.75 * (base.pmf if family.discrete else base.pdf)(y) + 0.25 * (y == 0)
    assert_allclose(np.exp(family.log_density(y, at)), density)
    assert_allclose(family.cdf(y, at), 0.25 + 0.75 * base.cdf(y))


@pytest.mark.parametrize("name", CONTINUOUS)
def test_densities_and_censored_rows(name):
    (eta, reference), family = CONTINUOUS[name], Censored(FAMILIES[name])
    y, sides = (
        np.repeat(reference.isf([0.99, 0.4, 1e-20 ** (0.25 if name == "beta" else 1)]), 3),
        np.tile([-1, 0, 1], 3),
    )
    at = Parameters(family, {"mu": np.full(9, eta)} | OTHERS, censoring=sides)
    expected = np.choose(sides + 1, [reference.logcdf(y), reference.logpdf(y), reference.logsf(y)])
    assert_allclose(family.log_density(y, at), expected, atol=1e-9)
    assert_allclose(family.cdf(y, at), reference.cdf(y))


def test_a_row_censored_past_underflow_keeps_its_pull():
    family = Censored(FAMILIES["gaussian"])
    at = Parameters(family, {"mu": np.zeros(1), "sigma": 0.0}, censoring=np.ones(1))
    assert family.log_density(np.array([60.0]), at) == pytest.approx(
        scipy.stats.norm.logsf(60), abs=1e-3
    )
    assert family.scores(np.array([60.0]), at)["mu"] == pytest.approx(60, rel=1e-3)


def test_ordinal_levels():
    family, y = FAMILIES["ordinal"].on_levels(tuple("abcd"), [1, 2, 4, 8]), np.array([1.0, 2, 4, 8])
    at = Parameters(family, {"mu": np.full(4, 0.7), "gap_1": 0.0, "gap_2": np.log(2)})
    expected = scipy.stats.logistic(0.7).cdf([0, 1, 3, np.inf])
    assert_allclose(family.cdf(y, at), expected)
    assert_allclose(np.exp(family.log_density(y, at)), np.diff(expected, prepend=0))


def test_shash_is_mgcvs_in_other_parameters():
    tails, family, y = np.exp(0.4), FAMILIES["shash"], np.array([-1.0, 1, 3, 9])
    skew, scale = 0.6 * tails, np.exp(0.3)
    linear = {"mu": 1 + scale / tails * np.sinh(skew), "sigma": np.log(scale * np.cosh(skew))}
    at = Parameters(family, linear | {"skew": skew, "tails": 0.4})
    assert_allclose(family.cdf(y, at), R["shash_cdf"], rtol=1e-8)
    slope = (family.cdf(y + 1e-6, at) - family.cdf(y - 1e-6, at)) / 2e-6
    assert_allclose(np.exp(family.log_density(y, at)), slope, rtol=1e-5, atol=1e-12)


@given(st.floats(-12, 11))
def test_the_quick_gamma_functions_are_scipys(log_x):
    x = np.exp(log_x - np.linspace(0, 1, 2000))
    assert_allclose(special.log_gamma(x), scipy.special.gammaln(x), rtol=1e-12, atol=1e-10)
    assert_allclose(special.digamma(x), scipy.special.digamma(x), rtol=1e-12, atol=1e-10)


def survey():
    data, order = public("world_values"), ["Too Little", "About Right", "Too Much"]
    return data.assign(poverty=pd.Categorical(data["poverty"], order, ordered=True))


def affairs():
    return public("affairs").assign(side=lambda d: np.where(d["affairs"] == 0, "left", "none"))


FITS = {
    "beta": ("yield ~ temp + gravity + pressure", lambda: public("gasoline_yield"), {}),
    "zero_inflated_poisson": ("art ~ ment + kid5", lambda: public("biochemists"), {"zero": "ment"}),
    "zero_inflated_negative_binomial": (
        "art ~ ment + kid5",
        lambda: public("biochemists"),
        {"zero": "ment"},
    ),
    "hurdle_gamma": ("affairs ~ age + rating", affairs, {"zero": "rating"}),
    "censored": ("affairs ~ age + rating", affairs, {"family": "gaussian", "censored": "side"}),
    "ordinal": ("poverty ~ age + gender + country", survey, {}),
}


@pytest.mark.parametrize("name", FITS)
def test_real_fits_agree_with_r(name):
    formula, data, options = FITS[name]
    table = bayes(formula, data(), **{"family": name} | options).summary()
    for row, (estimate, error) in R[name].items():
        # A posterior's median and a likelihood's mode differ by its skew, which is a few tenths of
        # a standard error in these samples. glm takes the gamma's σ from Pearson's residuals.
        assert abs(table.loc[row, "median"] - estimate) < 0.4 * error, row
        assert table.loc[row, "sd"] == pytest.approx(error, rel=0.2), row
    if name == "ordinal":
        cut = table.loc["cut[About Right | Too Much]"]
        assert abs(cut["median"] - R["cut"]) < 0.4 * cut["sd"]


def test_real_centiles_agree_with_mgcv():
    fit = bayes("stations ~ s(mag)", public("quakes"), family="shash", sigma="mag")
    found = fit.quantiles({"mag": [4.3, 4.7, 5.1]}, [0.03, 0.5, 0.97], prob=0.95).stack(0)
    # mgcv's curve is a location and ours the median, which differ where σ varies.
    assert (
        pd.Series(np.ravel(R["shash"]), found.index).between(found["lower"], found["upper"]).all()
    )
