"""One LOO table for several kinds of smoother: python examples/loo_comparison.py [FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import bayes_splines as bs


def main(folder: Path) -> None:
    data = bs.datasets.motorcycle()
    fits = {
        "Bayes": bs.fit("accel ~ s(times)", data, seed=1),
        "spline, GCV": bs.least_squares("accel ~ s(times)", data, lam="gcv"),
        "broken stick": bs.least_squares("accel ~ piecewise(times, knots=[14, 21, 32])", data),
        "Gaussian kernel": bs.kernel_smooth("accel ~ times", data),
    }
    table = bs.compare(fits)
    print(table)

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    bs.plots.overlay(fits, left)
    bs.plots.elpd(table, right)
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "comparison.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
