"""Inputs on which the automatic choices of 0.3.0 went wrong, each with its default call.

formula, data, keywords = typo()
fit = bs.fit(formula, data, **keywords)

Simulated data have the `truth` as a column, on the link scale. The default seeds show the fault.
"""

import numpy as np
import pandas as pd

from benchmarks import false_structure, forecasts, shared_noise, stability
from benchmarks.combinations import Case
from benchmarks.real_models import MODELS, dataset

FRAGILE_ROW = 33


def real(name: str) -> Case:
    model = MODELS[name]
    return Case(model.formula, model.data(), model.keywords)


def typo(seed: int = 0) -> Case:
    """sin 6x, with the first y mistyped as 10. The curve must not spike through it."""
    data = false_structure.typo(seed)
    return Case("y ~ s(x)", data.assign(truth=np.sin(6 * data["x"])), {})


def rare_events(seed: int = 0) -> Case:
    """5,000 binary rows with logit p = −5.5 + 2.5x, which has no rough spot."""
    data = false_structure.simulate("binomial", "rare_events", 2 * seed)  # Even ones are straight.
    return Case("y ~ s(x)", data, {"family": "binomial"})


def credit_default() -> Case:
    """ISLR's Default, in which income has no effect, and so no rough spot."""
    return real("default")


def site_noise(seed: int = 0) -> Case:
    """A straight line, at 60 sites that each have one x, ten rows, and noise of their own."""
    return Case("y ~ s(x)", shared_noise.sites(np.random.default_rng(seed)), {})


def skewed_x_uneven_noise(seed: int = 4) -> Case:
    """Noise that grows along a skewed x. The error should be no more than that of k = 10."""
    return Case("y ~ s(x)", false_structure.simulate("gaussian", "skewed_x_uneven_noise", seed), {})


def skewed_x_outliers(seed: int = 5) -> Case:
    """Two outliers in the tail of a skewed x. The error should be no more than that of k = 10."""
    return Case("y ~ s(x)", false_structure.simulate("gaussian", "skewed_x_outliers", seed), {})


def boston() -> Case:
    """506 rows, on which s(rm) must not grow to hundreds of knots."""
    return real("boston")


def nested_series(seed: int = 0) -> Case:
    """Noise with ρ = 0.8 along the time x, within each trial of each subject."""
    return Case(shared_noise.NESTED, shared_noise.trials(np.random.default_rng(seed)), {})


def gapminder() -> Case:
    """Each country's mean must keep its level: Angola's rows average 37.9."""
    return real("gapminder")


def births() -> Case:
    """Daily births to 1982. `later_births` has the two years to forecast."""
    return Case(forecasts.BIRTHS, forecasts.births().query("year <= 1982"), {})


def later_births() -> pd.DataFrame:
    return forecasts.births().query("1983 <= year <= 1984")


def nile() -> Case:
    """The Nile's first 60 years, which are no wave. `later_nile` has the ten to forecast."""
    return Case("value ~ s(time)", dataset("datasets::Nile")[:60], {})


def later_nile() -> pd.DataFrame:
    return dataset("datasets::Nile")[60:70]


def fragile_series(seed: int = 9) -> Case:
    """80 rows of a series, whose curve should hardly move without the row `FRAGILE_ROW`."""
    data = stability.series(np.random.default_rng(seed), rho=0.6, shape="step")
    return Case("y ~ s(x)", data, {})


def zero_controls(seed: int = 0) -> Case:
    """Twenty real controls with x = 0 and y = 0, which are no duplicates, and 60 other rows."""
    rng = np.random.default_rng(seed)
    x = np.append(np.zeros(20), rng.uniform(0.05, 1, 60))
    truth = 5 * x / (x + 0.3)
    y = np.where(x == 0, 0, rng.normal(truth, 0.3))
    return Case("y ~ s(x)", pd.DataFrame({"x": x, "y": y, "truth": truth}), {})


def small_k_series(seed: int = 2) -> Case:
    """A series with the smallest cubic basis, which must simply be fitted."""
    data = stability.series(np.random.default_rng(seed), rho=0.3, shape="quartic")
    return Case("y ~ s(x, k=4)", data, {})
