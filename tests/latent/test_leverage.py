"""Rows that the mean can nearly fit by themselves: their leverages, and the noise about them."""

import numpy as np
import pytest

from bayes_splines.latent.laplace import approximate
from benchmarks.combinations import case
from benchmarks.real_models import MODELS
from tests.cases import bayes
from tests.loo.test_loo import visits

pytestmark = pytest.mark.filterwarnings("ignore:The sampler left")


@pytest.mark.parametrize("subjects", [10, 110])
def test_leverage_beside_states_is_the_diagonal_of_the_hat_matrix(subjects):
    data = visits(subjects, 5).assign(y=lambda rows: np.round(np.exp(2 + rows["y"])))
    formula = "y ~ s(t, k=5) + re(g) + ar(t, by=g)"
    core = bayes(formula, data, family="poisson", draws=10)._core
    table = core.training.table
    problem = core.regression.problem(table)
    fit = approximate(problem).fits["mu"]

    logit, log_tau = fit.mode.point[-2:]
    g, t = data["g"].to_numpy(), data["t"].to_numpy()
    steps = np.abs(t - t[:, None]) / core.design.time_index.spacing
    states = np.exp(2 * log_tau) * (g == g[:, None]) / (1 + np.exp(-logit)) ** steps
    columns = np.hstack([core.design.matrix(table), np.linalg.cholesky(states)])
    prior = np.append(core.design.penalty.precision(fit.solution.lam), np.ones(len(t)))
    precision = columns.T * fit.weights @ columns + np.diag(prior)
    stated = problem.mean.prior_rows[:, :-1]
    dense = np.arange(stated.shape[1])
    precision[np.ix_(dense, dense)] += stated.T @ stated
    hat = fit.weights * np.vecdot(columns, np.linalg.solve(precision, columns.T).T)
    np.testing.assert_allclose(fit.leverage(problem.state_of_row), hat, rtol=1e-6)


# The second case has a monotone curve.
@pytest.mark.parametrize(("number", "seed"), [(93, 7), (149, 12)])
def test_a_noise_curve_does_not_collapse_where_groups_can_fit_their_rows(number, seed):
    formula, data, keywords = case(number, seed)
    fit = bayes(formula, data, draws=100, **keywords)
    sigma = fit.curve("x", of="sigma").band()["mean"]
    assert sigma.between(0.1, 1.5).all()


@pytest.mark.parametrize(
    ("family", "number", "seed"), [("shash", 24, 12), ("shash", 156, 12), ("beta", 6, 13)]
)
def test_the_noise_has_a_mode_beside_states(family, number, seed):
    formula, data, keywords = case(number, seed)
    assert keywords["family"] == family
    core = bayes(formula, data, draws=10, **keywords)._core
    approximation = approximate(core.regression.problem(core.training.table))
    assert np.isfinite(approximation.log_evidence)
    assert 0.1 < np.exp(approximation.typical("sigma")) < 1


def test_a_skew_that_comes_from_a_series_does_not_hide_it():
    data = MODELS["sunspot"].data()
    fit = bayes("value ~ s(time)", data, family="shash", draws=10)
    assert "ar(time)" in fit.full_formula
