"""Under a log link, `mean` is one quantity, whatever the tails and the seed."""

import numpy as np
import pytest
import scipy

from bayes_splines.posterior.bands import average
from bayes_splines.support.links import LOG
from tests.cases import bayes


@pytest.mark.parametrize("predictor", [scipy.stats.norm(0, 2), scipy.stats.t(2)])
def test_heavy_tails_give_the_capped_mean(predictor):
    top = predictor.ppf(0.9) + np.log(10)
    expected = predictor.expect(np.exp, ub=top) + np.exp(top) * predictor.sf(top)
    draws = LOG.inverse(predictor.ppf((np.arange(4000) + 0.5) / 4000))
    assert average(draws[None], LOG) == pytest.approx(expected, rel=0.005)


def test_light_tails_give_the_plain_mean():
    draws = np.random.default_rng(0).lognormal(0, 0.6, (20, 4000))
    assert average(draws, LOG) == pytest.approx(draws.mean(axis=1), rel=1e-12)


def test_a_weight_counts_as_so_many_copies():
    rng = np.random.default_rng(0)
    draws = rng.lognormal(0, 3, (5, 301))
    copies = rng.integers(1, 9, 301)
    expected = average(np.repeat(draws, copies, axis=1), LOG)
    assert average(draws, LOG, copies / copies.sum()) == pytest.approx(expected)


def test_a_new_group_among_few_has_one_mean_for_every_seed():
    rng = np.random.default_rng(0)
    g = rng.integers(6, size=120)
    x = rng.uniform(size=120)
    y = rng.poisson(np.exp(1 + np.array([-1, 0, 1.2, 0.3, -0.6, 0.8])[g] + x))
    means = []
    for seed in range(5):
        fit = bayes("y ~ x + re(g)", {"x": x, "g": g, "y": y}, family="poisson", seed=seed)
        means.append(fit.predict({"x": [0.5], "g": ["new"]})["mean"].item())
        means.append(fit.curve(at={"g": "new"}, grid=[0.5]).band()["mean"].item())
    assert max(means) < 1.15 * min(means)
