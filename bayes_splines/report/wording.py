"""Small pieces of English that the sentences of a methods paragraph share."""

from collections.abc import Sequence

from bayes_splines.priors import Prior

# What a paper calls each of a family's parameters beside the mean.
_PARAMETERS = {
    "sigma": "the scale σ",
    "nu": "the degrees of freedom ν",
    "power": "the power of the variance function, between 1.05 and 1.99,",
    "zero": "the probability of a zero",
    "skew": "the skewness",
    "tails": "the tail weight",
}


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    """Join items as prose does: "a", "a and b", or "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def parameter_name(name: str) -> str:
    """What a paper calls one of a family's parameters, other than the mean."""
    if name.startswith("gap_"):
        return "each gap between cut points"
    return _PARAMETERS.get(name, name)


def distribution(prior: Prior) -> str:
    """Write a prior with its parameters named, since textbooks order and scale them differently."""
    values = prior.parameters
    match prior.name:
        case "HalfCauchy":
            return f"half-Cauchy (scale {values['beta']:.3g})"
        case "HalfNormal":
            return f"half-normal (scale {values['sigma']:g})"
        case "Exponential":
            return f"exponential (rate {values['lam']:g})"
        case "Gamma":
            return f"gamma (shape {values['alpha']:g}, rate {values['beta']:g})"
        case "LogNormal":
            return f"log-normal (log mean {values['mu']:g}, log sd {values['sigma']:g})"
        case _:
            return f"normal (mean {values['mu']:g}, sd {values['sigma']:g})"


def with_article(phrase: str) -> str:
    """Put the indefinite article before a phrase, such as the name of a distribution."""
    return f"an {phrase}" if phrase.startswith(("exponential", "increasing")) else f"a {phrase}"
