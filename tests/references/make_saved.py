"""Writes small saved fits in the current format, and what they answer. Later releases must agree.

Run it once for each new format version: python tests/references/make_saved.py
"""

import json
import warnings
from pathlib import Path

import bayes_splines as bs
from bayes_splines.storage import FORMAT_VERSION


def answers(fit):
    found = {
        "predictions": fit.predict().iloc[:4, :5].to_numpy().tolist(),
        "summary": fit.summary().iloc[:, 0].tolist(),
        "elpd": fit.loo().elpd,
    }
    return found | ({"peak": fit.curve().peak().median} if isinstance(fit, bs.BayesianFit) else {})


def main():
    warnings.simplefilter("ignore", bs.FitWarning)
    data = bs.datasets.motorcycle()[::4].assign(
        g=list("abcd") * 8 + ["a", "b"], h=["u"] * 17 + ["v"] * 17
    )
    few = {"draws": 20, "chains": 2, "seed": 1}
    fits = {
        "exact": bs.fit("accel ~ s(times, k=6)", data, **few),
        "nuts": bs.fit("accel ~ s(times, k=6) + re(g)", data, sigma="h", **few),
        "breaks": bs.fit("accel ~ breaks(times, n=2)", data, **few),
        "least_squares": bs.least_squares("accel ~ s(times, k=6) + h", data),
        "kernel": bs.kernel_smooth("accel ~ times", data),
    }
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    for name, fit in fits.items():
        fit.save(folder / f"{name}.nc")
    (folder / "answers.json").write_text(
        json.dumps({name: answers(fit) for name, fit in fits.items()})
    )


if __name__ == "__main__":
    main()
