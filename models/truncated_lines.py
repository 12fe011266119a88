"""The textbook penalized spline: truncated lines as a linear mixed model.

    y = β₀ + β₁x + Σₖ uₖ (x − κₖ)₊ + ε,    uₖ ~ Normal(0, τ²),    ε ~ Normal(0, σ²)

with flat priors on β and log σ, τ/σ ~ HalfCauchy(1), and x standardized. Then λ = σ²/τ².
The package fits this model as `y ~ s(x, basis="truncated", k=14)`.
"""

import arviz as az
import pandas as pd
import pymc as pm

import bayes_splines as bs


def build(data: pd.DataFrame, k: int = 14) -> pm.Model:
    """The model of the second column against the first."""
    x, y = data.iloc[:, :2].to_numpy(float).T
    x = (x - x.mean()) / x.std()
    design = bs.bases.truncated(x, k).design(x)
    fixed, knots = design[:, :2], design[:, 2:]

    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", y.std() * pm.math.exp(pm.Flat("log_sigma")))
        tau = pm.Deterministic("tau", sigma * pm.HalfCauchy("ratio", 1))
        pm.Deterministic("lam", sigma**2 / tau**2)
        beta = pm.Flat("beta", shape=2)
        u = pm.Normal("u", 0, tau, shape=k - 2)
        curve = pm.Deterministic("curve", fixed @ beta + knots @ u)
        pm.Normal("y", curve, sigma, observed=y)
    return model


if __name__ == "__main__":
    draws = pm.sample(model=build(bs.datasets.motorcycle()), chains=4, random_seed=1)
    print(az.summary(draws, var_names=["lam", "tau", "sigma"]))
