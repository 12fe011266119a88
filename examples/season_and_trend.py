"""Mauna Loa's CO₂ as a trend and a season: python examples/season_and_trend.py [FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import bayes_splines as bs


def main(folder: Path) -> None:
    # Each El Niño lingers for months, so the fit adds ar(date), and the trend keeps to the years.
    fit = bs.fit("co2 ~ s(date) + cyclic(month, period=12)", bs.datasets.co2(), seed=1)
    print(fit.summary())
    print(fit.curve("month").peak())

    growth = 365.25 * fit.curve("date").derivative().band()
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    fit.plot_terms(axes[:2])
    axes[2].fill_between(growth.index, growth["lower"], growth["upper"], alpha=0.3, linewidth=0)
    axes[2].plot(growth["mean"])
    axes[2].set(xlabel="date", ylabel="ppm a year", xticks=axes[0].get_xticks())
    axes[2].xaxis.set_major_formatter(axes[0].xaxis.get_major_formatter())
    axes[2].set_title("slope of the trend", fontsize="medium")
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "season_and_trend.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
