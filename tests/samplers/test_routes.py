"""Each route, by its name and so with no fallback, against something that it has no part in."""

import numpy as np
import pytest
import scipy

import bayes_splines as bs
from bayes_splines import samplers
from bayes_splines.samplers.diagnostics import Health
from bayes_splines.samplers.draws import Settings, watched
from tests.cases import assert_same_draws, bayes, monte_carlo_gap, sine
from tests.latent.brute_force import bound, counts_model, counts_posterior
from tests.samplers.models import DATA, MODELS


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize(
    "route", ["surrogate", "split hmc", pytest.param("nuts", marks=pytest.mark.slow)]
)
def test_counts_have_the_posterior_of_importance_sampling(route, family):
    regression, table = counts_model(family)
    draws = samplers.sample(regression.problem(table), route, Settings(1000, 4, 1, False))
    assert draws.route == route
    ours = np.dstack([draws.variables["coef"], np.log(draws.variables["tau"])])

    weighted = counts_posterior(family)
    theirs = np.random.default_rng(0).choice(
        np.column_stack([weighted.theta, weighted.log_tau]),
        (4, 2000),
        p=scipy.special.softmax(weighted.log_weights),
    )
    for column in range(ours.shape[2]):
        pair = ours[..., column], theirs[..., column]
        assert monte_carlo_gap(*pair) < 4, column
        assert monte_carlo_gap(*(np.abs(each - pair[1].mean()) for each in pair)) < 4, column


@pytest.mark.parametrize(
    "terms", ["x + re(subject)", "s(x, k=6) + ar(t)", "x + re(subject) + ar(day, by=subject)"]
)
def test_split_hmc_agrees_with_quadrature(terms):
    fits = [
        bayes(f"additive ~ {terms}", DATA, sampler=each) for each in ("split hmc", "quadrature")
    ]
    assert [each.route for each in fits] == ["split hmc", "quadrature"]
    assert_same_draws(*fits)


@pytest.mark.parametrize(
    ("route", "name", "obstacle"),
    [
        ("quadrature", "poisson", "the poisson family"),
        ("collapsed", "slopes", "anything but a Gaussian response with constant"),
        ("surrogate", "many groups of counts", "many groups"),
    ],
)
def test_a_route_that_is_named_has_no_fallback(route, name, obstacle):
    formula, options = MODELS[name]
    with pytest.raises(bs.InputError, match=f"{obstacle}.* has no {route} sampler"):
        bayes(formula, DATA, sampler=route, **options)


@pytest.mark.parametrize("name", ["mu", "sigma"])
def test_r_hat_watches_every_term_beside_many_groups(name):
    data = sine(6000).assign(g=np.arange(6000) % 3000)
    data["z"], data["v"] = np.random.default_rng(1).uniform(size=(2, 6000))
    terms = "s(x, k=20) + re(g) + v + s(z, k=8)"
    regression, table = bound(f"y ~ {terms}", data, sigma=terms)
    problem, design = regression.problem(table), regression.designs[name]
    key = problem.predictors[name].parameter.coef
    mixed = np.random.default_rng(0).normal(size=(4, 300, design.width))
    assert Health.of(watched(problem, {key: mixed}), 0).rhat < 1.02

    # One chain is elsewhere in a term's first column alone, or in all but that one.
    for term, place in design.places():
        first, rest = np.split(np.arange(place.start, place.stop), [1])
        for columns in filter(len, (first, rest)):
            apart = mixed.copy()
            apart[0, :, columns] += 2
            assert Health.of(watched(problem, {key: apart}), 0).rhat > 1.2, term.label
