"""Predicting 40,000 new rows in every family, beside mgcv: python -m benchmarks.prediction"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_splines as bs
from benchmarks import peers
from benchmarks.tables import markdown

TRAINING_ROWS = 1000
NEW_ROWS = 40_000
FORMULA = "y ~ s(x, k=20) + s(z, k=20)"


def cases():
    """By name: the formula, the data and the options of `fit`. peers/prediction.R has mgcv's."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(TRAINING_ROWS, 2)), columns=["x", "z"])
    eta = data.eval("sin(6 * x) + 2 * z**2 - 0.5").to_numpy()
    rate = np.exp(2 + eta)
    present = rng.uniform(size=TRAINING_ROWS) > 0.3
    responses = {
        "gaussian": rng.normal(eta, 0.5),
        "student_t": eta + 0.5 * rng.standard_t(4, TRAINING_ROWS),
        "shash": eta + 0.2 * rng.gamma(4, size=TRAINING_ROWS),
        "gamma": rng.gamma(3, rate / 3),
        "hurdle_gamma": rng.gamma(3, rate / 3) * present,
        "beta": rng.beta(10 * expit(eta), 10 * expit(-eta)),
        "poisson": rng.poisson(rate),
        "negative_binomial": rng.negative_binomial(4, 4 / (4 + rate)),
        "zero_inflated_poisson": rng.poisson(rate) * present,
        "zero_inflated_negative_binomial": rng.negative_binomial(4, 4 / (4 + rate)) * present,
        "binomial": rng.binomial(1, expit(eta)),
        "ordinal": 1 + np.searchsorted([-1.5, -0.5, 0.5, 1.5], rng.logistic(eta)),
    }
    uneven = rng.normal(eta, 0.2 + data["x"] / 2)
    found = {
        "gaussian, one smooth": ("y ~ s(x, k=20)", data.assign(y=responses["gaussian"]), {}),
        "gaussian, sigma": (FORMULA, data.assign(y=uneven), {"sigma": "s(x, k=20)"}),
    }
    for family, y in responses.items():
        found[family] = FORMULA, data.assign(y=y), {"family": family}
    return found


def new_rows():
    """Scattered, so that no two share any work."""
    values = np.random.default_rng(1).uniform(0.01, 0.99, (NEW_ROWS, 2))
    return pd.DataFrame(values, columns=["x", "z"])


def our_seconds(fit, new, predictive, repeats):
    """The median time on the clock, and that of all the cores together."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        fit.predict(new, predictive=predictive)
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
    return np.median(times, axis=0)


def mgcv_seconds(name, data, new, repeats):
    """For predict(se.fit = TRUE), which uses one core."""
    if (command := peers.r_command("mgcv", "prediction.R")) is None:
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "training.csv"), Path(folder, "new.csv")
        data.to_csv(files[0], index=False)
        new.to_csv(files[1], index=False)
        output = subprocess.check_output([*command, name, *files, str(repeats)], text=True)
    return json.loads(output.splitlines()[-1])["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the models to time; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", bs.FitWarning)
    new = new_rows()
    rows = {}
    for name, (formula, data, keywords) in cases().items():
        if options.names and name not in options.names:
            continue
        fit = bs.fit(formula, data, seed=1, progress=False, **keywords)
        theirs = mgcv_seconds(name, data, new, options.repeats)
        rows[name] = {"mgcv, s": f"{theirs:.2f}"}
        for title, predictive in (("The mean's band", False), ("Both bands", True)):
            elapsed, cpu = our_seconds(fit, new, predictive, options.repeats)
            rows[name][f"{title}, s"] = f"{elapsed:.2f} ({elapsed / theirs:.1f}×)"
            rows[name][f"{title}, CPU s"] = f"{cpu:.2f} ({cpu / theirs:.1f}×)"
    print(markdown(pd.DataFrame(rows).T.rename_axis(f"{NEW_ROWS:,} new rows")))


if __name__ == "__main__":
    main()
