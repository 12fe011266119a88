import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayes_splines as bs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"t": np.tile(np.arange(132), 2), "g": np.repeat(["a", "b"], 132)})
DATA["month"] = DATA["t"] % 12
DATA["y"] = np.sin(DATA["t"] * np.pi / 6) + 5 * (DATA["g"] == "b") + RNG.normal(0, 0.1, 264)
PAST, LATER = DATA.query("t < 120"), DATA.query("t >= 120 and g == 'b'")


@pytest.fixture(scope="module")
def fit():
    return bs.least_squares("y ~ cyclic(month, period=12) + s(t) + g", PAST)


@pytest.mark.filterwarnings("ignore:.*beyond the training data")
def test_it_draws_one_series_recent_past_and_its_seasonal_forecast(fit):
    ax = fit.plot_forecast(LATER[::-1], Figure().subplots())
    drawn = {each.get_label(): each for each in (*ax.lines, *ax.collections)}
    assert_allclose(drawn["forecast"].get_ydata(), fit.predict(LATER)["pred_mean"])
    assert np.ptp(drawn["forecast"].get_ydata()) > 1.8
    assert_allclose(drawn["data"].get_ydata(), PAST.query("g == 'b' and t >= 71")["y"])
    assert_allclose(drawn["later data"].get_xydata(), LATER[::-1][["t", "y"]])


def test_two_series_are_refused(fit):
    with pytest.raises(bs.InputError, match="one group's rows at a time"):
        fit.plot_forecast(DATA.query("t >= 120"))
