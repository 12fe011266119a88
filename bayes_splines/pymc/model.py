"""The PyMC model of a problem: the one statement of what every sampler samples.

    y ~ Family(μ, σ, ...)                 `_observe`
    link(μ) = X b + Z u + offset          `_linear_predictor`
    b ~ flat, or a weak normal            `_unpenalized_coefficients`
    u ~ Normal(0, τ)                      `_penalized_coefficients`
    τ ~ its prior,  λ = σ²/τ²             `_smoothing_parameters`

Any other parameter of the family is one number, or has a linear predictor of the same form. Its
variables then have a prefix, as in `noise_u`.

Some terms add to these equations. Random slopes and large groupings are in `groups.py`, breaks()
and shape= in `shapes.py`, ar() in `serial.py`, a hazard's course in time in `hazards.py`, and a
categorical response's levels in `levels.py`. Whatever is called a centre, a whitening or a geometry
sets only the sampler's coordinates, and leaves the posterior alone: see `variables.py`.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from numpy.typing import ArrayLike

from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.pymc import groups, hazards, levels, serial, shapes
from bayes_splines.pymc.built import Built, distribution
from bayes_splines.pymc.likelihoods import resolved
from bayes_splines.pymc.variables import Standardized, Tensor, free
from bayes_splines.support.links import POWER_RANGE

__all__ = ["Built", "build", "distribution"]

_INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": pt.exp,
    "logit": pt.sigmoid,
    "scaled_logit": lambda eta: POWER_RANGE[0] + np.ptp(POWER_RANGE) * pt.sigmoid(eta),
}


class _LinearPredictor(NamedTuple):
    """A parameter on its link's scale: η at each row, its intercept, and the edf of each λ."""

    eta: Tensor
    intercept: Tensor
    edf: Tensor | None = None


def build(problem: Problem, approximation: Approximation, rows: ArrayLike | None = None) -> Built:
    """Write a problem as a PyMC model, in coordinates taken from its Laplace approximation.

    `rows` labels the observations, in a model that a user will read.
    """
    built = Built(problem, approximation, rows)
    with built.model as model:
        if problem.labels:
            model.add_coord("smooth", problem.labels)

        # The mean comes last, since its τ may be relative to the family's scale σ.
        others, other_taus = _other_parameters(built)
        sigma, precision_ratio = _scale(built, others)
        tau = _smoothing_parameters(built, sigma, other_taus)
        mean = _linear_predictor(built, problem.mean, tau, precision_ratio)
        predictors = {"mu": mean, **others}

        if problem.labels:
            edfs = [part.edf for part in predictors.values() if part.edf is not None]
            pm.Deterministic("edf", pt.concatenate(edfs), dims="smooth")
        groups.report_correlations(built)

        eta = {name: part.eta for name, part in predictors.items()}
        if problem.series and problem.series.latent:
            eta["mu"] += serial.states(built, sigma)
        if problem.levels is None:
            _observe(built, eta)
        else:
            levels.observe_levels(built)
    built.form += [problem.family.name, problem.family.built_in]
    built.form += [*model.named_vars, len(built.inputs)]
    return built


def _other_parameters(built: Built) -> tuple[dict[str, _LinearPredictor], list[Tensor]]:
    """Declare the family's parameters other than the mean. Returns their predictors and their τ."""
    _, *others = built.problem.predictors.values()
    predictors = {}
    taus = []
    for predictor in others:
        name = predictor.parameter.name
        if predictor.constant:
            value = _constant_parameter(built, predictor)
            predictors[name] = _LinearPredictor(eta=value, intercept=value)
            continue
        tau = None
        if predictor.penalty:
            tau = _tau(built, predictor)
            taus.append(tau)
        predictors[name] = _linear_predictor(built, predictor, tau, precision_ratio=1.0)
    return predictors, taus


def _constant_parameter(built: Built, predictor: Predictor) -> Tensor:
    """Declare a parameter that is one number for all rows, and return it on its link's scale."""
    name = predictor.parameter.name
    link = predictor.parameter.link.name
    prior = predictor.prior
    mode = built.approximation.typical(name)

    if prior is None:
        # link(parameter) ~ flat
        centre = built.numbers([mode])
        whitening = built.numbers([[built.approximation.sd(name)]])
        eta = free(f"{link}_{name}", None, centre, whitening)[0]
        built.start_at(f"{link}_{name}", "whitened", np.zeros(1))
        pm.Deterministic(name, _INVERSE_LINKS[link](eta))
        return eta

    if prior.name == "Normal":
        # link(parameter) ~ Normal
        linked_name = name if link == "identity" else f"{link}_{name}"
        built.start[linked_name] = np.asarray(mode)
        built.form.append(prior)
        eta = distribution(linked_name, prior)
        if link != "identity":
            pm.Deterministic(name, _INVERSE_LINKS[link](eta))
        return eta

    # parameter ~ a prior on the positive numbers
    return pt.log(built.positive(name, prior, mode))


def _scale(built: Built, others: dict[str, _LinearPredictor]) -> tuple[Tensor, Tensor]:
    """Return the family's typical scale σ, and (σ̂/σ)² for its mode σ̂. With no scale, both are 1."""
    name = built.problem.family.scale
    if not name:
        return 1.0, 1.0
    sigma = built.model.named_vars.get(name, pt.exp(others[name].intercept))
    modal_sigma = built.numbers(np.exp(built.approximation.typical(name)))
    noise = built.problem.family.typical_noise
    return noise(sigma), (noise(modal_sigma) / noise(sigma)) ** 2


def _tau(built: Built, predictor: Predictor) -> Tensor:
    """Declare the prior sd τ of each smooth of a predictor, or τ/σ if its prior is relative."""
    working = built.approximation.fits[predictor.parameter.name]
    log_start = working.mode.point[working.hyper.place["tau"]]
    if predictor.relative:
        log_start = log_start - working.hyper.log_unit - built.approximation.typical("sigma")
    name = built.problem.tau_name(predictor)
    shape = built.numbers(log_start).shape if built.rows is None else (len(log_start),)
    dims = "smooth" if name == "tau" else None
    return built.positive(name, predictor.tau_prior, log_start, shape=shape, dims=dims)


def _smoothing_parameters(built: Built, sigma: Tensor, other_taus: list[Tensor]) -> Tensor | None:
    """Declare τ and λ for all the smooths, and return the mean's τ, or None if it has no smooth.

    λ = σ²/τ² for a smooth in the mean, and 1/τ² for a smooth in another parameter.
    """
    problem = built.problem
    mean = problem.mean
    taus = other_taus
    if mean.penalty:
        # A relative prior is on τ in units of the noise in a row of typical weight.
        unit = sigma / built.numbers(problem.typical_weight**0.5) if mean.relative else 1
        taus = [_tau(built, mean) * unit, *other_taus]
    if not taus:
        return None
    if "tau" not in built.model.named_vars:
        pm.Deterministic("tau", pt.concatenate(taus), dims="smooth")
    tau = built.model["tau"]

    in_mean = np.arange(len(problem.labels)) < len(mean.penalty)
    noise_sd = pt.where(built.numbers(in_mean), sigma, 1)
    pm.Deterministic("lam", (noise_sd / tau) ** 2, dims="smooth")

    if not mean.penalty:
        return None
    if other_taus:
        return tau[: built.indices(len(mean.penalty))]
    return tau


def _linear_predictor(
    built: Built, predictor: Predictor, tau: Tensor, precision_ratio: Tensor
) -> _LinearPredictor:
    """Declare one parameter's coefficients, and return its linear predictor η = X b + Z u.

    X holds the unpenalized columns and Z the penalized ones. Hinges and the effects of a large
    grouping have no columns, and are added to η. `tau` is None if nothing is penalized.
    `precision_ratio` is the precision of the noise over that at the mode, which the edf needs.
    """
    stem = predictor.parameter.stem
    penalized = predictor.penalty.penalized
    working = built.approximation.fits[predictor.parameter.name]
    geometry = Geometry(*map(built.numbers, vars(Geometry.of(working)).values()))
    matrix = predictor.matrix
    if scipy.sparse.issparse(matrix):
        matrix = matrix.toarray()

    # The contrasts of a categorical response have no rows, and so no columns to show.
    as_data = built.data if built.problem.levels is None else lambda _, rows: built.numbers(rows)
    X = as_data(f"{stem}X", matrix[:, ~penalized])
    correlation = groups.correlations(built, predictor, working)

    u = pt.zeros(0)
    centre = geometry.origin
    edf = None
    if penalized.any():
        Z = as_data(f"{stem}Z", matrix[:, penalized])
        u = _penalized_coefficients(built, predictor, tau, geometry)
        u = groups.with_correlated_slopes(built, u, predictor.penalty, tau, correlation)
        centre = centre + geometry.following @ u
        edf = working.edf(geometry, tau**-2, precision_ratio, built.numbers)
    elif tau is not None:
        edf = working.edf(None, tau**-2, precision_ratio, built.numbers)

    eta = 0.0
    if predictor.stick is not None:
        shift, eta = shapes.hinges(built, working, X)
        centre = centre - shift
    b = _unpenalized_coefficients(built, predictor, u, centre, geometry.whitening)

    # θ holds b and u in the order of the design's columns.
    order = np.argsort(penalized, kind="stable")
    theta = pt.concatenate([b, u])[built.indices(np.argsort(order))]
    if predictor.rectifiers:
        theta = shapes.shaped_coefficients(built, predictor, theta)
        b, u = pt.split(theta[built.indices(order)], [b.shape[0], u.shape[0]], n_splits=2)
    if working.grouped is not None:
        group_eta, theta = groups.indexed_effects(
            built, predictor, working.grouped, tau, correlation, theta
        )
        eta = eta + group_eta
    pm.Deterministic(predictor.parameter.coef, theta)
    _intercept_prior(predictor, b[0])

    built.form += [
        predictor.prior,
        len(predictor.prior_rows) > 0,
        bool(predictor.rectifiers),
        predictor.groups,
        predictor.penalty.pairs,
    ]
    eta = eta + X @ b + (Z @ u if penalized.any() else 0)
    return _LinearPredictor(eta, b[0], edf)


def _penalized_coefficients(
    built: Built, predictor: Predictor, tau: Tensor, geometry: Geometry
) -> Tensor:
    """Declare u ~ Normal(0, sd), where 1/sdⱼ² = Σₖ wₖⱼ/τₖ² for the penalty's weights w.

    For a single spline, sd is simply τ.
    """
    name = f"{predictor.parameter.stem}u"
    penalized = predictor.penalty.penalized
    weights = predictor.penalty.weights[:, penalized]
    single_spline = len(weights) == 1 and (weights == 1).all()
    if single_spline and built.rows is not None:
        sd = tau
    else:
        precision = tau**-2 @ built.numbers(weights)
        sd = precision**-0.5

    transform = Standardized(geometry)
    # Written so, the shape also brings the transform's numbers into the model's graph.
    shape = transform.backward(geometry.score, 1.0).shape
    built.start_at(name, transform.name, np.zeros(penalized.sum()))
    return pm.Normal(name, 0, sd, shape=shape, default_transform=transform)


def _unpenalized_coefficients(
    built: Built, predictor: Predictor, u: Tensor, centre: Tensor, whitening: Tensor
) -> Tensor:
    """Declare b, with the prior L_b b + L_u u ~ Normal(m, I), which is flat if L has no rows.

    [L m] are the predictor's `prior_rows`, and `u` is its penalized coefficients.
    """
    name = f"{predictor.parameter.stem}b"
    penalized = predictor.penalty.penalized
    root = predictor.prior_rows[:, :-1]
    mean = built.numbers(predictor.prior_rows[:, -1])
    if root[:, penalized].any():
        mean = mean - built.numbers(root[:, penalized]) @ u
    prior = (mean, built.numbers(root[:, ~penalized])) if len(root) else None
    built.start_at(name, "whitened", np.zeros((~penalized).sum()))
    return free(name, prior, centre, whitening)


def _intercept_prior(predictor: Predictor, intercept: Tensor) -> None:
    """Put any prior on a parameter, such as σ, on the intercept of its linear predictor."""
    if predictor.prior is None:
        return
    prior = getattr(pm, predictor.prior.name).dist(**predictor.prior.parameters)
    if predictor.prior.name == "Normal":
        log_density = pm.logp(prior, intercept)
    else:
        # The prior is on exp(intercept), whose log Jacobian is the intercept itself.
        log_density = pm.logp(prior, pt.exp(intercept)) + intercept
    pm.Potential(f"{predictor.parameter.name}_prior", log_density)


def _observe(built: Built, eta: dict[str, Tensor]) -> None:
    """Declare the response y ~ Family(parameters), given each parameter's linear predictor."""
    problem = built.problem
    family = problem.family
    y = problem.y
    if np.ndim(problem.offset):
        eta = eta | {"mu": eta["mu"] + built.data("offset", problem.offset)}
        if family.scale:
            # The problem holds y less the offset, and the model shows y itself.
            y = y + problem.offset

    dims = None
    if built.rows is not None:
        dims = "obs"
        built.model.add_coord(dims, built.rows)
        # Only a reader's model names μ. A compiled sampler would store it for every row and draw.
        if not family.time_to_event:
            _name_the_mean(built, eta["mu"])
    if family.time_to_event:
        hazards.observe_times(built, eta["mu"], dims)
        return

    name, keywords = family.in_pymc(_parameters_at_rows(built, eta))
    observed = built.data("observed", y)
    serial_errors = bool(problem.series and not problem.series.latent)
    if family.scale:
        _other_residuals(built, family.scale, eta[family.scale], serial_errors)
    if family.ordered:
        keywords["values"] = built.data("levels", keywords["values"])
    if serial_errors:
        keywords, observed = serial.given_previous(built, observed, **keywords)

    likelihood, keywords = resolved(name, keywords)
    if problem.censoring is None:
        likelihood("y", **keywords, observed=observed, dims=dims)
        return
    lower = built.data("lower", np.where(problem.censoring < 0, y, -np.inf))
    upper = built.data("upper", np.where(problem.censoring > 0, y, np.inf))
    uncensored = likelihood.dist(**keywords)
    pm.Censored("y", dist=uncensored, lower=lower, upper=upper, observed=observed, dims=dims)


def _name_the_mean(built: Built, eta: Tensor) -> None:
    """Declare μ = link⁻¹(η) at each row, unless sufficient statistics stand in for the rows."""
    if built.problem.extra_rows:
        return
    link = built.problem.mean.parameter.link
    pm.Deterministic("mu", _INVERSE_LINKS[link.name](eta), dims="obs")


def _parameters_at_rows(built: Built, eta: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return what `Family.in_pymc` takes: each parameter = link⁻¹(η), and any weights or sizes."""
    problem = built.problem
    at_rows = {"eta": eta["mu"]}
    for parameter in problem.family.parameters:
        value = _INVERSE_LINKS[parameter.link.name](eta[parameter.name])
        at_rows[parameter.name] = built.model.named_vars.get(parameter.name, value)
    for key, values in (("weight", problem.weight), ("size", problem.size)):
        if np.ndim(values):
            at_rows[key] = built.data(str(problem.family.column), values)
    return at_rows


def _other_residuals(built: Built, scale: str, log_sigma: Tensor, serial_errors: bool) -> None:
    """Add −n log σ − RSS/(2σ²), for the n rows and the RSS that a QR reduction left out.

    The RSS also holds the rounding error of y, which keeps σ above zero in a perfect fit. A model
    that a user will read has this term only if that floor matters.
    """
    problem = built.problem
    if built.rows is not None and not problem.floored(built.approximation.typical(scale)):
        return
    # Under ar(), `serial.given_previous` counts the rows that were left out.
    rows = built.numbers(0 if serial_errors else problem.extra_rows)
    rss = built.numbers(problem.extra_rss)
    log_likelihood = -rows * log_sigma.mean() - rss * pt.exp(-2 * log_sigma).mean() / 2
    pm.Potential("other_residuals", log_likelihood)
