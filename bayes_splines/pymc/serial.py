"""The part of a PyMC model that ar() adds."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayes_splines.pymc.variables import Tensor


def given_previous(
    built: Any, observed: Tensor, mu: Tensor, sigma: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """The normal of each row given the one before it, and the rows that are observed."""
    series, (phi, share) = built.problem.series, _steps(built)
    previous, sigma = (
        built.data("previous", series.previous).astype("int64"),
        sigma * pt.ones_like(mu),
    )
    errors = ((observed - mu) / sigma)[previous]
    if len(series) < len(built.problem.y):
        observed, mu, sigma = (each[: previous.shape[0]] for each in (observed, mu, sigma))
        spread = pt.log(sigma) + pt.log(share) / 2
        pm.Potential("other_rows", -built.numbers(series.counts - 1) @ spread)
    return {"mu": mu + sigma * phi * errors, "sigma": sigma * pt.sqrt(share)}, observed


def states(built: Any, scale: Tensor) -> Tensor:
    """Each row's latent state."""
    mean, working, (phi, share) = built.problem.mean, built.approximation.fits["mu"], _steps(built)
    start = working.mode.point[working.hyper.place["state"].start]
    start -= built.approximation.typical("sigma") if mean.relative else 0
    tau = built.positive(
        "ar_ratio" if mean.relative else "ar_tau", built.problem.state_prior, start
    )
    if mean.relative:
        tau = pm.Deterministic("ar_tau", tau * scale)
    innovations = pm.Normal("innovations", 0, 1, shape=phi.shape)
    built.start["innovations"] = np.zeros(len(built.problem.series))
    values = pytensor.scan(
        lambda phi, new, last: phi * last + new,
        [phi, tau * pt.sqrt(share) * innovations],
        pt.zeros(()),
        return_updates=False,
    )
    return pm.Deterministic("ar_coef", values)[
        built.data("moment", built.problem.moments).astype("int64")
    ]


def _steps(built: Any) -> tuple[Tensor, Tensor]:
    """φ = ρ^gap, and 1 − φ²."""
    working = built.approximation.fits["mu"]
    built.start["rho_logodds__"] = np.asarray(working.mode.point[working.hyper.place["rho"].start])
    log_phi = built.data("gap", built.problem.series.gaps) * pt.log(pm.Beta("rho", 1, 1))
    return pt.exp(log_phi), -pt.expm1(2 * log_phi)
