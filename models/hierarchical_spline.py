"""A curve for each subject, around the population's.

    y = f(x) + a[g] + b[g] x + Z(x) w[g] + noise        f(x) = β₀ + β₁x + Z(x) u

Z holds a spline's wiggles, scaled so that the penalty is a plain normal prior. The population's
have the sd τ, and every subject's share the sd ω. Levels and slopes are correlated. The package
fits this model, with other priors on the sds, as `fit("y ~ s(x, k=8) + s(x, group=subject, k=8)")`.
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bayes_splines as bs


def simulate() -> pd.DataFrame:
    """Fifteen subjects, each seen twelve times."""
    rng, subject = np.random.default_rng(1), np.repeat(np.arange(15), 12)
    x, (a, b, c) = rng.uniform(size=len(subject)), rng.normal(0, 0.4, (3, 15))[:, subject]
    y = a + b * x + (1 + c) * np.sin(5 * x) + rng.normal(0, 0.3, len(x))
    return pd.DataFrame({"x": x, "subject": subject, "y": y})


def build(data: pd.DataFrame, k: int = 8) -> pm.Model:
    """The model of the columns `x`, `subject` and `y`."""
    basis, g = bs.bases.bspline(data["x"], k), pd.factorize(data["subject"])[0]
    X = np.vander((data["x"] - data["x"].mean()) / data["x"].std(), 2, increasing=True)
    roughness, directions = np.linalg.eigh(basis.penalties[0])
    Z = basis.design(data["x"]) @ directions[:, 2:] / np.sqrt(roughness[2:])
    Z -= X @ np.linalg.lstsq(X, Z)[0]
    Z /= np.sqrt((Z**2).sum(axis=1).mean())

    with pm.Model() as model:
        tau, omega = pm.HalfNormal("tau", 1), pm.HalfNormal("omega", 1)
        u = tau * pm.Normal("u", shape=k - 2)
        population = pm.Deterministic("population", X @ pm.Normal("beta", 0, 5, shape=2) + Z @ u)

        root, _, _ = pm.LKJCholeskyCov("lines", n=2, eta=1, sd_dist=pm.HalfNormal.dist(1))
        line = pm.Normal("line", shape=(g.max() + 1, 2)) @ root.T
        w = omega * pm.Normal("w", shape=(g.max() + 1, k - 2))
        own = (X * line[g]).sum(axis=1) + (Z * w[g]).sum(axis=1)

        curve = pm.Deterministic("curve", population + own)
        pm.Normal("y", curve, pm.HalfNormal("sigma", 1), observed=data["y"].to_numpy())
    return model


if __name__ == "__main__":
    draws = pm.sample(model=build(simulate()), chains=4, random_seed=1)
    print(az.summary(draws, var_names=["tau", "omega", "sigma", "lines_stds"]))
