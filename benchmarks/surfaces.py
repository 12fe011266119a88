"""Surfaces beside mgcv's, and the bands of new subjects, where the truth is known: make surfaces"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import accuracy, peers
from benchmarks.tables import markdown


def bell(x, z, centre, widths):
    return np.exp(-(((x - centre[0]) / widths[0]) ** 2) - ((z - centre[1]) / widths[1]) ** 2)


# The defaults were settled on the first six, and never tuned on the rest.
TRUTHS = {
    "two hills": lambda x, z: (
        1.2 * bell(x, z, (0.2, 0.3), (0.3, 0.4)) + 0.8 * bell(x, z, (0.7, 0.8), (0.3, 0.4))
    ),
    "additive": lambda x, z: np.sin(2 * np.pi * x) + np.exp(2 * z) / 3,
    "saddle": lambda x, z: np.sin(2 * np.pi * x) * np.cos(np.pi * z),
    "linear in z": lambda x, z: np.sin(3 * np.pi * x) * (0.5 + z),
    "ridge": lambda x, z: np.exp(-(((x - z) / 0.2) ** 2)),
    "around a hole": lambda x, z: np.sin(2 * np.arctan2(z - 0.5, x - 0.5)) + 2 * x,
    "front (fresh)": lambda x, z: np.tanh(8 * (x + z / 2 - 0.8)),
    "ripple (fresh)": lambda x, z: np.cos(9 * np.hypot(x - 0.4, z - 0.55)),
    "spike on a slope (fresh)": lambda x, z: x + z + 2 * bell(x, z, (0.6, 0.35), (0.13, 0.13)),
}
SETTINGS = (200, 0.3), (600, 0.3), (600, 1.0)  # Rows, and noise over the truth's sd.


def places(rng, rows, hole):
    points = rng.uniform(size=(4 * rows, 2))
    return points[np.hypot(*(points - 0.5).T) > 0.25 * hole][:rows].T


def one_setting(task):
    seed, (name, (rows, noise)), replicates = task
    rng = np.random.default_rng(seed)
    points = np.array([places(rng, rows, "hole" in name) for _ in range(replicates)])
    truth = TRUTHS[name](*points.swapaxes(0, 1))
    truth /= truth.std()
    sets = np.concatenate([points, (truth + rng.normal(0, noise, truth.shape))[:, None]], axis=1)

    def ours(formula, data):
        data = dict(zip("xzy", data, strict=True))
        with warnings.catch_warnings(action="ignore", category=bs.FitWarning):
            fit = bs.fit(formula, data, draws=600, chains=1, seed=1, progress=False)
        return fit.predict()[["mean", "lower", "upper"]].to_numpy().T

    bands = {
        f"`{term}`": np.array([ours(f"y ~ {term}", each) for each in sets])
        for term in ("te(x, z)", "s(x, z)")
    }
    if mgcv := peers.r_command("mgcv", "surfaces.R"):
        bands |= {f"mgcv, {k} × {k}": accuracy.theirs(mgcv, sets, str(k)) for k in (5, 10)}
    return [
        {
            "Truth": name,
            "method": method,
            "log_rmse": np.log(np.mean((band[:, 0] - truth) ** 2)) / 2,
            "coverage": np.mean((band[:, 1] <= truth) & (truth <= band[:, 2])),
        }
        for method, band in bands.items()
    ]


def new_subjects(seed):
    """How often the bands for a new subject's curve, and for its rows, hold them."""
    rng, found = np.random.default_rng(seed), []
    for (name, term), count in product(
        {"lines": "x + re(g, slope=x)", "curves": "s(x) + s(x, group=g)"}.items(), (18, 100)
    ):
        g = np.repeat(np.arange(count + 40), 10)
        x = np.arange(len(g)) % 10 + rng.uniform(size=len(g))
        a, b, c, d = rng.normal(size=(4, count + 40))[:, g]
        truth = 250 + 25 * a + (10 + 6 * b + a) * x
        if name == "curves":
            truth += (30 + 12 * c) * np.sin(x * 0.6) + 6 * d * np.cos(x * 0.9)
        data = pd.DataFrame({"x": x, "g": g, "y": truth + rng.normal(0, 25, len(g))})
        with warnings.catch_warnings(action="ignore", category=bs.FitWarning):
            fit = bs.fit(
                f"y ~ {term}", data[g < count], draws=500, chains=2, seed=1, progress=False
            )
            band = fit.predict(data)
        held, new = (band["lower"] <= truth) & (truth <= band["upper"]), g >= count
        rows = data["y"].between(band["pred_lower"], band["pred_upper"])
        found.append(
            {
                "Subjects": f"{count} {name}",
                "A seen subject's curve": held[~new].mean(),
                "A new subject's curve": held[new].mean(),
                "A new subject's rows": rows[new].mean(),
            }
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=8, help="data sets for each setting")
    parser.add_argument("--seed", type=int, default=9000, help="that of the first setting")
    options = parser.parse_args()
    tasks = [
        (*each, options.replicates) for each in enumerate(product(TRUTHS, SETTINGS), options.seed)
    ]
    with ProcessPoolExecutor() as pool:
        found = pd.DataFrame([row for rows in pool.map(one_setting, tasks) for row in rows])
        means = found.groupby(["Truth", "method"], sort=False).mean()
        cells = means.apply(
            lambda row: f"{np.exp(row['log_rmse']):.4f}, {row['coverage']:.1%}", axis=1
        )
        print(markdown(cells.unstack(sort=False).rename_axis(columns=None)), flush=True)
        seeds = range(options.seed, options.seed + 5 * options.replicates)
        found = pd.DataFrame([row for rows in pool.map(new_subjects, seeds) for row in rows])
        print(markdown(found.groupby("Subjects", sort=False).mean().map("{:.1%}".format)))


if __name__ == "__main__":
    main()
