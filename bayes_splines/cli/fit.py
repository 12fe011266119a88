"""The command `fit`: one Bayesian model, with its summary, figures and report."""

from argparse import Namespace
from functools import partial

from bayes_splines import api, plots
from bayes_splines.cli import output
from bayes_splines.cli.reading import (
    model_keywords,
    read_training_data,
)
from bayes_splines.report.page import report_html
from bayes_splines.results.bayesian import BayesianFit

# The files that the command may write into its folder.
_FIT_RESULTS = (
    "fit.nc",
    "summary.csv",
    "report.html",
    "bands.png",
    "terms.png",
    "smoothing.png",
    "check.png",
    "surface.png",
    "groups.png",
    "lags.png",
    "centiles.png",
)


def fit(options: Namespace) -> None:
    """Fit a Bayesian model to a file, print its summary, and write the fit, report and figures."""
    families = [] if options.family is None else [options.family]
    data = read_training_data(options, options.formula, families)
    output.prepare(options.out, _FIT_RESULTS, options.file)

    settings = {name: getattr(options, name) for name in ("errors", "draws", "seed")}
    settings["family"] = families[0] if families else "gaussian"
    result = api.fit(options.formula, data, **(settings | model_keywords(options)))
    writers: dict[str, output.Writer] = {"fit.nc": result.save}
    summary = None
    with output.going_on_without("summary.csv"):
        summary = result.summary()
        writers["summary.csv"] = partial(output.write_csv, summary.rename_axis("parameter"))
    with output.going_on_without("report.html"):
        page = report_html(result)
        writers["report.html"] = lambda path: path.write_text(page, encoding="utf-8")
    writers |= output.drawn_if_possible(_figures_of(result))
    # What is left of a fit that is replaced would be taken for this one's.
    replaces_a_fit = (options.out / "fit.nc").exists()
    outdated = set(_FIT_RESULTS) - set(writers) if replaces_a_fit else set()
    output.write(options.out, writers, outdated)
    print(result if summary is None else summary)


def _figures_of(result: BayesianFit) -> dict[str, output.Drawing]:
    """How to draw each figure that applies to a fit, by the name of its file."""
    has_numeric_predictor = bool(result._core.training.numeric)
    figures: dict[str, output.Drawing] = {}
    if has_numeric_predictor:
        figures["bands.png"] = result.plot
    if result._core.explaining:
        figures["terms.png"] = result.plot_terms
    if result._core.regression.labels:
        figures["smoothing.png"] = partial(plots.smoothing, result)
    if result._core.training.covariates:
        figures["check.png"] = lambda: result.check().plot()
    has_mean = not result._core.family.nominal
    if has_mean and any(len(term.axes) > 1 for term in result._core.design.terms):
        figures["surface.png"] = lambda: result.surface().plot()
    if has_mean and result._core.design.penalty.pairs:
        figures["groups.png"] = lambda: result.group_curves().plot()
    if has_mean and result._core.design.lags:
        figures["lags.png"] = lambda: result.lags().plot()
    if has_numeric_predictor and "skew" in result._core.family.keywords:
        figures["centiles.png"] = result.plot_centiles
    return figures
