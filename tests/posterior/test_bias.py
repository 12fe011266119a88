"""The correction for smoothing bias, and the intervals for peaks that rest on it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.cases import MOTORCYCLE, SIMULATED, bayes, fitted, motorcycle_fit, sine


def correction(curve):
    """What is added to the curve on its grid, as (points, draws)."""
    return curve.function(curve.posterior.debiased, curve.grid[:, None], 0) - curve.values


def lopsided(seed, sign=1):
    """A quick rise to a peak at 0.3, and a slow fall. The two signs have opposite noise."""
    x = np.linspace(0, 1, 400)
    z, noise = (x - 0.3) / 0.08, np.random.default_rng(seed).normal(0, 0.2, len(x))
    return pd.DataFrame({"x": x, "y": np.exp(1 - z - np.exp(-z)) + sign * noise})


@pytest.mark.parametrize("sampler", ["exact", "nuts"])
def test_the_correction_is_the_smooth_of_the_residuals(sampler):
    fit = motorcycle_fit(sampler=sampler)
    curve = fit.curve(grid=MOTORCYCLE["times"])
    matrix, penalty = np.asarray(fit.design_matrix()), np.asarray(fit.penalty_matrix())
    lam = float(fit.idata.posterior["lam"].median())
    smoother = matrix @ np.linalg.solve(matrix.T @ matrix + lam * penalty, matrix.T)
    y = MOTORCYCLE["accel"].to_numpy()
    twice = smoother @ (y - smoother @ y)
    added = correction(curve)
    assert np.ptp(added, axis=1).max() < 1e-9
    assert_allclose(added[:, 0], twice, atol=0.05 * np.abs(twice).max())


def test_counts_are_corrected_on_the_link_scale():
    fit = fitted("poisson")
    curve = fit.curve(scale="link", grid=SIMULATED["x"])
    matrix = np.asarray(fit.design_matrix())
    penalty = float(fit.idata.posterior["lam"].median()) * np.asarray(fit.penalty_matrix())
    mean = np.exp(curve.values.mean(axis=1)) * SIMULATED["size"].to_numpy()
    residuals = SIMULATED["poisson"].to_numpy() - mean
    step = matrix @ np.linalg.solve(matrix.T * mean @ matrix + penalty, matrix.T @ residuals)
    # The posterior mean lies a little below the mode, which moves the level alone.
    assert np.std(correction(curve)[:, 0] - step) < 0.2 * step.std()


def test_the_noise_curve_is_corrected_too():
    data = sine(400)
    noise = np.random.default_rng(1).normal(0, 0.3 * np.exp(np.sin(4 * np.pi * data["x"])))
    fit = bayes("y ~ s(x)", data.assign(y=np.sin(2 * np.pi * data["x"]) + noise), sigma="s(x)")
    curve, design = (
        fit.curve(of="sigma", scale="link", grid=data["x"]),
        fit.regression.designs["sigma"],
    )
    matrix = design.matrix(fit.training.table)
    penalty = np.diag(design.penalty.penalized * np.median(fit.draws["lam"][:, 1]))
    # Each row's information about log σ is 2.
    bias = np.linalg.solve(
        2 * matrix.T @ matrix + penalty, penalty @ fit.draws["noise_coef"].mean(axis=0)
    )
    assert np.std(correction(curve)[:, 0] - matrix @ bias) < 0.3 * np.std(matrix @ bias)


@pytest.mark.parametrize("kind", ["unpenalized", "random intercepts", "breaks", "monotone"])
def test_only_unconstrained_splines_are_corrected(kind):
    assert not fitted(kind).curve("x").peak().debiased


@pytest.mark.slow
def test_a_monotone_smooth_beside_a_free_one_keeps_its_shape():
    data = SIMULATED[["x", "z"]].assign(y=SIMULATED["gaussian"] + np.tanh(3 * SIMULATED["z"]))
    fit = bayes("y ~ s(x) + s(z, shape='increasing')", data)
    assert np.ptp(correction(fit.curve("x"))) > 0.01
    assert np.ptp(correction(fit.curve("z"))) < 1e-12


def test_a_prior_has_no_bias():
    assert not correction(motorcycle_fit().prior_curve()).any()


def test_a_lopsided_peak_is_drawn_back_towards_its_steep_side():
    def offsets(seed, sign):
        curve = bayes("y ~ s(x)", lopsided(seed, sign), draws=250).curve()
        peaks = curve.peak(), curve.peak(debias=False)
        return [(each.lower + each.upper) / 2 - 0.3 for each in peaks]

    corrected, plain = np.mean(
        [offsets(seed, sign) for seed in range(10) for sign in (1, -1)], axis=0
    )
    assert plain > 0.003
    assert abs(corrected) < 0.8 * plain


def test_derived_curves_are_corrected_through_their_parts():
    curve = motorcycle_fit().curve(grid=[20.0 - 1e-4, 20.0, 20.0 + 1e-4, 30.0])
    added = correction(curve)
    assert_allclose(correction(curve.relative_to(30)), added - added[3], atol=1e-9)
    assert_allclose(correction(curve.derivative())[1], (added[2] - added[0]) / 2e-4, atol=1e-5)


def test_a_trough_is_the_peak_of_the_negative():
    data = lopsided(0)
    peak = bayes("y ~ s(x)", data).curve().peak()
    trough = bayes("y ~ s(x)", data.eval("y = 7 - 1000 * y")).curve().trough()
    assert_allclose([trough.lower, trough.upper], [peak.lower, peak.upper], atol=2e-3)


def test_a_narrow_interval_still_holds_the_median():
    peak = bayes("y ~ s(x)", lopsided(0)).curve().peak(0.01)
    assert peak.median in (peak.lower, peak.upper)
    assert peak.lower < peak.upper


def test_an_edge_that_the_posterior_keeps_open_stays_in_the_interval():
    x = np.linspace(0, 1, 40)
    y = np.sin(np.pi * x) + np.random.default_rng(2).normal(0, 1, 40)
    peak = bayes("y ~ s(x)", {"x": x, "y": y}).curve().peak()
    assert 0.05 < peak.p_edge < 0.15
    assert (peak.lower, peak.upper) == (0, 1)
    assert "allows for smoothing bias" in repr(peak)
