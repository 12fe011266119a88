"""The commands of `bayes-splines`, and the arguments of each."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from bayes_splines.cli import questions
from bayes_splines.cli.compare import compare
from bayes_splines.cli.fit import fit
from bayes_splines.cli.predict import predict
from bayes_splines.families import FAMILIES

type Subcommands = argparse._SubParsersAction[argparse.ArgumentParser]


def parser() -> argparse.ArgumentParser:
    """Build the parser of the command line, with each of its commands."""
    program = argparse.ArgumentParser(
        prog="bayes-splines",
        description="Bayesian smoothing of CSV, Excel, Parquet, Stata, SPSS and SAS files.",
        epilog="To see it work: bayes-splines compare --out results",
    )
    program.add_argument("--version", action="version", version=version("bayes-splines"))
    subcommands = program.add_subparsers(required=True, metavar="COMMAND")
    _add_compare(subcommands)
    _add_fit(subcommands)
    _add_predict(subcommands)
    _add_report(subcommands)
    _add_ratio(subcommands)
    _add_means(subcommands)
    _add_contrast(subcommands)
    _add_differs(subcommands)
    _add_lags(subcommands)
    return program


def _add_command(
    subcommands: Subcommands, run: Callable[[argparse.Namespace], None], summary: str, example: str
) -> argparse.ArgumentParser:
    """Add a command that runs a function, and has that function's name."""
    name = run.__name__
    command = subcommands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  bayes-splines {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.set_defaults(run=run)
    return command


def _add_compare(subcommands: Subcommands) -> None:
    """Add the command `compare` and its arguments."""
    command = _add_command(
        subcommands,
        compare,
        "rank smoothers or families by how well they predict",
        'lidar.csv "logratio ~ range" --out results',
    )
    command.add_argument(
        "file", nargs="?", type=Path, help="the data (default: the bundled motorcycle data)"
    )
    command.add_argument("formula", nargs="?", help='the response and predictor, as in "y ~ x"')
    command.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for comparison.csv and the figures",
    )
    command.add_argument(
        "--family",
        nargs="+",
        metavar="NAME",
        help="compare a curve and a straight line in each of these families, as in poisson "
        "negative_binomial (default: seven smoothers of a gaussian response)",
    )
    _add_column_options(command)
    _add_seed(command)
    _add_reading_options(command)


def _add_fit(subcommands: Subcommands) -> None:
    """Add the command `fit` and its arguments."""
    command = _add_command(
        subcommands,
        fit,
        "fit a Bayesian model, check it and save it",
        'counts.csv "n ~ s(day)" --family poisson --out results',
    )
    command.add_argument("file", type=Path, help="the data")
    command.add_argument(
        "formula",
        help='the model, as in "y ~ s(x) + g"; put names with spaces or symbols in `backticks`',
    )
    command.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for fit.nc, report.html, summary.csv and the figures",
    )
    _add_response_options(command)
    command.add_argument(
        "--errors",
        default="auto",
        metavar="KIND",
        help="auto (the default) may add an ar() term for autocorrelation; independent never does",
    )
    command.add_argument(
        "--draws",
        type=int,
        default=1000,
        metavar="N",
        help="the posterior draws in each of 4 chains (default: 1000)",
    )
    _add_seed(command)
    _add_reading_options(command)


def _add_response_options(command: argparse.ArgumentParser) -> None:
    """Add the options of `fit` that describe the distribution of the response."""
    command.add_argument(
        "--family",
        metavar="NAME",
        help=f"the response's distribution: {', '.join(FAMILIES)} (default: gaussian)",
    )
    command.add_argument(
        "--sigma", metavar="TERMS", help='terms for the noise\'s scale, as in "s(x)"'
    )
    command.add_argument(
        "--zero", metavar="TERMS", help="terms for the probability of an extra zero"
    )
    command.add_argument("--skew", metavar="TERMS", help="terms for the shash family's skewness")
    command.add_argument(
        "--tails", metavar="TERMS", help="terms for the shash family's tail weight"
    )
    command.add_argument(
        "--censored", metavar="COLUMN", help="how each response is censored: left, right or none"
    )
    command.add_argument(
        "--event", metavar="COLUMN", help="for the hazard family: 1 for an event, 0 for censoring"
    )
    command.add_argument(
        "--entry", metavar="COLUMN", help="for the hazard family: when each row comes under risk"
    )
    command.add_argument(
        "--strata", metavar="COLUMN", help="for the hazard family: a baseline for each level"
    )
    command.add_argument(
        "--weights",
        metavar="COLUMN",
        help="precision weights: a Gaussian response has the variance sigma^2 / weight",
    )
    command.add_argument(
        "--se", metavar="COLUMN", help="known standard errors: the variance is se^2 + sigma^2"
    )
    _add_column_options(command)


def _add_column_options(command: argparse.ArgumentParser) -> None:
    """Add the options, shared by `fit` and `compare`, that say what a row's response stands for."""
    command.add_argument(
        "--levels", nargs="+", metavar="LEVEL", help="an ordinal response's levels, lowest first"
    )
    command.add_argument(
        "--frequency", metavar="COLUMN", help="the number of times that each row was observed"
    )
    command.add_argument(
        "--exposure",
        metavar="COLUMN",
        help="the time at risk or effort, which multiplies the mean of a count or an amount",
    )
    command.add_argument(
        "--trials", metavar="COLUMN", help="the number of trials of a binomial response"
    )


def _add_predict(subcommands: Subcommands) -> None:
    """Add the command `predict` and its arguments."""
    command = _add_command(
        subcommands,
        predict,
        "predict new rows from a saved fit, as CSV on standard output",
        "results/fit.nc new.csv > predictions.csv",
    )
    _add_saved_fit(command)
    command.add_argument("file", type=Path, help="the new rows")
    command.add_argument(
        "--quantiles",
        type=float,
        nargs="+",
        metavar="Q",
        help="also predict these quantiles of the response, as in 0.03 0.97",
    )
    _add_reading_options(command)


def _add_report(subcommands: Subcommands) -> None:
    """Add the command `report` and its arguments."""
    command = _add_command(
        subcommands,
        questions.report,
        "write a saved fit's report, as one HTML file",
        'results/fit.nc cohort.html --title "Mortality by age"',
    )
    _add_saved_fit(command)
    command.add_argument("file", type=Path, help="the HTML file to write")
    command.add_argument("--title", metavar="TEXT", help="the report's heading")


def _add_ratio(subcommands: Subcommands) -> None:
    """Add the command `ratio` and its arguments."""
    command = _add_command(
        subcommands,
        questions.ratio,
        "give the odds or rate ratio along a numeric predictor",
        "results/fit.nc age --reference 60 --by sex --figure age.pdf",
    )
    _add_question(command, "a numeric predictor")
    command.add_argument(
        "--reference",
        metavar="VALUE",
        help="where the ratio is 1: a value, peak or trough (default: the median)",
    )
    _add_values(command, "the values to tabulate (default: round numbers across the data)")
    command.add_argument("--by", metavar="FACTOR", help="give a curve for each level of a factor")
    command.add_argument("--kind", help="risk, for a binomial fit's risk ratio")
    _add_level(command)


def _add_means(subcommands: Subcommands) -> None:
    """Add the command `means` and its arguments."""
    command = _add_command(
        subcommands,
        questions.means,
        "give the adjusted mean at each level or value of a predictor",
        "results/fit.nc diet --csv means.csv",
    )
    _add_question(command, "a factor or a numeric predictor")
    _add_values(command, "the levels or values (default: all levels, or the quartiles)")
    _add_subgroups(command)


def _add_contrast(subcommands: Subcommands) -> None:
    """Add the command `contrast` and its arguments."""
    command = _add_command(
        subcommands,
        questions.contrast,
        "compare the adjusted means at levels or values of a predictor",
        "results/fit.nc diet --scale ratio --pairs --figure forest.png",
    )
    _add_question(command, "a factor or a numeric predictor")
    _add_values(
        command,
        "those to compare, the reference first (default: all levels, or the outer quartiles)",
    )
    _add_subgroups(command)
    command.add_argument(
        "--scale",
        choices=["difference", "ratio", "odds"],
        help="how two means are compared (default: difference, or a hazard model's ratio)",
    )
    command.add_argument("--pairs", action="store_true", help="compare every pair")


def _add_differs(subcommands: Subcommands) -> None:
    """Add the command `differs` and its arguments."""
    command = _add_command(
        subcommands,
        questions.differs,
        "find where two groups' curves differ, or where one curve differs from a value",
        "results/fit.nc week --between diet barley lupins --figure gap.png",
    )
    _add_question(command, "a numeric predictor")
    command.add_argument(
        "--between",
        nargs=3,
        metavar=("COLUMN", "FIRST", "SECOND"),
        help="compare the curves at two levels or values of another predictor",
    )
    command.add_argument(
        "--scale",
        choices=["difference", "ratio"],
        default="difference",
        help="how the two curves are compared (default: difference)",
    )
    command.add_argument(
        "--value", type=float, help="the value to differ from (default: 0, or 1 for a ratio)"
    )
    _add_level(command)


def _add_lags(subcommands: Subcommands) -> None:
    """Add the command `lags` and its arguments."""
    command = _add_command(
        subcommands,
        questions.lags,
        "give the cumulative effect of a lagged exposure, and the events that it accounts for",
        "results/fit.nc temperature --figure lags.png",
    )
    _add_question(command, "the exposure of a lag() term", holds_others=False)
    command.add_argument(
        "--reference",
        metavar="VALUE",
        help="the exposure to compare with (default: that of least risk, or 0 for a line)",
    )
    _add_values(command, "the exposures to tabulate (default: round numbers across the data)")


def _add_saved_fit(command: argparse.ArgumentParser) -> None:
    """Add the arguments of every command that reads a saved fit."""
    command.add_argument("fit", type=Path, help="a saved fit, such as fit.nc")
    command.add_argument(
        "--prob", type=float, default=0.95, help="the intervals' probability (default: 0.95)"
    )


def _add_question(
    command: argparse.ArgumentParser, predictor: str, holds_others: bool = True
) -> None:
    """Add the arguments of every question about one predictor, which `predictor` describes."""
    _add_saved_fit(command)
    command.add_argument("predictor", help=predictor)
    if holds_others:
        command.add_argument(
            "--at",
            nargs="+",
            action="extend",
            default=[],
            metavar="COLUMN=VALUE",
            help="hold other predictors at these values",
        )
    command.add_argument("--csv", type=Path, metavar="FILE", help="write the unrounded table")
    command.add_argument(
        "--figure",
        type=Path,
        metavar="FILE",
        help=f"draw the answer, in a file that ends in {' or '.join(questions.FIGURE_SUFFIXES)}",
    )


def _add_level(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--of", default="mean", metavar="LEVEL", help="for the categorical family: which level"
    )


def _add_values(command: argparse.ArgumentParser, meaning: str) -> None:
    command.add_argument("--values", nargs="+", metavar="VALUE", help=meaning)


def _add_subgroups(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--by", nargs="+", metavar="COLUMN", help="answer within each subgroup of these predictors"
    )


def _add_seed(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--seed", type=int, default=1, metavar="N", help="the sampler's random seed (default: 1)"
    )


def _add_reading_options(command: argparse.ArgumentParser) -> None:
    """Add the options that say how a data file is laid out, and how it spells its values."""
    group = command.add_argument_group(
        "reading the file",
        "Separators, titles, rows of units and blank rows are detected automatically.",
    )
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, for numbers that could be read in two ways",
    )
    group.add_argument("--thousands", metavar="MARK", help="the mark that groups thousands")
    group.add_argument(
        "--date-format",
        metavar="FORMAT",
        help="the format of dates that could be read in two ways, such as %%d/%%m/%%Y",
    )
    group.add_argument("--encoding", metavar="NAME", help="a text file's encoding (default: utf-8)")
    group.add_argument(
        "--missing",
        nargs="+",
        action="extend",
        default=[],
        metavar="CODE",
        help="codes that stand for a missing value, as in -200 '***'",
    )
    group.add_argument(
        "--separator", metavar="MARK", help="the character between cells, such as : or tab"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet to read from a workbook")
    group.add_argument(
        "--skip",
        type=int,
        default=0,
        metavar="N",
        help="the number of lines to skip above the header",
    )
