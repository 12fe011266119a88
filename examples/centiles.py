"""A centile chart of simulated body mass index by age: python examples/centiles.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs


def simulate() -> pd.DataFrame:
    """The spread and the skew both grow with age."""
    rng = np.random.default_rng(1)
    age = rng.uniform(2, 18, 1500)
    median = 15.4 + 0.75 * (age - 6) ** 2 / (age + 3)
    spread = 0.18 + 0.2 * np.tanh(age / 9)
    return pd.DataFrame({"age": age, "bmi": median * (0.62 + 0.38 * rng.lognormal(0, spread))})


def main(folder: Path) -> None:
    data = simulate()
    fit = bs.fit("bmi ~ s(age)", data, family="shash", sigma="s(age)", skew="s(age)", seed=1)
    print(fit.quantiles({"age": [5, 10, 15]}, q=[0.03, 0.5, 0.97], prob=0.95).round(1))
    print(fit.zscores({"age": [5, 15], "bmi": [19, 19]}).round(2))
    normal = bs.fit("bmi ~ s(age)", data, sigma="s(age)", seed=1)
    print(bs.compare({"shash": fit, "normal": normal}), normal.check(), sep="\n")

    folder.mkdir(parents=True, exist_ok=True)
    fit.plot_centiles(prob=0.95).figure.savefig(folder / "centiles.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
