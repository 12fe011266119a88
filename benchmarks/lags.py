"""Distributed lags: coverage, and Chicago's deaths beside R's dlnm: python -m benchmarks.lags

Name "coverage" or "chicago" to run just that. The second needs an idle machine, an Rscript that has
dlnm, and chicago.csv in the folder that BAYES_SPLINES_DATA names.
"""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import studies
from benchmarks.peers import r_command
from benchmarks.simulation import ar1
from benchmarks.studies import covered
from benchmarks.tables import print_header, print_row, verdict

DAYS = 1500
LAGS = np.arange(15)
CHICAGO = "death ~ lag(temperature, 21, time=time) + s(time) + C(weekday)"


def shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


# Each truth is a sum of products: a function of the exposure, and its weights at the lags.
TRUTHS = {
    "heat and cold": [
        (lambda x: 0.08 * np.logaddexp(0, 3 * (x - 1)), shares(0.5**LAGS)),
        (lambda x: 0.04 * np.logaddexp(0, -2 * x), shares(LAGS * 0.65**LAGS)),
    ],
    "straight": [(lambda x: 0.05 * x, shares(15.0 - LAGS))],
    "delayed": [(lambda x: 0.1 * np.tanh(x), shares(np.exp(-((LAGS - 5) ** 2) / 10)))],
    "harvesting": [(lambda x: 0.03 * (x + 1) ** 2, 0.4**LAGS - 0.8 * shares(LAGS * 0.7**LAGS))],
    "no effect": [(lambda x: 0 * x, 0.0 * LAGS)],
}


def effect(truth: str, x: np.ndarray) -> np.ndarray:
    """The true log rate ratio of each exposure (rows) at each lag (columns)."""
    return sum(np.outer(curve(x), weights) for curve, weights in TRUTHS[truth])


def simulate(truth: str, seed: int, days: int = DAYS) -> pd.DataFrame:
    """Daily counts of about 40. The exposure is a season plus an AR(1) series with ρ = 0.8.

    The counts have a season of their own too. `summed` is the exposure's true effect on each day.
    """
    rng = np.random.default_rng([seed, *truth.encode()])
    day = np.arange(days)
    season = np.cos(2 * np.pi * day / 365)
    x = 0.9 * season + 0.75 * ar1(rng, days, 0.8)
    at_each_lag = effect(truth, x)
    summed = sum(np.roll(at_each_lag[:, lag], lag) for lag in LAGS)
    mean = 40 * np.exp(summed - 0.1 * season)
    return pd.DataFrame(
        {"day": day, "x": x, "y": rng.poisson(mean), "mean": mean, "summed": summed}
    )


def measure(truth: str, seed: int) -> list[dict]:
    """The share of points at which each band holds the truth, against an exposure of zero."""
    data = simulate(truth, seed)
    formula = f"y ~ lag(x, {LAGS[-1]}, time=day) + cyclic(day, period=365)"
    lags = studies.quick_fit(formula, data, 500, family="poisson").lags()
    grid = np.quantile(data["x"], np.linspace(0.01, 0.99, 20))
    at_zero = effect(truth, np.zeros(1))
    ratios = np.exp(effect(truth, grid) - at_zero)
    profiles = [covered(lags.profile(grid[end], 0), ratios[end]) for end in (1, -2)]

    fitted = data[LAGS[-1] :]
    attributable = fitted["mean"] @ -np.expm1(at_zero.sum() - fitted["summed"])
    lower, upper = lags.attributable(0).loc["all", ["lower", "upper"]]
    return [
        {
            "Cumulative": covered(lags.cumulative(0, grid=grid), ratios.prod(axis=1)),
            "Profiles": np.mean(profiles),
            "Attributable": lower <= attributable <= upper,
        }
    ]


def report_coverage(options) -> None:
    columns = "Cumulative", "Profiles", "Attributable"
    print_header("Truth", *columns, "Failed")
    cases = [(truth,) for truth in TRUTHS]
    for case, sets, failed in studies.by_case(measure, cases, options.sets, options):
        means = [studies.column_mean(sets, column) for column in columns]
        print_row(*case, *(f"{share:.1%}" for share in means), failed or "")
    print("\nThe cumulative curve's band should cover 92% to 98%.")


def chicago_data(path: Path) -> pd.DataFrame:
    data = pd.read_csv(path)
    return data.assign(temperature=(data["tmpd"] - 32) / 1.8, weekday=data.index % 7)


def report_chicago() -> None:
    path = Path(os.environ.get("BAYES_SPLINES_DATA", "data"), "chicago.csv")
    command = r_command("dlnm", "dlnm.R")
    if command is None or not path.exists():
        print("\nThe comparison with dlnm is left out: it needs that package, and chicago.csv.")
        return
    printed = subprocess.run([*command, path], capture_output=True, text=True, check=True).stdout
    first_line, *lines = printed.splitlines()
    temperatures, _, their_lower, their_upper = np.loadtxt(lines).T

    start = time.perf_counter()
    fit = bs.fit(CHICAGO, chicago_data(path), family="poisson", seed=1, progress=False)
    ratio = (time.perf_counter() - start) / float(first_line)
    band = fit.lags().cumulative(20, grid=temperatures).band()
    apart = (band["lower"] > their_upper + 1e-9) | (band["upper"] < their_lower - 1e-9)
    where = ", ".join(f"{each:g}" for each in temperatures[apart]) or "none"
    print_header("Chicago", "Figure", "Target", "")
    print_row(
        f"Time over dlnm's {float(first_line):.1f} s", f"{ratio:.2f}×", "≤ 3×", verdict(ratio <= 3)
    )
    label = f"Of {len(band)} temperatures, those at which the bands are apart"
    print_row(label, where, "none", verdict(not apart.any()))


def main() -> None:
    parser = studies.parser(__doc__, sets=50)
    parser.add_argument("parts", nargs="*", choices=["coverage", "chicago"])
    options = parser.parse_args()
    if "coverage" in options.parts or not options.parts:
        report_coverage(options)
    if "chicago" in options.parts or not options.parts:
        report_chicago()


if __name__ == "__main__":
    main()
