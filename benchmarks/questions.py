"""How often the answers about a curve hold the truth, in seeded simulations: make questions"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks.shapes import SETTLED as FUNCTIONS
from benchmarks.tables import markdown

ROWS, NOISE = 200, 0.4  # The noise is a multiple of the truth's standard deviation.
FINE = np.linspace(0, 1, 4001)
BAND, INTERVAL = "≥ 92%", "91% to 99%"


def random_walk(rng):
    """An integrated random walk less its trend, which is what the prior expects of a curve."""
    walk = np.cumsum(np.cumsum(rng.normal(size=len(FINE))))
    return walk - np.polyval(np.polyfit(FINE, walk, 1), FINE)


def rough(rng):
    return np.sin(2 * np.pi * FINE) + 8 * random_walk(rng) / len(FINE) ** 1.5


def holds(band, values):
    return (band["lower"] <= values).all() and (values <= band["upper"]).all()


def within(answer, truth):
    return answer.lower <= truth <= answer.upper


def one_data_set(seed):
    warnings.simplefilter("ignore", bs.FitWarning)  # A fit counts whether or not it warns.
    rng = np.random.default_rng(seed)
    x = np.concatenate([[0, 1], rng.uniform(size=ROWS - 2)])

    def fit(term, truth):
        y = np.interp(x, FINE, truth) + rng.normal(0, NOISE * (truth.std() or 1), ROWS)
        return bs.fit(f"y ~ {term}", {"x": x, "y": y}, seed=seed, draws=500, progress=False)

    found = {}
    truths = {name: FUNCTIONS[name](FINE) for name in ("sine", "two humps", "bump")}
    for name, truth in (truths | {"rough": rough(rng)}).items():
        fitted = fit("s(x)", truth)
        curve, level = fitted.curve(), 0.75 * truth.max() + 0.25 * truth.min()
        first = FINE[np.argmax(np.diff(truth > level))]
        band, slope = (each.band(simultaneous=True) for each in (curve, curve.derivative()))
        found |= {
            ("Simultaneous band holds the curve", BAND, name): holds(
                band, np.interp(band.index, FINE, truth)
            ),
            ("Simultaneous band holds the slope", "", name): holds(
                slope, np.interp(band.index, FINE, np.gradient(truth, FINE))
            ),
            ("Interval holds the peak", INTERVAL, name): within(curve.peak(), FINE[truth.argmax()]),
            ("Interval holds the crossing", INTERVAL, name): within(curve.crossing(level), first),
            ("`check()` raises a false alarm", "≤ 10%", name): not fitted.check().passed,
        }
    one = fit("breaks(x)", np.maximum(FINE - 0.6, 0)).changepoints()
    two = fit("breaks(x, n=2)", np.clip(FINE, 0.3, 0.65)).changepoints()
    return found | {
        ("Interval holds a lone break", INTERVAL, ""): within(one.iloc[0], 0.6),
        ("Interval holds the first of two breaks", INTERVAL, ""): within(two.iloc[0], 0.3),
        ("Interval holds the second of two breaks", INTERVAL, ""): within(two.iloc[1], 0.65),
        ("A flat truth shows a region", "≤ 7%", ""): len(fit("s(x)", 0 * FINE).curve().regions())
        > 0,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(one_data_set, range(parser.parse_args().replicates), chunksize=10))
    rates = pd.Series({key: np.mean([each[key] for each in found]) for key in found[0]})
    table = rates.unstack(sort=False)
    table = table.drop(columns="").assign(all=table.mean(axis="columns"))
    table = table.map(lambda rate: "" if np.isnan(rate) else f"{rate:.1%}")
    print(markdown(table.rename_axis(["Event", "Target"]).reset_index("Target")))


if __name__ == "__main__":
    main()
