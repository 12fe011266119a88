"""What each subcommand of `bayes-splines` does."""

import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines import api, datasets, plots, storage
from bayes_splines.cli.cells import Spelling, values
from bayes_splines.cli.files import Layout, read_file
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.labels import label
from bayes_splines.inputs.schema import match_names
from bayes_splines.inputs.transforms import source_of
from bayes_splines.results.base import Fit
from bayes_splines.selection import comparison
from bayes_splines.support.atomic import replacing
from bayes_splines.support.progress import announce
from bayes_splines.terms.formula import columns_used, parse, parse_terms
from bayes_splines.terms.term import quote

type Writer = Callable[[Path], object]

_FIT_FIGURES = (
    "bands.png",
    "terms.png",
    "smoothing.png",
    "check.png",
    "surface.png",
    "groups.png",
    "centiles.png",
)


def compare(options: Namespace) -> None:
    if options.file is None:
        data, formula = datasets.motorcycle(), "accel ~ times"
    elif options.formula is None:
        raise InputError('A file needs a formula after it, as in: compare FILE "y ~ x" --out DIR.')
    else:
        formula = options.formula
    x, y = api.single_predictor(formula, "compare"), parse(formula).response
    if options.file is not None:
        data = _read(options, [source_of(y), x], [x])
    _prepare(options.out)

    term = f"s({quote(x)})"
    smooth = f"{quote(y)} ~ {term}"
    bayes = api.fit(smooth, data, seed=options.seed)
    varying = api.fit(smooth, data, sigma=term, seed=options.seed)
    fits: dict[str, Fit] = {
        "Bayes, varying noise": varying,
        "Bayes": bayes,
        "spline, REML": api.least_squares(smooth, data),
        "spline, GCV": api.least_squares(smooth, data, lam="gcv"),
        "Gaussian kernel": api.kernel_smooth(formula, data),
        "local linear": api.kernel_smooth(formula, data, degree=1),
        "moving average": api.kernel_smooth(formula, data, kernel="box"),
    }
    announce("Leaving each row out")
    table = comparison.compare(fits)
    shown = max(bayes, varying, key=lambda each: each.loo().elpd)
    figures: dict[str, Callable[[], Any]] = {
        "bands.png": shown.plot,
        "draws.png": partial(plots.draws, shown),
        "smoothing.png": partial(plots.smoothing, bayes),
        "fits.png": partial(plots.overlay, fits),
        "elpd.png": partial(plots.elpd, table),
    }
    _write(options.out, {"comparison.csv": partial(_csv, table.rename_axis("fit"))}, figures)
    print(table)
    for name, checked in (("Bayes, varying noise", varying), ("Bayes", bayes)):
        print(f"\n{name}. {checked.check()}")


def fit(options: Namespace) -> None:
    formula = parse(options.formula)
    sides = {name: getattr(options, name) for name in ("sigma", "zero", "skew", "tails")}
    terms = formula.terms + tuple(
        call for text in sides.values() if text for call in parse_terms(text)
    )
    columns = {
        name: getattr(options, name) for name in ("weights", "exposure", "trials", "censored")
    }
    response, predictors = (
        source_of(formula.response),
        [source_of(name) for name, _ in columns_used(terms)],
    )
    data = _read(options, [response, *predictors, *filter(None, columns.values())], predictors)
    if options.levels:
        data = _with_order(data, response, options)
    _prepare(options.out)

    settings = {name: getattr(options, name) for name in ("family", "errors", "draws", "seed")}
    result = api.fit(options.formula, data, **settings, **sides, **columns)
    summary, curved = result.summary(), bool(result.training.numeric)
    drawings = (
        result.plot if curved else None,
        result.plot_terms if result.explaining else None,
        partial(plots.smoothing, result) if result.regression.labels else None,
        result.check().plot if curved else None,
        result.surface().plot if any(len(term.axes) > 1 for term in result.design.terms) else None,
        result.group_curves().plot if result.design.penalty.pairs else None,
        result.plot_centiles if curved and "skew" in result.family.keywords else None,
    )
    figures = {name: draw for name, draw in zip(_FIT_FIGURES, drawings, strict=True) if draw}
    tables: dict[str, Writer] = {
        "fit.nc": result.save,
        "summary.csv": partial(_csv, summary.rename_axis("parameter")),
    }
    replaced = (options.out / "fit.nc").exists()
    _write(options.out, tables, figures)
    for name in set(_FIT_FIGURES) - set(figures) if replaced else ():
        (options.out / name).unlink(missing_ok=True)  # It would show the fit that was replaced.
    print(summary)


def predict(options: Namespace) -> None:
    saved = storage.load(options.fit)
    schema = saved.training.schema
    names = [column.name for column in schema.given]
    dates = [
        column.name for column in schema.predictors if column.kind == "time" or column.categorical
    ]
    data = _read(options, names, dates, [name for name in (schema.weights, schema.size) if name])
    result = saved.predict(data, options.prob)
    if schema.levels:
        result = result.join(saved.probabilities(data).add_prefix("chance of "))
    if options.quantiles:
        result = result.join(saved.quantiles(data, options.quantiles).add_prefix("quantile "))
    # A predictor named like a result, such as `mean`, keeps its place under another name.
    inputs = data.rename(columns=lambda name: f"{name} (input)" if name in result else name)
    _csv(pd.concat([inputs, result], axis="columns"), sys.stdout, index=False)


def _read(
    options: Namespace, names: list[str], may_be_dates: list[str], optional: Sequence[str] = ()
) -> pd.DataFrame:
    spelling = Spelling(options.decimal, options.thousands, options.date_format)
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    if separator is not None and len(separator) != 1:
        raise InputError(f"--separator takes one character or the word tab, not {separator!r}.")
    layout = Layout(options.encoding, separator, options.sheet, options.skip)
    cells = read_file(options.file, names, layout)
    labels = match_names(list(cells), names, optional)
    return values(cells, list(labels.values()), [labels[name] for name in may_be_dates], spelling)


def _with_order(data: pd.DataFrame, response: str, options: Namespace) -> pd.DataFrame:
    levels = tuple(map(label, options.levels))
    if options.family != "ordinal" or len(set(levels)) < len(levels):
        raise InputError("--levels needs --family ordinal, and each level once.")
    name = match_names(list(data), [response])[response]
    codes = np.nan_to_num(Column(response, "factor", levels).encode(data[name]), nan=-1)
    return data.assign(**{name: pd.Categorical.from_codes(codes.astype(int), levels, True)})


def _prepare(folder: Path) -> None:
    """Fail before the work, not after it, if there will be nowhere to write."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(
            f"{existing} is a file, so it cannot hold the output. Give --out a folder."
        )


def _write(
    folder: Path, files: Mapping[str, Writer], figures: Mapping[str, Callable[[], Any]]
) -> None:
    import matplotlib.pyplot as plt

    def drawn(draw: Callable[[], Any], path: Path) -> None:
        figure = np.ravel(draw())[0].figure
        figure.savefig(path, dpi=200)
        plt.close(figure)

    plt.switch_backend("agg")
    writers: dict[str, Writer] = {
        **files,
        **{name: partial(drawn, draw) for name, draw in figures.items()},
    }
    folder.mkdir(parents=True, exist_ok=True)
    with replacing([folder / name for name in writers]) as drafts:
        for write, draft in zip(writers.values(), drafts, strict=True):
            write(draft)
    announce(f"Wrote {', '.join(writers)} in {folder}")


def _csv(table: pd.DataFrame, target: Any, index: bool = True) -> None:
    flat = pd.DataFrame(table).reset_index(drop=not index)
    text = [name for name in flat if flat[name].dtype.kind == "O"]
    flat[text] = flat[text].map(_inert)
    # Standard output turns \n into the system's line end itself.
    line_end = "\n" if target is sys.stdout else None
    flat.rename(columns=_inert).to_csv(target, index=False, lineterminator=line_end)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and pd.isna(pd.to_numeric(cell, errors="coerce")) else cell
