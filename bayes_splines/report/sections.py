"""What a report says of a fit, section by section."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_splines.checks import Finding
from bayes_splines.inputs.columns import Column
from bayes_splines.questions.curves import Curve
from bayes_splines.questions.ratios import coefficient_ratio
from bayes_splines.report.blocks import WIDE, Block, Figure, Grid, Section, Text, new_panel
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.support.links import LOGIT
from bayes_splines.terms.random_effect import RandomEffect
from bayes_splines.terms.term import WithoutColumns

# A factor with more levels than this has only its coefficients, in the summary.
_MOST_LEVELS = 25
# Adjusted means take a pass over the design matrix for each level. This many cells take seconds.
_MOST_CELLS = 20_000_000
# More curves than this could not be told apart in one panel.
_MOST_CURVES = 6
# The height of a forest plot in inches: its axis and margins, and each of its rows.
_FOREST_FRAME = 1.0
_FOREST_ROW = 0.3
# The findings that end with a training row's label or value, in brackets.
_TOPICS_THAT_NAME_ROWS = ("tails", "outliers")


def sections(fit: BayesianFit, prob: float) -> list[Section]:
    """Compute every section of a fit's report, with intervals of probability `prob`."""
    listed = [
        Section("Summary", _summary(fit, prob)),
        Section("Checks", _checks(fit)),
        Section("The fitted model", _fitted_model(fit, prob)),
        Section("Effects", [], _effects(fit, prob)),
        Section("Methods", [Text(fit.methods()), Text(f"Formula: {fit.full_formula}", minor=True)]),
    ]
    return [section for section in listed if section.blocks or section.parts]


def _attempt(what: str, compute: Callable[[], list[Block]]) -> list[Block]:
    """Compute some blocks, or else say why there are none, so that the rest are not lost."""
    try:
        return compute()
    except (ValueError, ArithmeticError, RuntimeError, MemoryError) as error:
        return [Text(f"Not shown: {what}. {error}", minor=True)]


def _summary(fit: BayesianFit, prob: float) -> list[Block]:
    """The summary's automatic choices, tables and notes. The checks have a section of their own."""
    summary = fit.summary(prob)
    blocks: list[Block] = [Text(choice) for choice in summary.attrs["opening"]]
    *term_tables, parameters = summary._tables()
    blocks += [Grid.of(table, "Terms") for table in term_tables]
    blocks.append(Grid.of(parameters, "Parameters"))
    check_lines = fit.check().lines()
    notes = [note for note in summary.attrs["notes"] if note not in check_lines]
    return blocks + [Text(note, minor=True) for note in notes]


def _checks(fit: BayesianFit) -> list[Block]:
    """The verdict of the checks, each finding, and the plots of the residuals."""
    check = fit.check()
    blocks: list[Block] = [Text(check.lines()[0])]
    blocks += [Text(str(_without_rows(finding))) for finding in check.findings]

    def residual_plots() -> list[Block]:
        panels = check.plot([new_panel() for _ in range(4)])
        caption = "Leave-one-out residuals. Shading shows what a correct model would give."
        return [Figure.of(panels, caption)]

    if check.residuals is not None and fit._core.training.covariates:
        blocks += _attempt("the residuals", residual_plots)
    return blocks


def _without_rows(finding: Finding) -> Finding:
    """Remove from a finding the label and value of any row, which may identify a person."""
    if finding.topic not in _TOPICS_THAT_NAME_ROWS:
        return finding
    return finding._replace(problem=finding.problem.split(" (")[0])


def _fitted_model(fit: BayesianFit, prob: float) -> list[Block]:
    """The figure of the fit among its data, and a panel for each term."""
    core = fit._core
    percent = f"{100 * prob:g}%"

    def fit_and_data() -> list[Block]:
        ax = fit.plot(new_panel(WIDE), prob=prob)
        return [Figure.of([ax], f"The fit. Any bands are pointwise {percent} intervals.")]

    def terms() -> list[Block]:
        panels = fit.plot_terms([new_panel() for _ in fit.effects(prob)], prob)
        caption = f"What each term adds to its linear predictor, with {percent} intervals."
        return [Figure.of(panels, caption)]

    blocks = []
    if core.training.numeric:
        blocks += _attempt("the fit", fit_and_data)
    if core.explaining:
        blocks += _attempt("the terms", terms)
    return blocks


def _effects(fit: BayesianFit, prob: float) -> list[Section]:
    """A section for each predictor of the mean, other than groups and offsets."""
    core = fit._core
    predictors: dict[str, Column] = {}
    for term in core.design.terms:
        if isinstance(term, RandomEffect | WithoutColumns):
            continue
        for x in term.predictors:
            predictors.setdefault(x.source.name, x.source)
    if core.regression.cells is not None:
        del predictors[core.regression.cells.time.name]

    has_rows = core.training.stored is not None
    lagged = [] if core.family.nominal else [term.x.source.name for term in core.design.lags]
    parts = []
    for name, x in predictors.items():
        is_binary = not x.categorical and len(np.unique(core.training.percentiles[x.key])) <= 2
        if name in lagged:
            compute = partial(_lag_blocks, fit, x, prob)
        elif x.categorical or is_binary:
            if not has_rows or len(x.levels) > _MOST_LEVELS:
                continue
            compute = partial(_levels_compared, fit, x, prob)
        elif core.family.nominal:
            compute = partial(_chances_along, fit, x, prob)
        elif coefficient_ratio(core.posterior):
            compute = partial(_ratio_curves, fit, x, prob)
        else:
            compute = partial(_differences_from_median, fit, x, prob)
        parts.append(Section(name, _attempt(f"the effect of {name}", compute)))
    return parts


def _levels_compared(fit: BayesianFit, x: Column, prob: float) -> list[Block]:
    """The adjusted mean at each level of a factor or a 0/1 column, and the levels' contrasts."""
    core = fit._core
    columns = len(core.design.ungrouped_penalty.penalized)
    if core.training.count * columns * max(len(x.levels), 2) > _MOST_CELLS:
        reason = (
            "Adjusted means are slow to compute for so many rows, and are left out. The summary "
            "has the coefficients, and means and contrast give the rest."
        )
        return [Text(reason, minor=True)]

    if core.family.link is LOGIT and not core.family.nominal:
        scale = "odds"
    else:
        scale = "ratio" if coefficient_ratio(core.posterior) else "difference"
    blocks: list[Block] = []
    if not core.family.time_to_event:
        means = fit.means(x.name, prob=prob)
        blocks.append(Grid.of_intervals(means, means.attrs["title"]))
    contrasts = fit.contrast(x.name, scale=scale, prob=prob)
    height = _FOREST_FRAME + _FOREST_ROW * len(contrasts)
    forest = contrasts.plot(new_panel((WIDE[0], height)))
    return [
        *blocks,
        Grid.of_intervals(contrasts, contrasts.attrs["title"], contrasts.attrs["no_effect"]),
        Figure.of([forest], " ".join(contrasts.attrs["notes"])),
    ]


def _lag_blocks(fit: BayesianFit, x: Column, prob: float) -> list[Block]:
    """The cumulative effect of a lagged exposure, its profiles, and the events that it explains."""
    lags = fit.lags(x.name)
    panels = lags.plot([new_panel(), new_panel()], prob=prob)
    caption = f"The effect summed over the lags, and at each. {_bands_are(prob)}"
    cumulative = lags.cumulative()
    table = cumulative.table(prob=prob)
    blocks: list[Block] = [Figure.of(panels, caption)]
    if lags._is_against_least_risk:
        blocks.append(Text(" ".join(lags._on_least_risk(prob))))
    blocks.append(Grid.of_intervals(table, table.attrs["title"], float(lags._is_ratio)))
    if lags._can_attribute:
        events = lags.attributable(prob=prob)
        blocks.append(Grid.of(events._tables()[0], events.attrs["title"]))
    return blocks


def _chances_along(fit: BayesianFit, x: Column, prob: float) -> list[Block]:
    """The chance of each level of a categorical response along a number."""
    ax = fit.plot(new_panel(WIDE), x=x.name, prob=prob)
    return [Figure.of([ax], f"Any other predictors are held fixed. {_bands_are(prob)}")]


def _bands_are(prob: float) -> str:
    """The sentence of a caption that says what its bands are."""
    return f"Bands are pointwise {100 * prob:g}% intervals."


def _ratio_curves(fit: BayesianFit, x: Column, prob: float) -> list[Block]:
    """The odds, rate or other ratio along a number, against its median."""
    curves = {label: fit.ratio(x.name, at=at) for label, at in _levels_along(fit, x).items()}
    return _curve_blocks(curves, prob, null=1.0)


def _differences_from_median(fit: BayesianFit, x: Column, prob: float) -> list[Block]:
    """The difference in the mean along a number, from its value at that number's median."""
    median = x.decode(fit._core.training.percentiles[x.key][[50]])[0]
    curves = {}
    for label, at in _levels_along(fit, x).items():
        curves[label] = fit.curve(x.name, at).relative_to(median)
    return _curve_blocks(curves, prob, null=0.0)


def _levels_along(fit: BayesianFit, x: Column) -> dict[str | None, dict[str, Any] | None]:
    """The `at=` of each curve to draw along x, by its label. A level with its own curve has one."""
    core = fit._core
    groupings = core.design.groupings(x)
    for column in core.training.schema.given:
        has_own_curves = column.key in groupings and column.kind == "factor"
        if has_own_curves and len(column.levels) <= _MOST_CURVES:
            return {f"{column.name} = {level}": {column.name: level} for level in column.levels}
    return {None: None}


def _curve_blocks(curves: dict[str | None, Curve], prob: float, null: float) -> list[Block]:
    """Draw labelled curves in one panel, and tabulate each. `null` is the value for no effect."""
    ax = new_panel(WIDE)
    tables: list[Block] = []
    for label, curve in curves.items():
        curve.plot(ax, prob=prob, label=label)
        table = curve.table(prob=prob)
        tables.append(Grid.of_intervals(table, table.attrs["title"], null))
    caption = f"Any other predictors are held fixed. {_bands_are(prob)}"
    return [Figure.of([ax], caption), *tables]
