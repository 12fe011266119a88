"""Distributions against SciPy, and what every penalty must do."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.marginal import GaussianModel, Observations
from bayes_splines.latent.mode import restricted_mode
from bayes_splines.latent.reduction import Reduced
from bayes_splines.priors.penalties import Penalty
from tests.cases import PENALTIES

DISTRIBUTIONS = [
    (bs.priors.Exponential(2), scipy.stats.expon(scale=0.5)),
    (bs.priors.Gamma(3, 2), scipy.stats.gamma(3, scale=0.5)),
    (bs.priors.HalfCauchy(2), scipy.stats.halfcauchy(scale=2)),
    (bs.priors.HalfNormal(2), scipy.stats.halfnorm(scale=2)),
    (bs.priors.LogNormal(1, 2), scipy.stats.lognorm(2, scale=np.e)),
]
every_penalty = pytest.mark.parametrize("penalty", PENALTIES.values(), ids=list(PENALTIES))


@pytest.mark.parametrize(("prior", "reference"), DISTRIBUTIONS)
def test_distributions(prior, reference):
    t, p = np.linspace(-3, 2, 6), np.linspace(0.1, 0.9, 5)
    assert_allclose(prior.log_density_of_log(t), reference.logpdf(np.exp(t)) + t)
    assert_allclose(prior.quantile(p), reference.ppf(p))
    slope = (prior.log_density_of_log(t + 1e-6) - prior.log_density_of_log(t - 1e-6)) / 2e-6
    assert_allclose(prior.score_of_log(t), slope, atol=1e-6)


@every_penalty
def test_shares_are_the_slopes_of_the_log_determinant(penalty: Penalty):
    log_lam = np.arange(len(penalty), dtype=float)
    slope = scipy.optimize.approx_fprime(log_lam, lambda at: penalty.log_determinant(np.exp(at)))
    assert_allclose(penalty.shares(np.exp(log_lam)).sum(axis=1), slope, rtol=1e-5)
    assert (np.sum(penalty.blocks, axis=0) == penalty.penalized).all()


@every_penalty
def test_reml_maximizes_the_marginal_likelihood(penalty: Penalty):
    rng, width = np.random.default_rng(0), len(penalty.penalized)
    matrix, free = rng.normal(size=(40, width)), ~penalty.penalized
    truth = rng.normal(size=width) / np.sqrt(penalty.precision(np.ones(len(penalty))) + free)
    y = matrix @ truth + rng.normal(size=40)

    def deviance(log_lam):
        variance = 1 / (penalty.precision(np.exp(log_lam)) + 1e-7 * free)
        return -scipy.stats.multivariate_normal.logpdf(
            y, cov=np.eye(40) + matrix * variance @ matrix.T
        )

    rows = Observations(Reduced.of(matrix, y, np.ones(40)))
    model = GaussianModel(Hyperparameters(penalty), lambda: rows, known_scale=True)
    held = np.zeros(len(penalty), dtype=bool)
    found = restricted_mode(model, np.zeros(len(penalty)), held).solution.lam
    best = scipy.optimize.minimize(deviance, np.zeros(len(penalty)), method="Nelder-Mead")
    assert deviance(np.log(found)) == pytest.approx(best.fun, abs=1e-3)
