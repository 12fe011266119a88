"""A posterior's parameters, under the names and in the units that users see."""

import numpy as np
import pandas as pd

from bayes_splines.posterior.bands import tails
from bayes_splines.posterior.values import Posterior
from bayes_splines.samplers.diagnostics import mixing
from bayes_splines.support.arrays import Array
from bayes_splines.terms.groups import RandomSlopes

# The variables that have a value for each penalty, and the names of a summary's rows for them.
SMOOTHING_VARIABLES = ("lam", "tau", "edf")


def parameter_table(posterior: Posterior, prob: float) -> pd.DataFrame:
    """Tabulate each parameter's `median`, `lower`, `upper`, `mean` and `sd`.

    Draws from Markov chains also get `ess` and `r_hat`. Penalized coefficients are left out.
    """
    draws = posterior.draws
    hyperparameters = _hyperparameters(posterior)
    coefficient_names, coefficients = parametric(posterior)
    # A predictor may have the name of a parameter, such as "power" or "zero".
    names = [
        f"{name} (parameter)" if name in coefficient_names else name for name in hyperparameters
    ]
    names += coefficient_names
    by_chain = np.stack([*hyperparameters.values(), *np.moveaxis(coefficients, -1, 0)], axis=-1)
    pooled = by_chain.reshape(draws.count, -1)

    table = intervals(pooled, names, prob)
    table = table.assign(mean=pooled.mean(axis=0), sd=pooled.std(axis=0))
    if draws.health is not None:
        rhat, ess = mixing(by_chain)
        table = table.assign(ess=ess.round(), r_hat=rhat)
    return table


def parametric(posterior: Posterior) -> tuple[list[str], Array]:
    """Return the names and draws of the coefficients of unpenalized terms, in the user's units.

    The draws have the shape (chains, draws, coefficients).
    """
    names: list[str] = []
    values = []
    shape = posterior.draws.variables["coef"].shape[:2]
    for parameter, design in posterior.regression.predictors:
        reading = design.reading(penalized=False)
        names += map(parameter.qualified, reading.names)
        theta = posterior.coefficients(parameter.name)
        values.append((theta @ reading.matrix.T).reshape(*shape, -1))
    return names, np.concatenate(values, axis=-1)


def intervals(draws: Array, names: list[str], prob: float) -> pd.DataFrame:
    """Tabulate the median and central interval of each column of `draws`, under these names."""
    quantiles = np.quantile(draws, [0.5, *tails(prob)], axis=0)
    return pd.DataFrame(quantiles.T, names, ["median", "lower", "upper"])


def _hyperparameters(posterior: Posterior) -> dict[str, Array]:
    """Collect the draws (chains, draws) of every parameter that is not a coefficient, by name."""
    regression = posterior.regression
    variables = posterior.draws.variables
    named = {}
    for position, label in enumerate(regression.labels):
        for variable in SMOOTHING_VARIABLES:
            named[f"{variable}[{label}]"] = variables[variable][..., position]
    constants = {name: variables[name] for name in regression.designs if name in variables}
    named |= regression.family.reported(constants)
    named |= {name: variables[name] for name in ("rho", "ar_tau") if name in variables}
    return named | _variation_between_groups(posterior)


def _variation_between_groups(posterior: Posterior) -> dict[str, Array]:
    """Draw the sds and the correlation of each term's random intercepts and slopes, by name."""
    variables = posterior.draws.variables
    named = {}
    first_tau = 0
    pair = 0
    for parameter, design in posterior.regression.modelled:
        for term, positions in design.numbered():
            if not isinstance(term, RandomSlopes):
                continue
            tau = variables["tau"][..., first_tau:][..., positions]
            correlation = variables["correlation"][..., pair]
            for name, values in term.variation(tau, correlation).items():
                named[parameter.qualified(name)] = values
            pair += 1
        first_tau += len(design.penalty)
    return named
