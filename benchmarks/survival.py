"""Hazard models: coverage, false alarms and speed: python -m benchmarks.survival

Name "coverage" or "speed" to run just that. Run the second on an idle machine.
"""

import time
from contextlib import closing
from itertools import product

import numpy as np
import pandas as pd
import scipy

import bayes_splines as bs
from benchmarks import studies
from benchmarks.peers.mgcv import Mgcv
from benchmarks.real_models import dataset
from benchmarks.studies import covered
from benchmarks.tables import print_header, print_row, verdict

TIMES = np.append(0, np.geomspace(1e-9, 60, 4000))
# Each baseline's cumulative hazard.
BASELINES = {
    "falling": lambda t: t**0.6,
    "rising": lambda t: t**2.5,
    "bathtub": lambda t: 0.4 * t**0.5 + 0.15 * t**4,
}
CENSORED = (0.2, 0.8)
ROWS = 600
FORMULA = "time ~ s(x) + z"


def log_ratio(x):
    """The true log hazard ratio along x, against x = 0.5."""
    return 4 * (x - 0.4) ** 2 - 0.04


def simulate(baseline: str, censored: float, rows: int, seed: int) -> pd.DataFrame:
    """Times to an event, of which a share are censored at uniform times."""
    rng = np.random.default_rng([seed, *baseline.encode()])
    x = rng.uniform(size=rows)
    z = rng.integers(2, size=rows)
    reached = rng.exponential(size=rows) / np.exp(log_ratio(x) - 0.5 * z)
    event_time = np.interp(reached, BASELINES[baseline](TIMES), TIMES)

    def excess(end: float) -> float:
        return np.minimum(event_time / end, 1).mean() - censored

    censoring_time = rng.uniform(0, scipy.optimize.brentq(excess, 1e-6, 1e3), rows)
    exit_time = np.minimum(event_time, censoring_time)
    return pd.DataFrame({"x": x, "z": z, "time": exit_time, "event": event_time <= censoring_time})


def hazard_fit(formula: str, data: pd.DataFrame, draws: int = 400) -> bs.BayesianFit:
    return studies.quick_fit(formula, data, draws, family="hazard", event="event")


def measure(baseline: str, censored: float, seed: int) -> list[dict]:
    """The share of points at which each band holds the truth, and whether `check` objects."""
    data = simulate(baseline, censored, ROWS, seed)
    fit = hazard_fit(FORMULA, data)
    x = np.linspace(0.025, 0.975, 20)
    times = np.quantile(data.loc[data["event"], "time"], np.linspace(0.05, 0.95, 19))
    survival = np.exp(-BASELINES[baseline](times))
    topics = [finding.topic for finding in fit.check().findings]
    return [
        {
            "ratio": covered(fit.curve("x", grid=x).relative_to(0.5, True), np.exp(log_ratio(x))),
            "survival": covered(fit.survival({"x": 0.5, "z": 0}, grid=times), survival),
            "alarm": "proportional hazards" in topics,
        }
    ]


def report_coverage(options) -> None:
    print_header("Baseline", "Censored", "Hazard ratio", "Survival", "False alarms", "Failed")
    cases = list(product(BASELINES, CENSORED))
    alarms = []
    for (baseline, censored), sets, failed in studies.by_case(
        measure, cases, options.sets, options
    ):
        shares = [studies.column_mean(sets, column) for column in ("ratio", "survival", "alarm")]
        alarms.append(shares[-1])
        print_row(baseline, f"{censored:.0%}", *(f"{share:.1%}" for share in shares), failed or "")
    rate = np.mean(alarms)
    print(f"\nBands should cover 92% to 98%. False alarms: {rate:.1%}, {verdict(rate <= 0.05)}.")


def report_speed() -> None:
    flchain = dataset("survival::flchain").rename(columns={"futime": "time", "death": "event"})
    many = simulate("bathtub", 0.5, 200_000, 0).astype({"event": int})
    cases = {
        "flchain": (
            "time ~ s(age) + s(kappa) + sex",
            flchain[["time", "event", "age", "kappa", "sex"]],
            3,
        ),
        "200,000 subjects": (FORMULA, many, 1),
    }
    print_header("Data", "Route", "Seconds", "`cox.ph`'s", "Ratio", "Target", "")
    with closing(Mgcv()) as mgcv:
        for name, (formula, data, target) in cases.items():
            theirs = mgcv.seconds(f"gam({formula}, cox.ph, d, weights = event)", data)
            seconds = []
            for seed in range(1, 4):
                start = time.perf_counter()
                fit = bs.fit(
                    formula, data, family="hazard", event="event", seed=seed, progress=False
                )
                seconds.append(time.perf_counter() - start)
            ratio = np.median(seconds) / theirs
            figures = f"{np.median(seconds):.3g}", f"{theirs:.3g}", f"{ratio:.2f}×"
            print_row(name, fit.route, *figures, f"≤ {target}×", verdict(ratio <= target))


def main() -> None:
    parser = studies.parser(__doc__, sets=100)
    parser.add_argument("parts", nargs="*", choices=["coverage", "speed"])
    options = parser.parse_args()
    if "coverage" in options.parts or not options.parts:
        report_coverage(options)
    if "speed" in options.parts or not options.parts:
        report_speed()


if __name__ == "__main__":
    main()
