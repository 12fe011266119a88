"""What a saved fit is: a document of plain values and arrays, as docs/saved-fits.md lays it out.

Its keys are the file format, and no name in the code is. To change one, add to `upgrades`.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_splines.classical.core.kernel import KernelCore
from bayes_splines.classical.core.least_squares import LeastSquaresCore
from bayes_splines.families import FAMILIES, for_data
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.histories import History
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import Applied
from bayes_splines.latent.groups import Grouped, GroupedSolution
from bayes_splines.latent.penalized import Solution
from bayes_splines.latent.quadrature import ExactPosterior
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.spectrum import Spectrum
from bayes_splines.loo.scores import Scores, Validation, plain_labels
from bayes_splines.model.regression import Regression
from bayes_splines.model.time_cells import TimeCells
from bayes_splines.model.training import Training
from bayes_splines.priors import Prior, Priors
from bayes_splines.results.core.base import FitCore
from bayes_splines.results.core.bayesian import BayesianCore
from bayes_splines.results.core.kinds import kind_of_core
from bayes_splines.samplers.diagnostics import Health
from bayes_splines.samplers.draws import Draws, Settings
from bayes_splines.support.indexed import Groups
from bayes_splines.terms import TERMS
from bayes_splines.terms.design import Design

type Document = dict[str, Any]

# The keys of the flat parts, in the order in which their records take them.
_COLUMN = "name", "kind", "levels", "zone", "stated_reference"
_SETTINGS = "draws", "chains", "seed", "progress"
_HEALTH = "divergences", "rhat", "ess"
_STATISTICS = "triangle", "rows", "weight", "log_weight"
_GROUPS = "start", "count", "position", "size"
_SPECTRUM = "transform", "information", "signal", "free", "rss", "rows"
_SOLUTION = "lam", "precision", "coefficients", "root", "penalized_rss", "rss", "rows"
_SCORES = "log_density", "mean", "below", "up_to"
_LOO = "method", "fitted_density", "pareto_k", "faults"
_KERNEL = "kernel", "degree", "bandwidth", "tuned"
_LEAST_SQUARES = "criterion", "total_squares", "log_weight"
_PRIORS = "ratio", "tau", "sigma", "noise_tau", "nu"
_HISTORY = "x", "longest", "time", "by", "step"
_CELLS = "edges", "resolution"
_PRIOR = "name", "parameters"
_ROWS = "predictors", "labels", "response", "weights", "size", "censoring", "entry"


def describe(fit: FitCore) -> Document:
    """Turn a fit of any kind into the document that is saved."""
    document = {"formula": fit.training.formula, "data": _data(fit.training)}
    if isinstance(fit, BayesianCore):
        return document | {"method": "bayesian"} | _bayesian(fit)
    if isinstance(fit, LeastSquaresCore):
        return document | {
            "method": "least_squares",
            "terms": _terms(fit.design),
            "solution": _solution(fit.solution),
            **_part(fit, _LEAST_SQUARES),
            "loo": _loo(fit.selection),
        }
    return document | {"method": "kernel"} | _part(fit, _KERNEL)


def restore(document: Document) -> FitCore:
    """Rebuild a fit from a saved document of the current format version."""
    training = _training(document["formula"], document["data"])
    if document["method"] == "kernel":
        return KernelCore(training, *_values(document, _KERNEL))
    loo = _restore_loo(document["loo"])
    if document["method"] == "least_squares":
        design = _design(document["terms"], training)
        solution = _whole(Solution, document["solution"], _SOLUTION)
        statistics = document["solution"].get("statistics")
        if statistics:
            solution = GroupedSolution(solution, _restore_statistics(statistics))
        criterion, total_squares, log_weight = _values(document, _LEAST_SQUARES)
        return LeastSquaresCore(
            training, design, solution, criterion, total_squares, log_weight, loo
        )
    fit = _restore_bayesian(document, training)
    if loo is not None:
        vars(fit)["validation"] = loo  # This fills the cached property.
    return fit


def _part(record: object, keys: tuple[str, ...]) -> Any:
    """A record's attributes with these names, as a dict. A record that is None gives None."""
    return None if record is None else {key: getattr(record, key) for key in keys}


def _values(part: Document, keys: tuple[str, ...]) -> list[Any]:
    """The values under some keys of a document, in the order of the keys."""
    return [part[key] for key in keys]


def _whole(kind: type, part: Document | None, keys: tuple[str, ...]) -> Any:
    """Build a `kind` from the values under some keys, given in order. None gives None."""
    return None if part is None else kind(*_values(part, keys))


def _data(training: Training) -> Document:
    """Describe the training data: their columns, their summaries, and any rows that are kept."""
    schema = training.schema
    table = training.stored
    names = schema.response, *(column.name for column in schema.predictors)
    rows = None
    if table is not None:
        numbered = isinstance(table.index, pd.RangeIndex)
        rows = {
            "labels": table.index if numbered else plain_labels(table.index),
            "predictors": table.values,
            "response": table.y,
            "weights": table.weights,
            "size": table.size,
            "censoring": table.censoring,
            "entry": table.entry,
        }
    return {
        "response": schema.response,
        "weights": schema.weights,
        "size": schema.size,
        "censored": schema.censored,
        "frequency": schema.frequency,
        "events": schema.events,
        "entry": schema.entry,
        "typical_se": schema.typical_se,
        "units": schema.units,
        "histories": [_part(history, _HISTORY) for history in schema.histories],
        "without_history": schema.without_history,
        "incomplete": schema.incomplete,
        "levels": schema.levels,
        "scale": schema.scale,
        "nominal": schema.nominal,
        "transforms": {
            name: [name.function, name.source] for name in names if isinstance(name, Applied)
        },
        "predictors": [_part(column, _COLUMN) for column in schema.predictors],
        "percentiles": training.percentiles,
        "periodic": training.periodic,
        "informs": training.informs,
        "release": training.release,
        "count": training.count,
        "mean_weight": training.typical_weight,
        "rows": rows,
    }


def _training(formula: str, data: Document) -> Training:
    """Rebuild the training data from the "data" part of a document."""

    def name(text: str) -> str:
        """A column's name, which for one such as "log(x)" also records the transform."""
        return Applied(*data["transforms"][text]) if text in data["transforms"] else text

    columns = tuple(
        Column(
            name(column["name"]),
            column["kind"],
            tuple(column["levels"]),
            column["zone"],
            column.get("stated_reference", False),
        )
        for column in data["predictors"]
    )
    schema = Schema(
        name(data["response"]), columns, data["weights"], data["size"], data["censored"]
    )
    schema = replace(
        schema,
        levels=tuple(data["levels"]),
        scale=tuple(data["scale"]),
        nominal=data["nominal"],
        frequency=data["frequency"],
        events=data["events"],
        entry=data["entry"],
        typical_se=data["typical_se"],
        units=tuple(data["units"]),
        histories=tuple(
            History(name(part["x"]), part["longest"], part["time"], tuple(part["by"]), part["step"])
            for part in data["histories"]
        ),
        without_history=data["without_history"],
        incomplete=data["incomplete"],
    )
    table = _whole(Table, data["rows"], _ROWS)
    return Training(
        formula,
        schema,
        table,
        data["count"],
        data["mean_weight"],
        data["percentiles"],
        tuple(data["periodic"]),
        data["informs"],
        data["release"],
    )


def _terms(design: Design) -> list[Document]:
    return [term.record() for term in design.terms]


def _design(terms: list[Document], training: Training) -> Design:
    """Rebuild a design from its terms' records."""
    columns = {column.key: column for column in training.schema.predictors}
    return Design(tuple(TERMS[term["kind"]].restore(term, columns) for term in terms))


def _statistics(statistics: Reduced | Grouped | None) -> Document | None:
    """Describe a Gaussian model's sufficient statistics, with any that are kept by group."""
    if not isinstance(statistics, Grouped):
        return _part(statistics, _STATISTICS)
    groups = _part(statistics.groups, _GROUPS) | _part(statistics, ("roots", "rows"))
    return _part(statistics.within, _STATISTICS) | {"groups": groups}


def _restore_statistics(part: Document | None) -> Any:
    """Rebuild saved sufficient statistics, as `Reduced` or `Grouped`. None gives None."""
    if part is None:
        return None
    reduced = _whole(Reduced, part, _STATISTICS)
    groups = part.get("groups")
    if not groups:
        return reduced
    return Grouped(reduced, groups["roots"], groups["rows"], _whole(Groups, groups, _GROUPS))


def _solution(solution: Solution | GroupedSolution) -> Document:
    """Describe a least-squares solution. The groups' effects follow from their statistics."""
    if isinstance(solution, Solution):
        return _part(solution, _SOLUTION)
    return _part(solution.others, _SOLUTION) | {"statistics": _statistics(solution.statistics)}


def _loo(validation: Validation | None) -> Document | None:
    """Describe leave-one-out scores, if there are any."""
    if validation is None:
        return None
    return _part(validation.scores, _SCORES) | _part(validation, _LOO)


def _restore_loo(part: Document | None) -> Validation | None:
    """Rebuild leave-one-out scores, if any were saved."""
    if part is None:
        return None
    return Validation(Scores(*_values(part, _SCORES)), *_values(part, _LOO))


def _bayesian(fit: BayesianCore) -> Document:
    """Describe a Bayesian fit's model, priors, draws and diagnostics."""
    regression = fit.regression
    draws = fit.draws
    exact = draws.quadrature
    # Scores that are known are kept, as they may have taken refits. None are computed to be saved.
    loo = None if exact else _loo(vars(fit).get("validation"))
    quadrature = None
    if exact:
        quadrature = _part(exact.spectrum, _SPECTRUM) | {"log_lam": exact.log_lam}
    return {
        "family": regression.family.name,
        "terms": {name: _terms(design) for name, design in regression.designs.items()},
        "formulas": dict(regression.formulas),
        "choices": list(regression.choices),
        "copies": regression.copies,
        "noise_weighed": regression.noise_weighed,
        "time_cells": _part(regression.cells, _CELLS),
        "priors": {name: _part(getattr(regression.priors, name), _PRIOR) for name in _PRIORS},
        "coefficient_priors": {
            name: _part(prior, _PRIOR) for name, prior in regression.priors.coefficients.items()
        },
        "sampler": fit.sampler,
        "route": draws.route,
        "settings": _part(fit.settings, _SETTINGS),
        "draws": draws.variables,
        "sample_stats": draws.stats,
        "health": _part(draws.health, _HEALTH),
        "statistics": _statistics(fit.reduced),
        "quadrature": quadrature,
        "loo": loo,
    }


def _restore_bayesian(document: Document, training: Training) -> BayesianCore:
    """Rebuild a Bayesian fit from its document and its training data."""

    def priors_in(part: Document) -> Document:
        return {name: _whole(Prior, prior, _PRIOR) for name, prior in part.items()}

    coefficient_priors = priors_in(document["coefficient_priors"])
    priors = Priors(**priors_in(document["priors"]), coefficients=coefficient_priors)
    family = for_data(FAMILIES[document["family"]], training.schema)
    weight = training.typical_weight
    designs = {
        parameter.name: _design(document["terms"].get(parameter.name, []), training)
        for parameter in family.parameters
    }
    cells = None
    if document["time_cells"] is not None:
        cells = TimeCells(training.axis(training.schema.response), **document["time_cells"])
    regression = Regression(
        family,
        designs,
        document["formulas"],
        priors,
        weight,
        tuple(document["choices"]),
        document["copies"],
        document["noise_weighed"],
        cells,
    )
    exact = None
    quadrature = document["quadrature"]
    if quadrature:
        spectrum = _whole(Spectrum, quadrature, _SPECTRUM)
        exact = ExactPosterior(spectrum, priors.ratio, weight, quadrature["log_lam"])
    health = _whole(Health, document["health"], _HEALTH)
    draws = Draws(document["draws"], document["sample_stats"], health, exact, document["route"])
    settings = _whole(Settings, document["settings"], _SETTINGS)
    reduced = _restore_statistics(document["statistics"])
    if isinstance(reduced, Reduced) and regression.design.groups:
        # Version 1 gave every group a column, and so did version 2 beside shape=.
        reduced = Grouped.of_dense(reduced, regression.design.groups)
    kind = kind_of_core(regression, draws)
    return kind(training, regression, settings, document["sampler"], draws, reduced)
