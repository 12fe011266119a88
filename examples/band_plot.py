"""A Bayesian penalized spline and its bands: python examples/band_plot.py [FOLDER]"""

import sys
from pathlib import Path

import bayes_splines as bs


def main(folder: Path) -> None:
    fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), sigma="s(times)", seed=1)
    print(fit.summary())

    ax = fit.plot()
    ax.set(xlabel="time after impact (ms)", ylabel="head acceleration (g)")
    folder.mkdir(parents=True, exist_ok=True)
    ax.figure.savefig(folder / "bands.png", dpi=150)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
