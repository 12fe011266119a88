"""Three things that the fit decides by itself: python examples/choices.py [FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import bayes_splines as bs


def main(folder: Path) -> None:
    rng = np.random.default_rng(1)
    dose, x, day = np.repeat([0, 0.01, 0.1, 1, 10, 100], 6), rng.uniform(size=200), np.arange(300)
    lingering = lfilter([0.15], [1, -0.85], rng.normal(size=300))
    cases = {
        "dose": (dose, 100 * dose / (dose + 0.1), rng.normal(0, 5, 36)),
        "x": (x, np.sin(3 * x) + (x > 0.6), rng.normal(0, 0.12, 200)),
        "day": (day, np.sin(day / 60), lingering),
    }
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    for ax, (name, (values, truth, noise)) in zip(axes, cases.items(), strict=True):
        fit = bs.fit(f"y ~ s({name})", {name: values, "y": truth + noise}, seed=1)
        print(fit.summary(), fit.full_formula, sep="\n", end="\n\n")
        fit.plot(ax, predictive=False, legend=ax is axes[0])
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "choices.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
