"""Simulation-based calibration: if a sampler is right, the truth's rank among its draws is uniform.

τ/σ and the penalized coefficients are drawn from their priors. The line and σ have flat priors,
which cannot be drawn from, but those are the invariant priors of a location-scale family, under
which the ranks are uniform for any fixed values. Other models get proper priors where needed.
"""

import warnings
from concurrent.futures import Executor

import numpy as np
import pandas as pd
import scipy

import bayes_splines as bs
from bayes_splines.families import FAMILIES
from bayes_splines.families.family import Parameters

ROWS, DRAWS, BINS = 60, 99, 10
X = np.linspace(0, 1, ROWS)
GRID = {"x": X, "z": np.random.default_rng(0).permutation(X) * 0.3 + 0.7 * X}
ONE, TWO = "y ~ s(x, k=12)", "y ~ s(x, k=12) + s(z, k=8)"
MILD = bs.priors.HalfNormal(0.5)
# A cycle has no straight line, so every coefficient has a prior to draw from.
CYCLE, LEVEL = "y ~ cyclic(x, period=1.02, k=10)", (-0.7, 0.3)
COUNTS = {"ratio": bs.priors.HalfNormal(1), "coefficients": {"Intercept": bs.priors.Normal(*LEVEL)}}
MODELS = {
    "exact": (ONE, {"sampler": "exact"}),
    "NUTS": (ONE, {"sampler": "nuts"}),
    "exact, ar()": (f"{ONE} + ar(x)", {}),
    "HMC, two smooths": (TWO, {}),
    "HMC, varying noise": (ONE, {"sigma": "s(x, k=12)", "priors": {"noise_tau": MILD}}),
    "HMC, binary": (CYCLE, {"family": "binomial", "priors": COUNTS}),
    "HMC, low counts": (CYCLE, {"family": "poisson", "priors": COUNTS}),
}


def replicate(task):
    name, seed = task
    formula, options = MODELS[name]
    rng = np.random.default_rng(seed)
    shape = bs.least_squares(formula, GRID | {"y": rng.normal(size=ROWS)}, lam=1)
    matrix, penalty = shape.design_matrix(), shape.design.penalty

    def curve(tau):
        sd = tau @ penalty.weights
        return matrix @ np.where(penalty.penalized, sd * rng.normal(size=len(sd)), 0.3)

    if "family" in options:
        y, sigma = np.zeros(ROWS), None
        while np.ptp(y) == 0:
            tau, level = COUNTS["ratio"].quantile(rng.uniform(size=1)), rng.normal(*LEVEL)
            mean = curve(tau) - 0.3 + level
            y = FAMILIES[options["family"]].draw(
                Parameters(FAMILIES[options["family"]], {"mu": mean}), rng
            )
    else:
        sigma = np.full(ROWS, 0.5)
        tau = 0.5 * np.abs(rng.standard_cauchy(len(penalty)))
        mean = curve(tau)
        if "sigma" in options:
            sigma *= np.exp(curve(MILD.quantile(rng.uniform(size=1))) - 0.3)
        rho, errors = rng.uniform() * ("ar(" in formula), rng.normal(size=ROWS)
        errors[1:] *= np.sqrt(1 - rho**2)
        y = mean + sigma * scipy.signal.lfilter([1], [1, -rho], errors)
    data = GRID | {"y": y}
    with warnings.catch_warnings(action="ignore", category=bs.FitWarning):
        # Every fifth draw is kept, so that the draws are nearly independent.
        fit = bs.fit(
            formula,
            data,
            draws=5 * DRAWS,
            chains=1,
            seed=seed,
            progress=False,
            errors="independent",
            **options,
        )
    fitted = fit.draws["coef"] @ matrix.T
    pairs = {
        "τ": (tau[0], fit.draws["tau"][:, 0]),
        "σ, or the level": (level, fit.draws["coef"][:, 0])
        if sigma is None
        else (sigma[15], fit.curve("x", of="sigma", grid=X[15:16]).values[0]),
        "curve at the edge": (mean[0], fitted[:, 0]),
        "curve in the middle": (mean[30], fitted[:, 30]),
    }
    return [(name, key, int((draws[::5] < truth).sum())) for key, (truth, draws) in pairs.items()]


def run(pool: Executor, replicates: int) -> pd.DataFrame:
    tasks = [
        (name, n * replicates + seed) for n, name in enumerate(MODELS) for seed in range(replicates)
    ]
    rows = [row for found in pool.map(replicate, tasks, chunksize=25) for row in found]
    return pd.DataFrame(rows, columns=["sampler", "quantity", "rank"])


def counts(ranks):
    return np.bincount(ranks * BINS // (DRAWS + 1), minlength=BINS)


def table(ranks: pd.DataFrame) -> pd.DataFrame:
    """The p-value of a chi-squared test of uniformity."""
    tests = ranks.groupby(["sampler", "quantity"], sort=False)["rank"]
    found = tests.apply(lambda each: f"{scipy.stats.chisquare(counts(each)).pvalue:.2f}")
    return found.unstack(sort=False).rename_axis(index="p-value", columns=None)


def figure(ranks: pd.DataFrame):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        len(MODELS), 4, figsize=(10, 11.5), layout="constrained", sharex=True, sharey=True
    )
    groups = ranks.groupby(["sampler", "quantity"], sort=False)["rank"]
    for ax, ((sampler, quantity), each) in zip(axes.flat, groups, strict=True):
        ax.stairs(
            counts(each), np.linspace(0, DRAWS + 1, BINS + 1), fill=True, color="#0072B2", alpha=0.7
        )
        for limit in scipy.stats.binom.interval(0.99, len(each), 1 / BINS):
            ax.axhline(limit, color="black", linestyle=":", linewidth=1)
        ax.set(ylabel=sampler, xlabel=f"rank of {quantity}")
        ax.label_outer()
    return figure
