"""A log axis has a place for every x, even at and below its origin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.bases.axes import LogAxis
from tests.cases import bayes


def test_the_axis_is_smooth_and_can_be_undone_on_both_sides_of_its_origin():
    axis = LogAxis(origin=2.0, lower=2.5)
    x = np.array([-900, -3, 1.9, 2.1, 2.4, 2.6, 70])
    step = 1e-5
    assert_allclose(axis.inverse(axis.forward(x)), x)
    for function, derivative in ((axis.forward, axis.slope), (axis.slope, axis.bend)):
        difference = (function(x + step) - function(x - step)) / (2 * step)
        assert_allclose(derivative(x), difference, rtol=1e-5)


def test_a_rate_below_the_origin_is_of_the_datas_size_and_ever_less_sure():
    x = np.geomspace(0.001, 100, 150)
    counts = np.random.default_rng(0).poisson(np.exp(1 - np.log(x) / 4))
    fit = bayes("y ~ s(x, axis='log')", {"x": x, "y": counts}, family="poisson")
    with pytest.warns(bs.FitWarning, match="beyond"):
        found = fit.predict({"x": [0.001, 0, -0.1, -1]})
    assert found["extrapolated"].tolist() == [False, True, True, True]
    assert (found["mean"] < 100 * counts.max()).all()
    width = (found["upper"] / found["lower"]).to_numpy()
    assert (np.diff(width) > 0).all()
    assert width[2] > 5 * width[0]
    assert (found["pred_lower"] < found["pred_upper"]).all()
