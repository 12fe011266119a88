"""One far x does not move the prior for the other rows."""

import numpy as np
import pytest
import scipy

from tests.cases import bayes

GRID = np.linspace(0.02, 0.98, 49)


def mean_at(x, family):
    return scipy.special.expit(np.sin(6 * x)) if family == "binomial" else np.exp(1 + np.sin(6 * x))


def simulated(family):
    """200 rows between 0 and 1, and a last one whose x is a code for a missing value."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=201)
    mean = mean_at(x, family)
    y = {
        "poisson": lambda: rng.poisson(mean),
        "binomial": lambda: rng.binomial(5, mean),
        "gamma": lambda: rng.gamma(4, mean / 4),
    }[family]()
    return {"x": np.append(x[:-1], -999), "y": y, "n": np.full(201, 5)}


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_the_curve_is_that_of_the_other_rows(family):
    data = simulated(family)
    options = {"family": family} | ({"trials": "n"} if family == "binomial" else {})
    without = {name: values[:-1] for name, values in data.items()}
    found, expected = (
        bayes("y ~ s(x)", each, **options).curve(grid=GRID).band() for each in (data, without)
    )
    truth = mean_at(GRID, family)
    assert ((found["lower"] < truth) & (truth < found["upper"])).mean() > 0.85
    half_width = (expected["upper"] - expected["lower"]) / 2
    assert (abs(found["mean"] - expected["mean"]) < half_width).all()
