"""How often the answers about a curve hold the truth, in seeded simulations: make questions"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks.tables import markdown

ROWS, NOISE = 200, 0.3


def hump(x):
    """Lopsided, with its peak of 2 at x = 0.3."""
    return 2 * (x / 0.3) ** 2 * np.exp(2 - 2 * x / 0.3)


def sine(x):
    return np.sin(2 * np.pi * x)


def holds(band, truth):
    values = truth(band.index.to_numpy())
    return ((band["lower"] <= values) & (values <= band["upper"])).all()


def one_data_set(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=ROWS)

    def fit(term, mean):
        return bs.fit(f"y ~ {term}", {"x": x, "y": mean + rng.normal(0, NOISE, ROWS)}, seed=seed)

    def within(answer, truth):
        return answer.lower <= truth <= answer.upper

    waved, humped, flat = fit("s(x)", sine(x)), fit("s(x)", hump(x)), fit("s(x)", 0 * x)
    wave, slope = waved.curve(), waved.curve().derivative()
    one = fit("breaks(x)", 4 * np.maximum(x - 0.6, 0)).changepoints()
    two = fit("breaks(x, n=2)", 6 * np.clip(x, 0.3, 0.65)).changepoints()
    return {
        ("Simultaneous band holds the sine", "≥ 92%"): holds(wave.band(simultaneous=True), sine),
        ("Simultaneous band holds the hump", "≥ 92%"): holds(
            humped.curve().band(simultaneous=True), hump
        ),
        ("Simultaneous band holds the sine's slope", "≥ 92%"): holds(
            slope.band(simultaneous=True), lambda x: 2 * np.pi * np.cos(2 * np.pi * x)
        ),
        ("Interval holds the sine's peak", "91% to 99%"): within(wave.peak(), 0.25),
        ("Interval holds the hump's peak", "91% to 99%"): within(humped.curve().peak(), 0.3),
        ("Interval holds the sine's fall through 0.5", "91% to 99%"): within(
            wave.crossing(0.5, direction="down", which="last"), 5 / 12
        ),
        ("Interval holds a lone break", "91% to 99%"): within(one.iloc[0], 0.6),
        ("Interval holds the first of two breaks", "91% to 99%"): within(two.iloc[0], 0.3),
        ("Interval holds the second of two breaks", "91% to 99%"): within(two.iloc[1], 0.65),
        ("A flat truth shows a region", "≤ 7%"): len(flat.curve().regions()) > 0,
        ("`check()` raises an alarm on the sine", "≤ 10%"): not waved.check().passed,
        ("`check()` raises an alarm on a flat truth", "≤ 10%"): not flat.check().passed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=400)
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(one_data_set, range(parser.parse_args().replicates), chunksize=10))
    rates = {
        event: (f"{np.mean([each[event, target] for each in found]):.1%}", target)
        for event, target in found[0]
    }
    table = pd.DataFrame.from_dict(rates, orient="index", columns=["Rate", "Target"])
    print(markdown(table.rename_axis("Event")))


if __name__ == "__main__":
    main()
