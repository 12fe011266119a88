"""The priors of a fit, in the words of a paper. `model.predictors` is where they are set."""

from bayes_splines.families.family import Parameter
from bayes_splines.model.linear_priors import NOISE_SPREAD
from bayes_splines.model.predictors import constant_prior, prior_on_tau
from bayes_splines.model.regression import Regression
from bayes_splines.priors.shapes import CURVATURE_SCALE, SLOPE_SCALE, VARIATION_SCALE
from bayes_splines.report.wording import distribution, listed, parameter_name, with_article
from bayes_splines.support.links import IDENTITY
from bayes_splines.terms.random_effect import RandomEffect


def prior_sentences(regression: Regression) -> list[str]:
    """State the prior on every parameter of a model."""
    sentences = _on_penalized_terms(regression)
    sentences += _on_coefficients(regression)
    sentences += _on_constants(regression)
    if regression.design.time_index:
        sentences.append(_on_series(regression))
    sentences += _on_shapes(regression)
    if regression.design.breaks:
        sentences.append("The positions of the change points had Jeffreys' prior.")
    return sentences


def _on_penalized_terms(regression: Regression) -> list[str]:
    """State what τ means, and its prior in each linear predictor."""
    penalized = [term for _, design in regression.modelled for term in design.terms if term.penalty]
    sentences = []
    if any(not isinstance(term, RandomEffect) for term in penalized):
        sentences.append(
            "Each penalty was expressed as a normal prior on the coefficients, with a scale τ that "
            "is the prior root mean square of the term's penalized part."
        )
    if any(isinstance(term, RandomEffect) for term in penalized):
        sentences.append("Each set of random effects was normal, with a standard deviation τ.")

    in_mean = bool(regression.design.penalty)
    others = [parameter for parameter, design in regression.modelled[1:] if design.penalty]
    if in_mean:
        where = " in the main predictor" if others else ""
        sentences.append(f"We gave each {_tau_prior(regression, where)}.")
    if others:
        names = listed([parameter_name(parameter.name) for parameter in others])
        prior = distribution(regression.priors.noise_tau)
        sentences.append(f"Each τ in the predictor for {names} had {with_article(prior)} prior.")
    if regression.pairs:
        sentences.append("The correlation of random intercepts and slopes was uniform on (−1, 1).")
    return sentences


def _tau_prior(regression: Regression, where: str = "") -> str:
    """Name the quantity on which the mean's τ have their prior, and that prior."""
    prior, is_relative = prior_on_tau(regression.family, regression.priors)
    quantity = "τ/σ" if is_relative else "τ"
    return f"{quantity}{where} {with_article(distribution(prior))} prior"


def _on_coefficients(regression: Regression) -> list[str]:
    """State the prior on the unpenalized coefficients of each linear predictor."""
    (mean, _), *others = regression.modelled
    if mean.spread is None:
        sentence = "Unpenalized coefficients had flat priors"
    else:
        unit = "standard deviations of the response"
        if not regression.family.scale:
            unit = f"on the {mean.link.name} scale"
        sentence = f"Unpenalized coefficients had {_weak_prior(mean, f' {unit}')}"
    stated = regression.priors.coefficients
    if stated:
        factors = [
            f"{with_article(distribution(prior))} prior on {name}" for name, prior in stated.items()
        ]
        sentence += f", multiplied by {listed(factors)}"

    sentences = [f"{sentence}."]
    for parameter, _ in others:
        name = parameter_name(parameter.name)
        if parameter.name == "sigma":
            sentences.append(
                "At each level of a factor and towards each end of a linear term, log σ had a "
                f"normal prior with sd {NOISE_SPREAD:g} about its typical value."
            )
        else:
            sentences.append(f"Those for {name} had {_weak_prior(parameter)}.")
    return sentences


def _weak_prior(parameter: Parameter, unit: str = "") -> str:
    """Describe the default prior on a parameter's trend. `unit` follows its standard deviation."""
    return (
        "weakly informative normal priors (each orthogonal component of their effect had a root "
        f"mean square with prior sd {parameter.spread:g}{unit})"
    )


def _on_constants(regression: Regression) -> list[str]:
    """State the prior on each parameter beside the mean, or on its typical value if it varies."""
    family = regression.family
    if family.nominal:
        return []  # Its other parameters are its levels' predictors.
    is_serial = regression.design.time_index is not None
    clauses = []
    for parameter in family.parameters[1:]:
        name = parameter_name(parameter.name)
        if regression.designs[parameter.name].terms:
            name = f"the typical value of {name}"
        prior = constant_prior(family, parameter.name, regression.priors, serial=is_serial)
        if prior is None:
            clauses.append(f"{name} a prior that is flat on the {parameter.link.name} scale")
        elif prior.name == "Normal" and parameter.link is not IDENTITY:
            scale = parameter.link.name.replace("_", " ")
            clauses.append(f"{name} {with_article(distribution(prior))} prior on the {scale} scale")
        else:
            clauses.append(f"{name} {with_article(distribution(prior))} prior")
    distinct = list(dict.fromkeys(clauses))  # An ordinal response's gaps all have one prior.
    return [f"We gave {listed(distinct)}."] if distinct else []


def _on_series(regression: Regression) -> str:
    """State the priors of ar(): on its correlation, and on the size of any latent states."""
    time_index = regression.design.time_index
    assert time_index is not None
    if regression.family.conjugate:
        return "The autocorrelation was uniform on (0, 1)."
    a, b = time_index.state_rho_prior
    size = _tau_prior(regression) if regression.family.scale else "τ a half-normal (scale 1) prior"
    return (
        f"For the latent series, of standard deviation τ, we gave {size} and the autocorrelation a "
        f"beta ({a:g}, {b:g}) prior."
    )


def _on_shapes(regression: Regression) -> list[str]:
    """State how each kind of shape= was imposed, and the prior that comes with it."""
    shapes = [term.spline.shape for _, design in regression.modelled for term in design.smooths]
    prior = "whose standardized average had a normal prior with sd"
    sentences = []
    if any(shape.direction and not shape.curvature for shape in shapes):
        sentences.append(
            "Monotonicity was imposed by a softplus transform of the slopes between neighbouring "
            f"coefficients, {prior} {SLOPE_SCALE:g}."
        )
    if any(shape.curvature for shape in shapes):
        sentences.append(
            "The sign of the curvature was imposed by smoothing the log of the second differences "
            f"of the coefficients, {prior} {CURVATURE_SCALE:g}. Their variation about it had a "
            f"further normal prior with scale {VARIATION_SCALE:g}."
        )
    if any(shape.direction and shape.curvature for shape in shapes):
        sentences.append(
            f"The average slope, with a prior sd of {SLOPE_SCALE:g}, passed through a softplus, "
            "and the curvatures were shrunk so that the curve stayed monotone."
        )
    return sentences
