"""A posterior as ArviZ's DataTree."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from bayes_splines.errors import warn
from bayes_splines.inputs.table import Table
from bayes_splines.latent.problem import Problem
from bayes_splines.loo.scores import plain_labels
from bayes_splines.posterior.prior import improper, log_priors, prior
from bayes_splines.posterior.replicates import replicates
from bayes_splines.posterior.values import Posterior
from bayes_splines.results.parameters import parametric
from bayes_splines.support.arrays import Array, row_chunks

if TYPE_CHECKING:
    import xarray as xr

# Groups of up to this many rows × draws are computed at once, and larger ones when they are read.
EAGER_CELLS = 10_000_000
# The name of each vector variable's last dimension.
_DIMENSIONS = {
    "lam": "smooth",
    "tau": "smooth",
    "edf": "smooth",
    "beta": "term",
    "correlation": "pair",
    "changepoint": "break",
    "slope_change": "break",
}


def data_tree(posterior: Posterior, more: dict[str, Array] | None = None) -> "xr.DataTree":
    """The groups `posterior`, `sample_stats` for Markov chains, and `observed_data`."""
    import xarray as xr

    regression = posterior.regression
    draws = posterior.draws
    names, beta = parametric(posterior)
    dimensions = dict(_DIMENSIONS)
    for parameter, _ in regression.modelled:
        dimensions[parameter.coef] = f"{parameter.stem}column"
    axes = {"chain": np.arange(beta.shape[0]), "draw": np.arange(beta.shape[1])}
    variables = {}
    for name, values in (draws.variables | {"beta": beta} | (more or {})).items():
        last = dimensions.get(name, f"{name}_dim_0")
        variables[name] = ("chain", "draw", last)[: values.ndim], values
    labels = {"term": names}
    if regression.labels:
        labels["smooth"] = regression.labels
    if regression.pairs:
        labels["pair"] = [regression.labels[position + 1] for position in regression.pairs]
    groups = {"posterior": xr.Dataset(variables, axes | labels)}
    if draws.stats:
        stats = {name: (("chain", "draw"), values) for name, values in draws.stats.items()}
        groups["sample_stats"] = xr.Dataset(stats, axes)
    table = posterior.training.stored
    if table is not None:
        y = posterior.training.schema.link.inverse(table.y).astype(_response_type(posterior))
        groups["observed_data"] = xr.Dataset({"y": ("obs", y)}, {"obs": plain_labels(table.index)})
    return xr.DataTree.from_dict(groups)


def whole_tree(posterior: Posterior, seed: int) -> "xr.DataTree":
    """A posterior as a DataTree with every group that ArviZ knows, and PyMC's free variables."""
    import xarray as xr

    from bayes_splines.support.deferred import on_request

    free_variables = model_variables(posterior)
    tree = data_tree(posterior, free_variables).copy(deep=True)
    if not free_variables:
        warn(
            "This fit kept no rows, so its idata holds only the posterior. Fit a sample in memory."
        )
        return tree
    log_densities = log_priors(posterior, free_variables)
    tree["prior"] = _prior_group(posterior, seed, list(log_densities))
    tree["log_prior"] = xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in log_densities.items()},
        tree["posterior"]["draw"].coords | tree["posterior"]["chain"].coords,
    )
    table = posterior.training.stored
    if table is None:
        warn(
            "This fit kept no rows, so its idata has no log_likelihood or posterior_predictive. "
            "Fit a sample in memory."
        )
        return tree

    chains, length = posterior.draws.variables["coef"].shape[:2]
    labels = {
        "chain": np.arange(chains),
        "draw": np.arange(length),
        "obs": plain_labels(table.index),
    }
    for group, compute, dtype in (
        ("log_likelihood", partial(_log_likelihood, posterior), float),
        ("posterior_predictive", partial(replicates, posterior, seed), _response_type(posterior)),
    ):
        values = on_request(compute, (chains, length, len(table)), dtype)
        tree[group] = xr.Dataset({"y": xr.Variable(list(labels), values)}, labels)
        if len(table) * posterior.draws.count <= EAGER_CELLS:
            tree[group].load()
    tree["constant_data"] = xr.Dataset(_constants(posterior), {"obs": labels["obs"]})
    return tree


def _prior_group(posterior: Posterior, seed: int, with_density: list[str]) -> "xr.Dataset":
    """Prior draws of λ, τ and the variables named in `with_density`, if their priors are proper."""
    drawn = prior(posterior, seed)
    flat = improper(posterior)
    everything = data_tree(drawn, model_variables(drawn))["posterior"].to_dataset()
    variances = [name for name in ("lam", "tau") if name in drawn.draws]
    names = []
    for name in dict.fromkeys([*with_density, *variances]):
        unpenalized_coefficients = name.endswith("b")
        if name in everything and name not in flat and not unpenalized_coefficients:
            names.append(name)
    return everything[names]


def _response_type(posterior: Posterior) -> type:
    """The dtype of the response: integers for counts, since ArviZ knows counts by their type."""
    schema = posterior.training.schema
    whole = not schema.levels or (schema.level_values % 1 == 0).all()
    return np.int64 if posterior.regression.family.discrete and whole else float


def _log_likelihood(posterior: Posterior) -> Array:
    """The pointwise log likelihood for ArviZ, with shape (draws, rows).

    LOO needs each row's density given all the others. Under a Gaussian ar(), or with duplicates
    that count once, those do not add up to the likelihood, which power-scaling takes them for. So
    the rows share equally how the shortfall varies over the draws. That moves each by O(1/n).
    """
    values = _log_densities(posterior, posterior.own_rows)
    serial = posterior.noise is not None and not posterior.noise.latent
    if not (serial or posterior.regression.copies):
        return values
    counted = posterior.regression.counted(posterior.own_rows)
    joint = _log_densities(posterior, counted.knowing("before") if serial else counted).sum(axis=1)
    shortfall = joint - values.sum(axis=1)
    return values + (shortfall - shortfall.mean())[:, None] / values.shape[1]


def _log_densities(posterior: Posterior, table: Table) -> Array:
    """The log density of each response in the units of y, with shape (draws, rows)."""
    link = posterior.training.schema.link
    values = np.empty((posterior.draws.count, len(table)))
    for rows in row_chunks(len(table), posterior.draws.count):
        part = table.take(rows)
        predictive = posterior.predictive(part)
        density = predictive.component_log_densities(part.y)
        # For a transformed response t: log p(y) = log p(t) − log(dy/dt).
        jacobian = link.slope(link.inverse(part.y))
        uncensored = part.uncensored
        density -= np.log(np.where(uncensored & (jacobian > 0), jacobian, 1))[:, None]
        # Under a square root, a zero has the probability of all that would be negative.
        at_zero = uncensored & (jacobian == 0)
        if at_zero.any():
            cdf = predictive.family.cdf(part.y[:, None], predictive.parameters)
            density[at_zero] = np.log(cdf)[at_zero]
        values[:, rows] = density.T
    return values


def _constants(posterior: Posterior) -> dict[str, tuple[str, Array]]:
    """The training columns other than the response, numbers first, for ArviZ's `constant_data`.

    A name is changed if netCDF forbids it or another group uses it. Zoned times become UTC.
    """
    training = posterior.training
    frame = training.schema.decode(training.table).drop(columns=training.schema.response_source)
    numeric_names = [x.name for x in training.numeric if x.name in frame]
    constants: dict[str, tuple[str, Array]] = {}
    for name in dict.fromkeys([*numeric_names, *frame]):
        key = name.replace("/", "∕")
        while key in ("y", "obs", "chain", "draw", *constants):
            key += "_"
        column = frame[name]
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            column = column.dt.tz_convert(None)
        constants[key] = "obs", column.to_numpy()
    return constants


def model_variables(posterior: Posterior) -> dict[str, Array]:
    """The draws as the free variables of `fit.model`, which PyMC's own functions look for."""
    rows = posterior.reduced or posterior.training.stored
    if not rows:
        return {}
    problem = posterior.regression.problem(rows)
    vectors: dict[str, Array] = {}
    scalars: dict[str, Array] = {}
    first = 0
    for name, predictor in problem.predictors.items():
        theta = posterior.draws.coefficients(predictor.parameter)
        latent = predictor.on_dense(predictor.latent, theta)
        link = predictor.parameter.link.name
        if not predictor.constant:
            smooths = slice(first, first + len(predictor.penalty))
            vectors |= _predictor_variables(posterior, problem, name, latent, smooths)
            first = smooths.stop
        elif predictor.prior is None:
            vectors[f"{link}_{name}"] = latent
        elif predictor.prior.name == "Normal" and link != "identity":
            scalars[f"{link}_{name}"] = latent
    shape = posterior.draws.variables["coef"].shape[:2]
    variables = {name: values.reshape(*shape, -1) for name, values in vectors.items()}
    variables |= {name: values.reshape(shape) for name, values in scalars.items()}
    return variables | _series_variables(posterior, problem)


def _predictor_variables(
    posterior: Posterior, problem: Problem, name: str, latent: Array, smooths: slice
) -> dict[str, Array]:
    """PyMC's free variables for the predictor of one parameter, each with a row for each draw.

    `latent` holds the predictor's coefficients, which are split into unpenalized `b`, penalized
    `u` and the groups' `group_u`. `smooths` picks its λ and τ from those of the whole model.
    """
    draws = posterior.draws
    predictor = problem.predictors[name]
    penalty = posterior.regression.whole_penalty(name)
    stem = predictor.parameter.stem
    penalized = penalty.penalized
    variables = {}
    if penalty.pairs:
        correlations = posterior.correlations(name)
        variables[problem.correlation_name(predictor)] = correlations
        lam = draws["lam"][:, smooths]
        latent = penalty.correlated(latent, lam, correlations, reverse=True)
    groups = predictor.groups
    if groups:
        variables[f"{stem}group_u"] = latent[:, groups.columns]
        latent = groups.others(latent)
        penalized = groups.others(penalized)
    variables[f"{stem}b"] = latent[:, ~penalized]
    if predictor.penalty:
        if predictor.relative:
            # The prior is on τ over the noise's sd at the typical weight w, which is √(w/λ).
            scale = np.sqrt(problem.typical_weight / draws["lam"][:, smooths])
        else:
            scale = draws["tau"][:, smooths]
        variables[problem.tau_name(predictor)] = scale
    if penalized.any():
        variables[f"{stem}u"] = latent[:, penalized]
    if predictor.stick is not None:
        positions = (draws["changepoint"] - predictor.stick.lower) / predictor.stick.width
        variables["gaps"] = np.diff(positions, prepend=0, append=1)
    return variables


def _series_variables(posterior: Posterior, problem: Problem) -> dict[str, Array]:
    """PyMC's free variables for a latent AR(1) series, or none if the model has no such series."""
    series = problem.series
    if not (series and series.latent):
        return {}
    draws = posterior.draws.variables
    # The standardized states are sₜ = φₜ sₜ₋₁ + √vₜ εₜ. Solve for the innovations ε.
    phi, variance, _ = series.steps(scipy.special.logit(draws["rho"])[..., None])
    states = draws["ar_coef"] / draws["ar_tau"][..., None]
    variables = {"innovations": (states - phi * states[..., series.previous]) / np.sqrt(variance)}
    if problem.mean.relative:
        log_scale = posterior.coefficients(str(problem.family.scale))[:, 0]
        scale = np.exp(log_scale).reshape(draws["coef"].shape[:2])
        variables["ar_ratio"] = draws["ar_tau"] / scale
    return variables
