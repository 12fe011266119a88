"""A Bayesian P-spline: B-splines on even knots, whose coefficients follow a random walk.

    y = Σⱼ cⱼ Bⱼ(x) + ε,    cⱼ − 2cⱼ₋₁ + cⱼ₋₂ ~ Normal(0, τ²),    ε ~ Normal(0, σ²)

The walk's density is τ^−(k−2) exp(−cᵀPc / 2τ²). The prior on log σ is flat, τ/σ ~ HalfCauchy(1),
and λ = σ²/τ². The package fits this model as `y ~ s(x, k=14, penalty="difference")`.
"""

import arviz as az
import pandas as pd
import pymc as pm

import bayes_splines as bs


def build(data: pd.DataFrame, k: int = 14) -> pm.Model:
    """The model of the second column against the first."""
    x, y = data.iloc[:, :2].to_numpy(float).T
    basis = bs.bases.bspline(x, k, penalty="difference")
    (penalty,) = basis.penalties

    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", y.std() * pm.math.exp(pm.Flat("log_sigma")))
        tau = pm.Deterministic("tau", sigma * pm.HalfCauchy("ratio", 1))
        pm.Deterministic("lam", sigma**2 / tau**2)
        c = y.mean() + y.std() * pm.Flat("standardized", shape=k)
        pm.Potential("walk", -(k - 2) * pm.math.log(tau) - c @ penalty @ c / (2 * tau**2))
        curve = pm.Deterministic("curve", basis.design(x) @ c)
        pm.Normal("y", curve, sigma, observed=y)
    return model


if __name__ == "__main__":
    draws = pm.sample(model=build(bs.datasets.motorcycle()), chains=4, random_seed=1)
    print(az.summary(draws, var_names=["lam", "tau", "sigma"]))
