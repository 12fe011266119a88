"""Two simulated surveys around a lake: python examples/surface.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs


def simulate() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.uniform(0, [12, 10], (1100, 2)), columns=["east", "north"])
    data["survey"] = rng.choice(["first", "second"], len(data))
    hill = np.exp(-((data["east"] - 9) ** 2 + (data["north"] - 7) ** 2) / 8)
    loss = np.exp(-((data["east"] - 2.5) ** 2 + (data["north"] - 7) ** 2) / 5)
    data["y"] = rng.normal(2 + 3 * hill - 1.5 * loss * (data["survey"] == "second"), 0.5)
    return data[np.hypot(data["east"] - 5, (data["north"] - 3.5) * 1.3) > 2.4]


def main(folder: Path) -> None:
    formula = "y ~ s(east, north) + s(east, north, by=survey)"
    fit = bs.fit(formula, simulate(), seed=1)
    first, second = (fit.surface(at={"survey": each}) for each in ("first", "second"))
    print(fit.summary(), first.peak(), (second - first).trough(), sep="\n")

    folder.mkdir(parents=True, exist_ok=True)
    first.peak().plot()[0].figure.savefig(folder / "surface.png", dpi=120)
    (second - first).plot()[0].figure.savefig(folder / "difference.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
