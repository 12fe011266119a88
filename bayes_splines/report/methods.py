"""A paragraph for the methods section of a paper, which states the model that was fitted."""

from bayes_splines.model.regression import Regression
from bayes_splines.model.time_cells import TimeCells
from bayes_splines.model.training import Training
from bayes_splines.report import terms
from bayes_splines.report.priors import prior_sentences
from bayes_splines.report.wording import listed, parameter_name
from bayes_splines.results.core.bayesian import BayesianCore
from bayes_splines.support.links import IDENTITY
from bayes_splines.terms.tunable import Tunable

# The families whose names in a paper are not just their own names with spaces.
_FAMILIES = {
    "gaussian": "Gaussian",
    "student_t": "Student-t",
    "shash": "sinh-arcsinh (Jones and Pewsey 2009)",
    "poisson": "Poisson",
    "zero_inflated_poisson": "zero-inflated Poisson",
    "zero_inflated_negative_binomial": "zero-inflated negative binomial",
    "tweedie": "Tweedie",
    "categorical": "multinomial",
    "ordinal": "proportional odds",
}
# How the draws were made: by the route or, for a fit that did not record that, by the sampler.
_SAMPLING = {
    "exact": "by numerical integration and direct sampling",
    "collapsed": "by Metropolis steps on the smoothing parameters, with the rest drawn exactly",
    "surrogate": "by Hamiltonian Monte Carlo, guided by a quadratic approximation to the log "
    "likelihood",
    "hmc": "by Hamiltonian Monte Carlo",
    "nuts": "by the No-U-Turn sampler",
}
# In the sentence that reports an automatic choice, advice to the user follows these words.
_ADVICE = " To override,"


def methods_paragraph(core: BayesianCore) -> str:
    """State a fit's software, likelihood, terms, priors, automatic choices and sampler."""
    regression = core.regression
    sentences = [_software(core)]
    sentences += _likelihood(regression, core.training)
    sentences += _predictors(regression)
    sentences += prior_sentences(regression)
    sentences += _automatic_choices(core)
    sentences += _sampling(core)
    sentences.append("Intervals are equal-tailed credible intervals.")
    return " ".join(sentences)


def _software(core: BayesianCore) -> str:
    """Say what was fitted to how many observations, and by which release."""
    return (
        f"We fitted a Bayesian regression model to {core.training.count:,} observations with the "
        f"Python package bayes_splines (version {core.training.release})."
    )


def _is_from_early_release(core: BayesianCore) -> bool:
    """Whether a fit was made before 0.4.0, which was the first release to record the route."""
    return not core.draws.route


def _likelihood(regression: Regression, training: Training) -> list[str]:
    """State the response's distribution, and any weights, censoring and autocorrelation."""
    family = regression.family
    schema = training.schema
    name = _FAMILIES.get(family.name, family.name.replace("_", " "))
    link = "the identity link" if family.link is IDENTITY else f"a {family.link.name} link"
    features = [link]
    if schema.nominal:
        features.append(f"the levels {listed(schema.levels)}")
    elif schema.levels:
        features.append(f"the ordered levels {' < '.join(schema.levels)}")
    if schema.size:
        meaning = "number of trials" if family.column == "trials" else "exposure"
        features.append(f"{schema.size} as the {meaning}")
    if schema.typical_se is not None:
        features.append(
            f"a squared scale of σ² plus the square of the standard error {schema.weights}"
        )
    elif schema.weights:
        features.append(f"a variance inversely proportional to {schema.weights}")
    sentences = [
        f"The response, {schema.response}, had a {name} likelihood with {listed(features)}."
    ]
    if regression.cells is not None:
        sentences = _hazard_likelihood(regression.cells, training)

    if schema.typical_se is not None:
        sentences.append(
            "So σ was the heterogeneity between studies, as in a random-effects model."
        )
    sentences += _rows_left_out(training)
    if schema.frequency:
        sentences.append(f"Each row of the data counted as often as {schema.frequency} stated.")
    if schema.censored and not schema.events:
        sentences.append("A censored observation contributed the probability beyond its limit.")
    time_index = regression.design.time_index
    if time_index:
        subject = "The errors" if family.conjugate else "Latent states, added to the predictor,"
        within = listed([x.name for x in time_index.by])
        sentences.append(
            f"{subject} followed a continuous-time first-order autoregression in "
            f"{time_index.t.name}{f' within each {within}' if within else ''}."
        )
    return sentences


def _rows_left_out(training: Training) -> list[str]:
    """Count the rows of the data that could not be fitted."""
    reasons = {
        "with missing values": training.schema.incomplete,
        "without a whole history of the exposure": training.schema.without_history,
    }
    counts = []
    for reason, count in reasons.items():
        if count:
            counts.append(f"{count:,} {'row' if count == 1 else 'rows'} {reason}")
    return [f"We left out {listed(counts)}."] if counts else []


def _hazard_likelihood(cells: TimeCells, training: Training) -> list[str]:
    """State the likelihood of a time to an event, and any late entry."""
    schema = training.schema
    sentences = [
        f"The response, {schema.response}, was right-censored unless {schema.censored} was 1.",
        f"We modelled its log hazard as constant within each of {len(cells.middles)} intervals.",
        f"The smooth function of {schema.response} was the baseline.",
    ]
    if schema.entry:
        sentences.append(f"Each row was at risk from the time {schema.entry}.")
    return sentences


def _predictors(regression: Regression) -> list[str]:
    """State the terms of each linear predictor, and the bases of their smooths."""
    sentences = [f"The linear predictor comprised {terms.contents(regression.design)}."]
    if regression.family.nominal:
        sentences.append(
            "Each level had such a predictor, and they summed to zero. The priors below are those "
            "of the log odds between any two levels, so no level was a reference."
        )
    if regression.design.lags:
        sentences.append(
            "This is a penalized distributed lag model (Gasparrini, Armstrong and Kenward 2010)."
        )
    for parameter, design in regression.modelled[1:]:
        scale = "" if parameter.link is IDENTITY else f", with a {parameter.link.name} link,"
        name = parameter_name(parameter.name)
        sentences.append(f"A further predictor for {name}{scale} had {terms.contents(design)}.")
    smooths = []
    for parameter, design in regression.modelled:
        suffix = "" if parameter.name == "mu" else f" for {parameter_name(parameter.name)}"
        smooths += [(smooth.label + suffix, smooth) for smooth in design.smooths]
    return sentences + terms.bases(smooths)


def _automatic_choices(core: BayesianCore) -> list[str]:
    """State what the search could change in the model as written, and what it did change."""
    regression = core.regression
    all_terms = [term for _, design in regression.modelled for term in design.terms]
    was_searched = any(isinstance(term, Tunable) and term.penalty for term in all_terms)
    choices = [choice.split(_ADVICE)[0] for choice in regression.choices]
    if not was_searched or _is_from_early_release(core):  # Early searches differed.
        return choices

    moves = ["a larger basis", "another penalty", "a logarithmic axis", "locally greater curvature"]
    if regression.family.nominal:
        moves.pop()
    if regression.noise_weighed:
        moves.append("correlated errors")
    search = (
        "Before sampling, a stepwise search compared the model as specified with ones that had "
        f"{listed(moves, 'or')}, wherever the specification left these open. It used a Laplace "
        "approximation to the marginal likelihood, with fixed prior odds."
    )
    if not choices:
        return [search, "It made no change."]
    return [search, "Inference is conditional on the following automatic choices.", *choices]


def _sampling(core: BayesianCore) -> list[str]:
    """State how many draws were made and how, with the diagnostics of any Markov chains."""
    draws = core.draws
    method = _SAMPLING.get(draws.route, _SAMPLING[core.sampler])
    health = draws.health
    if health is None:
        return [f"We drew {draws.count:,} independent samples from the posterior {method}."]
    divergences = f"{health.divergences or 'no'} divergent transitions"
    if health.divergences == 1:
        divergences = "one divergent transition"
    return [
        f"We drew {draws.count:,} samples from the posterior {method}.",
        f"The largest R-hat was {health.rhat:.3f} and the smallest effective sample size was "
        f"{health.ess:,.0f}, with {divergences}.",
    ]
