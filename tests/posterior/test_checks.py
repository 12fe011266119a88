"""Each check fires on its own fault, and names the remedy."""

import numpy as np
import pytest
import scipy

from tests.cases import SIMULATED, bayes, lidar, sine

X = np.linspace(0, 1, 400)
NOISE = np.random.default_rng(0).normal(0, 0.2, 400)
FAULTS = {
    "coverage": ("s(x)", NOISE * np.exp(2 * X), "sigma='s(x)'"),
    "tails": ("s(x)", 0.2 * np.random.default_rng(0).standard_t(2.5, 400), "student_t"),
    "basis": ("s(x, k=8)", NOISE + np.sin(40 * X), "try k=32"),
    "autocorrelation": ("s(x, k=8)", scipy.signal.lfilter([1], [1, -0.4], NOISE), "blocks="),
}


def findings(fit):
    return {finding.topic: str(finding) for finding in fit.check().findings}


@pytest.mark.parametrize("topic", FAULTS)
def test_fault_is_found(topic):
    term, noise, remedy = FAULTS[topic]
    fit = bayes(f"y ~ {term}", {"x": X, "y": np.sin(2 * np.pi * X) + noise})
    assert remedy in findings(fit)[topic]
    assert remedy in repr(fit.summary())


def test_overdispersion_is_found():
    fit = bayes("negative_binomial ~ s(x, k=10)", SIMULATED, family="poisson", exposure="size")
    assert "family='negative_binomial'" in findings(fit)["overdispersion"]


def test_a_sound_fit_passes():
    check = bayes("y ~ s(x)", sine()).check()
    assert check.passed
    assert scipy.stats.kstest(check.residuals, "norm").pvalue > 0.05
    assert len(check.plot()) == 4


def test_lidar_needs_a_noise_curve():
    found = findings(bayes("logratio ~ s(range)", lidar()))
    assert "for range above 610" in found["coverage"]
    assert "try sigma='s(range)'" in found["coverage"]


def test_tied_predictors_of_counts_raise_no_alarm():
    rng = np.random.default_rng(0)
    data = {
        "x": rng.uniform(size=400),
        "b": rng.integers(0, 2, 400),
        "y": rng.poisson(0.4, 400),
        "size": 2,
    }
    assert bayes("y ~ s(x) + b", data, family="poisson", exposure="size").check().passed


def test_remedies_suit_the_model():
    assert "try s(x)" in findings(bayes("y ~ x", sine()))["autocorrelation"]
    data = {"b": X > 0.5, "y": NOISE * (1 + 3 * (X > 0.5))}
    assert "sigma='C(b)'" in findings(bayes("y ~ b", data))["coverage"]
