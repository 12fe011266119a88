"""Growth spurts of simulated children: python examples/subjects.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs


def simulate() -> pd.DataFrame:
    """Each child's growth in cm a year, which peaks at an age of its own."""
    rng, child = np.random.default_rng(2), np.repeat(np.arange(1, 25), 14)
    age = np.tile(np.linspace(9, 17, 14), 24) + rng.uniform(-0.25, 0.25, len(child))
    level, slope, spurt = rng.normal([[5.5], [-0.4], [13]], [[0.6], [0.1], [0.4]], (3, 24))[
        :, child - 1
    ]
    growth = level + slope * (age - 9) + 5 * np.exp(-(((age - spurt) / 2.2) ** 2))
    return pd.DataFrame({"child": child, "age": age, "growth": rng.normal(growth, 0.45)})


def main(folder: Path) -> None:
    data = simulate()
    fit = bs.fit("growth ~ s(age) + s(age, group=child)", data, seed=1)
    children = fit.group_curves()
    print(fit.summary(), children.peaks().head(), sep="\n")
    print(children.population.peak(), children.new.peak(), sep="\n")

    fits = {"curves": fit, "levels": bs.fit("growth ~ s(age) + re(child)", data, seed=1)}
    print(bs.compare(fits), bs.compare(fits, groups="child", folds=4), sep="\n")

    folder.mkdir(parents=True, exist_ok=True)
    children.plot().figure.savefig(folder / "subjects.png", dpi=120)
    panels = children.plot_each(levels=range(1, 13))
    panels[0].figure.savefig(folder / "each_subject.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
