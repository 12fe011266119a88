"""RMSE and 95% band coverage on standard test functions, beside mgcv and pyGAM."""

import subprocess
import tempfile
from concurrent.futures import Executor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import peers

FUNCTIONS = {
    "line": lambda x: x,
    "arch": lambda x: np.sin(np.pi * x),
    "exponential": lambda x: np.exp(2 * x),
    "two humps": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "sine": lambda x: np.sin(2 * np.pi * x),
    "five cycles": lambda x: np.sin(10 * np.pi * x),
    "cubed sine": lambda x: np.sin(2 * np.pi * x**3) ** 3,
    "logistic": lambda x: 1 / (1 + np.exp(-20 * (x - 0.5))),
    "bump": lambda x: x + 2 * np.exp(-((16 * (x - 0.5)) ** 2)),
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2 * np.pi * 1.125 / (x + 0.125)),
}
ROWS = (50, 200, 1000)
NOISE = (0.25, 1.0)  # As a multiple of the function's standard deviation.
OURS = "bayes_splines"


def ours(sets):
    fits = (bs.fit("y ~ s(x)", {"x": x, "y": y}, draws=10, chains=1) for x, y in sets)
    return np.array([fit.predict()[["mean", "lower", "upper"]].to_numpy().T for fit in fits])


def theirs(command, sets, *more):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        sets.tofile(source)
        subprocess.run(
            [*command, source, target, str(sets.shape[-1]), *more], check=True, capture_output=True
        )
        return np.fromfile(target).reshape(len(sets), 3, -1)


def one_setting(task):
    """Every method's RMSE and coverage at the data's own x, over the same data sets."""
    seed, (name, rows, noise), replicates = task
    rng, function = np.random.default_rng(seed), FUNCTIONS[name]
    x = rng.uniform(size=(replicates, rows))
    truth = function(x) / function(np.linspace(0, 1, 1001)).std()
    sets = np.stack([x, truth + noise * rng.standard_normal(x.shape)], axis=1)
    bands = {OURS: ours(sets)}
    if mgcv := peers.r_command("mgcv", "accuracy.R"):
        bands |= {"mgcv": theirs(mgcv, sets, "-1"), "mgcv, k = 40": theirs(mgcv, sets, "40")}
    if pygam := peers.pygam_command():
        bands["pyGAM"] = theirs([*pygam, "accuracy"], sets)
    return [
        {
            "function": name,
            "rows": rows,
            "noise": noise,
            "method": method,
            "rmse": np.sqrt(np.mean((band[:, 0] - truth) ** 2)),
            "coverage": np.mean((band[:, 1] <= truth) & (truth <= band[:, 2])),
        }
        for method, band in bands.items()
    ]


def run(pool: Executor, replicates: int) -> pd.DataFrame:
    tasks = [(*each, replicates) for each in enumerate(product(FUNCTIONS, ROWS, NOISE))]
    return pd.DataFrame([row for rows in pool.map(one_setting, tasks) for row in rows])


def table(results: pd.DataFrame) -> pd.DataFrame:
    """Geometric-mean RMSE and mean coverage: by function, by size, by noise, and over all."""
    groupings = [
        results["function"],
        "n = " + results["rows"].astype(str),
        "noise " + results["noise"].astype(str),
        pd.Series("**all**", results.index),
    ]

    def cell(part):
        return f"{np.exp(np.log(part['rmse']).mean()):.4f}, {part['coverage'].mean():.1%}"

    parts = [
        results.groupby([each, "method"], sort=False).apply(cell).unstack(sort=False)
        for each in groupings
    ]
    return pd.concat(parts).rename_axis(index="RMSE, coverage", columns=None)
