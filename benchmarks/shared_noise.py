"""Coverage where rows share noise that the formula leaves out: python -m benchmarks.shared_noise

Rows with one x may share a site's noise, and rows of one trial may form a series.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import studies
from benchmarks.simulation import ar1, response
from benchmarks.tables import print_header, print_row, verdict

NESTED = "y ~ s(x) + re(subj) + re(subj:trial)"


def sites(rng, count=60, rows=10, sd=0.5, curved=False, family="gaussian") -> pd.DataFrame:
    """`count` sites, each with one x, its own noise of this `sd`, and some rows."""
    site = np.repeat(np.arange(count), rows)
    x = rng.uniform(size=count)[site]
    truth = 1 + (np.sin(6 * x) if curved else x)
    y = response(family, truth + rng.normal(0, sd, count)[site], rng)
    return pd.DataFrame({"x": x, "site": site, "y": y, "truth": truth})


def trials(rng, subjects=10, count=4, steps=25, rho=0.8) -> pd.DataFrame:
    """Subjects with `count` trials each, in which the noise is AR(1) along the time x."""
    subj, trial, x = np.indices((subjects, count, steps))
    levels = rng.normal(0, 0.5, (subjects, 1, 1)) + rng.normal(0, 0.3, (subjects, count, 1))
    truth = np.sin(6 * x / steps)
    y = truth + levels + 0.5 * ar1(rng, x.shape, rho)
    columns = {"x": x, "subj": subj, "trial": trial, "y": y, "truth": truth}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


# Each case's data, formula and family.
CASES = {
    "sites": (sites, "y ~ s(x)", "gaussian"),
    "sites_curved": (partial(sites, curved=True), "y ~ s(x)", "gaussian"),
    "sites_few": (partial(sites, count=25, rows=6), "y ~ s(x)", "gaussian"),
    "sites_pairs": (partial(sites, count=150, rows=2, curved=True), "y ~ s(x)", "gaussian"),
    "sites_faint": (partial(sites, sd=0.15, curved=True), "y ~ s(x)", "gaussian"),
    "sites_counts": (partial(sites, family="poisson"), "y ~ s(x)", "poisson"),
    "sites_binary": (partial(sites, rows=20, sd=0.8, family="binomial"), "y ~ s(x)", "binomial"),
    "replicates": (partial(sites, sd=0, curved=True), "y ~ s(x)", "gaussian"),
    "trials": (trials, NESTED, "gaussian"),
    "trials_mild": (partial(trials, rho=0.5), NESTED, "gaussian"),
    "trials_long": (partial(trials, subjects=5, count=3, steps=80, rho=0.9), NESTED, "gaussian"),
}


def measure(name: str, seed: int) -> list[dict]:
    simulate, formula, family = CASES[name]
    data = simulate(np.random.default_rng([seed, *name.encode()]))
    fit = studies.quick_fit(formula, data, draws=400, family=family)
    truth = data.groupby("x")["truth"].first()
    draws = fit.curve("x", scale="link", grid=truth.index).values
    if formula == NESTED:
        # The subjects' mean level is so uncertain that it would hide a band too narrow in shape.
        draws = draws - draws.mean(axis=0)
        truth = truth - truth.mean()
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
    return [
        {
            "coverage": truth.between(lower, upper).mean(),
            "squared error": np.mean((draws.mean(axis=1) - truth) ** 2),
            "series": "ar(" in fit.full_formula,
        }
    ]


def main() -> None:
    parser = studies.parser(__doc__, sets=40)
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help=", ".join(CASES))
    options = parser.parse_args()
    cases = [(name,) for name in options.cases or CASES]
    print_header("Case", "RMSE", "`ar()` added", "Failed", "Coverage", "Target", "")
    for (name,), sets, failed in studies.by_case(measure, cases, options.sets, options):
        coverage = studies.column_mean(sets, "coverage")
        print_row(
            name,
            f"{np.sqrt(studies.column_mean(sets, 'squared error')):.3f}",
            f"{studies.column_mean(sets, 'series'):.0%}",
            failed or "",
            f"{coverage:.1%}",
            "≥ 90%",
            verdict(coverage >= 0.9 and not failed),
        )


if __name__ == "__main__":
    main()
