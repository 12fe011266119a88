"""A curve for the mean and another for the noise.

    y ~ Normal(f(x), exp(g(x))²),    f = Σⱼ aⱼ Bⱼ,    g = Σⱼ bⱼ Bⱼ

The second differences of a and of b are Normal(0, τ_f²) and Normal(0, τ_g²), and each τ is
HalfCauchy(1) with y standardized. The package fits this model as
`fit("y ~ s(x, k=14, penalty='difference')", sigma="s(x, k=14, penalty='difference')")`.
"""

import arviz as az
import pandas as pd
import pymc as pm

import bayes_splines as bs


def build(data: pd.DataFrame, k: int = 14) -> pm.Model:
    """The model of the second column against the first."""
    x, y = data.iloc[:, :2].to_numpy(float).T
    basis = bs.bases.bspline(x, k, penalty="difference")
    design, (penalty,) = basis.design(x), basis.penalties

    def smooth(name):
        tau, c = pm.HalfCauchy(f"{name}_tau", 1), pm.Flat(name, shape=k)
        pm.Potential(f"{name}_walk", -(k - 2) * pm.math.log(tau) - c @ penalty @ c / (2 * tau**2))
        return design @ c

    with pm.Model() as model:
        curve = pm.Deterministic("curve", y.mean() + y.std() * smooth("f"))
        noise = pm.Deterministic("noise", y.std() * pm.math.exp(smooth("g")))
        pm.Normal("y", curve, noise, observed=y)
    return model


if __name__ == "__main__":
    draws = pm.sample(
        model=build(bs.datasets.motorcycle()), chains=4, target_accept=0.98, random_seed=1
    )
    print(az.summary(draws, var_names=["f_tau", "g_tau"]))
