"""Exposures, trials, weights and censoring: a slip in one is never taken for its default."""

import re

import numpy as np
import pytest

import bayes_splines as bs
from tests.cases import bayes, sine

DATA = sine(60).assign(count=np.arange(60) % 7, flag=np.arange(60) % 5 == 0)


@pytest.mark.parametrize(
    ("options", "slip"),
    [
        ({"family": "binomial", "trials": "n"}, "N"),
        ({"family": "poisson", "exposure": "person_years"}, "Person years"),
        ({"weights": "weight"}, "weights"),
    ],
)
def test_a_near_miss_is_refused_and_no_other_column_is(options, slip):
    name = list(options.values())[-1]
    fit = bayes("count ~ x", DATA.assign(**{name: 200}), **options)
    for method in (fit.predict, fit.quantiles, fit.posterior_predictive):
        with pytest.raises(bs.InputError, match=f"no column '{name}', but have '{slip}'"):
            method({"x": [0.5], slip: [200]})
    assert fit.predict({"x": [0.5], "site": [200]}).equals(fit.predict({"x": [0.5]}))
    both = fit.predict({"x": [0.5], name: [200], slip: [1]})
    assert both["mean"].item() == pytest.approx(3, abs=0.5)


def test_a_predictor_is_no_near_miss():
    data = DATA.assign(day=DATA["x"], days=10)
    fit = bayes("count ~ day", data, family="poisson", exposure="days")
    assert fit.predict({"day": [0.5]})["mean"].item() == pytest.approx(0.3, abs=0.05)


def test_a_near_miss_of_the_censoring_is_refused():
    side = np.where(DATA["flag"], "left", "none")
    fit = bayes("y ~ x", DATA.assign(side=side), censored="side")
    with pytest.raises(bs.InputError, match="but have 'Side'"):
        fit.zscores(DATA.assign(Side=side))


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_a_flag_for_censoring_is_told_how_to_state_its_side(dtype):
    data = DATA.astype({"flag": dtype})
    remedy = "below a limit, give np.where(data['flag'], 'left', 'none')"
    with pytest.raises(bs.InputError, match=re.escape(remedy)):
        bayes("y ~ x", data, censored="flag")
