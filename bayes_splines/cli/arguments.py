"""The `bayes-splines` command: its arguments, and how it reports errors."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from bayes_splines.cli import commands
from bayes_splines.errors import FitWarning, InputError, LookalikeWarning
from bayes_splines.families import FAMILIES


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Results go to standard output, and everything else to standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Results hold users' text, whatever the locale.
    options = _parser().parse_args(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("always", FitWarning)
        warnings.simplefilter("error", LookalikeWarning)
        said: set[str] = set()

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if str(message) not in said:
                said.add(str(message))
                print(f"warning: {message}", file=sys.stderr)

        warnings.showwarning = show
        try:
            options.run(options)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python would complain again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (InputError, LookalikeWarning, OSError, MemoryError) as error:
            print(f"error: {' '.join(str(error).split()) or 'out of memory'}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("error: interrupted", file=sys.stderr)
            return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayes-splines",
        description="Bayesian smoothing of CSV, Excel, Parquet, Stata, SPSS and SAS files.",
        epilog="To see it work: bayes-splines compare --out results",
    )
    parser.add_argument("--version", action="version", version=version("bayes-splines"))
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        added = subcommands.add_parser(
            name,
            help=summary,
            description=summary.capitalize() + ".",
            epilog=f"example:\n  bayes-splines {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        added.set_defaults(run=getattr(commands, name))
        return added

    compare = command(
        "compare",
        "rank Bayesian, closed-form and kernel smoothers",
        'lidar.csv "logratio ~ range" --out results',
    )
    compare.add_argument(
        "file", nargs="?", type=Path, help="the data (default: the bundled motorcycle data)"
    )
    compare.add_argument("formula", nargs="?", help='"y ~ x"')
    compare.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for comparison.csv and the figures"
    )

    fit = command(
        "fit",
        "fit a Bayesian model, check it and save it",
        'counts.csv "n ~ s(day)" --family poisson --out results',
    )
    fit.add_argument("file", type=Path, help="the data")
    fit.add_argument("formula", help='such as "y ~ s(x) + g"; put odd column names in `backticks`')
    fit.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="for fit.nc, summary.csv and the figures",
    )
    fit.add_argument(
        "--family",
        default="gaussian",
        metavar="NAME",
        help=f"{', '.join(FAMILIES)} (default: gaussian)",
    )
    fit.add_argument("--sigma", metavar="TERMS", help='let the noise vary, as in "s(x)"')
    fit.add_argument("--zero", metavar="TERMS", help="let the chance of an extra zero vary")
    fit.add_argument("--skew", metavar="TERMS", help="let the shash family's skew vary")
    fit.add_argument("--tails", metavar="TERMS", help="let its tail weight vary")
    fit.add_argument("--censored", metavar="COLUMN", help="holds left, right or none")
    fit.add_argument(
        "--levels", nargs="+", metavar="LEVEL", help="of an ordinal response, lowest first"
    )
    fit.add_argument(
        "--weights", metavar="COLUMN", help="the Gaussian's variance is sigma^2 / weight"
    )
    fit.add_argument("--exposure", metavar="COLUMN", help="multiplies the mean of a count")
    fit.add_argument("--trials", metavar="COLUMN", help="the binomial's number of trials")
    fit.add_argument(
        "--errors",
        default="auto",
        metavar="KIND",
        help="independent, to add no ar() (default: auto)",
    )
    fit.add_argument(
        "--draws", type=int, default=1000, metavar="N", help="for each of 4 chains (default: 1000)"
    )

    predict = command(
        "predict",
        "predict new rows from a saved fit, as CSV on standard output",
        "results/fit.nc new.csv > predictions.csv",
    )
    predict.add_argument("fit", type=Path, help="a saved fit, such as fit.nc")
    predict.add_argument("file", type=Path, help="the new rows")
    predict.add_argument(
        "--prob", type=float, default=0.95, help="of the intervals (default: 0.95)"
    )

    predict.add_argument(
        "--quantiles",
        type=float,
        nargs="+",
        metavar="Q",
        help="add these centiles, as in 0.03 0.97",
    )
    for each in (compare, fit):
        each.add_argument(
            "--seed", type=int, default=1, metavar="N", help="of the sampler (default: 1)"
        )
    for each in (compare, fit, predict):
        group = each.add_argument_group(
            "reading the file",
            "Separators, titles, rows of units and blank rows are found without help.",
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
            help="such as %%d/%%m/%%Y, for dates that could be read in two ways",
        )
        group.add_argument(
            "--encoding",
            metavar="NAME",
            help="of a text file (default: utf-8)",
        )
        group.add_argument(
            "--missing",
            nargs="+",
            action="extend",
            default=[],
            metavar="CODE",
            help="cells that stand for a missing value, as in -200 '***'",
        )
        group.add_argument("--separator", metavar="MARK", help="between cells, such as : or tab")
        group.add_argument("--sheet", metavar="NAME", help="of a workbook that has several")
        group.add_argument(
            "--skip", type=int, default=0, metavar="N", help="lines above the header"
        )
    return parser
