"""From broken sticks to full Bayes, on the LIDAR data: python examples/lidar.py [FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayes_splines as bs

CANDIDATES = [([550, 625], 1), ([500, 650], 1), ([500, 600, 675], 2)]


def row_of(count, width=4.0, **options):
    return plt.subplots(1, count, figsize=(width * count, 3.6), layout="constrained", **options)


def broken_sticks(data):
    figure, axes = row_of(3, sharey=True)
    for ax, (knots, degree) in zip(axes, CANDIDATES, strict=True):
        fit = bs.least_squares(f"logratio ~ piecewise(range, knots={knots}, degree={degree})", data)
        print(fit, end="\n\n")
        fit.plot(ax, predictive=False, legend=False)
        ax.set_title(f"knots {knots}, degree {degree}: AIC {fit.aic:.0f}", fontsize="medium")
    print(bs.rank_knots("logratio ~ range", data, [knots for knots, _ in CANDIDATES], [1, 2]))
    return figure


def b_splines(data):
    fit = bs.least_squares("logratio ~ s(range, k=8, penalty=None)", data)
    figure, axes = row_of(3)
    bs.plots.basis(fit, axes[0])
    fit.plot(axes[1], predictive=False)
    bs.plots.residuals(fit, axes[2])
    return figure


def penalties(data):
    """Forty-five coefficients overfit 80% of the rows, until a penalty reins them in."""
    inner = data.iloc[1:-1]
    test = inner.sample(round(0.2 * len(data)), random_state=1)
    formula = "logratio ~ s(range, basis='truncated', k=45)"
    figure, axes = plt.subplots(
        2, 2, figsize=(9, 6.4), layout="constrained", sharex=True, sharey=True
    )
    for ax, lam in zip(axes.flat, [0, 1e-3, 0.2, 100], strict=True):
        fit = bs.least_squares(formula, data.drop(test.index), lam=lam)
        error = np.sqrt(np.mean((fit.predict(test)["mean"] - test["logratio"]) ** 2))
        ax.plot(
            test["range"], test["logratio"], "x", color="#D55E00", markersize=4, label="held out"
        )
        ax.set_title(
            f"λ = {lam:g}, edf {fit.edf:.1f}: held-out RMSE {error:.4f}", fontsize="medium"
        )
        fit.plot(ax, predictive=False, legend=False)
        ax.label_outer()
    axes[0, 0].legend(loc="lower left", frameon=False, fontsize="small")
    return figure


def validation(data):
    formula = "logratio ~ s(range, basis='truncated', k=45)"
    spline, bayes = bs.least_squares(formula, data), bs.fit(formula, data, seed=1)
    figure, axes = row_of(2, width=5.2)
    for ax, method in zip(axes, ["holdout", "loo"], strict=True):
        bs.tuning_curve(spline, method).plot(ax, posterior=bayes)
    return figure


def kernels(data):
    fits = {
        "moving average": bs.kernel_smooth("logratio ~ range", data, kernel="box", bandwidth=50),
        "Gaussian kernel": bs.kernel_smooth("logratio ~ range", data, bandwidth=50),
    }
    figure, (left, right) = row_of(2, width=5.2)
    bs.plots.overlay(fits, left)
    right.set_title("the penalized spline's own kernels", fontsize="medium")
    bs.plots.equivalent_kernels(
        bs.least_squares("logratio ~ s(range)", data), [420, 550, 680], right
    )
    return figure


def enough_knots(data):
    fits = {
        k: bs.fit(f"logratio ~ s(range, k={k})", data, seed=1) for k in (5, 7, 10, 14, 20, 40, 80)
    }
    elpd = pd.Series({k: fit.loo().elpd for k, fit in fits.items()})
    figure, (left, right) = row_of(2, width=5.2)
    bs.plots.overlay({f"k = {k}": fits[k] for k in (80, 20, 7, 5)}, left)
    right.semilogx(elpd, "o-", color="#0072B2")
    right.set(xlabel="k", ylabel="leave-one-out elpd", xticks=elpd.index, xticklabels=elpd.index)
    right.minorticks_off()
    return figure


def comparison(data):
    fits = {
        "Bayes, varying noise": bs.fit("logratio ~ s(range)", data, sigma="s(range)", seed=1),
        "Bayes": bs.fit("logratio ~ s(range)", data, seed=1),
        "spline, GCV": bs.least_squares("logratio ~ s(range)", data, lam="gcv"),
        "knots 550, 625": bs.least_squares("logratio ~ piecewise(range, knots=[550, 625])", data),
        "45 free coefficients": bs.least_squares(
            "logratio ~ s(range, basis='truncated', k=45)", data, lam=0
        ),
        "Gaussian kernel, 50": bs.kernel_smooth("logratio ~ range", data, bandwidth=50),
        "moving average, 50": bs.kernel_smooth(
            "logratio ~ range", data, kernel="box", bandwidth=50
        ),
    }
    table = bs.compare(fits)
    print(table)
    figure, (left, right) = row_of(2, width=5.8)
    fits["Bayes, varying noise"].plot(left)
    bs.plots.elpd(table, right)
    return figure


def main(folder: Path) -> None:
    data = bs.datasets.lidar()
    folder.mkdir(parents=True, exist_ok=True)
    for step in (
        broken_sticks,
        b_splines,
        penalties,
        validation,
        kernels,
        enough_knots,
        comparison,
    ):
        step(data).savefig(folder / f"lidar_{step.__name__}.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
