"""Rows with one x may be replicates, may share noise, or may have been entered twice."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_splines as bs
from benchmarks.shared_noise import sites
from tests.cases import bayes, series, sine
from tests.search import cases

SITES = cases.site_noise().data
BETWEEN_SITES = {"x": [0.123, 0.456, 0.789]}


@cache
def with_shared_noise():
    fit = bayes("y ~ s(x)", SITES)
    assert fit.full_formula.endswith("re(x)")
    return fit


@pytest.mark.parametrize(
    "data",
    [SITES, series(0.8).rename(columns={"t": "x"}), pd.concat([sine(100)] * 2, ignore_index=True)],
    ids=["sites", "series", "twice"],
)
def test_independent_errors_take_every_row_as_it_is(data):
    fit = bayes("y ~ s(x, k=10)", data, errors="independent")
    assert (fit._core.regression.choices, fit._core.regression.labels) == ((), ["s(x)"])
    # σ has the standard error of so many rows.
    spread = np.log(fit._core.draws["sigma"]).std()
    assert spread == pytest.approx(1 / np.sqrt(2 * (len(data) - fit.edf)), rel=0.1)


def test_controls_that_are_all_zero_count():
    formula, data, _ = cases.zero_controls()
    fit = bayes(formula, data)
    assert not fit._core.regression.copies
    control = fit.predict({"x": [0]}).iloc[0]
    # Twenty rows know their mean to σ/√20 or better.
    assert control["upper"] - control["lower"] < 1.1 * 2 * 1.96 * 0.3 / np.sqrt(20)


def test_genuine_replicates_count():
    data = sites(np.random.default_rng(0), sd=0, curved=True)
    fit, independent = (bayes("y ~ s(x)", data, errors=each) for each in ("auto", "independent"))
    assert fit._core.regression.choices == ()
    assert_frame_equal(fit.predict(), independent.predict())


@pytest.mark.parametrize("rows", [25, 200])
def test_a_frame_entered_twice_does_not_interpolate(rows):
    once = sine(rows)
    with pytest.warns(bs.FitWarning, match="duplicates"):
        twice = bayes("y ~ s(x)", pd.concat([once, once]))
    assert twice.edf == pytest.approx(bayes("y ~ s(x)", once).edf, rel=1e-3)
    assert twice.edf < 12


def test_shared_noise_is_found_among_more_sites_than_are_counted():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(12_000), 2)
    x = rng.uniform(size=12_000)[site]
    y = np.sin(6 * x) + rng.normal(0, 1, 12_000)[site] + rng.normal(0, 0.3, len(site))
    fit = bayes("y ~ s(x, k=8)", pd.DataFrame({"x": x, "y": y}), draws=200)
    assert fit.full_formula.endswith("re(x)")


def test_shared_noise_is_in_the_prediction_of_a_new_site():
    new = with_shared_noise().predict(BETWEEN_SITES)
    assert_allclose(new["mean"], 1 + np.array(BETWEEN_SITES["x"]), atol=0.3)
    assert_allclose(
        new["pred_upper"] - new["pred_lower"],
        2 * 1.96 * SITES["y"].sub(SITES["truth"]).std(),
        rtol=0.15,
    )


def test_shared_noise_is_in_the_prediction_of_a_known_site():
    predicted = with_shared_noise().predict(SITES)["pred_mean"]
    site_means = SITES.groupby("site")["y"].transform("mean")
    assert np.std(predicted - site_means) < 0.1


def test_a_fit_with_shared_noise_is_plotted_and_checked():
    fit = with_shared_noise()
    line = fit.plot().lines[0].get_ydata()
    assert np.abs(np.diff(line)).max() < 0.05
    assert fit.plot_terms()[0].get_xlabel() == "x"
    assert fit.check().passed
    assert len(fit.check().plot()) == 4
    plt.close("all")


def test_a_fit_with_shared_noise_is_saved(tmp_path):
    fit = with_shared_noise()
    fit.save(tmp_path / "fit.nc")
    loaded = bs.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    for rows in (None, SITES[:20], BETWEEN_SITES):
        assert_frame_equal(loaded.predict(rows), fit.predict(rows))


def test_the_full_formula_gives_shared_noise_again():
    fit = with_shared_noise()
    again = bayes(fit.full_formula, SITES)
    assert (again.full_formula, again._core.regression.choices) == (fit.full_formula, ())
    for rows in (None, BETWEEN_SITES):
        assert_allclose(again.predict(rows)["mean"], fit.predict(rows)["mean"], atol=0.02)
