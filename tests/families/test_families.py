"""Families at the edges of their parameters."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from bayes_splines.families import FAMILIES, LOG, NEGATIVE_BINOMIAL, Parameters
from bayes_splines.posterior.bands import Mixture, average


@pytest.mark.parametrize("sigma", [1e-4, 1e-8, 1e-100])
def test_the_negative_binomial_tends_to_the_poisson(sigma):
    y = np.arange(10)
    assert_allclose(
        NEGATIVE_BINOMIAL.log_density(y, Parameters(3.0, sigma)),
        scipy.stats.poisson.logpmf(y, 3),
        atol=1e-4,
    )


@pytest.mark.parametrize("family", FAMILIES.values(), ids=list(FAMILIES))
def test_mixture_quantiles_match_simulation(family):
    rng = np.random.default_rng(0)
    at = Parameters(
        family.link.inverse(rng.normal(0, 1, (1, 50))),
        np.full(50, 0.4),
        30.0 if family.discrete else 1.0,
        4.0,
    )
    simulated = family.draw(at._replace(mu=np.repeat(at.mu, 4000, axis=0)), rng)
    found = Mixture(family, at, np.full(50, -np.log(50))).interval(0.8)
    assert_allclose(
        np.ravel(found), np.quantile(simulated, [0.1, 0.9]), rtol=0.02, atol=family.discrete
    )


def test_draws_without_a_mean_are_summarized_by_their_median():
    draws = np.exp(
        [np.random.default_rng(0).normal(size=4000), np.random.default_rng(0).standard_t(2, 4000)]
    )
    assert_allclose(average(draws, LOG), [draws[0].mean(), np.median(draws[1])])
