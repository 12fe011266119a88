"""The commands that ask something of a saved Bayesian fit: its report, and a predictor's effect."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_splines import plots, storage
from bayes_splines.cli import output
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.support.atomic import replacing
from bayes_splines.support.progress import announce
from bayes_splines.support.report import wrapped

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def report(options: Namespace) -> None:
    """Write a saved fit's report."""
    _require_suffix(options.file, (".html", ".htm"))
    _load(options.fit).report(options.file, title=options.title, prob=options.prob)
    announce(f"Wrote {options.file}")


def ratio(options: Namespace) -> None:
    """Print the ratios along a predictor, and where they differ from 1, for any levels of --by."""
    fit = _load_for_question(options)
    x = _column(fit, options.predictor)
    reference = options.reference
    if reference not in (None, "peak", "trough"):
        reference = _value(x, reference)
    at = _held(fit, options.at)
    curve_at = partial(fit.ratio, x.name, reference, kind=options.kind, of=options.of)

    if options.by is None:
        curves = {"": curve_at(at=at)}
    else:
        factor = _column(fit, options.by)
        if not factor.categorical or factor.name in at:
            raise InputError("--by takes a factor that --at does not hold. For a number, use --at.")
        curves = {level: curve_at(at=at | {factor.name: level}) for level in factor.levels}

    values = _values(x, options.values)
    tables = {level: curve.table(values, options.prob) for level, curve in curves.items()}
    printed = []
    for level, curve in curves.items():
        sentence = curve.differs(prob=options.prob).sentence
        printed.append(f"{tables[level]}\n{wrapped([sentence])}")

    if options.by is None:
        _write(options, tables[""], partial(curves[""].plot, prob=options.prob))
    else:
        labelled = {f"{options.by} = {level}": curve for level, curve in curves.items()}
        table = pd.concat(tables, names=[options.by])
        _write(options, table, partial(plots.curves, labelled, prob=options.prob))
    print(*printed, sep="\n\n")


def means(options: Namespace) -> None:
    """Print the adjusted means at the levels or values of a predictor."""
    fit = _load_for_question(options)
    x = _column(fit, options.predictor)
    values = _values(x, options.values)
    at = _held(fit, options.at, several=True)
    table = fit.means(x.name, options.by, values=values, at=at, prob=options.prob)
    _write(options, table, table.plot)
    print(table)


def contrast(options: Namespace) -> None:
    """Print the differences or ratios between the adjusted means of a predictor."""
    fit = _load_for_question(options)
    x = _column(fit, options.predictor)
    values = _values(x, options.values)
    at = _held(fit, options.at, several=True)
    table = fit.contrast(
        x.name, values, options.by, options.scale, options.pairs, at=at, prob=options.prob
    )
    _write(options, table, table.plot)
    print(table)


def differs(options: Namespace) -> None:
    """Print the stretches in which two curves differ, or in which one differs from a value."""
    fit = _load_for_question(options)
    at = _held(fit, options.at)
    if options.between:
        name, *texts = options.between
        first, second = (_value(_column(fit, name), text) for text in texts)
        if name in at or name == options.predictor or first == second:
            raise InputError(
                "--between takes two different values of another predictor, which --at does not "
                "hold."
            )
        first_curve = fit.curve(options.predictor, at | {name: first}, of=options.of)
        second_curve = fit.curve(options.predictor, at | {name: second}, of=options.of)
        is_ratio = options.scale == "ratio"
        curve = first_curve / second_curve if is_ratio else first_curve - second_curve
    elif options.value is None or options.scale == "ratio":
        raise InputError(
            "Say what to compare: two curves with --between COLUMN FIRST SECOND, or one curve and "
            "a number with --value. Only --between takes --scale."
        )
    else:
        curve = fit.curve(options.predictor, at, of=options.of)
    table = curve.differs(options.value, options.prob)
    _write(options, table, table.plot, index=False)
    print(table)


def lags(options: Namespace) -> None:
    """Print a lagged exposure's least risk, cumulative effect and attributable events."""
    fit = _load_for_question(options)
    x = _column(fit, options.predictor)
    reference = None if options.reference is None else _value(x, options.reference)
    effect = fit.lags(options.predictor, reference)
    table = effect.cumulative().table(_values(x, options.values), options.prob)
    printed: list[object] = [table]
    if effect._is_against_least_risk:
        printed.insert(0, wrapped(effect._on_least_risk(options.prob)))
    if effect._can_attribute:
        printed.append(effect.attributable(prob=options.prob))
    _write(options, table, partial(effect.plot, prob=options.prob))
    print(*printed, sep="\n\n")


def _load(path: Path) -> BayesianFit:
    """Open a saved fit, which must be a Bayesian one."""
    fit = storage.load(path)
    if not isinstance(fit, BayesianFit):
        raise InputError(
            f"{path} holds a classical fit, which has no posterior draws. Make a Bayesian one "
            "with the command fit."
        )
    return fit


def _load_for_question(options: Namespace) -> BayesianFit:
    """Check the names of the files that are to hold an answer, and then open the saved fit."""
    if options.csv:
        _require_suffix(options.csv, (".csv",))
    if options.figure:
        _require_suffix(options.figure, FIGURE_SUFFIXES)
    return _load(options.fit)


def _require_suffix(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse to write a file whose name suggests another format, such as the saved fit itself."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}. Give a name that ends in {' or '.join(suffixes)}.")


def _write(
    options: Namespace, table: pd.DataFrame, draw: output.Drawing, index: bool = True
) -> None:
    """Write the table and the figure that --csv and --figure ask for: both, or neither."""
    writers: dict[Path, output.Writer] = {}
    if options.csv:
        writers[options.csv] = partial(output.write_csv, table, index=index)
    if options.figure:
        writers[options.figure] = output.drawn(options.figure.name, draw)
    if not writers:
        return
    with replacing(list(writers)) as drafts:
        for writer, draft in zip(writers.values(), drafts, strict=True):
            writer(draft)
    announce(f"Wrote {', '.join(map(str, writers))}")


def _column(fit: BayesianFit, name: str) -> Column:
    """Look up one of a fit's predictors, as the data gave it."""
    return fit._core.training.schema.column(name).source


def _value(x: Column, text: str) -> float | str:
    """Read a value of a predictor from the command line. The fit itself reads levels and dates."""
    if x.kind != "number":
        return text
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{x.name!r} takes a number, such as 1.5, and not {text!r}.") from None


def _values(x: Column, texts: Sequence[str] | None) -> list[float | str] | None:
    """Read the values that --values gives, or return None if it was left out."""
    return None if texts is None else [_value(x, text) for text in texts]


def _held(fit: BayesianFit, settings: Sequence[str], several: bool = False) -> dict[str, Any]:
    """Read each COLUMN=VALUE of --at. With `several`, a column that is repeated gets a list."""
    lists: dict[str, list[float | str]] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--at takes COLUMN=VALUE, as in sex=F, and not {setting!r}.")
        if name in lists and not several:
            raise InputError(f"--at gives {name!r} two values, and a curve is held at one.")
        lists.setdefault(name, []).append(_value(_column(fit, name), text))
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}
