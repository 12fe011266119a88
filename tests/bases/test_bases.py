"""The contract of every basis, and its match with R."""

from functools import partial

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.bases.mixed import mixed_model_form
from tests.cases import MOTORCYCLE, R

X = np.random.default_rng(0).uniform(2, 7, 80)
OPEN = {
    **{f"bspline {d}": partial(bs.bases.bspline, degree=d) for d in (1, 2, 3)},
    **{f"truncated {d}": partial(bs.bases.truncated, degree=d) for d in (1, 2, 3)},
    "p-spline": partial(bs.bases.bspline, penalty="difference"),
    "uneven differences": partial(bs.bases.bspline, penalty="difference", knots="quantile"),
    "natural": bs.bases.natural,
}
ALL = OPEN | {"cyclic": partial(bs.bases.cyclic, period=5.5)}
every_basis = pytest.mark.parametrize("make", ALL.values(), ids=list(ALL))


@every_basis
def test_has_k_independent_columns_that_span_the_constant(make):
    design = make(X, 9).design(X)
    assert design.shape == (80, 9)
    assert np.linalg.matrix_rank(design) == 9
    assert np.linalg.matrix_rank(np.column_stack([design, np.ones(80)])) == 9


@every_basis
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_match_differences(make, order):
    basis, x = make(X, 9), np.linspace(0, 9, 23)
    slope = (basis.design(x + 1e-6, order - 1) - basis.design(x - 1e-6, order - 1)) / 2e-6
    assert_allclose(basis.design(x, order), slope, atol=1e-5)


@pytest.mark.parametrize("make", OPEN.values(), ids=list(OPEN))
def test_continues_as_a_line(make):
    basis = make(X, 9)
    for x in (X.min() - np.arange(4), X.max() + np.arange(4)):
        assert_allclose(np.diff(basis.design(x), 2, axis=0), 0, atol=1e-9)


@every_basis
def test_penalty_leaves_just_its_polynomials_free(make):
    basis = make(X, 9)
    (penalty,) = basis.penalties
    assert np.linalg.matrix_rank(penalty) == 9 - basis.unpenalized
    free = np.linalg.lstsq(basis.design(X), np.vander(X, basis.unpenalized))[0]
    assert_allclose(penalty @ free, 0, atol=1e-7)


@every_basis
def test_mixed_model_form_has_a_unit_penalty(make):
    basis = make(X, 9)
    free, rough = (
        np.linalg.lstsq(basis.design(X), basis.splines.evaluate(X, part))[0]
        for part in mixed_model_form(basis)
    )
    penalty = rough.T @ basis.penalties[0] @ rough
    assert_allclose(penalty / penalty[0, 0], np.eye(len(penalty)), atol=1e-7)
    assert_allclose(basis.penalties[0] @ free, 0, atol=1e-7)


@pytest.mark.parametrize("name", ["bspline 2", "bspline 3", "natural", "cyclic"])
def test_curvature_penalty_is_the_integral(name):
    basis, weights = ALL[name](X, 9), np.random.default_rng(1).normal(size=9)
    edges = basis.splines.breakpoints
    integral = scipy.integrate.quad(
        lambda x: (basis.design(x, 2) @ weights)[0] ** 2, *edges[[0, -1]], points=basis.knots
    )[0]
    assert weights @ basis.penalties[0] @ weights == pytest.approx(integral)


def test_p_spline_penalty_is_plain_second_differences():
    differences = np.diff(np.eye(9), 2, axis=0)
    assert_allclose(ALL["p-spline"](X, 9).penalties[0], differences.T @ differences, atol=1e-10)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_cyclic_joins_smoothly(order):
    before, after = ALL["cyclic"](X, 9).design([X.min() + 5.5 - 1e-9, X.min() + 1e-9], order)
    assert_allclose(before, after, atol=1e-6)


def test_knot_rules():
    assert_allclose(bs.bases.bspline(X, 7).knots, np.quantile(X, [0.25, 0.5, 0.75]))
    assert_allclose(
        bs.bases.bspline(X, 7, knots="even").knots, np.linspace(X.min(), X.max(), 5)[1:-1]
    )
    assert_allclose(bs.bases.natural(X, knots=[5, 3]).knots, [3, 5])


def test_matches_r():
    x, knots = MOTORCYCLE["times"], [14, 21, 32]
    assert_allclose(bs.bases.bspline(x, knots=knots).design(R["at"]), R["bs"], atol=1e-10)
    natural = bs.bases.natural(x, knots=knots).design([-5, *R["at"], 70])
    assert_allclose(natural[:, 1:], R["ns"], atol=1e-10)


@given(st.lists(st.integers(-500, 500), min_size=8, unique=True), st.integers(1, 3))
def test_bsplines_are_a_partition_of_unity(x, degree):
    design = bs.bases.bspline(x, degree=degree).design(x)
    assert (design >= -1e-12).all()
    assert_allclose(design.sum(axis=1), 1)
