"""Intervals for a peak, on shapes that are hard to place: make peaks"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_splines as bs
from benchmarks.questions import FINE, NOISE, ROWS, random_walk, within
from benchmarks.shapes import SETTLED as FUNCTIONS
from benchmarks.tables import markdown

FIRST_SEED = 5000  # None of these data sets is one of `make questions`.
SKEWED = FINE * np.exp(1 - 5 * FINE) * 5
SHAPES = {
    "skewed": SKEWED,
    "arch": FUNCTIONS["arch"](FINE),
    "cubed sine": FUNCTIONS["cubed sine"](FINE),
    "still rising at the edge": 1 - np.exp(-3 * FINE),
    "corner": np.minimum(FINE / 0.35, (1 - FINE) / 0.65),
    "sudden onset": np.exp(-(((FINE - 0.3) / np.where(FINE < 0.3, 0.06, 0.25)) ** 2) / 2),
}


def cases(seed):
    """Each case's name, its fitted curve, and its truth on the fine grid."""
    rng = np.random.default_rng(seed)

    def curve(truth, terms="s(x)", rows=ROWS, respond=None, **options):
        x, z = np.concatenate([[0, 1], rng.uniform(size=rows - 2)]), rng.uniform(size=rows)
        f, noise = np.interp(x, FINE, truth), rng.normal(0, NOISE * truth.std(), rows)
        y = f + noise if respond is None else respond(x, z, f, noise)
        data = {"x": x, "z": z, "y": y}
        return bs.fit(
            f"y ~ {terms}", data, seed=seed, progress=False, draws=500, chains=2, **options
        ).curve("x")

    for name, truth in (SHAPES | {"drawn from the prior": random_walk(rng)}).items():
        yield name, curve(truth), truth
    for rows in (50, 2000):
        yield f"skewed, n = {rows:,}", curve(SKEWED, rows=rows), SKEWED
    season = np.exp(np.sin(2 * np.pi * FINE) + 0.3 * np.cos(4 * np.pi * FINE + 2))
    yield "cyclic", curve(season, "cyclic(x, period=1)"), season
    logistic = expit(10 * (FINE - 0.5))
    yield "steepest point of a logistic", curve(logistic).derivative(), logistic * (1 - logistic)
    models = {
        "Poisson": (lambda x, z, f, e: rng.poisson(np.exp(2.5 * f)), {"family": "poisson"}),
        "0/1": (lambda x, z, f, e: rng.binomial(1, expit(5 * f - 3)), {"family": "binomial"}),
        "`sigma=`": (lambda x, z, f, e: f + e * (0.5 + 2 * x), {"sigma": "s(x, k=20)"}),
        "two smooths": (lambda x, z, f, e: f + np.sin(6 * z) + e, {"terms": "s(x) + s(z)"}),
    }
    for name, (respond, options) in models.items():
        yield f"skewed, {name}", curve(SKEWED, respond=respond, **options), SKEWED


def one_data_set(seed):
    warnings.simplefilter("ignore", bs.FitWarning)  # A fit counts whether or not it warns.
    found = []
    for name, curve, truth in cases(seed):
        peak = curve.peak()
        found.append(
            {
                "Truth": name,
                "Coverage": within(peak, FINE[truth.argmax()]),
                "Mean width": peak.upper - peak.lower,
            }
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().replicates)
    with ProcessPoolExecutor() as pool:
        found = pd.DataFrame([row for rows in pool.map(one_data_set, seeds) for row in rows])
    means = found.groupby("Truth", sort=False).mean()
    print(
        markdown(means.map("{:.3f}".format).assign(Coverage=means["Coverage"].map("{:.1%}".format)))
    )


if __name__ == "__main__":
    main()
