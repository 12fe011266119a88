"""The density on which the Hamiltonian chains move is that of `fit.model`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms

from bayes_splines.latent.laplace import with_every_parameter
from bayes_splines.results.inference_data import model_variables
from bayes_splines.samplers.draws import Draws
from bayes_splines.samplers.hmc.density import Density
from bayes_splines.samplers.hmc.likelihood import Likelihood, of_contrasts
from bayes_splines.samplers.hmc.preconditioner import Preconditioner
from bayes_splines.samplers.hmc.warp import Warp
from bayes_splines.samplers.variables import reported
from tests.cases import bayes
from tests.samplers.models import DATA, MODELS


@pytest.mark.filterwarnings("ignore:The sampler left")
@pytest.mark.parametrize("name", MODELS)
def test_density_and_gradient_are_those_of_the_pymc_model(name):
    formula, options = MODELS[name]
    fit = bayes(formula, DATA, draws=10, chains=1, sampler="split hmc", **options)
    rng = np.random.default_rng(0)
    problem = fit._core.regression.problem(fit._core.training.table)
    density = Density(problem, with_every_parameter(problem))
    likelihood = Likelihood(problem.levels or problem, 64)
    if problem.levels:
        likelihood = of_contrasts(problem, likelihood)
    model = remove_value_transforms(fit.model)
    theirs = model.compile_fn(model.logp(), mode="FAST_COMPILE")
    size = density.size
    normal = Preconditioner.of(density.mode, density.covariance, size, density.dense_size)

    gaps = []
    for draw in range(3):
        state = normal.forward(0.5 * rng.standard_normal((1, size)))[0]
        states = state + 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        positions = None
        if stick := problem.mean.stick:
            place = (fit._core.draws["changepoint"][draw] - stick.lower) / stick.width
            positions = np.tile(place, (len(states), 1))
        trace = density.forward(states, positions, True)
        value, gradients = likelihood(trace.values, True, True)
        value += trace.log_prior
        differences = (value[1 : size + 1] - value[size + 1 :]) / 2e-5
        assert_allclose(trace.backward(gradients)[0], differences, atol=2e-4, rtol=1e-5)

        # The same states as the model's own variables, and the Jacobian of that change.
        kept = density.kept(trace) | {"positions": positions}
        geometries = {key: each.geometry for key, each in density.dense.items()}
        points = density.points_by_predictor(kept["points"])
        variables = reported(problem, density.approximation, geometries, points, kept)
        draws = Draws({key: each[None] for key, each in variables.items()})
        named = draws.variables | model_variables(replace(fit._core.posterior, draws=draws))
        point = {each.name: named[each.name][0] for each in model.free_RVs}
        flat = np.column_stack([each for key, each in point.items() if key != "gaps"])
        jacobian = np.linalg.slogdet(flat[1 : size + 1] - flat[size + 1 :])[1]
        gaps.append(value[0] - jacobian - theirs({key: each[0] for key, each in point.items()}))
    assert np.ptp(gaps) < 1e-4


def test_a_warp_rises_with_the_slopes_that_it_states():
    rng = np.random.default_rng(0)
    draws = np.column_stack([np.log(rng.exponential(size=2000)), rng.gamma(2, size=2000)])
    warp, xi = Warp.fitted(draws), np.linspace(-6, 6, 61)[:, None]
    (below, slope_below, _), (above, slope_above, _) = warp(xi - 1e-6), warp(xi + 1e-6)
    _, slopes, bends = warp(xi)
    assert (slopes > 0).all()
    assert_allclose(slopes, (above - below) / 2e-6, rtol=1e-6)
    assert_allclose(bends, np.log(slope_above / slope_below) / 2e-6, atol=1e-6)
    # It takes a standard normal to the draws' own distribution.
    scores = warp.inverse(draws)
    assert_allclose([scores.mean(axis=0), scores.std(axis=0)], [[0, 0], [1, 1]], atol=0.06)


@pytest.mark.filterwarnings("ignore:The sampler left")
def test_the_overdispersion_beside_states_may_fall_without_limit():
    options = {"family": "negative_binomial", "sigma": "z", "draws": 10, "chains": 1}
    core = bayes("negative_binomial ~ x + ar(t)", DATA, **options)._core
    problem = core.regression.problem(core.training.table)
    density = Density(problem, with_every_parameter(problem))
    state = np.zeros((1, density.size))
    state[0, : len(density.mode)] = density.mode
    # The coordinate of the states' sd is its ratio to σ, at a given total variance.
    state[0, density.position("state")] += 30
    trace = density.forward(state, None, True)
    assert trace.values["sigma"][0, 0] < -20
    assert np.isfinite(trace.log_prior).all()
