"""RMSE and 95% band coverage on standard test functions, beside mgcv."""

import subprocess
import tempfile
import warnings
from concurrent.futures import Executor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import peers
from benchmarks.shapes import FRESH, SETTLED, standardized

ROWS = (50, 200, 1000)
NOISE = (0.25, 1.0)  # As a multiple of the function's standard deviation.
OURS = "bayes_splines"


def ours(sets, formula):
    def band(x, y):
        fit = bs.fit(formula, {"x": x, "y": y}, draws=1000, chains=1, seed=1, progress=False)
        return fit.curve(grid=x).band().to_numpy().T

    with warnings.catch_warnings(action="ignore", category=bs.FitWarning):
        return np.array([band(*each) for each in sets])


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
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(replicates, rows))
    truth = standardized(name, x)
    sets = np.stack([x, truth + noise * rng.standard_normal(x.shape)], axis=1)
    bands = {
        OURS: ours(sets, "y ~ s(x)"),
        "`adaptive=False`": ours(sets, "y ~ s(x, adaptive=False)"),
    }
    if mgcv := peers.r_command("mgcv", "accuracy.R"):
        bands["mgcv, k = 40"] = theirs(mgcv, sets, "40", "tp")
        bands['mgcv, `bs="ad"`'] = theirs(mgcv, sets, "40", "ad")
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
    tasks = [(*each, replicates) for each in enumerate(product(SETTLED | FRESH, ROWS, NOISE))]
    return pd.DataFrame([row for rows in pool.map(one_setting, tasks) for row in rows])


def table(results: pd.DataFrame) -> pd.DataFrame:
    """Geometric-mean RMSE and mean coverage: by function, by size, and over all."""
    settled = results["function"].isin(SETTLED)
    groupings = [
        results["function"].where(settled, results["function"] + " (fresh)"),
        "n = " + results["rows"].astype(str),
        settled.map({True: "**all but the fresh**", False: "**the fresh**"}),
    ]

    def cell(part):
        return f"{np.exp(np.log(part['rmse']).mean()):.4f}, {part['coverage'].mean():.1%}"

    parts = [
        results.groupby([each, "method"], sort=False).apply(cell).unstack(sort=False)
        for each in groupings
    ]
    return pd.concat(parts).rename_axis(index="RMSE, coverage", columns=None)
