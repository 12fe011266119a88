"""Convex and concave curves: the shape holds in every draw, and costs no truth that has it."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.profile import Profile
from bayes_splines.terms.spline import Spline
from tests.cases import bayes, sine

SIGNS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
SHAPES = [["convex"], ["concave"]]
SHAPES += [[a, b] for a in ("increasing", "decreasing") for b in ("convex", "concave")]


def assert_has_shape(values, shape):
    """`values` runs along an even grid in its first axis."""
    for order, sign in map(SIGNS.get, shape):
        assert (sign * np.diff(values, order, axis=0)).min() > -1e-10 * np.abs(values).max()


def spline_of(shape, rng):
    x = rng.exponential(size=50)
    return Spline.of(Column("x"), Profile.of(x), {"shape": shape, "k": 9})


@given(shape=st.sampled_from(SHAPES), seed=st.integers(0, 1000), size=st.sampled_from([0.1, 5]))
def test_any_latent_coefficients_give_the_shape_even_past_the_data(shape, seed, size):
    rng = np.random.default_rng(seed)
    spline = spline_of(shape, rng)
    rectifier = spline.rectifier(0, 1.0)
    theta = rectifier.apply(rng.normal(0, size, (20, spline.width)) @ rectifier.from_slopes.T)
    assert_has_shape(spline.columns(np.linspace(-2, 9, 500)) @ theta.T, shape)


@pytest.mark.parametrize("shape", SHAPES, ids=" ".join)
def test_the_constraint_can_be_undone_and_has_the_stated_derivative(shape):
    rng = np.random.default_rng(0)
    rectifier = spline_of(shape, rng).rectifier(0, 1.0)
    latent = rectifier.from_slopes @ rng.normal(size=8)
    assert_allclose(rectifier.invert(rectifier.apply(latent)), latent, rtol=1e-6)
    steps = 1e-6 * np.eye(8)
    differences = rectifier.apply(latent + steps) - rectifier.apply(latent - steps)
    assert_allclose(rectifier.jacobian(latent), differences.T / 2e-6, rtol=1e-4, atol=1e-5)


def test_every_draw_has_the_shape_though_the_data_do_not(tmp_path):
    data = sine(80).assign(g=["a", "b"] * 40)
    fit = bayes("y ~ s(x, k=6, by=g, shape=['decreasing', 'convex'])", data)
    fit.save(tmp_path / "fit.nc")
    again = bs.load(tmp_path / "fit.nc")
    curve = again.curve(at={"g": "b"}, grid=np.linspace(0.05, 0.95, 90))
    assert_has_shape(curve.values, ["decreasing", "convex"])
    assert (
        again.summary().terms[["p", "p_linear"]].filter(like="s(x)", axis=0).isna().all(axis=None)
    )
    assert "a decreasing convex smooth function of x" in again.methods()


def test_a_convex_truth_is_found_more_closely_than_by_a_free_smooth():
    rng = np.random.default_rng(3)
    errors = {"s(x)": 0.0, "s(x, shape='convex')": 0.0}
    for _ in range(3):
        x = rng.uniform(size=200)
        truth = np.cosh(3 * x - 1)
        data = {"x": x, "y": truth + rng.normal(0, 0.2, 200)}
        for term in errors:
            mean = bayes(f"y ~ {term}", data).predict(predictive=False)["mean"]
            errors[term] += np.mean((mean - truth) ** 2)
    assert errors["s(x, shape='convex')"] < 0.8 * errors["s(x)"]


def test_a_straight_truth_stays_within_the_band():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=1000)
    fit = bayes("y ~ s(x, shape='concave')", {"x": x, "y": x + rng.normal(0, 0.05, 1000)})
    band = fit.predict(prob=0.99, predictive=False)
    assert ((band["lower"] < x) & (x < band["upper"])).all()


def test_a_curvature_is_never_moved_to_a_log_axis():
    x = np.geomspace(0.01, 100, 60)
    data = {"x": x, "y": np.log(x) + np.random.default_rng(0).normal(0, 0.2, 60)}
    assert "axis='log'" in bayes("y ~ s(x)", data).full_formula
    assert "log" not in bayes("y ~ s(x, k=6, shape='concave')", data).full_formula


def test_a_prior_in_a_users_own_model_has_the_shape():
    with pm.Model():
        curve = bs.spline_prior("f", np.linspace(0, 1, 60), shape=["increasing", "concave"], k=7)
    draws = pm.draw(curve, 30, random_seed=1, mode="FAST_COMPILE")
    assert_has_shape(draws.T, ["increasing", "concave"])


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ("shape=['convex', 'concave']", "at most one direction and one curvature"),
        ("shape='convx'", "convex"),
        ("shape='convex', degree=1", "its own basis and penalty"),
        ("penalty='third derivative', basis='natural'", "needs a cubic B-spline"),
    ],
)
def test_a_shape_that_cannot_be_built_is_refused(keywords, words):
    with pytest.raises(bs.InputError, match=words):
        bayes(f"y ~ s(x, {keywords})", sine())


def test_curves_from_the_prior_have_the_shape_and_are_not_all_corners():
    fit = bayes("y ~ s(x, k=8, shape='concave')", sine(80), draws=500)
    prior = fit.prior_curve(grid=np.linspace(0.05, 0.95, 60))
    assert_has_shape(prior.values, ["concave"])
    # Without the limit on the log curvature's variation, τ's tail makes some of these overflow.
    assert np.isfinite(prior.values).all()
