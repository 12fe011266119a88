"""Forecasts of real series, against seasonal naive ones with drift: python -m benchmarks.forecasts

With the seed 0, each series is cut at 60%, at 75% and one horizon from its end, and Births at the
end of 1982. Other seeds draw other cuts. The horizon is two seasons, or if that is more a tenth of
the series, up to 20 steps. Births are forecast for two years.
"""

import warnings

import numpy as np
import pandas as pd

from benchmarks import studies
from benchmarks.real_models import dataset
from benchmarks.tables import print_header, print_row, verdict

# Each series' package, and the number of steps in its season.
SERIES = {
    "AirPassengers": ("datasets", 12),
    "nottem": ("datasets", 12),
    "UKgas": ("datasets", 4),
    "UKDriverDeaths": ("datasets", 12),
    "JohnsonJohnson": ("datasets", 4),
    "LakeHuron": ("datasets", 1),
    "Nile": ("datasets", 1),
    "WWWusage": ("datasets", 1),
    "BJsales": ("datasets", 1),
    "austres": ("datasets", 4),
    "a10": ("fpp2", 12),
    "elecequip": ("fpp2", 12),
    "usmelec": ("fpp2", 12),
    "ausbeer": ("fpp2", 4),
    "goog200": ("fpp2", 1),
    "auscafe": ("fpp2", 12),
    "oil": ("fpp2", 1),
}
BIRTHS = "births ~ s(date) + cyclic(day_of_year, period=366) + wday"


def births() -> pd.DataFrame:
    """Daily births in the United States, from 1969 to 1988."""
    data = dataset("mosaicData::Births")
    return data.assign(date=pd.to_datetime(data["date"]))


def naive(y: np.ndarray, period: int, horizon: int) -> np.ndarray:
    """The last season again and again, each time raised by the mean change over a season."""
    drift = np.mean(y[period:] - y[:-period])
    seasons, phase = np.divmod(np.arange(horizon), period)
    return y[-period:][phase] + (seasons + 1) * drift


def scored(formula: str, data: pd.DataFrame, cut: int, horizon: int, period: int) -> dict:
    """The RMSE over the naive forecast's, and the coverage, after a fit to the first `cut` rows."""
    y = data[formula.partition(" ~")[0]].to_numpy(float)
    later = y[cut : cut + horizon]
    fit = studies.quick_fit(formula, data[:cut], draws=400)
    with warnings.catch_warnings(action="ignore"):  # Every row is extrapolated.
        forecast = fit.predict(data[cut : cut + horizon])
    # Releases up to 0.3.0 have no pred_mean.
    errors = forecast.get("pred_mean", forecast["mean"]).to_numpy() - later
    naive_errors = naive(y[:cut], period, horizon) - later
    return {
        "ratio": np.linalg.norm(errors) / np.linalg.norm(naive_errors),
        "coverage": np.mean((forecast["pred_lower"] <= later) & (later <= forecast["pred_upper"])),
    }


def measure(name: str, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, *name.encode()])
    if name == "Births":
        data = births()
        cut = (data["year"] <= 1982).sum() if seed == 0 else rng.integers(3650, len(data) - 730)
        return [scored(BIRTHS, data, cut, horizon=730, period=364)]  # 52 weeks keep the weekday.

    package, period = SERIES[name]
    data = dataset(f"{package}::{name}")
    rows = len(data)
    data = data.assign(t=np.arange(rows), season=np.arange(rows) % period)
    formula = "value ~ s(t)" + (f" + cyclic(season, period={period})" if period > 1 else "")
    horizon = max(2 * period, min(rows // 10, 20))
    cuts = [int(0.6 * rows), int(0.75 * rows), rows - horizon]
    if seed != 0:
        cuts = rng.choice(np.arange(int(0.55 * rows), rows - horizon + 1), 3, replace=False)
    return [scored(formula, data, cut, horizon, period) for cut in cuts]


def main() -> None:
    names = [*SERIES, "Births"]
    parser = studies.parser(__doc__, sets=1)
    parser.add_argument("series", nargs="*", choices=names, metavar="SERIES", help=", ".join(names))
    options = parser.parse_args()
    cases = [(name,) for name in options.series or names]

    print_header("Series", "RMSE over the naive forecast's", "Worst cut", "Coverage", "Failed")
    found = {}
    for (name,), cuts, failed in studies.by_case(measure, cases, options.sets, options):
        if failed:
            found[name] = {"ratio": np.nan, "coverage": np.nan}
            print_row(name, "", "", "", failed)
            continue
        ratio = studies.geometric_mean(cuts["ratio"])
        coverage = cuts["coverage"].mean()
        found[name] = {"ratio": ratio, "coverage": coverage}
        print_row(name, f"{ratio:.2f}", f"{cuts['ratio'].max():.2f}", f"{coverage:.0%}", "")

    table = pd.DataFrame(found).T
    print_header("Measure", "Figure", "Target", "")
    ratio = studies.geometric_mean(table["ratio"])
    print_row("RMSE over the naive, geometric mean", f"{ratio:.2f}", "≤ 1.0", verdict(ratio <= 1))
    is_births = table.index == "Births"
    for label, rows, target in (("the series", ~is_births, 0.9), ("Births", is_births, 0.8)):
        if rows.any():
            coverage = table.loc[rows, "coverage"].mean(skipna=False)
            met = verdict(coverage >= target)
            print_row(f"Coverage of {label}", f"{coverage:.1%}", f"≥ {target:.0%}", met)


if __name__ == "__main__":
    main()
