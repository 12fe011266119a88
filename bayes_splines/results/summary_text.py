"""The words and the rounded tables in which the summary of a Bayesian fit prints."""

import numpy as np
import pandas as pd

from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.ratios import coefficient_ratio
from bayes_splines.results.importance import Entry, is_shaped
from bayes_splines.results.parameters import SMOOTHING_VARIABLES
from bayes_splines.results.r_squared import RSquared
from bayes_splines.samplers import SAMPLERS
from bayes_splines.samplers.draws import Draws
from bayes_splines.support.links import IDENTITY, LOGIT
from bayes_splines.support.report import estimate, rounded
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.smooth import Smooth

# An unpenalized spline's coefficients are printed only if they are this few, and can be read.
_MOST_SPLINE_COEFFICIENTS = 10
# The default 4,000 draws cannot tell smaller tail probabilities apart.
_SMALLEST_P = 0.001
# R² is printed to the second digit of its interval's width, but to no more than six decimals.
_NARROWEST_R_SQUARED = 1e-5


def title(posterior: Posterior) -> str:
    """State the model's formulas, its family and its number of rows, in one line."""
    regression = posterior.regression
    training = posterior.training
    formulas = [training.formula]
    for parameter, _ in regression.modelled[1:]:
        formulas.append(f"{parameter.name} ~ {regression.formulas[parameter.name]}")
    return f"{', '.join(formulas)}: {regression.family.name} family, {training.count:,} rows"


def term_table(
    listed: list[Entry], terms: pd.DataFrame, parameters: pd.DataFrame, prob: float
) -> pd.DataFrame:
    """Write `Summary.terms` as text, with each basis size, and without any empty column."""
    penalized = [entry for entry in listed if entry.penalties]
    rows = []
    for entry, values in zip(listed, terms.to_dict("records"), strict=True):
        row = {"k": "", "edf": f"{entry.edf:.1f}", "lambda": "", "size": "", "share": ""}
        if entry.level is None:
            row["k"] = "×".join(map(str, entry.term.size))
        # Several λ cannot be compared with each other, so only a lone smooth's is worth its room.
        if len(penalized) == 1 and len(entry.penalties) == 1 and isinstance(entry.term, Smooth):
            row["lambda"] = _estimate_in(parameters, f"lam[{entry.penalties[0]}]")
        if not np.isnan(values["size"]):
            row["size"] = estimate(values["size"], values["size_lower"], values["size_upper"])
        if _has_rivals(entry, listed) and not np.isnan(values["share"]):
            row["share"] = f"{values['share']:.0%}"
        row["p"] = _probability(values["p"])
        row["p linear"] = _probability(values["p_linear"])
        rows.append(row)

    names = [entry.name if entry.level is None else f"  {entry.name}" for entry in listed]
    table = pd.DataFrame(rows, names)
    table = table.loc[:, (table != "").any()]
    interval = f"({100 * prob:g}% interval)"
    return table.rename(columns={"lambda": f"lambda {interval}", "size": f"size {interval}"})


def parameter_table(
    posterior: Posterior, parameters: pd.DataFrame, ratios: pd.DataFrame, prob: float
) -> pd.DataFrame:
    """Write the constants, the coefficients with any ratios, and the sds between groups as text."""
    unprinted = _unprinted(posterior)
    estimates = {}
    for name, median, lower, upper in parameters[["median", "lower", "upper"]].itertuples():
        if name not in unprinted:
            estimates[name] = estimate(median, lower, upper)
    for parameter, design in posterior.regression.modelled:
        for term in design.random_effects:
            if not term.penalty.pairs:  # Intercepts with slopes already have rows for their sds.
                tau = f"tau[{parameter.qualified(term.label)}]"
                name = parameter.qualified(f"sd[{term.grouping.name}]")
                estimates[name] = _estimate_in(parameters, tau)

    interval = f"({100 * prob:g}% interval)"
    table = pd.DataFrame({f"median {interval}": estimates})
    if len(ratios):
        texts = {}
        for name, median, lower, upper in ratios.itertuples():
            texts[name] = estimate(median, lower, upper, null=1)
        heading = f"{coefficient_ratio(posterior)} {interval}"
        table[heading] = [texts.get(name, "") for name in estimates]
    return table


def legend(posterior: Posterior, listed: list[Entry], terms: pd.DataFrame) -> list[str]:
    """Explain the columns of the table of terms, in a line each."""
    lines = []
    if terms["size"].notna().any():
        line = f"size: the sd of a term's effect over the rows{_scale_of_effects(posterior)}."
        if any(_has_rivals(entry, listed) for entry in listed):
            line += " share: of the summed variances."
        lines.append(line)
    if terms["p"].notna().any():
        lines.append(
            "p: the posterior probability outside the term's widest credible region that excludes "
            "zero."
        )
    if terms["p_linear"].notna().any():
        lines.append("p linear: the same for its departure from a straight line.")
    if terms["size"].notna().any() and any(_lacks_p(entry) for entry in listed):
        lines.append("Random effects and curves with a shape have no p. Judge them by their size.")
    return lines


def remarks(posterior: Posterior, prob: float) -> list[str]:
    """Collect what the response and each term have to say for a summary."""
    sentences = posterior.training.remarks()
    for _, design in posterior.regression.modelled:
        for term in design.terms:
            sentences += term.remarks(posterior.draws, prob)
    return sentences


def r_squared_sentence(r_squared: RSquared) -> str:
    """State R² with its interval, and that of left-out rows if it is known."""
    width = max(r_squared.upper - r_squared.lower, _NARROWEST_R_SQUARED)
    median, lower, upper = (rounded(value, width) for value in r_squared[:3])
    sentence = f"R² {median} ({lower} to {upper})"
    if not np.isnan(r_squared.loo):
        sentence += f", and {rounded(r_squared.loo, width)} for left-out rows"
    return f"{sentence}."


def sampling_sentence(draws: Draws, sampler: str) -> str:
    """State the number of draws, and how well any Markov chains mixed."""
    made = f"{draws.count:,} {SAMPLERS[sampler]} draws"
    health = draws.health
    if health is None:
        return f"{made}, all independent."
    mixed = f"R-hat up to {health.rhat:.3f}, ESS from {health.ess:,.0f}"
    return f"{made}: {health.divergences or 'no'} divergences, {mixed}."


def _unprinted(posterior: Posterior) -> set[str]:
    """Name the parameters that only the DataFrame holds: λ, τ, edf, and a basis's coefficients."""
    regression = posterior.regression
    names = {f"{name}[{label}]" for name in SMOOTHING_VARIABLES for label in regression.labels}
    for parameter, design in regression.predictors:
        for term in design.smooths:
            if term.penalty:
                continue
            is_readable = term.spline.textbook(term.name) is not None
            if not is_readable or term.spline.width > _MOST_SPLINE_COEFFICIENTS:
                names.update(map(parameter.qualified, term.reading().names))
    return names


def _scale_of_effects(posterior: Posterior) -> str:
    """Say on which scale the mean's terms add up, as ", in log odds". The response's own is ""."""
    if posterior.regression.family.nominal:
        return ", in log odds between two levels"
    link = posterior.regression.family.link
    if link is IDENTITY:
        link = posterior.training.schema.link
    if link is IDENTITY:
        return ""
    return ", in log odds" if link is LOGIT else f", on the {link.name} scale"


def _has_rivals(entry: Entry, listed: list[Entry]) -> bool:
    """Whether an entry's linear predictor has another term, with which to share its variation."""
    return any(
        other.parameter == entry.parameter and other.term is not entry.term for other in listed
    )


def _lacks_p(entry: Entry) -> bool:
    """Whether "no effect" lies on the edge of what an entry's prior allows."""
    return isinstance(entry.term, RandomEffect) or is_shaped(entry.term)


def _estimate_in(parameters: pd.DataFrame, name: str) -> str:
    """Write the median and interval in one row of a table of parameters."""
    return estimate(*parameters.loc[name, ["median", "lower", "upper"]])


def _probability(p: float) -> str:
    """Write a tail probability as journals do: to two decimals, or three if it is small."""
    if np.isnan(p):
        return ""
    if p < _SMALLEST_P:
        return f"<{_SMALLEST_P}"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
