"""A posterior's parameters as tables."""

import numpy as np
import pandas as pd

from bayes_splines.engines import ENGINES
from bayes_splines.engines.diagnostics import mixing
from bayes_splines.errors import InputError
from bayes_splines.posterior.bands import tails
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.support.report import Report
from bayes_splines.terms.term import Term


def parameters(posterior: Posterior, sampler: str, prob: float) -> Report:
    regression, draws, training = posterior.regression, posterior.draws, posterior.training
    variables = draws.variables
    series = {
        f"{name}[{label}]": variables[name][..., position]
        for position, label in enumerate(regression.labels)
        for name in ("lam", "tau", "edf")
    }
    series |= regression.family.reported(
        {name: variables[name] for name in regression.designs if name in draws}
    )
    series |= {name: variables[name] for name in ("rho", "ar_tau") if name in draws}
    series |= variation(posterior)
    names, beta = parametric(posterior)
    rows = [*series.items(), *zip(names, np.moveaxis(beta, -1, 0), strict=True)]
    stacked = np.stack([values for _, values in rows], axis=-1)
    joined = stacked.reshape(draws.count, -1)
    table = _intervals(joined, [name for name, _ in rows], prob)
    table = table.assign(mean=joined.mean(axis=0), sd=joined.std(axis=0))
    if draws.health is not None:
        rhat, ess = mixing(stacked)
        table = table.assign(ess=ess.round(), r_hat=rhat)

    formulas = [f"{p.name} ~ {regression.formulas[p.name]}" for p, _ in regression.modelled[1:]]
    title = (
        f"{', '.join([training.formula, *formulas])}: {regression.family.name} family, "
        f"{training.count:,} rows, {draws.count:,} {ENGINES[sampler].title} draws"
    )
    terms = [term for _, design in regression.modelled for term in design.terms]
    sizes = {
        f"k = {' × '.join(map(str, t.size))} for {t.predictors[0].name if t.basis else t.label}": 0
        for t in terms
        if t.size
    }
    notes = [f"Intervals hold {100 * prob:g}%." + (f" Bases: {', '.join(sizes)}." if sizes else "")]
    notes += training.remarks()
    notes += [remark for term in terms for remark in term.remarks(draws, prob)]
    return Report.of(table, title, notes, opening=regression.choices)


def variation(posterior: Posterior) -> dict[str, Array]:
    """The sds and the correlation of each term's intercepts and slopes, in the user's units."""
    found, first, pair, variables = dict[str, Array](), 0, 0, posterior.draws.variables
    for parameter, design in posterior.regression.modelled:
        for term, own in design.numbered():
            if term.penalty.pairs:
                tau, r = (
                    variables["tau"][..., first:][..., own],
                    variables["correlation"][..., pair],
                )
                found |= {
                    parameter.qualified(key): each for key, each in term.variation(tau, r).items()
                }
                pair += 1
        first += len(design.penalty)
    return found


def changepoints(posterior: Posterior, prob: float) -> Report:
    if "changepoint" not in posterior.draws:
        raise InputError("The model has no change points. Fit one such as 'y ~ breaks(x, n=1)'.")
    x, positions = _segmented(posterior).predictors[0], posterior.draws["changepoint"]
    names = [f"break {number + 1}" for number in range(positions.shape[1])]
    encoded = _intervals(positions, names, prob)
    table = pd.DataFrame({name: x.decode(encoded[name].to_numpy()) for name in encoded}, names)
    segments = slopes(posterior, prob)["median"].to_numpy()
    table = table.assign(slope_before=segments[:-1], slope_after=segments[1:])
    title = f"Breaks in {x.source.name}, with {100 * prob:g}% intervals"
    return Report.of(table, title, [f"Slopes are per {x.unit}."])


def slopes(posterior: Posterior, prob: float) -> pd.DataFrame:
    design, training, draws = posterior.regression.design, posterior.training, posterior.draws
    term = _segmented(posterior)
    x = term.predictors[0]
    percentiles = training.percentiles[x.key]
    edges = term.knots(x, percentiles) if term.basis else percentiles[[0, -1]]
    at_edges = design.matrix(training.along(x, edges, training.held(None)))
    chords = np.diff(at_edges, axis=0).T / np.diff(edges)
    if term.basis:
        values = draws["coef"] @ chords
    else:
        chords[design.penalty.penalized] = 0  # A season or a wiggle in x is no part of a segment.
        values = np.cumsum(np.hstack([draws["coef"] @ chords, draws["slope_change"]]), axis=1)
    return _intervals(values, [f"segment {n + 1}" for n in range(values.shape[1])], prob)


def parametric(posterior: Posterior) -> tuple[list[str], Array]:
    """The names and draws of the coefficients of terms with no penalty, in the user's units."""
    names: list[str] = []
    values = []
    for parameter, design in posterior.regression.modelled:
        reading = design.reading(penalized=False)
        names += map(parameter.qualified, reading.names)
        values.append(posterior.draws.variables[parameter.coef] @ reading.matrix.T)
    return names, np.concatenate(values, axis=-1)


def _segmented(posterior: Posterior) -> Term:
    design = posterior.regression.design
    terms = [term for term in design.terms if term.extra_parameters] or design.smooths
    if len(terms) != 1:
        raise InputError("slopes() needs a model with breaks(), or with one piecewise() term.")
    return terms[0]


def _intervals(draws: Array, names: list[str], prob: float) -> pd.DataFrame:
    quantiles = np.quantile(draws, [0.5, *tails(prob)], axis=0)
    return pd.DataFrame(quantiles.T, names, ["median", "lower", "upper"])
