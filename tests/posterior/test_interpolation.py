"""Interpolated draws of a curve, against evaluating it everywhere."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_splines.posterior.interpolation import interpolated

LEVELS, PHASES = np.random.default_rng(0).normal(0, 0.1, (2, 50))


def wave(x):
    return np.sin(6 * x[:, None] + PHASES) + LEVELS


def step(x):
    return (x[:, None] > 0.4) + LEVELS


@pytest.mark.parametrize("curve", [wave, step])
@given(count=st.integers(1, 400), seed=st.integers(0, 99))
def test_the_error_is_far_below_the_posterior_sd(curve, count, seed):
    points = np.random.default_rng(seed).permutation(np.linspace(0, 1, count))
    assert np.abs(interpolated(curve, points) - curve(points)).max() < 0.02 * LEVELS.std()


def test_a_smooth_curve_is_evaluated_at_few_points():
    asked = []
    interpolated(lambda x: asked.extend(x) or wave(x), np.linspace(0, 1, 200))
    assert len(asked) < 30
