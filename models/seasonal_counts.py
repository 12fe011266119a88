"""Counts with a smooth trend and a smooth season.

    count ~ Poisson(exp(trend(t) + season(month)))

The trend is a natural spline and the season a cyclic one. Each has the prior
τ^−rank exp(−∫f″² / 2τ²), with τ ~ HalfCauchy(1) on a scale where the knots are one apart.
The season sums to zero, so the level is the trend's. The package fits this model as
`fit("count ~ s(t, basis='natural', k=8) + cyclic(month, period=12, k=8)", family="poisson")`.
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import scipy

import bayes_splines as bs


def simulate() -> pd.DataFrame:
    """Twenty years of monthly counts."""
    t = np.arange(240)
    rate = np.exp(3 + 0.5 * np.sin(t / 30) + 0.6 * np.cos(2 * np.pi * t / 12))
    return pd.DataFrame({"t": t, "month": t % 12, "count": np.random.default_rng(1).poisson(rate)})


def build(data: pd.DataFrame, k: int = 8) -> pm.Model:
    """The model of the columns `t`, `month` and `count`."""
    trend = bs.bases.natural(data["t"], k)
    season = bs.bases.cyclic(data["month"], k, period=12)

    def smooth(name, basis, x, constraint):
        penalty = constraint.T @ basis.penalties[0] @ constraint * np.diff(basis.knots).mean() ** 3
        tau, c = pm.HalfCauchy(f"{name}_tau", 1), pm.Flat(f"{name}_c", shape=len(penalty))
        rank = k - basis.unpenalized
        pm.Potential(f"{name}_roughness", -rank * pm.math.log(tau) - c @ penalty @ c / (2 * tau**2))
        return pm.Deterministic(name, basis.design(x) @ constraint @ c)

    with pm.Model() as model:
        sums_to_zero = scipy.linalg.null_space(np.ones((1, k)))
        log_rate = smooth("trend", trend, data["t"], np.eye(k))
        log_rate += smooth("season", season, data["month"], sums_to_zero)
        curve = pm.Deterministic("curve", pm.math.exp(log_rate))
        pm.Poisson("count", curve, observed=data["count"].to_numpy())
    return model


if __name__ == "__main__":
    draws = pm.sample(model=build(simulate()), chains=4, random_seed=1)
    print(az.summary(draws, var_names=["trend_tau", "season_tau"]))
